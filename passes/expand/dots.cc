#include "passes/expand/dots.h"

#include <algorithm>
#include <string>

#include "passes/expand/expander.h"

namespace hilo {
namespace {

using enum ElementType;

Instruction* Scaled(Builder& b, Instruction* x, Instruction* scales, ElementType type) {
  Int64s blocks;  // Each dimension split in two: which block, and where in it.
  Int64s mapping;
  for (int64_t d = 0; d < x->shape().rank(); ++d) {
    const int64_t count = scales->shape().is_scalar() ? 1 : scales->shape().dimension(d);
    if (!scales->shape().is_scalar()) mapping.push_back(2 * d);
    blocks.insert(blocks.end(), {count, x->shape().dimension(d) / std::max<int64_t>(count, 1)});
  }
  Instruction* factors =
      b.Reshape(b.Broadcast(b.Convert(scales, type), blocks, mapping), x->shape().dimensions());
  return b.Multiply(b.Convert(x, type), factors);
}

Instruction* ExpandScaled(Builder& b, const Instruction& dot) {
  const ElementType type = dot.shape().type() == kF64 ? kF64 : kF32;
  return b.Make(Opcode::kDot, dot.shape(),
                {Scaled(b, dot.operand(0), dot.operand(2), type),
                 Scaled(b, dot.operand(1), dot.operand(3), type)},
                DotAttributes(dot));
}

Instruction* RoundedToTf32(Builder& b, Instruction* x) {
  constexpr int64_t kExponentBits = 8;
  constexpr int64_t kMantissaBits = 10;
  x = b.Convert(x, kF32);
  if (x->is(Opcode::kReducePrecision) && x->Get(attr::kMantissaBits) <= kMantissaBits &&
      x->Get(attr::kExponentBits) <= kExponentBits) {
    return x;
  }
  return b.Make(Opcode::kReducePrecision, {x},
                {{attr::kExponentBits, kExponentBits}, {attr::kMantissaBits, kMantissaBits}});
}

Instruction* RoundedFor(Builder& b, DotAlgorithm algorithm, Instruction* x) {
  const OperandRounding rounding = RoundingOf(algorithm);
  if (!IsFloat(x->shape().type()) || !rounding.type) return x;
  return rounding.is_tf32 ? RoundedToTf32(b, x) : b.Convert(x, *rounding.type);
}

Instruction* ExpandAlgorithm(Builder& b, const Instruction& dot) {
  const DotAlgorithm algorithm = dot.Get(attr::kAlgorithm);
  const Instructions operands = {RoundedFor(b, algorithm, dot.operand(0)),
                                 RoundedFor(b, algorithm, dot.operand(1))};
  if (operands == dot.operands()) return nullptr;
  return b.Make(dot.opcode(), dot.shape(), operands, dot.attributes());
}

}  // namespace

Attributes DotAttributes(const Instruction& dot) {
  Attributes attributes = dot.attributes();
  attributes.Erase(AttributeId::kLhsRaggedDims);
  attributes.Erase(AttributeId::kRhsGroupDims);
  return attributes;
}

absl::StatusOr<bool> ExpandScaledDots(Module& module) {
  return ExpandEach(module, Opcode::kScaledDot, ExpandScaled);
}

absl::StatusOr<bool> ExpandDotAlgorithms(Module& module) {
  const auto wanted = [](const Instruction& dot) {
    return (dot.is(Opcode::kDot) || dot.is(Opcode::kConvolution)) && dot.Has(attr::kAlgorithm);
  };
  return ExpandEach(module, wanted, ExpandAlgorithm);
}

}  // namespace hilo
