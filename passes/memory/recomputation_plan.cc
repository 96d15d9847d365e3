#include "passes/memory/recomputation_plan.h"

#include <algorithm>
#include <limits>
#include <queue>
#include <set>
#include <utility>

#include "ir/index_map.h"

namespace hilo {
namespace {

using NodeId = ScheduleGraph::NodeId;  // Also a step, since the nodes are in scheduled order.
constexpr NodeId kNever = std::numeric_limits<NodeId>::max();

// These two keep the plan linear in the size of the computation. They were chosen, not measured.
constexpr int kMostRepeats = 4;             // Of one kernel.
constexpr size_t kMostKernelsInChain = 24;  // That one eviction may plan.
// A dead operand that is this many times smaller than what is evicted is kept, not computed again.
constexpr int64_t kSmallOperandRatio = 16;
// What a step within the budget counts for, beside one beyond it. Repeats may yet fill such a step.
constexpr double kWeightOfRoomyStep = 0.01;

// Those of a core with 512-bit vectors, roughly.
constexpr double kCyclesPerLaunch = 100;
constexpr double kBytesPerCycle = 16;
constexpr double kElementsPerCycle = 16;
constexpr double kMultiplyAddsPerCycle = 24;
constexpr double kCyclesPerSortedElement = 20;

double CyclesInKernel(const Instruction& instruction) {
  const Shape& shape = instruction.shape();
  if (shape.leaf_count() == 0) return 0;
  const Shape first = shape.Leaves()[0];
  const double elements = first.is_array() ? static_cast<double>(first.element_count()) : 0;
  const auto steps = [&] { return elements * static_cast<double>(StepCount(instruction)); };
  switch (instruction.opcode()) {
    case Opcode::kBroadcast:
    case Opcode::kConstant:
    case Opcode::kGetTupleElement:
    case Opcode::kReshape:
    case Opcode::kTuple: return 0;
    case Opcode::kParameter: return static_cast<double>(first.byte_size()) / kBytesPerCycle;
    case Opcode::kConvolution:
    case Opcode::kDot: return steps() / kMultiplyAddsPerCycle;
    case Opcode::kReduce:
    case Opcode::kReduceWindow: return steps() / kElementsPerCycle;
    case Opcode::kSort: return elements * kCyclesPerSortedElement;
    default: return elements / kElementsPerCycle;
  }
}

class Planner {
 public:
  Planner(const ScheduleGraph& graph, int64_t budget)
      : graph_(graph), budget_(budget), nodes_(graph.nodes.size()), arrays_(graph.arrays.size()) {
    FindUses();
    FindDeadlines();
    weight_before_.push_back(0);
    for (const int64_t bytes : LiveBytesByNode(graph)) {
      weight_before_.push_back(weight_before_.back() + (bytes > budget ? 1 : kWeightOfRoomyStep));
    }
  }

  RecomputationPlan Plan() && {
    for (now_ = 0; now_ < std::ssize(nodes_); ++now_) {
      RestoreOperands(now_);
      MakeRoomFor(now_);
      plan_.inner_budgets.push_back(budget_ - live_bytes_);
      Run(now_, now_);
    }
    return std::move(plan_);
  }

 private:
  struct NodeState {
    LeafIds reads;
    LeafIds results;
    NodeId deadline = -1;     // The last step before which it may run again.
    NodeId planned = kNever;  // The step before which it will.
    int repeats = 0;
    double cycles = 0;
  };
  struct ArrayState {
    std::multiset<NodeId> uses;  // The steps that have yet to read it.
    bool is_live = false;
  };
  // What evicting the results of one node would take.
  struct Eviction {
    double score = 0;  // 0 if it is impossible, or gains nothing.
    NodeId step = kNever;
    LeafIds evicted;
    LeafIds kernels;  // To be planned before `step`.
    LeafIds revived;  // Dead operands, which are kept after all.
  };

  int64_t Bytes(int32_t array) const { return graph_.arrays[array].cost; }
  double Weight(NodeId from, NodeId to) const { return weight_before_[to] - weight_before_[from]; }

  void FindUses() {
    for (int32_t array = 0; array < std::ssize(arrays_); ++array) {
      const NodeId producer = graph_.arrays[array].producer;
      if (producer >= 0) nodes_[producer].results.push_back(array);
      if (graph_.arrays[array].is_live_out) arrays_[array].uses.insert(std::ssize(nodes_));
    }
    for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
      nodes_[id].reads = graph_.nodes[id].reads;
      for (const int32_t array : nodes_[id].reads) arrays_[array].uses.insert(id);
    }
  }

