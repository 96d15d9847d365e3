// Makes the instructions by which a partition finds its place and exchanges data with others.
#ifndef HILO_PASSES_PARTITION_SHARD_BUILDER_H_
#define HILO_PASSES_PARTITION_SHARD_BUILDER_H_

#include <cstdint>
#include <map>
#include <tuple>
#include <utility>

#include "absl/functional/function_ref.h"
#include "ir/builder.h"
#include "passes/partition/placement.h"
#include "passes/partition/reshard_plan.h"

namespace hilo::partition {

// What the ShardBuilders of one module share.
struct SharedParts {
  const AxisTable& axes;
  bool fast_math = false;
  int64_t replicas = 1;
  int64_t last_channel = 0;
  std::map<std::pair<Opcode, ElementType>, Computation*> reducers;
  std::map<std::tuple<Axes, Axes, bool>, Attribute> groups;
  std::map<std::pair<std::string, Int64s>, Instruction*> tables;  // By the computation's name.
};

// One dimension of an array that is split.
struct SplitDimension {
  int64_t dimension;
  Axes axes;
  int64_t size;  // Global.
};

class ShardBuilder : public Builder {
 public:
  // No collective that it makes mixes partitions that differ along `manual`.
  ShardBuilder(const Instruction& origin, SharedParts& shared, Axis manual)
      : Builder(origin), shared_(shared), axes_(shared.axes), manual_(manual) {}

  const AxisTable& axes() const { return axes_; }
  // The type in which a partial sum of `type` is kept until it has been reduced.
  ElementType PartialType(ElementType type) const;

  // The s64 scalar `by_tile[i]` on the partitions whose index along `axes` is i.
  Instruction* PerTile(AxisSpan axes, Int64Span by_tile);
  // Where this partition's shard of `shard_size` starts, as an s64 scalar.
  Instruction* Offset(AxisSpan axes, int64_t shard_size);
  Instruction* IsFirst(AxisSpan axes);
  Instruction* IsPartition(int64_t partition);

  // The scalar that leaves any value of `type` as it is when added to it: -0 for a float.
  Instruction* NeutralZero(ElementType type);
  // `x` with the scalar `fill` in place of the padding of a dimension.
  Instruction* FillPadding(Instruction* x, const SplitDimension& split, Instruction* fill);

  // Gives tile i the elements from `starts[i]` up to `starts[i] + length` of a dimension. Those
  // outside the array are `fill`, or arbitrary if that is null. What a tile lacks, its *halo*,
  // comes from its neighbours:
  //
  //   shards    | 0 1 2 | 3 4 5 | 6 7 8 |        starts = -1, 2, 5 and length = 5
  //   results   | f 0 1 2 3 | 2 3 4 5 6 | 5 6 7 8 f |
  Instruction* ExchangeHalos(Instruction* x, const Placement& placement,
                             const SplitDimension& split, Int64Span starts, int64_t length,
                             Instruction* fill);

  // Tile i along `along` gets the `x` of tile `source(i)`, or zeros if there is no such tile.
  Instruction* ShiftTiles(Instruction* x, const Placement& placement, const Axes& along,
                          absl::FunctionRef<int64_t(int64_t)> source);
  // Joins the shards along some of the placement's axes, in `dimension`.
  Instruction* AllGather(Instruction* x, const Placement& placement, const Axes& along,
                         int64_t dimension);
  // Every partition gets the `x` of this one.
  Instruction* BroadcastFrom(Instruction* x, int64_t partition);

  // The shard of the array `global` under `to`, from its shard `x` under `from`.
  Instruction* Reshard(Instruction* x, const Shape& global, const Placement& from,
                       const Placement& to);

 private:
  Instruction* PerPartition(const Int64s& values);
  Instruction* SliceAt(Instruction* x, int64_t dimension, Instruction* start, int64_t length);
  Instruction* FillOutside(Instruction* x, const SplitDimension& split, Int64Span starts,
                           Instruction* fill);
  Instruction* WithNeighbours(Instruction* x, const Placement& placement,
                              const SplitDimension& split, int64_t left, int64_t right);
  Int64Lists GroupsAlong(const Placement& placement, const Axes& along) const;
  Instruction* Collective(Opcode opcode, Instruction* x, Int64Span sizes,
                          const Placement& placement, const Axes& along, Attributes attributes);
  Instruction* Permute(Instruction* x, Int64Lists pairs);
  Instruction* MoveShards(Instruction* x, const Placement& from, const Placement& to);
  Instruction* AllToAll(Instruction* x, const Placement& from, const ReshardStep& step);
  Instruction* Apply(Instruction* x, const Placement& from, const ReshardStep& step);

  SharedParts& shared_;
  const AxisTable& axes_;
  Axis manual_;
};

}  // namespace hilo::partition

#endif  // HILO_PASSES_PARTITION_SHARD_BUILDER_H_
