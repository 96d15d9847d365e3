// What a GPU kernel can do beyond KernelBuilder, the same way for both vendors.
//
// Grids and blocks have one dimension. A block that shuffles is made of whole warps, and all lanes
// of a warp must reach the call together, as all threads of a block must reach a barrier.
#ifndef HILO_CODEGEN_GPU_GPU_BUILDER_H_
#define HILO_CODEGEN_GPU_GPU_BUILDER_H_

#include "absl/functional/function_ref.h"
#include "codegen/kernel/kernel_builder.h"

namespace hilo {

// These have the kernel's index type.
Value ThreadId(KernelBuilder& b);  // Within its block.
Value BlockId(KernelBuilder& b);
Value LaneId(KernelBuilder& b);  // Within its warp.
Value WarpId(KernelBuilder& b);  // Within its block.

// What `x` is in another lane of the warp. `x` is any scalar or vector but a pointer.
Value ShuffleFrom(Value x, Value lane);
Value ShuffleXor(Value x, int mask);  // From lane LaneId() ^ mask.

// An unsigned integer with a bit for each lane of the warp, which is set where `condition` holds.
Value Ballot(Value condition);

// Waits for the block's threads, whose earlier writes are then visible to all of them.
void Barrier(KernelBuilder& b);

// Keeps the back end's scheduler from moving loads, stores or matrix instructions across this
// point. AMD's would otherwise save registers by sinking a load to its use, and so expose its
// latency.
void PinSchedule(KernelBuilder& b, bool lets_arithmetic_pass);

// For a target with has_async_copies. A copy moves 4, 8 or 16 aligned bytes from global to shared
// memory, or writes zeros if `reads` is false. A commit makes a group of the thread's copies since
// the last commit. A wait returns when all but the thread's latest `pending_groups` have arrived;
// other threads see them after a further barrier.
void StartAsyncCopy(Value target, Value source, int bytes, Value reads);
void CommitAsyncCopies(KernelBuilder& b);
void AwaitAsyncCopies(KernelBuilder& b, int pending_groups);

// For a target with has_matrix_loads: ldmatrix, of 1, 2 or 4 matrices. Each lane gives the address
// of a row in shared memory, and gets a u32 of each matrix.
Values LoadMatrices(Value row, int matrices, bool transposes);

// The nearest TF32 to an f32, as the u32 that a matrix instruction of NVIDIA's takes.
Value RoundToTf32(Value x);

// Combines `values` over a team of `width` threads that lie `spacing` apart, in a fixed tree that
// has lower threads on the left. Every member gets the same result. The teams tile a block of
// `threads_per_block`; `width` and `spacing` are powers of two, and `spacing` is at most a warp.
// The whole block must call it, and there must be a barrier between two trips of a loop around it.
using Combiner = absl::FunctionRef<Values(ValueSpan, ValueSpan)>;
Values ReduceAcrossThreads(ValueSpan values, int width, int threads_per_block, Combiner combine,
                           int spacing = 1);

// How a register lies in shared or scratch memory: a bool takes a byte.
Type StoredType(Type type);

// An array in the block's shared memory, of registers of any type.
class SharedArray {
 public:
  SharedArray(KernelBuilder& b, Type type, int64_t size);
  static int BytesOf(Type type);  // Of one scalar.

  // With several lanes, `index` is a multiple of their number, which is a power of two.
  Value Load(Operand index, int lanes = 1) const;
  void Store(Value value, Operand index) const;
  Value AtomicAdd(Value value, Operand index) const;  // Gives the old value.

 private:
  MemoryOptions Aligned(int lanes) const;

  Type type_;
  Value pointer_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_GPU_BUILDER_H_
