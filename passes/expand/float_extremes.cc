#include "passes/expand/float_extremes.h"

#include <cmath>
#include <cstdint>
#include <optional>

#include "ir/builder.h"
#include "passes/expand/collectives.h"
#include "passes/expand/expander.h"

namespace hilo {
namespace {

bool IsFloatExtreme(const Instruction& x) {
  if (!x.is(Opcode::kAllReduce) && !x.is(Opcode::kReduceScatter)) return false;
  const std::optional<Opcode> reduction = BasicReduction(x);
  return (reduction == Opcode::kMinimum || reduction == Opcode::kMaximum) &&
         x.operand_count() > 0 && IsFloat(x.operand(0)->shape().type());
}

int64_t GreatestKey(ElementType key) { return key == ElementType::kS64 ? INT64_MAX : INT32_MAX; }

// Negative floats grow in magnitude as their bits do, so their other bits are flipped. This is its
// own inverse.
Instruction* FlipIfNegative(Builder& b, Instruction* bits) {
  const ElementType type = bits->shape().type();
  Instruction* is_negative = b.Compare(Direction::kLt, bits, b.Integer(type, 0));
  return b.Select(is_negative, b.Binary(Opcode::kXor, bits, b.Integer(type, GreatestKey(type))),
                  bits);
}

// Both of the keys that win are the keys of NaNs.
Instruction* ToKeys(Builder& b, Instruction* x, ElementType key, Opcode reduction) {
  x = b.Convert(x, ComputeType(x->shape().type()));
  const int64_t winner = reduction == Opcode::kMaximum ? GreatestKey(key) : -GreatestKey(key) - 1;
  return b.Select(b.Compare(Direction::kNe, x, x), b.Integer(key, winner),
                  FlipIfNegative(b, b.BitcastConvert(x, key)));
}

Instruction* FromKeys(Builder& b, Instruction* keys, ElementType type) {
  Instruction* x = b.BitcastConvert(FlipIfNegative(b, keys), type);
  return b.Select(b.Compare(Direction::kNe, x, x), b.Scalar(type, NAN), x);
}

Instruction* ReduceKeys(Builder& b, const Instruction& collective) {
  const Opcode reduction = *BasicReduction(collective);
  const ElementType type = collective.operand(0)->shape().type();
  const ElementType key = type == ElementType::kF64 ? ElementType::kS64 : ElementType::kS32;
  Instructions keys;
  for (Instruction* operand : collective.operands())
    keys.push_back(ToKeys(b, operand, key, reduction));
  Shapes shapes;
  for (const Shape& leaf : collective.shape().Leaves()) shapes.emplace_back(key, leaf.dimensions());
  Instruction* reduced =
      b.Make(collective.opcode(), collective.shape().is_tuple() ? Shape::Tuple(shapes) : shapes[0],
             keys, collective.attributes(), {b.ScalarBinary(reduction, key)});
  Instructions results = Unpack(b, reduced);
  for (Instruction*& result : results) result = FromKeys(b, result, ComputeType(type));
  return Pack(b, collective.shape(), results);
}

}  // namespace

absl::StatusOr<bool> ReduceFloatExtremesAsIntegers(Module& module) {
  return ExpandEach(module, IsFloatExtreme, ReduceKeys);
}

}  // namespace hilo
