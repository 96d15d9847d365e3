// Host memory for arrays: malloc's, or for a large array a mapping of its own on huge pages, behind
// a BlockCache. No block keeps another's memory resident.
//
// All but small blocks start at staggered offsets. Arrays that start a power of two apart would
// otherwise compete for the same sets of every cache.
#ifndef HILO_RUNTIME_CPU_HOST_ALLOCATOR_H_
#define HILO_RUNTIME_CPU_HOST_ALLOCATOR_H_

#include <atomic>
#include <cstdint>

#include "absl/status/statusor.h"
#include "runtime/block_cache.h"
#include "runtime/client_options.h"

namespace hilo {

// Safe to use from many threads.
class HostAllocator {
 public:
  static constexpr int64_t kAlignment = 64;

  // For all the devices of a client. What it caches fits in their memory limits too.
  explicit HostAllocator(const ClientOptions& options);

  absl::StatusOr<void*> Allocate(int64_t bytes);
  void Free(void* address, int64_t bytes) { cache_.Free(address, bytes); }

 private:
  class SystemMemory final : public BlockSource {
   public:
    absl::StatusOr<void*> Acquire(int64_t size) override;
    void Release(void* address, int64_t size) override;
    void Trim() override;

   private:
    std::atomic<uint64_t> staggered_blocks_ = 0;  // Made so far.
    std::atomic<int64_t> untrimmed_bytes_ = 0;    // Given back to malloc since the last trim.
  };

  const int64_t capacity_;
  SystemMemory system_;
  BlockCache cache_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_HOST_ALLOCATOR_H_
