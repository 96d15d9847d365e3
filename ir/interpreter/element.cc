#include "ir/interpreter/element.h"

#include <bit>
#include <cmath>
#include <compare>
#include <limits>

#include "ir/interpreter/formulas.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

using Domain = TypeFacts::Domain;
using enum ElementType;

uint64_t Mask(int bits) { return ~uint64_t{0} >> (64 - bits); }

uint64_t ToInteger(Element x, const TypeFacts& type) {
  if (type.domain != Domain::kSigned) return x.low;
  return static_cast<int64_t>(x.low << (64 - type.bits)) >> (64 - type.bits);
}

Element FromInteger(uint64_t value, const TypeFacts& type) { return {value & Mask(type.bits)}; }

double ToReal(Element x, const TypeFacts& type) {
  if (type.type == kF32) return std::bit_cast<float>(static_cast<uint32_t>(x.low));
  return DecodeFloat(type.type, x.low);
}

Element FromReal(double value, const TypeFacts& type) {
  if (type.type == kF32) return {std::bit_cast<uint32_t>(static_cast<float>(value))};
  return {EncodeFloat(type.type, value)};
}

Complex ToComplex(Element x, const TypeFacts& type) {
  if (type.type == kC128) return std::bit_cast<Complex>(x);
  return std::bit_cast<std::complex<float>>(x.low);
}

// A real type takes the real part.
Element FromComplex(Complex value, const TypeFacts& type) {
  if (type.type == kC128) return std::bit_cast<Element>(value);
  if (type.type == kC64) return {std::bit_cast<uint64_t>(std::complex<float>(value))};
  return FromReal(value.real(), type);
}

// Truncates and saturates. NaN gives 0.
Element RealToInteger(double value, const TypeFacts& type) {
  if (type.type == kPred) return {value != 0};
  if (std::isnan(value)) return {};
  const bool is_signed = type.domain == Domain::kSigned;
  const double limit = std::ldexp(1.0, type.bits - is_signed);
  if (value >= limit) return {Mask(type.bits) >> is_signed};
  if (!is_signed) return {static_cast<uint64_t>(std::max(value, 0.0))};
  return FromInteger(static_cast<int64_t>(std::max(value, -limit)), type);
}

// For a narrower target, bits that a double cannot hold are folded into its last one, so that the
// second rounding gives what one rounding would.
double IntegerToReal(uint64_t value, bool is_signed, ElementType target) {
  const bool negative = is_signed && static_cast<int64_t>(value) < 0;
  uint64_t magnitude = negative ? -value : value;
  const int excess = static_cast<int>(std::bit_width(magnitude)) - 53;
  if (excess > 0 && ComponentType(target) != kF64 && (magnitude & Mask(excess))) {
    magnitude = (magnitude & ~Mask(excess)) | uint64_t{1} << excess;
  }
  return negative ? -static_cast<double>(magnitude) : static_cast<double>(magnitude);
}

std::partial_ordering Order(Element x, Element y, const TypeFacts& type) {
  switch (type.domain) {
    case Domain::kUnsigned: return x.low <=> y.low;
    case Domain::kSigned:
      return static_cast<int64_t>(ToInteger(x, type)) <=> static_cast<int64_t>(ToInteger(y, type));
    case Domain::kFloat: return ToReal(x, type) <=> ToReal(y, type);
    case Domain::kComplex: break;
  }
  const Complex a = ToComplex(x, type);
  const Complex b = ToComplex(y, type);
  return a.real() == b.real() ? a.imag() <=> b.imag() : a.real() <=> b.real();
}

// Rounds the code of a number in an IEEE format to fewer bits, keeping it in that format.
uint64_t ReduceBits(uint64_t code, const FloatFormat& format, int64_t exponent_bits,
                    int64_t mantissa_bits) {
  const uint64_t sign = code & uint64_t{1} << (format.exponent_bits + format.mantissa_bits);
  const uint64_t infinity = Mask(format.exponent_bits) << format.mantissa_bits;
  uint64_t magnitude = code ^ sign;
  if (magnitude > infinity) return code;
  if (mantissa_bits < format.mantissa_bits) {
    const uint64_t unit = uint64_t{1} << (format.mantissa_bits - mantissa_bits);
    const uint64_t rest = magnitude % unit;
    magnitude -= rest;
    if (rest > unit / 2 || (rest == unit / 2 && (magnitude & unit))) magnitude += unit;
  }
  if (exponent_bits < format.exponent_bits) {
    const int64_t exponent = static_cast<int64_t>(magnitude >> format.mantissa_bits) - format.bias;
    const int64_t bias = (int64_t{1} << (exponent_bits - 1)) - 1;
    if (exponent > bias) magnitude = infinity;
    if (exponent <= -bias) magnitude = 0;
  }
  return sign | magnitude;
}

}  // namespace

