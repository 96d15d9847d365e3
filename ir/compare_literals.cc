#include "ir/compare_literals.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstdlib>
#include <vector>

#include "absl/strings/str_format.h"
#include "ir/str_cat.h"

namespace hilo {
namespace {

std::string FormatReal(ElementType type, double value) {
  if (std::isnan(value)) return "nan";
  std::string text;
  for (int digits = 1; digits <= 17; ++digits) {
    text = absl::StrFormat("%.*g", digits, value);
    const bool needless_exponent = text.find("e+") != std::string::npos && std::abs(value) < 1e6;
    const double read = std::strtod(text.c_str(), nullptr);
    if (!needless_exponent && DecodeFloat(type, EncodeFloat(type, read)) == value) break;
  }
  return text;
}

// Gives the difference of two elements if it is out of bounds, and else 0.
double Excess(const Literal& got, const Literal& want, int64_t i, const ErrorBounds& bounds) {
  if (!IsFloat(ComponentType(want.shape().type()))) {
    if (got.GetBits(i) == want.GetBits(i)) return 0;
    return std::max(std::abs(got.GetDouble(i) - want.GetDouble(i)), 1.0);
  }
  const std::complex<double> a = got.GetComplex(i);
  const std::complex<double> b = want.GetComplex(i);
  double error = 0;
  double size = 0;
  for (const auto& [x, y] : {std::pair(a.real(), b.real()), std::pair(a.imag(), b.imag())}) {
    if (std::isnan(x) && std::isnan(y)) continue;
    if (!std::isfinite(x) || !std::isfinite(y)) {
      if (x == y) continue;
      return HUGE_VAL;
    }
    if (bounds.signed_zeros && x == y && std::signbit(x) != std::signbit(y)) return HUGE_VAL;
    error = std::hypot(error, x - y);
    size = std::hypot(size, y);
  }
  return error <= bounds.absolute + bounds.relative * size ? 0 : error;
}

std::optional<std::string> CompareArrays(const Literal& got, const Literal& want,
                                         const ErrorBounds& bounds) {
  if (got == want) return std::nullopt;
  if (got.is_elided() || want.is_elided()) return "the values are elided";
  int64_t count = 0;
  int64_t first = 0;
  int64_t worst = 0;
  double worst_error = 0;
  for (int64_t i = 0; i < want.shape().element_count(); ++i) {
    const double error = Excess(got, want, i, bounds);
    if (error == 0) continue;
    if (count++ == 0) first = i;
    if (error > worst_error) std::tie(worst, worst_error) = std::pair(i, error);
  }
  if (count == 0) return std::nullopt;
  const auto describe = [&](int64_t i) {
    return StrCat(" at [", StrJoin(IndexOfPosition(want.shape().dimensions(), i)), "]: got ",
                  FormatElement(got, i), ", want ", FormatElement(want, i));
  };
  return StrCat(count, " of ", want.shape().element_count(), " elements differ\n  first",
                describe(first), worst == first ? "" : "\n  worst" + describe(worst));
}

}  // namespace

std::optional<std::string> FindMismatch(const Literal& got, const Literal& want,
                                        const ErrorBounds& bounds) {
  constexpr size_t kMostLeavesShown = 8;
  if (got.shape() != want.shape()) {
    return StrCat("the shapes differ: got ", got.shape(), ", want ", want.shape());
  }
  const std::vector<Literal> got_leaves = got.Leaves();
  const std::vector<Literal> want_leaves = want.Leaves();
  std::vector<std::string> lines;
  for (size_t i = 0; i < want_leaves.size(); ++i) {
    if (const auto mismatch = CompareArrays(got_leaves[i], want_leaves[i], bounds)) {
      lines.push_back(StrCat("result ", i, " ", want_leaves[i].shape(), ": ", *mismatch));
    }
  }
  if (lines.empty()) return std::nullopt;
  if (lines.size() > kMostLeavesShown + 1) {
    lines[kMostLeavesShown] =
        StrCat("and ", lines.size() - kMostLeavesShown, " more results differ");
    lines.resize(kMostLeavesShown + 1);
  }
  return StrJoin(lines, "\n");
}

std::string FormatElement(const Literal& array, int64_t position) {
  const ElementType type = array.shape().type();
  if (type == ElementType::kPred) return array.GetBits(position) ? "true" : "false";
  if (IsSigned(type)) return StrCat(array.GetInteger(position));
  if (IsUnsigned(type)) return StrCat(array.GetBits(position));
  const std::complex<double> value = array.GetComplex(position);
  if (IsFloat(type)) return FormatReal(type, value.real());
  return StrCat("(", FormatReal(ComponentType(type), value.real()), ", ",
                FormatReal(ComponentType(type), value.imag()), ")");
}

Int64s IndexOfPosition(Int64Span dimensions, int64_t position) {
  Int64s index(dimensions.size());
  for (size_t d = dimensions.size(); d-- > 0 && position > 0; position /= dimensions[d]) {
    index[d] = position % dimensions[d];
  }
  return index;
}

}  // namespace hilo
