// Turns instructions into async-start and async-done pairs, so that the scheduler can put other
// work between the two.
#ifndef HILO_PASSES_ASYNC_WRAPPER_H_
#define HILO_PASSES_ASYNC_WRAPPER_H_

#include <functional>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

using InstructionPredicate = std::function<bool(const Instruction&)>;

// Moves each instruction that `should_wrap` accepts into a computation of its own, and puts a pair
// in its place. The pair has its metadata, origins and control edges.
//
// Enters the computations of call, while and conditional, unless it wraps that instruction. It
// enters no async body, and nothing that becomes the inside of a kernel, where nothing can overlap:
// fusions, reducers, comparators. A computation that one of those also uses is cloned first.
//
// `should_wrap` is asked once about each instruction, before anything changes. It is not asked
// about parameters, constants, or the parts of a pair (async-start, copy-start, send and the like).
absl::StatusOr<bool> WrapAsync(Module& module, const InstructionPredicate& should_wrap);

}  // namespace hilo

#endif  // HILO_PASSES_ASYNC_WRAPPER_H_
