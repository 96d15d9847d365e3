#include "runtime/gpu/allocator.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "ir/shape.h"
#include "ir/status.h"

namespace hilo::gpu {
namespace {

// Sizes within about 3% of each other share their blocks.
int64_t RoundSize(int64_t bytes) {
  return RoundUp(bytes, std::max<int64_t>(256, std::bit_floor<uint64_t>(bytes) / 32));
}

// For the short-lived arrays between programs. Neither size has been measured. A simulator's memory
// is the host's, which is cheap to allocate and which the rest of the process needs.
int64_t ReserveBytes(const Context& context) {
  return IsSimulator(context.platform) ? 32 << 20 : context.description.memory_bytes / 16;
}

}  // namespace

CachingAllocator::~CachingAllocator() { ReportTeardown(ShrinkCache(0, Lock(mutex_))); }

absl::StatusOr<std::byte*> CachingAllocator::Allocate(int64_t bytes) {
  if (bytes > context_.description.memory_bytes) {
    return ResourceExhausted("the device has ", context_.description.memory_bytes, " bytes");
  }
  const int64_t size = RoundSize(bytes);
  Lock lock(mutex_);
  used_bytes_ += size;
  if (const auto found = cache_.lower_bound({size, nullptr});
      found != cache_.end() && found->first.first == size) {
    std::byte* const data = found->first.second;
    by_age_.erase(found->second);
    cache_.erase(found);
    cached_bytes_ -= size;
    return data;
  }
  const auto ask_driver = [&](int64_t cache_limit, Lock held) -> absl::StatusOr<std::byte*> {
    HILO_RETURN_IF_ERROR(ShrinkCache(cache_limit, std::move(held)));
    HILO_RETURN_IF_ERROR(context_.Enter());
    return context_.driver->Allocate(size);
  };
  const int64_t limit = CacheLimit();
  absl::StatusOr<std::byte*> data = ask_driver(limit, std::move(lock));
  if (CodeOf(data.status()) == ErrorCode::kOutOfMemory) data = ask_driver(0, Lock(mutex_));
  if (!data.ok()) {
    const Lock again(mutex_);
    used_bytes_ -= size;
  }
  return data;
}

void CachingAllocator::Free(std::byte* data, int64_t bytes) {
  const Block block = {RoundSize(bytes), data};
  Lock lock(mutex_);
  cache_[block] = ++blocks_freed_;
  by_age_[blocks_freed_] = block;
  cached_bytes_ += block.first;
  used_bytes_ -= block.first;
  const int64_t limit = CacheLimit();
  ReportTeardown(ShrinkCache(limit, std::move(lock)));
}

void CachingAllocator::AddArena(int64_t bytes) {
  const Lock lock(mutex_);
  arenas_.insert(bytes);
}

void CachingAllocator::RemoveArena(int64_t bytes) {
  Lock lock(mutex_);
  arenas_.erase(arenas_.find(bytes));
  const int64_t limit = CacheLimit();
  ReportTeardown(ShrinkCache(limit, std::move(lock)));
}

int64_t CachingAllocator::CacheLimit() const {
  const int64_t arena = std::min(*arenas_.rbegin(), context_.description.memory_bytes);
  const int64_t wanted = used_bytes_ + RoundSize(arena) + ReserveBytes(context_);
  if (context_.memory_limit == 0) return wanted;
  return std::clamp<int64_t>(context_.memory_limit - used_bytes_, 0, wanted);
}

absl::Status CachingAllocator::ShrinkCache(int64_t limit, Lock lock) {
  std::vector<std::byte*> surplus;
  while (cached_bytes_ > limit) {
    const Block oldest = by_age_.extract(by_age_.begin()).mapped();
    cache_.erase(oldest);
    cached_bytes_ -= oldest.first;
    surplus.push_back(oldest.second);
  }
  lock.unlock();
  if (surplus.empty()) return absl::OkStatus();
  absl::Status status = context_.Enter();
  for (std::byte* const data : surplus) status.Update(context_.driver->Free(data));
  return status;
}

}  // namespace hilo::gpu
