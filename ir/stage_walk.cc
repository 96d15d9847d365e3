#include "ir/stage_walk.h"

#include <ranges>

#include "absl/container/flat_hash_set.h"

namespace hilo {

StagePoint AnyPoint(IndexContext& context, const KernelPlan& plan) {
  return {context.Variable(plan.batch), context.Variable(plan.rows),
          context.Variable(plan.row_length)};
}

Index MoveIndex(IndexContext& context, Index index, const StagePoint& from, const StagePoint& to) {
  return context.Substitute(index, {from.batch, from.row, from.column},
                            {to.batch, to.row, to.column});
}

Index PositionInMatrix(IndexContext& context, const KernelPlan& plan, const StagePoint& point) {
  return context.Linearize({point.batch, point.row, point.column},
                           {plan.batch, plan.rows, plan.row_length});
}

ElementRefs ResultsInRow(IndexContext& context, const KernelPlan& plan, const Instruction& reduce,
                         const StagePoint& point) {
  const Int64s& sizes = reduce.shape().dimensions();
  ElementRefs results;
  for (int64_t i = 0; i < sizes.back(); ++i) {
    results.push_back(
        {&reduce, context.Linearize({point.batch, point.row, context.Constant(i)}, sizes)});
  }
  return results;
}

ElementRefs TermsAt(IndexContext& context, const KernelPlan& plan, const Instruction& consumer,
                    const StagePoint& point) {
  if (consumer.is(Opcode::kDot))
    return {{consumer.operand(0), PositionInMatrix(context, plan, point)}};
  ElementRefs terms;
  for (const ElementRef& result : ResultsInRow(context, plan, consumer, point)) {
    terms.push_back(
        {consumer.operand(0), context.MultiplyAdd(result.index, plan.row_length, point.column)});
  }
  return terms;
}

ElementRefs OperandsOf(IndexContext& context, const ElementRef& element) {
  ElementRefs operands;
  for (const OperandRead& read : ReadsOf(context, *element.instruction, element.index))
    operands.push_back({element.instruction->operand(read.operand), read.position.index});
  return operands;
}

ElementRefs ElementsNeeded(IndexContext& context, const ElementRefs& roots,
                           absl::FunctionRef<bool(const ElementRef&)> is_leaf) {
  ElementRefs order;
  absl::flat_hash_set<ElementRef> seen;
  std::vector<std::pair<ElementRef, bool>> stack;  // True once its operands are above it.
  for (const ElementRef& root : std::views::reverse(roots)) stack.emplace_back(root, false);
  while (!stack.empty()) {
    const auto [element, expanded] = stack.back();
    stack.pop_back();
    if (expanded) order.push_back(element);
    if (expanded || !seen.insert(element).second) continue;
    stack.emplace_back(element, true);
    if (HasSteps(*element.instruction) || is_leaf(element)) continue;
    const ElementRefs operands = OperandsOf(context, element);
    for (const ElementRef& operand : std::views::reverse(operands))
      stack.emplace_back(operand, false);
  }
  return order;
}

ElementRefs ElementsNeeded(IndexContext& context, const ElementRefs& roots) {
  return ElementsNeeded(context, roots, [](const ElementRef&) { return false; });
}

bool OnlyMoves(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kBroadcast:
    case Opcode::kCopy:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kSlice:
    case Opcode::kTranspose: return true;
    default: return false;
  }
}

ElementRef BehindMoves(IndexContext& context, ElementRef element) {
  while (OnlyMoves(*element.instruction)) element = OperandsOf(context, element)[0];
  return element;
}

}  // namespace hilo
