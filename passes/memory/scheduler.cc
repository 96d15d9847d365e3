#include "passes/memory/scheduler.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/status.h"
#include "ir/worklist.h"
#include "passes/memory/schedule_graph.h"

namespace hilo {
namespace {

using NodeId = ScheduleGraph::NodeId;
using Order = std::vector<NodeId>;

Order Ranks(const Order& order) {
  Order ranks(order.size());
  for (NodeId i = 0; i < std::ssize(order); ++i) ranks[order[i]] = i;
  return ranks;
}

// Each node right after what it needs. The operand with the longest chain behind it goes first, so
// that short side branches are made when they are about to be used. The `urgent` nodes come before
// the results, and of those the one with the shortest chain first.
Order DepthFirstOrder(const ScheduleGraph& graph, Order urgent = {}) {
  const NodeId count = static_cast<NodeId>(graph.nodes.size());
  std::vector<int32_t> depth(count);
  for (NodeId id = 0; id < count; ++id) {
    for (NodeId before : graph.nodes[id].predecessors) {
      depth[id] = std::max(depth[id], depth[before] + (graph.nodes[id].defined_bytes > 0));
    }
  }
  Order order;
  std::vector<bool> seen(count);
  std::vector<std::pair<NodeId, bool>> stack;  // True once its predecessors are above it.
  for (NodeId id = count; id-- > 0;) {
    if (graph.nodes[id].successors.empty()) stack.emplace_back(id, false);
  }
  std::ranges::sort(urgent, {}, [&](NodeId node) { return std::pair(-depth[node], -node); });
  for (NodeId id : urgent) stack.emplace_back(id, false);
  while (!stack.empty()) {
    const auto [id, expanded] = stack.back();
    stack.pop_back();
    if (expanded) order.push_back(id);
    if (seen[id]) continue;
    seen[id] = true;
    stack.emplace_back(id, true);
    LeafIds before = graph.nodes[id].predecessors;
    std::ranges::sort(before, {}, [&](NodeId node) { return std::pair(depth[node], -node); });
    for (NodeId node : before) {
      if (!seen[node]) stack.emplace_back(node, false);
    }
  }
  return order;
}

enum class Priority : uint8_t {
  kFreeStepsFirst,  // Follows the guide, but first takes whatever frees as much as it needs.
  kLargestGain,     // Always takes what frees the most, and leaves only ties to the guide.
};

// The rank of a ready node in a list schedule. The least goes first.
struct ReadyKey {
  // The bytes that would have to be copied because others have yet to read what the node
  // overwrites. When only such nodes are left a copy is certain, and the smallest is taken. An
  // async done has -1: without latency hiding it follows its start at once.
  int64_t copied_bytes = 0;
  int64_t added_bytes = 0;  // With kFreeStepsFirst, only whether there are any.
  NodeId place_in_guide = 0;

  auto operator<=>(const ReadyKey&) const = default;
};

PartialSchedule ListSchedule(const ScheduleGraph& graph, const Order& guide, Priority priority) {
  PartialSchedule schedule(graph);
  const Order ranks = Ranks(guide);
  Int64s overwritten_bytes(graph.nodes.size());
  // A node is offered again whenever its key changes. Keys only fall, so the newest comes up first.
  std::priority_queue<ReadyKey, std::vector<ReadyKey>, std::greater<>> ready;
  const auto offer = [&](NodeId id) {
    ReadyKey key = {.added_bytes = -schedule.Gain(id), .place_in_guide = ranks[id]};
    if (priority == Priority::kFreeStepsFirst) key.added_bytes = key.added_bytes > 0 ? 1 : 0;
    if (schedule.IsEarly(id)) key.copied_bytes = overwritten_bytes[id];
    if (IsAsyncDone(graph.nodes[id].instruction->opcode())) key.copied_bytes = -1;
    ready.push(key);
  };
  for (NodeId id : guide) {
    for (int32_t array : graph.nodes[id].overwrites) {
      overwritten_bytes[id] += graph.arrays[array].size;
    }
    if (schedule.IsReady(id)) offer(id);
  }
  while (!schedule.is_complete()) {
    const NodeId id = guide[ready.top().place_in_guide];
    ready.pop();
    if (!schedule.IsPlaced(id)) schedule.Place(id, offer);
  }
  return schedule;
}

// No one heuristic wins on all graphs, and each is cheap.
PartialSchedule LowMemorySchedule(const ScheduleGraph& graph) {
  const Order depth_first = DepthFirstOrder(graph);
  Order written = depth_first;
  std::ranges::sort(written);
  PartialSchedule best = ListSchedule(graph, depth_first, Priority::kFreeStepsFirst);
  const auto consider = [&](PartialSchedule other) {
    if (other.peak_bytes() < best.peak_bytes()) best = std::move(other);
  };
  consider(ListSchedule(graph, written, Priority::kFreeStepsFirst));
  consider(ListSchedule(graph, depth_first, Priority::kLargestGain));
  return best;
}

// The opcode of what a start runs.
Opcode StartedOpcode(const Instruction& start) {
  return (start.is(Opcode::kAsyncStart) ? *start.called_computation()->root() : start).opcode();
}

// Its operand is mostly a weight, so it is ready from the first, however late its use is.
bool StartsGather(const Instruction& instruction) {
  return instruction.is(Opcode::kAllGatherStart) ||
         (instruction.is(Opcode::kAsyncStart) && StartedOpcode(instruction) == Opcode::kAllGather);
}

// Follows `base`, but lets nodes run ahead of their turn: starts as soon as they can, and other
// work while the next in turn is a done. What is live at any time is live at that turn of `base` or
// was made ahead of it, so bounding the latter bounds the extra memory.
class LatencyHider {
 public:
  LatencyHider(const ScheduleGraph& graph, const PartialSchedule& base, int64_t max_in_flight,
               int64_t spare_bytes)
      : graph_(graph),
        base_(base.order()),
        ranks_(Ranks(base_)),
        schedule_(graph),
        max_in_flight_(max_in_flight),
        spare_bytes_(spare_bytes) {}