  bool CanRepeat(NodeId id) const {
    const Instruction& kernel = *graph_.nodes[id].instruction;
    const auto is_temporary = [&](int32_t array) {
      return !graph_.arrays[array].is_live_out && Bytes(array) == graph_.arrays[array].size;
    };
    return kernel.is(Opcode::kFusion) && kernel.shape().nesting() <= 1 &&
           !kernel.has_control_edges() && Ties(kernel).empty() && !HasSideEffectWithin(kernel) &&
           std::ranges::all_of(nodes_[id].results, is_temporary);
  }

  // A kernel cannot run again once an operand has been overwritten.
  void FindDeadlines() {
    std::vector<NodeId> overwritten_at(arrays_.size(), kNever);
    for (NodeId id = std::ssize(nodes_); id-- > 0;) {
      for (const int32_t array : graph_.nodes[id].overwrites) overwritten_at[array] = id;
    }
    for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
      const Instruction& instruction = *graph_.nodes[id].instruction;
      if (IsAsyncStart(instruction.opcode()) ||
          (IsView(instruction) && !IsRepeatableView(instruction))) {
        for (int64_t i = 0; i < instruction.operand_count(); ++i) HoldOperand(id, i);
      }
      if (!CanRepeat(id)) continue;
      NodeState& node = nodes_[id];
      node.cycles = EstimateKernelCycles(instruction);
      node.deadline = kNever;
      for (const int32_t array : node.reads) {
        node.deadline = std::min(node.deadline, overwritten_at[array]);
      }
    }
  }

  // A tuple or an async start holds on to the run of a kernel that it was given, so it counts as a
  // use, and no later run could take that one's place.
  void HoldOperand(NodeId holder, int64_t operand) {
    NodeId source = graph_.nodes[holder].predecessors[operand];
    int64_t element = -1;  // All.
    while (IsRepeatableView(*graph_.nodes[source].instruction)) {
      const Instruction& view = *graph_.nodes[source].instruction;
      if (view.is(Opcode::kGetTupleElement)) element = view.tuple_index();
      source = graph_.nodes[source].predecessors[0];
    }
    NodeState& kernel = nodes_[source];
    if (kernel.deadline < 0) return;
    kernel.deadline = std::min(kernel.deadline, holder);
    for (int64_t i = 0; i < std::ssize(kernel.results); ++i) {
      if (element >= 0 && i != element) continue;
      nodes_[holder].reads.push_back(kernel.results[i]);
      arrays_[kernel.results[i]].uses.insert(holder);
    }
  }

  void SetLive(int32_t array, bool is_live) {
    live_bytes_ += (is_live - arrays_[array].is_live) * Bytes(array);
    arrays_[array].is_live = is_live;
  }
  bool IsMissing(int32_t array) const {
    return !arrays_[array].is_live && graph_.arrays[array].producer >= 0;
  }

  // Runs the planned kernels that `id` needs, each after those that it needs in turn.
  void RestoreOperands(NodeId id) {
    std::vector<std::pair<NodeId, size_t>> stack = {{id, 0}};  // With the operands seen so far.
    while (true) {
      auto& [top, seen] = stack.back();
      if (seen < nodes_[top].reads.size()) {
        const int32_t array = nodes_[top].reads[seen++];
        if (IsMissing(array)) stack.emplace_back(graph_.arrays[array].producer, 0);
        continue;
      }
      if (stack.size() == 1) return;
      MakeRoomFor(top);
      ++nodes_[top].repeats;
      Run(top, std::exchange(nodes_[top].planned, kNever));
      stack.pop_back();
    }
  }

  // `step` is the one under which its uses were noted.
  void Run(NodeId id, NodeId step) {
    plan_.order.push_back(id);
    for (const int32_t array : nodes_[id].results) SetLive(array, !arrays_[array].uses.empty());
    for (const int32_t array : nodes_[id].reads) {
      DropUse(array, step);
      if (arrays_[array].uses.empty()) SetLive(array, false);
    }
    Offer(id);
    for (const int32_t array : nodes_[id].reads) Offer(graph_.arrays[array].producer);
  }

  void DropUse(int32_t array, NodeId step) {
    std::multiset<NodeId>& uses = arrays_[array].uses;
    uses.erase(uses.find(step));
  }

  void Offer(NodeId id) {
    if (id < 0) return;
    if (const double score = Consider(id).score; score > 0) candidates_.emplace(score, id);
  }

  // Scores go stale as the walk goes on, so the best is judged again when it comes up. It goes back
  // only if it has lost a quarter, which can happen only so often.
  void MakeRoomFor(NodeId id) {
    const ScheduleGraph::Node& node = graph_.nodes[id];
    const int64_t needed = node.defined_bytes - node.in_place_bytes + node.inner_bytes;
    while (live_bytes_ + needed > budget_ && !candidates_.empty()) {
      const auto [old_score, candidate] = candidates_.top();
      candidates_.pop();
      const Eviction eviction = Consider(candidate);
      if (eviction.score >= 0.75 * old_score) {
        Evict(eviction);
      } else if (eviction.score > 0) {
        candidates_.emplace(eviction.score, candidate);
      }
    }
  }

