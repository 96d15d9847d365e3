#include "passes/simplify/source.h"

#include <utility>

#include "ir/computation.h"

namespace hilo {
namespace {

Source CarryOf(Source state, int64_t carry) {
  if (carry == kWholeState) return state;
  return state->is(Opcode::kTuple) ? state.operand(carry) : Source();
}

}  // namespace

Source::Source(const Instruction* value, const Instruction* fusion)
    : value_(value), fusion_(fusion) {
  while (LookThrough()) continue;
}

bool Source::LookThrough() {
  if (value_->is(Opcode::kCopy)) {
    value_ = value_->operand(0);
  } else if (fusion_ && value_->is(Opcode::kParameter)) {
    value_ = std::exchange(fusion_, nullptr)->operand(value_->parameter_number());
  } else if (!fusion_ && value_->is(Opcode::kFusion)) {
    fusion_ = value_;
    value_ = fusion_->called_computation()->root();
  } else if (!fusion_ && value_->is(Opcode::kGetTupleElement) &&
             value_->operand(0)->is(Opcode::kFusion) &&
             value_->operand(0)->called_computation()->root()->is(Opcode::kTuple)) {
    fusion_ = value_->operand(0);
    value_ = fusion_->called_computation()->root()->operand(value_->tuple_index());
  } else {
    return false;
  }
  return true;
}

std::optional<WideInteger> IntegerConstant(Source value) {
  if (!value || !value->is(Opcode::kConstant) || !value->shape().is_scalar() ||
      value->literal().is_elided()) {
    return std::nullopt;
  }
  const ElementType type = value->shape().type();
  if (IsSigned(type)) return value->literal().GetInteger(0);
  if (IsUnsigned(type) || type == ElementType::kPred) return value->literal().GetBits(0);
  return std::nullopt;
}

bool Fits(WideInteger value, ElementType integer_type) {
  const WideInteger size = WideInteger(1) << BitWidth(integer_type);
  if (IsSigned(integer_type)) return value >= -size / 2 && value < size / 2;
  return value >= 0 && value < size;
}

std::optional<int64_t> CarryRead(Source value) {
  if (value->is(Opcode::kParameter)) return kWholeState;
  if (value->is(Opcode::kGetTupleElement) && value.operand(0)->is(Opcode::kParameter)) {
    return value->tuple_index();
  }
  return std::nullopt;
}

Source FirstValue(const Instruction& loop, int64_t carry) {
  return CarryOf(Source(loop.operand(0)), carry);
}

Source NextValue(const Instruction& loop, int64_t carry) {
  return CarryOf(Source(loop.while_body()->root()), carry);
}

std::optional<WideInteger> InvariantInteger(const Instruction& loop, Source value) {
  const std::optional<int64_t> carry = CarryRead(value);
  if (!carry) return IntegerConstant(value);
  const Source next = NextValue(loop, *carry);
  if (!next || CarryRead(next) != carry) return std::nullopt;
  return IntegerConstant(FirstValue(loop, *carry));
}

std::optional<WideInteger> Increment(const Instruction& loop, int64_t carry) {
  const Source next = NextValue(loop, carry);
  if (!next || !(next->is(Opcode::kAdd) || next->is(Opcode::kSubtract))) return std::nullopt;
  if (CarryRead(next.operand(0)) == carry) {
    const std::optional<WideInteger> step = InvariantInteger(loop, next.operand(1));
    return step && next->is(Opcode::kSubtract) ? -*step : step;
  }
  if (next->is(Opcode::kAdd) && CarryRead(next.operand(1)) == carry) {
    return InvariantInteger(loop, next.operand(0));
  }
  return std::nullopt;
}

}  // namespace hilo
