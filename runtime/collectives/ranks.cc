#include "runtime/collectives/ranks.h"

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "ir/partitioning.h"
#include "ir/status.h"
#include "runtime/collectives/communicator.h"
#include "runtime/collectives/mpi/world.h"

namespace hilo {
namespace {

using Results = std::vector<std::vector<Buffer>>;
using Seconds = std::chrono::duration<double>;

constexpr Seconds kWatchInterval(0.05);
constexpr Seconds kTimeToEnd(1);
// A rank that waits has more to say about a timeout, so it is given the time to speak first.
constexpr Seconds kTimeToSpeak = 3 * Attendance::kPatience;

// Until `stop`, looks out for a run that has failed or is overdue, and does not end.
void Watch(const std::stop_token& stop, Communicator& link, const RankOptions& options) {
  std::mutex mutex;
  std::condition_variable_any never;
  const auto goes_on_for = [&](Seconds time) {
    std::unique_lock lock(mutex);
    never.wait_for(lock, stop, time, [] { return false; });
    return !stop.stop_requested();
  };
  const auto start = std::chrono::steady_clock::now();
  while (goes_on_for(kWatchInterval)) {
    const Seconds elapsed = std::chrono::steady_clock::now() - start;
    if (options.timeout_seconds > 0 && (elapsed - kTimeToSpeak).count() > options.timeout_seconds) {
      const std::string_view where = link.mesh().size() > 1 ? ", with no collective waiting" : "";
      link.Abort(absl::DeadlineExceededError(
          StrCat("timed out after ", options.timeout_seconds, " s", where)));
    }
    if (link.failure().ok()) continue;
    if (goes_on_for(kTimeToEnd) && options.when_stuck) options.when_stuck(link.failure());
    return;
  }
}

absl::StatusOr<std::vector<Buffer>> ExecuteAndAwait(const Client& client, const RankExecution& rank,
                                                    Communicator* link) {
  ExecuteOptions options = rank.options;
  options.communicator = link != nullptr && link->mesh().size() > 1 ? link : nullptr;
  HILO_ASSIGN_OR_RETURN(std::vector<Buffer> results,
                        client.Execute(rank.loaded, rank.arguments, options));
  if (!results.empty()) HILO_RETURN_IF_ERROR(results.front().Await());
  if (link != nullptr) HILO_RETURN_IF_ERROR(link->Finish());
  return results;
}

absl::StatusOr<Results> ExecuteLinked(const Client& client, absl::Span<const RankExecution> ranks,
                                      absl::Span<Communicator* const> links,
                                      const RankOptions& options) {
  Results results(ranks.size());
  const auto run = [&](size_t i) {
    absl::StatusOr<std::vector<Buffer>> result = ExecuteAndAwait(client, ranks[i], links[i]);
    if (!result.ok()) return links[i]->Abort(result.status());
    results[i] = *std::move(result);
  };
  {
    std::jthread watchdog;
    std::vector<std::jthread> threads;
    try {
      if (options.when_stuck || options.timeout_seconds > 0) {
        watchdog = std::jthread(Watch, std::ref(*links[0]), std::cref(options));
      }
      for (size_t i = 1; i < ranks.size(); ++i) threads.emplace_back(run, i);
      run(0);
    } catch (const std::system_error& error) {
      links[0]->Abort(FailedPrecondition("cannot start a thread for each rank: ", error.what()));
    }
  }
  HILO_RETURN_IF_ERROR(links[0]->failure());
  return results;
}

}  // namespace

Mesh MeshOf(const Module& module, int64_t num_replicas) {
  return {num_replicas > 0 ? num_replicas : module.header().replica_count, PartitionCount(module)};
}

absl::StatusOr<Results> ExecuteOnRanks(const Client& client, absl::Span<const RankExecution> ranks,
                                       const RankOptions& options) {
  if (ranks.size() == 1 && options.world == nullptr && options.timeout_seconds == 0) {
    Results results(1);
    HILO_ASSIGN_OR_RETURN(results[0], ExecuteAndAwait(client, ranks[0], nullptr));
    return results;
  }
  const Mesh mesh = ranks.empty() ? Mesh() : ranks[0].loaded.executable().mesh();
  const int64_t here = options.world != nullptr ? 1 : mesh.size();
  if (std::ssize(ranks) != here) {
    return InvalidArgument("this process has ", here, " of the ranks, but got ", ranks.size());
  }
  if (options.world != nullptr) {
    HILO_RETURN_IF_ERROR(options.world->BeginRun(mesh, options.timeout_seconds));
    return ExecuteLinked(client, ranks, {options.world}, options);
  }
  const auto owners = CreateLocalCommunicators(mesh, options.timeout_seconds);
  std::vector<Communicator*> links;
  for (const std::unique_ptr<Communicator>& link : owners) links.push_back(link.get());
  return ExecuteLinked(client, ranks, links, options);
}

}  // namespace hilo
