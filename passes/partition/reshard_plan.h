// The collectives that take an array from one placement to another, and the bytes that they move.
#ifndef HILO_PASSES_PARTITION_RESHARD_PLAN_H_
#define HILO_PASSES_PARTITION_RESHARD_PLAN_H_

#include <cstdint>
#include <vector>

#include "passes/partition/placement.h"

namespace hilo::partition {

// For a shard of B bytes and axes of size n, each partition receives:
//
//   [-] -> [x]               slice            nothing
//   [x] -> [-] partial x     embed            nothing
//   [-] partial x -> [x]     reduce-scatter   B (n - 1) / n
//   [x, -] -> [-, x]         all-to-all       B (n - 1) / n
//   [x, y] -> [y, x]         permute          B
//   [-] partial x -> [-]     all-reduce       2 B (n - 1) / n
//   [x] -> [-]               all-gather       B (n - 1)
struct ReshardStep {
  enum class Kind : uint8_t {
    kSlice,
    kEmbed,  // Puts the shard in its place among zeros.
    kReduceScatter,
    kAllToAll,
    kPermute,
    kAllReduce,
    kAllGather,
    kResize,       // Adds or removes the padding of dimensions that are whole.
    kMakePartial,  // The first partition along the axes keeps the array, and the others have zeros.
  };

  Kind kind;
  Axes axes;
  int64_t from_dimension = -1;  // The dimension that loses the axes.
  int64_t to_dimension = -1;    // The dimension that gains them.
  Placement result;
  Int64s sizes;  // Of a shard of the result.
};

struct ReshardPlan {
  std::vector<ReshardStep> steps;
  double bytes = 0;  // What one partition receives.
};

// Takes the cheapest kind of step that leads towards `to`, until it is there. So an array shrinks
// before it travels, and grows last. Both placements must be independent of `manual`.
ReshardPlan PlanReshard(const AxisTable& axes, const Shape& global, Axis manual,
                        const Placement& from, const Placement& to);

}  // namespace hilo::partition

#endif  // HILO_PASSES_PARTITION_RESHARD_PLAN_H_
