// Stores fewer of the arrays that a scan stacks up for its gradient.
//
// JAX stacks every value that the backward loop reads, even one that is the same as another, or a
// step away from it: for y = tanh(x) it stacks both y and 1 - y. Memory costs more than that step.
// So the backward loop reads the one stack, and computes the rest again with the same instructions.
#ifndef HILO_PASSES_LOOPS_STACKS_H_
#define HILO_PASSES_LOOPS_STACKS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Only redirects the reads. The loop simplifier then drops the stacks that nothing reads.
absl::StatusOr<bool> RecomputeCheapStacks(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_STACKS_H_
