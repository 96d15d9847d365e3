// What sort, top-k and running sums share: each works along one dimension, one line at a time.
#ifndef HILO_CODEGEN_CPU_LINES_H_
#define HILO_CODEGEN_CPU_LINES_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "codegen/fusion_code.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

// An array, seen as [outer, length, inner].
struct Lines {
  Lines(const Shape& shape, int64_t dimension);

  int64_t count() const { return outer * inner; }
  // `line` is below count(), and `along` below `length`.
  Index Position(IndexContext& context, Index line, Index along) const;
  Index Position(IndexContext& context, Index before, Index along, Index after) const;

  int64_t outer = 1;
  int64_t length;
  int64_t inner = 1;
};

// The first `count` operands of `hero` at one position.
Elements GetOperands(ElementalEmitter& emitter, const Instruction& hero, int64_t count, Index at);

// Stores those of the hero's `elements` that are results of the fusion.
void StoreHeroResults(ElementalEmitter& emitter, const KernelPlan& kernel_plan, Index at,
                      const Elements& elements);

// One kernel, or none if the hero's arrays are empty. `task` emits the work of one task.
FusionCode EmitTasks(KernelModule& module, const Instruction& fusion, int64_t tasks, int64_t cost,
                     absl::FunctionRef<void(ElementalEmitter&, Value task)> task);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_LINES_H_
