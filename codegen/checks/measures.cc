#include "codegen/checks/measures.h"

#include <algorithm>
#include <iterator>

#include "runtime/checks/check_site.h"

namespace hilo {
namespace {

using enum AtomicOperation;
using Specials = FloatFormat::Specials;

// Floats are judged by their codes, so no type needs decoding, and no mode of the processor can
// flush a denormal. DecodeKey in runtime/checks/check_log.cc undoes the key.
Values MeasureFloat(ElementType type, Value code, bool assume_finite) {
  KernelBuilder& b = code.builder();
  const FloatFormat& format = FormatOf(type);
  const Type word = code.type();
  const int sign_position = format.exponent_bits + format.mantissa_bits;
  const uint64_t sign = uint64_t{1} << sign_position;
  const uint64_t largest = EncodeFloat(type, LargestFinite(type));
  const Value magnitude = code & (sign - 1);
  const Value none = b.Integer(word, 0);
  // 1 or 0. AMD's comparisons fill scalar registers, of which a vector's worth would spill.
  const auto below = [&](Operand x, Operand y) { return (x - y) >> (word.bits - 1); };

  Value is_special = below(largest, magnitude);
  Value is_nan = below(largest + format.has_infinity(), magnitude);
  Value is_zero = format.specials == Specials::kPowerOfTwo ? none : below(magnitude, 1);
  if (format.specials == Specials::kNegativeZeroIsNan) {
    is_special = is_nan = below(code ^ sign, 1);
    is_zero = below(code, 1);
  }
  const Value at_top = Bitcast(code << (word.bits - 1 - sign_position), Type::Signed(word.bits));
  const Value ones_if_negative = Bitcast(at_top >> (word.bits - 1), word);
  const Value key = (magnitude | uint64_t{1} << (word.bits - 1)) ^ ones_if_negative;
  if (assume_finite) return {none, none, Convert(Equal(magnitude, 0), word), ~key, key};
  const Value ones_if_finite = is_special - 1;
  return {is_nan, is_special - is_nan, is_zero, ~key & ones_if_finite, key & ones_if_finite};
}

// Where NaNs and infinities have the largest codes, they show in the range.
Value HasFiniteRange(ElementType type, ValueSpan totals) {
  const Value key = Max(totals[check_record::kLeast], totals[check_record::kGreatest]);
  return key <= (uint64_t{1} << (key.type().bits - 1) | EncodeFloat(type, LargestFinite(type)));
}

// Saved logs are compared with new ones, so this function is part of their format. Each step is a
// bijection, so a change to any one word always changes both halves of the hash. The multipliers
// are the first 32 bits of the fractions of the golden ratio and of the roots of 2, 3 and 11.
Values MeasureWord(Value word, Value position) {
  constexpr uint32_t kStep = 0x9e3779b9;
  const Type type = word.type();
  const Value first = Convert(position, type) * kStep + Convert(position >> 32, type) * 0x6a09e667;
  Value mixed = word + (first + word.builder().LaneNumbers(type) * kStep);
  mixed = (mixed ^ mixed >> 16) * 0xbb67ae85;
  const Value halfway = mixed ^ mixed >> 15;
  mixed = halfway * 0x510e527f;
  return {word, mixed ^ mixed >> 16, halfway};
}

}  // namespace

Measure MeasureFor(CheckKind kind, ElementType type) {
  if (kind == CheckKind::kChecksum) return {Type::Unsigned(32), {kXor, kAdd, kXor}, MeasureWord};
  const auto formula = [type](bool assume_finite) {
    return [=](Value code, Value) { return MeasureFloat(type, code, assume_finite); };
  };
  Measure measure = {
      Type::Unsigned(8 * ByteWidth(type)), {kAdd, kAdd, kAdd, kMax, kMax}, formula(false)};
  if (FormatOf(type).has_infinity()) {
    measure.assuming_finite = formula(true);
    measure.were_all_finite = [type](ValueSpan totals) { return HasFiniteRange(type, totals); };
  }
  return measure;
}

Measure FloatAndChecksumMeasure() {
  Measure both = MeasureFor(CheckKind::kFloat, ElementType::kF32);
  const Measure checksum = MeasureFor(CheckKind::kChecksum, ElementType::kU32);
  std::ranges::copy(checksum.combinations, std::back_inserter(both.combinations));
  for (Measure::Formula* formula : {&both.of, &both.assuming_finite}) {
    *formula = [of_float = *formula](Value word, Value position) {
      Values values = of_float(word, position);
      std::ranges::copy(MeasureWord(word, position), std::back_inserter(values));
      return values;
    };
  }
  return both;
}

}  // namespace hilo
