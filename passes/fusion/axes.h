// Names for dimensions, which follow them through reshapes and transposes.
//
// A reshape can cut a dimension in two or join two, so an axis may turn out to consist of several.
// If x is f32[12,64] with the axes (a, b), and is reshaped to f32[3,4,64] with the axes (c, d, e),
// then Unify({a, b}, {c, d, e}) makes a resolve to two axes of 3 and 4, which c and d resolve to.
#ifndef HILO_PASSES_FUSION_AXES_H_
#define HILO_PASSES_FUSION_AXES_H_

#include <array>
#include <cstdint>
#include <vector>

#include "ir/builder.h"

namespace hilo {

// An axis is a number. A list of them is in row-major order, outermost first.
class Axes {
 public:
  int64_t Add(int64_t size);
  Int64s AddForDimensions(const Shape& shape);

  // Records that two lists count the same positions. Fails if their sizes do not nest, as those of
  // f32[2,3] and f32[3,2] do not.
  bool Unify(Int64Span first, Int64Span second);
  // The axes that `list` consists of, as far as is known. None of them has the size 1.
  Int64s Resolve(Int64Span list) const;

  Int64s SizesOf(Int64Span list) const { return Select(sizes_, list); }
  int64_t SizeOf(Int64Span list) const { return Product(SizesOf(list)); }

 private:
  Int64s sizes_;
  std::vector<Int64s> parts_;  // What each axis has turned out to be, or nothing.
};

struct DotAxes {
  std::array<Int64s, 2> operands;
  Int64s result;
};
// One axis for each dimension. `known` are those of operand `given`, and what only the other
// operand has gets new ones.
DotAxes LabelDot(Axes& axes, const Instruction& dot, int64_t given, const Int64s& known);

// Of resolved lists. The results keep the order of `list`.
Int64s AxesIn(Int64Span list, Int64Span others);
Int64s AxesNotIn(Int64Span list, Int64Span others);

// `x`, whose positions `from` counts, with one dimension for each list of `to`. That takes a
// reshape, a transpose, a broadcast along the axes that `x` lacks, and a reshape.
Instruction* Arrange(Builder& b, const Axes& axes, Instruction* x, Int64Span from,
                     const std::vector<Int64s>& to);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_AXES_H_
