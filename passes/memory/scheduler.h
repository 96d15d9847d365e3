// Chooses the order in which the instructions of each computation run.
#ifndef HILO_PASSES_MEMORY_SCHEDULER_H_
#define HILO_PASSES_MEMORY_SCHEDULER_H_

#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/module.h"
#include "passes/memory/leaves.h"

namespace hilo {

struct ScheduleOptions {
  // Moves async starts early and dones late, with independent work between them.
  bool hide_latency = true;
  // What that may add to a computation's peak memory: the larger of these two.
  int64_t extra_bytes = int64_t{16} << 20;
  int64_t extra_percent = 25;
  // No start moves early while this many are waiting for their dones.
  int64_t max_in_flight = 4;
};

// Orders for low peak memory, with the readers of an array before whatever updates it in place:
// a tied fusion, a loop, or the producer of a loop's next carry or of an aliased result. Side
// effects keep their order. The insides of kernels are left alone.
//
// Takes any verified module, and marks it as scheduled.
absl::StatusOr<bool> Schedule(Module& module, const ScheduleOptions& options = {});

// The computations that run as sequences of commands, each with its slots for BuildScheduleGraph.
absl::flat_hash_map<const Computation*, std::vector<Tie>> FindSequences(const Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_MEMORY_SCHEDULER_H_
