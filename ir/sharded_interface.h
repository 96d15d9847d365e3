// How the partitions of a module hold the arrays that the whole program takes and gives.
//
// The partitioner records this in the module's frontend attributes, which every format keeps. So a
// tool can take and give whole arrays, also for a module that was partitioned in an earlier step.
#ifndef HILO_IR_SHARDED_INTERFACE_H_
#define HILO_IR_SHARDED_INTERFACE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/module.h"
#include "ir/sharding.h"

namespace hilo {

// A leaf of a parameter or of the result.
struct ShardedArray {
  Shape global_shape;
  Shape local_shape;  // With padding at the end, where the tiles do not divide a dimension.
  Sharding sharding;  // Replicated or tiled. The devices in it are partitions.
};

struct ShardedInterface {
  std::vector<ShardedArray> parameters;
  std::vector<ShardedArray> results;
};

void RecordInterface(const ShardedInterface& interface, Module& module);
// Nothing if none is recorded, if the entry has changed since, or if an array is an unreduced sum,
// which no partition has a part of.
std::optional<ShardedInterface> RecordedInterface(const Module& module);

// The shapes of the whole program's parameters.
Shapes GlobalParameterShapes(const ShardedInterface& interface, const Computation& entry);

// The arguments of one partition, from those of the whole program. Padding is zeros.
absl::StatusOr<std::vector<Literal>> ShardArguments(const ShardedInterface& interface,
                                                    std::span<const Literal> arguments,
                                                    int64_t partition);

// The result of the whole program, from that of each partition.
absl::StatusOr<Literal> JoinResults(const ShardedInterface& interface,
                                    std::span<const Literal> results);

// `shape` with other leaves. It takes as many as it has from the front of `leaves`.
Shape TakeLeaves(const Shape& shape, absl::Span<const Shape>& leaves);
inline Shape WithLeaves(const Shape& shape, absl::Span<const Shape> leaves) {
  return TakeLeaves(shape, leaves);
}

}  // namespace hilo

#endif  // HILO_IR_SHARDED_INTERFACE_H_
