// Random numbers as integer arithmetic on counters.
#ifndef HILO_PASSES_EXPAND_RANDOM_NUMBERS_H_
#define HILO_PASSES_EXPAND_RANDOM_NUMBERS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Gives the bits that XLA gives. The default algorithm is Philox.
absl::StatusOr<bool> ExpandRngBitGenerators(Module& module);

// Makes the hidden counter of rng and rng-get-and-update-state a value, which calls, loops and
// branches pass along (see ir/rng_state.h). Numbers are drawn in the order of the instructions, so
// to match the interpreter this runs before any pass that reorders them.
//
// All that is left is an rng-get-and-update-state with delta=0 in the entry computation, which
// reads the counter that the run starts with.
absl::StatusOr<bool> ExpandRng(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_RANDOM_NUMBERS_H_
