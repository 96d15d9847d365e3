#include "codegen/memory_limit.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "codegen/command_emitter.h"
#include "codegen/kernel_set.h"
#include "ir/status.h"
#include "passes/memory/rematerialization.h"
#include "passes/memory/scheduler.h"
#include "runtime/cpu/kernel_call.h"
#include "runtime/cpu/machine.h"

namespace hilo {
namespace {

constexpr int64_t kMostScratchPadding = 256;  // That the runtime adds to a thread's share.

int64_t ThreadScratchBytes(const FusionCode& code) {
  int64_t most = 0;
  for (const Launch& launch : code.launches) {
    if (launch.thread_scratch_bytes == 0) continue;
    const Split split =
        ChooseSplit({.tasks = launch.tasks, .cost = launch.cost}, static_cast<int>(UsableCores()));
    most = std::max(most, (launch.thread_scratch_bytes + kMostScratchPadding) * split.threads);
  }
  return most;
}

// Parameters alone may pass what an int64_t holds.
int64_t SaturatingSum(int64_t a, int64_t b) {
  return a + std::min(b, std::numeric_limits<int64_t>::max() - a);
}

}  // namespace

absl::StatusOr<bool> FitMemoryLimit(Module& module, const CompileOptions& options) {
  HILO_ASSIGN_OR_RETURN(const Target target, DescribeTarget(options));
  HILO_ASSIGN_OR_RETURN(const KernelSet kernels, KernelSet::Emit(module, target));
  // By the name of the body, which a repeat shares and a copy of the module keeps.
  absl::flat_hash_map<std::string, const FusionCode*> code_of_body;
  int64_t scratch_bytes = 0;
  for (const auto& [computation, slots] : FindSequences(module)) {
    for (const Instruction* instruction : computation->PostOrder()) {
      if (!instruction->is(Opcode::kFusion)) continue;
      const FusionCode& code = kernels.CodeOf(*instruction);
      code_of_body[instruction->called_computation()->name()] = &code;
      scratch_bytes = std::max(scratch_bytes, ThreadScratchBytes(code));
    }
  }
  const auto code_of = [&](const Instruction& fusion) -> const FusionCode& {
    return *code_of_body.at(fusion.called_computation()->name());
  };
  const auto measure = [&](const Module& candidate) -> absl::StatusOr<int64_t> {
    HILO_ASSIGN_OR_RETURN(const BufferAssignment assignment,
                          AssignProgramBuffers(candidate, options, code_of));
    int64_t bytes = scratch_bytes;
    for (const BufferAssignment::Allocation& allocation : assignment.allocations) {
      bytes = SaturatingSum(bytes, allocation.size);
    }
    return bytes;
  };
  return Rematerialize(module, options.memory_limit, measure);
}

}  // namespace hilo
