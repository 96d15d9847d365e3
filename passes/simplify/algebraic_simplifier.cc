#include "passes/simplify/algebraic_simplifier.h"

#include <algorithm>

#include "passes/simplify/rules.h"
#include "passes/simplify/tuple_simplifier.h"

namespace hilo {
namespace rules {
namespace {

// Each user of a concatenate looks at all of its operands, so this keeps the pass linear.
constexpr int64_t kMostParts = 256;

bool IsFullArray(const Shape& shape) { return shape.element_count() > 0 && shape.is_static(); }

// Whether the operands from `first` to before `last` are full arrays of `type`.
bool OperandsAre(const Instruction& instruction, ElementType type, int64_t first, int64_t last) {
  return std::ranges::all_of(instruction.operands().subspan(first, last - first), [&](auto* x) {
    return x->shape().type() == type && IsFullArray(x->shape());
  });
}

bool IsPlainElementwise(const Instruction& instruction) {
  const int64_t count = instruction.operand_count();
  const ElementType result = instruction.shape().type();
  const ElementType source = instruction.operand(count - 1)->shape().type();
  for (const Instruction* operand : instruction.operands()) {
    if (operand->shape().rank() != instruction.shape().rank()) return false;
  }
  switch (instruction.opcode()) {
    case Opcode::kConvert:
    case Opcode::kIsFinite:
    case Opcode::kCompare: return OperandsAre(instruction, source, 0, count);
    case Opcode::kAbs:
    case Opcode::kReal:
    case Opcode::kImag: return ComponentType(source) == result;
    case Opcode::kComplex: return OperandsAre(instruction, ComponentType(result), 0, count);
    case Opcode::kSelect: return OperandsAre(instruction, result, 1, count);
    default: return OperandsAre(instruction, result, 0, count);
  }
}

}  // namespace

bool IsPlain(const Instruction& instruction) {
  const Shape& shape = instruction.shape();
  if (!IsFullArray(shape)) return shape.is_tuple();
  if (IsElementwise(instruction.opcode())) return IsPlainElementwise(instruction);
  switch (instruction.opcode()) {
    case Opcode::kBroadcast:
    case Opcode::kCopy:
    case Opcode::kDynamicSlice:
    case Opcode::kGather:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kSlice:
    case Opcode::kTranspose: return OperandsAre(instruction, shape.type(), 0, 1);
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kPad: return OperandsAre(instruction, shape.type(), 0, 2);
    case Opcode::kConcatenate:
      return instruction.operand_count() <= kMostParts &&
             OperandsAre(instruction, shape.type(), 0, instruction.operand_count());
    default: return true;
  }
}

namespace {

Instruction* SimplifyElementwise(Rewriter& r, const Instruction& elementwise) {
  if (Instruction* simpler = SimplifyArithmetic(r, elementwise)) return simpler;
  if (Instruction* smaller = SelectWithinUpdate(r, elementwise)) return smaller;
  if (Instruction* smaller = ComputeBeforeBroadcast(r, elementwise)) return smaller;
  return ComputeBeforeReshape(r, elementwise);
}

// copy(x) => x. Buffer assignment makes the copies that are needed.
Instruction* SimplifyCopy(Rewriter&, const Instruction& copy) { return copy.operand(0); }

using Rule = Instruction* (*)(Rewriter&, const Instruction&);

Rule RuleFor(Opcode opcode) {
  // clang-format off
  switch (opcode) {
    case Opcode::kBitcastConvert:     return SimplifyBitcastConvert;
    case Opcode::kBroadcast:          return SimplifyBroadcast;
    case Opcode::kConcatenate:        return SimplifyConcatenate;
    case Opcode::kConstant:           return SimplifyConstant;
    case Opcode::kCopy:               return SimplifyCopy;
    case Opcode::kDynamicSlice:       return SimplifyDynamicSlice;
    case Opcode::kDynamicUpdateSlice: return SimplifyDynamicUpdateSlice;
    case Opcode::kGather:             return SimplifyGather;
    case Opcode::kIota:               return SimplifyIota;
    case Opcode::kPad:                return SimplifyPad;
    case Opcode::kReduce:             return SimplifyReduce;
    case Opcode::kReshape:            return SimplifyReshape;
    case Opcode::kReverse:            return SimplifyReverse;
    case Opcode::kScatter:            return SimplifyScatter;
    case Opcode::kSlice:              return SimplifySlice;
    case Opcode::kSort:               return SimplifySort;
    case Opcode::kTranspose:          return SimplifyTranspose;
    default:                          return IsElementwise(opcode) ? SimplifyElementwise : nullptr;
  }
  // clang-format on
}

Instruction* Simplify(Rewriter& r, const Instruction& instruction) {
  const Rule rule = RuleFor(instruction.opcode());
  if (!rule) return SimplifyTuple(r, instruction);
  const auto is_plain = [](const Instruction* operand) { return IsPlain(*operand); };
  if (!IsPlain(instruction) || !std::ranges::all_of(instruction.operands(), is_plain)) {
    return nullptr;
  }
  return rule(r, instruction);
}

}  // namespace
}  // namespace rules

absl::StatusOr<bool> SimplifyAlgebra(Module& module) { return Rewrite(module, rules::Simplify); }

}  // namespace hilo
