#include "runtime/gpu/sim/collectives.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cmath>
#include <cstring>
#include <optional>
#include <set>

#include "absl/strings/escaping.h"
#include "ir/literal.h"
#include "runtime/gpu/sim/simulator.h"
#include "runtime/gpu/sim/wire.h"

namespace hilo::sim {
namespace {

using enum gpu::ErrorCode;
using gpu::Exchange;
using gpu::Reduction;
using Kind = Exchange::Kind;

// One exchange, seen from all its parties. Each leaves a copy of its source when it arrives. Only
// work in streams touches `calls` and `sources`, and so they are under the simulator's lock.
struct Meeting {
  size_t parties = 0;
  size_t callers = 0;                 // The parties whose hosts have made their call.
  bool is_first = false;              // Among these parties.
  Wire::Tag tag = {};                 // What all its parties call it.
  std::map<int32_t, Exchange> calls;  // By rank.
  std::map<int32_t, std::vector<std::byte>> sources;
};

// What one rank has enqueued on one communicator. It outlives the communicator.
struct CommWork {
  std::atomic<bool> aborted = false;
  Clock queued;  // When it will all be done.
};

// One party's call.
struct Part {
  Exchange exchange;
  int32_t rank = 0;
  int32_t ranks = 0;
  std::shared_ptr<Meeting> meeting;
  std::shared_ptr<CommWork> work;
  std::shared_ptr<Wire> wire;  // If the other ranks are in other processes.

