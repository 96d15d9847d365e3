#include "runtime/collectives/mpi/world.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <climits>
#include <cstddef>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "ir/status.h"
#include "runtime/collectives/mpi/library.h"

namespace hilo {
namespace {

using Clock = PeerProgress::Clock;
using Requests = std::vector<MpiHandle>;

constexpr int kDataTag = 1;
constexpr int kNoticeTag = 2;
constexpr int kFirstCallersTag = 3;
// What a process sent before it came to Leave arrives within this time. Not tuned.
constexpr std::chrono::seconds kTimeInFlight(2);
constexpr size_t kMostBytes = INT_MAX;  // MPI counts in ints.

// Between the polls of a wait. MPI moves data only inside a poll, so one that took long has done
// work and is likely to find more. Otherwise a sleep adds a few percent to the wait so far.
class Backoff {
 public:
  void AfterPoll(Clock::time_point poll_start) {
    const Clock::time_point now = Clock::now();
    spin_until_ = std::max(spin_until_, now + std::min(4 * (now - poll_start), kLongestSleep));
    if (now < spin_until_) return std::this_thread::yield();
    std::this_thread::sleep_for(std::min((now - start_) / 32, kLongestSleep));
  }

 private:
  static constexpr Clock::duration kFirstSpin = std::chrono::microseconds(200);
  static constexpr Clock::duration kLongestSleep = std::chrono::milliseconds(2);

  const Clock::time_point start_ = Clock::now();
  Clock::time_point spin_until_ = start_ + kFirstSpin;
};

struct Notice {
  enum class Kind : int32_t { kWaiting, kFinished, kFailed };

  Kind kind = Kind::kWaiting;
  int32_t code = 0;  // Of a failure.
  int64_t sender = 0;
  int64_t calls = 0;                 // That the sender has entered with the receiver.
  std::array<char, 2000> text = {};  // Sent for a failure alone. MPI sends this much at once.
};

class World final : public MpiWorld {
 public:
  World(std::unique_ptr<MpiLibrary> mpi, int rank, int size)
      : MpiWorld({.replicas = size}, rank),
        mpi_(std::move(mpi)),
        everyone_(Sequence(size)),
        progress_(rank),
        announced_(size) {}

  absl::Status Connect() {
    HILO_RETURN_IF_ERROR(mpi_->comm_set_errhandler(mpi_->world, mpi_->errors_return));
    HILO_RETURN_IF_ERROR(mpi_->comm_dup(mpi_->world, &comm_));
    groups_[everyone_] = comm_;
    MpiHandle machine{};
    HILO_RETURN_IF_ERROR(
        mpi_->comm_split_type(comm_, mpi_->shared_memory_split, 0, mpi_->no_info, &machine));
    HILO_RETURN_IF_ERROR(mpi_->comm_rank(machine, &local_rank_));
    return mpi_->comm_size(machine, &local_size_);
  }

  int local_rank() const override { return local_rank_; }
  int local_size() const override { return local_size_; }

  absl::Status Exchange(std::string_view what, std::span<const Message> sends,
                        std::span<const Message> receives) override {
    return Transfer(what, PeersOf(sends, receives), [&](Requests& requests) {
      for (const auto& [peer, bytes] : receives) {
        HILO_RETURN_IF_ERROR(
            Post(mpi_->irecv, {static_cast<int>(peer), kDataTag, bytes}, requests));
      }
      for (const auto& [peer, bytes] : sends) {
        HILO_RETURN_IF_ERROR(
            Post(mpi_->isend, {static_cast<int>(peer), kDataTag, bytes}, requests));
      }
      return absl::OkStatus();
    });
  }

