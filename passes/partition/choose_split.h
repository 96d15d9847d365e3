// Chooses how one instruction is split, where its operands and results do not agree.
#ifndef HILO_PASSES_PARTITION_CHOOSE_SPLIT_H_
#define HILO_PASSES_PARTITION_CHOOSE_SPLIT_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "passes/partition/sharding_graph.h"

namespace hilo::partition {

// The bytes that it would take to bring an operand, by its number, to a placement.
using OperandCost = absl::FunctionRef<double(int64_t, const Placement&)>;

// Of the splits that follow one of the node's arrays, gives the one that moves the fewest bytes.
// For dot(x[batch: a, k], w[k: a, n]) -> [batch: a, n], those are:
//
//   batch: a   all-gather w
//   k: a       all-to-all x, and reduce-scatter the result
Split ChooseSplit(const ShardingGraph& graph, const Node& node, OperandCost operand_cost);

// The placement in which a split leaves an array of the node. Reduced factors make a result
// partial.
Placement PlacementUnder(const AxisTable& axes, const FactorRule& rule, int64_t array,
                         const Split& split);

}  // namespace hilo::partition

#endif  // HILO_PASSES_PARTITION_CHOOSE_SPLIT_H_
