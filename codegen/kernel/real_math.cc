#include "codegen/kernel/real_math.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <optional>
#include <span>
#include <utility>

#include "codegen/kernel/kernel_builder.h"

namespace hilo {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Coefficients, lowest first, from fit_polynomials.py.
// (e^r - 1 - r) / r^2, for |r| <= ln(2) / 2.
constexpr double kExpm1F32[] = {0.49999997, 0.16666545, 0.0416674726, 0.00836639293, 0.00138672325};
constexpr double kExpm1F64[] = {
    0.50000000000000056,    0.16666666666666616,    0.04166666666657412,    0.0083333333333726941,
    0.0013888888932179146,  0.00019841269755446812, 2.4801504694177806e-05, 2.7557375005930885e-06,
    2.7626229124924438e-07, 2.5064072967626998e-08};
// (log(1 + f) - f) / f^2, for sqrt(1/2) <= 1 + f <= sqrt(2).
constexpr double kLog1pF32[] = {-0.499999911, 0.333339512, -0.250017881, 0.19962056,
                                -0.165699244, 0.149176747, -0.143107787, 0.0873896852};
// (2 atanh(s) - 2s) / s^3 as a function of s^2, for s = f / (2 + f).
constexpr double kAtanhF64[] = {0.6666666666666734,  0.39999999999416624, 0.28571428742040061,
                                0.22222198602921203, 0.18183563008619005, 0.15314079686120796,
                                0.1479569561091231};
constexpr double kAtanhForF32[] = {0.66666665644811096, 0.40000335331320641, 0.2853729965463378,
                                   0.23582321868658576};
// (sin(r) - r) / r^3 and (cos(r) - 1) / r^2 as functions of r^2, for |r| <= pi/4.
constexpr double kSinF32[] = {-0.166666538, 0.0083320979, -0.000195060231};
constexpr double kCosF32[] = {-0.5, 0.0416666456, -0.00138872908, 2.44286457e-05};
constexpr double kSinF64[] = {-0.1666666666666663,     0.0083333333333218823,
                              -0.00019841269829406599, 2.7557313557578387e-06,
                              -2.5050737539158989e-08, 1.5895618992288497e-10};
constexpr double kCosF64[] = {-0.5,
                              0.041666666666666595,
                              -0.001388888888887337,
                              2.4801587289022344e-05,
                              -2.7557314221553372e-07,
                              2.0875705681192249e-09,
                              -1.1358743115652522e-11};
// (atan(t) - t) / t^3 as a function of t^2, for |t| <= 1.
constexpr double kAtanF32[] = {-0.333331674,  0.199941456,  -0.142142653,  0.10679128,
                               -0.0758092627, 0.0435571857, -0.0165832043, 0.00297505083};
constexpr double kAtanF64[] = {
    -0.33333333333331994,   0.1999999999977474,     -0.14285714272350231,   0.11111110705405212,
    -0.090909016555807992,  0.076922172927137614,   -0.066658919767663624,  0.058774740326061461,
    -0.052398843969993371,  0.0467588401549765,     -0.040970372747596129,  0.034144732307372236,
    -0.025930000919405501,  0.017083311913692903,   -0.0092647164004448553, 0.0039000758441599241,
    -0.0011806286713601935, 0.00022681690167678184, -2.0658940334747301e-05};
// log(erfc(x)) / x, for 0 <= x <= 4 and 6, where erf(x) rounds to 1.
constexpr double kLogErfcF32[] = {-1.12837923,     -0.636615574,   -0.102823697,   0.0193567052,
                                  -0.000266643503, -0.00119916571, 0.000359277416, -3.72993018e-05};
constexpr double kLogErfcF64[] = {
    -1.1283791670955126,     -0.63661977236760336,    -0.10277260330035289,
    0.019128446967866097,    0.00020919518564971003,  -0.0016962102659661929,
    0.00059014574817905119,  -2.5952133196077054e-05, -6.4296575814684436e-05,
    2.9334167015612092e-05,  -2.8091385160735829e-06, -3.5517325953716268e-06,
    2.4198422248844451e-06,  -8.4766083589820419e-07, 1.7117791195513634e-07,
    -7.2625708072041359e-09, -8.1127239119155575e-09, 3.2291503399626603e-09,
    -6.9432398328048507e-10, 9.7161940873306451e-11,  -8.8676631311846356e-12,
    4.8334114218074255e-13,  -1.1994570359051613e-14};

// The constants that differ between f32 and f64.
struct FloatConstants {
  int mantissa_bits;
  int bias;
  double ln2_high;        // ln(2), rounded to the type.
  double ln2_low;         // The error of that rounding.
  double exp_underflow;   // From here down, e^x rounds to 0.
  double exp_overflow;    // From here up, it rounds to infinity.
  double exp_negligible;  // From here down, 1 + e^x rounds to 1.
  int64_t sqrt_half_bits;
  std::array<double, 3> half_pi;  // pi/2 as a sum of three ever smaller parts.
  double largest_reduced_angle;   // Larger angles would need more parts of pi/2.
  std::span<const double> expm1;
  std::span<const double> sin;
  std::span<const double> cos;