  int64_t piece_bytes() const { return exchange.count * ByteWidth(exchange.type); }
  gpu::Extent source() const {
    const Kind kind = exchange.kind;
    if (kind == Kind::kReceive || (kind == Kind::kBroadcast && rank != exchange.peer)) return {};
    return {const_cast<std::byte*>(exchange.source),
            piece_bytes() * (kind == Kind::kReduceScatter ? ranks : 1)};
  }
  gpu::Extent target() const {
    if (exchange.kind == Kind::kSend) return {};
    return {exchange.target, piece_bytes() * (exchange.kind == Kind::kAllGather ? ranks : 1), true};
  }
};

bool IsPointToPoint(Kind kind) { return kind == Kind::kSend || kind == Kind::kReceive; }

// Sends the call in `own_seat`, if it is new, to the parties in other processes, and seats those
// that have been heard from. Returns whether all has been sent.
bool MeetOverWire(const Part& part, int32_t own_seat, bool is_new) {
  Meeting& meeting = *part.meeting;
  std::string own;
  if (is_new) {
    const std::vector<std::byte>& source = meeting.sources[own_seat];
    own.append(reinterpret_cast<const char*>(&part.exchange), sizeof(Exchange));
    own.append(reinterpret_cast<const char*>(source.data()), source.size());
  }
  for (int32_t seat = 0; seat < meeting.parties; ++seat) {
    const int32_t peer = IsPointToPoint(part.exchange.kind) ? part.exchange.peer : seat;
    if (peer == part.rank || meeting.calls.contains(seat)) continue;
    if (is_new) part.wire->Post(peer, meeting.tag, own);
    const std::optional<std::string> message = part.wire->Take(peer, meeting.tag);
    if (!message) continue;
    const std::span<const std::byte> bytes = std::as_bytes(std::span(*message));
    std::memcpy(&meeting.calls[seat], bytes.data(), sizeof(Exchange));
    meeting.sources[seat].assign(bytes.begin() + sizeof(Exchange), bytes.end());
  }
  return part.wire->Flush();
}

// Whether all the parties are there.
bool Arrive(const Part& part) {
  if (part.work->aborted) return true;
  // A rank may send to itself, and is then both parties.
  const int32_t seat =
      IsPointToPoint(part.exchange.kind) ? part.exchange.kind == Kind::kReceive : part.rank;
  Meeting& meeting = *part.meeting;
  const bool is_new = meeting.calls.emplace(seat, part.exchange).second;
  if (is_new) {
    const gpu::Extent source = part.source();
    meeting.sources[seat].assign(source.data, source.data + source.size);
  }
  if (part.wire && !MeetOverWire(part, seat, is_new)) return false;
  return meeting.calls.size() == meeting.parties;
}

template <typename T>
T Combine(Reduction reduction, T a, T b) {
  switch (reduction) {
    case Reduction::kSum: return a + b;
    case Reduction::kProduct: return a * b;
    // The libraries do not promise to keep a NaN.
    case Reduction::kMaximum: return a > b || std::isnan(b) ? a : b;
    case Reduction::kMinimum: return a < b || std::isnan(b) ? a : b;
  }
  HILO_UNREACHABLE();
}

absl::Status Reduce(const Part& part, int64_t offset) {
  const auto& [kind, source, target, count, type, reduction, peer] = part.exchange;
  const auto piece = [&](int32_t rank) {
    const std::span<const std::byte> all = part.meeting->sources[rank];
    return Literal::FromBytes(Shape(type, {count}), all.subspan(offset, part.piece_bytes()));
  };
  const bool compares = reduction == Reduction::kMaximum || reduction == Reduction::kMinimum;
  HILO_ASSIGN_OR_RETURN(Literal total, piece(0));
  for (int32_t rank = 1; rank < part.ranks; ++rank) {
    HILO_ASSIGN_OR_RETURN(const Literal next, piece(rank));
    for (int64_t i = 0; i < count; ++i) {
      if (IsFloat(type)) {
        total.SetDouble(i, Combine(reduction, total.GetDouble(i), next.GetDouble(i)));
      } else if (IsSigned(type) && compares) {
        total.SetInteger(i, Combine(reduction, total.GetInteger(i), next.GetInteger(i)));
      } else {
        total.SetInteger(i, Combine<uint64_t>(reduction, total.GetInteger(i), next.GetInteger(i)));
      }
    }
  }
  std::ranges::copy(total.bytes(), target);
  return absl::OkStatus();
}

absl::Status CheckAgreement(const Part& part) {
  const Exchange& own = part.exchange;
  for (const auto& [seat, other] : part.meeting->calls) {
    const bool same_call =
        IsPointToPoint(own.kind) ||
        (other.kind == own.kind && other.peer == own.peer && other.reduction == own.reduction);
    if (!same_call || other.count != own.count || other.type != own.type) {
      return Undefined("ranks disagree on the kind, count or type of a collective");
    }
  }
  // In place, the smaller buffer is this rank's piece of the larger.
  const gpu::Extent in = part.source();
  const gpu::Extent out = part.target();
  const int64_t piece = part.rank * part.piece_bytes();
  const int64_t shift = own.kind == Kind::kAllGather       ? piece
                        : own.kind == Kind::kReduceScatter ? -piece
                                                           : 0;
  if (in.data < out.data + out.size && out.data < in.data + in.size &&
      in.data - out.data != shift) {
    return Undefined("the buffers of a collective overlap, and not in place");
  }
  return absl::OkStatus();
}

absl::Status Finish(const Part& part) {
  if (part.work->aborted) return absl::OkStatus();
  HILO_RETURN_IF_ERROR(CheckAgreement(part));
  auto& sources = part.meeting->sources;
  std::byte* target = part.exchange.target;
  switch (part.exchange.kind) {
    case Kind::kAllReduce: return Reduce(part, 0);
    case Kind::kReduceScatter: return Reduce(part, part.rank * part.piece_bytes());
    case Kind::kAllGather:
      for (const auto& [rank, source] : sources) target = std::ranges::copy(source, target).out;
      break;
    case Kind::kBroadcast: std::ranges::copy(sources[part.exchange.peer], target); break;
    case Kind::kReceive: std::ranges::copy(sources[0], target); break;
    case Kind::kSend: break;
  }
  return absl::OkStatus();
}

Work MakeWork(const std::vector<Part>& parts) {
  Work work{.kind = Work::Kind::kLibrary, .name = "a collective"};
  for (const Part& part : parts) {
    work.extents.push_back(part.source());
    work.extents.push_back(part.target());
  }
  work.is_ready = [parts] {
    std::ranges::for_each(parts, Arrive);  // All at once: that is what a group is for.
    return std::ranges::all_of(parts, Arrive);
  };
  work.run = [parts] {
    for (const Part& part : parts) HILO_RETURN_IF_ERROR(Finish(part));
    return absl::OkStatus();
  };
  return work;
}

class SimulatedCollectives final : public gpu::Collectives {
 public:
  SimulatedCollectives(Simulator& simulator, bool groups_aborts)
      : simulator_(simulator), groups_aborts_(groups_aborts) {}

  absl::StatusOr<gpu::CommId> NewId() override {
    const std::scoped_lock lock(mutex_);
    gpu::CommId id = {};
    const UniqueWords words = {static_cast<int64_t>(++last_number_), getpid(),
                               std::chrono::system_clock::now().time_since_epoch().count()};
    std::memcpy(id.data(), words.data(), sizeof(words));
    forming_[id] = std::make_shared<Clique>();
    return id;
  }

