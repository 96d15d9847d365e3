// Depthwise convolutions and the gradients of their filters on the CPU.
//
// These are no matmuls, since no channel meets another. They stay in loop fusions, whose plain
// kernel tests the padding and loads an input for each multiply. This one copies a block of the
// input with its padding into a patch, and then uses each load for several taps.
#ifndef HILO_CODEGEN_CPU_DEPTHWISE_H_
#define HILO_CODEGEN_CPU_DEPTHWISE_H_

#include <optional>

#include "codegen/fusion_code.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

// For a loop fusion whose results read one such convolution where they are written. For any other,
// and where the plain kernel is faster, it emits nothing.
std::optional<FusionCode> TryEmitDepthwise(ElementalEmitter& emitter,
                                           const KernelPlan& kernel_plan);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_DEPTHWISE_H_