TypeFacts::TypeFacts(ElementType type)
    : type(type),
      domain(IsFloat(type)     ? Domain::kFloat
             : IsComplex(type) ? Domain::kComplex
             : IsSigned(type)  ? Domain::kSigned
                               : Domain::kUnsigned),
      bits(BitWidth(type)) {}

Element ConvertElement(Element x, const TypeFacts& from, const TypeFacts& to) {
  if (from.type == to.type) return x;
  const bool to_integer = to.domain <= Domain::kSigned;
  if (from.domain <= Domain::kSigned) {
    const uint64_t value = ToInteger(x, from);
    if (to_integer) return FromInteger(to.type == kPred ? value != 0 : value, to);
    return FromComplex(IntegerToReal(value, from.domain == Domain::kSigned, to.type), to);
  }
  const Complex value = from.domain == Domain::kFloat ? ToReal(x, from) : ToComplex(x, from);
  if (to.type == kPred) return {value != 0.0};
  return to_integer ? RealToInteger(value.real(), to) : FromComplex(value, to);
}

int64_t TotalOrderKey(Element x, const TypeFacts& type) {
  if (type.domain == Domain::kSigned) return static_cast<int64_t>(ToInteger(x, type));
  if (type.domain == Domain::kUnsigned) return static_cast<int64_t>(x.low ^ uint64_t{1} << 63);
  // A format with no infinity has its NaNs at irregular codes. Converting to a double moves them to
  // the ends of the order.
  const int64_t code = FormatOf(type.type).has_infinity()
                           ? static_cast<int64_t>(x.low << (64 - type.bits))
                           : std::bit_cast<int64_t>(ToReal(x, type));
  return code < 0 ? code ^ std::numeric_limits<int64_t>::max() : code;
}

absl::StatusOr<ElementOperation> ElementOperation::For(const Instruction& instruction) {
  ElementOperation operation;
  const Opcode opcode = operation.opcode_ = instruction.opcode();
  operation.result_ = TypeFacts(instruction.shape().type());
  for (int i = 0; i < 3; ++i) {
    const int64_t operand = std::min<int64_t>(i, instruction.operand_count() - 1);
    operation.operands_[i] = TypeFacts(instruction.operand(operand)->shape().type());
  }
  operation.direction_ = instruction.Get(attr::kDirection);
  operation.total_order_ = instruction.Get(attr::kComparisonType) == "TOTALORDER";
  operation.exponent_bits_ = instruction.Get(attr::kExponentBits);
  operation.mantissa_bits_ = instruction.Get(attr::kMantissaBits);

  const auto& [x, y, z] = operation.operands_;
  operation.is_mixed_ = x.domain == Domain::kFloat && opcode != Opcode::kStochasticConvert &&
                        (x.type != y.type || x.type != z.type);
  operation.common_ = operation.is_mixed_ ? TypeFacts(kF64) : x;
  if (opcode != Opcode::kStochasticConvert || IsInteger(operation.result_.type)) return operation;
  return Unimplemented(instruction.name(), ": ", opcode, " from ", x.type, " to ",
                       operation.result_.type, " is not supported");
}

Element ElementOperation::operator()(Element x, Element y, Element z) const {
  if (is_mixed_) {
    x = ConvertElement(x, operands_[0], common_);
    y = ConvertElement(y, operands_[1], common_);
    z = ConvertElement(z, operands_[2], common_);
  }
  switch (opcode_) {
    case Opcode::kConvert: return ConvertElement(x, common_, result_);
    case Opcode::kSelect: return ConvertElement(x.low ? y : z, operands_[x.low ? 1 : 2], result_);
    case Opcode::kCompare: return {Compare(direction_, x, y)};
    case Opcode::kMaximum: return ConvertElement(Extremum(true, x, y), common_, result_);
    case Opcode::kMinimum: return ConvertElement(Extremum(false, x, y), common_, result_);
    case Opcode::kClamp:
      return ConvertElement(Extremum(false, Extremum(true, x, y), z), common_, result_);
    case Opcode::kComplex: return FromComplex({ToReal(x, common_), ToReal(y, common_)}, result_);
    case Opcode::kFma:
      return FromReal(FusedMultiplyAdd(ToReal(x, common_), ToReal(y, common_), ToReal(z, common_),
                                       /*is_rounded_again=*/result_.type != kF64),
                      result_);
    case Opcode::kIsFinite: return {std::isfinite(ToReal(x, common_))};
    case Opcode::kReducePrecision: return ReducePrecision(x);
    case Opcode::kStochasticConvert: return StochasticConvert(x, y);
    case Opcode::kAbs:
    case Opcode::kNegate: return ChangeSign(x);
    default: return Arithmetic(x, y);
  }
}

