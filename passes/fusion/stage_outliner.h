// Writes the body of a staged kernel. The dots and reduces of its stages take the shapes that
// KernelStage prescribes, between reshapes and transposes that cost nothing in a kernel. All other
// instructions are copied as they are.
#ifndef HILO_PASSES_FUSION_STAGE_OUTLINER_H_
#define HILO_PASSES_FUSION_STAGE_OUTLINER_H_

#include <optional>
#include <vector>

#include "ir/kernel_plan.h"
#include "passes/fusion/stage_schedule.h"

namespace hilo {

struct StagedBody {
  Computation* computation = nullptr;  // Its root is a tuple, with a result for each sink.
  Instructions operands;
  KernelPlan plan;
};

// Adds a computation to the module, and changes nothing else. Fails if the kernel would be too
// large, or would read a stage anywhere but in its own row, which leaves that computation unused.
std::optional<StagedBody> OutlineStages(const PairRegion& region, const PairSpace& space,
                                        const PairArrays& arrays, const StageSchedule& schedule,
                                        const StagedKernel& kernel);

// The value of `sink`, from `result`, which is what its stage gives.
Instruction* FinishSink(Builder& b, const PairSpace& space, const StagedSink& sink,
                        Instruction* result);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_STAGE_OUTLINER_H_