  absl::Status ExchangeTagged(std::string_view what, std::span<const TaggedMessage> sends,
                              std::span<const TaggedMessage> receives) override {
    std::map<int, Requests> by_process;
    HILO_RETURN_IF_ERROR(Locked([&] {
      for (const auto& [process, tag, bytes] : receives) {
        HILO_RETURN_IF_ERROR(
            Post(mpi_->irecv, {process, kFirstCallersTag + tag, bytes}, by_process[process]));
      }
      for (const auto& [process, tag, bytes] : sends) {
        HILO_RETURN_IF_ERROR(
            Post(mpi_->isend, {process, kFirstCallersTag + tag, bytes}, by_process[process]));
      }
      return absl::OkStatus();
    }));
    std::map<int, Clock::time_point> gone_since;
    return Poll([&]() -> absl::StatusOr<bool> {
      bool all_done = true;
      for (auto& [process, requests] : by_process) {
        const absl::StatusOr<bool> done = Test(requests);
        HILO_RETURN_IF_ERROR(WithContext(done.status(), what));
        all_done &= *done;
        if (*done || !IsWaitingToLeave(process)) continue;
        const Clock::time_point since = gone_since.emplace(process, Clock::now()).first->second;
        if (Clock::now() - since < kTimeInFlight) continue;
        return FailedPrecondition(what, " is waiting for process ", process, ", which has ended");
      }
      if (!all_done) HILO_RETURN_IF_ERROR(ReadNotices());
      return all_done;
    });
  }

  absl::Status Move(std::string_view what, Int64Span group,
                    std::span<const GroupMove> moves) override {
    const auto is_huge = [](const GroupMove& move) { return move.target.size() > kMostBytes; };
    if (group.size() == 1 || std::ranges::any_of(moves, is_huge)) {
      return Communicator::Move(what, group, moves);
    }
    HILO_ASSIGN_OR_RETURN(const MpiHandle comm, CommOf(what, group));
    std::deque<std::vector<int>> tables;  // MPI reads them until the move is done.
    return Transfer(what, group, [&](Requests& requests) {
      for (const GroupMove& move : moves) {
        HILO_RETURN_IF_ERROR(Start(move, group, comm, tables, requests.emplace_back()));
      }
      return absl::OkStatus();
    });
  }

  absl::StatusOr<Rendezvous> Enter(std::string_view what, Int64Span peers) override {
    const Lock lock(mutex_);
    absl::StatusOr<Rendezvous> call = progress_.Enter(what, peers);
    HILO_RETURN_IF_ERROR(RecordFailure(call.status()));
    return call;
  }

  absl::Status Check(const Rendezvous& call) override {
    return Locked([&] { return CheckForHang(call); });
  }

  absl::Status BeginRun(Mesh mesh, double timeout_seconds) override {
    if (mesh.size() != std::ssize(everyone_)) {
      return InvalidArgument("the module runs on ", mesh.size(), " ranks, but MPI has started ",
                             everyone_.size());
    }
    set_mesh(mesh);
    HILO_RETURN_IF_ERROR(Barrier("the start of the run", timeout_seconds));
    StartClock(timeout_seconds);
    return absl::OkStatus();
  }

  absl::Status Finish() override {
    HILO_RETURN_IF_ERROR(Locked([&] { return NotifyAll({.kind = Notice::Kind::kFinished}); }));
    return Poll([&] { return AllHaveFinished(); });
  }

  absl::StatusOr<std::vector<std::string>> Gather(std::string_view what, std::string bytes,
                                                  bool to_all, double timeout_seconds) override {
    StartClock(timeout_seconds);
    std::vector<uint64_t> sizes(everyone_.size());
    sizes[rank()] = bytes.size();
    const GroupMove share_sizes = {.target = std::as_writable_bytes(std::span(sizes))};
    HILO_RETURN_IF_ERROR(Move(what, everyone_, {&share_sizes, 1}));
    std::vector<std::string> parts(to_all || rank() == 0 ? sizes.size() : 0);
    std::vector<Message> sends;
    std::vector<Message> receives;
    for (const int64_t peer : everyone_) {
      if (to_all || peer == 0) sends.push_back({peer, std::as_writable_bytes(std::span(bytes))});
      if (parts.empty()) continue;
      parts[peer].resize(sizes[peer]);
      receives.push_back({peer, std::as_writable_bytes(std::span(parts[peer]))});
    }
    HILO_RETURN_IF_ERROR(Exchange(what, sends, receives));
    return parts;
  }

