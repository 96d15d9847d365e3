// How a GPU runs a tree of commands, worked out once when a program is loaded.
//
// Kernels, copies, memsets and matmuls need nothing of the host, so they can be recorded. Each run
// of them is a batch, whatever sequences and async pairs they were nested in. A batch spreads over
// several streams as its dependencies allow, and begins and ends on the first:
//
//   slot 0:  -+-- a ------- c --+-- e --+-
//   slot 1:   +-- b ---- d -----+       |      c needs a; d needs b; e needs c and d
//   slot 2:   +-- f --------------------+
//
// Issued to streams, that is events and waits. Captured, the same calls are a graph's edges.
// Where a capture must stay on one stream, the graph is the nodes in their order.
#ifndef HILO_RUNTIME_GPU_PLAN_H_
#define HILO_RUNTIME_GPU_PLAN_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/commands/command.h"

namespace hilo::gpu {

struct Batch {
  struct Node {
    const Command* command = nullptr;
    BufferUses uses;
    int slot = 0;
    std::vector<int32_t> waits;  // Earlier nodes of other slots.
    int32_t last_waiter = -1;    // -1 if no node waits for this one.
  };

  std::vector<Node> nodes;
  int slots = 1;
  std::vector<int32_t> allocations;  // Those that it uses, whose addresses a graph holds.
};

// What the host does next. It issues a batch, or runs a command that the host takes part in: a
// loop, a conditional, a custom call, a collective, or the start or done of an async body that has
// one of those.
struct HostAction {
  const Command* command = nullptr;  // Null for a batch.
  int32_t batch = -1;
  int32_t first_child = -1;  // The blocks of the command's children follow one another.
};

struct Plan {
  std::vector<std::vector<HostAction>> blocks;  // The first is the root's.
  std::vector<Batch> batches;
};

// A matmul that `use_blas` declines gives way to its child. The plan points into `root`.
Plan MakePlan(const Command& root, absl::FunctionRef<bool(const MatmulCommand&)> use_blas);

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_PLAN_H_
