// Tells a wrong kernel from rounding, by running it alone on equal inputs on both platforms.
#ifndef HILO_TOOLS_DEBUGGER_VALUES_RERUN_H_
#define HILO_TOOLS_DEBUGGER_VALUES_RERUN_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/debugger/values/compare_platforms.h"

namespace hilo::debug {

enum class Cause : uint8_t {
  kAccumulatedRounding,  // On equal inputs the platforms agree.
  kRounding,             // They do not, but rounding explains it.
  kWrongKernel,          // The instruction is wrong on its own.
  kWrongFusion,          // Each instruction is right on its own, and together they are not.
  kWrongInModule,        // Alone they are right, and in the module they were not.
};

inline bool IsFault(Cause cause) { return cause >= Cause::kWrongKernel; }

struct RerunResult {
  Cause cause = Cause::kAccumulatedRounding;
  Difference difference;
  const Instruction* culprit = nullptr;
  Instructions members;  // What the command stands for, back to the values that were compared.
  std::string mismatch;  // On equal inputs.
  // The smallest module that was run and has the culprit.
  std::shared_ptr<const Module> module;
  run::Arguments arguments;
};

// Judges each of `suspects` in turn, and stops after the first fault.
absl::StatusOr<std::vector<RerunResult>> RerunAlone(PlatformPair& platforms,
                                                    const ValueComparison& comparison,
                                                    std::span<const Difference> suspects);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_VALUES_RERUN_H_
