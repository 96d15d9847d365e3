// The memory of a loop whose trips run at the same time (IndependentTrips).
#ifndef HILO_RUNTIME_CPU_TRIP_MEMORY_H_
#define HILO_RUNTIME_CPU_TRIP_MEMORY_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/commands/command.h"

namespace hilo {

// All that a trip writes, except for the outputs, is private: each thread needs its own copy. The
// first thread uses the program's memory, and each other one a block that holds the private ranges:
//
//   the arena       | input | counter | output | temporary | temporary |
//   another thread          | counter |        | temporary   temporary |    packed into one block
class TripMemory {
 public:
  // A private range, or an allocation that all threads share.
  struct Region {
    int32_t allocation = 0;
    int64_t offset = 0;
    int64_t size = 0;                        // Of a private range.
    std::optional<int64_t> offset_in_block;  // Likewise.
  };

  // `loop` has independent trips.
  explicit TripMemory(const Command& loop);

  const std::vector<Region>& regions() const { return regions_; }
  int64_t block_bytes() const { return block_bytes_; }

  // Where a slice of the loop's body is, with a region's number in place of the allocation.
  BufferSlice Locate(const BufferSlice& slice) const;

 private:
  void AddPrivateRanges(std::vector<BufferSlice> written);

  std::vector<Region> regions_;  // The private ones first, in order.
  size_t private_count_ = 0;
  absl::flat_hash_map<int32_t, int32_t> shared_regions_;  // By allocation.
  int64_t block_bytes_ = 0;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_TRIP_MEMORY_H_
