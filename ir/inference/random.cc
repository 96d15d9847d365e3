// The shapes of the operations that make random numbers.
#include "ir/inference/checks.h"
#include "ir/inference/rules.h"

namespace hilo::inference {

absl::StatusOr<Shape> InferRng(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(Shape result, DeclaredArray(op));
  HILO_RETURN_IF_ERROR(ExpectOperandCount(op, 2));
  for (int64_t i : {0, 1}) HILO_RETURN_IF_ERROR(ExpectOperand(op, i, Shape::Scalar(result.type())));
  const std::string& distribution = op.attributes.Get(attr::kDistribution);
  if (distribution != "rng_uniform" && distribution != "rng_normal") {
    return InvalidArgument("has distribution=", distribution,
                           ", which is not rng_uniform or rng_normal");
  }
  if (distribution == "rng_normal" ? !IsFloat(result.type()) : IsComplex(result.type())) {
    return InvalidArgument("cannot draw ", result, " from ", distribution);
  }
  return result;
}

// Gives the new state and the bits, or the bits alone.
absl::StatusOr<Shape> InferRngBitGenerator(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(Shape result, Declared(op));
  if (result.is_array()) return result;
  if (result.elements().size() != 2 || !result.element(1).is_array()) {
    return InvalidArgument("must give (state, bits), not ", result);
  }
  return Shape::Tuple({OperandShape(op, 0), result.element(1)});
}

absl::StatusOr<Shape> InferRngGetAndUpdateState(const Operation&) {
  return Shape(ElementType::kU64, {2});
}

}  // namespace hilo::inference
