#include "passes/loops/sparse_sums.h"

#include <algorithm>
#include <utility>

#include "ir/status.h"
#include "passes/loops/extension.h"
#include "passes/loops/negative_zeros.h"
#include "passes/loops/sparse_moves.h"
#include "passes/loops/sparse_term.h"
#include "passes/simplify/inliner.h"
#include "passes/simplify/side_effects.h"
#include "passes/simplify/simplify.h"

namespace hilo {
namespace {

// Of loops and branches. Each loop on the way may be doubled.
constexpr int kDeepestNesting = 4;

bool IsLoopOrBranch(const Instruction& instruction) {
  return instruction.is(Opcode::kWhile) || instruction.is(Opcode::kConditional);
}

bool HoldsSparseSum(const Instruction& instruction, int depth) {
  if (!IsLoopOrBranch(instruction)) return MatchSparseSum(instruction).has_value();
  if (depth >= kDeepestNesting) return false;
  return std::ranges::any_of(instruction.called_computations(), [&](const Computation* callee) {
    return std::ranges::any_of(callee->PostOrder(), [&](const Instruction* inner) {
      return HoldsSparseSum(*inner, depth + 1);
    });
  });
}

// Whether `value` is the result of a carry that starts as zeros.
bool StartsFromZeros(const Instruction& value) {
  if (!value.is(Opcode::kGetTupleElement) || !value.operand(0)->is(Opcode::kWhile)) return false;
  const Instruction* init = value.operand(0)->operand(0);
  return init->is(Opcode::kTuple) && IsZeros(*init->operand(value.tuple_index()));
}

// Whether `value` is a sparse sum, or is updated from one. Such a sum leaves next to no -0.
bool ComesFromSparseSum(const Instruction* value, int depth) {
  while (value->is(Opcode::kDynamicUpdateSlice) || value->is(Opcode::kScatter) ||
         value->is(Opcode::kReshape)) {
    value = value->operand(0);
  }
  const bool is_element = value->is(Opcode::kGetTupleElement);
  const Instruction& caller = is_element ? *value->operand(0) : *value;
  if (MatchSparseSum(*value)) return true;
  if (depth >= kDeepestNesting) return false;
  // The total of an inner loop becomes a sparse term only once that loop has been rewritten.
  const auto is_inner_total = [&](const Instruction* term) {
    return StartsFromZeros(*term) && ComesFromSparseSum(term, depth);
  };
  if (value->is(Opcode::kAdd)) return std::ranges::any_of(value->operands(), is_inner_total);
  if (!IsLoopOrBranch(caller)) return false;
  return std::ranges::any_of(caller.called_computations(), [&](const Computation* callee) {
    const Instruction* root = callee->root();
    if (is_element && !root->is(Opcode::kTuple)) return false;
    return ComesFromSparseSum(is_element ? root->operand(value->tuple_index()) : root, depth + 1);
  });
}

// Puts a copy of `loop` before it, which goes on only while one of `carries` holds a -0.
Instruction* RunUntilZerosArePositive(Instruction& loop, const Int64s& carries) {
  Builder b(loop);
  Builder condition = b.NewComputation("has_negative_zero");
  Instruction* state = condition.Parameter(loop.shape());
  Instruction* found = condition.Scalar(ElementType::kPred, 0);
  for (const int64_t carry : carries) {
    found =
        condition.Or(found, AnyNegativeZero(condition, condition.GetTupleElement(state, carry)));
  }
  Instruction* goes_on = InlineComputation(*loop.while_condition(), {state}, *state);
  Instruction* first_trips =
      b.While(loop.operand(0), condition.Return(condition.And(goes_on, found)), loop.while_body());
  loop.SetOperand(0, first_trips);
  return first_trips;
}

// Rewrites one computation, and those that it calls.
class SumRewriter {
 public:
  // `loop` is set if `computation` is its body.
  SumRewriter(Computation& computation, ZeroFlags parameter, int depth, Instruction* loop,
              bool is_repeated)
      : computation_(computation),
        zeros_(computation, std::move(parameter), depth),
        depth_(depth),
        loop_(loop),
        is_repeated_(is_repeated) {}

  bool Run() && {
    for (Instruction* instruction : computation_.PostOrder()) {
      if (instruction->is_removed()) continue;
      const bool holds_sum = HoldsSparseSum(*instruction, depth_);
      if (instruction->is(Opcode::kWhile) && holds_sum && CanAddCarries(*instruction)) {
        VisitLoop(*instruction);
        continue;
      }
      if (holds_sum || !IsLoopOrBranch(*instruction)) zeros_.Add(*instruction);
      if (holds_sum && instruction->is(Opcode::kConditional)) VisitBranches(*instruction);
      if (holds_sum && instruction->is(Opcode::kAdd) && is_repeated_) VisitSum(*instruction);
    }
    return changed_;
  }

 private:
  void VisitSum(Instruction& add) {
    const SparseSum sum = *MatchSparseSum(add);
    if (!zeros_.IsFree(*sum.dense) || (sum.needs_scratch && !loop_)) return;
    Builder b(add);
    Instruction* in_place = AddInPlace(b, sum, loop_);
    zeros_.Set(*in_place, {true});
    computation_.Replace(&add, in_place);
    changed_ = true;
  }

  void VisitBranches(Instruction& conditional) {
    OwnCallees(conditional);
    for (int64_t i = 1; i < conditional.operand_count(); ++i) {
      changed_ |= SumRewriter(*conditional.called_computation(i - 1),
                              zeros_.Of(*conditional.operand(i)), depth_ + 1, nullptr, is_repeated_)
                      .Run();
    }
  }

  void VisitLoop(Instruction& loop) {
    const ZeroFlags known = zeros_.Of(*loop.operand(0));
    ZeroFlags hoped = known;
    // The copy that waits for the rest would repeat a side effect of the condition.
    const bool can_be_copied = SideEffects().IsPure(loop);
    for (size_t i = 0; i < hoped.size() && can_be_copied; ++i) {
      if (ComesFromSparseSum(loop.while_body()->root()->operand(i), depth_ + 1)) hoped[i] = true;
    }
    const ZeroFlags free = zeros_.Preserved(loop, hoped);
    Int64s awaited;
    for (int64_t i = 0; i < std::ssize(free); ++i) {
      if (free[i] && !known[i]) awaited.push_back(i);
    }
    if (!awaited.empty()) {
      Instruction* first_trips = RunUntilZerosArePositive(loop, awaited);
      VisitBody(*first_trips, zeros_.Preserved(loop, known));
      changed_ = true;
    }
    VisitBody(loop, free);
  }

  void VisitBody(Instruction& loop, const ZeroFlags& free) {
    OwnCallees(loop);
    zeros_.Set(loop, free);
    changed_ |=
        SumRewriter(*loop.while_body(), free, depth_ + 1, &loop, /*is_repeated=*/true).Run();
  }

  Computation& computation_;
  ZeroAnalysis zeros_;
  const int depth_;
  Instruction* const loop_;
  const bool is_repeated_;  // It is inside a loop. Elsewhere, one pass over an array is no burden.
  bool changed_ = false;
};

}  // namespace

absl::StatusOr<bool> AddSparseTermsInPlace(Module& module) {
  const bool rewrote = SumRewriter(*module.entry(), {}, 0, nullptr, /*is_repeated=*/false).Run();
  const bool made_copies = module.RemoveUnreachableComputations();
  if (rewrote) HILO_RETURN_IF_ERROR(Simplify(module).status());
  return rewrote || made_copies;
}

}  // namespace hilo
