// Scatter on the CPU. Updates to one place are applied in their order, whatever the threads,
// but for long sums (see scatter_sum.h).
#ifndef HILO_CODEGEN_CPU_SCATTER_H_
#define HILO_CODEGEN_CPU_SCATTER_H_

#include "codegen/fusion_code.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

FusionCode EmitScatter(ElementalEmitter& emitter, const Instruction& scatter);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_SCATTER_H_
