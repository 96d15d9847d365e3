// Host memory for arrays: the system's, behind a cache, and no more than the host has.
#ifndef HILO_RUNTIME_CPU_HOST_ALLOCATOR_H_
#define HILO_RUNTIME_CPU_HOST_ALLOCATOR_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "runtime/client_options.h"
#include "runtime/cpu/system_memory.h"
#include "runtime/device/block_cache.h"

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
  const int64_t capacity_;
  SystemMemory system_;
  BlockCache cache_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_HOST_ALLOCATOR_H_
