#include "passes/simplify/control_flow_inlining.h"

#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/worklist.h"
#include "passes/rewritable.h"
#include "passes/simplify/side_effects.h"

namespace hilo {
namespace {

// What one run may add. It does not grow with the module, or a fixed point would compound it.
constexpr int64_t kMostAdded = 100'000;

}  // namespace

bool InlineControlFlow(Module& module, Opcode opcode, Dissolver dissolve) {
  int64_t budget = kMostAdded;
  const std::vector<Computation*> all = RewritableComputations(module);
  const absl::flat_hash_set<const Computation*> rewritable(all.begin(), all.end());
  SideEffects effects;
  bool changed = false;
  UniqueWorklist<Computation*> reached(module.entry());
  while (Computation* computation = reached.Pop()) {
    const bool may_change = rewritable.contains(computation);
    Instructions pending = computation->PostOrder();
    for (size_t next = 0; next < pending.size(); ++next) {
      Instruction* instruction = pending[next];
      const size_t before = pending.size();
      const bool is_offered = instruction->is(opcode) && may_change && budget > 0 &&
                              !IsPinned(*instruction) && effects.IsPure(*instruction);
      Instruction* value = is_offered ? dissolve(*instruction, pending) : nullptr;
      if (!value) {
        reached.Push(instruction->called_computations());
        continue;
      }
      budget -= static_cast<int64_t>(pending.size() - before);
      instruction->ReplaceAllUsesWith(value);
      computation->Remove(instruction);
      changed = true;
    }
  }
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

}  // namespace hilo
