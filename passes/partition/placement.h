// How an array lies on the partitions, in terms of axes, and how that is read from a Sharding and
// written as one.
#ifndef HILO_PASSES_PARTITION_PLACEMENT_H_
#define HILO_PASSES_PARTITION_PLACEMENT_H_

#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/opcode.h"
#include "ir/sharding.h"
#include "passes/partition/axes.h"

namespace hilo::partition {

// A dimension of size n that is split into t tiles has shards of size ceil(n / t). If t does not
// divide n, the last shards end in *padding*, whose values are arbitrary.
struct Placement {
  std::vector<Axes> dimensions;  // The axes that split each.
  // The array is the `reduction` of what the partitions along these axes hold: it is *partial*.
  Axes partial;
  Opcode reduction = Opcode::kAdd;

  static Placement Whole(int64_t rank) { return {std::vector<Axes>(rank)}; }
  Axes AllAxes() const;  // Those of the dimensions, and the partial ones.
  bool operator==(const Placement& other) const;
};

// The shape of one shard. It keeps the layout.
Shape LocalShape(const AxisTable& axes, const Shape& global, const Placement& placement);

// What a sharding says of one array.
struct Annotation {
  Placement placement;
  std::vector<bool> is_open;  // For each dimension: whether propagation may split it further.
  Axes forbidden;             // Propagation may not use these.
  // Inside a shard_map: the partitions along this axis hold different arrays of this shape.
  Axis manual = kTrivialAxis;
  std::optional<int64_t> device;  // Of a maximal sharding.
};

// Fails on a sharding that does not fit the rank or the number of partitions. If `major_sizes` is
// given, the axes of each dimension start with some of that size.
absl::StatusOr<Annotation> ReadAnnotation(AxisTable& axes, const Sharding& leaf, int64_t rank,
                                          Int64Span major_sizes = {});

// Whether the sharding is that of a value inside a shard_map.
bool IsManual(const Sharding& leaf);

// Replicated or tiled.
Sharding ToSharding(const AxisTable& axes, const Placement& placement);

}  // namespace hilo::partition

#endif  // HILO_PASSES_PARTITION_PLACEMENT_H_
