#include "runtime/device/block_cache.h"

#include <algorithm>
#include <bit>
#include <new>
#include <system_error>
#include <utility>

namespace hilo {
namespace {

constexpr int64_t kSizesPerOctave = 16;
constexpr int64_t kSmallestSize = 64;
// A cache of this size is never too large for want of bytes in use.
constexpr int64_t kAllowance = 64 << 20;

int64_t BlockSize(int64_t bytes) {
  const auto octave = static_cast<int64_t>(std::bit_floor<uint64_t>(bytes));
  const int64_t step = std::max(octave / kSizesPerOctave, kSmallestSize);
  return (bytes + step - 1) & -step;
}

}  // namespace

void* BlockCache::Generation::Take(int64_t size) {
  const auto found = blocks.find(size);
  if (found == blocks.end() || found->second.empty()) return nullptr;
  void* const address = found->second.back();
  found->second.pop_back();
  bytes -= size;
  return address;
}

BlockCache::BlockCache(BlockSource& source, const BlockCacheOptions& options)
    : source_(source), options_(options) {
  try {
    sweeper_ = std::thread(&BlockCache::SweepUntilStopped, this);
  } catch (const std::system_error&) {
    // Then nothing is kept.
  }
}

BlockCache::~BlockCache() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_sweeper_.notify_one();
  if (sweeper_.joinable()) sweeper_.join();
  ReleaseAll();
  source_.Trim(/*is_idle=*/false);
}

absl::StatusOr<void*> BlockCache::Allocate(int64_t bytes) {
  const int64_t size = BlockSize(bytes);
  std::unique_lock lock(mutex_);
  void* cached = young_.Take(size);
  if (cached == nullptr) cached = old_.Take(size);
  if (cached != nullptr) {
    AddLiveBytes(size);
    return cached;
  }
  const bool is_too_large = IsTooLargeFor(size);
  lock.unlock();

  if (is_too_large) ReleaseAll();
  absl::StatusOr<void*> fresh = source_.Acquire(size);
  if (absl::IsResourceExhausted(fresh.status())) {
    ReleaseAll();
    fresh = source_.Acquire(size);
  }
  lock.lock();
  if (fresh.ok()) AddLiveBytes(size);
  return fresh;
}

void BlockCache::Free(void* address, int64_t bytes) {
  const int64_t size = BlockSize(bytes);
  const std::scoped_lock lock(mutex_);
  AddLiveBytes(-size);
  if (!sweeper_.joinable()) return source_.Release(address, size);
  try {
    young_.blocks[size].push_back(address);
    young_.bytes += size;
  } catch (const std::bad_alloc&) {  // Destructors call this.
    source_.Release(address, size);
  }
  if (!std::exchange(needs_sweeps_, true)) wake_sweeper_.notify_one();
}

void BlockCache::AddLiveBytes(int64_t bytes) {
  live_bytes_.store(live_bytes() + bytes, std::memory_order_relaxed);
  young_.peak_live_bytes = std::max(young_.peak_live_bytes, live_bytes());
}

// A loop over several programs needs the blocks of each in turn, which together may be as much
// again as its peak.
bool BlockCache::IsTooLargeFor(int64_t size) const {
  const int64_t live = live_bytes() + size;
  const int64_t peak = std::max({live, young_.peak_live_bytes, old_.peak_live_bytes});
  return cached_bytes() > std::min(std::max(peak, kAllowance), (options_.budget - live) / 2);
}

void BlockCache::ReleaseAll() {
  for (Generation* generation : {&young_, &old_}) {
    std::unique_lock lock(mutex_);
    const Generation taken =
        std::exchange(*generation, {.peak_live_bytes = generation->peak_live_bytes});
    lock.unlock();
    Release(taken);
  }
}

void BlockCache::Release(const Generation& generation) {
  for (const auto& [size, addresses] : generation.blocks) {
    for (void* address : addresses) source_.Release(address, size);
  }
}

void BlockCache::Sweep() {
  std::unique_lock lock(mutex_);
  const Generation expired =
      std::exchange(old_, std::exchange(young_, {.peak_live_bytes = live_bytes()}));
  const bool is_idle = cached_bytes() == 0;
  needs_sweeps_ = !is_idle;
  lock.unlock();
  Release(expired);
  source_.Trim(is_idle);
}

void BlockCache::SweepUntilStopped() {
  while (true) {
    std::unique_lock lock(mutex_);
    wake_sweeper_.wait(lock, [&] { return needs_sweeps_ || stopping_; });
    if (wake_sweeper_.wait_for(lock, options_.sweep_period, [&] { return stopping_; })) return;
    lock.unlock();
    Sweep();
  }
}

}  // namespace hilo
