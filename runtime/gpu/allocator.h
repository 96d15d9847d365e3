// Keeps freed device memory for reuse. The driver's allocator takes a fraction of a millisecond,
// and freeing may wait for the whole device.
//
// The cache holds what the next step of a loop will ask for, and no more: as much as is in use, the
// largest arena of a loaded program, and a small reserve. The blocks that were freed first go back
// to the driver first.
#ifndef HILO_RUNTIME_GPU_ALLOCATOR_H_
#define HILO_RUNTIME_GPU_ALLOCATOR_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <utility>

#include "runtime/gpu/context.h"

namespace hilo::gpu {

class CachingAllocator {
 public:
  explicit CachingAllocator(const Context& context) : context_(context) {}
  ~CachingAllocator();

  // Of the cached blocks that fit, it gives the one at the lowest address. So addresses do not
  // depend on the order in which buffers were freed, and a loop soon repeats them, as graphs need.
  absl::StatusOr<std::byte*> Allocate(int64_t bytes);
  // The device must have finished with it: it may be handed out again at once.
  void Free(std::byte* data, int64_t bytes);

  // A program whose temporaries take `bytes` has been loaded, or unloaded.
  void AddArena(int64_t bytes);
  void RemoveArena(int64_t bytes);

 private:
  using Lock = std::unique_lock<std::mutex>;
  using Block = std::pair<int64_t, std::byte*>;  // Its rounded size, and its address.

  int64_t CacheLimit() const;
  // Unlocks `lock` before it calls the driver.
  absl::Status ShrinkCache(int64_t limit, Lock lock);

  const Context& context_;
  std::mutex mutex_;
  std::map<Block, int64_t> cache_;  // The number of each block in `by_age_`.
  std::map<int64_t, Block> by_age_;
  int64_t blocks_freed_ = 0;
  int64_t cached_bytes_ = 0;
  int64_t used_bytes_ = 0;
  std::multiset<int64_t> arenas_ = {0};
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_ALLOCATOR_H_
