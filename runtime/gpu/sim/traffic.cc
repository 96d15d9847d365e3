#include "runtime/gpu/sim/traffic.h"

#include <algorithm>
#include <bit>

#include "absl/container/inlined_vector.h"
#include "runtime/gpu/sim/abi.h"

namespace hilo::sim {
namespace {

constexpr uint64_t kSectorBytes = 32;
constexpr uint32_t kBanks = 32;
constexpr uint32_t kBankBytes = 4;

// The sector's bytes if it is new, and else 0.
int64_t Insert(absl::flat_hash_map<uint64_t, uint64_t>& sectors, uint64_t sector) {
  uint64_t& run = sectors[sector / 64];
  const uint64_t bit = uint64_t{1} << (sector % 64);
  return std::exchange(run, run | bit) & bit ? 0 : kSectorBytes;
}

}  // namespace

void Traffic::Record(uint32_t site_index, uint32_t lane, uint32_t iteration, uint64_t address,
                     uint32_t bytes, uint32_t flags) {
  Site& site = sites_[site_index];
  if (site.accesses.empty()) {
    visited_.push_back(site_index);
    site.bytes = bytes;
    site.flags = flags;
  }
  // A lane may have skipped the site in some iterations.
  const uint32_t visit = std::max(site.visits[lane], iteration);
  site.visits[lane] = visit + 1;
  if (visit >= site.accesses.size()) site.accesses.resize(visit + 1);
  site.accesses[visit].lanes |= uint64_t{1} << lane;
  site.accesses[visit].addresses[lane] = address;
}

void Traffic::Converge() {
  for (const uint32_t index : visited_) {
    Site& site = sites_[index];
    for (const WideAccess& access : site.accesses) {
      if (access.lanes == 0) continue;
      site.flags& kShared ? CountShared(site, access) : CountGlobal(site, access);
    }
    site.accesses.clear();
    site.visits = {};
  }
  visited_.clear();
}

int64_t Traffic::Cache(uint64_t sector) {
  if (Insert(cached_, sector) == 0) return 0;
  cached_by_age_.push_back(sector);
  if (cached_by_age_.size() > cache_bytes_ / kSectorBytes) {
    const uint64_t oldest = cached_by_age_.front();
    cached_by_age_.pop_front();
    cached_[oldest / 64] &= ~(uint64_t{1} << (oldest % 64));
  }
  return kSectorBytes;
}

void Traffic::CountGlobal(const Site& site, const WideAccess& access) {
  absl::InlinedVector<uint64_t, kMaxLanes> starts;
  for (uint64_t lanes = access.lanes; lanes != 0; lanes &= lanes - 1) {
    starts.push_back(access.addresses[std::countr_zero(lanes)]);
  }
  if (!std::ranges::is_sorted(starts)) std::ranges::sort(starts);
  uint64_t covered = 0;  // All bytes and sectors before these two have been counted.
  uint64_t next_sector = 0;
  for (const uint64_t start : starts) {
    const uint64_t end = start + site.bytes;
    counters_.bytes_requested += end - std::max(start, covered);
    covered = end;
    next_sector = std::max(next_sector, start / kSectorBytes);
    for (; next_sector * kSectorBytes < end; ++next_sector) {
      counters_.bytes_in_touched_sectors += kSectorBytes;
      const int64_t missed = Cache(next_sector);
      if (!(site.flags & kStore)) {
        counters_.bytes_read += Insert(read_, next_sector);
        counters_.bytes_fetched += missed;
      }
      if (site.flags & (kStore | kAtomic)) counters_.bytes_written += Insert(written_, next_sector);
    }
  }
}

// The hardware serves 128 bytes' worth of lanes at a time: 32 lanes of words, or 8 of 16 bytes.
// Lanes that want the same word share it. Each further word that one bank must give is a conflict.
void Traffic::CountShared(const Site& site, const WideAccess& access) {
  const uint32_t words_per_lane = (site.bytes + kBankBytes - 1) / kBankBytes;
  const uint32_t group = std::max(1U, kBanks / words_per_lane);
  for (uint32_t first = 0; first < kMaxLanes && access.lanes >> first != 0; first += group) {
    absl::InlinedVector<uint64_t, kBanks> words;
    for (uint32_t lane = first; lane < std::min<uint32_t>(first + group, kMaxLanes); ++lane) {
      if ((access.lanes >> lane & 1) == 0) continue;
      for (uint32_t i = 0; i < words_per_lane; ++i) {
        words.push_back(access.addresses[lane] / kBankBytes + i);
      }
    }
    std::ranges::sort(words);
    words.erase(std::unique(words.begin(), words.end()), words.end());
    std::array<int, kBanks> load = {};
    for (const uint64_t word : words) ++load[word % kBanks];
    counters_.bank_conflicts += std::max(0, std::ranges::max(load) - 1);
  }
}

}  // namespace hilo::sim
