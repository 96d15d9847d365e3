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
#include "runtime/gpu/sim/peer_sockets.h"
#include "runtime/gpu/sim/simulator.h"

namespace hilo::sim {
namespace {

using enum gpu::ErrorCode;
using gpu::Exchange;
using gpu::Reduction;
using Kind = Exchange::Kind;

// One exchange, seen from all its parties. Each leaves a copy of its source when it arrives. Only
// work in streams touches `calls` and `sources`, and so they are under the simulator's lock.
struct ExchangeState {
  size_t parties = 0;
  size_t callers = 0;                 // The parties whose hosts have made their call.
  bool is_first = false;              // Among these parties.
  PeerSockets::Tag tag = {};          // What all its parties call it.
  std::map<int32_t, Exchange> calls;  // By rank.
  std::map<int32_t, std::vector<std::byte>> sources;
};

// What one rank has enqueued on one communicator. It outlives the communicator.
struct CommWork {
  std::atomic<bool> aborted = false;
  Clock queued;  // When it will all be done.
};

// One party's call.
struct RankCall {
  Exchange exchange;
  int32_t rank = 0;
  int32_t ranks = 0;
  std::shared_ptr<ExchangeState> state;
  std::shared_ptr<CommWork> work;
  std::shared_ptr<PeerSockets> sockets;  // If the other ranks are in other processes.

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

// Sends the call of `own_party`, if it is new, to the parties in other processes, and records those
// that have been heard from. Returns whether all has been sent.
bool ExchangeOverSockets(const RankCall& call, int32_t own_party, bool is_new) {
  ExchangeState& state = *call.state;
  std::string own;
  if (is_new) {
    const std::vector<std::byte>& source = state.sources[own_party];
    own.append(reinterpret_cast<const char*>(&call.exchange), sizeof(Exchange));
    own.append(reinterpret_cast<const char*>(source.data()), source.size());
  }
  for (int32_t party = 0; party < state.parties; ++party) {
    const int32_t peer = IsPointToPoint(call.exchange.kind) ? call.exchange.peer : party;
    if (peer == call.rank || state.calls.contains(party)) continue;
    if (is_new) call.sockets->Post(peer, state.tag, own);
    const std::optional<std::string> message = call.sockets->Take(peer, state.tag);
    if (!message) continue;
    const std::span<const std::byte> bytes = std::as_bytes(std::span(*message));
    std::memcpy(&state.calls[party], bytes.data(), sizeof(Exchange));
    state.sources[party].assign(bytes.begin() + sizeof(Exchange), bytes.end());
  }
  return call.sockets->Flush();
}

// Whether all the parties are there.
bool Arrive(const RankCall& call) {
  if (call.work->aborted) return true;
  // A rank may send to itself, and is then both parties.
  const int32_t party =
      IsPointToPoint(call.exchange.kind) ? call.exchange.kind == Kind::kReceive : call.rank;
  ExchangeState& state = *call.state;
  const bool is_new = state.calls.emplace(party, call.exchange).second;
  if (is_new) {
    const gpu::Extent source = call.source();
    state.sources[party].assign(source.data, source.data + source.size);
  }
  if (call.sockets && !ExchangeOverSockets(call, party, is_new)) return false;
  return state.calls.size() == state.parties;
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

absl::Status Reduce(const RankCall& call, int64_t offset) {
  const auto& [kind, source, target, count, type, reduction, peer] = call.exchange;
  const auto piece = [&](int32_t rank) {
    const std::span<const std::byte> all = call.state->sources[rank];
    return Literal::FromBytes(Shape(type, {count}), all.subspan(offset, call.piece_bytes()));
  };
  const bool compares = reduction == Reduction::kMaximum || reduction == Reduction::kMinimum;
  HILO_ASSIGN_OR_RETURN(Literal total, piece(0));
  for (int32_t rank = 1; rank < call.ranks; ++rank) {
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

absl::Status CheckAgreement(const RankCall& call) {
  const Exchange& own = call.exchange;
  for (const auto& [party, other] : call.state->calls) {
    const bool same_call =
        IsPointToPoint(own.kind) ||
        (other.kind == own.kind && other.peer == own.peer && other.reduction == own.reduction);
    if (!same_call || other.count != own.count || other.type != own.type) {
      return Undefined("ranks disagree on the kind, count or type of a collective");
    }
  }
  // In place, the smaller buffer is this rank's piece of the larger.
  const gpu::Extent in = call.source();
  const gpu::Extent out = call.target();
  const int64_t piece = call.rank * call.piece_bytes();
  const int64_t shift = own.kind == Kind::kAllGather       ? piece
                        : own.kind == Kind::kReduceScatter ? -piece
                                                           : 0;
  if (in.data < out.data + out.size && out.data < in.data + in.size &&
      in.data - out.data != shift) {
    return Undefined("the buffers of a collective overlap, and not in place");
  }
  return absl::OkStatus();
}

absl::Status Finish(const RankCall& call) {
  if (call.work->aborted) return absl::OkStatus();
  HILO_RETURN_IF_ERROR(CheckAgreement(call));
  auto& sources = call.state->sources;
  std::byte* target = call.exchange.target;
  switch (call.exchange.kind) {
    case Kind::kAllReduce: return Reduce(call, 0);
    case Kind::kReduceScatter: return Reduce(call, call.rank * call.piece_bytes());
    case Kind::kAllGather:
      for (const auto& [rank, source] : sources) target = std::ranges::copy(source, target).out;
      break;
    case Kind::kBroadcast: std::ranges::copy(sources[call.exchange.peer], target); break;
    case Kind::kReceive: std::ranges::copy(sources[0], target); break;
    case Kind::kSend: break;
  }
  return absl::OkStatus();
}

Work MakeWork(const std::vector<RankCall>& rank_calls) {
  Work work{.kind = Work::Kind::kLibrary, .name = "a collective"};
  for (const RankCall& call : rank_calls) {
    work.extents.push_back(call.source());
    work.extents.push_back(call.target());
  }
  work.is_ready = [rank_calls] {
    std::ranges::for_each(rank_calls, Arrive);  // All at once: that is what a group is for.
    return std::ranges::all_of(rank_calls, Arrive);
  };
  work.run = [rank_calls] {
    for (const RankCall& call : rank_calls) HILO_RETURN_IF_ERROR(Finish(call));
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
    const std::shared_ptr<PeerSockets>& sockets = comms_[comm].clique->sockets;
    return sockets ? sockets->error() : absl::OkStatus();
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
    for (const auto& [stream, rank_calls] : group.rank_calls) {
      for (const RankCall& call : rank_calls) HILO_RETURN_IF_ERROR(AwaitConnection(call, lock));
      HILO_RETURN_IF_ERROR(simulator_.Enqueue(MakeWork(rank_calls), stream));
      HILO_ASSIGN_OR_RETURN(const Clock end, simulator_.EndOf(stream));
      for (const RankCall& call : rank_calls) call.work->queued.Join(end);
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
    std::shared_ptr<PeerSockets> sockets;
    // Those that some party has yet to call.
    std::map<std::pair<Channel, int64_t>, std::shared_ptr<ExchangeState>> exchanges;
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
    std::map<gpu::Stream, std::vector<RankCall>> rank_calls;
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
    HILO_ASSIGN_OR_RETURN(clique->sockets, PeerSockets::Connect(name, ranks, rank));
    HILO_ASSIGN_OR_RETURN(const int device, simulator_.CurrentDevice());
    const std::scoped_lock lock(mutex_);
    forming_.erase(id);
    return AddComm(std::move(clique), rank, device);
  }

  static std::shared_ptr<ExchangeState> NextExchange(Comm& comm, const Exchange& exchange) {
    const bool receives = exchange.kind == Kind::kReceive;
    const Channel channel = receives                       ? Channel{exchange.peer, comm.rank}
                            : exchange.kind == Kind::kSend ? Channel{comm.rank, exchange.peer}
                                                           : kAllRanks;
    const std::pair key(channel, comm.calls[{channel, receives}]++);
    std::shared_ptr<ExchangeState>& state = comm.clique->exchanges[key];
    if (!state) {
      state = std::make_shared<ExchangeState>();
      state->parties = channel == kAllRanks ? comm.clique->arrived : 2;
      state->is_first = key.second == 0;
      state->tag = {channel.first, channel.second, key.second};
    }
    const std::shared_ptr<ExchangeState> result = state;
    const bool is_sole_caller = comm.clique->sockets && channel != Channel{comm.rank, comm.rank};
    if (is_sole_caller || ++state->callers == state->parties) comm.clique->exchanges.erase(key);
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
    groups_[std::this_thread::get_id()].rank_calls[stream].push_back(
        {exchange, comm.rank, ranks, NextExchange(comm, exchange), comm.work,
         comm.clique->sockets});
    changed_.notify_all();
    return absl::OkStatus();
  }

  // The libraries connect ranks at their first exchange, for which all must have made their call.
  absl::Status AwaitConnection(const RankCall& call, std::unique_lock<std::mutex>& lock) {
    const ExchangeState& state = *call.state;
    if (!state.is_first || call.sockets) return absl::OkStatus();
    changed_.wait(lock, [&] { return state.callers == state.parties || call.work->aborted; });
    return call.work->aborted ? BadComm() : absl::OkStatus();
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
