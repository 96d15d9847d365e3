#include "ir/inference/checks.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace hilo::inference {
namespace {

bool Matches(const Shape& a, const Shape& b, Precision precision) {
  return precision == Precision::kExact ? a == b : SameUpToPrecision(a, b);
}

absl::Status CheckWindowDimension(const WindowDimension& window) {
  const std::pair<std::string_view, int64_t> fields[] = {{"size", window.size},
                                                         {"stride", window.stride},
                                                         {"lhs_dilate", window.base_dilation},
                                                         {"rhs_dilate", window.window_dilation}};
  for (const auto& [name, value] : fields) {
    if (value < 1 || value > kLargestSize) {
      return InvalidArgument("has a window ", name, " of ", value, ", which is ",
                             value < 1 ? "not positive" : "too large");
    }
  }
  for (int64_t padding : {window.padding_low, window.padding_high}) {
    if (padding < -kLargestSize || padding > kLargestSize) {
      return InvalidArgument("has a window padding of ", padding, ", which is too large");
    }
  }
  return absl::OkStatus();
}

Wide Dilated(int64_t size, int64_t dilation) {
  return size == 0 ? 0 : Wide{size - 1} * dilation + 1;
}

}  // namespace

Shapes OperandShapes(const Operation& op) {
  Shapes shapes;
  shapes.reserve(op.operands.size());
  for (const Instruction* operand : op.operands) shapes.push_back(operand->shape());
  return shapes;
}

Shape TupleUnlessSingle(Shapes shapes) {
  return shapes.size() == 1 ? shapes[0] : Shape::Tuple(std::move(shapes));
}

std::string Braced(Int64Span values) { return StrCat("{", StrJoin(values), "}"); }

std::string Counted(int64_t count, std::string_view noun) {
  return StrCat(count, " ", noun, count == 1 ? "" : "s");
}

bool SameUpToPrecision(ElementType a, ElementType b) {
  return a == b || (IsFloat(a) && IsFloat(b));
}

bool SameUpToPrecision(const Shape& a, const Shape& b) {
  if (a == b) return true;
  return SameUpToPrecision(a.type(), b.type()) && a.dimensions() == b.dimensions() &&
         std::ranges::equal(a.elements(), b.elements(),
                            [](const Shape& x, const Shape& y) { return SameUpToPrecision(x, y); });
}

ElementType HigherPrecision(ElementType a, ElementType b) {
  if (a == b) return a;
  const auto rank = [](ElementType type) {
    const ElementType component = ComponentType(type);
    const bool is_float = IsFloat(component);
    const int largest_exponent = is_float ? std::ilogb(LargestFinite(component)) : 0;
    const int mantissa_bits = is_float ? FormatOf(component).mantissa_bits : 0;
    return std::tuple(IsComplex(type), largest_exponent, mantissa_bits, BitWidth(type),
                      IsSigned(type));
  };
  return rank(b) > rank(a) ? b : a;
}

absl::StatusOr<Shape> Declared(const Operation& op) {
  if (!op.declared) return InvalidArgument("needs its shape to be given");
  return *op.declared;
}

absl::StatusOr<Shape> DeclaredArray(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(Shape shape, Declared(op));
  if (!shape.is_array()) return InvalidArgument("must give an array, not ", shape);
  if (Contains(shape.dimensions(), Shape::kUnbounded)) {
    return InvalidArgument("cannot give ", shape, ", which has an unbounded dimension");
  }
  return shape;
}

ElementType ChosenType(const Operation& op, ElementType otherwise) {
  return op.declared && op.declared->is_array() ? op.declared->type() : otherwise;
}

absl::Status ExpectOperandCount(const Operation& op, int64_t count) {
  if (std::ssize(op.operands) == count) return absl::OkStatus();
  return InvalidArgument("has ", Counted(std::ssize(op.operands), "operand"), ", but this ",
                         op.opcode, " takes ", count);
}

absl::Status ExpectAtLeastOperands(const Operation& op, int64_t count) {
  if (std::ssize(op.operands) >= count) return absl::OkStatus();
  return InvalidArgument("has ", Counted(std::ssize(op.operands), "operand"), ", but ", op.opcode,
                         " takes at least ", count);
}

absl::Status ExpectOperand(const Operation& op, int64_t i, const Shape& shape) {
  if (SameUpToPrecision(OperandShape(op, i), shape)) return absl::OkStatus();
  return InvalidArgument("needs ", shape, " as operand ", i, ", but ", op.operands[i]->name(),
                         " is ", OperandShape(op, i));
}

absl::Status ExpectSameDimensions(const Operation& op, int64_t i, int64_t j) {
  if (OperandShape(op, i).dimensions() == OperandShape(op, j).dimensions()) return absl::OkStatus();
  return InvalidArgument("has operands of different dimensions: ", op.operands[i]->name(), " is ",
                         OperandShape(op, i), " and ", op.operands[j]->name(), " is ",
                         OperandShape(op, j));
}

absl::Status ExpectSameType(const Operation& op, int64_t i, int64_t j) {
  if (SameUpToPrecision(OperandShape(op, i).type(), OperandShape(op, j).type())) {
    return absl::OkStatus();
  }
  return InvalidArgument("has operands of different element types: ", op.operands[i]->name(),
                         " is ", OperandShape(op, i), " and ", op.operands[j]->name(), " is ",
                         OperandShape(op, j));
}

