// What each opcode does to dynamic sizes, and which of its padding must be masked.
#ifndef HILO_IR_DYNAMIC_RULES_H_
#define HILO_IR_DYNAMIC_RULES_H_

#include <vector>

#include "absl/status/statusor.h"
#include "ir/dynamic/padded_builder.h"

namespace hilo::dynamic {

using LeafSizes = std::vector<Sizes>;  // For each leaf of a value.

struct PaddedValue {
  Instruction* value = nullptr;
  LeafSizes sizes;
};

// No dimension is dynamic.
LeafSizes StaticSizes(const Shape& shape);
bool HasDynamicSize(const LeafSizes& sizes);

// Whether the instruction reads or sets sizes, even if none of its operands is dynamic.
bool HandlesSizes(const Instruction& instruction);

// The rule for an instruction that calls no body. It may change the operands of `instruction`, or
// give another value in its place. `declared` is the shape that the instruction was written with.
absl::StatusOr<PaddedValue> ApplyRule(Instruction& instruction, const Shape& declared,
                                      const std::vector<LeafSizes>& operands);

}  // namespace hilo::dynamic

#endif  // HILO_IR_DYNAMIC_RULES_H_