  absl::StatusOr<gpu::CommHandle> InitRank(const gpu::CommId& id, int32_t ranks,
                                           int32_t rank) override {
    if (ranks > 1 && simulator_.DeviceCount() == 1) return InitRankOverWire(id, ranks, rank);
    // Even on a lost device the rank must be counted, or the others would wait for ever.
    const absl::StatusOr<int> device = simulator_.CurrentDevice();
    std::unique_lock lock(mutex_);
    if (!forming_.contains(id)) return Refusal(kInvalidValue, "the id is not of this process");
    const std::shared_ptr<Clique> clique = forming_[id];
    clique->ranks.insert(rank);
    clique->devices.insert(device.value_or(-1));
    if (++clique->arrived == ranks) forming_.erase(id);
    changed_.notify_all();
    changed_.wait(lock, [&] { return clique->arrived >= ranks; });
    HILO_RETURN_IF_ERROR(device.status());
    if (clique->ranks.size() != ranks || clique->devices.size() != ranks || rank >= ranks) {
      return Refusal(kInvalidValue, "each rank needs a number and a device of its own");
    }
    return AddComm(clique, rank, *device);
  }

  absl::Status Destroy(gpu::CommHandle comm) override {
    const std::scoped_lock lock(mutex_);
    return comms_.erase(comm) == 1 ? absl::OkStatus() : BadComm();
  }

  absl::Status Abort(gpu::CommHandle handle) override {
    std::unique_lock lock(mutex_);
    const auto comm = comms_.extract(handle);
    if (comm.empty()) return BadComm();
    comm.mapped().work->aborted = true;
    changed_.notify_all();
    const Clock queued = comm.mapped().work->queued;
    const auto group = groups_.find(std::this_thread::get_id());
    if (groups_aborts_ && group != groups_.end()) {
      std::optional<Clock>& all = group->second.aborted_work;
      if (!all) all.emplace();
      all->Join(queued);
      return absl::OkStatus();
    }
    lock.unlock();
    return simulator_.Synchronize(queued);
  }

  bool GroupsAborts() override { return groups_aborts_; }

  absl::Status AsyncError(gpu::CommHandle comm) override {
    const std::scoped_lock lock(mutex_);
    if (!comms_.contains(comm)) return BadComm();
    const std::shared_ptr<Wire>& wire = comms_[comm].clique->wire;
    return wire ? wire->error() : absl::OkStatus();
  }

  absl::Status GroupStart() override {
    const std::scoped_lock lock(mutex_);
    ++groups_[std::this_thread::get_id()].depth;
    return absl::OkStatus();
  }

  absl::Status GroupEnd() override {
    std::unique_lock lock(mutex_);
    const auto open = groups_.find(std::this_thread::get_id());
    if (open == groups_.end()) return Refusal(kIllegalState, "no group has been started");
    if (--open->second.depth > 0) return absl::OkStatus();
    const Group group = std::move(groups_.extract(open).mapped());
    for (const auto& [stream, parts] : group.parts) {
      for (const Part& part : parts) HILO_RETURN_IF_ERROR(AwaitConnection(part, lock));
      HILO_RETURN_IF_ERROR(simulator_.Enqueue(MakeWork(parts), stream));
      HILO_ASSIGN_OR_RETURN(const Clock end, simulator_.EndOf(stream));
      for (const Part& part : parts) part.work->queued.Join(end);
    }
    lock.unlock();
    return group.aborted_work ? simulator_.Synchronize(*group.aborted_work) : absl::OkStatus();
  }

  absl::Status Enqueue(gpu::CommHandle comm, const Exchange& exchange,
                       gpu::Stream stream) override {
    HILO_RETURN_IF_ERROR(GroupStart());
    absl::Status status = AddToGroup(comm, exchange, stream);
    status.Update(GroupEnd());
    return status;
  }

 private:
  // Calls pair up by their order: among all ranks, or from one rank to another.
  using Channel = std::pair<int32_t, int32_t>;
  static constexpr Channel kAllRanks = {-1, -1};
  using UniqueWords = std::array<int64_t, 3>;  // At the front of an id.

  struct Clique {
    int32_t arrived = 0;
    std::set<int32_t> ranks;
    std::set<int> devices;
    std::shared_ptr<Wire> wire;
    // Those that some party has yet to call.
    std::map<std::pair<Channel, int64_t>, std::shared_ptr<Meeting>> meetings;
  };
  struct Comm {
    std::shared_ptr<Clique> clique;
    int32_t rank = 0;
    int device = 0;
    std::shared_ptr<CommWork> work;
    std::map<std::pair<Channel, bool>, int64_t> calls;  // And whether they are receives.
  };
  struct Group {
    int depth = 0;
    std::map<gpu::Stream, std::vector<Part>> parts;
    std::optional<Clock> aborted_work;  // Its end waits for this.
  };

