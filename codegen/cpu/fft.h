// The kernel of a Fourier transform along one axis (ir/dft.h). Each lane transforms one line, in
// the thread's scratch memory.
#ifndef HILO_CODEGEN_CPU_FFT_H_
#define HILO_CODEGEN_CPU_FFT_H_

#include "codegen/fusion_code.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

FusionCode EmitFft(ElementalEmitter& emitter, const KernelPlan& kernel_plan);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_FFT_H_
