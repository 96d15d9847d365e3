#include "passes/memory/coalescing.h"

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"

namespace hilo {
namespace {

using ValueId = Dataflow::ValueId;

// How many buffers a result tries before it takes a new one. The bound keeps wide fusions and long
// lists of donors linear. It was not measured.
constexpr int kMostCandidates = 16;

// When a buffer is written, and when it is live.
class Occupancy {
 public:
  Occupancy(int32_t written_at, const Intervals& live) {
    if (!live.empty()) writes_.insert(written_at);
    for (const Interval& interval : live) live_.emplace(interval.first, interval.last);
  }

  size_t size() const { return writes_.size() + live_.size(); }

  // Both take time in proportion to `smaller`.
  bool ConflictsWith(const Occupancy& smaller) const {
    for (int32_t write : smaller.writes_) {
      const auto after = live_.upper_bound(write);
      if (after != live_.begin() && std::prev(after)->second >= write) return true;
    }
    return std::ranges::any_of(smaller.live_, [&](const auto& interval) {
      const auto write = writes_.lower_bound(interval.first);
      return write != writes_.end() && *write <= interval.second;
    });
  }

  void Absorb(Occupancy smaller) {
    writes_.merge(smaller.writes_);
    for (const auto& interval : smaller.live_) {
      int32_t first = interval.first;
      int32_t last = interval.second;
      auto next = live_.upper_bound(first);
      if (next != live_.begin() && std::prev(next)->second >= first) --next;
      for (; next != live_.end() && next->first <= last; next = live_.erase(next)) {
        first = std::min(first, next->first);
        last = std::max(last, next->second);
      }
      live_.emplace_hint(next, first, last);
    }
  }

 private:
  std::set<int32_t> writes_;
  std::map<int32_t, int32_t> live_;  // First to last tick, disjoint.
};

// A union-find over values. All parameters are written at one tick, and all results at another, so
// no buffer ever gets two of either.
class Buffers {
 public:
  Buffers(const Dataflow& flow, const std::vector<Intervals>& live)
      : flow_(flow), parent_(flow.values.size()) {
    std::iota(parent_.begin(), parent_.end(), 0);
    for (size_t i = 0; i < live.size(); ++i) {
      occupancy_.emplace_back(flow.values[i].written_at, live[i]);
    }
  }

  ValueId Find(ValueId value) {
    while (parent_[value] != value) value = parent_[value] = parent_[parent_[value]];
    return value;
  }

  void Join(ValueId a, ValueId b) {
    const auto [larger, smaller] = BySize(a, b);
    if (larger == smaller) return;
    occupancy_[larger].Absorb(std::move(occupancy_[smaller]));
    parent_[smaller] = larger;
  }

  bool TryJoin(ValueId a, ValueId b) {
    const Dataflow::Value& x = flow_.values[a];
    const Dataflow::Value& y = flow_.values[b];
    if (!x.is_writable || !y.is_writable || x.shape.byte_size() != y.shape.byte_size())
      return false;
    const std::pair<ValueId, ValueId> pair = BySize(a, b);
    if (pair.first == pair.second) return true;
    if (conflicts_.contains(pair)) return false;
    if (occupancy_[pair.first].ConflictsWith(occupancy_[pair.second])) {
      conflicts_.insert(pair);
      return false;
    }
    Join(a, b);
    return true;
  }

 private:
  std::pair<ValueId, ValueId> BySize(ValueId a, ValueId b) {
    a = Find(a);
    b = Find(b);
    return occupancy_[a].size() < occupancy_[b].size() ? std::pair(b, a) : std::pair(a, b);
  }

  const Dataflow& flow_;
  std::vector<ValueId> parent_;
  std::vector<Occupancy> occupancy_;
  absl::flat_hash_set<std::pair<ValueId, ValueId>> conflicts_;
};

// Returns, for each value, whether a copy of it remains.
std::vector<bool> RemoveMoves(const Dataflow& flow, Buffers& buffers) {
  std::vector<const Dataflow::PointValues*> steps;
  for (const Dataflow::PointValues& step : flow.steps) {
    if (!step.moves.empty()) steps.push_back(&step);
  }
  std::ranges::sort(steps, {}, [&](const Dataflow::PointValues* step) {
    return std::pair(-flow.regions[step->region].loop_depth, step - flow.steps.data());
  });
  std::vector<bool> is_copied(flow.values.size());
  for (const Dataflow::PointValues* step : steps) {
    for (const Dataflow::Move& move : step->moves) {
      if (!buffers.TryJoin(move.source, move.target)) is_copied[move.source] = true;
    }
  }
  return is_copied;
}

void TakeFirstThatFits(std::deque<ValueId>& candidates, ValueId value, Buffers& buffers) {
  for (int i = 0; i < std::min<int64_t>(kMostCandidates, std::ssize(candidates)); ++i) {
    if (!buffers.TryJoin(candidates[i], value)) continue;
    candidates.erase(candidates.begin() + i);
    return;
  }
}

void OverwriteOperands(const Dataflow& flow, const std::vector<bool>& is_copied, Buffers& buffers) {
  for (const Dataflow::PointValues& step : flow.steps) {
    if (step.point.kind != Point::Kind::kInstruction) continue;
    absl::flat_hash_map<int64_t, std::deque<ValueId>> by_size;
    for (size_t i = 0; i < step.operands.size(); ++i) {
      const Dataflow::Value& operand = flow.values[step.operands[i]];
      if (!step.is_overwritable[i] || !operand.is_writable) continue;
      by_size[operand.shape.byte_size()].push_back(step.operands[i]);
    }
    for (ValueId result : step.results) {
      // A result that must still be copied to its carry keeps its own buffer. In another carry's
      // buffer, the two copies would form a cycle, which takes a third.
      const auto found = by_size.find(flow.values[result].shape.byte_size());
      if (found == by_size.end() || is_copied[result]) continue;
      TakeFirstThatFits(found->second, result, buffers);
    }
  }
}

void MatchDonors(const Dataflow& flow, Buffers& buffers) {
  absl::flat_hash_set<ValueId> of_parameters;
  absl::flat_hash_set<ValueId> of_results;
  for (ValueId parameter : flow.parameters) of_parameters.insert(buffers.Find(parameter));
  for (ValueId result : flow.results) of_results.insert(buffers.Find(result));
  absl::flat_hash_map<int64_t, std::deque<ValueId>> by_size;
  for (ValueId parameter : flow.parameters) {
    const Dataflow::Value& donor = flow.values[parameter];
    if (!donor.is_writable || of_results.contains(buffers.Find(parameter))) continue;
    by_size[donor.shape.byte_size()].push_back(parameter);
  }
  for (ValueId result : flow.results) {
    const auto found = by_size.find(flow.values[result].shape.byte_size());
    if (found == by_size.end() || of_parameters.contains(buffers.Find(result))) continue;
    TakeFirstThatFits(found->second, result, buffers);
  }
}

}  // namespace

std::vector<ValueId> Coalesce(const Dataflow& flow, const std::vector<Intervals>& live) {
  Buffers buffers(flow, live);
  for (const auto& [a, b] : flow.same_buffer) buffers.Join(a, b);
  OverwriteOperands(flow, RemoveMoves(flow, buffers), buffers);
  MatchDonors(flow, buffers);
  std::vector<ValueId> buffer_of(flow.values.size());
  for (ValueId value = 0; value < std::ssize(buffer_of); ++value) {
    buffer_of[value] = buffers.Find(value);
  }
  return buffer_of;
}

}  // namespace hilo
