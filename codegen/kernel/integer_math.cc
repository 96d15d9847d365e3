#include "codegen/kernel/integer_math.h"

#include <algorithm>
#include <cstdint>

#include "codegen/kernel/kernel_builder.h"
#include "ir/status.h"

namespace hilo {
namespace {

bool HasSign(Value x) { return x.type().kind == Type::kSigned; }
int SpareBits(Value x, int bits) { return x.type().bits - bits; }

// The low `bits` of `x`, read as unsigned or as signed.
Value ZeroExtended(Value x, int bits) {
  const Value all = Bitcast(x, Type::Unsigned(x.type().bits));
  return SpareBits(x, bits) == 0 ? all : all & ((1 << bits) - 1);
}
Value SignExtended(Value x, int bits) {
  const Value all = Bitcast(x, Type::Signed(x.type().bits));
  const int spare = SpareBits(x, bits);
  return spare == 0 ? all : (all << spare) >> spare;
}

// Dividing by 0 or -1 can trap. The code divides by 1 instead, and then selects the right answer.
Value SafeDivisor(Value y) {
  return Select(HasSign(y) ? Equal(y, 0) | Equal(y, -1) : Equal(y, 0), 1, y);
}

// No CPU divides vectors of integers, but a float with bits to spare gives the exact quotient. A
// constant divisor is better left to LLVM, which multiplies.
Value SafeQuotient(Value x, Value y) {
  const Value divisor = SafeDivisor(y);
  const bool by_floats = std::max(x.lanes(), y.lanes()) > 1 && x.type().bits <= 32 &&
                         !KnownNumber(y) && !x.builder().target().is_gpu();
  if (!by_floats) return x / divisor;
  const Type real = Type::Float(x.type().bits == 32 ? 64 : 32);
  return Convert(Convert(x, real) / Convert(divisor, real), x.type());
}

Value Divide(Value x, Value y) {
  const Value quotient = SafeQuotient(x, y);
  return Select(Equal(y, 0), -1, HasSign(y) ? Select(Equal(y, -1), -x, quotient) : quotient);
}

Value Remainder(Value x, Value y) {
  return Select(Equal(y, 0), x, x - SafeQuotient(x, y) * SafeDivisor(y));
}

// The amount is unsigned, and from the width on all bits are shifted out.
Value Shift(Opcode opcode, int bits, Value x, Value y) {
  const Value amount = ZeroExtended(y, bits);
  if (opcode == Opcode::kShiftRightArithmetic) {
    const Value extended = SignExtended(x, bits);
    return Bitcast(extended >> Bitcast(Min(amount, bits - 1), extended.type()), x.type());
  }
  const Value defined = amount & (bits - 1);
  const Value source = ZeroExtended(x, bits);
  const Value shifted = opcode == Opcode::kShiftLeft ? source << defined : source >> defined;
  return Bitcast(Select(amount < bits, shifted, 0), x.type());
}

// Multiplies the 32-bit halves, since no vector unit gives a product of 128 bits.
Value MultiplyHigh64(Value x, Value y) {
  constexpr uint32_t kLow = 0xffffffff;
  const Value a = ZeroExtended(x, 64);
  const Value b = ZeroExtended(y, 64);
  const Value first = (a >> 32) * (b & kLow) + (((a & kLow) * (b & kLow)) >> 32);
  const Value second = (a & kLow) * (b >> 32) + (first & kLow);
  const Value high = Bitcast((a >> 32) * (b >> 32) + (first >> 32) + (second >> 32), x.type());
  return HasSign(x) ? high - ((x >> 63) & y) - ((y >> 63) & x) : high;
}

Value MultiplyHigh(int bits, Value x, Value y) {
  if (bits == 64) return MultiplyHigh64(x, y);
  Type wide = x.type();
  wide.bits *= 2;
  return Convert((Convert(x, wide) * Convert(y, wide)) >> bits, x.type());
}

// Exponentiation by squaring. A negative exponent gives the integer part of the true power, or 0
// for a base of 0.
Value Power(int bits, Value x, Value y) {
  KernelBuilder& b = x.builder();
  const int lanes = std::max(x.lanes(), y.lanes());
  const Value one = Splat(b.Integer(x.type().scalar(), 1), lanes);
  const Value exponent = ZeroExtended(HasSign(y) ? Select(y < 0, y & 1, y) : y, bits);
  const Value power = b.While(
      {one, Splat(x, lanes), exponent}, [](ValueSpan v) { return AnyLane(NotEqual(v[2], 0)); },
      [](ValueSpan v) {
        return Values{Select(NotEqual(v[2] & 1, 0), v[0] * v[1], v[0]), v[1] * v[1], v[2] >> 1};
      })[0];
  return HasSign(y) ? Select((y < 0) & NotEqual(x, 1) & NotEqual(x, -1), 0, power) : power;
}

}  // namespace

Value EmitInteger(Opcode opcode, int bits, Value x) {
  switch (opcode) {
    case Opcode::kNegate: return -x;
    case Opcode::kNot: return ~x;
    case Opcode::kAbs: return Abs(x);
    case Opcode::kSign: return Min(HasSign(x) ? Max(x, -1) : x, 1);
    case Opcode::kClz:
      return Bitcast(CountLeadingZeros(ZeroExtended(x, bits)) - SpareBits(x, bits), x.type());
    case Opcode::kPopulationCount: return Bitcast(PopulationCount(ZeroExtended(x, bits)), x.type());
    default: HILO_UNREACHABLE(Name(opcode), " of an integer");
  }
}

Value EmitInteger(Opcode opcode, int bits, Value x, Value y) {
  switch (opcode) {
    case Opcode::kAdd: return x + y;
    case Opcode::kSubtract: return x - y;
    case Opcode::kMultiply: return x * y;
    case Opcode::kDivide: return Divide(x, y);
    case Opcode::kRemainder: return Remainder(x, y);
    case Opcode::kMulhi: return MultiplyHigh(bits, x, y);
    case Opcode::kPower: return Power(bits, x, y);
    case Opcode::kMaximum: return Max(x, y);
    case Opcode::kMinimum: return Min(x, y);
    case Opcode::kAnd: return x & y;
    case Opcode::kOr: return x | y;
    case Opcode::kXor: return x ^ y;
    case Opcode::kShiftLeft:
    case Opcode::kShiftRightArithmetic:
    case Opcode::kShiftRightLogical: return Shift(opcode, bits, x, y);
    default: HILO_UNREACHABLE(Name(opcode), " of integers");
  }
}

}  // namespace hilo
