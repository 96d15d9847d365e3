// Runs one launch of a simulated kernel.
//
// Blocks run one at a time, and so do the threads of a block, in an order that the seed decides.
// The first access that is out of bounds, misaligned or racing is a fault, and so are threads that
// wait at different barriers, shuffles or matrix instructions. An asynchronous copy destroys its
// target at once, and its data arrives only when the thread waits for it.
#ifndef HILO_RUNTIME_GPU_SIM_GRID_H_
#define HILO_RUNTIME_GPU_SIM_GRID_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/sim/abi.h"
#include "runtime/gpu/sim/architectures.h"
#include "runtime/simulator_counters.h"

namespace hilo::sim {

struct Grid {
  const Kernel* kernel = nullptr;
  std::string_view name;
  uint32_t blocks = 0;
  uint32_t threads_per_block = 0;
  uint32_t dynamic_shared_bytes = 0;
  uint32_t wave_size = 0;
  Architecture architecture;
  std::span<const uint64_t> arguments;
  std::span<const gpu::Extent> extents;  // All the global memory that it may touch.
  uint64_t seed = 0;
};

// Adds its traffic to `counters`, unless that is null.
absl::Status RunGrid(const Grid& grid, SimulatorCounters* counters);

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_GRID_H_
