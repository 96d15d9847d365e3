#include "passes/simplify/simplify.h"

#include "passes/loops/stacks.h"
#include "passes/simplify/algebraic_simplifier.h"
#include "passes/simplify/code_motion.h"
#include "passes/simplify/conditional_simplifier.h"
#include "passes/simplify/constant_folding.h"
#include "passes/simplify/cse.h"
#include "passes/simplify/dce.h"
#include "passes/simplify/lapack_transposes.h"
#include "passes/simplify/loop_unroller.h"
#include "passes/simplify/transpose_folding.h"
#include "passes/simplify/while_simplifier.h"

namespace hilo {

void AddSimplificationPasses(PassManager& passes, const SimplifyOptions& options) {
  PassManager& loop = passes.AddFixedPoint("simplify");
  loop.MarkOptional();
  // It comes first, since it needs the transposes between two calls before they cancel.
  loop.Add("lapack-transpose-folding", FoldLapackTransposes);
  loop.Add("algsimp", SimplifyAlgebra);
  loop.Add("constant-folding", [](Module& module) { return FoldConstants(module); });
  loop.Add("dce", EliminateDeadCode);
  loop.Add("cse", EliminateCommonSubexpressions);
  loop.Add("transpose-folding", FoldTransposes);
  loop.Add("simplify-conditional", SimplifyConditionals);
  if (!options.keep_loops) {
    loop.Add("while-loop-unroller", [](Module& module) { return UnrollLoops(module); });
  }
  loop.Add("while-loop-constant-sinking", SinkConstantsIntoLoops);
  loop.Add("simplify-while-loops", [options](Module& module) {
    return SimplifyLoops(module, {.remove_trivial = !options.keep_loops});
  });
  if (!options.keep_loops) {
    loop.Add("while-loop-invariant-code-motion", HoistLoopInvariants);
    loop.Add("recompute-stacks", RecomputeCheapStacks);
  }
}

absl::StatusOr<bool> Simplify(Module& module) {
  PassManager passes;
  AddSimplificationPasses(passes);
  module.Compact();
  return passes.Run(module);
}

}  // namespace hilo
