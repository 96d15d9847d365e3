// The commands that the CPU runs by calling a function on a range of tasks, and how many threads
// each is worth.
#ifndef HILO_RUNTIME_CPU_KERNEL_CALL_H_
#define HILO_RUNTIME_CPU_KERNEL_CALL_H_

#include <cstdint>
#include <optional>
#include <span>

#include "runtime/commands/command.h"
#include "runtime/cpu/thread_pool.h"

namespace hilo {

// The function's arguments are the addresses of the command's buffers, and then the immediates.
struct KernelCall {
  KernelFunction function = nullptr;
  int64_t tasks = 0;
  int64_t cost = 0;  // Roughly the cycles of all tasks.
  Int64s immediates;
};

// The call for a kernel, a check, a copy or a memset, and nothing for other commands. `kernels` has
// the function of each of Program::kernels; a caller that needs no function may leave it empty.
std::optional<KernelCall> KernelCallOf(const Command& command,
                                       std::span<const KernelFunction> kernels);

// What a job on `threads` threads costs beside its tasks.
double CyclesToForkAndJoin(int threads);
// How many of a pool's `threads` are worth using for work of `cycles`. At least 1.
int ThreadsWorthUsing(double cycles, int threads);

// How to divide `call` in a pool of `threads`.
Split ChooseSplit(const KernelCall& call, int threads);

// An argument table holds integers as well as addresses.
inline void* AsArgument(int64_t value) { return reinterpret_cast<void*>(value); }
inline int64_t AsInteger(void* argument) { return reinterpret_cast<int64_t>(argument); }

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_KERNEL_CALL_H_
