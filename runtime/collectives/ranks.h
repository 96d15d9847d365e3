// What the tools add to Client::ExecuteOnRanks: a timeout, a watchdog, and one rank for each
// process.
#ifndef HILO_RUNTIME_COLLECTIVES_RANKS_H_
#define HILO_RUNTIME_COLLECTIVES_RANKS_H_

#include <functional>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/client.h"

namespace hilo {

class MpiWorld;

struct RankOptions {
  double timeout_seconds = 0;  // For the whole run. 0 means no limit.
  // If set, this process runs one rank, and the other processes of the world run the rest.
  MpiWorld* world = nullptr;
  // A rank learns of a failure or a timeout at its next collective, and nothing can stop one that
  // computes. If one is still at it a second later, another thread calls this with the error, so
  // that a tool may end the process.
  std::function<void(const absl::Status&)> when_stuck;
};

// Runs the ranks of this process, waits for them, and gives the results of each. If any rank
// fails, all end, and the error is the first.
absl::StatusOr<std::vector<std::vector<Buffer>>> ExecuteRanksAndAwait(
    const Client& client, absl::Span<const RankExecution> ranks, const RankOptions& options = {});

}  // namespace hilo

#endif  // HILO_RUNTIME_COLLECTIVES_RANKS_H_
