// What a simulated GPU has counted since it was made.
#ifndef HILO_RUNTIME_SIMULATOR_COUNTERS_H_
#define HILO_RUNTIME_SIMULATOR_COUNTERS_H_

#include <cstdint>

namespace hilo {

struct SimulatorCounters {
  int64_t launches = 0;
  // The distinct 32-byte sectors of global memory, in bytes, summed over launches.
  int64_t bytes_read = 0;
  int64_t bytes_written = 0;
  int64_t bank_conflicts = 0;
  // Summed over warp-wide accesses: the distinct bytes asked for, and those of the sectors touched.
  int64_t bytes_requested = 0;
  int64_t bytes_in_touched_sectors = 0;
  // The sectors that were read and were not in a cache of the device's size, in bytes.
  int64_t bytes_fetched = 0;
  int64_t matrix_multiply_adds = 0;  // Done by matrix instructions.
};

}  // namespace hilo

#endif  // HILO_RUNTIME_SIMULATOR_COUNTERS_H_
