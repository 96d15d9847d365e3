#include "passes/partition/shard_builder.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "ir/status.h"
#include "passes/expand/expander.h"

namespace hilo::partition {
namespace {

using enum ElementType;

// A halo that reaches over more neighbours than this is taken from an all-gather, since each
// neighbour costs a collective. Not measured.
constexpr int64_t kMostNeighbours = 8;

Int64s Multiples(int64_t count, int64_t step) {
  Int64s multiples = Sequence(count);
  for (int64_t& multiple : multiples) multiple *= step;
  return multiples;
}

Int64s With(Int64s sizes, int64_t dimension, int64_t size) {
  sizes[dimension] = size;
  return sizes;
}

}  // namespace

ElementType ShardBuilder::PartialType(ElementType type) const {
  return shared_.fast_math ? type : ComputeType(type);
}

Instruction* ShardBuilder::PerPartition(const Int64s& values) {
  if (std::ranges::count(values, values[0]) == std::ssize(values)) return Integer(kS64, values[0]);
  Instruction*& value = shared_.tables[{computation().name(), values}];
  if (!value) {
    Instruction* table = Constant(Literal::FromIntegers(Shape(kS64, {axes_.partitions()}), values));
    Instruction* partition = Make(Opcode::kPartitionId, Shape::Scalar(kU32), {});
    value = Reshape(DynamicSlice(table, {partition}, {1}), {});
  }
  return value;
}

Instruction* ShardBuilder::PerTile(AxisSpan axes, Int64Span by_tile) {
  return PerPartition(hilo::Select(by_tile, axes_.Index(axes)));
}

Instruction* ShardBuilder::Offset(AxisSpan axes, int64_t shard_size) {
  return PerTile(axes, Multiples(axes_.Size(axes), shard_size));
}

Instruction* ShardBuilder::IsFirst(AxisSpan axes) {
  Instruction* index = Offset(axes, 1);
  return Compare(Direction::kEq, index, Integer(kS64, 0));
}

Instruction* ShardBuilder::IsPartition(int64_t partition) {
  Instruction* own = Make(Opcode::kPartitionId, Shape::Scalar(kU32), {});
  return Compare(Direction::kEq, own, Integer(kU32, partition));
}

Instruction* ShardBuilder::NeutralZero(ElementType type) {
  Literal zero = Literal::Scalar(type, -0.0);
  if (IsComplex(type)) zero.SetComplex(0, {-0.0, -0.0});
  return Constant(std::move(zero));
}

Instruction* ShardBuilder::SliceAt(Instruction* x, int64_t dimension, Instruction* start,
                                   int64_t length) {
  Instructions starts(x->shape().rank(), Integer(kS64, 0));
  starts[dimension] = start;
  return DynamicSlice(x, starts, With(x->shape().dimensions(), dimension, length));
}

Instruction* ShardBuilder::FillOutside(Instruction* x, const SplitDimension& split,
                                       Int64Span starts, Instruction* fill) {
  const int64_t length = x->shape().dimension(split.dimension);
  const auto [least, most] = std::ranges::minmax(starts);
  if (least >= 0 && most + length <= split.size) return x;
  Instruction* within_shard = Iota(Shape(kS64, {length}), 0);
  Instruction* position = Add(within_shard, PerTile(split.axes, starts));
  Instruction* is_inside = Compare(Direction::kLt, position, Integer(kS64, split.size));
  if (least < 0) is_inside = And(is_inside, Compare(Direction::kGe, position, Integer(kS64, 0)));
  is_inside = Broadcast(is_inside, x->shape().dimensions(), {split.dimension});
  return Select(is_inside, x, Convert(fill, x->shape().type()));
}

Instruction* ShardBuilder::FillPadding(Instruction* x, const SplitDimension& split,
                                       Instruction* fill) {
  const int64_t shard = x->shape().dimension(split.dimension);
  return FillOutside(x, split, Multiples(axes_.Size(split.axes), shard), fill);
}

// The shard with the `left` elements before it and the `right` ones after it.
Instruction* ShardBuilder::WithNeighbours(Instruction* x, const Placement& placement,
                                          const SplitDimension& split, int64_t left,
                                          int64_t right) {
  const int64_t shard = x->shape().dimension(split.dimension);
  Instructions parts;
  for (int64_t distance = -CeilDiv(left, shard); distance <= CeilDiv(right, shard); ++distance) {
    const SliceRange needed = {std::max<int64_t>(0, -left - distance * shard),
                               std::min(shard, shard + right - distance * shard)};
    Instruction* part = SliceInDimension(x, split.dimension, needed);
    const auto neighbour = [&](int64_t tile) { return tile + distance; };
    parts.push_back(distance == 0 ? x : ShiftTiles(part, placement, split.axes, neighbour));
  }
  return Concatenate(parts, split.dimension);
}

Instruction* ShardBuilder::ExchangeHalos(Instruction* x, const Placement& placement,
                                         const SplitDimension& split, Int64Span starts,
                                         int64_t length, Instruction* fill) {
  const int64_t d = split.dimension;
  const int64_t shard = x->shape().dimension(d);
  const int64_t tiles = std::ssize(starts);
  const auto needs_data = [&](int64_t i) {
    return starts[i] < split.size && starts[i] + length > 0;
  };

  // How far any tile reaches beyond its own shard, within the array.
  int64_t left = 0;
  int64_t right = 0;
  for (int64_t i = 0; i < tiles; ++i) {
    if (!needs_data(i)) continue;
    left = std::max(left, i * shard - std::max<int64_t>(starts[i], 0));
    right = std::max(right, std::min(starts[i] + length, split.size) - (i + 1) * shard);
  }
  const bool gathers = left + right >= (tiles - 1) * shard ||
                       CeilDiv(left, shard) + CeilDiv(right, shard) > kMostNeighbours;
  x = gathers ? AllGather(x, placement, split.axes, d)
              : WithNeighbours(x, placement, split, left, right);

  // Where each tile's part starts in that. It is padded so that no slice has to be clamped.
  Int64s offsets(tiles);
  for (int64_t i = 0; i < tiles; ++i) {
    if (needs_data(i)) offsets[i] = starts[i] - (gathers ? 0 : i * shard - left);
  }
  const auto [least, most] = std::ranges::minmax(offsets);
  Padding padding(x->shape().rank());
  padding[d] = {.low = -least, .high = most + length - x->shape().dimension(d)};
  x = Pad(x, Scalar(x->shape().type(), 0), padding);
  for (int64_t& offset : offsets) offset -= least;
  if (least != most) x = SliceAt(x, d, PerTile(split.axes, offsets), length);
  return fill ? FillOutside(x, split, starts, fill) : x;
}

Int64Lists ShardBuilder::GroupsAlong(const Placement& placement, const Axes& along) const {
  Axes fixed = Concatenated({manual_}, placement.AllAxes());
  std::erase_if(fixed, [&](Axis axis) { return Contains(along, axis); });
  return axes_.Groups(along, fixed);
}

// With a channel, the groups of an all-to-all list partitions. The others list ranks.
Instruction* ShardBuilder::Collective(Opcode opcode, Instruction* x, Int64Span sizes,
                                      const Placement& placement, const Axes& along,
                                      Attributes attributes) {
  const bool lists_ranks = opcode != Opcode::kAllToAll;
  const std::tuple key(Concatenated({manual_}, placement.AllAxes()), along, lists_ranks);
  if (!shared_.groups.contains(key)) {
    const Mesh mesh = {lists_ranks ? shared_.replicas : 1, axes_.partitions()};
    Int64Lists groups;
    for (int64_t replica = 0; replica < mesh.replicas; ++replica) {
      for (Int64s& group : GroupsAlong(placement, along)) {
        for (int64_t& member : group) member = mesh.Rank(replica, member);
        groups.push_back(std::move(group));
      }
    }
    shared_.groups.emplace(key, Attribute(attr::kReplicaGroups, {std::move(groups)}));
  }
  attributes.Set(shared_.groups.at(key));
  attributes.Set({attr::kChannelId, ++shared_.last_channel});
  if (lists_ranks) attributes.Set({attr::kUseGlobalDeviceIds, true});

  const ElementType type = x->shape().type();
  std::vector<Computation*> called;
  if (CallsKernelComputations(opcode)) {
    Computation*& reducer = shared_.reducers[{placement.reduction, type}];
    if (!reducer) reducer = ScalarBinary(placement.reduction, type);
    called.push_back(reducer);
  }
  return Make(opcode, Shape(type, sizes), {x}, std::move(attributes), called);
}

Instruction* ShardBuilder::AllGather(Instruction* x, const Placement& placement, const Axes& along,
                                     int64_t dimension) {
  Int64s sizes = x->shape().dimensions();
  sizes[dimension] *= axes_.Size(along);
  return Collective(Opcode::kAllGather, x, sizes, placement, along,
                    {{attr::kDimensions, {dimension}}});
}

Instruction* ShardBuilder::Permute(Instruction* x, Int64Lists pairs) {
  std::ranges::sort(pairs);
  return Make(
      Opcode::kCollectivePermute, x->shape().WithoutLayouts(), {x},
      {{attr::kChannelId, ++shared_.last_channel}, {attr::kSourceTargetPairs, std::move(pairs)}});
}

Instruction* ShardBuilder::ShiftTiles(Instruction* x, const Placement& placement, const Axes& along,
                                      absl::FunctionRef<int64_t(int64_t)> source) {
  Int64Lists pairs;
  for (const Int64s& group : GroupsAlong(placement, along)) {
    for (int64_t tile = 0; tile < std::ssize(group); ++tile) {
      const int64_t from = source(tile);
      if (from >= 0 && from < std::ssize(group)) pairs.push_back({group[from], group[tile]});
    }
  }
  return Permute(x, std::move(pairs));
}

Instruction* ShardBuilder::BroadcastFrom(Instruction* x, int64_t partition) {
  const Int64s group = Concatenated({partition}, Complement(axes_.partitions(), {partition}));
  return Make(
      Opcode::kCollectiveBroadcast, x->shape(), {x},
      {{attr::kChannelId, ++shared_.last_channel}, {attr::kReplicaGroups, {.groups = {group}}}});
}

// Between two placements with equal numbers of tiles. A partition that has its shard keeps it.
Instruction* ShardBuilder::MoveShards(Instruction* x, const Placement& from, const Placement& to) {
  const Int64s has = axes_.Index(Concatenated({manual_}, from.AllAxes()));
  const Int64s wants = axes_.Index(Concatenated({manual_}, to.AllAxes()));
  Int64Lists spare(axes_.partitions());  // For each shard, the partitions that give it away.
  for (int64_t p = axes_.partitions() - 1; p >= 0; --p) {
    if (has[p] != wants[p]) spare[has[p]].push_back(p);
  }
  Int64Lists pairs;
  for (int64_t p = 0; p < axes_.partitions(); ++p) {
    pairs.push_back({has[p] == wants[p] ? p : spare[wants[p]].back(), p});
    if (has[p] != wants[p]) spare[wants[p]].pop_back();
  }
  return has == wants ? x : Permute(x, std::move(pairs));
}

// With 2 members, from dimension 0 to dimension 1, a shard goes by
//
//   [a, 2 b] => [2, a, b] => all-to-all => [2, a, b] => [2 a, b]
Instruction* ShardBuilder::AllToAll(Instruction* x, const Placement& from,
                                    const ReshardStep& step) {
  const int64_t members = axes_.Size(step.axes);
  Int64s sizes = With(x->shape().dimensions(), step.to_dimension, step.sizes[step.to_dimension]);
  sizes.insert(sizes.begin() + step.to_dimension, members);
  const auto to_front = [&](int64_t d) {
    return Concatenated({d}, Complement(std::ssize(sizes), {d}));
  };
  x = Transpose(Reshape(x, sizes), to_front(step.to_dimension));
  x = Collective(Opcode::kAllToAll, x, x->shape().dimensions(), from, step.axes,
                 {{attr::kDimensions, {0}}});
  return Reshape(Transpose(x, InversePermutation(to_front(step.from_dimension))), step.sizes);
}

Instruction* ShardBuilder::Apply(Instruction* x, const Placement& from, const ReshardStep& step) {
  using enum ReshardStep::Kind;
  const int64_t to = step.to_dimension;
  switch (step.kind) {
    case kSlice: return SliceAt(x, to, Offset(step.axes, step.sizes[to]), step.sizes[to]);
    case kEmbed: {
      const int64_t d = step.from_dimension;
      Instructions starts(x->shape().rank(), Integer(kS64, 0));
      starts[d] = Offset(step.axes, x->shape().dimension(d));
      return DynamicUpdateSlice(Broadcast(NeutralZero(x->shape().type()), step.sizes), x, starts);
    }
    case kReduceScatter:
      return Collective(Opcode::kReduceScatter, x, step.sizes, from, step.axes,
                        {{attr::kDimensions, {to}}});
    case kAllToAll: return AllToAll(x, from, step);
    case kPermute: return MoveShards(x, from, step.result);
    case kAllReduce: return Collective(Opcode::kAllReduce, x, step.sizes, from, step.axes, {});
    case kAllGather: return AllGather(x, from, step.axes, step.from_dimension);
    case kResize: {
      Padding padding;
      for (int64_t d = 0; d < x->shape().rank(); ++d) {
        padding.push_back({.high = step.sizes[d] - x->shape().dimension(d)});
      }
      return Pad(x, Scalar(x->shape().type(), 0), padding);
    }
    case kMakePartial: {
      Instruction* is_first = IsFirst(step.axes);
      return Select(is_first, x, NeutralZero(x->shape().type()));
    }
  }
  HILO_UNREACHABLE("no such step");
}

Instruction* ShardBuilder::Reshard(Instruction* x, const Shape& global, const Placement& from,
                                   const Placement& to) {
  if (from == to || !global.is_array()) return x;
  if (global.element_count() == 0) return Zeros(LocalShape(axes_, global, to));
  const ReshardPlan plan = PlanReshard(axes_, global, manual_, from, to);
  const Placement* now = &from;
  for (const ReshardStep& step : plan.steps) {
    x = Apply(x, *now, step);
    now = &step.result;
    if (now->partial.empty()) x = Convert(x, global.type());  // A partial sum may be wider.
  }
  return x;
}

}  // namespace hilo::partition
