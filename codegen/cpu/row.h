// A row fusion on the CPU. A task is one row, which stays in the cache from sweep to sweep.
#ifndef HILO_CODEGEN_CPU_ROW_H_
#define HILO_CODEGEN_CPU_ROW_H_

#include "codegen/fusion_code.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

FusionCode EmitRowFusion(ElementalEmitter& emitter, const KernelPlan& kernel_plan);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_ROW_H_
