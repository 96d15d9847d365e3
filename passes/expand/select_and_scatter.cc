#include "passes/expand/select_and_scatter.h"

#include <algorithm>

#include "passes/expand/expander.h"

namespace hilo {
namespace {

// Reduces (value, position) pairs to the selected one. Position -1 is padding, or nothing yet.
Computation* MakeSelector(const Builder& outer, const Computation& select, ElementType index_type) {
  Builder b = outer.NewComputation("select");
  const Shape& element = select.parameter(0)->shape();
  Instruction* best = b.Parameter(element);
  Instruction* best_position = b.Parameter(Shape::Scalar(index_type));
  Instruction* next = b.Parameter(element);
  Instruction* next_position = b.Parameter(Shape::Scalar(index_type));
  Instruction* none = b.Integer(index_type, -1);
  Instruction* keep =
      b.And(b.Compare(Direction::kNe, best_position, none), Inlined(b, select, {best, next})[0]);
  keep = b.Or(keep, b.Compare(Direction::kEq, next_position, none));
  return b.Return(
      b.Tuple({b.Select(keep, best, next), b.Select(keep, best_position, next_position)}));
}

Instruction* Expand(Builder& b, const Instruction& instruction) {
  const Computation& select = *instruction.called_computation(0);
  const Shape& shape = instruction.shape();
  // Windows that span none of the leading dimensions make a batch of independent scatters.
  int64_t batch = 1;
  const Window& window = instruction.Get(attr::kWindow);
  for (size_t i = 0; i < window.size() && window[i] == WindowDimension(); ++i)
    batch *= shape.dimension(static_cast<int64_t>(i));
  const auto of_one = [&](const Shape& all) {
    return all.element_count() / std::max<int64_t>(batch, 1);
  };
  const int64_t count = of_one(shape);
  const ElementType type = select.parameter(0)->shape().type();
  const ElementType index_type = IndexType(count);
  Instruction* positions =
      b.Reshape(b.Iota(Shape(index_type, {batch, count}), 1), shape.dimensions());
  Instruction* selected = b.Make(Opcode::kReduceWindow,
                                 {b.Convert(instruction.operand(0), type), positions,
                                  b.Scalar(type, 0), b.Integer(index_type, -1)},
                                 {{attr::kWindow, window}}, {MakeSelector(b, select, index_type)});

  Instruction* source = instruction.operand(1);
  const int64_t windows = of_one(source->shape());
  Instruction* scattered = b.Make(  // It skips the -1 of a window that is all padding.
      Opcode::kScatter,
      {b.Broadcast(instruction.operand(2), {batch, count}),
       b.Reshape(b.GetTupleElement(selected, 1), {batch, windows, 1}),
       b.Reshape(source, {batch, windows})},
      {{attr::kUpdateWindowDims, {}},
       {attr::kInsertedWindowDims, {1}},
       {attr::kScatterDimsToOperandDims, {1}},
       {attr::kInputBatchingDims, {0}},
       {attr::kScatterIndicesBatchingDims, {0}},
       {attr::kIndexVectorDim, 2}},
      {instruction.called_computation(1)});
  const auto is_apart = [](const WindowDimension& w) {
    return w.stride > (w.size - 1) * w.window_dilation;
  };
  if (std::ranges::all_of(window, is_apart)) scattered->Set(attr::kUniqueIndices, true);
  return Pack(b, shape, {scattered});
}

}  // namespace

absl::StatusOr<bool> ExpandSelectAndScatter(Module& module) {
  return ExpandEach(module, Opcode::kSelectAndScatter, Expand);
}

}  // namespace hilo
