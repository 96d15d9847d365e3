// Chooses how many neighbouring positions a thread takes, from the indices that it would access.
#ifndef HILO_CODEGEN_GPU_ACCESS_PLAN_H_
#define HILO_CODEGEN_GPU_ACCESS_PLAN_H_

#include <cstdint>

#include "codegen/gpu/fusion_kernel.h"

namespace hilo {

inline constexpr int kMostLanes = 16;

bool IsLoad(const Work& work);

// What a thread does for one position.
struct Workload {
  int64_t operations = 0;  // Roughly the instructions in its code.
  int64_t loads = 0;       // Those whose index is not constant.
  int widest_bytes = 1;    // Of the elements that it loads or stores.
  bool has_loops = false;
};
Workload MeasureWorkload(ElementalEmitter& emitter, int64_t size, DemandAt demand);

// The most lanes, up to `most`, for which each store and each large load is one aligned access or
// the same in all lanes. Any other access would be split by lane, and then neighbouring threads
// would no longer touch neighbouring memory. The lanes divide `size`.
int ChooseLanes(ElementalEmitter& emitter, int64_t size, DemandAt demand, int most = kMostLanes);

// The most positions, up to `most`, that always make one aligned access, and whose conditions hold
// or fail together. They divide `size`.
int LongestAlignedRun(IndexContext& context, int64_t size, int most,
                      absl::FunctionRef<Position(Index)> position_at);

// The most lanes for which there are still enough threads to give each multiprocessor a block.
int LanesToSpare(const Target& target, int64_t positions);

// The total size of those arrays in `demand` that are read contiguously as the position grows. Of
// two directions, neighbouring threads should take the one for which this is larger.
int64_t ContiguousElements(ElementalEmitter& emitter, int64_t size, DemandAt demand);

// The copies of a workload, at most 4, that a thread should do at once to keep several loads in
// flight without bloating its code.
int ChooseUnroll(const Workload& workload, int lanes);

// Independent positions, spread over threads. A block takes `unroll` runs of `threads * lanes`.
struct MapPlan {
  int64_t size = 0;
  int lanes = 1;
  int unroll = 1;
  int threads = 0;

  int64_t blocks() const { return CeilDiv(size, int64_t{lanes} * unroll * threads); }
};
MapPlan PlanMap(ElementalEmitter& emitter, int64_t size, DemandAt demand,
                int most_lanes = kMostLanes);
MaskedIndices ItemsOfThread(FusionKernel& kernel, const MapPlan& plan, Value block);

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_ACCESS_PLAN_H_
