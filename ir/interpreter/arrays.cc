#include "ir/interpreter/arrays.h"

#include <cstring>
#include <limits>
#include <utility>

#include "ir/interpreter/element.h"
#include "ir/status.h"

namespace hilo::interpreter {

View View::Of(const Shape& array, Int64Span starts) {
  View view{RowMajorStrides(array.dimensions())};
  view.offset = view.At(starts);
  return view;
}

void CopyBox(Int64Span sizes, const Literal& source, const View& from, Literal& target,
             const View& to) {
  if (Contains(sizes, 0)) return;
  const int width = ByteWidth(source.shape().type());
  const int64_t length = sizes.empty() ? 1 : sizes.back();
  const int64_t from_step = length == 1 ? 1 : from.strides.back();
  const int64_t to_step = length == 1 ? 1 : to.strides.back();
  const std::byte* input = source.bytes().data();
  std::byte* output = target.mutable_bytes().data();
  for (Odometer row(sizes.first(sizes.size() - !sizes.empty())); !row.done(); row.Advance()) {
    const std::byte* in = input + from.At(row.index()) * width;
    std::byte* out = output + to.At(row.index()) * width;
    if (from_step == 1 && to_step == 1) {
      std::memcpy(out, in, length * width);
      continue;
    }
    for (int64_t i = 0; i < length; ++i) {
      CopyElement(out + i * to_step * width, in + i * from_step * width, width);
    }
  }
}

absl::StatusOr<Literal> ReadBox(Int64Span sizes, const Literal& source, const View& from) {
  HILO_ASSIGN_OR_RETURN(Literal result, Literal::Create(Shape(source.shape().type(), sizes)));
  CopyBox(sizes, source, from, result, View::Of(result.shape()));
  return result;
}

Int64s MajorToMinor(const Shape& array) {
  if (!array.layout()) return Sequence(array.rank());
  const Int64s& order = array.layout()->minor_to_major;
  return {order.rbegin(), order.rend()};
}

absl::StatusOr<Literal> Transposed(const Literal& array, Int64Span permutation) {
  if (permutation == Sequence(array.shape().rank())) return array;
  return ReadBox(Select(array.shape().dimensions(), permutation), array,
                 {Select(View::Of(array.shape()).strides, permutation)});
}

absl::StatusOr<Literal> Filled(Int64Span sizes, const Literal& scalar) {
  return ReadBox(sizes, scalar, {Int64s(sizes.size())});
}

absl::StatusOr<Literal> Joined(Operands parts, int64_t dimension) {
  Int64s sizes = parts[0].shape().dimensions();
  for (const Literal& part : parts.subspan(1))
    sizes[dimension] += part.shape().dimension(dimension);
  HILO_ASSIGN_OR_RETURN(Literal result, Literal::Create(Shape(parts[0].shape().type(), sizes)));
  View to = View::Of(result.shape());
  for (const Literal& part : parts) {
    CopyBox(part.shape().dimensions(), part, View::Of(part.shape()), result, to);
    to.offset += part.shape().dimension(dimension) * to.strides[dimension];
  }
  return result;
}

absl::StatusOr<Literal> Part(const Literal& array, int64_t dimension, int64_t i, int64_t count) {
  Int64s sizes = array.shape().dimensions();
  sizes[dimension] /= count;
  View from = View::Of(array.shape());
  from.offset = i * sizes[dimension] * from.strides[dimension];
  return ReadBox(sizes, array, from);
}

Literal Reshaped(const Literal& array, Int64Span sizes) {
  return array.WithShape(Shape(array.shape().type(), sizes));
}

absl::StatusOr<Literal> Converted(const Literal& array, ElementType type) {
  if (array.shape().type() == type) return array;
  HILO_ASSIGN_OR_RETURN(Literal result, Literal::Create(array.shape().WithType(type)));
  const TypeFacts from(array.shape().type());
  const TypeFacts to(type);
  const Reader in(array);
  const Writer out(result);
  const int64_t count = array.shape().element_count();
  for (int64_t i = 0; i < count; ++i) out.Set(i, ConvertElement(in[i], from, to));
  return result;
}

int64_t IndexAt(const Literal& indices, int64_t position) {
  const int64_t value = indices.GetInteger(position);
  const bool wrapped = value < 0 && indices.shape().type() == ElementType::kU64;
  return wrapped ? std::numeric_limits<int64_t>::max() : value;
}

Literals Unpacked(const Literal& value) {
  return value.shape().is_tuple() ? value.elements() : Literals{value};
}

absl::StatusOr<Literal> Packed(const Shape& shape, Literals parts) {
  if (!shape.is_tuple()) return Converted(parts[0], shape.type());
  for (size_t i = 0; i < parts.size(); ++i) {
    HILO_ASSIGN_OR_RETURN(parts[i], Converted(parts[i], shape.element(i).type()));
  }
  return Literal::Tuple(std::move(parts));
}

}  // namespace hilo::interpreter
