// A run that can be done again, with other modules that have the same parameters.
#ifndef HILO_TOOLS_DEBUGGER_NAN_REPLAY_H_
#define HILO_TOOLS_DEBUGGER_NAN_REPLAY_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/client.h"
#include "tools/debugger/nan/specials.h"
#include "tools/run/options.h"
#include "tools/run/session.h"

namespace hilo::debug {

struct Replay {
  Executable executable;  // What ran first.
  // Has what decides the values, but no checks, files or injected failures. It keeps a flipped bit.
  run::Options request;
  // Runs an executable on the same arguments. Fills the outcome's results and logs.
  std::function<absl::StatusOr<run::Outcome>(const Executable&, const run::Options&)> run;
  // What each leaf of the parameters holds, on any rank. Empty if that is not known.
  std::vector<Specials> arguments;
};

// On devices of its own. `arguments` outlives the result.
absl::StatusOr<Replay> ReplayOf(const run::Options& request, const Executable& executable,
                                const run::Arguments& arguments);

// On `devices` of `client`, one for each rank, where the leaves of its parameters still are.
// `rng_run` is that of ExecuteOptions in the first run.
absl::StatusOr<Replay> ReplayOf(const run::Options& request, const Executable& executable,
                                const Client& client, const std::vector<int>& devices,
                                const std::vector<std::vector<Buffer>>& arguments,
                                uint64_t rng_run);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_NAN_REPLAY_H_
