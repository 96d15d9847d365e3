// Leaves each loop with only the carries that it needs.
#ifndef HILO_PASSES_SIMPLIFY_WHILE_SIMPLIFIER_H_
#define HILO_PASSES_SIMPLIFY_WHILE_SIMPLIFIER_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

struct SimplifyLoopsOptions {
  bool remove_trivial = true;  // First dissolves the loops that run never or once.
};

// Flattens nested carries, merges those that are always equal, takes the result of an unchanged one
// from before the loop, and drops those that no result, condition or side effect depends on.
absl::StatusOr<bool> SimplifyLoops(Module& module, const SimplifyLoopsOptions& options = {});

// Where an unchanged carry starts as a constant, a broadcast of one or an iota, the body and the
// condition get their own, which can fold and fuse. SimplifyLoops then drops the carry.
absl::StatusOr<bool> SinkConstantsIntoLoops(Module& module);

// Writes each KnownTripCount where XLA looks for it, in a backend_config that was empty.
absl::StatusOr<bool> AnnotateTripCounts(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_SIMPLIFY_WHILE_SIMPLIFIER_H_