  Eviction Consider(NodeId id) const {
    if (nodes_[id].deadline <= now_) return {};
    Eviction eviction = {.kernels = {id}};
    int64_t freed = 0;
    for (const int32_t array : nodes_[id].results) {
      // The present step needs it.
      if (!arrays_[array].is_live || *arrays_[array].uses.begin() <= now_) continue;
      eviction.evicted.push_back(array);
      eviction.step = std::min(eviction.step, *arrays_[array].uses.begin());
      freed += Bytes(array);
    }
    if (freed == 0) return {};
    eviction.step = std::min(eviction.step, nodes_[id].planned);
    if (eviction.step <= now_) return {};

    double gain = static_cast<double>(freed) * Weight(now_, eviction.step);
    double cycles = kCyclesPerLaunch;
    for (size_t i = 0; i < eviction.kernels.size(); ++i) {
      const NodeState& kernel = nodes_[eviction.kernels[i]];
      if (kernel.planned <= eviction.step) continue;
      if (kernel.deadline < eviction.step || kernel.repeats >= kMostRepeats ||
          eviction.kernels.size() > kMostKernelsInChain) {
        return {};
      }
      if (i > 0 || kernel.planned == kNever) cycles += kernel.cycles;
      for (const int32_t array : kernel.reads) gain -= ProvideOperand(array, freed, eviction);
    }
    eviction.score = std::max(gain, 0.0) / cycles;
    return eviction;
  }

  // Adds to `eviction` what it takes to have `array` at its step. Returns the memory that this
  // costs, in bytes times weighted steps.
  double ProvideOperand(int32_t array, int64_t freed, Eviction& eviction) const {
    const std::multiset<NodeId>& uses = arrays_[array].uses;
    const auto kept_from = [&](NodeId step) {
      return static_cast<double>(Bytes(array)) *
             Weight(std::min(step, eviction.step), eviction.step);
    };
    const auto add_once = [](LeafIds& ids, int32_t id) {
      if (std::ranges::count(ids, id) == 0) ids.push_back(id);
    };
    if (Bytes(array) == 0 && graph_.arrays[array].producer < 0) return 0;
    if (arrays_[array].is_live) return kept_from(*uses.rbegin());
    if (uses.empty() && Bytes(array) <= freed / kSmallOperandRatio) {
      add_once(eviction.revived, array);
      return kept_from(now_);
    }
    add_once(eviction.kernels, graph_.arrays[array].producer);
    return 0;
  }

  void Evict(const Eviction& eviction) {
    for (const int32_t array : eviction.evicted) SetLive(array, false);
    for (const int32_t array : eviction.revived) SetLive(array, true);
    for (const NodeId id : eviction.kernels) {
      NodeState& kernel = nodes_[id];
      if (kernel.planned <= eviction.step) continue;
      for (const int32_t array : kernel.reads) {
        if (kernel.planned != kNever) DropUse(array, kernel.planned);
        arrays_[array].uses.insert(eviction.step);
      }
      kernel.planned = eviction.step;
    }
  }

  const ScheduleGraph& graph_;
  const int64_t budget_;
  std::vector<NodeState> nodes_;
  std::vector<ArrayState> arrays_;
  std::vector<double> weight_before_;  // For each step, the weight of all before it.
  std::priority_queue<std::pair<double, NodeId>> candidates_;
  NodeId now_ = 0;
  int64_t live_bytes_ = 0;
  RecomputationPlan plan_;
};

}  // namespace

RecomputationPlan PlanRecomputation(const ScheduleGraph& graph, int64_t budget) {
  return Planner(graph, budget).Plan();
}

Int64s LiveBytesByNode(const ScheduleGraph& graph) {
  PartialSchedule schedule(graph);
  Int64s bytes;
  int64_t live = 0;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const ScheduleGraph::Node& node = graph.nodes[id];
    bytes.push_back(live + node.defined_bytes - node.in_place_bytes + node.inner_bytes);
    live -= schedule.Gain(id);
    schedule.Place(id, [](NodeId) {});
  }
  return bytes;
}

bool IsRepeatableView(const Instruction& instruction) {
  return (instruction.is(Opcode::kGetTupleElement) || instruction.is(Opcode::kReshape)) &&
         IsView(instruction) && !instruction.has_control_edges();
}

double EstimateKernelCycles(const Instruction& fusion) {
  double cycles = kCyclesPerLaunch;
  for (const Shape& result : fusion.shape().Leaves()) {
    cycles += static_cast<double>(result.byte_size()) / kBytesPerCycle;
  }
  for (const Instruction* instruction : fusion.called_computation()->PostOrder()) {
    cycles += CyclesInKernel(*instruction);
  }
  return cycles;
}

}  // namespace hilo
