// The relatives of dot, as plain dots.
#ifndef HILO_PASSES_EXPAND_DOTS_H_
#define HILO_PASSES_EXPAND_DOTS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Those attributes of a ragged or scaled dot that a plain dot has too.
Attributes DotAttributes(const Instruction& dot);

// Multiplies each operand by its scales, in f32.
absl::StatusOr<bool> ExpandScaledDots(Module& module);

// Rounds the operands of a dot or convolution as its `algorithm` asks. An algorithm of several
// passes, such as dot_bf16_bf16_f32_x3, approximates an f32 product, and gets one. The
// attribute stays, since it also says whether a library may use TF32.
absl::StatusOr<bool> ExpandDotAlgorithms(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_DOTS_H_
