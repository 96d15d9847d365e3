// What all GPU emitters start from: a kernel over a fusion's buffers, and ways to give its threads
// their positions.
//
// In this folder a "lane" is an element of the short vector that one thread holds, as it is on the
// CPU. LaneId is the exception: it is a thread's place in its warp.
//
// No threshold in this folder has been timed on a GPU. Each comment gives the reasoning instead.
#ifndef HILO_CODEGEN_GPU_FUSION_KERNEL_H_
#define HILO_CODEGEN_GPU_FUSION_KERNEL_H_

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "codegen/fusion_code.h"
#include "codegen/gpu/gpu_builder.h"
#include "codegen/kernel/elemental.h"
#include "codegen/kernel/loop_plan.h"

namespace hilo {

// Eight of NVIDIA's warps or four of AMD's, which leaves each thread 255 registers.
inline constexpr int kThreadsPerBlock = 256;

// A fusion, and the launches that have been emitted for it so far.
struct FusionJob {
  KernelModule& module;
  const Instruction& fusion;
  const KernelPlan& kernel_plan;
  FusionCode code;
  bool has_buffer_table = false;  // See buffer_table.h.

  const Target& target() const { return module.target(); }
  const Instruction& hero() const { return *kernel_plan.hero; }
  void Add(Launch launch) { code.launches.push_back(std::move(launch)); }
  // Gives the offset of a new part of the scratch buffer. All kernels of a fusion have the same
  // arguments, so the first part must be reserved before the first kernel is begun.
  int64_t ReserveScratch(int64_t bytes);
};

// A position that a thread works on. A thread that has run past the end repeats the last position,
// so its loads need no branch; `mask` is then off, and keeps it from any effect. Null means on.
struct MaskedIndex {
  Index at = nullptr;
  Value mask;
};
using MaskedIndices = std::vector<MaskedIndex>;

struct FusionKernelOptions {
  std::string_view suffix;  // Tells a fusion's kernels apart.
  int most_threads = kThreadsPerBlock;
  int immediates = 0;
};

class FusionKernel {
 public:
  explicit FusionKernel(const FusionJob& job, const FusionKernelOptions& options = {});

  const FusionJob& job() const { return job_; }
  const Target& target() const { return job_.target(); }
  KernelBuilder& builder() { return builder_; }
  ElementalEmitter& emitter() { return emitter_; }
  IndexContext& context() { return emitter_.context(); }

  // Emits the whole kernel: `body` gets the number of a block. If there are more blocks than one
  // launch may have, the launched ones take several turns.
  Launch ForEachBlock(int64_t blocks, int threads, absl::FunctionRef<void(Value)> body);

  // The `lanes` positions from `unit * lanes` on, in a range of `units` such runs. `reach` is one
  // more than the largest value that `unit` takes. For example, 1,000 elements in runs of 4 are 250
  // units, and one block of 256 threads has a reach of 256, so its last 6 threads are masked.
  MaskedIndex Bind(Value unit, int64_t units, int64_t reach, int lanes = 1);

  Value Scratch(int64_t offset);
  // The block's one array of shared memory, which may be as large as the target allows. The kernel
  // must have no other.
  Value AllocateAllShared(int bytes);

  // Stores the results that have `count` elements, at all of `items`. All loads come before the
  // first store, so they are in flight together.
  void WriteResults(int64_t count, absl::Span<const MaskedIndex> items);
  Demand DemandOfResults(int64_t count, Index at) const;

 private:
  const FusionJob& job_;
  KernelBuilder builder_;
  ElementalEmitter emitter_;
  int32_t dynamic_shared_bytes_ = 0;
};

// Of a value that is not negative, which makes them cheaper than `/` and `%`.
Value Quotient(Value x, int64_t divisor);
Value Remainder(Value x, int64_t divisor);

int64_t CeilPowerOfTwo(int64_t x);

// The threads that give every multiprocessor a small block, and those that hide memory's latency.
int64_t ThreadsToStart(const Target& target);
int64_t ThreadsToFill(const Target& target);
// The largest block, down to a warp, that spreads `threads` over all multiprocessors.
int BlockSizeFor(const Target& target, int64_t threads);

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_FUSION_KERNEL_H_
