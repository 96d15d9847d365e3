// What --report and --profile write. Scripts read the keys, so add to them and change none.
#ifndef HILO_TOOLS_RUN_REPORT_H_
#define HILO_TOOLS_RUN_REPORT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "ir/metadata.h"
#include "ir/shape.h"
#include "runtime/executable.h"
#include "runtime/profile.h"
#include "runtime/simulator_counters.h"

namespace hilo::run {

// Names are those of the input module.
struct Finding {
  std::string kind;  // nan, inf, nondeterminism or divergence.
  std::string instruction;
  std::string computation;
  std::string op_name;
  std::string source_file;
  int64_t source_line = 0;
  Int64s iterations;    // The trip of each enclosing loop, outermost first.
  std::string details;  // Further keys, as a JSON object. May be empty.
};

// A finding at an instruction of the module that has `frames`.
Finding FindingAt(std::string kind, const Origin& origin, const StackFrameIndex& frames);

struct Report {
  std::string platform;
  std::string arch;
  double compile_seconds = 0;  // From the parsed module to a loaded executable.
  std::vector<double> run_seconds;
  int64_t temp_bytes = 0;
  int64_t kernels = 0;
  std::vector<Finding> findings;        // The first is the origin.
  std::optional<std::string> mismatch;  // How the results differ from the reference platform's.
  std::optional<SimulatorCounters> counters;
  std::string blas_library;
};

std::string ToJson(const Report& report);

// In the trace event format, which Perfetto and chrome://tracing open. Each event names the
// instruction of the input module that its command works for, with its source line.
std::string ToTraceJson(const Profile& profile, const Executable& executable);

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_REPORT_H_
