// Counts what one launch asks of the memory system.
//
// The lanes of a wave run one after another, so their accesses are collected and then grouped:
// those that reach a site in the same iteration of its loop make one wave-wide access.
#ifndef HILO_RUNTIME_GPU_SIM_TRAFFIC_H_
#define HILO_RUNTIME_GPU_SIM_TRAFFIC_H_

#include <array>
#include <cstdint>
#include <deque>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/simulator_counters.h"

namespace hilo::sim {

inline constexpr int kMaxLanes = 64;

class Traffic {
 public:
  Traffic(uint32_t sites, int64_t cache_bytes, SimulatorCounters& counters)
      : sites_(sites), cache_bytes_(cache_bytes), counters_(counters) {}

  // `flags` are AccessFlags, with the space resolved. Shared addresses count from the block's base.
  void Record(uint32_t site, uint32_t lane, uint32_t iteration, uint64_t address, uint32_t bytes,
              uint32_t flags);
  // The wave's lanes have met again, or finished.
  void Converge();
  void CountMultiplyAdds(int64_t count) { counters_.matrix_multiply_adds += count; }

 private:
  struct WideAccess {
    uint64_t lanes = 0;
    std::array<uint64_t, kMaxLanes> addresses;
  };
  struct Site {
    uint32_t bytes = 0;
    uint32_t flags = 0;
    std::array<uint32_t, kMaxLanes> visits = {};
    std::vector<WideAccess> accesses;
  };
  // For each run of 64 sectors, those that have been touched.
  using Sectors = absl::flat_hash_map<uint64_t, uint64_t>;

  void CountGlobal(const Site& site, const WideAccess& access);
  void CountShared(const Site& site, const WideAccess& access);
  // Brings a sector into the cache. Gives its bytes if it was not there, and else 0.
  int64_t Cache(uint64_t sector);

  std::vector<Site> sites_;
  std::vector<uint32_t> visited_;
  Sectors read_;
  Sectors written_;
  // The cache is empty when the launch begins, and evicts the sector that came first.
  const int64_t cache_bytes_;
  Sectors cached_;
  std::deque<uint64_t> cached_by_age_;
  SimulatorCounters& counters_;
};

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_TRAFFIC_H_
