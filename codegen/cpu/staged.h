// A fusion of the kind kStaged on the CPU: attention, its gradient, or another sum over all pairs.
//
// A task takes every n-th block of rows of one batch, which balances a causal mask. A block
// (row_block.h) goes through a few passes over its columns (stage_passes.h), and skips the chunks
// that a mask hides (codegen/kernel/stage_mask.h). A column matmul sums over the blocks of a task
// in the scratch buffer, and a second launch adds up the tasks. The tasks follow from the shapes
// alone, so the bits do not depend on the threads.
#ifndef HILO_CODEGEN_CPU_STAGED_H_
#define HILO_CODEGEN_CPU_STAGED_H_

#include "codegen/fusion_code.h"
#include "codegen/kernel/kernel_module.h"
#include "ir/instruction.h"

namespace hilo {

FusionCode EmitStagedFusion(KernelModule& module, const Instruction& fusion);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_STAGED_H_
