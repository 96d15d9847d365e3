// Honours `result_accuracy`.
#ifndef HILO_PASSES_EXPAND_RESULT_ACCURACY_H_
#define HILO_PASSES_EXPAND_RESULT_ACCURACY_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Computes a math function in f64 or c128 where its `result_accuracy` asks for more than the
// function of its own type gives. Leaves alone a request that is met already, and one that nothing
// meets, which CheckAttributesSupported refuses.
absl::StatusOr<bool> ExpandResultAccuracy(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_RESULT_ACCURACY_H_
