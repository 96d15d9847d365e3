#include "passes/expand/result_accuracy.h"

#include "ir/attribute_support.h"
#include "passes/expand/expander.h"

namespace hilo {

absl::StatusOr<bool> ExpandResultAccuracy(Module& module) {
  return ExpandEach(module, NeedsWiderArithmetic, [](Builder& b, const Instruction& function) {
    const ElementType type = function.shape().type();
    const ElementType wide = IsComplex(type) ? ElementType::kC128 : ElementType::kF64;
    return b.Convert(b.Unary(function.opcode(), b.Convert(function.operand(0), wide)), type);
  });
}

}  // namespace hilo