  // MPI wants every message received first, and a notice that a rank has finished is its last.
  absl::Status Leave() override {
    HILO_RETURN_IF_ERROR(Barrier("the end of the job", 0));
    HILO_RETURN_IF_ERROR(Finish());
    HILO_RETURN_IF_ERROR(Poll([&] { return AllNoticesHaveLeft(); }));
    const Lock lock(mutex_);
    failure_ = FailedPrecondition("MPI has ended");
    return mpi_->finalize();
  }

  void Abort(const absl::Status& cause) override {
    // A peer's failure may be the reason for this one.
    Locked([&] {
      HILO_RETURN_IF_ERROR(ReadNotices());
      return cause;
    }).IgnoreError();
  }

  absl::Status failure() override {
    return Locked([&] { return ReadNotices(); });
  }

 private:
  using Lock = std::scoped_lock<std::mutex>;
  struct Outgoing {
    Notice notice;
    MpiHandle request{};
  };

  // Every use of MPI goes through this. There is none after a failure: a collective cannot be
  // cancelled, and would go on with buffers that have been freed.
  absl::Status Locked(absl::FunctionRef<absl::Status()> body) {
    const Lock lock(mutex_);
    return failure_.ok() ? RecordFailure(body()) : failure_;
  }

  absl::Status Poll(absl::FunctionRef<absl::StatusOr<bool>()> is_done) {
    for (Backoff backoff;;) {
      const Clock::time_point start = Clock::now();
      absl::StatusOr<bool> done = false;
      HILO_RETURN_IF_ERROR(Locked([&] { return (done = is_done()).status(); }));
      if (*done) return absl::OkStatus();
      backoff.AfterPoll(start);
    }
  }

  absl::Status Transfer(std::string_view what, Int64Span peers,
                        absl::FunctionRef<absl::Status(Requests&)> start) {
    HILO_ASSIGN_OR_RETURN(const Rendezvous call, Enter(what, peers));
    Requests requests;
    HILO_RETURN_IF_ERROR(Locked([&] { return WithContext(start(requests), what); }));
    return Poll([&]() -> absl::StatusOr<bool> {
      const absl::StatusOr<bool> done = Test(requests);
      HILO_RETURN_IF_ERROR(WithContext(done.status(), what));
      if (!*done) HILO_RETURN_IF_ERROR(CheckForHang(call));
      return done;
    });
  }

  void StartClock(double timeout_seconds) {
    const Lock lock(mutex_);
    progress_.StartClock(timeout_seconds);
  }

  absl::Status Barrier(std::string_view what, double timeout_seconds) {
    StartClock(timeout_seconds);
    return Transfer(what, everyone_, [&](Requests& requests) {
      return mpi_->ibarrier(comm_, &requests.emplace_back());
    });
  }

  // Making a communicator blocks, so the members meet first, where one that is missing is noticed.
  absl::StatusOr<MpiHandle> CommOf(std::string_view what, Int64Span group) {
    MpiHandle& comm = groups_[Int64s(group.begin(), group.end())];
    if (comm != MpiHandle{}) return comm;
    const GroupMove barrier;
    HILO_RETURN_IF_ERROR(Communicator::Move(what, group, {&barrier, 1}));
    HILO_RETURN_IF_ERROR(Locked([&] {
      const std::vector<int> ranks(group.begin(), group.end());
      MpiHandle all{};
      MpiHandle members{};
      HILO_RETURN_IF_ERROR(mpi_->comm_group(comm_, &all));
      HILO_RETURN_IF_ERROR(mpi_->group_incl(all, std::ssize(ranks), ranks.data(), &members));
      HILO_RETURN_IF_ERROR(mpi_->comm_create_group(mpi_->world, members, kDataTag, &comm));
      HILO_RETURN_IF_ERROR(mpi_->group_free(&members));
      return mpi_->group_free(&all);
    }));
    return comm;
  }

  // All below is called with the lock held.

