#include "ir/dynamic/padded_builder.h"

namespace hilo::dynamic {

using enum Opcode;

Instruction* PaddedBuilder::Clamped(Instruction* size, int64_t bound) {
  return Binary(kMinimum, Binary(kMaximum, size, Int(0)), Int(bound));
}

Instruction* PaddedBuilder::IsWithin(const Shape& shape, int64_t dimension, Instruction* size) {
  return Compare(Direction::kLt, Iota(shape.WithType(ElementType::kS32), dimension), size);
}

Instruction* PaddedBuilder::Masked(Instruction* x, const Sizes& sizes, Int64Span dimensions,
                                   Instruction* fill) {
  for (const int64_t d : dimensions) {
    if (sizes[d]) x = Select(IsWithin(x->shape(), d, sizes[d]), x, fill);
  }
  return x;
}

Instruction* PaddedBuilder::MaskedWithZeros(Instruction* x, const Sizes& sizes,
                                            Int64Span dimensions) {
  return Masked(x, sizes, dimensions, Zeros(Shape::Scalar(x->shape().type())));
}

Instruction* PaddedBuilder::TakeAlong(Instruction* x, int64_t dimension, Instruction* indices) {
  if (x->shape().element_count() == 0) return x;
  Int64s slice = x->shape().dimensions();
  Int64s result = slice;
  slice[dimension] = 1;
  result[dimension] = indices->shape().dimension(0);
  return Make(kGather, Shape(x->shape().type(), result), {x, indices},
              {{attr::kOffsetDims, Complement(x->shape().rank(), {dimension})},
               {attr::kCollapsedSliceDims, {dimension}},
               {attr::kStartIndexMap, {dimension}},
               {attr::kIndexVectorDim, 1},
               {attr::kSliceSizes, slice}});
}

Instruction* PaddedBuilder::WindowCount(Instruction* size, const WindowDimension& window) {
  Instruction* gaps = Binary(kMaximum, Subtract(size, Int(1)), Int(0));
  Instruction* dilated = Add(size, Multiply(gaps, Int(window.base_dilation - 1)));
  const int64_t span = (window.size - 1) * window.window_dilation + 1;
  Instruction* room =
      Add(dilated, Int(window.padding_low + window.padding_high - span + window.stride));
  return Divide(Binary(kMaximum, room, Int(0)), Int(window.stride));
}

// For each element of the result: from its index to its position among the real elements, and from
// that to the place of the same position in `x`. For [<=3,<=4] with sizes 2 and 2 into [<=12]:
//
//   x        a b . .  c d . .  . . . .
//   places   0 1 4 5 ...
Instruction* PaddedBuilder::ReshapeElements(Instruction* x, const Sizes& sizes, const Shape& result,
                                            const Sizes& result_sizes) {
  const Shape indices = result.WithType(ElementType::kS32);
  Instruction* position = Zeros(indices);
  for (int64_t d = 0; d < result.rank(); ++d) {
    position = Add(Multiply(position, SizeOrBound(result_sizes[d], result.dimension(d))),
                   Iota(indices, d));
  }
  const Int64s strides = RowMajorStrides(x->shape().dimensions());
  Instruction* place = Zeros(indices);
  for (int64_t d = x->shape().rank(); d-- > 0;) {
    Instruction* size = SizeOrBound(sizes[d], x->shape().dimension(d));
    place = Add(place, Multiply(Binary(kRemainder, position, size), Int(strides[d])));
    position = Divide(position, size);
  }
  const int64_t count = result.element_count();
  return Reshape(TakeAlong(Reshape(x, {count}), 0, Reshape(place, {count})), result.dimensions());
}

}  // namespace hilo::dynamic
