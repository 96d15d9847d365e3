#include "tools/debugger/nan/specials.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace hilo::debug {
namespace {

// Without the sign, the code of infinity is above those of all numbers and below those of all NaNs.
template <typename Word>
Specials FindInIeeeWords(const Literal& array, ElementType type) {
  const auto infinity = static_cast<Word>(EncodeFloat(type, INFINITY));
  Word nans = 0;
  Word infinities = 0;
  for (const Word word : array.data<Word>()) {
    const Word magnitude = word & (std::numeric_limits<Word>::max() >> 1);
    nans |= magnitude > infinity;
    infinities |= magnitude == infinity;
  }
  return {nans != 0, infinities != 0};
}

Specials FindInBytes(const Literal& array, ElementType type) {
  std::array<bool, 256> is_present = {};
  for (const uint8_t code : array.data<uint8_t>()) is_present[code] = true;
  Specials found;
  for (size_t code = 0; code < is_present.size(); ++code) {
    const double value = is_present[code] ? DecodeFloat(type, code) : 0;
    found |= {std::isnan(value), std::isinf(value)};
  }
  return found;
}

Specials FindInArray(const Literal& array) {
  if (!CanHoldSpecials(array.shape().type())) return {};
  if (array.is_elided()) return {true, true};
  const ElementType type = ComponentType(array.shape().type());
  switch (ByteWidth(type)) {
    case 8: return FindInIeeeWords<uint64_t>(array, type);
    case 4: return FindInIeeeWords<uint32_t>(array, type);
    case 2: return FindInIeeeWords<uint16_t>(array, type);
    default: return FindInBytes(array, type);
  }
}

}  // namespace

std::string_view Name(Special special) { return special == Special::kNan ? "nan" : "inf"; }
std::string_view Noun(Special special) { return special == Special::kNan ? "NaN" : "infinity"; }

bool CanHoldSpecials(ElementType type) {
  return IsComplex(type) || (IsFloat(type) && FormatOf(type).has_nan());
}

Specials FindSpecials(const Literal& literal) {
  Specials found;
  for (const Literal& leaf : literal.Leaves()) found |= FindInArray(leaf);
  return found;
}

ValueSummary Summarize(const Literal& array) {
  ValueSummary summary = {.count = array.shape().element_count()};
  const auto widen = [&](double value) {
    if (!std::isfinite(value)) return;
    summary.min = std::min(summary.min.value_or(value), value);
    summary.max = std::max(summary.max.value_or(value), value);
  };
  for (int64_t i = 0; i < summary.count; ++i) {
    const std::complex<double> value = array.GetComplex(i);
    summary.nans += std::isnan(value.real()) || std::isnan(value.imag());
    summary.infinities += std::isinf(value.real()) || std::isinf(value.imag());
    widen(value.real());
    if (IsComplex(array.shape().type())) widen(value.imag());
  }
  return summary;
}

}  // namespace hilo::debug
