#include "codegen/kernel/elementwise.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "codegen/kernel/complex_math.h"
#include "codegen/kernel/integer_math.h"
#include "codegen/kernel/narrow_float.h"
#include "codegen/kernel/real_math.h"
#include "ir/status.h"

namespace hilo {
namespace {

using enum Opcode;
using Operands = absl::Span<const Element>;

constexpr ElementType kPred = ElementType::kPred;

Element Pred(Value x) { return {kPred, x}; }
Value Zero(Value like) { return Operand(0).As(like); }

// The bits of `x` in memory, and the way back.
Value Code(const Element& x) {
  const Value stored = ToMemory(x);
  return Bitcast(stored, Type::Unsigned(stored.type().bits));
}
Element FromCode(ElementType type, Value code) {
  return FromMemory(type, Bitcast(code, MemoryType(type)));
}

// Conversions.

// Truncates and saturates. A NaN gives 0.
Value FloatToInteger(Value x, ElementType type) {
  const int magnitude_bits = BitWidth(type) - IsSigned(type);
  const int precision = x.type().bits == 32 ? 24 : 53;
  const double limit = std::ldexp(1.0, magnitude_bits);
  // The largest integer below the limit that the float type has.
  const double highest = limit - std::ldexp(1.0, std::max(magnitude_bits - precision, 0));
  const Value clamped = Min(Max(x, IsSigned(type) ? -limit : 0.0), highest);
  Value result = Convert(clamped, RegisterType(type));
  if (magnitude_bits > precision) {
    result = Select(x > highest, ~uint64_t{0} >> (64 - magnitude_bits), result);
  }
  return IsSigned(type) ? Select(IsNan(x), 0, result) : result;
}

// Rounds away from zero if `random`, as a fraction of its range, is below the fraction of `x`.
Element StochasticConvert(const Element& x, const Element& random, ElementType type) {
  const Value whole = Trunc(x.real);
  const Value fraction = Max(Abs(x.real - whole), 0.0);  // Not NaN, even for an infinity.
  const Value threshold =
      Convert(fraction * std::ldexp(1.0, BitWidth(random.type)), random.real.type());
  const Value rounded = Select(random.real < threshold, whole + CopySign(1.0, x.real), whole);
  return {type, FloatToInteger(rounded, type)};
}

Element BitcastConvert(const Element& x, ElementType type) {
  if (x.type == type) return x;
  constexpr Type kU32 = Type::Unsigned(32);
  constexpr Type kU64 = Type::Unsigned(64);
  const auto widened = [&](Value half) { return Convert(Bitcast(half, kU32), kU64); };
  const Value code = IsComplex(x.type) ? widened(x.real) | (widened(x.imag) << 32) : Code(x);
  if (!IsComplex(type)) return FromCode(type, code);
  const auto component = [&](Value half) { return Bitcast(Convert(half, kU32), Type::Float(32)); };
  return {type, component(code), component(code >> 32)};
}

// Rounds the code of an IEEE format to fewer bits. What would be a denormal there becomes zero.
Value ReduceCode(Value code, const FloatFormat& f, int64_t exponent_bits, int64_t mantissa_bits) {
  const uint64_t sign_bit = uint64_t{1} << (f.exponent_bits + f.mantissa_bits);
  if (mantissa_bits < f.mantissa_bits) {
    const int64_t dropped = f.mantissa_bits - mantissa_bits;
    const int64_t last_place = int64_t{1} << dropped;
    code = (code + (last_place / 2 - 1) + ((code >> dropped) & 1)) & -last_place;
  }
  if (exponent_bits >= f.exponent_bits) return code;
  const int64_t bias = (int64_t{1} << (exponent_bits - 1)) - 1;
  const uint64_t infinity = sign_bit - (uint64_t{1} << f.mantissa_bits);
  const Value exponent = code & infinity;
  const Value sign = code & sign_bit;
  return Select(exponent <= ((f.bias - bias) << f.mantissa_bits), sign,
                Select(exponent > ((f.bias + bias) << f.mantissa_bits), sign | infinity, code));
}

Element ReducePrecision(const Element& x, int64_t exponent_bits, int64_t mantissa_bits) {
  const FloatFormat& format = FormatOf(x.type);
  if (!format.has_infinity()) {
    const Element wide = ReducePrecision({ElementType::kF32, x.real}, exponent_bits, mantissa_bits);
    return RoundTo(x.type, wide.real);
  }
  const Value code = Code(x);
  const Value reduced = ReduceCode(code, format, exponent_bits, mantissa_bits);
  return FromCode(x.type, Select(IsNan(x.real), code, reduced));
}

// Comparisons.

Value CompareValues(Direction direction, Value x, Value y) {
  switch (direction) {
    case Direction::kEq: return Equal(x, y);
    case Direction::kNe: return NotEqual(x, y);
    case Direction::kLt: return x < y;
    case Direction::kLe: return x <= y;
    case Direction::kGt: return x > y;
    case Direction::kGe: return x >= y;
  }
  HILO_UNREACHABLE("direction");
}

// Complex numbers are ordered by their real parts first.
Value Compare(Direction direction, const Element& x, const Element& y) {
  if (x.type == kPred) return CompareValues(direction, ToMemory(x), ToMemory(y));
  if (!IsComplex(x.type)) return CompareValues(direction, x.real, y.real);
  return Select(Equal(x.real, y.real), CompareValues(direction, x.imag, y.imag),
                CompareValues(direction, x.real, y.real));
}

Value CompareAsAsked(const Instruction& compare, const Element& x, const Element& y) {
  const Direction direction = compare.Get(attr::kDirection);
  if (IsFloat(x.type) && compare.Get(attr::kComparisonType) == "TOTALORDER") {
    return CompareValues(direction, TotalOrderKey(x), TotalOrderKey(y));
  }
  return Compare(direction, x, y);
}

// Arithmetic, by the kind of type.

// x * y + z, rounded once. A narrow type's product is exact in a wider one. There an inexact sum
// goes to its odd neighbour, so that the last rounding meets no false tie.
Element FusedMultiplyAdd(Operands operands) {
  const ElementType type = operands[0].type;
  if (!IsNarrowFloat(type))
    return {type, Fma(operands[0].real, operands[1].real, operands[2].real)};
  const ElementType wide = FormatOf(type).exponent_bits < 8 ? ElementType::kF32 : ElementType::kF64;
  const auto widened = [&](int i) { return EmitConvert(operands[i], wide).real; };
  const Value product = widened(0) * widened(1);
  const Value addend = widened(2);
  const Value sum = product + addend;
  const Value added = sum - product;
  const Value lost = (product - (sum - added)) + (addend - added);  // NaN if the sum is not finite.
  const Value code = Bitcast(sum, Type::Unsigned(BitWidth(wide)));
  const Value odd = Select((lost < 0.0) ^ (sum < 0.0), code - 1, code) | 1;
  return EmitConvert({wide, Select(Abs(lost) > 0.0, Bitcast(odd, sum.type()), sum)}, type);
}

Value FloatFunction(Opcode opcode, Value x) {
  switch (opcode) {
    case kAbs: return Abs(x);
    case kNegate: return -x;
    case kSign: return Select(Abs(x) > 0.0, CopySign(1.0, x), x);
    case kCeil: return Ceil(x);
    case kFloor: return Floor(x);
    case kRoundNearestAfz: return RoundHalfAwayFromZero(x);
    case kRoundNearestEven: return RoundEven(x);
    case kSqrt: return Sqrt(x);
    case kRsqrt: return 1.0 / Sqrt(x);
    case kExp: return Exp(x);
    case kExp2: return Exp2(x);
    case kExpm1: return Expm1(x);
    case kLog: return Log(x);
    case kLog1p: return Log1p(x);
    case kLog2: return Log2(x);
    case kLogistic: return Logistic(x);
    case kTanh: return Tanh(x);
    case kErf: return Erf(x);
    case kSin: return Sin(x);
    case kCos: return Cos(x);
    case kTan: return Tan(x);
    case kAcos:
    case kAcosh:
    case kAsin:
    case kAsinh:
    case kAtanh:
    case kCbrt:
    case kCosh:
    case kSinh: return CallMath(Name(opcode), x);  // HLO's names for these are C's.
    default: HILO_UNREACHABLE(Name(opcode), " of a float");
  }
}

Value FloatFunction(Opcode opcode, Value x, Value y) {
  switch (opcode) {
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return x * y;
    case kDivide: return Quotient(x, y);
    case kMaximum: return Maximum(x, y);
    case kMinimum: return Minimum(x, y);
    case kPower: return Pow(x, y);
    case kRemainder: return Fmod(x, y);
    case kAtan2: return Atan2(x, y);
    default: HILO_UNREACHABLE(Name(opcode), " of floats");
  }
}

Element EmitFloat(Opcode opcode, Operands operands) {
  const ElementType type = operands[0].type;
  if (type == ElementType::kF8E8M0FNU) {  // It has no zero, so a result must not underflow to one.
    Elements wide;
    for (const Element& x : operands) wide.push_back(EmitConvert(x, ElementType::kF64));
    return EmitConvert(EmitFloat(opcode, wide), type);
  }
  Value result = operands.size() == 1 ? FloatFunction(opcode, operands[0].real)
                                      : FloatFunction(opcode, operands[0].real, operands[1].real);
  if (!IsNarrowFloat(type)) return {type, result};
  const FloatFormat& format = FormatOf(type);
  // A type with no NaN would show the sign of one, which differs between targets.
  if (!format.has_nan()) result = Select(IsNan(result), Abs(result), result);
  // These two change the sign bit and nothing else, even of a NaN.
  if ((opcode == kAbs || opcode == kNegate) && operands[0].code && format.has_infinity()) {
    const int64_t sign = int64_t{1} << (BitWidth(type) - 1);
    const Value code = operands[0].code;
    return {.type = type, .real = result, .code = opcode == kAbs ? code & (sign - 1) : code ^ sign};
  }
  switch (opcode) {
    case kAbs:
    case kMaximum:
    case kMinimum: return {type, result};
    case kNegate:
    case kSign:
    case kCeil:
    case kFloor:
    case kRoundNearestAfz:
    case kRoundNearestEven:
      // The smallest types may lack -0, negative numbers, or the integer above their largest value.
      return BitWidth(type) == 16 ? Element{type, result} : RoundTo(type, result);
    case kAdd:
    case kSubtract:
    case kMultiply:
    case kDivide: return {type, RoundArithmeticToNarrowFloat(type, result)};
    default: return RoundTo(type, result);
  }
}

Element EmitIntegers(Opcode opcode, Operands operands) {
  const ElementType type = operands[0].type;
  const Value x = operands[0].real;
  return RoundTo(type, operands.size() == 1
                           ? EmitInteger(opcode, BitWidth(type), x)
                           : EmitInteger(opcode, BitWidth(type), x, operands[1].real));
}

Element EmitPred(Opcode opcode, Operands operands) {
  const Value x = operands[0].real;
  switch (opcode) {
    case kNot: return Pred(~x);
    case kAnd:
    case kMinimum:
    case kMultiply: return Pred(x & operands[1].real);
    case kOr:
    case kMaximum:
    case kAdd: return Pred(x | operands[1].real);
    case kXor: return Pred(x ^ operands[1].real);
    default: break;
  }
  Elements bits;
  for (const Element& operand : operands) bits.push_back(EmitConvert(operand, ElementType::kU1));
  return EmitConvert(EmitIntegers(opcode, bits), kPred);
}

Element EmitComplexes(Opcode opcode, Operands operands) {
  const Element& z = operands[0];
  if (opcode == kAbs) return {ComponentType(z.type), Hypot(z.real, z.imag)};
  if (opcode == kExp2) {  // The exponential magnifies the exponent's error, so that is a c128.
    const Element w = EmitConvert(z, ElementType::kC128);
    const Element exponent = {w.type, w.real * std::numbers::ln2, w.imag * std::numbers::ln2};
    return EmitConvert(EmitComplexes(kExp, {exponent}), z.type);
  }
  if (opcode == kLog2) {
    const Element log = EmitComplexes(kLog, operands);
    return {z.type, log.real * std::numbers::log2e, log.imag * std::numbers::log2e};
  }
  if (opcode == kMaximum || opcode == kMinimum) {
    const Direction direction = opcode == kMaximum ? Direction::kGe : Direction::kLe;
    const auto has_nan = [](const Element& w) { return IsNan(w.real) | IsNan(w.imag); };
    const Value keeps_first =
        has_nan(z) | (Compare(direction, z, operands[1]) & ~has_nan(operands[1]));
    return SelectElement(keeps_first, z, operands[1]);
  }
  const ComplexValue result =
      operands.size() == 1
          ? EmitComplex(opcode, {z.real, z.imag})
          : EmitComplex(opcode, {z.real, z.imag}, {operands[1].real, operands[1].imag});
  return {z.type, result.real, result.imag};
}

// Both components get the same lanes, so that an emitter may treat them alike.
Element WithEqualLanes(const Element& z) { return SplatElement(z, z.lanes()); }

}  // namespace

Element EmitElementwise(const Instruction& instruction, Operands operands) {
  const Element& x = operands[0];
  const ElementType type = instruction.shape().type();
  switch (instruction.opcode()) {
    case kConvert: return EmitConvert(x, type);
    case kBitcastConvert: return BitcastConvert(x, type);
    case kStochasticConvert: return StochasticConvert(x, operands[1], type);
    case kCompare: return Pred(CompareAsAsked(instruction, x, operands[1]));
    case kReducePrecision:
      return ReducePrecision(x, instruction.Get(attr::kExponentBits),
                             instruction.Get(attr::kMantissaBits));
    // The abs, real or imag of a complex number may be declared in another precision.
    default: return EmitConvert(EmitElementwise(instruction.opcode(), operands), type);
  }
}

Element EmitElementwise(Opcode opcode, Operands operands) {
  const Element& x = operands[0];
  switch (opcode) {
    case kSelect: return SelectElement(x.real, operands[1], operands[2]);
    case kClamp:
      return EmitElementwise(kMinimum, {EmitElementwise(kMaximum, {x, operands[1]}), operands[2]});
    case kComplex: return WithEqualLanes({ComplexType(x.type), x.real, operands[1].real});
    case kReal: return IsComplex(x.type) ? Element{ComponentType(x.type), x.real} : x;
    case kImag:
      return IsComplex(x.type) ? Element{ComponentType(x.type), x.imag}
                               : RoundTo(x.type, Zero(x.real));
    case kFma: return FusedMultiplyAdd(operands);
    case kIsFinite: return Pred(IsFinite(x.real));
    default: break;
  }
  if (IsFloat(x.type)) return EmitFloat(opcode, operands);
  if (IsComplex(x.type)) return WithEqualLanes(EmitComplexes(opcode, operands));
  return x.type == kPred ? EmitPred(opcode, operands) : EmitIntegers(opcode, operands);
}

Element EmitConvert(const Element& x, ElementType type) {
  if (x.type == type) return x;
  if (type == kPred) {
    const Value is_nonzero = NotEqual(x.real, 0);
    return Pred(IsComplex(x.type) ? is_nonzero | NotEqual(x.imag, 0) : is_nonzero);
  }
  const Type target = RegisterType(type);
  if (IsComplex(type)) {
    const Value real = Convert(x.real, target);
    return WithEqualLanes({type, real, IsComplex(x.type) ? Convert(x.imag, target) : Zero(real)});
  }
  if (IsInteger(type) && x.real.type().is_float()) return {type, FloatToInteger(x.real, type)};
  if (!IsNarrowFloat(type)) return RoundTo(type, Convert(x.real, target));
  const Value wide = ToF32WithoutDoubleRounding(type, x.real);
  const bool is_exact = BitWidth(type) == 16 && BitWidth(x.type) <= 8 && !IsFloat(x.type);
  return is_exact ? Element{type, wide} : RoundTo(type, wide);
}

Value TotalOrderKey(const Element& x) {
  const Value code = Code(x);
  const uint64_t sign_bit = uint64_t{1} << (BitWidth(x.type) - 1);
  if (IsSigned(x.type)) return code ^ sign_bit;
  if (!IsFloat(x.type) || FormatOf(x.type).specials == FloatFormat::Specials::kPowerOfTwo) {
    return code;
  }
  // Negative numbers run backwards.
  const Value key =
      Select(NotEqual(code & sign_bit, 0), code ^ (2 * sign_bit - 1), code ^ sign_bit);
  const bool has_one_nan = FormatOf(x.type).specials == FloatFormat::Specials::kNegativeZeroIsNan;
  return has_one_nan ? Select(Equal(code, sign_bit), 0, Select(key < sign_bit, key + 1, key)) : key;
}

}  // namespace hilo
