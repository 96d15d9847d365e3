// Assigns the sinks of a region to as few kernels as their dependencies allow.
//
// Each sink gets a level. It shares the level of a sweep that it reads in its own row, and comes
// one level after anything else that it needs. The sinks of one level that run along the same side
// are one kernel. For attention and its gradient:
//
//   level 0   max, sum, o = p v
//             (the rest of the model turns o into its gradient, do)
//   level 1   the sum of dp * p, dq = ds k, and across the rows dv = p' do and dk = ds' q
#ifndef HILO_PASSES_FUSION_STAGE_SCHEDULE_H_
#define HILO_PASSES_FUSION_STAGE_SCHEDULE_H_

#include <optional>
#include <vector>

#include "passes/fusion/pair_space.h"

namespace hilo {

struct StagedSink {
  Instruction* instruction = nullptr;
  int summed_side = 1;
};

struct StagedKernel {
  int level = 0;
  int column_side = 1;
  std::vector<StagedSink> sinks;  // In post order. Only a dot may sum the other side.
};

struct StageSchedule {
  std::vector<StagedKernel> kernels;
  // By id, the first level at which an instruction can be read from memory.
  std::vector<int> stored_at;
  // Some member reads a sweep of its own row, as in a softmax.
  bool normalizes_rows = false;
};

// Fails if a sink sums neither side as a whole, or is more than the options allow.
std::optional<StageSchedule> ScheduleStages(const PairRegion& region, const PairSpace& space,
                                            const PairArrays& arrays,
                                            const FuseStagesOptions& options);

// The axes that a sink sums besides its side. Its stage keeps them, and a reduce follows the
// kernel.
Int64s LeftoverAxes(const PairSpace& space, const StagedSink& sink);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_STAGE_SCHEDULE_H_
