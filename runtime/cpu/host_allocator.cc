#include "runtime/cpu/host_allocator.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>

#include "ir/shape.h"
#include "ir/status.h"
#include "runtime/byte_size.h"
#include "runtime/cpu/machine.h"

namespace hilo {
namespace {

constexpr int64_t kHugePage = 2 << 20;
constexpr int64_t kSmallestMapped = kHugePage;
constexpr int64_t kSmallestStaggered = 16 << 10;
// The sets of a first-level cache repeat after this many bytes.
constexpr int64_t kSetPeriod = 4096;
// That and nine cache lines. An odd count of lines visits every set before it repeats one.
constexpr int64_t kStagger = kSetPeriod + 9 * 64;
constexpr int64_t kStaggerPeriod = 64;
// A trim visits all the free memory of the process, so it waits until it has this much to gain.
constexpr int64_t kBytesWorthTrimming = 4 << 20;

// How far it is from `address` up to the next one that is `offset` past a multiple of `period`.
int64_t DistanceTo(const std::byte* address, int64_t offset, int64_t period) {
  return static_cast<int64_t>((offset - reinterpret_cast<uintptr_t>(address)) % period);
}

// The address that malloc gave stands just before the block. aligned_alloc has no offset, and the
// ends that it cuts off fragment the heap.
void* AllocateOnHeap(int64_t size, int64_t offset, int64_t period) {
  void* const start = std::malloc(sizeof(void*) + period + size);
  if (start == nullptr) return nullptr;
  std::byte* const earliest = static_cast<std::byte*>(start) + sizeof(void*);
  void* const block = earliest + DistanceTo(earliest, offset, period);
  static_cast<void**>(block)[-1] = start;
  return block;
}

void FreeOnHeap(void* block) { std::free(static_cast<void**>(block)[-1]); }

// The mapping starts on a huge page, `offset` before the block, and ends with the block. So its
// last part lies on small pages, and little more than the block is ever resident.
void* Map(int64_t size, int64_t offset) {
  const int64_t length = RoundUp(offset + size, getpagesize());
  void* const mapped =
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) return nullptr;
  const int64_t before = DistanceTo(static_cast<std::byte*>(mapped), 0, kHugePage);
  std::byte* const start = static_cast<std::byte*>(mapped) + before;
  if (before > 0) munmap(mapped, before);
  munmap(start + length, kHugePage - before);
  madvise(start, length, MADV_HUGEPAGE);  // Without huge pages all is the same, but slower.
  return start + offset;
}

void Unmap(void* block, int64_t size) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(block) % kHugePage;
  munmap(static_cast<std::byte*>(block) - offset, offset + size);
}

int64_t Budget(const ClientOptions& options, int64_t capacity) {
  const bool is_limited =
      options.memory_limit > 0 && options.memory_limit < capacity / options.devices;
  return is_limited ? options.memory_limit * options.devices : capacity;
}

}  // namespace

absl::StatusOr<void*> HostAllocator::SystemMemory::Acquire(int64_t size) {
  void* block = nullptr;
  if (size < kSmallestStaggered) {
    block = AllocateOnHeap(size, 0, kAlignment);
  } else {
    const auto offset = static_cast<int64_t>(staggered_blocks_++ % kStaggerPeriod * kStagger);
    block = size < kSmallestMapped ? AllocateOnHeap(size, offset, kSetPeriod) : Map(size, offset);
  }
  if (block == nullptr) return ResourceExhausted("the system refused the memory");
  return block;
}

void HostAllocator::SystemMemory::Release(void* address, int64_t size) {
  if (size >= kSmallestMapped) return Unmap(address, size);
  FreeOnHeap(address);
  untrimmed_bytes_ += size;
}

// By itself malloc gives back only the end of its heap, which one live array can hold in place.
void HostAllocator::SystemMemory::Trim() {
  if (untrimmed_bytes_ < kBytesWorthTrimming) return;
  untrimmed_bytes_ = 0;
  malloc_trim(0);
}

HostAllocator::HostAllocator(const ClientOptions& options)
    : capacity_(UsableMemoryBytes()), cache_(system_, {.budget = Budget(options, capacity_)}) {}

absl::StatusOr<void*> HostAllocator::Allocate(int64_t bytes) {
  if (bytes > capacity_ - cache_.live_bytes()) {
    return ResourceExhausted("the host has ", FormatBytes(capacity_));
  }
  return cache_.Allocate(bytes);
}

}  // namespace hilo