  // Adding this rounds a small number to an integer, which then stands in the low bits.
  double rounding_constant() const { return std::ldexp(1.5, mantissa_bits); }
  int64_t one_bits() const { return int64_t{bias} << mantissa_bits; }
};

constexpr double kLn2F32 = std::numbers::ln2_v<float>;
constexpr FloatConstants kSingle = {
    .mantissa_bits = 23,
    .bias = 127,
    .ln2_high = kLn2F32,
    .ln2_low = std::numbers::ln2 - kLn2F32,
    .exp_underflow = -104,
    .exp_overflow = 88.875,
    .exp_negligible = -20,
    .sqrt_half_bits = std::bit_cast<int32_t>(std::numbers::sqrt2_v<float> / 2),
    .half_pi = {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50},
    .largest_reduced_angle = 0x1p17,
    .expm1 = kExpm1F32,
    .sin = kSinF32,
    .cos = kCosF32};
constexpr FloatConstants kDouble = {
    .mantissa_bits = 52,
    .bias = 1023,
    .ln2_high = std::numbers::ln2,
    .ln2_low = 2.3190468138462996e-17,
    .exp_underflow = -746,
    .exp_overflow = 710,
    .exp_negligible = -40,
    .sqrt_half_bits = std::bit_cast<int64_t>(std::numbers::sqrt2 / 2),
    .half_pi = {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
    .largest_reduced_angle = 0x1p30,
    .expm1 = kExpm1F64,
    .sin = kSinF64,
    .cos = kCosF64};

bool IsSingle(Value x) { return x.type().bits == 32; }
const FloatConstants& ConstantsOf(Value x) { return IsSingle(x) ? kSingle : kDouble; }
Value Bits(Value x) { return Bitcast(x, Type::Signed(x.type().bits)); }
Value FromBits(Value bits) { return Bitcast(bits, Type::Float(bits.type().bits)); }
int64_t SignMask(Value x) { return static_cast<int64_t>(~uint64_t{0} << (x.type().bits - 1)); }

// A NaN stays a NaN.
Value Clamp(double low, Value x, double high) { return Min(high, Max(low, x)); }

Value Polynomial(Value x, std::span<const double> coefficients) {
  Value sum = Like(x, coefficients.back());
  for (size_t i = coefficients.size() - 1; i-- > 0;) sum = Fma(sum, x, coefficients[i]);
  return sum;
}

// x = n ln(2) + r, with an integer n and |r| <= ln(2) / 2.
struct ExpReduction {
  Value shifted;  // n + rounding_constant
  Value n;
  Value r;  // Without the low part of ln(2).

  static ExpReduction Of(Value x) {
    const FloatConstants& p = ConstantsOf(x);
    const Value shifted = Fma(x, std::numbers::log2e, p.rounding_constant());
    const Value n = shifted - p.rounding_constant();
    return {shifted, n, Fma(n, -p.ln2_high, x)};
  }

  Value PreciseRemainder() const { return Fma(n, -ConstantsOf(n).ln2_low, r); }

  // 2^(n + offset), which must be a normal number.
  Value PowerOfTwo(int offset) const {
    const FloatConstants& p = ConstantsOf(n);
    return FromBits((Bits(shifted) + (p.bias + offset)) << p.mantissa_bits);
  }

  // y 2^n, rounded once, also where that is a denormal or overflows.
  Value Scale(Value y) const {
    KernelBuilder& b = y.builder();
    const FloatConstants& p = ConstantsOf(n);
    if (b.target().has_ldexp) {
      const Value exponent =
          Convert(Bits(shifted) - Bits(Like(n, p.rounding_constant())), Type::Signed(32));
      return b.Intrinsic("llvm.ldexp", y.type(), {y, exponent});
    }
    const Value twice_biased = Bits(shifted) + 2 * p.bias;
    const Value half = (twice_biased >> 1) << p.mantissa_bits;
    return y * FromBits(half) * FromBits((twice_biased << p.mantissa_bits) - half);
  }
};

Value ExpOfRemainder(Value r) {
  return Fma(Fma(Polynomial(r, ConstantsOf(r).expm1), r, 1.0), r, 1.0);
}

Value Expm1OfRemainder(Value r) { return Fma(r * r, Polynomial(r, ConstantsOf(r).expm1), r); }

// `x` is between exp_underflow and exp_overflow, or NaN.
Value ExpInRange(Value x) {
  const ExpReduction reduced = ExpReduction::Of(x);
  return reduced.Scale(ExpOfRemainder(reduced.PreciseRemainder()));
}

// For |x| <= -exp_negligible. The error grows with x, which suits functions that level off.
Value Expm1OfModerate(Value x) {
  const ExpReduction reduced = ExpReduction::Of(x);
  const Value scale = reduced.PowerOfTwo(0);
  return Fma(scale, Expm1OfRemainder(reduced.r), scale - 1.0);
}

// x = 2^k (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). `x` is positive and normal.
struct LogReduction {
  Value exponent_field;  // k, in the place of an exponent.
  Value k;
  Value f;

  explicit LogReduction(Value x) {
    const FloatConstants& p = ConstantsOf(x);
    const Value offset = Bits(x) - p.sqrt_half_bits;
    exponent_field = offset & -(int64_t{1} << p.mantissa_bits);
    k = Convert(Convert(offset >> p.mantissa_bits, Type::Signed(32)), x.type());
    f = FromBits(Bits(x) - exponent_field) - 1.0;
  }
};

// log(1 + f) = 2 atanh(s) = 2s + s R, where 2s = f - s f.
Value Log1pByAtanh(Value f, std::span<const double> coefficients) {
  const Value s = f / (f + 2.0);
  const Value z = s * s;
  return Fma(s, Fma(z, Polynomial(z, coefficients), -f), f);
}

Value Log1pOfReduced(Value f) {
  return IsSingle(f) ? Fma(f * f, Polynomial(f, kLog1pF32), f) : Log1pByAtanh(f, kAtanhF64);
}

// The logarithms of 2^k (1 + f).
Value LogOfReduced(Value k, Value f) { return Fma(k, ConstantsOf(f).ln2_high, Log1pOfReduced(f)); }
Value Log2OfReduced(Value k, Value f) { return Fma(Log1pOfReduced(f), std::numbers::log2e, k); }

// The logarithm of a zero, a negative number, an infinity or a NaN.
Value LogOfSpecial(Value x) { return Select(x < 0.0, kNan, Select(Equal(x, 0.0), -kInfinity, x)); }
Value IsPositiveAndFinite(Value x) { return (x > 0.0) & (x < kInfinity); }

Value Logarithm(Value x, Value (*of_reduced)(Value k, Value f)) {
  const FloatConstants& p = ConstantsOf(x);
  const Value is_denormal = x < std::ldexp(1.0, 1 - p.bias);
  const LogReduction parts(Select(is_denormal, x * std::ldexp(1.0, p.mantissa_bits), x));
  const Value k = Select(is_denormal, parts.k - p.mantissa_bits, parts.k);
  return Select(IsPositiveAndFinite(x), of_reduced(k, parts.f), LogOfSpecial(x));
}

// |x| = n pi/2 + r, with the sine and cosine of r.
struct TrigReduction {
  Value turns;  // Its low bits are those of n.
  Value sin;
  Value cos;

  explicit TrigReduction(Value x) {
    const FloatConstants& p = ConstantsOf(x);
    Value r = Abs(x);
    const Value shifted = Fma(r, 2 * std::numbers::inv_pi, p.rounding_constant());
    const Value n = shifted - p.rounding_constant();
    for (const double part : p.half_pi) r = Fma(n, -part, r);
    const Value z = r * r;
    turns = Bits(shifted);
    sin = Fma(r * z, Polynomial(z, p.sin), r);
    cos = Fma(z, Polynomial(z, p.cos), 1.0);
  }

  Value IsOdd() const { return NotEqual(turns & 1, 0); }
  // The top bit says whether n + `more` quarter turns end in the second half of a turn.
  Value SecondHalf(int more) const { return (turns + more) << (turns.type().bits - 2); }
};

// Negates `x` where the top bit of `bits` is set.
Value FlipSign(Value x, Value bits) { return FromBits(Bits(x) ^ (bits & SignMask(x))); }

// Gives the library's answer in the rare lanes, and `result` in the others. A lane's answer must
// not depend on its neighbours, because the number of threads decides which those are.
Value WithLibraryFallback(Value is_rare, absl::FunctionRef<Value()> library, Value result) {
  return result.builder().If(
      AnyLane(is_rare), [&] { return Values{Select(is_rare, library(), result)}; },
      [&] { return Values{result}; })[0];
}

Value WithHugeAngles(std::string_view function, Value x, Value result) {
  return WithLibraryFallback(
      Abs(x) > ConstantsOf(x).largest_reduced_angle, [&] { return CallMath(function, x); }, result);
}

// |x|^y for f32. The exponent y log|x| needs 8 bits more than the result, so it is an f64.
Value PowOfMagnitude(Value x, Value y) {
  constexpr Type kF64 = Type::Float(64);
  const Value a = Abs(x);
  const LogReduction parts(Convert(a, kF64));
  const Value log = Fma(parts.k, std::numbers::ln2, Log1pByAtanh(parts.f, kAtanhForF32));
  const Value exponent = log * Convert(y, kF64);
  const Value high = Convert(exponent, y.type());
  const Value low = Convert(exponent - Convert(high, kF64), y.type());
  const Value rough = Select(IsPositiveAndFinite(a), high, LogOfSpecial(a) * y);
  const Value clamped = Clamp(kSingle.exp_underflow, rough, kSingle.exp_overflow);
  const ExpReduction reduced = ExpReduction::Of(clamped);
  const Value r = reduced.PreciseRemainder() + Select(Equal(clamped, high), low, 0.0);
  return reduced.Scale(ExpOfRemainder(r));
}

// The powers that are common enough to spell out, or else null.
Value PowByConstant(Value x, double y) {
  if (y == 1) return x;
  if (y == 2) return x * x;
  if (y == 3) return x * x * x;
  if (y == -1) return 1.0 / x;
  if (std::abs(y) != 0.5) return {};
  const Value root = Select(IsInfinite(x), kInfinity, Sqrt(x + 0.0));  // Of -0, it is +0.
  return y > 0 ? root : 1.0 / root;
}

// The maximum or minimum where one side is a constant other than NaN, or else null.
Value ExtremumWithConstant(bool is_maximum, Value x, Value y) {
  if (KnownNumber(x)) std::swap(x, y);
  const std::optional<double> bound = KnownNumber(y);
  if (!bound || std::isnan(*bound)) return {};
  const bool wins_ties = *bound == 0 && std::signbit(*bound) != is_maximum;
  if (wins_ties) return Select(is_maximum ? x <= y : x >= y, y, x);
  return is_maximum ? Max(y, x) : Min(y, x);
}

Value BinaryIntrinsic(std::string_view name, Value x, Value y) {
  const int lanes = std::max(x.lanes(), y.lanes());
  return x.builder().Intrinsic(name, x.type().WithLanes(lanes), {Splat(x, lanes), Splat(y, lanes)});
}

}  // namespace

Value Exp(Value x) {
  const FloatConstants& p = ConstantsOf(x);
  return ExpInRange(Clamp(p.exp_underflow, x, p.exp_overflow));
}

Value Exp2(Value x) {
  const FloatConstants& p = ConstantsOf(x);
  x = Clamp(p.exp_underflow * std::numbers::log2e, x, p.exp_overflow * std::numbers::log2e);
  const Value shifted = x + p.rounding_constant();
  const Value n = shifted - p.rounding_constant();
  const ExpReduction reduced = {shifted, n, (x - n) * std::numbers::ln2};
  return reduced.Scale(ExpOfRemainder(reduced.r));
}

Value Expm1(Value x) {
  const FloatConstants& p = ConstantsOf(x);
  const ExpReduction reduced = ExpReduction::Of(Clamp(p.exp_negligible, x, p.exp_overflow));
  const Value half_scale = reduced.PowerOfTwo(-1);  // 2^n itself may overflow.
  const Value half =
      Fma(half_scale, Expm1OfRemainder(reduced.PreciseRemainder()), half_scale - 0.5);
  return Select(Abs(x) < std::ldexp(1.0, -p.mantissa_bits - 2), x, half + half);
}

Value Log(Value x) { return Logarithm(x, LogOfReduced); }
Value Log2(Value x) { return Logarithm(x, Log2OfReduced); }

Value Log1p(Value x) {
  const Value sum = x + 1.0;
  const LogReduction parts(sum);
  // Adds the rounding error of x + 1 back to f, scaled by 2^-k. For the largest k the bits of that
  // scale wrap to -inf, which Max turns into 0.
  const Value scale = Max(FromBits(ConstantsOf(x).one_bits() - parts.exponent_field), 0.0);
  const Value log = LogOfReduced(parts.k, Fma(x - (sum - 1.0), scale, parts.f));
  return Select(IsPositiveAndFinite(sum), CopySign(log, x), LogOfSpecial(sum));
}

Value Tanh(Value x) {
  const Value e = Expm1OfModerate(Min(-ConstantsOf(x).exp_negligible, Abs(x) * 2.0));
  return CopySign(e / (e + 2.0), x);
}

Value Logistic(Value x) {
  const Value e = ExpInRange(Max(ConstantsOf(x).exp_underflow, -Abs(x)));
  return Select(x < 0.0, e, 1.0) / (e + 1.0);
}

Value Erf(Value x) {
  const Value a = Min(IsSingle(x) ? 4.0 : 6.0, Abs(x));
  const Value slope = IsSingle(x) ? Polynomial(a, kLogErfcF32) : Polynomial(a, kLogErfcF64);
  return CopySign(Expm1OfModerate(a * slope), x);
}

Value Sin(Value x) {
  const TrigReduction q(x);
  return WithHugeAngles("sin", x,
                        FlipSign(Select(q.IsOdd(), q.cos, q.sin), q.SecondHalf(0) ^ Bits(x)));
}

Value Cos(Value x) {
  const TrigReduction q(x);
  return WithHugeAngles("cos", x, FlipSign(Select(q.IsOdd(), q.sin, q.cos), q.SecondHalf(1)));
}

Value Tan(Value x) {
  const TrigReduction q(x);
  const Value ratio = Select(q.IsOdd(), -q.cos, q.sin) / Select(q.IsOdd(), q.sin, q.cos);
  return WithHugeAngles("tan", x, FlipSign(ratio, Bits(x)));
}

Value Atan2(Value y, Value x) {
  const Value is_steep = Abs(y) > Abs(x);
  const Value ratio = Select(is_steep, Abs(x), Abs(y)) / Select(is_steep, Abs(y), Abs(x));
  // Two zeros and two infinities have no ratio.
  const Value t = Select(Equal(Abs(y), Abs(x)), Select(Equal(y, 0.0), 0.0, Like(ratio, 1)), ratio);
  const Value z = t * t;
  Value angle = Fma(t * z, IsSingle(z) ? Polynomial(z, kAtanF32) : Polynomial(z, kAtanF64), t);
  angle = Select(is_steep, std::numbers::pi / 2 - angle, angle);
  return CopySign(Select(Bits(x) < 0, std::numbers::pi - angle, angle), y);
}

Value Pow(Value x, Value y) {
  if (const std::optional<double> exponent = KnownNumber(y)) {
    if (const Value power = PowByConstant(x, *exponent)) return power;
  }
  // The polynomial needs f64, which is slow on many GPUs. There a library call is scalar anyway.
  if (!IsSingle(x) || x.builder().target().is_gpu()) return CallMath("pow", x, y);
  const Value magnitude = Select(Equal(y, 0.0) | Equal(Abs(x), 1.0), 1.0, PowOfMagnitude(x, y));
  const Value is_integer = Equal(Trunc(y), y);
  const Value is_odd = is_integer & NotEqual(Trunc(y * 0.5), y * 0.5);
  return Select(IsPositiveAndFinite(-x) & ~is_integer, kNan,
                Select(is_odd, CopySign(magnitude, x), magnitude));
}

// A quotient that fits the mantissa is at most one too large, and the remainder is then exact.
Value Fmod(Value x, Value y) {
  const Value divisor = Abs(y);
  const Value quotient = Trunc(Abs(x) / divisor);
  const Value rest = Fma(-quotient, divisor, Abs(x));
  const Value is_usual = (quotient < std::ldexp(1.0, ConstantsOf(x).mantissa_bits)) & IsFinite(y);
  return WithLibraryFallback(
      ~is_usual, [&] { return CallMath("fmod", x, y); },
      CopySign(Select(rest < 0.0, rest + divisor, rest), x));
}

Value Quotient(Value x, Value y) {
  const double divisor = KnownNumber(y).value_or(0);
  int exponent = 0;
  const bool is_power_of_two = std::abs(std::frexp(divisor, &exponent)) == 0.5;
  return is_power_of_two && std::abs(exponent) < kSingle.bias - 1 ? x * (1 / divisor) : x / y;
}

Value Hypot(Value x, Value y) {
  // Scaling by a power of two keeps the squares in range, and is exact.
  const int bias = ConstantsOf(x).bias;
  const double edge = std::ldexp(1.0, bias / 3);
  const double factor = std::ldexp(1.0, bias * 3 / 4);
  const Value larger = Max(Abs(x), Abs(y));
  const auto by_size = [&](double if_large, double if_small) {
    return Select(larger > edge, if_large, Select(larger < 1 / edge, if_small, Like(x, 1)));
  };
  const Value scale = by_size(1 / factor, factor);
  const Value a = x * scale;
  const Value b = y * scale;
  const Value length = Sqrt(Fma(a, a, b * b)) * by_size(factor, 1 / factor);
  return Select(IsInfinite(x) | IsInfinite(y), kInfinity, length);
}

Value CallMath(std::string_view function, Value x) {
  return x.builder().CallMathLibrary(function, {x});
}

Value CallMath(std::string_view function, Value x, Value y) {
  const int lanes = std::max(x.lanes(), y.lanes());
  return x.builder().CallMathLibrary(function, {Splat(x, lanes), Splat(y, lanes)});
}

// Max(x, y) and Max(y, x) agree unless the two are zeros or one is NaN, when they are y and x. The
// OR of those is a NaN if either is, and has the sign that the minimum of two zeros needs. The
// maximum takes the AND of the signs. That is three instructions with AVX-512.
Value Maximum(Value x, Value y) {
  if (x.builder().target().is_gpu()) return BinaryIntrinsic("llvm.maximum", x, y);
  if (const Value bounded = ExtremumWithConstant(/*is_maximum=*/true, x, y)) return bounded;
  const Value a = Bits(Max(x, y));
  const Value b = Bits(Max(y, x));
  return FromBits((a | b) ^ ((a ^ b) & SignMask(x)));
}

Value Minimum(Value x, Value y) {
  if (x.builder().target().is_gpu()) return BinaryIntrinsic("llvm.minimum", x, y);
  if (const Value bounded = ExtremumWithConstant(/*is_maximum=*/false, x, y)) return bounded;
  return FromBits(Bits(Min(x, y)) | Bits(Min(y, x)));
}

Value RoundHalfAwayFromZero(Value x) {
  // Adding exactly 0.5 would round the largest number below 0.5 up to 1.
  const double almost_half = 0.5 - std::ldexp(1.0, -ConstantsOf(x).mantissa_bits - 2);
  return Trunc(x + CopySign(almost_half, x));
}

Value IsFinite(Value x) { return Abs(x) < kInfinity; }
Value IsInfinite(Value x) { return Equal(Abs(x), kInfinity); }

}  // namespace hilo