  static absl::Status BadComm() {
    return Refusal(kInvalidHandle, "the communicator is not a live one of the current device");
  }

  gpu::CommHandle AddComm(std::shared_ptr<Clique> clique, int32_t rank, int device) {
    const auto handle = static_cast<gpu::CommHandle>(++last_number_);
    comms_[handle] = {std::move(clique), rank, device, std::make_shared<CommWork>()};
    return handle;
  }

  // A simulator of one device can have peers only in other processes.
  absl::StatusOr<gpu::CommHandle> InitRankOverWire(const gpu::CommId& id, int32_t ranks,
                                                   int32_t rank) {
    const std::string name =
        absl::BytesToHexString({reinterpret_cast<const char*>(id.data()), sizeof(UniqueWords)});
    auto clique = std::make_shared<Clique>(Clique{.arrived = ranks});
    HILO_ASSIGN_OR_RETURN(clique->wire, Wire::Connect(name, ranks, rank));
    HILO_ASSIGN_OR_RETURN(const int device, simulator_.CurrentDevice());
    const std::scoped_lock lock(mutex_);
    forming_.erase(id);
    return AddComm(std::move(clique), rank, device);
  }

  static std::shared_ptr<Meeting> NextMeeting(Comm& comm, const Exchange& exchange) {
    const bool receives = exchange.kind == Kind::kReceive;
    const Channel channel = receives                       ? Channel{exchange.peer, comm.rank}
                            : exchange.kind == Kind::kSend ? Channel{comm.rank, exchange.peer}
                                                           : kAllRanks;
    const std::pair key(channel, comm.calls[{channel, receives}]++);
    std::shared_ptr<Meeting>& meeting = comm.clique->meetings[key];
    if (!meeting) {
      meeting = std::make_shared<Meeting>();
      meeting->parties = channel == kAllRanks ? comm.clique->arrived : 2;
      meeting->is_first = key.second == 0;
      meeting->tag = {channel.first, channel.second, key.second};
    }
    const std::shared_ptr<Meeting> result = meeting;
    const bool is_sole_caller = comm.clique->wire && channel != Channel{comm.rank, comm.rank};
    if (is_sole_caller || ++meeting->callers == meeting->parties) comm.clique->meetings.erase(key);
    return result;
  }

  absl::Status AddToGroup(gpu::CommHandle handle, const Exchange& exchange, gpu::Stream stream) {
    HILO_ASSIGN_OR_RETURN(const int device, simulator_.CurrentDevice());
    const std::scoped_lock lock(mutex_);
    if (!comms_.contains(handle) || comms_[handle].device != device) return BadComm();
    Comm& comm = comms_[handle];
    const int32_t ranks = comm.clique->arrived;
    if (std::ranges::count(gpu::kExchangeTypes, exchange.type) == 0 || exchange.count < 0 ||
        exchange.peer < 0 || exchange.peer >= ranks) {
      return Refusal(kInvalidValue, "the type, count or peer of a collective is invalid");
    }
    groups_[std::this_thread::get_id()].parts[stream].push_back(
        {exchange, comm.rank, ranks, NextMeeting(comm, exchange), comm.work, comm.clique->wire});
    changed_.notify_all();
    return absl::OkStatus();
  }

  // The libraries connect ranks at their first exchange, for which all must have made their call.
  absl::Status AwaitConnection(const Part& part, std::unique_lock<std::mutex>& lock) {
    const Meeting& meeting = *part.meeting;
    if (!meeting.is_first || part.wire) return absl::OkStatus();
    changed_.wait(lock, [&] { return meeting.callers == meeting.parties || part.work->aborted; });
    return part.work->aborted ? BadComm() : absl::OkStatus();
  }

  Simulator& simulator_;
  const bool groups_aborts_;
  std::mutex mutex_;  // Taken before the simulator's, never after.
  std::condition_variable changed_;
  uintptr_t last_number_ = 0;
  std::map<gpu::CommId, std::shared_ptr<Clique>> forming_;
  std::map<gpu::CommHandle, Comm> comms_;
  std::map<std::thread::id, Group> groups_;
};

}  // namespace

std::unique_ptr<gpu::Collectives> MakeCollectives(Simulator& simulator, bool groups_aborts) {
  return std::make_unique<SimulatedCollectives>(simulator, groups_aborts);
}

}  // namespace hilo::sim
