// The loop over a batch of items, a block of lanes at a time. See codegen/kernel/item_block.h.
#ifndef HILO_CODEGEN_CPU_ITEM_LOOP_H_
#define HILO_CODEGEN_CPU_ITEM_LOOP_H_

#include "absl/functional/function_ref.h"
#include "codegen/fusion_code.h"
#include "codegen/kernel/item_block.h"

namespace hilo {

// How many items of a type fill the lanes of a register.
int ItemsPerBlock(const Target& target, ElementType type);

// Emits a kernel with one task for each block. The lanes run along the dimension of the batch that
// makes loading and storing cheapest.
FusionCode EmitItemLoop(ElementalEmitter& emitter, const KernelPlan& kernel_plan,
                        const ItemBatch& batch, absl::FunctionRef<void(ItemBlock&)> body);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_ITEM_LOOP_H_
