#include "passes/memory/schedule_graph.h"

#include <algorithm>
#include <utility>

namespace hilo {
namespace {

using Node = ScheduleGraph::Node;
using NodeId = ScheduleGraph::NodeId;

// No machine holds an array of this size, and counting larger ones as this keeps sums in range.
constexpr int64_t kLargestCountedSize = int64_t{1} << 40;

void SortUnique(LeafIds& ids) {
  std::ranges::sort(ids);
  ids.erase(std::unique(ids.begin(), ids.end()), ids.end());
}

class GraphBuilder {
 public:
  GraphBuilder(const Computation& computation, const CalleeSummaries& callees)
      : computation_(computation),
        callees_(callees),
        leaves_(computation),
        node_of_(computation.id_bound()) {}

  ScheduleGraph Build(std::span<const Tie> slots) && {
    // The parameters' leaves are the first arrays.
    for (const Instruction* parameter : computation_.parameters()) {
      for (const Shape& leaf : parameter->shape().Leaves()) {
        leaves_[parameter].push_back(AddArray(leaf, -1));
      }
    }
    const int32_t parameter_leaves = static_cast<int32_t>(graph_.arrays.size());
    for (Instruction* instruction : computation_.PostOrder()) AddNode(*instruction);

    graph_.summary.overwrites.resize(parameter_leaves);
    for (const Node& node : graph_.nodes) {
      for (int32_t array : node.overwrites) {
        if (array < parameter_leaves) graph_.summary.overwrites[array] = true;
      }
    }
    for (int32_t array : leaves_[computation_.root()]) {
      graph_.arrays[array].is_live_out = true;
      graph_.summary.forwards.push_back(array < parameter_leaves ? array : -1);
    }
    for (const Tie& slot : slots) TieToParameter(slot);
    CountBytes();
    return std::move(graph_);
  }

 private:
  int32_t AddArray(const Shape& shape, NodeId producer) {
    const int64_t size = std::min(shape.byte_size(), kLargestCountedSize);
    graph_.arrays.push_back({.size = size, .cost = producer < 0 ? 0 : size, .producer = producer});
    return static_cast<int32_t>(graph_.arrays.size()) - 1;
  }

  void AddEdge(NodeId from, NodeId to) {
    graph_.nodes[from].successors.push_back(to);
    graph_.nodes[to].predecessors.push_back(from);
  }

  void AddNode(Instruction& instruction) {
    const NodeId id = node_of_[instruction.id()] = static_cast<NodeId>(graph_.nodes.size());
    Node& node = graph_.nodes.emplace_back(Node{.instruction = &instruction});
    for (InstructionSpan sources : {instruction.operands(), instruction.control_predecessors()}) {
      for (const Instruction* source : sources) AddEdge(node_of_[source->id()], id);
    }
    bool has_side_effect = instruction.HasSideEffect();
    if (RunsComputations(instruction)) {
      for (const Computation* callee : instruction.called_computations()) {
        has_side_effect |= callees_.at(callee).has_side_effect;
        node.inner_bytes = std::max(node.inner_bytes, callees_.at(callee).peak_bytes);
      }
    }
    if (has_side_effect) {
      if (last_side_effect_ >= 0) AddEdge(last_side_effect_, id);
      last_side_effect_ = id;
      graph_.summary.has_side_effect = true;
    }

    if (IsView(instruction)) {
      leaves_.AddView(instruction);
    } else if (!instruction.is(Opcode::kParameter)) {
      AddArrays(id);
    }
    if (IsAsyncDone(instruction.opcode()) || instruction.is(Opcode::kAsyncUpdate)) {
      const Node& start = graph_.nodes[node.predecessors[0]];
      node.reads.insert(node.reads.end(), start.reads.begin(), start.reads.end());
      node.overwrites = start.overwrites;
    }
    SortUnique(node.reads);
  }

  void AddArrays(NodeId id) {
    Node& node = graph_.nodes[id];
    const Instruction& instruction = *node.instruction;
    node.reads = leaves_.Concatenate(instruction.operands());
    const std::vector<Shape> shapes = instruction.is(Opcode::kAsyncStart)
                                          ? instruction.shape().element(1).Leaves()
                                          : instruction.shape().Leaves();
    LeafIds& results = leaves_[&instruction];
    const auto tie = [&](int32_t result, int32_t operand) {
      graph_.arrays[result].tied_to = operand;
      node.overwrites.push_back(operand);
    };
    for (const Shape& shape : shapes) {
      results.push_back(AddArray(shape, instruction.is(Opcode::kConstant) ? -1 : id));
    }
    for (const Tie& pair : Ties(instruction)) tie(results[pair.result], node.reads[pair.operand]);
    if (instruction.is(Opcode::kWhile)) {
      const CalleeSummary& body = callees_.at(instruction.while_body());
      for (int32_t i = 0; i < std::ssize(results); ++i) {
        if (body.forwards[i] != i) {
          tie(results[i], node.reads[i]);
        } else {
          graph_.arrays[std::exchange(results[i], node.reads[i])].cost = 0;
        }
      }
    } else if (RunsComputations(instruction)) {
      AddCalleeEffects(node);
    }
  }