// abs and negate change the sign bit and nothing else, even of a NaN.
Element ElementOperation::ChangeSign(Element x) const {
  if (common_.domain != Domain::kFloat || !FormatOf(common_.type).has_infinity() ||
      result_.type != common_.type) {
    return Arithmetic(x, {});
  }
  const uint64_t sign = uint64_t{1} << (common_.bits - 1);
  return {opcode_ == Opcode::kAbs ? x.low & ~sign : x.low ^ sign};
}

Element ElementOperation::Arithmetic(Element x, Element y) const {
  if (common_.domain == Domain::kFloat) {
    const double real = RealFormula(opcode_, ToReal(x, common_), ToReal(y, common_));
    // A type with no NaN would show the sign that the host's library happens to give one.
    const bool hides_sign = std::isnan(real) && result_.type == kF4E2M1FN;
    return FromReal(hides_sign ? std::abs(real) : real, result_);
  }
  if (common_.domain == Domain::kComplex) {
    const Complex a = ToComplex(x, common_);
    const Complex b = ToComplex(y, common_);
    if (opcode_ == Opcode::kMultiply && common_.type == kC64) {  // Each real product rounds.
      return FromComplex(Times(std::complex<float>(a), std::complex<float>(b)), result_);
    }
    return FromComplex(ComplexFormula(opcode_, a, b), result_);
  }
  if (common_.type == kPred && opcode_ == Opcode::kAdd) return {x.low | y.low};
  return FromInteger(IntegerFormula(opcode_, ToInteger(x, common_), ToInteger(y, common_),
                                    common_.bits, common_.domain == Domain::kSigned),
                     result_);
}

Element ElementOperation::Extremum(bool maximum, Element x, Element y) const {
  if (Order(x, x, common_) != 0) return x;
  if (Order(y, y, common_) != 0) return y;
  std::partial_ordering order = Order(x, y, common_);
  if (order == 0 && common_.domain == Domain::kFloat) {
    order = TotalOrderKey(x, common_) <=> TotalOrderKey(y, common_);
  }
  return (maximum ? order >= 0 : order <= 0) ? x : y;
}

bool ElementOperation::Compare(Direction direction, Element x, Element y) const {
  const std::partial_ordering order = total_order_ && common_.domain == Domain::kFloat
                                          ? TotalOrderKey(x, common_) <=> TotalOrderKey(y, common_)
                                          : Order(x, y, common_);
  switch (direction) {
    case Direction::kEq: return order == 0;
    case Direction::kNe: return order != 0;
    case Direction::kLt: return order < 0;
    case Direction::kLe: return order <= 0;
    case Direction::kGt: return order > 0;
    case Direction::kGe: return order >= 0;
  }
  HILO_UNREACHABLE();
}

Element ElementOperation::ReducePrecision(Element x) const {
  const TypeFacts carrier = FormatOf(common_.type).has_infinity() ? common_ : TypeFacts(kF32);
  const uint64_t code = ReduceBits(ConvertElement(x, common_, carrier).low, FormatOf(carrier.type),
                                   exponent_bits_, mantissa_bits_);
  return ConvertElement({code}, carrier, result_);
}

// Rounds the magnitude up if `random`, read as a fraction, is below the fraction that is dropped.
Element ElementOperation::StochasticConvert(Element x, Element random) const {
  const double value = ToReal(x, common_);
  double magnitude = std::trunc(std::abs(value));
  if (std::isfinite(value)) {
    const double fraction = std::abs(value) - magnitude;
    magnitude += random.low < static_cast<uint64_t>(std::ldexp(fraction, operands_[1].bits));
  }
  return RealToInteger(std::copysign(magnitude, value), result_);
}

}  // namespace hilo::interpreter
