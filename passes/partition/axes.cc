#include "passes/partition/axes.h"

#include <algorithm>
#include <utility>

#include "ir/status.h"

namespace hilo::partition {
namespace {

Int64s PrimeFactors(int64_t number) {
  Int64s primes;
  for (int64_t divisor = 2; number > 1; ++divisor) {
    for (; number % divisor == 0; number /= divisor) primes.push_back(divisor);
  }
  return primes;
}

// Whether the coordinates are those of an axis of a mesh whose devices are 0, 1, 2, ... in order.
bool IsRegular(Int64Span coordinates, int64_t size) {
  const int64_t stride = std::ranges::find(coordinates, 1) - coordinates.begin();
  for (int64_t p = 0; p < std::ssize(coordinates); ++p) {
    if (stride == 0 || coordinates[p] != p / stride % size) return false;
  }
  return true;
}

}  // namespace

AxisTable::AxisTable(int64_t partitions) : partitions_(partitions) {
  Intern({1, Int64s(partitions)});
}

Axis AxisTable::Intern(Entry entry) {
  const auto [found, is_new] = by_coordinates_.try_emplace(entry.coordinates, entries_.size());
  if (is_new) entries_.push_back(std::move(entry));
  return found->second;
}

std::vector<AxisTable::Entry> AxisTable::Digits(Int64Span index, Int64Span primes) const {
  const Int64s strides = RowMajorStrides(primes);
  std::vector<Entry> digits;
  for (size_t i = 0; i < primes.size(); ++i) {
    Entry& digit = digits.emplace_back(Entry{primes[i], Int64s(partitions_)});
    for (int64_t p = 0; p < partitions_; ++p) {
      digit.coordinates[p] = index[p] / strides[i] % primes[i];
    }
  }
  return digits;
}

int AxisTable::Familiarity(absl::Span<const Entry> digits) const {
  int score = 0;
  for (const Entry& digit : digits) {
    score += by_coordinates_.contains(digit.coordinates) + IsRegular(digit.coordinates, digit.size);
  }
  return score;
}

Axes AxisTable::Factorize(Int64Span index, int64_t size) {
  Int64s primes = PrimeFactors(size);
  std::vector<Entry> best = Digits(index, primes);
  while (std::ranges::next_permutation(primes).found) {
    std::vector<Entry> digits = Digits(index, primes);
    if (Familiarity(digits) > Familiarity(best)) best = std::move(digits);
  }
  Axes axes;
  for (Entry& digit : best) axes.push_back(Intern(std::move(digit)));
  return axes;
}

Axis AxisTable::Join(AxisSpan axes) {
  Axes key(axes.begin(), axes.end());
  std::ranges::sort(key);
  key.erase(std::ranges::unique(key).begin(), key.end());
  std::erase(key, kTrivialAxis);
  if (key.empty()) return kTrivialAxis;
  if (const auto found = joins_.find(key); found != joins_.end()) return found->second;

  // Numbering the classes in the order of their first partitions makes equal joins one axis.
  absl::flat_hash_map<Int64s, int64_t> classes;
  Int64s coordinates;
  for (int64_t p = 0; p < partitions_; ++p) {
    Int64s place;
    for (Axis axis : key) place.push_back(entries_[axis].coordinates[p]);
    coordinates.push_back(classes.try_emplace(place, classes.size()).first->second);
  }
  return joins_[key] = Intern({std::ssize(classes), std::move(coordinates)});
}

int64_t AxisTable::Size(AxisSpan axes) const {
  int64_t size = 1;
  for (Axis axis : axes) size = Product({size, entries_[axis].size});
  return size;
}

Int64s AxisTable::Index(AxisSpan axes) const {
  Int64s index(partitions_);
  for (Axis axis : axes) {
    const auto& [size, coordinates] = entries_[axis];
    for (int64_t p = 0; p < partitions_; ++p) index[p] = index[p] * size + coordinates[p];
  }
  return index;
}

bool AxisTable::AreIndependent(AxisSpan axes) const {
  Axes key(axes.begin(), axes.end());
  std::ranges::sort(key);
  const auto [answer, is_new] = independent_.try_emplace(key, false);
  const int64_t size = Size(key);
  if (is_new && partitions_ % size == 0) {
    Int64s counts(size);
    for (int64_t place : Index(key)) ++counts[place];
    answer->second = std::ranges::count(counts, partitions_ / size) == size;
  }
  return answer->second;
}

// Partitions that agree on all of the axes are copies of one another. The nth copies make a group.
Int64Lists AxisTable::Groups(AxisSpan along, AxisSpan fixed) const {
  const Axes all = Concatenated(fixed, along);
  HILO_CHECK(AreIndependent(all));
  const int64_t members = Size(along);
  const int64_t copies = partitions_ / Size(all);
  const Int64s index = Index(all);
  Int64Lists groups(partitions_ / members, Int64s(members));
  Int64s seen(Size(all));
  for (int64_t p = 0; p < partitions_; ++p) {
    groups[index[p] / members * copies + seen[index[p]]++][index[p] % members] = p;
  }
  std::ranges::sort(groups);
  return groups;
}

bool StartsWith(AxisSpan axes, AxisSpan prefix) { return axes.subspan(0, prefix.size()) == prefix; }

}  // namespace hilo::partition
