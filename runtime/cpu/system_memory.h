// Blocks of host memory, each of which goes back to the system on its own: a live block keeps no
// other resident.
//
// Small blocks are malloc's. The others lie on huge pages, which malloc does not give: on small
// ones, a loop over arrays of 0.5 to 1.6 MB measured 5 to 20% slower. They start at staggered
// offsets, as arrays that start a power of two apart would compete for the same sets of a cache.
#ifndef HILO_RUNTIME_CPU_SYSTEM_MEMORY_H_
#define HILO_RUNTIME_CPU_SYSTEM_MEMORY_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>

#include "absl/status/statusor.h"
#include "runtime/device/block_cache.h"

namespace hilo {

// Blocks are aligned to 64 bytes.
class SystemMemory final : public BlockSource {
 public:
  // Each mapped block may end up as a mapping of its own, and Linux allows a process 65,530 by
  // default. Past `most_mapped_blocks`, all but large blocks come from malloc.
  explicit SystemMemory(int64_t most_mapped_blocks = 16'384)
      : most_mapped_blocks_(most_mapped_blocks) {}
  ~SystemMemory() override;

  absl::StatusOr<void*> Acquire(int64_t size) override;
  void Release(void* address, int64_t size) override;
  void Trim(bool is_idle) override;

 private:
  void* AcquirePages(int64_t size, int64_t offset);
  std::span<std::byte> CutFromSharedHugePages(int64_t length);

  const int64_t most_mapped_blocks_;
  std::mutex mutex_;
  std::span<std::byte> uncut_;  // Mapped, and in no block yet.
  std::atomic<int64_t> mapped_blocks_ = 0;
  std::atomic<uint64_t> staggered_blocks_ = 0;  // Made so far.
  std::atomic<int64_t> untrimmed_bytes_ = 0;    // Given back to malloc since the last trim.
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_SYSTEM_MEMORY_H_
