#include "ir/interpreter/formulas.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>

#include "ir/status.h"

namespace hilo::interpreter {
namespace {

using enum Opcode;
// Its range and precision spare the plain formulas from overflow and cancellation.
using Wide = std::complex<long double>;

uint64_t IntegerPower(uint64_t base, uint64_t exponent, bool is_signed) {
  if (is_signed && static_cast<int64_t>(exponent) < 0) {
    if (static_cast<int64_t>(base) == -1) return exponent % 2 ? base : 1;
    return base == 1;
  }
  uint64_t result = 1;
  for (; exponent; exponent /= 2, base *= base) {
    if (exponent % 2) result *= base;
  }
  return result;
}

Complex ComplexLog1p(Complex z) {
  if (!(std::abs(z) < 0.5)) return std::log(Complex(1 + z.real(), z.imag()));
  // log|1 + z| is half of log1p(2x + x^2 + y^2), whose terms may cancel.
  const long double x = z.real();
  const long double y = z.imag();
  return {static_cast<double>(std::log1p(x * (2 + x) + y * y) / 2),
          std::atan2(z.imag(), 1 + z.real())};
}

Complex ComplexExpm1(Complex z) {
  if (z.imag() == 0) return {std::expm1(z.real()), z.imag()};
  if (!(std::abs(z.real()) < 1)) return std::exp(z) - 1.0;
  const double half_sine = std::sin(z.imag() / 2);
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half_sine * half_sine,
          std::exp(z.real()) * std::sin(z.imag())};
}

Complex ComplexPower(Complex x, Complex y) {
  if (y == 0.0 || x == 1.0) return 1;
  if (x == 0.0 && y.imag() == 0 && y.real() > 0) return 0;
  // The exponential magnifies the logarithm's error, so both are taken in extra precision.
  return Complex(std::exp(Times(Wide(y), std::log(Wide(x)))));
}

Complex ComplexAtan2(Complex y, Complex x) {
  constexpr Complex kI(0, 1);
  const Complex angle = -kI * std::log((x + kI * y) / std::sqrt(x * x + y * y));
  // For a number near 1 or -1, the logarithm has lost the digits of a small angle, and its sign.
  const Wide small = std::atan(Wide(y) / Wide(x));
  if (std::abs(angle) < 0.5) return Complex(small);
  if (!(std::abs(angle - std::copysign(std::numbers::pi, angle.real())) < 0.5)) return angle;
  return Complex(small) + (small.real() > 0 ? -std::numbers::pi : std::numbers::pi);
}

}  // namespace

uint64_t IntegerFormula(Opcode opcode, uint64_t x, uint64_t y, int bits, bool is_signed) {
  const uint64_t mask = ~uint64_t{0} >> (64 - bits);
  const int64_t signed_x = static_cast<int64_t>(x << (64 - bits)) >> (64 - bits);
  const int64_t signed_y = static_cast<int64_t>(y);
  const uint64_t shift = y & mask;
  switch (opcode) {
    case kAbs: return is_signed && signed_x < 0 ? -x : x;
    case kNegate: return -x;
    case kSign: return is_signed && signed_x < 0 ? mask : x != 0;
    case kNot: return ~x;
    case kClz: return std::countl_zero(x & mask) - (64 - bits);
    case kPopulationCount: return std::popcount(x & mask);
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return x * y;
    case kMulhi:
      if (is_signed) return static_cast<__int128_t>(signed_x) * signed_y >> bits;
      return static_cast<__uint128_t>(x) * y >> bits;
    case kDivide:
      if (y == 0) return mask;
      if (!is_signed) return x / y;
      return signed_y == -1 ? -x : signed_x / signed_y;
    case kRemainder:
      if (y == 0) return x;
      if (!is_signed) return x % y;
      return signed_y == -1 ? 0 : signed_x % signed_y;
    case kPower: return IntegerPower(x, y, is_signed);
    case kAnd: return x & y;
    case kOr: return x | y;
    case kXor: return x ^ y;
    case kShiftLeft: return shift < bits ? x << shift : 0;
    case kShiftRightLogical: return shift < bits ? (x & mask) >> shift : 0;
    case kShiftRightArithmetic: return signed_x >> std::min<uint64_t>(shift, 63);
    default: HILO_UNREACHABLE(opcode, " of integers");
  }
}

