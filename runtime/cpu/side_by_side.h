// Finds the commands of a sequence that the CPU runs side by side, each on one thread of its pool.
#ifndef HILO_RUNTIME_CPU_SIDE_BY_SIDE_H_
#define HILO_RUNTIME_CPU_SIDE_BY_SIDE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "runtime/commands/command.h"
#include "runtime/commands/dependencies.h"

namespace hilo {

// Whether `command` is a kernel that is too small or too whole to split, but could join a group.
bool CanJoinKernelGroup(const Command& command, int threads);

// Where the run of independent kernels from `first` ends, if they are worth running side by side.
std::optional<int32_t> FindKernelGroup(std::span<const Command> commands, int32_t first,
                                       const Dependencies& dependencies, int threads);

// Async starts whose bodies only compute, and are all in flight at one point of the sequence. A
// body may run at any time up to its done, so all of them run there, as the tasks of one job.
//
//   start a;  copy;  start b;  kernel;  done a;  done b     runs as     copy;  kernel;  {a, b}
struct AsyncGroup {
  std::vector<int32_t> starts;
  int32_t end = 0;  // The first command that waits for one of them.
};

// The group that begins with the start at `first`, if it is faster than one body after another.
std::optional<AsyncGroup> FindAsyncGroup(std::span<const Command> commands, int32_t first,
                                         const Dependencies& dependencies, int threads);

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_SIDE_BY_SIDE_H_
