// Which instructions the options of the pass `async-wrapper` choose.
#ifndef HILO_PASSES_ASYNC_SELECTION_H_
#define HILO_PASSES_ASYNC_SELECTION_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "passes/async_wrapper.h"

namespace hilo {

struct AsyncSelection {
  std::vector<Opcode> opcodes;
  // A regular expression. If given, it selects the custom calls whose whole target it matches.
  std::string targets;
};

// The predicate for `selection`. One that is empty takes collectives and matmuls.
absl::StatusOr<InstructionPredicate> SelectForAsync(const AsyncSelection& selection);

}  // namespace hilo

#endif  // HILO_PASSES_ASYNC_SELECTION_H_
