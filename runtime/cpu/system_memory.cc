#include "runtime/cpu/system_memory.h"

#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <new>
#include <utility>

#include "ir/shape.h"
#include "ir/status.h"

namespace hilo {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr int64_t kHugePage = 2 << 20;

// These sizes are estimates. A smaller array covers too few sets of a cache to need staggering, or
// too few pages to repay a mapping.
constexpr int64_t kSmallestStaggered = 16 << 10;
constexpr int64_t kSmallestMapped = 64 << 10;
// Smaller blocks share huge pages. They are cut, one after another, from ranges of kSharedBytes.
constexpr int64_t kSmallestUnshared = 2 * kHugePage;
constexpr int64_t kSharedBytes = 8 * kHugePage;

// The sets of a first-level cache repeat after this many bytes.
constexpr int64_t kSetPeriod = 4096;
// Each block starts this much further into its pages than the last. An odd count of lines visits
// every set of the cache before it repeats one.
constexpr int64_t kStagger = kSetPeriod + 9 * kCacheLine;
constexpr int64_t kStaggerPeriod = 64;

// A trim visits all the free memory of the process, so it waits until it has this much to gain.
constexpr int64_t kBytesWorthTrimming = 4 << 20;

// Stands just before each block, and says what memory it lies in.
struct Header {
  std::byte* start = nullptr;
  size_t mapped_bytes = 0;  // 0 if `start` is from malloc.
};

void* WithHeader(std::byte* block, const Header& header) {
  new (block - sizeof(Header)) Header(header);
  return block;
}

// How far it is from `address` up to the next one that is `offset` past a multiple of `period`.
int64_t DistanceTo(const std::byte* address, int64_t offset, int64_t period) {
  return static_cast<int64_t>((offset - reinterpret_cast<uintptr_t>(address)) % period);
}

// aligned_alloc has no offset, and the ends that it cuts off fragment the heap.
void* AcquireOnHeap(int64_t size, int64_t offset, int64_t period) {
  auto* const start = static_cast<std::byte*>(std::malloc(sizeof(Header) + period + size));
  if (start == nullptr) return nullptr;
  std::byte* const earliest = start + sizeof(Header);
  return WithHeader(earliest + DistanceTo(earliest, offset, period), {start});
}

void Unmap(std::span<std::byte> pages) {
  if (!pages.empty()) munmap(pages.data(), pages.size());
}

// Starts on a huge page. What does not fill one at the end lies on small pages. Empty on failure.
std::span<std::byte> MapHugePages(int64_t length) {
  const size_t padded = length + kHugePage;
  void* const address =
      mmap(nullptr, padded, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) return {};
  const std::span<std::byte> all(static_cast<std::byte*>(address), padded);
  const int64_t before = DistanceTo(all.data(), 0, kHugePage);
  Unmap(all.first(before));
  Unmap(all.subspan(before + length));
  const std::span<std::byte> pages = all.subspan(before, length);
  madvise(pages.data(), length, MADV_HUGEPAGE);  // A refusal costs only speed.
  return pages;
}

// Linux keeps the whole of a huge page that is partly unmapped, until it is short of memory. Advice
// on a part makes it split the page now. The neighbours stay where they are.
void UnmapPartOfHugePages(std::span<std::byte> pages) {
  if (!pages.empty()) madvise(pages.data(), pages.size(), MADV_FREE);
  Unmap(pages);
}

}  // namespace

SystemMemory::~SystemMemory() { Unmap(uncut_); }

absl::StatusOr<void*> SystemMemory::Acquire(int64_t size) {
  void* block = nullptr;
  if (size < kSmallestStaggered) {
    block = AcquireOnHeap(size, 0, kCacheLine);
  } else {
    const auto offset = static_cast<int64_t>(staggered_blocks_++ % kStaggerPeriod * kStagger);
    const bool is_mapped = size >= kSmallestUnshared ||
                           (size >= kSmallestMapped && mapped_blocks_ < most_mapped_blocks_);
    block = is_mapped ? AcquirePages(size, offset) : AcquireOnHeap(size, offset, kSetPeriod);
  }
  if (block == nullptr) return ResourceExhausted("the system refused the memory");
  return block;
}

void* SystemMemory::AcquirePages(int64_t size, int64_t offset) {
  // The pages hold [unused offset][a line with the Header][the block]. Blocks that share huge pages
  // start on different small pages already, so they need only the offset within a page.
  const bool shares = size < kSmallestUnshared;
  const int64_t lead = kCacheLine + (shares ? offset % kSetPeriod : offset);
  const int64_t length = RoundUp(lead + size, getpagesize());
  const std::span<std::byte> pages = shares ? CutFromSharedHugePages(length) : MapHugePages(length);
  if (pages.empty()) return nullptr;
  ++mapped_blocks_;
  return WithHeader(pages.data() + lead, {pages.data(), pages.size()});
}

std::span<std::byte> SystemMemory::CutFromSharedHugePages(int64_t length) {
  const std::scoped_lock lock(mutex_);
  if (std::ssize(uncut_) < length) {
    UnmapPartOfHugePages(std::exchange(uncut_, MapHugePages(kSharedBytes)));
    if (uncut_.empty()) return {};
  }
  return std::exchange(uncut_, uncut_.subspan(length)).first(length);
}

void SystemMemory::Release(void* address, int64_t size) {
  const Header header = static_cast<const Header*>(address)[-1];
  if (header.mapped_bytes == 0) {
    std::free(header.start);
    untrimmed_bytes_ += size;
    return;
  }
  const std::span<std::byte> pages(header.start, header.mapped_bytes);
  size < kSmallestUnshared ? UnmapPartOfHugePages(pages) : Unmap(pages);
  --mapped_blocks_;
}

// By itself malloc gives back only the end of its heap, which one live array can hold in place.
// Compiling frees much that is no block, so an idle process trims whatever the count.
void SystemMemory::Trim(bool is_idle) {
  if (!is_idle && untrimmed_bytes_ < kBytesWorthTrimming) return;
  untrimmed_bytes_ = 0;
  malloc_trim(0);
}

}  // namespace hilo
