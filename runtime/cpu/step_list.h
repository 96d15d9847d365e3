// A command tree flattened for the CPU: a list of steps with jumps, as a bytecode is. Running it
// needs no recursion, look-up or allocation, so a small kernel costs little more than a call.
#ifndef HILO_RUNTIME_CPU_STEP_LIST_H_
#define HILO_RUNTIME_CPU_STEP_LIST_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/commands/program.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/custom_call.h"

namespace hilo {

struct Step {
  enum class Kind : uint8_t {
    kKernel,          // Copies and memsets are kernels too.
    kParallelKernel,  // On the thread pool.
    kCustomCall,      // StepList::host_calls[slot]
    kCollective,
    kJump,
    kJumpIfFalse,  // On the pred that is its argument.
    kSwitch,       // On an s32, to one of the `count` jumps that follow it.
    kSetCounter,   // counters[slot] = count
    kRepeat,       // Jumps unless it takes counters[slot] down to 0.
    kStartAsync,   // Hands the steps that follow to another thread, and jumps over them.
    kAwait,        // Waits for the start with the same slot.
    kReturn,
  };

  Kind kind = Kind::kReturn;
  int32_t arguments = 0;  // Where they begin in the table.
  KernelFunction function = nullptr;
  Split split;
  int64_t scratch_stride = 0;  // From one thread's scratch to the next.
  int32_t target = 0;          // Of a jump.
  int32_t slot = 0;
  int64_t count = 0;
  const Command* command = nullptr;
};

struct StepList {
  // An entry of the table that points into an allocation.
  struct Relocation {
    int32_t entry = 0;
    int64_t offset = 0;
  };

  std::vector<Step> steps;
  // The arguments of all steps. Each run has a copy, with the addresses filled in.
  std::vector<void*> table;
  std::vector<std::vector<Relocation>> relocations;  // For each allocation.
  std::vector<HostCall> host_calls;
  int32_t counters = 0;
  // The most that one step needs for all the threads that it is split over: of the caller's steps,
  // and of those that the async thread runs beside them.
  int64_t main_scratch_bytes = 0;
  int64_t async_scratch_bytes = 0;
  bool has_async = false;
};

// `kernels` has the function of each of Program::kernels. `threads` is the size of the pool, for
// which this decides what runs inline, what is split and what runs side by side.
absl::StatusOr<StepList> FlattenCommands(const Program& program,
                                         std::span<const KernelFunction> kernels,
                                         const CustomCallRegistry& custom_calls, int threads);

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_STEP_LIST_H_
