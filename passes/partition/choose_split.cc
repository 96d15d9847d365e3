#include "passes/partition/choose_split.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "passes/partition/reshard_plan.h"

namespace hilo::partition {
namespace {

using enum Factor::Kind;

// How many steps of an instruction's loops take as long as receiving one byte. It keeps a split
// from saving a few bytes by repeating a large dot on every partition. Not measured: it is between
// the ratio for threads that share memory and that for GPUs.
constexpr double kStepsPerByte = 256;

// Takes the axes of each of `offers` in turn, as far as they fit with those taken before.
Split Merge(const AxisTable& axes, const Node& node, const std::vector<Split>& offers,
            bool splits_reduced) {
  const std::vector<Factor>& factors = node.rule.factors;
  Split split(factors.size());
  Axes taken = {node.manual};
  for (const Split& offer : offers) {
    for (size_t f = 0; f < factors.size(); ++f) {
      if (factors[f].kind == kManual) split[f] = factors[f].manual_axes;
      const bool may_split =
          factors[f].kind == kParallel || (factors[f].kind == kReduced && splits_reduced);
      if (!may_split || !StartsWith(offer[f], split[f])) continue;
      for (Axis axis : AxisSpan(offer[f]).subspan(split[f].size())) {
        if (!axes.AreIndependent(Concatenated(taken, {axis}))) break;
        taken.push_back(axis);
        split[f].push_back(axis);
      }
    }
  }
  DropDiscontiguous(axes, node.rule, split);
  return split;
}

// The results come first, so that they decide between splits of equal cost.
std::vector<Split> Candidates(const ShardingGraph& graph, const Node& node) {
  std::vector<Split> offers;
  for (int64_t array = std::ssize(node.values) - 1; array >= 0; --array) {
    Split offer = SplitOf(graph.axes, node.rule, array, graph.values[node.values[array]].placement);
    if (std::ranges::count(offers, offer) == 0) offers.push_back(std::move(offer));
  }
  std::vector<Split> candidates;
  const auto consider = [&](const std::vector<Split>& order) {
    for (bool splits_reduced : {true, false}) {
      Split split = Merge(graph.axes, node, order, splits_reduced);
      if (std::ranges::count(candidates, split) == 0) candidates.push_back(std::move(split));
    }
  };
  for (size_t first = 0; first < offers.size(); ++first) {
    std::vector<Split> order = offers;
    std::rotate(order.begin(), order.begin() + first, order.begin() + first + 1);
    consider(order);
  }
  for (const Split& offer : offers) consider({offer});
  return candidates;
}

double Cost(const ShardingGraph& graph, const Node& node, const Split& split,
            OperandCost operand_cost) {
  double steps = 1;
  for (size_t f = 0; f < split.size(); ++f) {
    steps *= static_cast<double>(CeilDiv(node.rule.factors[f].size, graph.axes.Size(split[f])));
  }
  double bytes = steps / kStepsPerByte;
  for (int64_t array = 0; array < std::ssize(node.values); ++array) {
    const Placement placement = PlacementUnder(graph.axes, node.rule, array, split);
    const Value& value = graph.values[node.values[array]];
    bytes +=
        array < node.rule.operand_count
            ? operand_cost(array, placement)
            : PlanReshard(graph.axes, value.shape, value.manual, placement, value.placement).bytes;
  }
  return bytes;
}

}  // namespace

Split ChooseSplit(const ShardingGraph& graph, const Node& node, OperandCost operand_cost) {
  const std::vector<Split> candidates = Candidates(graph, node);
  if (candidates.size() == 1) return candidates[0];
  std::vector<double> costs;
  for (const Split& split : candidates) costs.push_back(Cost(graph, node, split, operand_cost));
  return candidates[std::ranges::min_element(costs) - costs.begin()];
}

Placement PlacementUnder(const AxisTable& axes, const FactorRule& rule, int64_t array,
                         const Split& split) {
  Placement placement = PlacementOf(axes, rule, array, split);
  if (array < rule.operand_count) return placement;
  for (size_t f = 0; f < split.size(); ++f) {
    if (rule.factors[f].kind == kReduced)
      placement.partial = Concatenated(placement.partial, split[f]);
  }
  placement.reduction = rule.reduction.value_or(Opcode::kAdd);
  return placement;
}

}  // namespace hilo::partition
