// Which elements the stages of a kStaged fusion need at one point of their matrix. The pass checks
// its plan with this walk, and the emitters find out with it what to keep between stages.
#ifndef HILO_IR_STAGE_WALK_H_
#define HILO_IR_STAGE_WALK_H_

#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/index_map.h"
#include "ir/kernel_plan.h"

namespace hilo {

// One element of an instruction's array.
struct ElementRef {
  const Instruction* instruction = nullptr;
  Index index = nullptr;

  bool operator==(const ElementRef&) const = default;
  template <typename H>
  friend H AbslHashValue(H state, const ElementRef& element) {
    return H::combine(std::move(state), element.instruction, element.index);
  }
};
using ElementRefs = std::vector<ElementRef>;

struct StagePoint {
  Index batch = nullptr;
  Index row = nullptr;
  Index column = nullptr;
};

// Three new variables.
StagePoint AnyPoint(IndexContext& context, const KernelPlan& plan);
// `index`, which is in terms of the variables of `from`, at the point `to`.
Index MoveIndex(IndexContext& context, Index index, const StagePoint& from, const StagePoint& to);

// The position of `point` in an outer matmul.
Index PositionInMatrix(IndexContext& context, const KernelPlan& plan, const StagePoint& point);
// The E elements that a reduce of a sweep gives for the row of `point`.
ElementRefs ResultsInRow(IndexContext& context, const KernelPlan& plan, const Instruction& reduce,
                         const StagePoint& point);
// What `point` adds to a reduce, a row matmul or a column matmul: E elements of its first operand.
ElementRefs TermsAt(IndexContext& context, const KernelPlan& plan, const Instruction& consumer,
                    const StagePoint& point);

// The elements that an elemental instruction reads for `element`, in the order of its operands.
ElementRefs OperandsOf(IndexContext& context, const ElementRef& element);

// `roots` and all that they need, each once and after its operands. The walk does not go behind the
// instructions of stages, nor behind the elements that `is_leaf` accepts.
ElementRefs ElementsNeeded(IndexContext& context, const ElementRefs& roots,
                           absl::FunctionRef<bool(const ElementRef&)> is_leaf);
ElementRefs ElementsNeeded(IndexContext& context, const ElementRefs& roots);

// Whether each of its elements is one element of its first operand, unchanged.
bool OnlyMoves(const Instruction& instruction);
// The element behind all such instructions.
ElementRef BehindMoves(IndexContext& context, ElementRef element);

}  // namespace hilo

#endif  // HILO_IR_STAGE_WALK_H_
