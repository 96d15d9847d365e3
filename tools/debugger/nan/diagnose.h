// Replays a run whose results are not finite, and says where the NaN or the infinity came from.
#ifndef HILO_TOOLS_DEBUGGER_NAN_DIAGNOSE_H_
#define HILO_TOOLS_DEBUGGER_NAN_DIAGNOSE_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "tools/debugger/nan/diagnosis.h"
#include "tools/debugger/nan/replay.h"

namespace hilo::debug {

struct DiagnoseOptions {
  Special special = Special::kNan;
  bool others = false;            // Fills Diagnosis::others.
  bool pictures = false;          // Fills Diagnosis::path, and the histories.
  std::optional<int64_t> result;  // If given, only this leaf of the result counts.
};

// `seen` is what the results of the run held. If the trace cannot run, or does not reproduce that,
// the checker kernels are asked instead and Diagnosis::fallback says why. If they see nothing
// either, the root stands for the origin.
absl::StatusOr<Diagnosis> Diagnose(const Replay& replay, Specials seen,
                                   const DiagnoseOptions& options);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_NAN_DIAGNOSE_H_