  // For a call, a conditional or an async-start.
  void AddCalleeEffects(Node& node) {
    const Instruction& caller = *node.instruction;
    LeafIds& results = leaves_[&caller];
    LeafIds forwarded(results.size());  // The array that all callees so far give, or -1.
    for (int64_t i = 0; i < std::ssize(caller.called_computations()); ++i) {
      const CalleeSummary& callee = callees_.at(caller.called_computation(i));
      const LeafIds& passed =
          caller.is(Opcode::kConditional) ? leaves_[caller.operand(i + 1)] : node.reads;
      for (size_t leaf = 0; leaf < passed.size(); ++leaf) {
        if (callee.overwrites[leaf]) node.overwrites.push_back(passed[leaf]);
      }
      for (size_t leaf = 0; leaf < results.size(); ++leaf) {
        const int32_t array = callee.forwards[leaf] < 0 ? -1 : passed[callee.forwards[leaf]];
        forwarded[leaf] = i == 0 || forwarded[leaf] == array ? array : -1;
      }
    }
    for (size_t leaf = 0; leaf < results.size(); ++leaf) {
      if (forwarded[leaf] < 0) continue;
      graph_.arrays[std::exchange(results[leaf], forwarded[leaf])].cost = 0;
    }
  }

  // A loop's next carry, or an aliased result, ends up in a parameter's buffer. If it is made by a
  // chain of updates in place, the first array of the chain is what overwrites the parameter.
  void TieToParameter(const Tie& slot) {
    int32_t array = leaves_[computation_.root()][slot.result];
    while (graph_.arrays[array].tied_to >= 0) array = graph_.arrays[array].tied_to;
    ScheduleGraph::Array& first = graph_.arrays[array];
    if (first.producer < 0) return;
    first.cost = 0;
    Node* node = &graph_.nodes[first.producer];
    node->overwrites.push_back(static_cast<int32_t>(slot.operand));
    if (!node->instruction->is(Opcode::kAsyncStart)) return;
    // Its done counts as a reader of its operands, and must not hold the start back.
    node = &graph_.nodes[node_of_[node->instruction->uses()[0].user->id()]];
    node->overwrites.push_back(static_cast<int32_t>(slot.operand));
  }

  void CountBytes() {
    std::vector<bool> is_read(graph_.arrays.size());
    for (Node& node : graph_.nodes) {
      for (int32_t array : node.reads) is_read[array] = true;
      // An array that outlives the computation is copied whatever the order.
      const auto end = std::remove_if(
          node.overwrites.begin(), node.overwrites.end(),
          [&](int32_t i) { return graph_.arrays[i].is_live_out || graph_.arrays[i].size == 0; });
      node.overwrites.erase(end, node.overwrites.end());
      SortUnique(node.overwrites);
    }
    for (size_t i = 0; i < graph_.arrays.size(); ++i) {
      ScheduleGraph::Array& array = graph_.arrays[i];
      if (array.producer < 0) continue;
      Node& producer = graph_.nodes[array.producer];
      if (array.tied_to >= 0) {
        array.cost = graph_.arrays[array.tied_to].cost;
        producer.in_place_bytes += array.cost;
      }
      producer.defined_bytes += array.cost;
      if (!is_read[i] && !array.is_live_out) producer.unread_bytes += array.cost;
    }
  }

  const Computation& computation_;
  const CalleeSummaries& callees_;
  LeafTable leaves_;
  std::vector<NodeId> node_of_;
  NodeId last_side_effect_ = -1;
  ScheduleGraph graph_;
};

}  // namespace

ScheduleGraph BuildScheduleGraph(const Computation& computation, std::span<const Tie> slots,
                                 const CalleeSummaries& callees) {
  return GraphBuilder(computation, callees).Build(slots);
}

PartialSchedule::PartialSchedule(const ScheduleGraph& graph)
    : graph_(&graph), nodes_(graph.nodes.size()), arrays_(graph.arrays.size()) {
  for (NodeId id = 0; id < std::ssize(nodes_); ++id) {
    const Node& node = graph.nodes[id];
    nodes_[id].missing = static_cast<int32_t>(node.predecessors.size());
    nodes_[id].gain = node.unread_bytes - node.defined_bytes;
    for (int32_t array : node.overwrites) arrays_[array].overwriters.push_back(id);
    for (int32_t array : node.reads) {
      ++arrays_[array].readers;
      arrays_[array].reader_xor ^= id;
      arrays_[array].plain_readers += !Overwrites(id, array);
    }
  }
  for (size_t i = 0; i < arrays_.size(); ++i) {
    const ArrayState& array = arrays_[i];
    if (array.readers == 1 && !graph.arrays[i].is_live_out) {
      nodes_[array.reader_xor].gain += graph.arrays[i].cost;
    }
    for (NodeId overwriter : array.overwriters)
      nodes_[overwriter].awaited += array.plain_readers > 0;
  }
}

bool PartialSchedule::Overwrites(NodeId node, int32_t array) const {
  return std::ranges::binary_search(graph_->nodes[node].overwrites, array);
}

void PartialSchedule::Place(NodeId id, absl::FunctionRef<void(NodeId)> changed) {
  const Node& node = graph_->nodes[id];
  const auto notify = [&](NodeId other) {
    if (IsReady(other)) changed(other);
  };
  nodes_[id].is_placed = true;
  order_.push_back(id);
  peak_bytes_ = std::max(peak_bytes_,
                         live_bytes_ + node.defined_bytes - node.in_place_bytes + node.inner_bytes);
  live_bytes_ -= nodes_[id].gain;

  for (int32_t i : node.reads) {
    ArrayState& array = arrays_[i];
    array.reader_xor ^= id;
    if (--array.readers == 1 && !graph_->arrays[i].is_live_out) {
      nodes_[array.reader_xor].gain += graph_->arrays[i].cost;
      notify(array.reader_xor);
    }
    if (Overwrites(id, i) || --array.plain_readers > 0) continue;
    for (NodeId overwriter : array.overwriters) {
      if (--nodes_[overwriter].awaited == 0) notify(overwriter);
    }
  }
  for (NodeId successor : node.successors) {
    --nodes_[successor].missing;
    notify(successor);
  }
}

}  // namespace hilo
