// A ragged dot as one batched dot.
#ifndef HILO_PASSES_EXPAND_RAGGED_DOTS_H_
#define HILO_PASSES_EXPAND_RAGGED_DOTS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Cuts the ragged dimension into tiles of one size, and multiplies each tile once for each group
// that reaches into it. For any sizes of the groups, that is fewer products than tiles and groups
// together. So the work is near that of one plain dot, and does not grow with the groups.
absl::StatusOr<bool> ExpandRaggedDots(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_RAGGED_DOTS_H_
