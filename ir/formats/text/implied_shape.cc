#include "ir/formats/text/implied_shape.h"

#include <utility>

namespace hilo {
namespace {

Shape WithLayoutOf(const Instruction& model, const Shape& array) {
  const Layout* layout = model.shape().layout();
  return layout ? array.WithLayout(*layout) : array.WithoutLayouts();
}

// The dimensions stay where they are in memory, so the transpose moves nothing.
Shape WithTransposedLayout(const Operation& transpose, const Shape& array) {
  const Layout* given = transpose.operands[0]->shape().layout();
  Layout layout = given ? *given : Layout::RowMajor(array.rank());
  layout.minor_to_major = Select(InversePermutation(transpose.attributes.Get(attr::kDimensions)),
                                 layout.minor_to_major);
  return array.WithLayout(std::move(layout));
}

// The first `count` results are laid out as the first `count` operands.
Shape WithLayoutsOfOperands(const Operation& operation, const Shape& inferred, size_t count) {
  if (inferred.is_array()) return WithLayoutOf(*operation.operands[0], inferred);
  Shapes results = inferred.elements();
  for (size_t i = 0; i < count; ++i) results[i] = WithLayoutOf(*operation.operands[i], results[i]);
  return Shape::Tuple(std::move(results));
}

// A reduce-window gives the types of its initial values, whatever those of its reducer.
Shape WithTypesOfInitialValues(const Operation& window, const Shape& inferred) {
  Shapes results = inferred.Leaves();
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = results[i].WithType(window.operands[results.size() + i]->shape().type());
  }
  return inferred.is_tuple() ? Shape::Tuple(std::move(results)) : results[0];
}

}  // namespace

Shape ImpliedShape(const Operation& operation, const Shape& inferred) {
  using enum Opcode;
  const InstructionSpan operands = operation.operands;
  switch (operation.opcode) {
    case kTranspose: return WithTransposedLayout(operation, inferred);
    case kSelect:
      return WithLayoutOf(*operands[operands[0]->shape().is_scalar() ? 1 : 0], inferred);
    case kClamp:
    case kTriangularSolve: return WithLayoutOf(*operands[1], inferred);
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining:
    case kCholesky:
    case kFft:
    case kReverse:
    case kSelectAndScatter: return WithLayoutsOfOperands(operation, inferred, 1);
    case kScatter:
    case kSort: return WithLayoutsOfOperands(operation, inferred, inferred.elements().size());
    case kReduceWindow: return WithTypesOfInitialValues(operation, inferred);
    case kScaledDot: return inferred.WithType(operands[0]->shape().type());
    case kConcatenate:
    case kConvolution:
    case kDot:
    case kGather:
    case kMap:
    case kPad:
    case kReduce:
    case kTopK: return inferred.WithoutLayouts();
    // For the other opcodes, the shape is put together from the shapes of the operands or of the
    // called computation, and so has their layouts.
    default:
      return IsElementwise(operation.opcode) ? WithLayoutOf(*operands[0], inferred) : inferred;
  }
}

}  // namespace hilo
