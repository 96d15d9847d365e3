#include "runtime/cpu/host_allocator.h"

#include "ir/status.h"
#include "runtime/cpu/machine.h"
#include "runtime/device/byte_size.h"

namespace hilo {
namespace {

int64_t Budget(const ClientOptions& options, int64_t capacity) {
  const bool is_limited =
      options.memory_limit > 0 && options.memory_limit < capacity / options.devices;
  return is_limited ? options.memory_limit * options.devices : capacity;
}

}  // namespace

HostAllocator::HostAllocator(const ClientOptions& options)
    : capacity_(UsableMemoryBytes()), cache_(system_, {.budget = Budget(options, capacity_)}) {}

absl::StatusOr<void*> HostAllocator::Allocate(int64_t bytes) {
  if (bytes > capacity_ - cache_.live_bytes()) {
    return ResourceExhausted("the host has ", FormatBytes(capacity_));
  }
  return cache_.Allocate(bytes);
}

}  // namespace hilo
