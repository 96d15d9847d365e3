#include "tools/debugger/values/compare_platforms.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "ir/status.h"
#include "passes/values/compare_results.h"
#include "tools/run/job.h"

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

  // The ranks' values arrive in no fixed order, so it takes one rank at a time.
  absl::StatusOr<ValueComparison> Run() && {
    for (rank_ = 0; rank_ < std::ssize(platforms_.arguments); ++rank_) {
      end_ = 0;
      do {
        HILO_RETURN_IF_ERROR(CompareWindow());
      } while (end_ < total_);
    }
    for (auto& [order, difference] : large_) result_.large.push_back(std::move(difference));
    return std::move(result_);
  }

 private:
  // The place of a value among those of its rank, and the rank.
  using Order = std::pair<int64_t, int64_t>;

  struct HeldValue {
    Order order;
    Literal value;
    Difference place;
  };

  absl::Status CompareWindow() {
    HILO_ASSIGN_OR_RETURN(const std::vector<Literal> got, HoldWindow());
    const absl::StatusOr<std::vector<Literal>> want =
        WatchInstructions(platforms_.flat, watched_, platforms_.reference, platforms_.arguments,
                          [&](const WatchedValue& watched) { return Compare(watched); });
    HILO_RETURN_IF_ERROR(WithContext(want.status(), StrCat("on the reference platform ",
                                                           platforms_.reference.compile.platform)));
    const std::optional<std::string> mismatch =
        FindMismatch(got[rank_], (*want)[rank_], platforms_.tested.bounds);
    if (mismatch && !result_.result_mismatch) {
      result_.result_mismatch = run::RankPrefix(rank_, got.size()) + *mismatch;
      result_.rank_of_mismatch = rank_;
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Literal>> HoldWindow() {
    held_.clear();
    total_ = 0;
    int64_t bytes = 0;
    const auto hold = [&](const WatchedValue& s) -> absl::Status {
      if (result_.compared.insert(s.instruction).second) watched_.push_back(s.instruction);
      if (s.rank != rank_ || total_++ != end_ || bytes >= memory_bytes_) return absl::OkStatus();
      HILO_ASSIGN_OR_RETURN(Literal value, s.Copy());
      bytes += value.shape().byte_size() + kBytesToHoldValue;
      held_[{s.instruction, s.run}] = {
          {end_++, rank_},
          std::move(value),
          {s.instruction, s.rank, s.run, s.iterations, std::string(s.command),
           Instructions(s.outputs.begin(), s.outputs.end())}};
      return absl::OkStatus();
    };
    return WatchCommands(platforms_.flat, platforms_.executable, platforms_.tested,
                         platforms_.arguments, hold);
  }

  absl::Status Compare(const WatchedValue& watched) {
    if (watched.rank != rank_) return absl::OkStatus();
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
    const auto known = order_of_large_.find(place.instruction);
    if (known != order_of_large_.end() && known->second < order) return absl::OkStatus();
    if (std::optional<Difference> difference =
            differ(values::RoundingBounds(want, platforms_.tested.bounds))) {
      if (known != order_of_large_.end()) large_.erase(known->second);
      order_of_large_[place.instruction] = order;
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
  int64_t rank_ = 0;
  Order first_order_;
  absl::flat_hash_map<const Instruction*, Order> order_of_large_;
  std::map<Order, Difference> large_;
  ValueComparison result_;
};

}  // namespace

absl::StatusOr<ValueComparison> CompareValues(PlatformPair& platforms, int64_t memory_bytes) {
  return Comparer(platforms, memory_bytes).Run();
}

std::optional<std::string> FindArrayMismatch(const Literal& got, const Literal& want,
                                             const ErrorBounds& bounds) {
  std::optional<std::string> mismatch = FindMismatch(got, want, bounds);
  if (mismatch) mismatch->erase(0, mismatch->find(": ") + 2);
  return mismatch;
}

}  // namespace hilo::debug
