// The kernel of a small solve or factorization (ir/small_matrices.h), with a matrix for each
// thread.
#include <algorithm>
#include <bit>

#include "codegen/gpu/emitters.h"
#include "codegen/kernel/small_matrix.h"

namespace hilo {

// A matrix that does not stay in registers lies in shared memory, interleaved with those of the
// block's other threads. On the stack, the driver would reserve its size for every thread that the
// device can hold.
void EmitGpuSmallMatrices(FusionJob& job) {
  const ItemBatch batch = SmallMatrixBatch(job.kernel_plan, /*lanes=*/1);
  const bool uses_registers = IsUnrolled(batch);
  int64_t threads = BlockSizeFor(job.target(), batch.items);
  if (!uses_registers) {
    const int64_t fitting = job.target().shared_memory_bytes / BytesPerItem(job.hero(), batch);
    threads = std::min(threads, static_cast<int64_t>(std::bit_floor<uint64_t>(fitting)));
  }

  FusionKernel kernel(job);
  KernelBuilder& b = kernel.builder();
  const auto allocate = [&](Type type, int64_t registers) -> RegisterArray {
    const int64_t bytes = registers * type.bits / 8;
    if (uses_registers) return {b.AllocateStack(bytes), 1};
    return {b.Offset(b.AllocateShared(bytes * threads), type, ThreadId(b)), threads};
  };
  const auto emit_block = [&](Value block) {
    const Value item = block * threads + ThreadId(b);
    b.If(item < batch.items, [&] {
      ItemBlock one(kernel.emitter(), job.kernel_plan,
                    {.base = kernel.context().Constant(0), .extent = batch.items, .first = item});
      EmitSmallMatrixBlock(job.hero(), batch, one, allocate);
    });
  };
  job.Add(
      kernel.ForEachBlock(CeilDiv(batch.items, threads), static_cast<int>(threads), emit_block));
}

}  // namespace hilo
