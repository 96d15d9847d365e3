// The type of an HLO value: an array, a token, or a tuple of those.
#ifndef HILO_IR_SHAPE_H_
#define HILO_IR_SHAPE_H_

#include <cstdint>
#include <limits>
#include <memory>
#include <string>
#include <vector>

#include "absl/types/span.h"
#include "ir/element_type.h"

namespace hilo {

using Int64s = std::vector<int64_t>;
using Int64Span = absl::Span<const int64_t>;

int64_t Product(Int64Span values);
Int64s Sequence(int64_t size);                         // 0, 1, ..., size - 1
Int64s Select(Int64Span values, Int64Span positions);  // values[positions[i]] for each i
Int64s Complement(int64_t size, Int64Span positions);  // Those of 0..size-1 not in `positions`.
Int64s Concatenated(Int64Span first, Int64Span second, Int64Span third = {});
Int64s InversePermutation(Int64Span permutation);
Int64s RowMajorStrides(Int64Span dimensions);  // In elements.
bool Contains(Int64Span values, int64_t value);
constexpr int64_t CeilDiv(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t RoundUp(int64_t value, int64_t unit) { return CeilDiv(value, unit) * unit; }

// How XLA lays an array out. Hilo reads and prints layouts; its own arrays are all row-major.
struct Layout {
  Int64s minor_to_major;
  std::vector<Int64s> tiles;
  int64_t element_size_in_bits = 0;
  int64_t memory_space = 0;
  int64_t tail_padding_alignment = 1;
  // The annotations that have no field above, as text.
  std::string other;

  static Layout RowMajor(int64_t rank);
  bool IsRowMajor() const;  // Looks at `minor_to_major` alone.
  bool operator==(const Layout&) const = default;
};

// Immutable, and as cheap to copy as a shared pointer.
class Shape {
 public:
  // The size of a dimension written `?`.
  static constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::min();

  Shape();  // The empty tuple.
  Shape(ElementType type, Int64Span dimensions);
  static Shape Scalar(ElementType type) { return Shape(type, {}); }
  static Shape Token() { return Shape(ElementType::kToken, {}); }
  static Shape Tuple(std::vector<Shape> elements);
  static Shape Buffer(Shape array);  // `b(f32[4])`. Its array is element(0).

  ElementType type() const { return rep_->type; }
  bool is_array() const { return IsArrayType(type()); }
  bool is_tuple() const { return type() == ElementType::kTuple; }
  bool is_token() const { return type() == ElementType::kToken; }
  bool is_scalar() const { return is_array() && rank() == 0; }

  int64_t rank() const { return static_cast<int64_t>(rep_->dimensions.size()); }
  const Int64s& dimensions() const { return rep_->dimensions; }
  int64_t dimension(int64_t i) const { return rep_->dimensions[i]; }
  // Counts dynamic dimensions at their bounds. It is 0 for an unbounded array, a tuple or a token.
  int64_t element_count() const { return rep_->element_count; }
  // Over all leaves, with ByteWidth() to an element. Both counts saturate rather than overflow.
  int64_t byte_size() const { return rep_->byte_size; }

  bool is_dynamic_dimension(int64_t i) const { return !rep_->dynamic.empty() && rep_->dynamic[i]; }
  bool is_static() const { return rep_->is_static; }           // In every leaf.
  const Layout* layout() const { return rep_->layout.get(); }  // Null means row-major.

  const std::vector<Shape>& elements() const { return rep_->elements; }
  const Shape& element(int64_t i) const { return rep_->elements[i]; }
  // The arrays and tokens in the shape, depth first. An array or a token is its own only leaf.
  std::vector<Shape> Leaves() const;
  int64_t leaf_count() const { return rep_->leaf_count; }
  int nesting() const { return rep_->nesting; }  // 0 for an array, 1 for a flat tuple.

  Shape WithType(ElementType type) const;  // Keeps the dimensions, and drops the layout.
  Shape WithLayout(Layout layout) const;
  Shape WithoutLayouts() const;
  Shape WithDynamicDimensions(std::vector<bool> dynamic) const;

  // Types and sizes agree. Layouts and dynamic marks do not count.
  bool operator==(const Shape& other) const;
  // Layouts and dynamic marks agree too.
  bool IdenticalTo(const Shape& other) const;
  template <typename H>
  friend H AbslHashValue(H state, const Shape& shape) {
    return H::combine(std::move(state), shape.rep_->hash);
  }

  // "(f32[2,<=3], token[])", for messages: no layouts, and long tuples are cut short.
  std::string ToString() const;

 private:
  struct Rep {
    ElementType type = ElementType::kTuple;
    Int64s dimensions;
    std::vector<bool> dynamic;
    std::shared_ptr<const Layout> layout;
    std::vector<Shape> elements;
    // Derived.
    int64_t element_count = 0;
    int64_t byte_size = 0;
    int64_t leaf_count = 0;
    int nesting = 0;
    bool is_static = true;
    bool has_layouts = false;
    uint64_t hash = 0;
  };

  explicit Shape(Rep rep);

  std::shared_ptr<const Rep> rep_;
};

}  // namespace hilo

#endif  // HILO_IR_SHAPE_H_