double RealFormula(Opcode opcode, double x, double y) {
  switch (opcode) {
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return x * y;
    case kDivide: return x / y;
    case kRemainder: return std::fmod(x, y);
    case kPower: return std::pow(x, y);
    case kAtan2: return std::atan2(x, y);
    case kAbs: return std::abs(x);
    case kNegate: return -x;
    case kSign: return x == 0 || std::isnan(x) ? x : std::copysign(1.0, x);
    case kCeil: return std::ceil(x);
    case kFloor: return std::floor(x);
    case kRoundNearestAfz: return std::round(x);
    case kRoundNearestEven: return std::nearbyint(x);
    case kReal: return x;
    case kImag: return 0;
    case kAcos: return std::acos(x);
    case kAcosh: return std::acosh(x);
    case kAsin: return std::asin(x);
    case kAsinh: return std::asinh(x);
    case kAtanh: return std::atanh(x);
    case kCbrt: return static_cast<double>(std::cbrt(static_cast<long double>(x)));
    case kCos: return std::cos(x);
    case kCosh: return std::cosh(x);
    case kErf: return std::erf(x);
    case kExp: return std::exp(x);
    case kExp2: return std::exp2(x);
    case kExpm1: return std::expm1(x);
    case kLog: return std::log(x);
    case kLog1p: return std::log1p(x);
    case kLog2: return std::log2(x);
    case kLogistic: return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x));
    case kRsqrt: return 1 / std::sqrt(x);
    case kSin: return std::sin(x);
    case kSinh: return std::sinh(x);
    case kSqrt: return std::sqrt(x);
    case kTan: return std::tan(x);
    case kTanh: return std::tanh(x);
    default: HILO_UNREACHABLE(opcode, " of floats");
  }
}

double FusedMultiplyAdd(double x, double y, double z, bool is_rounded_again) {
  const double nearest = std::fma(x, y, z);
  if (!is_rounded_again || !std::isfinite(nearest)) return nearest;
  const double product = x * y;  // Exact, for operands of up to 32 bits.
  const double lost =
      std::abs(product) < std::abs(z) ? (z - nearest) + product : (product - nearest) + z;
  const bool is_odd = std::bit_cast<uint64_t>(nearest) % 2 != 0;
  return lost == 0 || is_odd ? nearest : std::nextafter(nearest, lost * HUGE_VAL);
}

Complex ComplexFormula(Opcode opcode, Complex x, Complex y) {
  switch (opcode) {
    case kAdd: return x + y;
    case kSubtract: return x - y;
    case kMultiply: return Times(x, y);
    case kDivide: return Complex(Wide(x) / Wide(y));
    case kPower: return ComplexPower(x, y);
    case kAtan2: return ComplexAtan2(x, y);
    case kAbs: return std::abs(x);
    case kNegate: return -x;
    case kSign: return x == 0.0 ? x : Complex(Wide(x) / std::abs(Wide(x)));
    case kReal: return x.real();
    case kImag: return x.imag();
    case kAcos: return std::acos(x);
    case kAcosh: return std::acosh(x);
    case kAsin: return std::asin(x);
    case kAsinh: return std::asinh(x);
    case kAtanh: return std::atanh(x);
    case kCbrt: return Complex(std::polar(std::cbrt(std::abs(Wide(x))), std::arg(Wide(x)) / 3));
    case kCos: return std::cos(x);
    case kCosh: return std::cosh(x);
    case kExp: return std::exp(x);
    case kExp2: return Complex(std::exp(Wide(x) * std::numbers::ln2_v<long double>));
    case kExpm1: return ComplexExpm1(x);
    case kLog: return std::log(x);
    case kLog1p: return ComplexLog1p(x);
    case kLog2: return std::log(x) * std::numbers::log2e;
    case kLogistic: return Complex(1.0L / (1.0L + std::exp(-Wide(x))));
    case kRsqrt: return 1.0 / std::sqrt(x);
    case kSin: return std::sin(x);
    case kSinh: return std::sinh(x);
    case kSqrt: return std::sqrt(x);
    case kTan: return std::tan(x);
    case kTanh: return std::tanh(x);
    default: HILO_UNREACHABLE(opcode, " of complex numbers");
  }
}

}  // namespace hilo::interpreter
