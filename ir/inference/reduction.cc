// The shapes of operations that fold, scan or order elements.
#include <utility>

#include "ir/inference/checks.h"
#include "ir/inference/rules.h"

namespace hilo::inference {
namespace {

// For reduce and reduce-window, whose operands are arrays and then an initial value for each.
absl::StatusOr<std::vector<ElementType>> CheckFold(const Operation& op) {
  if (op.operands.empty() || op.operands.size() % 2 != 0) {
    return InvalidArgument("has ", Counted(std::ssize(op.operands), "operand"), ", but ", op.opcode,
                           " takes arrays and an initial value for each");
  }
  const int64_t count = std::ssize(op.operands) / 2;
  std::vector<ElementType> types;
  for (int64_t i = 0; i < count; ++i) {
    types.push_back(OperandShape(op, i).type());
    HILO_RETURN_IF_ERROR(ExpectSameDimensions(op, 0, i));
    HILO_RETURN_IF_ERROR(ExpectOperand(op, count + i, Shape::Scalar(types.back())));
  }
  return AccumulatorTypes(*op.called[0], types);
}

Shape FoldResult(const Operation& op, const std::vector<ElementType>& types, Int64Span sizes) {
  Shapes results;
  for (ElementType type : types) results.emplace_back(type, sizes);
  return op.called[0]->root()->shape().is_tuple() ? Shape::Tuple(std::move(results)) : results[0];
}

// Checks that the operands have the same dimensions, and gives `each` scalars for every one.
absl::StatusOr<Shapes> ElementArguments(const Operation& op, int each) {
  HILO_RETURN_IF_ERROR(ExpectAtLeastOperands(op, 1));
  Shapes scalars;
  for (int64_t i = 0; i < std::ssize(op.operands); ++i) {
    HILO_RETURN_IF_ERROR(ExpectSameDimensions(op, 0, i));
    scalars.insert(scalars.end(), each, Shape::Scalar(OperandShape(op, i).type()));
  }
  return scalars;
}

absl::Status ExpectPredicate(const Computation& callee, const Shapes& arguments) {
  HILO_RETURN_IF_ERROR(ExpectParameters(callee, arguments, Precision::kMixed));
  return ExpectResult(callee, Shape::Scalar(ElementType::kPred), Precision::kExact);
}

// What one step of a scan takes: a slice of each input, then the carries.
absl::StatusOr<Shapes> ScanArguments(const Operation& op, int64_t inputs, int64_t dimension) {
  Shapes arguments = OperandShapes(op);
  for (int64_t i = 0; i < inputs; ++i) {
    const Shape& input = OperandShape(op, i);
    HILO_RETURN_IF_ERROR(ExpectDimension("dimensions", dimension, input.rank()));
    if (input.dimension(dimension) != OperandShape(op, 0).dimension(dimension)) {
      return InvalidArgument("scans inputs of different lengths: ", OperandShape(op, 0), " and ",
                             input);
    }
    arguments[i] =
        Shape(input.type(), Select(input.dimensions(), Complement(input.rank(), {dimension})));
  }
  return arguments;
}

}  // namespace

absl::StatusOr<Shape> InferMap(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Shapes arguments, ElementArguments(op, 1));
  HILO_RETURN_IF_ERROR(ExpectParameters(*op.called[0], arguments, Precision::kMixed));
  const Shape& element = op.called[0]->root()->shape();
  if (!element.is_scalar()) {
    return InvalidArgument("needs ", op.called[0]->name(), " to return a scalar, not ", element);
  }
  return OperandShape(op, 0).WithType(element.type());
}

absl::StatusOr<Shape> InferReduce(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const std::vector<ElementType> types, CheckFold(op));
  const Shape& input = OperandShape(op, 0);
  const Int64s& reduced = op.attributes.Get(attr::kDimensions);
  HILO_RETURN_IF_ERROR(ExpectDimensions("dimensions", reduced, input.rank()));
  return FoldResult(op, types, Select(input.dimensions(), Complement(input.rank(), reduced)));
}

absl::StatusOr<Shape> InferReduceWindow(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const std::vector<ElementType> types, CheckFold(op));
  HILO_ASSIGN_OR_RETURN(const Int64s sizes, WindowPositions(OperandShape(op, 0).dimensions(),
                                                            op.attributes.Get(attr::kWindow)));
  return FoldResult(op, types, sizes);
}

