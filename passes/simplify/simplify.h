// The passes that make a module smaller and cheaper on every platform.
#ifndef HILO_PASSES_SIMPLIFY_SIMPLIFY_H_
#define HILO_PASSES_SIMPLIFY_SIMPLIFY_H_

#include "passes/pass_manager.h"

namespace hilo {

struct SimplifyOptions {
  // Keeps each instruction in the loops that it was written in, so that a log of a run can tell the
  // trips apart: no loop is unrolled or dissolved, and nothing is hoisted.
  bool keep_loops = false;
};

// Adds "simplify", an optional pipeline that runs to a fixed point. It sees more if calls have been
// inlined. It changes no value, and a module of primitives stays one.
void AddSimplificationPasses(PassManager& passes, const SimplifyOptions& options = {});

// Runs them, for a pass that leaves much to simplify on the few modules that it changes.
absl::StatusOr<bool> Simplify(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_SIMPLIFY_SIMPLIFY_H_
