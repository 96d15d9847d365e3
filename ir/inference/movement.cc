// The shapes of leaves, and of operations that move elements without computing.
#include "ir/inference/checks.h"
#include "ir/inference/rules.h"

namespace hilo::inference {
namespace {

// The operands from `first` on say where a slice of operand 0 starts: a scalar for each dimension,
// or in an older form one vector.
absl::Status CheckStartIndices(const Operation& op, int64_t first) {
  const int64_t rank = OperandShape(op, 0).rank();
  if (std::ssize(op.operands) == first + 1 &&
      OperandShape(op, first).dimensions() == Int64s{rank}) {
    return ExpectIntegers(op, first);
  }
  HILO_RETURN_IF_ERROR(ExpectOperandCount(op, first + rank));
  for (int64_t i = first; i < first + rank; ++i) {
    HILO_RETURN_IF_ERROR(ExpectIntegers(op, i));
    HILO_RETURN_IF_ERROR(ExpectOperand(op, i, Shape::Scalar(OperandShape(op, first).type())));
  }
  return absl::OkStatus();
}

absl::Status CheckFitsInside(Int64Span sizes, const Shape& array) {
  HILO_RETURN_IF_ERROR(ExpectOnePerDimension("a slice", sizes.size(), array));
  for (int64_t i = 0; i < array.rank(); ++i) {
    if (sizes[i] < 0 || sizes[i] > array.dimension(i)) {
      return InvalidArgument("has a slice of sizes ", Braced(sizes), ", which does not fit in ",
                             array);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Shape> InferConstant(const Operation& op) {
  return op.attributes.Get(attr::kLiteral).shape();
}

absl::StatusOr<Shape> InferIota(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(Shape shape, DeclaredArray(op));
  HILO_RETURN_IF_ERROR(
      ExpectDimension("iota_dimension", op.attributes.Get(attr::kIotaDimension), shape.rank()));
  return shape;
}

// Whether the sizes agree depends on layouts, tiles included, so that is left to whoever uses them.
// A tuple or a token has no bits to reinterpret.
absl::StatusOr<Shape> InferBitcast(const Operation& op) {
  return OperandShape(op, 0).is_array() ? DeclaredArray(op) : OperandShape(op, 0);
}

absl::StatusOr<Shape> InferBitcastConvert(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Shape declared, DeclaredArray(op));
  const Shape& operand = OperandShape(op, 0);
  if (IsComplex(operand.type()) != IsComplex(declared.type())) {
    return InvalidArgument("cannot reinterpret between real and complex: ", operand, " as ",
                           declared);
  }
  // A pred is reinterpreted as the byte that it takes.
  const auto bits = [](ElementType type) {
    return type == ElementType::kPred ? 8 : BitWidth(type);
  };
  const int from = bits(operand.type());
  const int to = bits(declared.type());
  Int64s sizes = operand.dimensions();
  if (from > to) sizes.push_back(from / to);
  if (from < to) {
    if (sizes.empty() || sizes.back() != to / from) {
      return InvalidArgument("joins ", to / from, " elements into one ", declared.type(),
                             ", so that must be the last dimension of ", operand);
    }
    sizes.pop_back();
  }
  return Shape(declared.type(), sizes);
}

absl::StatusOr<Shape> InferBroadcast(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Shape result, DeclaredArray(op));
  const Shape& operand = OperandShape(op, 0);
  const Int64s& mapping = op.attributes.Get(attr::kDimensions);
  HILO_RETURN_IF_ERROR(ExpectOnePerDimension("dimensions", mapping.size(), operand));
  HILO_RETURN_IF_ERROR(ExpectDimensions("dimensions", mapping, result.rank()));
  for (int64_t i = 0; i < operand.rank(); ++i) {
    if (operand.dimension(i) != result.dimension(mapping[i])) {
      return InvalidArgument("maps dimension ", i, " of ", operand, " to dimension ", mapping[i],
                             " of ", result, ", but their sizes differ");
    }
  }
  return result.type() == operand.type() ? result : result.WithType(operand.type());
}

absl::StatusOr<Shape> InferConcatenate(const Operation& op) {
  HILO_RETURN_IF_ERROR(ExpectAtLeastOperands(op, 1));
  const Shape& first = OperandShape(op, 0);
  HILO_ASSIGN_OR_RETURN(const int64_t dimension, SoleDimension(op, first));
  Int64s sizes = first.dimensions();
  ElementType type = first.type();
  Wide total = 0;
  for (int64_t i = 0; i < std::ssize(op.operands); ++i) {
    const Shape& part = OperandShape(op, i);
    HILO_RETURN_IF_ERROR(ExpectSameType(op, 0, i));
    if (part.rank() == first.rank()) sizes[dimension] = part.dimension(dimension);
    if (part.dimensions() != sizes) {
      return InvalidArgument("joins ", first, " and ", part,
                             ", which may differ only in dimension ", dimension);
    }
    total += sizes[dimension];
    type = HigherPrecision(type, part.type());
  }
  HILO_ASSIGN_OR_RETURN(sizes[dimension], CheckedSize(total));
  return Shape(type, sizes);
}

absl::StatusOr<Shape> InferDynamicSlice(const Operation& op) {
  HILO_RETURN_IF_ERROR(ExpectAtLeastOperands(op, 1));
  HILO_RETURN_IF_ERROR(CheckStartIndices(op, 1));
  const Int64s& sizes = op.attributes.Get(attr::kDynamicSliceSizes);
  HILO_RETURN_IF_ERROR(CheckFitsInside(sizes, OperandShape(op, 0)));
  return Shape(OperandShape(op, 0).type(), sizes);
}

absl::StatusOr<Shape> InferDynamicUpdateSlice(const Operation& op) {
  HILO_RETURN_IF_ERROR(ExpectAtLeastOperands(op, 2));
  HILO_RETURN_IF_ERROR(CheckStartIndices(op, 2));
  HILO_RETURN_IF_ERROR(ExpectSameType(op, 0, 1));
  HILO_RETURN_IF_ERROR(CheckFitsInside(OperandShape(op, 1).dimensions(), OperandShape(op, 0)));
  return OperandShape(op, 0);
}

absl::StatusOr<Shape> InferPad(const Operation& op) {
  const Shape& operand = OperandShape(op, 0);
  const Padding& padding = op.attributes.Get(attr::kPadding);
  HILO_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape::Scalar(operand.type())));
  HILO_RETURN_IF_ERROR(ExpectOnePerDimension("padding", padding.size(), operand));
  Int64s sizes = operand.dimensions();
  for (int64_t i = 0; i < operand.rank(); ++i) {
    const auto [low, high, interior] = padding[i];
    if (interior < 0) return InvalidArgument("has negative interior padding: ", interior);
    for (int64_t amount : {low, high, interior}) {
      if (amount < -kLargestSize || amount > kLargestSize) {
        return InvalidArgument("has a padding of ", amount, ", which is too large");
      }
    }
    const Wide gaps = sizes[i] == 0 ? 0 : sizes[i] - 1;
    HILO_ASSIGN_OR_RETURN(const Wide spread, CheckedSize(sizes[i] + gaps * interior));
    HILO_ASSIGN_OR_RETURN(sizes[i], CheckedSize(spread + low + high));
  }
  return Shape(HigherPrecision(operand.type(), OperandShape(op, 1).type()), sizes);
}

absl::StatusOr<Shape> InferReshape(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Shape result, DeclaredArray(op));
  const Shape& operand = OperandShape(op, 0);
  if (operand.element_count() != result.element_count()) {
    return InvalidArgument("reshapes the ", Counted(operand.element_count(), "element"), " of ",
                           operand, " into the ", result.element_count(), " of ", result);
  }
  return result.type() == operand.type() ? result : result.WithType(operand.type());
}

