#include "tools/debugger/commands/compare_values.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "ir/status.h"

namespace hilo::debug {
namespace {

constexpr int64_t kBytesToHoldValue = 512;  // Beside its elements.

// The two platforms make their values in different orders. So the tested one's are held, a window
// of them at a time, until the reference gets to each.
class Comparer {
 public:
  Comparer(Contest& contest, int64_t memory_bytes)
      : contest_(contest), memory_bytes_(memory_bytes) {}

  absl::StatusOr<ValueComparison> Run() && {
    do {
      HILO_ASSIGN_OR_RETURN(const Literal got, HoldWindow());
      const absl::StatusOr<Literal> want =
          WatchInstructions(contest_.flat, watched_, contest_.reference, contest_.arguments,
                            [&](const Sighting& sighting) { return Compare(sighting); });
      HILO_RETURN_IF_ERROR(WithContext(want.status(), StrCat("on the reference platform ",
                                                             contest_.reference.compile.platform)));
      result_.result_mismatch = FindMismatch(got, *want, contest_.tested.bounds);
    } while (end_ < total_);
    for (auto& [order, difference] : large_) result_.large.push_back(std::move(difference));
    return std::move(result_);
  }

 private:
  struct Held {
    int64_t order = 0;
    Literal value;
    Difference place;
  };

  absl::StatusOr<Literal> HoldWindow() {
    held_.clear();
    total_ = 0;
    int64_t bytes = 0;
    const auto hold = [&](const Sighting& s) -> absl::Status {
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
    return WatchCommands(contest_.flat, contest_.executable, contest_.tested, contest_.arguments,
                         hold);
  }

  absl::Status Compare(const Sighting& sighting) {
    const auto node = held_.extract({sighting.instruction, sighting.run});
    if (node.empty()) return absl::OkStatus();
    const auto& [order, got, place] = node.mapped();
    HILO_ASSIGN_OR_RETURN(const Literal want, sighting.Copy());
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
      if (std::optional<Difference> difference = differ(contest_.tested.bounds)) {
        result_.first = std::move(difference);
        first_order_ = order;
      }
    }
    if (has_large_.contains(place.instruction)) return absl::OkStatus();
    if (std::optional<Difference> difference =
            differ(RoundingBounds(want, contest_.tested.bounds))) {
      has_large_.insert(place.instruction);
      large_[order] = *std::move(difference);
    }
    return absl::OkStatus();
  }

  Contest& contest_;
  const int64_t memory_bytes_;
  Instructions watched_;
  absl::flat_hash_map<std::pair<const Instruction*, int64_t>, Held> held_;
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

absl::StatusOr<ValueComparison> CompareValues(Contest& contest, int64_t memory_bytes) {
  return Comparer(contest, memory_bytes).Run();
}

// Sums in two orders share more than half of their digits, unless they cancel.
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
