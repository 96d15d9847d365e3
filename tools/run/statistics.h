// What is measured of a run. With the debugger's findings, it makes up what --report writes.
#ifndef HILO_TOOLS_RUN_STATISTICS_H_
#define HILO_TOOLS_RUN_STATISTICS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/simulator_counters.h"

namespace hilo::run {

struct Statistics {
  std::string platform;
  std::string arch;
  double compile_seconds = 0;  // From the parsed module to a loaded executable.
  std::vector<double> run_seconds;
  int64_t temp_bytes = 0;
  int64_t kernels = 0;
  std::optional<std::string> mismatch;  // How the results differ from the reference platform's.
  std::optional<SimulatorCounters> counters;
  std::string blas_library;
};

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_STATISTICS_H_
