#include "runtime/collectives/ranks.h"

#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "ir/status.h"
#include "runtime/collectives/communicator.h"
#include "runtime/collectives/mpi/world.h"

namespace hilo {
namespace {

using Results = std::vector<std::vector<Buffer>>;
using Seconds = std::chrono::duration<double>;

// None of these is tuned.
constexpr Seconds kWatchInterval(0.05);
constexpr Seconds kTimeToEndAfterFailure(1);
// A rank that waits in a collective can name the peer that it waits for, so it reports first.
constexpr Seconds kTimeForRanksToReport = 3 * PeerProgress::kGracePeriod;

// Whether the time has passed without a request to stop.
bool SleepUnlessStopped(const std::stop_token& stop, Seconds time) {
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  never.wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

// Until `stop`, aborts a run that is overdue, and reports one that has failed and does not end.
void Watch(const std::stop_token& stop, Communicator& link, const RankOptions& options) {
  const auto start = std::chrono::steady_clock::now();
  const Seconds time_limit = Seconds(options.timeout_seconds) + kTimeForRanksToReport;
  do {
    if (!SleepUnlessStopped(stop, kWatchInterval)) return;
    if (options.timeout_seconds > 0 && std::chrono::steady_clock::now() - start > time_limit) {
      const std::string_view where = link.mesh().size() > 1 ? ", with no collective waiting" : "";
      link.Abort(absl::DeadlineExceededError(
          StrCat("timed out after ", options.timeout_seconds, " s", where)));
    }
  } while (link.failure().ok());
  if (SleepUnlessStopped(stop, kTimeToEndAfterFailure) && options.when_stuck) {
    options.when_stuck(link.failure());
  }
}

absl::StatusOr<Results> ExecuteAlone(const Client& client, const RankExecution& rank) {
  ExecuteOptions options = rank.options;
  options.blocking = true;
  Results results(1);
  HILO_ASSIGN_OR_RETURN(results[0], client.Execute(rank.loaded, rank.arguments, options));
  if (!results[0].empty()) HILO_RETURN_IF_ERROR(results[0].front().Await());
  return results;
}

absl::StatusOr<Results> ExecuteWatched(const Client& client, absl::Span<const RankExecution> ranks,
                                       const RankOptions& options) {
  Communicator& link = *ranks[0].communicator;
  std::jthread watchdog;
  try {
    if (options.when_stuck || options.timeout_seconds > 0) {
      watchdog = std::jthread(Watch, std::ref(link), std::cref(options));
    }
  } catch (const std::system_error& error) {
    link.Abort(FailedPrecondition("cannot start a thread to watch the ranks: ", error.what()));
    return link.failure();
  }
  absl::StatusOr<Results> results = client.ExecuteOnRanks(ranks);
  if (!results.ok()) link.Abort(results.status());
  HILO_RETURN_IF_ERROR(link.failure());
  return results;
}

}  // namespace

absl::StatusOr<Results> ExecuteRanksAndAwait(const Client& client,
                                             absl::Span<const RankExecution> ranks,
                                             const RankOptions& options) {
  if (ranks.size() == 1 && options.world == nullptr && options.timeout_seconds == 0) {
    return ExecuteAlone(client, ranks[0]);
  }
  const Mesh mesh = ranks.empty() ? Mesh() : ranks[0].loaded.executable().mesh();
  const int64_t here = options.world != nullptr ? 1 : mesh.size();
  if (std::ssize(ranks) != here) {
    return InvalidArgument("this process has ", here, " of the ranks, but got ", ranks.size());
  }
  std::vector<std::shared_ptr<Communicator>> links;
  if (options.world != nullptr) {
    HILO_RETURN_IF_ERROR(options.world->BeginRun(mesh, options.timeout_seconds));
    links.emplace_back(std::shared_ptr<void>(), options.world);  // It outlives this call.
  } else {
    links = CreateLocalCommunicators(mesh, options.timeout_seconds);
  }
  std::vector<RankExecution> linked(ranks.begin(), ranks.end());
  for (size_t i = 0; i < linked.size(); ++i) {
    linked[i].communicator = links[i];
    linked[i].options.blocking = true;
  }
  return ExecuteWatched(client, linked, options);
}

}  // namespace hilo
