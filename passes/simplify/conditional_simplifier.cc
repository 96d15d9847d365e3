#include "passes/simplify/conditional_simplifier.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "passes/pattern.h"
#include "passes/rewritable.h"
#include "passes/simplify/callers.h"
#include "passes/simplify/control_flow_inlining.h"
#include "passes/simplify/inliner.h"
#include "passes/simplify/tuple_editing.h"

namespace hilo {
namespace {

// Running all of such branches takes about as long as dispatching one more kernel. This is an
// estimate, and was not measured.
constexpr int64_t kMostCheapElements = 16;
constexpr int64_t kMostCheapInstructions = 64;  // Over all branches.

int64_t BranchCount(const Instruction& conditional) { return conditional.operand_count() - 1; }

std::optional<int64_t> KnownBranch(const Instruction& conditional) {
  const int64_t last = BranchCount(conditional) - 1;
  if (last == 0) return 0;
  const Literal* selector = SplatValue(*conditional.operand(0));
  if (!selector) return std::nullopt;
  const int64_t value = selector->GetInteger(0);
  if (selector->shape().type() == ElementType::kPred) return value ? 0 : 1;
  return value < 0 || value > last ? last : value;
}

bool IsSmall(const Shape& shape) {
  if (shape.is_tuple()) return std::ranges::all_of(shape.elements(), IsSmall);
  return shape.element_count() > 0 && shape.element_count() <= kMostCheapElements;
}

// None of these can fail or loop, whatever its operands, so it may run when it was not asked to.
bool IsCheap(const Instruction* instruction) {
  switch (instruction->opcode()) {
    case Opcode::kConstant:
    case Opcode::kGetTupleElement:
    case Opcode::kParameter:
    case Opcode::kTuple: return true;
    case Opcode::kBitcastConvert:
    case Opcode::kBroadcast:
    case Opcode::kConcatenate:
    case Opcode::kCopy:
    case Opcode::kDynamicSlice:
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kIota:
    case Opcode::kReshape:
    case Opcode::kSlice: return IsSmall(instruction->shape());
    default: return IsElementwise(instruction->opcode()) && IsSmall(instruction->shape());
  }
}

bool AreBranchesCheap(const Instruction& conditional) {
  int64_t size = 0;
  for (const Computation* branch : conditional.called_computations()) {
    size += branch->instruction_count();
    if (size > kMostCheapInstructions || !std::ranges::all_of(branch->PostOrder(), IsCheap)) {
      return false;
    }
  }
  return IsSmall(conditional.shape());
}

Instruction* SelectLeaves(Builder& b, Instruction* taken, Instruction* x, Instruction* y) {
  if (!x->shape().is_tuple()) return InLayoutOf(b.Select(taken, x, y), x->shape());
  Instructions elements;
  for (int64_t i = 0; i < x->shape().elements().size(); ++i) {
    Instruction* from_x = Unpack(b, x, i);
    elements.push_back(SelectLeaves(b, taken, from_x, Unpack(b, y, i)));
  }
  return Pack(b, elements);
}

// The one branch that is known to run, or all cheap branches and a select. Null for neither.
Instruction* InlineBranches(const Instruction& conditional, Instructions& added) {
  const auto run = [&](int64_t branch) {
    return InlineComputation(*conditional.called_computation(branch),
                             {conditional.operand(branch + 1)}, conditional, &added);
  };
  if (const std::optional<int64_t> branch = KnownBranch(conditional)) return run(*branch);
  if (!AreBranchesCheap(conditional)) return nullptr;
  Builder b(conditional);
  Instruction* selector = conditional.operand(0);
  const ElementType type = selector->shape().type();
  Instruction* result = run(BranchCount(conditional) - 1);  // Also for an index out of range.
  for (int64_t branch = BranchCount(conditional) - 2; branch >= 0; --branch) {
    Instruction* taken = type == ElementType::kPred
                             ? selector
                             : b.Compare(Direction::kEq, selector, b.Integer(type, branch));
    result = SelectLeaves(b, taken, run(branch), result);
  }
  result->StandInFor(conditional);
  return result;
}

bool DropUnreadResults(Instruction& conditional, Callers& callers) {
  const auto has_pinned_root = [](const Computation* branch) { return IsPinned(*branch->root()); };
  if (!CanEditTuple(conditional) ||
      std::ranges::any_of(conditional.called_computations(), has_pinned_root)) {
    return false;
  }
  const std::vector<bool> is_read = ReadElements(conditional);
  if (std::ranges::count(is_read, false) == 0) return false;
  callers.Unshare(conditional);
  Int64s position(is_read.size());
  for (Computation* branch : conditional.called_computations()) {
    Builder b(*branch->root());
    Instructions kept;
    for (int64_t i = 0; i < is_read.size(); ++i) {
      position[i] = std::ssize(kept);
      if (is_read[i]) kept.push_back(Unpack(b, branch->root(), i));
    }
    ReturnTuple(*branch, kept);
  }
  Retype(conditional, conditional.called_computation()->root()->shape(),
         [&](Builder& b, int64_t i) { return Unpack(b, &conditional, position[i]); });
  return true;
}

}  // namespace

absl::StatusOr<bool> SimplifyConditionals(Module& module) {
  bool changed = InlineControlFlow(module, Opcode::kConditional, InlineBranches);
  Callers callers(module);
  for (const Computation* computation : RewritableComputations(module)) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (instruction->is(Opcode::kConditional))
        changed |= DropUnreadResults(*instruction, callers);
    }
  }
  return changed;
}

}  // namespace hilo
