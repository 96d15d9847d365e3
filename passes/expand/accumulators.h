// Brings reduces, reduce-windows and scatters into forms whose kernels keep the promises of
// docs/numerics.md about the width and the order of an accumulation.
#ifndef HILO_PASSES_EXPAND_ACCUMULATORS_H_
#define HILO_PASSES_EXPAND_ACCUMULATORS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// A reducer that does arithmetic on narrow floats does it in f32, and the result is rounded once.
//
// Leaves alone a reduce or reduce-window whose reducer is one operation, which the kernels widen in
// their registers, and such a scatter if no two of its updates meet.
absl::StatusOr<bool> WidenAccumulators(Module& module);

// A scatter that subtracts floats adds their negatives, which can be summed by blocks. One whose
// windows may overlap, with a reducer that does not commute, gets its updates window by window:
// kernels apply them in the order of their positions.
absl::StatusOr<bool> NormalizeScatters(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_ACCUMULATORS_H_
