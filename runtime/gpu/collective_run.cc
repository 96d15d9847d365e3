#include "runtime/gpu/collective_run.h"

#include <algorithm>
#include <chrono>
#include <future>
#include <system_error>

#include "ir/status.h"

namespace hilo::gpu {
namespace {

constexpr std::chrono::milliseconds kWatchInterval(10);
// An abort frees a communicator under a thread that is using it. So it waits this long for the
// thread to leave the library, after which the thread is stuck there and the abort is its way out.
constexpr std::chrono::milliseconds kEnqueueGrace(250);

Int64s PeersOf(const RankExchanges& work) {
  Int64s peers;
  for (const Exchange& exchange : work.exchanges) {
    if (exchange.kind != Exchange::Kind::kSend && exchange.kind != Exchange::Kind::kReceive) {
      return work.clique;
    }
    peers.push_back(work.clique[exchange.peer]);
  }
  return peers;
}

// All at once. One by one, the first would wait for its work behind the stuck kernel of the second.
absl::Status AbortComms(const Context& context, Collectives& library, const Comms& comms) {
  absl::Status status;
  if (library.GroupsAborts()) {
    HILO_RETURN_IF_ERROR(library.GroupStart());
    for (const auto& [clique, comm] : comms.by_clique) status.Update(library.Abort(comm));
    status.Update(library.GroupEnd());
    return status;
  }
  const auto abort = [&](CommHandle comm) {
    absl::Status aborted = context.Enter();
    aborted.Update(library.Abort(comm));
    return aborted;
  };
  std::vector<std::future<absl::Status>> aborts;
  aborts.reserve(comms.by_clique.size());
  for (const auto& [clique, comm] : comms.by_clique) aborts.push_back(std::async(abort, comm));
  for (std::future<absl::Status>& each : aborts) status.Update(each.get());
  return status;
}

}  // namespace

absl::Status DestroyComms(Collectives& library, Comms& comms) {
  absl::Status status;
  for (const auto& [clique, comm] : comms.by_clique) status.Update(library.Destroy(comm));
  comms = {};
  return status;
}

absl::StatusOr<std::vector<CommId>> CollectiveRun::ShareId(const CommId& own) {
  CommId sent = own;
  std::vector<CommId> all(peers_.mesh().size());
  std::vector<Message> sends;
  std::vector<Message> receives;
  for (int64_t peer = 0; peer < std::ssize(all); ++peer) {
    sends.push_back({peer, sent});
    receives.push_back({peer, all[peer]});
  }
  HILO_RETURN_IF_ERROR(peers_.Exchange("the set-up of the collectives", sends, receives));
  return all;
}

absl::Status CollectiveRun::Begin(const Int64Lists& cliques) {
  // After a failure some ranks may have kept their communicators, and others not.
  if (comms_.rank != peers_.rank()) comms_.generation = {};
  HILO_ASSIGN_OR_RETURN(const std::vector<CommId> generations, ShareId(comms_.generation));
  if (comms_.generation == CommId{} ||
      std::ranges::count(generations, comms_.generation) != std::ssize(generations)) {
    HILO_RETURN_IF_ERROR(Connect(cliques));
  }
  try {
    watchdog_ = std::thread([this] { Watch(); });
  } catch (const std::system_error& error) {
    return FailedPrecondition("cannot start a thread to watch the collectives: ", error.what());
  }
  return absl::OkStatus();
}

// Nothing can interrupt InitRank. So the ranks meet just before each, and one that has failed is
// noticed there.
absl::Status CollectiveRun::Connect(const Int64Lists& cliques) {
  HILO_RETURN_IF_ERROR(AbortComms(context_, library_, std::exchange(comms_, {})));
  CommId generation = {};
  for (const Int64s& clique : cliques) {
    CommId own = {};
    if (clique[0] == peers_.rank()) {
      HILO_ASSIGN_OR_RETURN(own, library_.NewId());
    }
    HILO_ASSIGN_OR_RETURN(const std::vector<CommId> ids, ShareId(own));
    generation = ids[clique[0]];
    const auto place = std::ranges::find(clique, peers_.rank());
    if (place == clique.end()) continue;
    HILO_ASSIGN_OR_RETURN(
        const CommHandle comm,
        library_.InitRank(ids[clique[0]], std::ssize(clique), place - clique.begin()));
    comms_.by_clique[clique] = comm;
  }
  comms_.generation = generation;
  comms_.rank = peers_.rank();
  return absl::OkStatus();
}

absl::StatusOr<Event> CollectiveRun::TakeEvent() {
  if (free_events_.empty()) {
    HILO_ASSIGN_OR_RETURN(const Event made, context_.driver->CreateEvent(/*timed=*/false));
    return events_.emplace_back(made);
  }
  const Event event = free_events_.back();
  free_events_.pop_back();
  return event;
}

absl::Status CollectiveRun::Enqueue(const std::string& name, const RankExchanges& work,
                                    Stream stream) {
  std::unique_lock lock(mutex_);
  HILO_RETURN_IF_ERROR(failure_);
  const CommHandle comm = comms_.by_clique.at(work.clique);
  HILO_ASSIGN_OR_RETURN(const Event finished, TakeEvent());
  HILO_ASSIGN_OR_RETURN(Rendezvous call, peers_.Enter(name, PeersOf(work)));
  HILO_RETURN_IF_ERROR(library_.GroupStart());
  absl::Status status;
  for (const Exchange& exchange : work.exchanges) {
    if (status.ok()) status = library_.Enqueue(comm, exchange, stream);
  }
  pending_.push_back({std::move(call)});

  // Both calls can wait for a peer, and only the watchdog can end such a wait.
  enqueuing_ = true;
  lock.unlock();
  status.Update(library_.GroupEnd());
  if (status.ok()) status = context_.driver->RecordEvent(finished, stream);
  lock.lock();
  enqueuing_ = false;

  if (!failure_.ok()) {
    wake_.notify_one();
    return failure_;
  }
  if (status.ok()) pending_.back().finished = finished;
  return status;
}

void CollectiveRun::Watch() {
  const absl::Status entered = context_.Enter();
  std::unique_lock lock(mutex_);
  while (!wake_.wait_for(lock, kWatchInterval, [&] { return ending_; }) && failure_.ok()) {
    if (const absl::Status status = entered.ok() ? Inspect() : entered; !status.ok()) {
      AbortLocked(status, lock);
    }
  }
}

absl::Status CollectiveRun::Inspect() {
  for (const auto& [clique, comm] : comms_.by_clique)
    HILO_RETURN_IF_ERROR(library_.AsyncError(comm));
  for (; !pending_.empty(); pending_.pop_front()) {
    const Pending& first = pending_.front();
    if (first.finished == Event{}) return peers_.Check(first.call);
    HILO_ASSIGN_OR_RETURN(const bool finished, context_.driver->QueryEvent(first.finished));
    if (!finished) return peers_.Check(first.call);
    free_events_.push_back(first.finished);
  }
  return absl::OkStatus();
}

void CollectiveRun::AbortLocked(const absl::Status& reason, std::unique_lock<std::mutex>& lock) {
  if (!failure_.ok()) return;
  failure_ = reason;
  peers_.Abort(reason);
  wake_.wait_for(lock, kEnqueueGrace, [&] { return !enqueuing_; });
  ReportTeardown(AbortComms(context_, library_, std::exchange(comms_, {})));
}

void CollectiveRun::Abort(const absl::Status& reason) {
  std::unique_lock lock(mutex_);
  AbortLocked(reason, lock);
}

absl::Status CollectiveRun::failure() {
  const std::scoped_lock lock(mutex_);
  return failure_;
}

absl::Status CollectiveRun::End() {
  {
    const std::scoped_lock lock(mutex_);
    ending_ = true;
  }
  wake_.notify_one();
  if (watchdog_.joinable()) watchdog_.join();
  absl::Status status = failure_;
  for (const Event event : events_) status.Update(context_.driver->DestroyEvent(event));
  return status;
}

}  // namespace hilo::gpu
