#include "codegen/kernel/narrow_float.h"

#include <cmath>
#include <cstdint>
#include <limits>

#include "codegen/kernel/kernel_builder.h"
#include "codegen/targets/gpu_builtins.h"

namespace hilo {
namespace {

using enum FloatFormat::Specials;

constexpr Type kF16 = Type::Float(16);
constexpr Type kF32 = Type::Float(32);
constexpr Type kF64 = Type::Float(64);
constexpr Type kU8 = Type::Unsigned(8);
constexpr Type kU16 = Type::Unsigned(16);
constexpr Type kU32 = Type::Unsigned(32);

constexpr int kF32MantissaBits = 23;
constexpr int kF32Bias = 127;
constexpr uint32_t kF32ExponentMask = 0x7f800000;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// What the formulas for f8 and f4 need to know, in terms of f32.
struct SmallFormat : FloatFormat {
  explicit SmallFormat(ElementType type)
      : FloatFormat(FormatOf(type)),
        largest(LargestFinite(type)),
        largest_code(EncodeFloat(type, largest)),
        nan_code(EncodeFloat(type, kNan)) {}

  int sign_position = exponent_bits + mantissa_bits;
  uint32_t sign_bit = 1u << sign_position;
  int dropped_bits = kF32MantissaBits - mantissa_bits;
  int bias_difference = kF32Bias - bias;
  double smallest_normal = std::ldexp(1.0, 1 - bias);
  double largest;
  uint64_t largest_code;
  uint64_t nan_code;
};

// A normal code moves into the fields of an f32, with the exponent's bias changed. For f8e4m3fn:
//
//   s eeee mmm   ->   s (eeee + 120) mmm00000000000000000000
//
// A denormal code counts the format's smallest denormals, so it is converted as an integer.
Value DecodeSmall(const SmallFormat& f, Value byte) {
  const Value code = Convert(byte, kU32);
  const Value magnitude = code & (f.sign_bit - 1);
  const Value normal =
      Bitcast((magnitude << f.dropped_bits) + (f.bias_difference << kF32MantissaBits), kF32);
  const Value denormal = Convert(Bitcast(magnitude, Type::Signed(32)), kF32) *
                         std::ldexp(f.smallest_normal, -f.mantissa_bits);
  Value x = Select(magnitude < (1 << f.mantissa_bits), denormal, normal);
  if (f.specials == kIeee || f.specials == kTopIsNan) {
    x = Select(magnitude > f.largest_code, kNan, x);
  }
  if (f.specials == kIeee) x = Select(Equal(magnitude, f.largest_code + 1), kInfinity, x);
  if (f.specials == kNegativeZeroIsNan) x = Select(Equal(code, f.sign_bit), kNan, x);
  return CopySign(x, Bitcast(code << (31 - f.sign_position), kF32));
}

// The inverse, for an `x` that the format has.
Value EncodeSmall(const SmallFormat& f, Value x) {
  const Value a = Abs(x);
  const Value normal =
      (Bitcast(a, kU32) >> f.dropped_bits) - (f.bias_difference << f.mantissa_bits);
  // This sum counts in the format's smallest denormals, and its low byte is that count.
  const Value denormal = Bitcast(a + std::ldexp(f.smallest_normal, f.dropped_bits), kU32);
  Value code = Select(a < f.smallest_normal, denormal, normal);
  if (f.has_infinity()) code = Select(a > f.largest, f.largest_code + 1, code);
  if (f.has_nan()) code = Select(IsNan(x), f.nan_code, code);
  return Convert(code | ((Bitcast(x, kU32) >> (31 - f.sign_position)) & f.sign_bit), kU8);
}

// To nearest even. What an overflow gives depends on the special values that the format has.
Value RoundSmall(const SmallFormat& f, Value x) {
  const Value a = Min(f.specials == kNone ? f.largest : 2 * f.largest, Abs(x));
  // Adding a number whose last place is the format's makes the hardware round there.
  const Value binade = Max(Bitcast(Bitcast(a, kU32) & kF32ExponentMask, kF32), f.smallest_normal);
  const Value shifter = binade * std::ldexp(1.0, f.dropped_bits);
  const Value rounded = (a + shifter) - shifter;
  if (f.specials == kNone) {
    const Value is_nan = IsNan(x);
    return CopySign(Select(is_nan, 0.0, rounded), Select(is_nan, -x, x));
  }
  if (f.specials == kNegativeZeroIsNan) {
    return Select(rounded <= f.largest, CopySign(rounded, x) + 0.0, -kNan);
  }
  if (f.specials == kTopIsNan) return CopySign(Select(rounded <= f.largest, rounded, kNan), x);
  return CopySign(Select(rounded > f.largest, kInfinity, rounded), x);
}

// f8e8m0fnu is the exponent field of an f32, except that code 0 is a denormal and 255 is NaN.
Value DecodePowerOfTwo(Value byte) {
  const Value code = Convert(byte, kU32);
  const Value is_extreme = Equal(code, 0) | Equal(code, 0xff);
  const Value bits = code << kF32MantissaBits;
  return Bitcast(Select(is_extreme, bits | (1 << (kF32MantissaBits - 1)), bits), kF32);
}

Value RoundPowerOfTwo(Value x) {
  constexpr uint32_t kHalf = 1 << (kF32MantissaBits - 1);  // Also the bits of the least value.
  const Value bits = Bitcast(x, kU32);
  const Value rounded =
      Bitcast(Select(bits <= kHalf, kHalf, (bits + kHalf) & kF32ExponentMask), kF32);
  const Value in_range = (bits - 1 < kF32ExponentMask - kHalf - 1);
  return Select(in_range, rounded, kNan);
}

// Adds just under half of the last place that stays, or exactly half if that place is odd, and cuts
// off the low 16 bits. That rounds ties to even. A NaN survives only if those bits are zero.
Value RoundBF16Bits(Value x) {
  const Value bits = Bitcast(x, kU32);
  // With mask registers, a test and a masked add take the place of three operations.
  const bool has_masks = x.type().is_vector() && x.builder().target().has_lane_masks;
  const Value half = has_masks ? Select(NotEqual(bits & 0x10000, 0), 0x8000, Like(bits, 0x7fff))
                               : ((bits >> 16) & 1) + 0x7fff;
  return Bitcast((bits + half) & 0xffff0000, kF32);
}

// One instruction on most GPUs. The sign of a NaN is not kept.
Value RoundBF16OnGpu(Value x) {
  Value rounded = x;
  for (int lane = 0; lane < x.lanes(); ++lane) {
    const Value one = x.builder().CallMathLibrary(kRoundToBF16, {ExtractLane(x, lane)});
    rounded = InsertLane(rounded, lane, one);
  }
  return rounded;
}

// Rounds to odd: drops the `count` low bits, and sets the bit above them if any was set. A later
// rounding to nearest, at least two bits further up, then gives what one rounding would.
Value MakeSticky(Value x, int count) {
  const int64_t low = (int64_t{1} << count) - 1;
  return (x | ((x & low) + low)) & ~low;
}

// Converts to a float of `bits` that has `precision` bits, rounding to odd where it cannot be
// exact.
Value IntegerToOddFloat(Value x, int bits, int precision) {
  const int64_t limit = int64_t{1} << precision;
  Value is_large = x > limit;
  if (x.type().kind == Type::kSigned) is_large = is_large | (x < -limit);
  return Convert(Select(is_large, MakeSticky(x, x.type().bits - precision), x), Type::Float(bits));
}

Value F64ToOddF32(Value x) {
  const Value nearest = Convert(x, kF32);
  const Value back = Convert(nearest, kF64);
  const Value bits = Bitcast(nearest, kU32);
  const Value truncated = Select(Abs(back) > Abs(x), bits - 1, bits);
  return Bitcast(Select(NotEqual(back, x), truncated | 1, truncated), kF32);
}

}  // namespace

bool IsNarrowFloat(ElementType type) { return IsFloat(type) && BitWidth(type) < 32; }

Value DecodeNarrowFloat(ElementType type, Value code) {
  if (type == ElementType::kBF16) return Bitcast(Convert(code, kU32) << 16, kF32);
  if (type == ElementType::kF16) return Convert(Bitcast(code, kF16), kF32);
  if (FormatOf(type).specials == kPowerOfTwo) return DecodePowerOfTwo(code);
  return DecodeSmall(SmallFormat(type), code);
}

Value EncodeNarrowFloat(ElementType type, Value x) {
  if (type == ElementType::kBF16) return Convert(Bitcast(x, kU32) >> 16, kU16);
  if (type == ElementType::kF16) return Bitcast(Convert(x, kF16), kU16);
  if (FormatOf(type).specials == kPowerOfTwo) {
    return Convert(Bitcast(x, kU32) >> kF32MantissaBits, kU8);
  }
  return EncodeSmall(SmallFormat(type), x);
}

Value RoundToNarrowFloat(ElementType type, Value x) {
  if (type == ElementType::kBF16) {
    if (x.builder().target().is_gpu() && !KnownNumber(x)) return CopySign(RoundBF16OnGpu(x), x);
    const Value quiet = Bitcast((Bitcast(x, kU32) & 0xffff0000) | 0x00400000, kF32);
    return Select(IsNan(x), quiet, RoundBF16Bits(x));
  }
  if (type == ElementType::kF16) return Convert(Convert(x, kF16), kF32);
  if (FormatOf(type).specials == kPowerOfTwo) return RoundPowerOfTwo(x);
  return RoundSmall(SmallFormat(type), x);
}

Value RoundArithmeticToNarrowFloat(ElementType type, Value x) {
  if (type != ElementType::kBF16) return RoundToNarrowFloat(type, x);
  // A CPU passes an operand's NaN on or makes one with no payload, so the low bits are zero.
  return x.builder().target().is_gpu() ? RoundBF16OnGpu(x) : RoundBF16Bits(x);
}

Value ToF32WithoutDoubleRounding(ElementType type, Value x) {
  const int bits = x.type().bits;
  if (x.type().is_float()) return bits == 64 ? F64ToOddF32(x) : x;
  // An integer that f32 does not hold exactly overflows all types of a smaller range.
  if (bits <= 16 || FormatOf(type).exponent_bits < 8) return Convert(x, kF32);
  return bits == 32 ? IntegerToOddFloat(x, 32, 24) : F64ToOddF32(IntegerToOddFloat(x, 64, 53));
}

}  // namespace hilo