  template <typename EntryPoint>
  absl::Status Post(const EntryPoint& post, const TaggedMessage& message, Requests& requests) {
    std::span<std::byte> rest = message.bytes;
    do {
      const size_t bytes = std::min(rest.size(), kMostBytes);
      HILO_RETURN_IF_ERROR(post(rest.data(), bytes, mpi_->byte, message.process, message.tag, comm_,
                                &requests.emplace_back()));
      rest = rest.subspan(bytes);
    } while (!rest.empty());
    return absl::OkStatus();
  }

  // Callers with tags make no other call, so a process that has entered one more is in Leave.
  bool IsWaitingToLeave(int process) {
    return progress_.calls_entered_by(process) > progress_.own_calls_with(process);
  }

  absl::Status Start(const GroupMove& move, Int64Span group, MpiHandle comm,
                     std::deque<std::vector<int>>& tables, MpiHandle& request) {
    const MpiHandle byte = mpi_->byte;
    const auto piece = static_cast<int>(move.target.size() / group.size());
    if (move.kind == GroupMove::Kind::kBroadcast) {
      return mpi_->ibcast(move.target.data(), move.target.size(), byte, 0, comm, &request);
    }
    if (move.kind == GroupMove::Kind::kAllGather) {
      return mpi_->iallgather(mpi_->in_place, 0, byte, move.target.data(), piece, byte, comm,
                              &request);
    }
    std::vector<int>& counts = tables.emplace_back();
    std::vector<int>& offsets = tables.emplace_back();
    for (const int64_t member : group) {
      offsets.push_back(piece * static_cast<int>(counts.size()));
      counts.push_back(member == rank() ? 0 : piece);
    }
    return mpi_->ialltoallv(move.source.data(), counts.data(), offsets.data(), byte,
                            move.target.data(), counts.data(), offsets.data(), byte, comm,
                            &request);
  }

  absl::StatusOr<bool> Test(MpiHandle& request) {
    int done = 0;
    HILO_RETURN_IF_ERROR(mpi_->test(&request, &done, mpi_->ignore_status));
    return done != 0;
  }

  // Whether all are done. It drops some that are. Testing one request moves all of them on.
  absl::StatusOr<bool> Test(Requests& requests) {
    for (; !requests.empty(); requests.pop_back()) {
      HILO_ASSIGN_OR_RETURN(const bool done, Test(requests.back()));
      if (!done) return false;
    }
    return true;
  }

  // Most waits are short, and send no notice.
  absl::Status CheckForHang(const Rendezvous& call) {
    HILO_RETURN_IF_ERROR(ReadNotices());
    if (Clock::now() - call.since < PeerProgress::kGracePeriod / 4) return absl::OkStatus();
    for (const auto& [peer, number] : call.peers) {
      if (announced_[peer] < number) HILO_RETURN_IF_ERROR(Notify(peer, {}));
    }
    return progress_.CheckForHang(call);
  }

  absl::StatusOr<bool> AllHaveFinished() {
    HILO_RETURN_IF_ERROR(ReadNotices());
    Int64s missing;
    for (const int64_t peer : everyone_) {
      if (peer != rank() && !progress_.has_finished(peer)) missing.push_back(peer);
    }
    if (!missing.empty()) {
      // A rank that waits in a collective has more to say, and is heard first.
      if (Clock::now() < progress_.deadline() + 2 * PeerProgress::kGracePeriod) return false;
      return progress_.TimedOut("the end of the run", missing);
    }
    for (const int64_t peer : everyone_) {
      progress_.SetFinished(peer, false);
      // A small message leaves without waiting for its receiver.
      if (progress_.calls_entered_by(peer) < progress_.own_calls_with(peer)) {
        return FailedPrecondition("rank ", peer, " has finished, and has missed a collective");
      }
    }
    return true;
  }

