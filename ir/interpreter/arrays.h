// Walking, viewing and converting arrays: what the interpreter's operations are written with.
#ifndef HILO_IR_INTERPRETER_ARRAYS_H_
#define HILO_IR_INTERPRETER_ARRAYS_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/literal.h"

namespace hilo::interpreter {

using Literals = std::vector<Literal>;
using Operands = std::span<const Literal>;

// Counts through the indices of a box in row-major order:
//
//   for (Odometer at(sizes); !at.done(); at.Advance()) Visit(at.index(), at.position());
class Odometer {
 public:
  explicit Odometer(Int64Span sizes)
      : sizes_(sizes.begin(), sizes.end()), index_(sizes.size()), count_(Product(sizes)) {}

  bool done() const { return position_ == count_; }
  const Int64s& index() const { return index_; }
  int64_t operator[](size_t dimension) const { return index_[dimension]; }
  int64_t position() const { return position_; }
  void Advance() {
    ++position_;
    for (size_t d = sizes_.size(); d-- > 0 && ++index_[d] == sizes_[d];) index_[d] = 0;
  }
  void Restart() { position_ = 0; }  // Once done.

 private:
  Int64s sizes_;
  Int64s index_;
  int64_t count_;
  int64_t position_ = 0;
};

// Where the elements of a box lie in an array: index i is at offset + sum(i[d] * strides[d]).
struct View {
  Int64s strides;
  int64_t offset = 0;

  // The box whose corner is `starts`, or the origin.
  static View Of(const Shape& array, Int64Span starts = {});
  int64_t At(Int64Span index) const {
    int64_t position = offset;
    for (size_t d = 0; d < index.size(); ++d) position += index[d] * strides[d];
    return position;
  }
};

// The two arrays have elements of one width.
void CopyBox(Int64Span sizes, const Literal& source, const View& from, Literal& target,
             const View& to);
absl::StatusOr<Literal> ReadBox(Int64Span sizes, const Literal& source, const View& from);

// The dimensions in the order of the layout.
Int64s MajorToMinor(const Shape& array);
absl::StatusOr<Literal> Transposed(const Literal& array, Int64Span permutation);
absl::StatusOr<Literal> Filled(Int64Span sizes, const Literal& scalar);
absl::StatusOr<Literal> Joined(Operands parts, int64_t dimension);
// Part `i` of `count` equal parts along a dimension.
absl::StatusOr<Literal> Part(const Literal& array, int64_t dimension, int64_t i, int64_t count);
Literal Reshaped(const Literal& array, Int64Span sizes);
absl::StatusOr<Literal> Converted(const Literal& array, ElementType type);

// An element of an integer array as an index. One beyond the range of int64 saturates.
int64_t IndexAt(const Literal& indices, int64_t position);

// The elements of a tuple, or else the value itself.
Literals Unpacked(const Literal& value);
// A value of `shape` from one array, or from the elements of a flat tuple. Each is converted.
absl::StatusOr<Literal> Packed(const Shape& shape, Literals parts);

}  // namespace hilo::interpreter

#endif  // HILO_IR_INTERPRETER_ARRAYS_H_
