#include "runtime/collectives/communicator.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <utility>

#include "ir/status.h"

namespace hilo {
namespace {

// A message stays in the sender's memory until the receiver has copied it.
struct Posting {
  std::string_view what;
  std::span<const std::byte> bytes;
  enum { kWaiting, kBeingCopied, kDelivered } stage = kWaiting;
};

struct PostOffice {
  std::mutex mutex;
  std::condition_variable changed;
  std::map<std::pair<int64_t, int64_t>, std::deque<Posting*>> queues;  // By sender and receiver.
  std::vector<Attendance> attendance;                                  // By rank.
  std::vector<bool> has_finished;
  absl::Status failure;
};

class LocalCommunicator final : public Communicator {
 public:
  LocalCommunicator(Mesh mesh, int64_t rank, std::shared_ptr<PostOffice> office)
      : Communicator(mesh, rank), office_(std::move(office)) {}

  absl::Status Exchange(std::string_view what, std::span<const Message> sends,
                        std::span<const Message> receives) override {
    HILO_ASSIGN_OR_RETURN(const Rendezvous call, Enter(what, PeersOf(sends, receives)));
    std::vector<Posting> postings;
    postings.reserve(sends.size());
    Lock lock(office_->mutex);
    for (const auto& [peer, bytes] : sends) {
      office_->queues[{rank(), peer}].push_back(&postings.emplace_back(Posting{what, bytes}));
    }
    office_->changed.notify_all();
    for (const Message& message : receives) Receive(lock, call, message);
    for (size_t i = 0; i < sends.size(); ++i) {
      WaitFor(lock, call, sends[i].peer, [&] { return postings[i].stage != Posting::kWaiting; });
    }
    // After a failure no one takes another posting, but a copy that has begun must end.
    office_->changed.wait(lock, [&] {
      return std::ranges::count(postings, Posting::kBeingCopied, &Posting::stage) == 0;
    });
    return office_->failure;
  }

  absl::StatusOr<Rendezvous> Enter(std::string_view what, Int64Span peers) override {
    const Lock lock(office_->mutex);
    absl::StatusOr<Rendezvous> call = attendance().Enter(what, peers);
    HILO_RETURN_IF_ERROR(Note(call.status()));
    for (const auto& [peer, number] : call->turns) office_->attendance[peer].Hear(rank(), number);
    return call;
  }

  absl::Status Check(const Rendezvous& call) override {
    const Lock lock(office_->mutex);
    return Judge(call);
  }

  absl::Status Finish() override {
    const Lock lock(office_->mutex);
    office_->has_finished[rank()] = true;
    office_->changed.notify_all();
    return office_->failure;
  }

  void Abort(const absl::Status& cause) override {
    const Lock lock(office_->mutex);
    Note(cause).IgnoreError();
  }

  absl::Status failure() override {
    const Lock lock(office_->mutex);
    return office_->failure;
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  Attendance& attendance() const { return office_->attendance[rank()]; }

  // Keeps `status` if it is the first failure, and gives the first.
  absl::Status Note(const absl::Status& status) {
    if (!status.ok() && office_->failure.ok()) {
      office_->failure = mesh().size() > 1 ? WithContext(status, StrCat("rank ", rank())) : status;
      office_->changed.notify_all();
    }
    return office_->failure;
  }

  absl::Status Judge(const Rendezvous& call) {
    for (const Rendezvous::Turn& turn : call.turns) {
      attendance().SetFinished(turn.peer, office_->has_finished[turn.peer]);
    }
    return Note(attendance().Judge(call));
  }

  // Whether `peer` made `ready` true, and nothing has failed.
  bool WaitFor(Lock& lock, const Rendezvous& call, int64_t peer, absl::FunctionRef<bool()> ready) {
    while (office_->failure.ok() && !ready() && Judge(call).ok()) {
      if (office_->has_finished[peer]) {  // It came, but to a call of another kind.
        return Note(FailedPrecondition(call.what, " is waiting for rank ", peer,
                                       ", which has finished"))
            .ok();
      }
      office_->changed.wait_until(lock, attendance().GivesUpAt(call));
    }
    return office_->failure.ok();
  }

  void Receive(Lock& lock, const Rendezvous& call, const Message& message) {
    std::deque<Posting*>& queue = office_->queues[{message.peer, rank()}];
    if (!WaitFor(lock, call, message.peer, [&] { return !queue.empty(); })) return;
    Posting& posting = *queue.front();
    queue.pop_front();
    // Two branches of a conditional may well have a collective each, so only the sizes must agree.
    if (posting.bytes.size() != message.bytes.size()) {
      Note(FailedPrecondition(call.what, " expects ", message.bytes.size(), " bytes, but rank ",
                              message.peer, " is in ", posting.what, " and sends ",
                              posting.bytes.size()))
          .IgnoreError();
      return;
    }
    posting.stage = Posting::kBeingCopied;
    lock.unlock();
    std::ranges::copy(posting.bytes, message.bytes.begin());
    lock.lock();
    posting.stage = Posting::kDelivered;
    office_->changed.notify_all();
  }

  const std::shared_ptr<PostOffice> office_;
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

std::vector<std::unique_ptr<Communicator>> CreateLocalCommunicators(Mesh mesh,
                                                                    double timeout_seconds) {
  const auto office = std::make_shared<PostOffice>();
  office->has_finished.resize(mesh.size());
  std::vector<std::unique_ptr<Communicator>> communicators;
  for (int64_t rank = 0; rank < mesh.size(); ++rank) {
    office->attendance.emplace_back(rank).StartClock(timeout_seconds);
    communicators.push_back(std::make_unique<LocalCommunicator>(mesh, rank, office));
  }
  return communicators;
}

}  // namespace hilo
