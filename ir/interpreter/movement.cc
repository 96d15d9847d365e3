// The operations that put elements in other places without looking at them.
#include <algorithm>
#include <ranges>
#include <utility>

#include "ir/bitcast.h"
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

Literal Reshaped(const Literal& x, Int64Span sizes) {
  return x.WithShape(Shape(x.shape().type(), sizes));
}

absl::StatusOr<Literal> Store(const Literal& x, const Storage& storage) {
  HILO_ASSIGN_OR_RETURN(Literal stored, Transposed(x, storage.permutation));
  for (const Tiling& tiling : storage.tilings) {
    stored = Reshaped(stored, tiling.untiled);
    HILO_ASSIGN_OR_RETURN(Literal padded, Literal::Create(Shape(x.shape().type(), tiling.padded)));
    CopyBox(tiling.untiled, stored, View::Of(stored.shape()), padded, View::Of(padded.shape()));
    HILO_ASSIGN_OR_RETURN(stored, Transposed(Reshaped(padded, tiling.split), tiling.permutation));
  }
  return stored;
}

absl::StatusOr<Literal> Load(Literal stored, const Storage& storage) {
  for (const Tiling& tiling : std::views::reverse(storage.tilings)) {
    HILO_ASSIGN_OR_RETURN(const Literal split, Transposed(Reshaped(stored, tiling.tiled()),
                                                          InversePermutation(tiling.permutation)));
    const Literal padded = Reshaped(split, tiling.padded);
    HILO_ASSIGN_OR_RETURN(stored, ReadBox(tiling.untiled, padded, View::Of(padded.shape())));
  }
  return Transposed(Reshaped(stored, storage.transposed), InversePermutation(storage.permutation));
}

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
  const absl::StatusOr<BitcastPlan> plan =
      PlanBitcast(bitcast.operand(0)->shape(), bitcast.shape());
  if (!plan.ok()) return WithContext(plan.status(), bitcast.name());
  HILO_ASSIGN_OR_RETURN(const Literal stored, Store(x, plan->operand));
  const Shape shape(bitcast.shape().type(), plan->result.stored());
  HILO_ASSIGN_OR_RETURN(Literal retyped, BitcastConvert(stored, shape));
  return Load(std::move(retyped), plan->result);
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