absl::StatusOr<Shape> InferReverse(const Operation& op) {
  const Shape& operand = OperandShape(op, 0);
  HILO_RETURN_IF_ERROR(
      ExpectDimensions("dimensions", op.attributes.Get(attr::kDimensions), operand.rank()));
  return operand;
}

absl::StatusOr<Shape> InferSlice(const Operation& op) {
  const Shape& operand = OperandShape(op, 0);
  const SliceRanges& ranges = op.attributes.Get(attr::kSlice);
  HILO_RETURN_IF_ERROR(ExpectOnePerDimension("a slice", ranges.size(), operand));
  Int64s sizes(operand.rank());
  for (int64_t i = 0; i < operand.rank(); ++i) {
    const auto [start, limit, stride] = ranges[i];
    if (stride < 1 || stride > kLargestSize) {
      return InvalidArgument("has a stride of ", stride, " in dimension ", i, ", which is ",
                             stride < 1 ? "not positive" : "too large");
    }
    if (start < 0 || limit < start || limit > operand.dimension(i)) {
      return InvalidArgument("takes [", start, ":", limit, "], which is out of range in dimension ",
                             i, " of ", operand);
    }
    sizes[i] = CeilDiv(limit - start, stride);
  }
  return Shape(operand.type(), sizes);
}

absl::StatusOr<Shape> InferTranspose(const Operation& op) {
  const Shape& operand = OperandShape(op, 0);
  const Int64s& permutation = op.attributes.Get(attr::kDimensions);
  HILO_RETURN_IF_ERROR(ExpectOnePerDimension("a permutation", permutation.size(), operand));
  HILO_RETURN_IF_ERROR(ExpectDimensions("dimensions", permutation, operand.rank()));
  return Shape(operand.type(), Select(operand.dimensions(), permutation));
}

absl::StatusOr<Shape> InferDynamicReshape(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Shape result, DeclaredArray(op));
  HILO_RETURN_IF_ERROR(ExpectOperandCount(op, 1 + result.rank()));
  for (int64_t i = 1; i <= result.rank(); ++i) {
    HILO_RETURN_IF_ERROR(ExpectOperand(op, i, Shape::Scalar(ElementType::kS32)));
  }
  return InferReshape(op);
}

absl::StatusOr<Shape> InferGetDimensionSize(const Operation& op) {
  HILO_RETURN_IF_ERROR(SoleDimension(op, OperandShape(op, 0)).status());
  return Shape::Scalar(ElementType::kS32);
}

absl::StatusOr<Shape> InferSetDimensionSize(const Operation& op) {
  HILO_RETURN_IF_ERROR(SoleDimension(op, OperandShape(op, 0)).status());
  HILO_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape::Scalar(ElementType::kS32)));
  return OperandShape(op, 0);
}

}  // namespace hilo::inference
