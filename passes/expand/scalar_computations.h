// The computations that are applied to elements: reducers, comparators and those of map.
#ifndef HILO_PASSES_EXPAND_SCALAR_COMPUTATIONS_H_
#define HILO_PASSES_EXPAND_SCALAR_COMPUTATIONS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Rewrites each as elementwise instructions on scalars. Calls are inlined, tuples are taken apart,
// and a conditional becomes a select. A map becomes those instructions on whole arrays.
//
// A computation that cannot be put so, as when it holds a loop, is left for ExpandToSerialLoops.
absl::StatusOr<bool> FlattenScalarComputations(Module& module);

// Whether a computation is in that form.
bool IsFlat(const Computation& computation);

// A scan becomes a loop, or a running sum if it is an associative sum of floats.
absl::StatusOr<bool> ExpandScans(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_SCALAR_COMPUTATIONS_H_
