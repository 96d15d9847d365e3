// Loops that take a long sum by blocks, so that its error grows with the logarithm of its length.
//
// No accumulator takes more than kLongestChain terms. With 4 for that number, 35 terms are:
//
//   ((x0 .. x3) (x4 .. x7) (x8 .. x11) (x12 .. x15))  ((x16 .. x19) ...)  ((x32 .. x34))
//
// The terms stay in their order, so the "sum" may be any associative reducer.
#ifndef HILO_CODEGEN_KERNEL_BLOCKED_SUM_H_
#define HILO_CODEGEN_KERNEL_BLOCKED_SUM_H_

#include <cstdint>
#include <functional>

#include "codegen/kernel/loop_plan.h"
#include "ir/reducer.h"

namespace hilo {

// What the sum of a block is. Without these a sum is one chain, which suits one that is exact.
struct PartialSums {
  // The accumulators that a block starts with. `outer` are those of the block around it.
  std::function<Values(ValueSpan outer)> open;
  // `outer` with the finished block added.
  std::function<Values(ValueSpan outer, ValueSpan inner)> close;
};

// Where each register is a float to which terms are added.
PartialSums PlainPartialSums();

// The positions from `begin` to `end`, which are at most `longest`.
struct SumRange {
  Value begin;
  Value end;
  int64_t longest = 0;
  bool is_full = false;  // They are exactly that many.
};
inline SumRange WholeRange(KernelBuilder& b, int64_t size) {
  return {b.Index(0), b.Index(size), size, /*is_full=*/true};
}

// Adds the terms from `begin` to `end` to `start`, one after another.
using Chain = absl::FunctionRef<Values(Value begin, Value end, ValueSpan start)>;

// Adds `range` to `start`, `block` positions to a chain. Emission goes inwards once: an `open` for
// each level, then `chain`, then a `close` for each level.
Values SumInBlocks(const SumRange& range, int64_t block, ValueSpan start,
                   const PartialSums& partial, Chain chain);

// EmitLoops, for a body that adds one term to the values that it carries.
Values EmitLoopsInBlocks(ElementalEmitter& emitter, const LoopPlan& plan, ValueSpan start,
                         const PartialSums& partial, LoopBody body);

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_BLOCKED_SUM_H_