  PartialSchedule Run() && {
    for (NodeId id : base_) {
      if (schedule_.IsReady(id)) Offer(id);
      if (IsAsyncStart(opcode(id))) unplaced_starts_.insert(ranks_[id]);
    }
    for (NodeId turn : base_) {
      if (schedule_.IsPlaced(turn)) {
        spare_bytes_ += Bytes(turn);
        continue;
      }
      const bool is_done = IsAsyncDone(opcode(turn));
      while (!schedule_.IsPlaced(turn)) {
        const bool is_full = in_flight_ >= max_in_flight_;
        const bool has_start = HasStartToAdvance();
        // A start that waits for this done would find no work left to go beside it.
        const bool saves_work = is_full && has_start && has_work_since_start_;
        const bool advanced = Advance(views_, turn) ||
                              (!is_full && has_start && Advance(starts_, turn)) ||
                              (is_done && !saves_work && Advance(work_, turn));
        if (!advanced) Place(turn);
      }
    }
    return std::move(schedule_);
  }

 private:
  using RankSet = std::set<NodeId>;

  static constexpr int64_t kMostStartsToPass = 2;  // A layer's own all-reduces. Not tuned.

  Opcode opcode(NodeId id) const { return graph_.nodes[id].instruction->opcode(); }
  int64_t Bytes(NodeId id) const {
    return graph_.nodes[id].defined_bytes + graph_.nodes[id].inner_bytes;
  }
  RankSet& QueueOf(NodeId id) {
    const Instruction& instruction = *graph_.nodes[id].instruction;
    if (IsAsyncStart(instruction.opcode())) return starts_;
    const bool is_free = IsView(instruction) || instruction.is(Opcode::kParameter) ||
                         instruction.is(Opcode::kConstant);
    return is_free ? views_ : work_;
  }

  // A gather goes early only if it is among the next few starts. One for a distant layer would stay
  // in flight until then, and keep the collectives in between from overlapping.
  bool HasStartToAdvance() const {
    if (starts_.empty()) return false;
    const NodeId rank = *starts_.begin();
    if (!StartsGather(*graph_.nodes[base_[rank]].instruction)) return true;
    auto next = unplaced_starts_.begin();
    for (int64_t ahead = 0; ahead < kMostStartsToPass && *next != rank; ++ahead) ++next;
    return *next == rank;
  }

  void Offer(NodeId id) {
    if (!schedule_.IsEarly(id) && !IsAsyncDone(opcode(id))) QueueOf(id).insert(ranks_[id]);
  }

  void Place(NodeId id) {
    RankSet& queue = QueueOf(id);
    queue.erase(ranks_[id]);
    unplaced_starts_.erase(ranks_[id]);
    if (&queue != &views_ && !IsAsyncDone(opcode(id))) has_work_since_start_ = &queue == &work_;
    in_flight_ += IsAsyncStart(opcode(id)) - IsAsyncDone(opcode(id));
    schedule_.Place(id, [&](NodeId changed) { Offer(changed); });
  }

