// NaNs and infinities in values on the host.
#ifndef HILO_TOOLS_DEBUGGER_NAN_SPECIALS_H_
#define HILO_TOOLS_DEBUGGER_NAN_SPECIALS_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/literal.h"

namespace hilo::debug {

enum class Special : uint8_t { kNan, kInf };
std::string_view Name(Special special);  // "nan", "inf"
std::string_view Noun(Special special);  // "NaN", "infinity"

// Which of the two some values hold. A complex element holds what either of its parts does.
struct Specials {
  bool nan = false;
  bool inf = false;

  bool Has(Special special) const { return special == Special::kNan ? nan : inf; }
  // Whether a search may find something. An infinity can reach a result as a NaN.
  bool CallsForSearch(Special special) const { return nan || Has(special); }
  Specials& operator|=(Specials other) { return *this = {nan || other.nan, inf || other.inf}; }
  bool operator==(const Specials&) const = default;
};

// Whether the type has codes that are not finite.
bool CanHoldSpecials(ElementType type);

// Looks at every leaf, at the speed of memory. An elided array may hold anything.
Specials FindSpecials(const Literal& literal);

struct ValueSummary {
  int64_t count = 0;
  int64_t nans = 0;
  int64_t infinities = 0;
  std::optional<double> min;  // Of the finite values, and of complex ones the parts.
  std::optional<double> max;
};

ValueSummary Summarize(const Literal& array);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_NAN_SPECIALS_H_
