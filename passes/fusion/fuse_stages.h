// Fuses attention, its gradient, and other sums over all pairs, so that the pairs are never stored.
#ifndef HILO_PASSES_FUSION_FUSE_STAGES_H_
#define HILO_PASSES_FUSION_FUSE_STAGES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// The most coordinates of a point, or sums of one reduce in a row. A kernel has code for each.
inline constexpr int64_t kMostCoordinates = 64;

// What the target's emitter can do, and from what size that pays.
struct FuseStagesOptions {
  // It has stages of the kind kColumnMatmul. If not, such a dot is a row matmul of a second kernel,
  // whose rows are the first one's columns.
  bool column_matmuls = true;
  // It takes kernels that have no outer matmul, and reduces with several results in a row.
  bool without_matmuls = true;
  int64_t least_rows = 32;  // In one batch.
  int64_t most_features =
      256;  // The steps of an outer matmul, and the columns of another's result.
  int64_t most_element_bytes = 8;            // Of the matmuls' sums.
  int64_t most_outer_matmuls = INT64_MAX;    // Of one kernel.
  int64_t least_elements = 1 << 15;          // Of the pairs that a dot makes.
  int64_t least_formula_elements = 1 << 12;  // Of those that broadcasts make.
};

// Makes fusions of the kind kStaged (ir/kernel_plan.h), each with its plan. It finds the arrays of
// pairs (pair_regions.h) and their rows and columns (pair_space.h), assigns their sums to kernels
// (stage_schedule.h), and gives each kernel a copy of all that it needs of the pairs
// (stage_outliner.h). So the gradient of attention computes the scores again, from the maximum and
// the sum of each row, which the forward kernel has saved.
//
// Every instruction keeps its type and its rounding. Only the grouping of sums may change. A region
// is left alone if anything but a sum reads its pairs, or if they are too few to be worth it.
absl::StatusOr<bool> FuseStages(Module& module, const FuseStagesOptions& options = {});

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_FUSE_STAGES_H_