absl::Status ExpectIntegers(const Operation& op, int64_t i) {
  if (IsInteger(OperandShape(op, i).type())) return absl::OkStatus();
  return InvalidArgument("needs integers as operand ", i, ", but ", op.operands[i]->name(), " is ",
                         OperandShape(op, i));
}

absl::Status ExpectDimension(std::string_view what, int64_t dimension, int64_t rank) {
  if (dimension >= 0 && dimension < rank) return absl::OkStatus();
  return InvalidArgument("has ", dimension, " in ", what,
                         ", which is out of range for an array of ", Counted(rank, "dimension"));
}

absl::Status ExpectDimensions(std::string_view what, Int64Span dimensions, int64_t rank) {
  for (size_t i = 0; i < dimensions.size(); ++i) {
    HILO_RETURN_IF_ERROR(ExpectDimension(what, dimensions[i], rank));
    if (Contains(dimensions.first(i), dimensions[i])) {
      return InvalidArgument("has dimension ", dimensions[i], " twice in ", what);
    }
  }
  return absl::OkStatus();
}

absl::Status ExpectOnePerDimension(std::string_view what, size_t count, const Shape& array) {
  if (static_cast<int64_t>(count) == array.rank()) return absl::OkStatus();
  return InvalidArgument("has ", what, " for ", Counted(static_cast<int64_t>(count), "dimension"),
                         ", but ", array, " has ", array.rank());
}

absl::StatusOr<int64_t> SoleDimension(const Operation& op, const Shape& array) {
  const Int64s& dimensions = op.attributes.Get(attr::kDimensions);
  if (dimensions.size() != 1) {
    return InvalidArgument("takes one dimension, not dimensions=", Braced(dimensions));
  }
  HILO_RETURN_IF_ERROR(ExpectDimension("dimensions", dimensions[0], array.rank()));
  return dimensions[0];
}

absl::StatusOr<int64_t> CheckedSize(Wide size) {
  if (size < 0) return InvalidArgument("gives a dimension of negative size");
  if (size > kLargestSize) return InvalidArgument("gives a dimension that is too large");
  return static_cast<int64_t>(size);
}

absl::Status ExpectParameters(const Computation& callee, const Shapes& arguments,
                              Precision precision) {
  if (callee.parameters().size() != arguments.size()) {
    return InvalidArgument("passes ", Counted(std::ssize(arguments), "argument"), " to ",
                           callee.name(), ", which has ",
                           Counted(std::ssize(callee.parameters()), "parameter"));
  }
  for (int64_t i = 0; i < std::ssize(arguments); ++i) {
    const Instruction* parameter = callee.parameter(i);
    if (!parameter) return InvalidArgument("calls ", callee.name(), ", which lacks parameter ", i);
    if (!Matches(parameter->shape(), arguments[i], precision)) {
      return InvalidArgument("passes ", arguments[i], " to ", callee.name(), ", whose parameter ",
                             i, " is ", parameter->shape());
    }
  }
  return absl::OkStatus();
}

absl::Status ExpectResult(const Computation& callee, const Shape& result, Precision precision) {
  if (Matches(callee.root()->shape(), result, precision)) return absl::OkStatus();
  return InvalidArgument("needs ", callee.name(), " to return ", result, ", but it returns ",
                         callee.root()->shape());
}

absl::StatusOr<Int64s> WindowPositions(Int64Span sizes, const Window& window) {
  if (window.size() != sizes.size()) {
    return InvalidArgument("has a window of ", Counted(std::ssize(window), "dimension"),
                           ", but needs one of ", sizes.size());
  }
  Int64s positions;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const WindowDimension& w = window[i];
    HILO_RETURN_IF_ERROR(CheckWindowDimension(w));
    HILO_ASSIGN_OR_RETURN(const Wide base, CheckedSize(Dilated(sizes[i], w.base_dilation)));
    HILO_ASSIGN_OR_RETURN(const Wide span, CheckedSize(Dilated(w.size, w.window_dilation)));
    const Wide padded = base + w.padding_low + w.padding_high;
    HILO_ASSIGN_OR_RETURN(positions.emplace_back(),
                          CheckedSize(padded < span ? 0 : (padded - span) / w.stride + 1));
  }
  return positions;
}

absl::StatusOr<std::vector<ElementType>> AccumulatorTypes(const Computation& reducer,
                                                          const std::vector<ElementType>& types) {
  Shapes scalars;
  for (ElementType type : types) scalars.push_back(Shape::Scalar(type));
  Shapes arguments = scalars;
  arguments.insert(arguments.end(), scalars.begin(), scalars.end());
  HILO_RETURN_IF_ERROR(ExpectParameters(reducer, arguments, Precision::kMixed));

  const Shape& result = reducer.root()->shape();
  HILO_RETURN_IF_ERROR(
      ExpectResult(reducer, result.is_tuple() ? Shape::Tuple(scalars) : TupleUnlessSingle(scalars),
                   Precision::kMixed));
  std::vector<ElementType> accumulators;
  for (const Shape& leaf : result.Leaves()) accumulators.push_back(leaf.type());
  return accumulators;
}

const Shape* FindSubshape(const Shape& shape, Int64Span index) {
  const Shape* part = &shape;
  for (int64_t i : index) {
    if (!part->is_tuple() || i < 0 || i >= std::ssize(part->elements())) return nullptr;
    part = &part->element(i);
  }
  return part;
}

}  // namespace hilo::inference
