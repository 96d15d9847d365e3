#include "passes/values/compare_results.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <utility>

#include "ir/status.h"
#include "passes/values/perturb.h"

namespace hilo::values {
namespace {

// A perturbation is already several times a real rounding error. These numbers were chosen, not
// tuned. With them the passes of XLA in jaxlib 0.10.2 stay within the bounds on small training
// steps of transformers, LSTMs and convolutional networks.
constexpr int kPerturbedRuns = 4;
constexpr double kMarginOverNoise = 2;
constexpr int64_t kMarginOverJumps = 4;
constexpr double kLeastEpsilons = 4;

bool HoldsFloats(const Literal& leaf) { return IsFloat(ComponentType(leaf.shape().type())); }

// Of the finite elements.
double RootMeanSquare(const Literal& array) {
  long double sum = 0;
  for (int64_t i = 0; i < array.shape().element_count(); ++i) {
    const std::complex<long double> value = array.GetComplex(i);
    if (std::isfinite(value.real()) && std::isfinite(value.imag())) sum += std::norm(value);
  }
  return static_cast<double>(std::sqrt(sum / std::max<int64_t>(array.shape().element_count(), 1)));
}

// How one element of two arrays differs.
struct ElementChange {
  bool jumps = false;  // It is another integer, or one of the two is not finite.
  bool flips_zero = false;
  double distance = 0;
  double size = 0;  // Of the first.

