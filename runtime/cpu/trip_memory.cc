#include "runtime/cpu/trip_memory.h"

#include <algorithm>
#include <span>
#include <utility>

namespace hilo {
namespace {

constexpr int64_t kAlignment = 64;  // Of allocations, and so of the block and each range in it.
constexpr int64_t kMostBlockBytes = int64_t{1} << 60;  // Keeps the sum from overflowing.

template <typename T>
std::pair<int32_t, int64_t> StartOf(const T& range) {
  return {range.allocation, range.offset};
}

}  // namespace

TripMemory::TripMemory(const Command& loop) {
  const IndependentTrips& trips = *loop.As<WhileCommand>()->independent_trips;
  std::vector<BufferSlice> written;
  std::vector<int32_t> allocations;
  for (const IndependentTrips::Counter& counter : trips.counters) {
    written.push_back(counter.slice.slice);
  }
  Walk(loop.children[1], [&](const Command& command) {
    for (const BufferUse& use : command.buffer_uses()) {
      allocations.push_back(use.slice.allocation);
      const bool is_output = std::ranges::count(trips.outputs, use.slice, &ShapedSlice::slice) > 0;
      if (use.access != Access::kRead && !is_output) written.push_back(use.slice);
    }
    return absl::OkStatus();
  }).IgnoreError();
  AddPrivateRanges(std::move(written));
  for (const int32_t allocation : allocations) {
    const auto number = static_cast<int32_t>(regions_.size());
    if (shared_regions_.try_emplace(allocation, number).second) regions_.push_back({allocation});
  }
}

// Slices that overlap, as temporaries with different lives do, stay in one range.
void TripMemory::AddPrivateRanges(std::vector<BufferSlice> written) {
  std::erase_if(written, [](const BufferSlice& slice) { return slice.size == 0; });
  std::ranges::sort(written, {}, StartOf<BufferSlice>);
  for (const BufferSlice& slice : written) {
    Region* last = regions_.empty() ? nullptr : &regions_.back();
    if (last && last->allocation == slice.allocation && slice.offset <= last->offset + last->size) {
      last->size = std::max(last->size, slice.offset + slice.size - last->offset);
    } else {
      regions_.push_back({slice.allocation, slice.offset, slice.size});
    }
  }
  private_count_ = regions_.size();
  for (Region& range : regions_) {
    range.offset_in_block = block_bytes_;
    block_bytes_ = std::min(block_bytes_ + RoundUp(range.size, kAlignment), kMostBlockBytes);
  }
}

BufferSlice TripMemory::Locate(const BufferSlice& slice) const {
  const std::span<const Region> ranges(regions_.data(), private_count_);
  const auto after = std::ranges::upper_bound(ranges, StartOf(slice), {}, StartOf<Region>);
  if (after != ranges.begin()) {
    const Region& range = after[-1];
    const int64_t offset = slice.offset - range.offset;
    if (range.allocation == slice.allocation && offset + slice.size <= range.size) {
      return {static_cast<int32_t>(&range - ranges.data()), offset, slice.size};
    }
  }
  return {shared_regions_.at(slice.allocation), slice.offset, slice.size};
}

}  // namespace hilo
