// The axes along which a module's partitions are told apart.
//
// An axis gives each partition a coordinate. HLO lists the devices of each sharding by itself, in
// any order, so there is no one mesh to take axes from. They are read off the shardings instead,
// and split into primes, so that any two shardings that have something in common share an axis:
//
//   partition                         0 1 2 3
//   {devices=[4]0,1,2,3}    tile      0 1 2 3    is the axes a = 0 0 1 1 and b = 0 1 0 1
//   {devices=[2,2]0,2,1,3}  row       0 1 0 1    is b
//                           column    0 0 1 1    is a
#ifndef HILO_PASSES_PARTITION_AXES_H_
#define HILO_PASSES_PARTITION_AXES_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "ir/attributes.h"

namespace hilo::partition {

using Axis = int64_t;  // A position in the AxisTable.
using Axes = Int64s;   // The major one first.
using AxisSpan = Int64Span;

// The axis of size 1, on which all partitions are at 0.
inline constexpr Axis kTrivialAxis = 0;

class AxisTable {
 public:
  explicit AxisTable(int64_t partitions);

  int64_t partitions() const { return partitions_; }

  // The axes of prime size whose coordinates are the digits of `index`, which gives each partition
  // a number below `size`. Where the primes differ, it takes the order that reuses known axes.
  Axes Factorize(Int64Span index, int64_t size);
  // One axis, of any size, that tells apart the partitions that any of `axes` tells apart.
  Axis Join(AxisSpan axes);

  int64_t Size(AxisSpan axes) const;
  // For each partition, the number whose digits are its coordinates.
  Int64s Index(AxisSpan axes) const;

  // Whether every combination of coordinates belongs to equally many partitions, as it does for
  // distinct axes of one mesh. Only such axes can split one array.
  bool AreIndependent(AxisSpan axes) const;

  // The groups for a collective. The members of one differ `along` some axes, in whose order they
  // are listed, and agree on the `fixed` ones. All of those must be independent.
  Int64Lists Groups(AxisSpan along, AxisSpan fixed) const;

 private:
  struct Entry {
    int64_t size;
    Int64s coordinates;
  };

  Axis Intern(Entry entry);
  std::vector<Entry> Digits(Int64Span index, Int64Span primes) const;
  int Familiarity(absl::Span<const Entry> digits) const;

  int64_t partitions_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<Int64s, Axis> by_coordinates_;
  absl::flat_hash_map<Axes, Axis> joins_;
  mutable absl::flat_hash_map<Axes, bool> independent_;
};

// Whether `axes` starts with `prefix`.
bool StartsWith(AxisSpan axes, AxisSpan prefix);

}  // namespace hilo::partition

#endif  // HILO_PASSES_PARTITION_AXES_H_