absl::StatusOr<Shape> InferScan(const Operation& op) {
  const int64_t carries = op.attributes.Get(attr::kNumCarries);
  if (carries < 0 || carries >= std::ssize(op.operands)) {
    return InvalidArgument("has num_carries=", carries, ", which leaves no input among its ",
                           Counted(std::ssize(op.operands), "operand"));
  }
  const int64_t inputs = std::ssize(op.operands) - carries;
  HILO_ASSIGN_OR_RETURN(const int64_t dimension, SoleDimension(op, OperandShape(op, 0)));
  HILO_ASSIGN_OR_RETURN(const Shapes arguments, ScanArguments(op, inputs, dimension));
  const Computation& step = *op.called[0];
  HILO_RETURN_IF_ERROR(ExpectParameters(step, arguments, Precision::kMixed));

  const Shape& returned = step.root()->shape();
  Shapes results = returned.is_tuple() ? returned.elements() : Shapes{returned};
  const int64_t outputs = std::ssize(results) - carries;
  if (outputs < 0) return InvalidArgument("has more carries than ", step.name(), " returns");
  for (int64_t i = 0; i < carries; ++i) {
    HILO_RETURN_IF_ERROR(ExpectOperand(op, inputs + i, results[outputs + i]));
  }
  for (int64_t i = 0; i < outputs; ++i) {
    if (!results[i].is_array() || results[i].rank() < dimension) {
      return InvalidArgument("cannot stack ", results[i], " along dimension ", dimension);
    }
    Int64s sizes = results[i].dimensions();
    sizes.insert(sizes.begin() + dimension, OperandShape(op, 0).dimension(dimension));
    results[i] = Shape(results[i].type(), sizes);
  }
  const bool tuple = op.declared ? op.declared->is_tuple() : returned.is_tuple();
  return tuple ? Shape::Tuple(std::move(results)) : TupleUnlessSingle(std::move(results));
}

absl::StatusOr<Shape> InferSelectAndScatter(const Operation& op) {
  const Shape& operand = OperandShape(op, 0);
  const ElementType source = OperandShape(op, 1).type();
  HILO_RETURN_IF_ERROR(ExpectPredicate(*op.called[0], Shapes(2, Shape::Scalar(operand.type()))));
  HILO_RETURN_IF_ERROR(AccumulatorTypes(*op.called[1], {source}).status());
  HILO_ASSIGN_OR_RETURN(const Int64s sizes,
                        WindowPositions(operand.dimensions(), op.attributes.Get(attr::kWindow)));
  HILO_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape(operand.type(), sizes)));
  HILO_RETURN_IF_ERROR(ExpectOperand(op, 2, Shape::Scalar(source)));
  return operand;
}

absl::StatusOr<Shape> InferSort(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Shapes arguments, ElementArguments(op, 2));
  HILO_RETURN_IF_ERROR(SoleDimension(op, OperandShape(op, 0)).status());
  HILO_RETURN_IF_ERROR(ExpectPredicate(*op.called[0], arguments));
  return TupleUnlessSingle(OperandShapes(op));
}

absl::StatusOr<Shape> InferTopK(const Operation& op) {
  const Shape& operand = OperandShape(op, 0);
  if (IsComplex(operand.type())) return InvalidArgument("cannot order the elements of ", operand);
  const int64_t k = op.attributes.Get(attr::kK);
  Int64s sizes = operand.dimensions();
  if (sizes.empty() || k < 0 || k > sizes.back()) {
    return InvalidArgument("has k=", k, ", which is out of range for the last dimension of ",
                           operand);
  }
  sizes.back() = k;
  return Shape::Tuple({Shape(operand.type(), sizes), Shape(ElementType::kS32, sizes)});
}

absl::StatusOr<Shape> InferBatchNorm(const Operation& op) {
  const Shape& operand = OperandShape(op, 0);
  if (!IsFloat(operand.type())) return InvalidArgument("needs floats, not ", operand);
  const int64_t feature = op.attributes.Get(attr::kFeatureIndex);
  HILO_RETURN_IF_ERROR(ExpectDimension("feature_index", feature, operand.rank()));
  const Shape per_feature(operand.type(), {operand.dimension(feature)});
  for (int64_t i = 1; i < std::ssize(op.operands); ++i) {
    const bool is_gradient = op.opcode == Opcode::kBatchNormGrad && i == 4;
    HILO_RETURN_IF_ERROR(ExpectOperand(op, i, is_gradient ? operand : per_feature));
  }
  if (op.opcode == Opcode::kBatchNormInference) return operand;
  return Shape::Tuple({operand, per_feature, per_feature});
}

}  // namespace hilo::inference
