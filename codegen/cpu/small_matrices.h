// The kernel of a small solve or factorization (ir/small_matrices.h), with a matrix in each lane.
#ifndef HILO_CODEGEN_CPU_SMALL_MATRICES_H_
#define HILO_CODEGEN_CPU_SMALL_MATRICES_H_

#include "codegen/fusion_code.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

FusionCode EmitSmallMatrices(ElementalEmitter& emitter, const KernelPlan& kernel_plan);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_SMALL_MATRICES_H_
