// The shapes of elementwise operations, and the element types that each takes.
#include "ir/inference/checks.h"
#include "ir/inference/rules.h"
#include "ir/schema.h"

namespace hilo::inference {
namespace {

absl::Status ExpectTakenType(const Operation& op) {
  const ElementType type = OperandShape(op, 0).type();
  const bool lacks_complex_type = op.opcode == Opcode::kComplex && BitWidth(type) < 32;
  if (TakesType(op.opcode, type) && !lacks_complex_type) return absl::OkStatus();
  return InvalidArgument("applies ", op.opcode, " to ", OperandShape(op, 0),
                         ", but it is not defined for ", type);
}

// The shape that the operands from `first` on have in common, at the highest of their precisions.
absl::StatusOr<Shape> CommonShape(const Operation& op, int64_t first = 0) {
  Shape common = OperandShape(op, first);
  for (int64_t i = first + 1; i < std::ssize(op.operands); ++i) {
    if (OperandShape(op, i) == common) continue;
    HILO_RETURN_IF_ERROR(ExpectSameDimensions(op, first, i));
    HILO_RETURN_IF_ERROR(ExpectSameType(op, first, i));
    common = common.WithType(HigherPrecision(common.type(), OperandShape(op, i).type()));
  }
  return common;
}

bool ComparisonTypeFits(std::string_view comparison, ElementType type) {
  if (comparison == "FLOAT") return IsFloat(type) || IsComplex(type);
  if (comparison == "TOTALORDER") return IsFloat(type);
  if (comparison == "SIGNED") return IsSigned(type);
  return comparison == "UNSIGNED" && (IsUnsigned(type) || type == ElementType::kPred);
}

}  // namespace

absl::StatusOr<Shape> InferElementwise(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(Shape shape, CommonShape(op));
  HILO_RETURN_IF_ERROR(ExpectTakenType(op));
  switch (op.opcode) {
    case Opcode::kAbs:
    case Opcode::kImag:
    case Opcode::kReal: return shape.WithType(ComponentType(shape.type()));
    case Opcode::kComplex: return shape.WithType(ComplexType(OperandShape(op, 0).type()));
    case Opcode::kIsFinite: return shape.WithType(ElementType::kPred);
    default: return shape;
  }
}

absl::StatusOr<Shape> InferCompare(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Shape shape, CommonShape(op));
  const std::string* comparison = op.attributes.Find(attr::kComparisonType);
  if (comparison && !ComparisonTypeFits(*comparison, shape.type())) {
    return InvalidArgument("cannot compare ", shape, " with type=", *comparison);
  }
  return shape.WithType(ElementType::kPred);
}

absl::StatusOr<Shape> InferSelect(const Operation& op) {
  const Shape& predicate = OperandShape(op, 0);
  if (predicate.type() != ElementType::kPred) {
    return InvalidArgument("selects by ", predicate, ", which is not of type pred");
  }
  if (!predicate.is_scalar()) HILO_RETURN_IF_ERROR(ExpectSameDimensions(op, 0, 1));
  return CommonShape(op, /*first=*/1);
}

absl::StatusOr<Shape> InferClamp(const Operation& op) {
  for (int64_t bound : {0, 2}) {
    HILO_RETURN_IF_ERROR(ExpectSameType(op, bound, 1));
    if (OperandShape(op, bound).is_scalar()) continue;
    HILO_RETURN_IF_ERROR(ExpectSameDimensions(op, bound, 1));
  }
  return OperandShape(op, 1);
}

absl::StatusOr<Shape> InferConvert(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Shape declared, Declared(op));
  if (!declared.is_array()) return InvalidArgument("must give an array, not ", declared);
  return OperandShape(op, 0).WithType(declared.type());
}

absl::StatusOr<Shape> InferStochasticConvert(const Operation& op) {
  HILO_RETURN_IF_ERROR(ExpectTakenType(op));
  HILO_RETURN_IF_ERROR(ExpectSameDimensions(op, 0, 1));
  const ElementType random = OperandShape(op, 1).type();
  const int bits = BitWidth(OperandShape(op, 0).type());
  if (!IsUnsigned(random) || BitWidth(random) != bits) {
    return InvalidArgument("needs random bits of type u", bits, ", not ", random);
  }
  return InferConvert(op);
}

absl::StatusOr<Shape> InferReducePrecision(const Operation& op) {
  constexpr int64_t kMostBits = (int64_t{1} << 31) - 1;
  HILO_RETURN_IF_ERROR(ExpectTakenType(op));
  const int64_t exponent = op.attributes.Get(attr::kExponentBits);
  const int64_t mantissa = op.attributes.Get(attr::kMantissaBits);
  if (exponent < 1 || exponent > kMostBits) {
    return InvalidArgument("has exponent_bits=", exponent, ", which is out of range");
  }
  if (mantissa < 0 || mantissa > kMostBits) {
    return InvalidArgument("has mantissa_bits=", mantissa, ", which is out of range");
  }
  return OperandShape(op, 0);
}

}  // namespace hilo::inference
