// The operations that put elements in other places without looking at them.
#include <algorithm>
#include <utility>

#include "ir/interpreter/operations.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

// The corner of a box of `sizes` in `array`, moved as little as keeps the box inside. The starts
// are scalars or, in old modules, one vector.
View ClampedView(const Shape& array, Int64Span sizes, Operands starts) {
  Int64s corner;
  for (int64_t d = 0; d < array.rank(); ++d) {
    const int64_t start = starts.size() == 1 ? IndexAt(starts[0], d) : IndexAt(starts[d], 0);
    corner.push_back(std::clamp<int64_t>(start, 0, array.dimension(d) - sizes[d]));
  }
  return View::Of(array, corner);
}

int StorageBits(ElementType type) { return type == ElementType::kPred ? 8 : BitWidth(type); }

}  // namespace

absl::StatusOr<Literal> Iota(const Instruction& iota) {
  const Shape& shape = iota.shape();
  if (shape.element_count() == 0) return Literal::Create(shape);
  const int64_t dimension = iota.Get(attr::kIotaDimension);
  const int64_t length = shape.dimension(dimension);
  HILO_ASSIGN_OR_RETURN(Literal line, Literal::Create(Shape(shape.type(), {length})));
  const TypeFacts from(ElementType::kU64);
  const TypeFacts to(shape.type());
  const Writer out(line);
  for (uint64_t i = 0; i < length; ++i) out.Set(i, ConvertElement({i}, from, to));
  View view{Int64s(shape.rank())};
  view.strides[dimension] = 1;
  return ReadBox(shape.dimensions(), line, view);
}

absl::StatusOr<Literal> Broadcast(const Instruction& broadcast, const Literal& x) {
  const View operand = View::Of(x.shape());
  View view{Int64s(broadcast.shape().rank())};
  for (int64_t d = 0; d < x.shape().rank(); ++d) {
    view.strides[broadcast.dimensions()[d]] = operand.strides[d];
  }
  return ReadBox(broadcast.shape().dimensions(), x, view);
}

absl::StatusOr<Literal> Reverse(const Instruction& reverse, const Literal& x) {
  View view = View::Of(x.shape());
  for (int64_t d : reverse.dimensions()) {
    view.offset += (x.shape().dimension(d) - 1) * view.strides[d];
    view.strides[d] = -view.strides[d];
  }
  return ReadBox(x.shape().dimensions(), x, view);
}

absl::StatusOr<Literal> Slice(const Instruction& slice, const Literal& x) {
  View view = View::Of(x.shape());
  for (int64_t d = 0; d < x.shape().rank(); ++d) {
    const SliceRange& range = slice.Get(attr::kSlice)[d];
    view.offset += range.start * view.strides[d];
    if (slice.shape().dimension(d) > 1) view.strides[d] *= range.stride;
  }
  return ReadBox(slice.shape().dimensions(), x, view);
}

absl::StatusOr<Literal> Pad(const Instruction& pad, Operands operands) {
  const Literal& x = operands[0];
  HILO_ASSIGN_OR_RETURN(Literal result, Filled(pad.shape().dimensions(), operands[1]));
  View from = View::Of(x.shape());
  View to = View::Of(result.shape());
  Int64s sizes;
  for (int64_t d = 0; d < x.shape().rank(); ++d) {
    // Element i lands at low + i * step. Negative padding cuts some off at either end.
    const PaddingDimension& padding = pad.Get(attr::kPadding)[d];
    const int64_t step = padding.interior + 1;
    const int64_t first = CeilDiv(std::max<int64_t>(-padding.low, 0), step);
    const int64_t limit =
        x.shape().dimension(d) - CeilDiv(std::max<int64_t>(-padding.high, 0), step);
    if (limit <= first) return result;
    sizes.push_back(limit - first);
    from.offset += first * from.strides[d];
    to.offset += (padding.low + first * step) * to.strides[d];
    if (limit - first > 1) to.strides[d] *= step;
  }
  CopyBox(sizes, x, from, result, to);
  return result;
}

absl::StatusOr<Literal> DynamicSlice(const Instruction& slice, Operands operands) {
  const Int64s& sizes = slice.shape().dimensions();
  return ReadBox(sizes, operands[0], ClampedView(operands[0].shape(), sizes, operands.subspan(1)));
}

absl::StatusOr<Literal> DynamicUpdateSlice(Literals operands) {
  Literal result = std::move(operands[0]);
  const Shape& update = operands[1].shape();
  CopyBox(update.dimensions(), operands[1], View::Of(update), result,
          ClampedView(result.shape(), update.dimensions(), Operands(operands).subspan(2)));
  return result;
}

absl::StatusOr<Literal> Bitcast(const Instruction& bitcast, const Literal& x) {
  if (!x.shape().is_array()) return x;
  HILO_ASSIGN_OR_RETURN(const Literal stored,
                        Transposed(x, MajorToMinor(bitcast.operand(0)->shape())));
  const Int64s order = MajorToMinor(bitcast.shape());
  const Shape shape(bitcast.shape().type(), Select(bitcast.shape().dimensions(), order));
  if (x.shape().element_count() * StorageBits(x.shape().type()) !=
      shape.element_count() * StorageBits(shape.type())) {
    return Unimplemented(bitcast.name(), ": a bitcast from ", x.shape(), " to ", bitcast.shape(),
                         ", which differ in size, is not supported");
  }
  HILO_ASSIGN_OR_RETURN(const Literal retyped, BitcastConvert(stored, shape));
  return Transposed(retyped, InversePermutation(order));
}

absl::StatusOr<Literal> BitcastConvert(const Literal& x, const Shape& shape) {
  const int from = StorageBits(x.shape().type());
  const int to = StorageBits(shape.type());
  Literal result;
  if (from == to || (from >= 8 && to >= 8)) {
    result = x.WithShape(shape);
  } else {  // Elements of under a byte are packed for the occasion, the first in the lowest bits.
    HILO_ASSIGN_OR_RETURN(result, Literal::Create(shape));
    const std::span<const uint8_t> in = x.data<uint8_t>();
    const std::span<uint8_t> out = result.mutable_data<uint8_t>();
    const int in_used = std::min(from, 8);
    const int out_used = std::min(to, 8);
    for (int64_t bit = 0; bit < x.shape().element_count() * from; ++bit) {
      out[bit / out_used] |= (in[bit / in_used] >> bit % in_used & 1) << bit % out_used;
    }
  }
  if (shape.type() != ElementType::kPred) return result;
  return Converted(result.WithShape(shape.WithType(ElementType::kU8)), ElementType::kPred);
}

}  // namespace hilo::interpreter
