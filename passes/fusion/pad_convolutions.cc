#include "passes/fusion/pad_convolutions.h"

#include <utility>

#include "ir/builder.h"
#include "ir/fusion.h"
#include "ir/index_map.h"

namespace hilo {

namespace {

bool PadInput(Instruction& convolution) {
  Instruction* input = convolution.operand(0);
  Window window = convolution.Get(attr::kWindow);
  Padding padding(input->shape().rank());
  Int64s sizes = input->shape().dimensions();
  for (size_t i = 0; i < window.size(); ++i) {
    const int64_t d = convolution.Get(attr::kDimLabels).input_spatial[i];
    padding[d] = {.low = std::exchange(window[i].padding_low, 0),
                  .high = std::exchange(window[i].padding_high, 0),
                  .interior = std::exchange(window[i].base_dilation, 1) - 1};
    sizes[d] += padding[d].low + padding[d].high + (sizes[d] - 1) * padding[d].interior;
  }
  if (padding == Padding(padding.size())) return false;
  // Strides may step over nearly all of the padding.
  if (Product(sizes) > Product({convolution.shape().element_count(), StepCount(convolution)})) {
    return false;
  }
  Builder b(convolution);
  convolution.SetOperand(0, b.Pad(input, b.Scalar(input->shape().type(), 0), std::move(padding)));
  convolution.Set(attr::kWindow, std::move(window));
  return true;
}

}  // namespace

absl::StatusOr<bool> PadConvolutions(Module& module) {
  bool changed = false;
  for (const Computation* computation : module.PostOrder()) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (instruction->is(Opcode::kConvolution) &&
          KindOf(*instruction) == FusionKind::kContraction) {
        changed |= PadInput(*instruction);
      }
    }
  }
  return changed;
}

}  // namespace hilo
