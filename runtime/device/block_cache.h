// Keeps freed blocks of memory for a short while, for the next request of their size.
//
// A page fault costs more than most kernels spend on the page, so a program that runs again and
// again must get the same blocks back. All else goes back to the source, in two ways:
//
// - A thread sweeps the cache once a second, and releases what has lain there since the last sweep.
// - A request that the cache cannot serve empties it first if it has grown too large: past both
//   64 MiB and the most that was in use lately, or past half of what is left of the budget.
#ifndef HILO_RUNTIME_DEVICE_BLOCK_CACHE_H_
#define HILO_RUNTIME_DEVICE_BLOCK_CACHE_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"

namespace hilo {

// Where a cache gets its blocks. Several threads may call it at once.
class BlockSource {
 public:
  virtual ~BlockSource() = default;

  virtual absl::StatusOr<void*> Acquire(int64_t size) = 0;
  virtual void Release(void* address, int64_t size) = 0;
  // Follows each sweep, for work that is too slow to do for each block. After the sweep that
  // leaves the cache empty, `is_idle`, no other follows until a block is freed.
  virtual void Trim(bool is_idle) {}
};

struct BlockCacheOptions {
  int64_t budget = 0;  // For the blocks in use and those in the cache together, in bytes.
  // Not tuned. A block that is released has been idle for far longer than it takes to fault it in.
  std::chrono::milliseconds sweep_period = std::chrono::seconds(1);
};

// Safe to use from many threads.
class BlockCache {
 public:
  // `source` outlives the cache.
  BlockCache(BlockSource& source, const BlockCacheOptions& options);
  ~BlockCache();

  // `bytes` is positive. The source is asked for a multiple of 64 that is up to 1/16 more, so that
  // arrays of nearly one size share their blocks.
  absl::StatusOr<void*> Allocate(int64_t bytes);
  void Free(void* address, int64_t bytes);

  int64_t live_bytes() const { return live_bytes_.load(std::memory_order_relaxed); }

  // What the cache's own thread does in each period.
  void Sweep();

 private:
  // The blocks that were freed in one period.
  struct Generation {
    void* Take(int64_t size);  // Null if it has none.

    // By size. Abseil's maps would not survive a failure to grow.
    std::unordered_map<int64_t, std::vector<void*>> blocks;
    int64_t bytes = 0;
    int64_t peak_live_bytes = 0;  // During the period.
  };

  int64_t cached_bytes() const { return young_.bytes + old_.bytes; }
  void AddLiveBytes(int64_t bytes);
  bool IsTooLargeFor(int64_t size) const;
  void ReleaseAll();
  void Release(const Generation& generation);
  void SweepUntilStopped();

  BlockSource& source_;
  const BlockCacheOptions options_;

  std::mutex mutex_;
  Generation young_;                     // This period's.
  Generation old_;                       // The last period's, which the next sweep releases.
  std::atomic<int64_t> live_bytes_ = 0;  // Written with the mutex held.

  std::condition_variable wake_sweeper_;
  bool needs_sweeps_ = false;
  bool stopping_ = false;
  std::thread sweeper_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_DEVICE_BLOCK_CACHE_H_
