#include "passes/rewritable.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "ir/builder.h"

namespace hilo {

std::vector<Computation*> RewritableComputations(const Module& module) {
  std::vector<Computation*> computations = module.PostOrder();
  absl::flat_hash_set<const Computation*> reached = {module.entry()};
  absl::flat_hash_set<const Computation*> fixed;
  for (const Computation* computation : std::views::reverse(computations)) {
    if (!reached.contains(computation)) continue;
    for (const Instruction* instruction : computation->PostOrder()) {
      for (const Computation* callee : instruction->called_computations()) {
        reached.insert(callee);
        if (instruction->is(Opcode::kFusion) || instruction->is(Opcode::kCustomCall) ||
            instruction->is(Opcode::kAsyncStart)) {
          fixed.insert(callee);
        }
      }
    }
  }
  std::erase_if(computations, [&](const Computation* computation) {
    return !reached.contains(computation) || fixed.contains(computation);
  });
  return computations;
}

bool SameLayouts(const Shape& a, const Shape& b) {
  if (a.IdenticalTo(b)) return true;
  if (a.is_tuple()) return std::ranges::equal(a.elements(), b.elements(), SameLayouts);
  const Layout row_major = Layout::RowMajor(a.rank());
  return (a.layout() ? *a.layout() : row_major) == (b.layout() ? *b.layout() : row_major);
}

Instruction* InLayoutOf(Instruction* value, const Shape& shape) {
  if (SameLayouts(value->shape(), shape)) return value;
  return Builder(*value).Make(Opcode::kCopy, shape, {value});
}

bool IsPinned(const Instruction& instruction) {
  const auto is_static = [](const Instruction* operand) { return operand->shape().is_static(); };
  return instruction.has_control_edges() || instruction.Has(attr::kSharding) ||
         !instruction.shape().is_static() ||
         !std::ranges::all_of(instruction.operands(), is_static);
}

}  // namespace hilo
