// Identities of elementwise operations.
#include <cmath>
#include <limits>

#include "passes/pattern.h"
#include "passes/simplify/rules.h"

namespace hilo::rules {
namespace {

using pattern::Any;
using pattern::AnySplat;
using pattern::Bind;
using pattern::Matches;
using pattern::OneUse;
using pattern::Op;
using pattern::Splat;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The other float formats lack a sign, a -0 or an infinity, and with them some identities.
bool IsIeee(ElementType type) { return IsFloat(type) && FormatOf(type).has_infinity(); }

bool IsAllOnes(const Instruction* value) {
  const Literal* literal = SplatValue(*value);
  return literal && literal->GetBits(0) == ~uint64_t{0} >> (64 - BitWidth(value->shape().type()));
}

// x op identity => x, on either side if op commutes.
Instruction* DropIdentity(const Instruction& op, double identity) {
  Instruction* x;
  return Matches(op, Op(op.opcode(), Any(x), Splat(identity))) ? x : nullptr;
}

// op(op(x)) => x
Instruction* DropInvolution(const Instruction& op) {
  return op.operand(0)->is(op.opcode()) ? op.operand(0)->operand(0) : nullptr;
}

// op(x, x) => x
Instruction* DropIdempotent(const Instruction& op) {
  return op.operand(0) == op.operand(1) ? op.operand(0) : nullptr;
}

// x & 0 => 0, x & ~0 => x, x | 0 => x, x | ~0 => ~0
Instruction* SimplifyAndOr(const Instruction& op) {
  Instruction* x;
  Instruction* mask;
  const bool is_and = op.is(Opcode::kAnd);
  if (Matches(op, Op(op.opcode(), Any(x), Bind(mask, Splat(0))))) return is_and ? mask : x;
  if (Matches(op, Op(op.opcode(), Any(x), Bind(mask, IsAllOnes)))) return is_and ? x : mask;
  return DropIdempotent(op);
}

// (x + a) + b => x + (a + b), for constants. Integers only: they wrap, but never round.
Instruction* MergeAddends(Rewriter& r, const Instruction& add) {
  Instruction* x;
  const Literal* a;
  const Literal* b;
  if (!Matches(add, Op(Opcode::kAdd, OneUse(Op(Opcode::kAdd, Any(x), AnySplat(a))), AnySplat(b)))) {
    return nullptr;
  }
  return r->Add(x, r->Integer(add.shape().type(), a->GetBits(0) + b->GetBits(0)));
}

// x << 0 => x. A logical shift by the width or more gives 0.
Instruction* SimplifyShift(Rewriter& r, const Instruction& shift) {
  const Literal* amount = SplatValue(*shift.operand(1));
  if (!amount) return nullptr;
  if (amount->GetBits(0) == 0) return shift.operand(0);
  const bool clears = !shift.is(Opcode::kShiftRightArithmetic) &&
                      amount->GetBits(0) >= BitWidth(shift.shape().type());
  return clears ? r->Zeros(shift.shape()) : nullptr;
}

Instruction* SimplifyInteger(Rewriter& r, const Instruction& op) {
  Instruction* zero;
  switch (op.opcode()) {
    case Opcode::kAdd:
      if (Instruction* x = DropIdentity(op, 0)) return x;
      return MergeAddends(r, op);
    case Opcode::kSubtract:
    case Opcode::kXor:
      return op.operand(0) == op.operand(1) ? r->Zeros(op.shape()) : DropIdentity(op, 0);
    case Opcode::kMultiply:
      if (Matches(op, Op(Opcode::kMultiply, Any(), Bind(zero, Splat(0))))) return zero;
      return DropIdentity(op, 1);
    case Opcode::kDivide: return DropIdentity(op, 1);
    case Opcode::kAnd:
    case Opcode::kOr: return SimplifyAndOr(op);
    case Opcode::kMaximum:
    case Opcode::kMinimum: return DropIdempotent(op);
    case Opcode::kNegate:
    case Opcode::kNot: return DropInvolution(op);
    case Opcode::kShiftLeft:
    case Opcode::kShiftRightArithmetic:
    case Opcode::kShiftRightLogical: return SimplifyShift(r, op);
    default: return nullptr;
  }
}

Instruction* SimplifyPredicate(const Instruction& op) {
  if (op.is(Opcode::kAnd) || op.is(Opcode::kOr)) return SimplifyAndOr(op);
  if (op.is(Opcode::kXor)) return DropIdentity(op, 0);
  return op.is(Opcode::kNot) ? DropInvolution(op) : nullptr;
}

// x / 2^k => x * 2^-k. Both round the same real number, if 2^-k is one of the type's. It must be
// normal too, or --fast_math would flush it.
Instruction* SimplifyDivide(Rewriter& r, const Instruction& divide) {
  const Literal* divisor = SplatValue(*divide.operand(1));
  int exponent;
  if (!divisor || std::abs(std::frexp(divisor->GetDouble(0), &exponent)) != 0.5) return nullptr;
  const ElementType type = divide.shape().type();
  if (std::abs(exponent - 1) >= FormatOf(type).bias) return nullptr;
  return r->Multiply(divide.operand(0), r->Scalar(type, 1 / divisor->GetDouble(0)));
}

// x^1 => x, and x^2 => x * x, which is the power correctly rounded.
Instruction* SimplifyPower(Rewriter& r, const Instruction& power) {
  Instruction* x = power.operand(0);
  return IsSplatOf(*power.operand(1), 2) ? r->Multiply(x, x) : DropIdentity(power, 1);
}

// ||x|| => |x|, and |-x| => |x|
Instruction* SimplifyAbs(Rewriter& r, const Instruction& abs) {
  Instruction* inner = abs.operand(0);
  if (inner->is(Opcode::kAbs)) return inner;
  return inner->is(Opcode::kNegate) ? r->Unary(Opcode::kAbs, inner->operand(0)) : nullptr;
}

Instruction* SimplifyFloat(Rewriter& r, const Instruction& op) {
  switch (op.opcode()) {
    case Opcode::kAdd: return DropIdentity(op, -0.0);  // Not +0, since -0 + +0 is +0.
    case Opcode::kSubtract: return DropIdentity(op, 0.0);
    case Opcode::kMultiply: return DropIdentity(op, 1);
    case Opcode::kDivide: return SimplifyDivide(r, op);
    case Opcode::kPower: return SimplifyPower(r, op);
    case Opcode::kMaximum:
    case Opcode::kMinimum:
      if (Instruction* x = DropIdempotent(op)) return x;
      return DropIdentity(op, op.is(Opcode::kMaximum) ? -kInfinity : kInfinity);
    case Opcode::kNegate: return DropInvolution(op);
    case Opcode::kAbs: return SimplifyAbs(r, op);
    default: return nullptr;
  }
}

// Whether a convert gives every value exactly, in a type that then converts by the same rules. So
// not from an integer to a float: the one wraps where the other saturates.
bool OnlyWidens(ElementType from, ElementType to) {
  if (from == ElementType::kPred) return (IsInteger(to) && BitWidth(to) > 1) || IsIeee(to);
  if (IsInteger(from) && IsInteger(to)) {
    return BitWidth(to) > BitWidth(from) && (IsSigned(to) || IsUnsigned(from));
  }
  return IsIeee(from) && IsIeee(to) && FormatOf(to).exponent_bits >= FormatOf(from).exponent_bits &&
         FormatOf(to).mantissa_bits >= FormatOf(from).mantissa_bits;
}

// convert(widen(x)) => convert(x). A round trip through a narrower type rounds, and stays.
Instruction* SimplifyConvert(Rewriter& r, const Instruction& convert) {
  Instruction* inner = convert.operand(0);
  if (inner->shape().type() == convert.shape().type()) return inner;
  if (!inner->is(Opcode::kConvert) ||
      !OnlyWidens(inner->operand(0)->shape().type(), inner->shape().type())) {
    return nullptr;
  }
  return r->Convert(inner->operand(0), convert.shape().type());
}

// select(true, a, b) => a, select(p, a, a) => a, and select(!p, a, b) => select(p, b, a)
Instruction* SimplifySelect(Rewriter& r, const Instruction& select) {
  const Instruction* predicate = select.operand(0);
  if (const Literal* known = SplatValue(*predicate))
    return select.operand(known->GetBits(0) ? 1 : 2);
  if (select.operand(1) == select.operand(2)) return select.operand(1);
  if (!predicate->is(Opcode::kNot)) return nullptr;
  return r->Select(predicate->operand(0), select.operand(2), select.operand(1));
}

// x == x => true, and so on. Integers only: a NaN differs from itself.
Instruction* SimplifyCompare(Rewriter& r, const Instruction& compare) {
  if (compare.operand(0) != compare.operand(1) || !IsInteger(compare.operand(0)->shape().type())) {
    return nullptr;
  }
  const Direction direction = compare.Get(attr::kDirection);
  return r->Splat(compare.shape(), direction == Direction::kEq || direction == Direction::kLe ||
                                       direction == Direction::kGe);
}

// real(complex(a, b)) => a, and imag(complex(a, b)) => b
Instruction* SimplifyPart(const Instruction& part) {
  const Instruction* whole = part.operand(0);
  return whole->is(Opcode::kComplex) ? whole->operand(part.is(Opcode::kReal) ? 0 : 1) : nullptr;
}

}  // namespace

Instruction* SimplifyArithmetic(Rewriter& r, const Instruction& elementwise) {
  if (elementwise.is(Opcode::kConvert)) return SimplifyConvert(r, elementwise);
  if (elementwise.is(Opcode::kSelect)) return SimplifySelect(r, elementwise);
  if (elementwise.is(Opcode::kCompare)) return SimplifyCompare(r, elementwise);
  if (elementwise.is(Opcode::kReal) || elementwise.is(Opcode::kImag)) {
    return SimplifyPart(elementwise);
  }
  // Complex numbers have no identities: (inf + 0i) * 1 has a NaN in it.
  const ElementType type = elementwise.operand(0)->shape().type();
  if (type == ElementType::kPred) return SimplifyPredicate(elementwise);
  if (IsInteger(type)) return SimplifyInteger(r, elementwise);
  return IsIeee(type) ? SimplifyFloat(r, elementwise) : nullptr;
}

// bitcast-convert(bitcast-convert(x)) => bitcast-convert(x), among types of one width. Not through
// pred, which keeps one bit of its byte.
Instruction* SimplifyBitcastConvert(Rewriter& r, const Instruction& bitcast) {
  Instruction* inner = bitcast.operand(0);
  if (inner->shape() == bitcast.shape()) return inner;
  if (!inner->is(Opcode::kBitcastConvert)) return nullptr;
  Instruction* x = inner->operand(0);
  const Int64s& sizes = bitcast.shape().dimensions();
  if (inner->shape().type() == ElementType::kPred || inner->shape().dimensions() != sizes ||
      x->shape().dimensions() != sizes) {
    return nullptr;
  }
  return r->BitcastConvert(x, bitcast.shape().type());
}

}  // namespace hilo::rules
