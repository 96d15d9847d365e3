// The batch, the rows and the columns of a region's pairs, however its arrays order and cut them.
#ifndef HILO_PASSES_FUSION_PAIR_SPACE_H_
#define HILO_PASSES_FUSION_PAIR_SPACE_H_

#include <array>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "passes/fusion/axes.h"
#include "passes/fusion/pair_regions.h"

namespace hilo {

// For attention with grouped heads, whose scores are [batch, kv head, group, query, key]:
//
//   batch = (batch, kv head)     sides[0] = (group, query)     sides[1] = (key)
//
// A kernel takes one side for its rows and the other for its columns. A member may have further
// axes, such as the three coordinates of x[:, None] - x.
struct PairSpace {
  Axes axes;
  Int64s batch;
  std::array<Int64s, 2> sides;
  // One axis for each dimension: of the members and sinks, and of the operands of their dots.
  absl::flat_hash_map<const Instruction*, Int64s> labels;
  absl::flat_hash_map<const Instruction*, std::array<Int64s, 2>> operand_labels;

  Int64s All() const { return Concatenated(batch, sides[0], sides[1]); }
  // The rest give resolved lists.
  Int64s AxesOf(const Instruction& instruction) const;
  Int64s AxesOfOperand(const Instruction& user, int64_t operand) const;
  // Those that a sink or an outer matmul sums over.
  Int64s SummedAxes(const Instruction& instruction) const;
  // Those of a sink's result, or of its summed operand, that are outside the space.
  Int64s ExtraAxes(const Instruction& sink) const;
};

// Fails if the members have no such axes in common, as when one is added to its own transpose.
std::optional<PairSpace> FindPairSpace(const PairRegion& region, const PairArrays& arrays);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_PAIR_SPACE_H_
