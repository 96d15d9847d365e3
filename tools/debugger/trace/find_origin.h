// Finds the instruction that made a NaN, or an infinity, which flows into a module's result.
//
// The method is taint tracking with shadow values, as in MemorySanitizer. It runs instrumented
// copies of the module. They are plain HLO, so any platform can run them.
//
//   1. Trace. Each float array gets a *shadow*: an array of labels that say when and where each of
//      its NaNs was created (shadow_rules.h). The earliest label in the result names the origin
//      (first_origin.h).
//   2. Probe. A second copy reads the loop trips and the operands at that moment (probe.h).
//   3. If an operand is infinite, steps 1 and 2 run again to find where that infinity came from.
//   4. If the NaN is a constant, further runs find the select that chose it, and why
//      (fill_reason.h).
#ifndef HILO_TOOLS_DEBUGGER_TRACE_FIND_ORIGIN_H_
#define HILO_TOOLS_DEBUGGER_TRACE_FIND_ORIGIN_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/collective_groups.h"
#include "ir/module.h"
#include "tools/debugger/nan/diagnosis.h"

namespace hilo::debug {

// Runs a module that has the parameters of the one under study, on the same arguments and mesh.
// Every rank gets the same result, so any one's will do.
using ModuleRunner = std::function<absl::StatusOr<Literal>(const Module&)>;

struct SearchOptions {
  Special special = Special::kNan;
  Mesh mesh;
  // What each leaf of the parameters holds, on any rank. If given, it makes the trace smaller.
  std::vector<Specials> arguments;
  std::optional<int64_t> result;  // If given, only this leaf of the result counts.
  // Each of these takes further runs.
  bool others = false;   // Fills Diagnosis::others.
  bool path = false;     // Fills Diagnosis::path.
  bool history = false;  // Fills NonFiniteOrigin::history, for the origin and its cause.
};

// Custom calls run again if the result depends on them; those that only print or log do not.
absl::StatusOr<Diagnosis> FindOrigin(const Module& module, const ModuleRunner& run,
                                     const SearchOptions& options = {});

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_TRACE_FIND_ORIGIN_H_
