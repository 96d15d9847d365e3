#include "runtime/collectives/communicator.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "ir/status.h"

namespace hilo {
namespace {

// A message stays in the sender's memory until the receiver has copied it.
struct PendingSend {
  std::string_view what;
  std::span<const std::byte> bytes;
  enum { kWaiting, kBeingCopied, kDelivered } stage = kWaiting;
};

// A peer mostly comes soon, and waking a thread that sleeps takes long. On the sharded transformer
// of the manual, with four ranks on two cores, 0.2 and 2 ms did alike, and a tenth better than
// none.
constexpr std::chrono::microseconds kTimeBeforeSleep(200);

// Tells one rank that something has changed for it. Both calls need the mutex of the run.
class Signal {
 public:
  using Clock = PeerProgress::Clock;

  void Notify() {
    count_.fetch_add(1, std::memory_order_relaxed);
    changed_.notify_all();
  }

  // Yields until `sleep_at`, or sleeps until `deadline` if that is past. It may return early.
  void Wait(std::unique_lock<std::mutex>& lock, Clock::time_point sleep_at,
            Clock::time_point deadline) {
    if (Clock::now() >= sleep_at) {
      changed_.wait_until(lock, deadline);
      return;
    }
    const int64_t seen = count_.load(std::memory_order_relaxed);
    lock.unlock();
    while (count_.load(std::memory_order_relaxed) == seen && Clock::now() < sleep_at) {
      std::this_thread::yield();
    }
    lock.lock();
  }

 private:
  std::condition_variable changed_;
  std::atomic<int64_t> count_ = 0;  // Only a hint. The mutex orders all else.
};

// What the ranks of one run share. The mutex guards all of it.
struct SharedState {
  explicit SharedState(int64_t ranks) : changed(ranks), has_finished(ranks) {}

  void WakeAll() {
    for (Signal& of_rank : changed) of_rank.Notify();
  }

  std::mutex mutex;
  // By sender and receiver.
  std::map<std::pair<int64_t, int64_t>, std::deque<PendingSend*>> queues;
  // These three are by rank. A rank is woken only by what concerns it.
  std::vector<Signal> changed;
  std::vector<PeerProgress> progress;
  std::vector<bool> has_finished;
  absl::Status failure;
};

class LocalCommunicator final : public Communicator {
 public:
  LocalCommunicator(Mesh mesh, int64_t rank, std::shared_ptr<SharedState> shared)
      : Communicator(mesh, rank), shared_(std::move(shared)) {}

  bool is_within_process() const override { return true; }

  absl::Status Exchange(std::string_view what, std::span<const Message> sends,
                        std::span<const Message> receives) override {
    HILO_ASSIGN_OR_RETURN(const Rendezvous call, Enter(what, PeersOf(sends, receives)));
    std::vector<PendingSend> pending;
    pending.reserve(sends.size());
    Lock lock(shared_->mutex);
    for (const auto& [peer, bytes] : sends) {
      shared_->queues[{rank(), peer}].push_back(&pending.emplace_back(PendingSend{what, bytes}));
      shared_->changed[peer].Notify();
    }
    for (const Message& message : receives) Receive(lock, call, message);
    for (size_t i = 0; i < sends.size(); ++i) {
      WaitFor(lock, call, sends[i].peer, [&] { return pending[i].stage != PendingSend::kWaiting; });
    }
    // After a failure no one takes another send, but a copy that has begun must end.
    while (std::ranges::count(pending, PendingSend::kBeingCopied, &PendingSend::stage) > 0) {
      Wait(lock, call, PeerProgress::Clock::now() + PeerProgress::kGracePeriod);
    }
    return shared_->failure;
  }

  absl::StatusOr<Rendezvous> Enter(std::string_view what, Int64Span peers) override {
    const Lock lock(shared_->mutex);
    absl::StatusOr<Rendezvous> call = progress().Enter(what, peers);
    HILO_RETURN_IF_ERROR(RecordFailure(call.status()));
    for (const auto& [peer, number] : call->peers)
      shared_->progress[peer].RecordCalls(rank(), number);
    return call;
  }

  absl::Status Check(const Rendezvous& call) override {
    const Lock lock(shared_->mutex);
    return CheckForHang(call);
  }

  absl::Status Finish() override {
    const Lock lock(shared_->mutex);
    shared_->has_finished[rank()] = true;
    shared_->WakeAll();
    return shared_->failure;
  }

  void Abort(const absl::Status& cause) override {
    const Lock lock(shared_->mutex);
    RecordFailure(cause).IgnoreError();
  }