  absl::Status ReadNotices() {
    while (true) {
      int found = 0;
      HILO_RETURN_IF_ERROR(
          mpi_->iprobe(mpi_->any_source, kNoticeTag, comm_, &found, mpi_->ignore_status));
      if (found == 0) return absl::OkStatus();
      Notice notice;
      HILO_RETURN_IF_ERROR(mpi_->recv(&notice, sizeof(notice), mpi_->byte, mpi_->any_source,
                                      kNoticeTag, comm_, mpi_->ignore_status));
      if (notice.kind == Notice::Kind::kFailed) {
        return failure_ = {static_cast<absl::StatusCode>(notice.code), notice.text.data()};
      }
      progress_.RecordCalls(notice.sender, notice.calls);
      if (notice.kind == Notice::Kind::kFinished) progress_.SetFinished(notice.sender, true);
    }
  }

  absl::Status Notify(int64_t peer, const Notice& notice) {
    HILO_RETURN_IF_ERROR(AllNoticesHaveLeft().status());
    Outgoing& outgoing = outbox_.emplace_back(notice);
    outgoing.notice.sender = rank();
    outgoing.notice.calls = announced_[peer] = progress_.own_calls_with(peer);
    const int bytes =
        notice.kind == Notice::Kind::kFailed ? sizeof(Notice) : offsetof(Notice, text);
    return mpi_->isend(&outgoing.notice, bytes, mpi_->byte, peer, kNoticeTag, comm_,
                       &outgoing.request);
  }

  absl::Status NotifyAll(const Notice& notice) {
    absl::Status status;
    for (const int64_t peer : everyone_) {
      if (peer != rank()) status.Update(Notify(peer, notice));
    }
    return status;
  }

  absl::StatusOr<bool> AllNoticesHaveLeft() {
    for (; !outbox_.empty(); outbox_.pop_front()) {
      HILO_ASSIGN_OR_RETURN(const bool left, Test(outbox_.front().request));
      if (!left) return false;
    }
    return true;
  }

  // Keeps `status` if it is the first failure, and tells the others as well as it can.
  absl::Status RecordFailure(const absl::Status& status) {
    if (status.ok() || !failure_.ok()) return failure_;
    failure_ = WithContext(status, StrCat("rank ", rank()));
    Notice notice = {.kind = Notice::Kind::kFailed, .code = static_cast<int32_t>(status.code())};
    failure_.message().copy(notice.text.data(), notice.text.size() - 1);
    NotifyAll(notice).IgnoreError();
    const Clock::time_point give_up = Clock::now() + 5 * PeerProgress::kGracePeriod;
    for (Backoff backoff; Clock::now() < give_up && !AllNoticesHaveLeft().value_or(true);) {
      backoff.AfterPoll(Clock::now());
    }
    return failure_;
  }

  const std::unique_ptr<MpiLibrary> mpi_;
  const Int64s everyone_;
  MpiHandle comm_{};
  int local_rank_ = 0;
  int local_size_ = 1;
  std::map<Int64s, MpiHandle> groups_;

  std::mutex mutex_;
  absl::Status failure_;
  PeerProgress progress_;
  Int64s announced_;  // The calls that each peer has been told of.
  std::deque<Outgoing> outbox_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<MpiWorld>> MpiWorld::Join() {
  HILO_ASSIGN_OR_RETURN(std::unique_ptr<MpiLibrary> mpi, MpiLibrary::Open());
  int started = 0;
  HILO_RETURN_IF_ERROR(mpi->initialized(&started));
  if (started != 0) return FailedPrecondition("this process has started MPI already");
  int threading = 0;
  HILO_RETURN_IF_ERROR(
      mpi->init_thread(nullptr, nullptr, MpiLibrary::kThreadSerialized, &threading));
  if (threading < MpiLibrary::kThreadSerialized) {
    return FailedPrecondition("this build of MPI cannot be called from more than one thread");
  }
  int rank = 0;
  int size = 0;
  HILO_RETURN_IF_ERROR(mpi->comm_rank(mpi->world, &rank));
  HILO_RETURN_IF_ERROR(mpi->comm_size(mpi->world, &size));
  auto world = std::make_unique<World>(std::move(mpi), rank, size);
  HILO_RETURN_IF_ERROR(world->Connect());
  return world;
}

}  // namespace hilo