  bool IsBeyond(const ErrorBounds& bounds) const {
    return (flips_zero && bounds.signed_zeros) ||
           distance > bounds.absolute + bounds.relative * size;
  }
};

ElementChange ChangeAt(const Literal& before, const Literal& after, int64_t i) {
  if (!HoldsFloats(before)) return {.jumps = before.GetBits(i) != after.GetBits(i)};
  const std::complex<double> a = before.GetComplex(i);
  const std::complex<double> b = after.GetComplex(i);
  ElementChange change;
  for (const auto& [x, y] : {std::pair(a.real(), b.real()), std::pair(a.imag(), b.imag())}) {
    if (std::isfinite(x) && std::isfinite(y)) {
      change.flips_zero |= x == y && std::signbit(x) != std::signbit(y);
      change.distance = std::hypot(change.distance, x - y);
      change.size = std::hypot(change.size, x);
    } else {
      change.jumps |= x != y && !(std::isnan(x) && std::isnan(y));
    }
  }
  return change;
}

// As DescribeChange, but up to `allowed_jumps` elements may jump.
std::optional<std::string> Describe(const Literal& before, const Literal& after,
                                    const ErrorBounds& bounds, int64_t allowed_jumps) {
  if (before == after) return std::nullopt;
  const int64_t size = before.shape().element_count();
  int64_t jumps = 0;
  for (int64_t i = 0; allowed_jumps > 0 && i < size; ++i) jumps += ChangeAt(before, after, i).jumps;
  const bool counts_jumps = allowed_jumps == 0 || jumps > allowed_jumps;
  int64_t count = 0;
  int64_t first = 0;
  for (int64_t i = 0; i < size; ++i) {
    const ElementChange change = ChangeAt(before, after, i);
    if (!(change.jumps ? counts_jumps : change.IsBeyond(bounds))) continue;
    if (count++ == 0) first = i;
  }
  if (count == 0) return std::nullopt;
  const std::string values =
      StrCat(FormatElement(before, first), " became ", FormatElement(after, first));
  if (before.shape().is_scalar()) return values;
  return StrCat(count, " of ", size, " elements differ, first at [",
                StrJoin(IndexOfPosition(before.shape().dimensions(), first)), "]: ", values);
}

}  // namespace

ResultJudge::ResultJudge(const Module& module, Literal result, Runner run, Freedom freedom)
    : module_(module),
      result_(std::move(result)),
      run_(std::move(run)),
      freedom_(std::move(freedom)) {
  for (const Instruction* instruction : ExecutedInstructions(module)) {
    const Rounding rounding = RoundingOfInstruction(*instruction);
    if (rounding == Rounding::kNone || !freedom_.is_free(*instruction)) continue;
    allows_rounding_ = true;
    if (rounding >= Rounding::kSum && !freedom_.always_signed_zeros) signed_zeros_ = false;
  }
}

bool ResultJudge::IsIdentical(const Literal& other) const {
  return !FindMismatch(other, result_, {.signed_zeros = true});
}

std::optional<std::string> ResultJudge::FindChangeOfValue(const Literal& other) {
  const std::vector<Literal> before = result_.Leaves();
  const std::vector<Literal> after = other.Leaves();
  for (size_t i = 0; i < before.size(); ++i) {
    ErrorBounds bounds = {.signed_zeros = signed_zeros_};
    if (allows_rounding_ && HoldsFloats(before[i])) {
      const int bits = FormatOf(ComponentType(before[i].shape().type())).mantissa_bits;
      bounds.relative = bits < 23 ? std::ldexp(1.0, -bits) : std::ldexp(kLeastEpsilons, -bits);
    }
    std::optional<std::string> change = Describe(before[i], after[i], bounds, 0);
    if (change && allows_rounding_) {
      const Noise& noise = MeasureNoise()[i];
      bounds.absolute = kMarginOverNoise * noise.largest_change;
      change = Describe(before[i], after[i], bounds, kMarginOverJumps * noise.jumps);
    }
    if (change) return StrCat(NameOfLeaf(i), ": ", *change);
  }
  return std::nullopt;
}

std::optional<std::string> ResultJudge::FindTotalLoss(const Literal& other, double absolute) const {
  const std::vector<Literal> before = result_.Leaves();
  const std::vector<Literal> after = other.Leaves();
  for (size_t i = 0; i < before.size(); ++i) {
    if (!HoldsFloats(before[i]) || before[i] == after[i]) continue;
    const ErrorBounds bounds = {.absolute = absolute + RootMeanSquare(before[i]), .relative = 1};
    if (const auto change = DescribeChange(before[i], after[i], bounds)) {
      return StrCat(NameOfLeaf(i), ": ", *change);
    }
  }
  return std::nullopt;
}

// A perturbed run may fail, as when a loop no longer converges. The rule of thumb then stands in.
const std::vector<ResultJudge::Noise>& ResultJudge::MeasureNoise() {
  if (noise_) return *noise_;
  const std::vector<Literal> plain = result_.Leaves();
  std::vector<Noise>& noise = noise_.emplace(plain.size());
  for (uint64_t seed = 0; seed < kPerturbedRuns; ++seed) {
    const absl::StatusOr<Literal> result =
        run_(*PerturbRounding(module_, freedom_.sum_epsilons, freedom_.is_free, seed));
    const std::vector<Literal> perturbed = result.ok() ? result->Leaves() : plain;
    for (size_t i = 0; i < plain.size(); ++i) {
      double& largest = noise[i].largest_change;
      if (!result.ok()) largest = std::max(largest, RoundingBounds(plain[i], {}).absolute);
      if (plain[i] == perturbed[i]) continue;
      int64_t jumps = 0;
      for (int64_t k = 0; k < plain[i].shape().element_count(); ++k) {
        const ElementChange change = ChangeAt(plain[i], perturbed[i], k);
        jumps += change.jumps;
        largest = std::max(largest, change.distance);
      }
      noise[i].jumps = std::max(noise[i].jumps, jumps);
    }
    if (!result.ok()) break;
  }
  return noise;
}

std::string ResultJudge::NameOfLeaf(size_t leaf) const {
  const size_t per_rank = result_.elements()[0].shape().leaf_count();
  const std::string rank =
      result_.elements().size() > 1 ? StrCat("rank ", leaf / per_rank, ", ") : "";
  return StrCat(rank, "result ", leaf % per_rank, " ", result_.shape().Leaves()[leaf]);
}

// Two orders of one sum agree in more than half of their digits, unless its terms cancel.
ErrorBounds RoundingBounds(const Literal& array, const ErrorBounds& given) {
  const ElementType type = ComponentType(array.shape().type());
  if (!IsFloat(type)) return {};
  const double epsilon = std::ldexp(1.0, -FormatOf(type).mantissa_bits);
  const double relative = std::max({given.relative, epsilon, std::sqrt(epsilon) / 4});
  const double scale = RootMeanSquare(array);
  return {.absolute = given.absolute * std::min(scale, 1.0) + relative * scale,
          .relative = relative};
}

std::optional<std::string> DescribeChange(const Literal& before, const Literal& after,
                                          const ErrorBounds& bounds) {
  return Describe(before, after, bounds, /*allowed_jumps=*/0);
}

}  // namespace hilo::values
