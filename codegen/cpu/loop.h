// The CPU kernels that compute each element on its own and put it in its place.
#ifndef HILO_CODEGEN_CPU_LOOP_H_
#define HILO_CODEGEN_CPU_LOOP_H_

#include "codegen/fusion_code.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

FusionCode EmitLoopFusion(ElementalEmitter& emitter, const Instruction& fusion);
FusionCode EmitUpdateSlice(ElementalEmitter& emitter, const Instruction& update_slice);
// One nest of loops for each piece.
FusionCode EmitConcatenate(ElementalEmitter& emitter, const Instruction& concatenate);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_LOOP_H_