  absl::Status failure() override {
    const Lock lock(shared_->mutex);
    return shared_->failure;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  PeerProgress& progress() const { return shared_->progress[rank()]; }

  void Wait(Lock& lock, const Rendezvous& call, PeerProgress::Clock::time_point deadline) const {
    shared_->changed[rank()].Wait(lock, call.since + kTimeBeforeSleep, deadline);
  }

  // Keeps `status` if it is the first failure, and gives the first.
  absl::Status RecordFailure(const absl::Status& status) {
    if (!status.ok() && shared_->failure.ok()) {
      // The failure of an argument has its rank already, from the run that was to compute it.
      const bool needs_rank = mesh().size() > 1 && !ToStd(status.message()).starts_with("rank ");
      shared_->failure = needs_rank ? WithContext(status, StrCat("rank ", rank())) : status;
      shared_->WakeAll();
    }
    return shared_->failure;
  }

  absl::Status CheckForHang(const Rendezvous& call) {
    for (const Rendezvous::Peer& peer : call.peers) {
      progress().SetFinished(peer.rank, shared_->has_finished[peer.rank]);
    }
    return RecordFailure(progress().CheckForHang(call));
  }

  // Whether `peer` made `ready` true, and nothing has failed.
  bool WaitFor(Lock& lock, const Rendezvous& call, int64_t peer, absl::FunctionRef<bool()> ready) {
    while (shared_->failure.ok() && !ready() && CheckForHang(call).ok()) {
      if (shared_->has_finished[peer]) {  // It came, but to a call of another kind.
        return RecordFailure(FailedPrecondition(call.what, " is waiting for rank ", peer,
                                                ", which has finished"))
            .ok();
      }
      Wait(lock, call, progress().DeadlineOf(call));
    }
    return shared_->failure.ok();
  }

  void Receive(Lock& lock, const Rendezvous& call, const Message& message) {
    std::deque<PendingSend*>& queue = shared_->queues[{message.peer, rank()}];
    if (!WaitFor(lock, call, message.peer, [&] { return !queue.empty(); })) return;
    PendingSend& send = *queue.front();
    queue.pop_front();
    // Two branches of a conditional may well have a collective each, so only the sizes must agree.
    if (send.bytes.size() != message.bytes.size()) {
      RecordFailure(FailedPrecondition(call.what, " expects ", message.bytes.size(),
                                       " bytes, but rank ", message.peer, " is in ", send.what,
                                       " and sends ", send.bytes.size()))
          .IgnoreError();
      return;
    }
    send.stage = PendingSend::kBeingCopied;
    lock.unlock();
    std::ranges::copy(send.bytes, message.bytes.begin());
    lock.lock();
    send.stage = PendingSend::kDelivered;
    shared_->changed[message.peer].Notify();
  }

  const std::shared_ptr<SharedState> shared_;
};

}  // namespace

absl::Status Communicator::Move(std::string_view what, Int64Span group,
                                std::span<const GroupMove> moves) {
  const size_t place = std::ranges::find(group, rank()) - group.begin();
  const auto piece = [&](std::span<std::byte> whole, size_t i) {
    return whole.subspan(whole.size() / group.size() * i, whole.size() / group.size());
  };
  std::vector<Message> sends;
  std::vector<Message> receives;
  for (const auto& [kind, target, source] : moves) {
    // Each member begins with the next, so that they do not all crowd around the first.
    for (size_t step = 1; step < group.size(); ++step) {
      const size_t i = (place + step) % group.size();
      if (kind != GroupMove::Kind::kBroadcast) {
        const bool gathers = kind == GroupMove::Kind::kAllGather;
        sends.push_back({group[i], gathers ? piece(target, place) : piece(source, i)});
        receives.push_back({group[i], piece(target, i)});
      } else if (place == 0 || i == 0) {
        (place == 0 ? sends : receives).push_back({group[i], target});
      }
    }
  }
  return Exchange(what, sends, receives);
}

Int64s Communicator::PeersOf(std::span<const Message> sends, std::span<const Message> receives) {
  Int64s peers;
  for (const std::span<const Message> messages : {sends, receives}) {
    for (const Message& message : messages) peers.push_back(message.peer);
  }
  return peers;
}

std::vector<std::shared_ptr<Communicator>> CreateLocalCommunicators(Mesh mesh,
                                                                    double timeout_seconds) {
  const auto shared = std::make_shared<SharedState>(mesh.size());
  std::vector<std::shared_ptr<Communicator>> communicators;
  for (int64_t rank = 0; rank < mesh.size(); ++rank) {
    shared->progress.emplace_back(rank).StartClock(timeout_seconds);
    communicators.push_back(std::make_shared<LocalCommunicator>(mesh, rank, shared));
  }
  return communicators;
}

}  // namespace hilo