  // Places the first of `queue` if there is room for it.
  bool Advance(const RankSet& queue, NodeId turn) {
    if (queue.empty()) return false;
    const NodeId id = base_[*queue.begin()];
    if (id != turn) {
      if (Bytes(id) > spare_bytes_) return false;
      spare_bytes_ -= Bytes(id);
    }
    Place(id);
    return true;
  }

  const ScheduleGraph& graph_;
  const Order& base_;
  const Order ranks_;
  PartialSchedule schedule_;
  const int64_t max_in_flight_;
  int64_t spare_bytes_;
  int64_t in_flight_ = 0;
  bool has_work_since_start_ = false;
  RankSet views_;  // Each holds the ranks of ready nodes.
  RankSet starts_;
  RankSet work_;
  RankSet unplaced_starts_;  // Ready or not.
};

// An order for low memory may leave all the gradients of a backward pass to its end, where nothing
// is left to hide their all-reduces. So one that sends each as soon as it can replaces `base`, if
// that takes no more than half of the memory to spare.
PartialSchedule HideLatency(const ScheduleGraph& graph, PartialSchedule base,
                            const ScheduleOptions& options) {
  int64_t spare_bytes =
      std::max(options.extra_bytes, base.peak_bytes() / 100 * options.extra_percent);
  Order collectives = base.order();
  // Gathers stay by their uses, or all the layers' weights would be waited for before the first.
  std::erase_if(collectives, [&](NodeId id) {
    const Instruction& x = *graph.nodes[id].instruction;
    return !IsAsyncStart(x.opcode()) || !IsCollective(StartedOpcode(x)) || StartsGather(x);
  });
  if (!collectives.empty()) {
    PartialSchedule eager =
        ListSchedule(graph, DepthFirstOrder(graph, collectives), Priority::kFreeStepsFirst);
    if (const int64_t cost = eager.peak_bytes() - base.peak_bytes(); cost <= spare_bytes / 2) {
      spare_bytes -= cost;
      base = std::move(eager);
    }
  }
  return LatencyHider(graph, base, options.max_in_flight, spare_bytes).Run();
}

}  // namespace

absl::flat_hash_map<const Computation*, std::vector<Tie>> FindSequences(const Module& module) {
  absl::flat_hash_map<const Computation*, std::vector<Tie>> slots;
  slots[module.entry()] = EntryTies(module);
  UniqueWorklist<Computation*> pending(module.entry());
  while (const Computation* computation = pending.Pop()) {
    slots.try_emplace(computation);
    for (const Instruction* instruction : computation->PostOrder()) {
      if (RunsComputations(*instruction)) pending.Push(instruction->called_computations());
      if (!instruction->is(Opcode::kWhile)) continue;
      std::vector<Tie>& carries = slots[instruction->while_body()];
      for (int64_t i = std::ssize(carries); i < instruction->shape().leaf_count(); ++i) {
        carries.push_back({i, i});
      }
    }
  }
  return slots;
}

absl::StatusOr<bool> Schedule(Module& module, const ScheduleOptions& options) {
  constexpr int64_t kLargestPercent = 10'000;
  if (options.extra_bytes < 0 || options.extra_percent < 0 ||
      options.extra_percent > kLargestPercent || options.max_in_flight < 1) {
    return InvalidArgument("the scheduler needs extra_bytes of 0 or more, extra_percent from 0 to ",
                           kLargestPercent, " and max_in_flight of 1 or more");
  }
  bool changed = !std::exchange(module.header().is_scheduled, true);
  const auto sequences = FindSequences(module);
  CalleeSummaries summaries;
  for (Computation* computation : module.PostOrder()) {
    const auto slots = sequences.find(computation);
    if (slots == sequences.end()) continue;
    const ScheduleGraph graph = BuildScheduleGraph(*computation, slots->second, summaries);
    PartialSchedule schedule = LowMemorySchedule(graph);
    const auto is_start = [](const ScheduleGraph::Node& node) {
      return IsAsyncStart(node.instruction->opcode());
    };
    if (options.hide_latency && std::ranges::any_of(graph.nodes, is_start)) {
      schedule = HideLatency(graph, std::move(schedule), options);
    }
    Instructions order;
    for (NodeId id : schedule.order()) order.push_back(graph.nodes[id].instruction);
    changed |= !std::ranges::is_sorted(schedule.order());
    computation->SetOrder(order);
    (summaries[computation] = graph.summary).peak_bytes = schedule.peak_bytes();
  }
  return changed;
}

}  // namespace hilo
