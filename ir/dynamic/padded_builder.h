// Builds the arithmetic on sizes, and the masks, that the rules of the padder share.
#ifndef HILO_IR_DYNAMIC_PADDED_BUILDER_H_
#define HILO_IR_DYNAMIC_PADDED_BUILDER_H_

#include <cstdint>
#include <vector>

#include "ir/builder.h"

namespace hilo::dynamic {

// For each dimension of an array, the s32 scalar with its size, or null if that is its bound.
using Sizes = Instructions;

class PaddedBuilder : public Builder {
 public:
  explicit PaddedBuilder(const Instruction& origin) : Builder(origin) {}

  Instruction* Int(int64_t value) { return Integer(ElementType::kS32, value); }
  Instruction* SizeOrBound(Instruction* size, int64_t bound) { return size ? size : Int(bound); }
  Instruction* Clamped(Instruction* size, int64_t bound);  // Between 0 and `bound`.

  // Whether each element's index along `dimension` is below `size`.
  Instruction* IsWithin(const Shape& shape, int64_t dimension, Instruction* size);
  // `x`, with the scalar `fill` in the padding of those of `dimensions` that are dynamic.
  Instruction* Masked(Instruction* x, const Sizes& sizes, Int64Span dimensions, Instruction* fill);
  Instruction* MaskedWithZeros(Instruction* x, const Sizes& sizes, Int64Span dimensions);

  // Element i of the result along `dimension` is element `indices[i]` of `x`. Indices are clamped.
  Instruction* TakeAlong(Instruction* x, int64_t dimension, Instruction* indices);

  // How many windows fit into a dimension of `size`.
  Instruction* WindowCount(Instruction* size, const WindowDimension& window);

  // Reshapes the elements that are no padding, in row-major order, whatever the bounds of both.
  Instruction* ReshapeElements(Instruction* x, const Sizes& sizes, const Shape& result,
                               const Sizes& result_sizes);
};

}  // namespace hilo::dynamic

#endif  // HILO_IR_DYNAMIC_PADDED_BUILDER_H_
