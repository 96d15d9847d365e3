#include "tools/debugger/values/compare_platforms.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "ir/status.h"

namespace hilo::debug {
namespace {

constexpr int64_t kBytesToHoldValue = 512;  // Beside its elements.

// The two platforms make their values in different orders. So a run of the tested platform holds as
// many of its values as fit, and a run of the reference compares each when it gets there:
//
//   values of the tested platform   | 0 1 2 | 3 4 | 5 6 7 |
//   pairs of runs                     first  second  third
class Comparer {
 public:
  Comparer(PlatformPair& platforms, int64_t memory_bytes)
      : platforms_(platforms), memory_bytes_(memory_bytes) {}

  absl::StatusOr<ValueComparison> Run() && {
    do {
      HILO_ASSIGN_OR_RETURN(const Literal got, HoldWindow());
      const absl::StatusOr<Literal> want =
          WatchInstructions(platforms_.flat, watched_, platforms_.reference, platforms_.arguments,
                            [&](const WatchedValue& watched) { return Compare(watched); });
      HILO_RETURN_IF_ERROR(
          WithContext(want.status(),
                      StrCat("on the reference platform ", platforms_.reference.compile.platform)));
      result_.result_mismatch = FindMismatch(got, *want, platforms_.tested.bounds);
    } while (end_ < total_);
    for (auto& [order, difference] : large_) result_.large.push_back(std::move(difference));
    return std::move(result_);
  }

 private:
  struct HeldValue {
    int64_t order = 0;
    Literal value;
    Difference place;
  };

  absl::StatusOr<Literal> HoldWindow() {
    held_.clear();
    total_ = 0;
    int64_t bytes = 0;
    const auto hold = [&](const WatchedValue& s) -> absl::Status {
      if (result_.compared.insert(s.instruction).second) watched_.push_back(s.instruction);
      if (total_++ != end_ || bytes >= memory_bytes_) return absl::OkStatus();
      HILO_ASSIGN_OR_RETURN(Literal value, s.Copy());
      bytes += value.shape().byte_size() + kBytesToHoldValue;
      held_[{s.instruction, s.run}] = {end_++,
                                       std::move(value),
                                       {s.instruction, s.run, s.iterations, std::string(s.command),
                                        Instructions(s.outputs.begin(), s.outputs.end())}};
      return absl::OkStatus();
    };
    return WatchCommands(platforms_.flat, platforms_.executable, platforms_.tested,
                         platforms_.arguments, hold);
  }

  absl::Status Compare(const WatchedValue& watched) {
    const auto node = held_.extract({watched.instruction, watched.run});
    if (node.empty()) return absl::OkStatus();
    const auto& [order, got, place] = node.mapped();
    HILO_ASSIGN_OR_RETURN(const Literal want, watched.Copy());
    ++result_.values;
    if (got == want) return absl::OkStatus();
    const auto differ = [&](const ErrorBounds& bounds) -> std::optional<Difference> {
      std::optional<std::string> mismatch = FindArrayMismatch(got, want, bounds);
      if (!mismatch) return std::nullopt;
      Difference difference = place;
      difference.mismatch = *std::move(mismatch);
      return difference;
    };
    if (!result_.first || order < first_order_) {
      if (std::optional<Difference> difference = differ(platforms_.tested.bounds)) {
        result_.first = std::move(difference);
        first_order_ = order;
      }
    }
    if (has_large_.contains(place.instruction)) return absl::OkStatus();
    if (std::optional<Difference> difference =
            differ(RoundingBounds(want, platforms_.tested.bounds))) {
      has_large_.insert(place.instruction);
      large_[order] = *std::move(difference);
    }
    return absl::OkStatus();
  }

  PlatformPair& platforms_;
  const int64_t memory_bytes_;
  Instructions watched_;
  absl::flat_hash_map<std::pair<const Instruction*, int64_t>, HeldValue> held_;
  int64_t end_ = 0;    // Of the window, in the order of all values.
  int64_t total_ = 0;  // Values in one run.
  int64_t first_order_ = 0;
  absl::flat_hash_set<const Instruction*> has_large_;
  std::map<int64_t, Difference> large_;
  ValueComparison result_;
};

// Of the finite elements.
double RootMeanSquare(const Literal& array) {
  long double sum = 0;
  for (int64_t i = 0; i < array.shape().element_count(); ++i) {
    const std::complex<long double> value = array.GetComplex(i);
    if (std::isfinite(value.real()) && std::isfinite(value.imag())) sum += std::norm(value);
  }
  return static_cast<double>(std::sqrt(sum / std::max<int64_t>(array.shape().element_count(), 1)));
}

}  // namespace

absl::StatusOr<ValueComparison> CompareValues(PlatformPair& platforms, int64_t memory_bytes) {
  return Comparer(platforms, memory_bytes).Run();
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

std::optional<std::string> FindArrayMismatch(const Literal& got, const Literal& want,
                                             const ErrorBounds& bounds) {
  std::optional<std::string> mismatch = FindMismatch(got, want, bounds);
  if (mismatch) mismatch->erase(0, mismatch->find(": ") + 2);
  return mismatch;
}

}  // namespace hilo::debug
