// JAX's argmax and argmin, whose reducer depends on the order of the elements.
#ifndef HILO_PASSES_EXPAND_ARG_REDUCTIONS_H_
#define HILO_PASSES_EXPAND_ARG_REDUCTIONS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Of two NaNs that reducer keeps its left one, so it gives the first NaN, as NumPy does, only if
// the elements come in order. This makes it keep the NaN with the lower index, which in order is
// the same, and lets kernels take the elements in the order that is fastest.
//
// Leaves alone a reduce whose value is used too: of -0 and 0, that is the later one.
absl::StatusOr<bool> MakeArgReductionsCommute(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_ARG_REDUCTIONS_H_
