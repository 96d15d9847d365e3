#include "tools/debugger/reduce/shrink_shapes.h"

#include <algorithm>
#include <set>
#include <vector>

#include "ir/compare_literals.h"
#include "ir/shape_inference.h"
#include "ir/status.h"

namespace hilo::debug {
namespace {

using enum Opcode;

Shape WithDimensions(const Shape& array, Int64Span dimensions) {
  const Shape shape(array.type(), dimensions);
  return array.layout() ? shape.WithLayout(*array.layout()) : shape;
}

class Shrinker {
 public:
  Shrinker(int64_t size, KeptPart part)
      : size_(size),
        new_size_(part == KeptPart::kFirstElement ? 1 : CeilDiv(size, 2)),
        start_(part == KeptPart::kSecondHalf ? size - new_size_ : 0) {}

  absl::StatusOr<Literal> Crop(const Literal& value) const {
    std::vector<Literal> leaves = value.Leaves();
    for (Literal& leaf : leaves) {
      if (!Contains(leaf.shape().dimensions(), size_)) continue;
      HILO_ASSIGN_OR_RETURN(
          leaf, leaf.is_elided() ? Literal::Elided(Shrink(leaf.shape())) : CropArray(leaf));
    }
    return Literal::FromLeaves(Shrink(value.shape()), leaves);
  }

  // Its operands and the computations that it calls have their new shapes already.
  absl::Status Update(Instruction& x) const {
    Shape shape = Shrink(x.shape());
    if (x.is(kConstant)) {
      HILO_ASSIGN_OR_RETURN(Literal cropped, Crop(x.literal()));
      x.Set(attr::kLiteral, std::move(cropped));
    }
    if (x.is(kSlice)) FitSlice(x);
    for (const auto key : {attr::kDynamicSliceSizes, attr::kSliceSizes, attr::kFftLength}) {
      if (x.Has(key)) x.Set(key, Shrink(x.Get(key)));
    }
    if (x.is(kBroadcast)) shape = FitBroadcast(x, shape);
    if (x.is(kReshape)) shape = FitReshape(shape, x.operand(0)->shape().element_count());
    HILO_ASSIGN_OR_RETURN(
        const Shape inferred,
        InferShape({x.opcode(), x.operands(), x.attributes(), x.called_computations(), &shape}));
    x.set_shape(inferred == shape ? shape : inferred);
    return absl::OkStatus();
  }

 private:
  Int64s Shrink(Int64s sizes) const {
    std::ranges::replace(sizes, size_, new_size_);
    return sizes;
  }

  Shape Shrink(const Shape& shape) const {
    if (shape.is_array()) return WithDimensions(shape, Shrink(shape.dimensions()));
    if (!shape.is_tuple()) return shape;
    std::vector<Shape> elements;
    for (const Shape& element : shape.elements()) elements.push_back(Shrink(element));
    return Shape::Tuple(std::move(elements));
  }

  absl::StatusOr<Literal> CropArray(const Literal& array) const {
    const Int64s& sizes = array.shape().dimensions();
    const Int64s strides = RowMajorStrides(sizes);
    const int64_t width = ByteWidth(array.shape().type());
    HILO_ASSIGN_OR_RETURN(Literal cropped, Literal::Create(Shrink(array.shape())));
    const std::span<std::byte> target = cropped.mutable_bytes();
    for (int64_t i = 0; i < cropped.shape().element_count(); ++i) {
      const Int64s index = IndexOfPosition(cropped.shape().dimensions(), i);
      int64_t source = 0;
      for (size_t d = 0; d < sizes.size(); ++d) {
        source += (index[d] + (sizes[d] == size_ ? start_ : 0)) * strides[d];
      }
      std::ranges::copy(array.bytes().subspan(source * width, width), target.begin() + i * width);
    }
    return cropped;
  }

  // A range keeps its length if that fits and is not the size that shrinks, and moves to fit.
  void FitSlice(Instruction& slice) const {
    SliceRanges ranges = slice.Get(attr::kSlice);
    for (int64_t d = 0; d < std::ssize(ranges); ++d) {
      auto& [start, limit, stride] = ranges[d];
      const int64_t room = slice.operand(0)->shape().dimension(d);
      const int64_t length = std::min(limit - start == size_ ? new_size_ : limit - start, room);
      start = std::min(start, room - length);
      limit = start + length;
    }
    slice.Set(attr::kSlice, std::move(ranges));
  }

  static Shape FitBroadcast(const Instruction& broadcast, const Shape& shape) {
    Int64s sizes = shape.dimensions();
    for (int64_t d = 0; d < std::ssize(broadcast.dimensions()); ++d) {
      sizes[broadcast.dimensions()[d]] = broadcast.operand(0)->shape().dimension(d);
    }
    return WithDimensions(shape, sizes);
  }

  // The first dimension that can make up the difference does, and one of size 1 only if it must.
  static Shape FitReshape(const Shape& shape, int64_t elements) {
    if (shape.element_count() == elements || shape.element_count() == 0) return shape;
    for (const int64_t least : {2, 1}) {
      for (int64_t d = 0; d < shape.rank(); ++d) {
        const int64_t others = shape.element_count() / shape.dimension(d);
        if (shape.dimension(d) < least || elements % others != 0) continue;
        Int64s sizes = shape.dimensions();
        sizes[d] = elements / others;
        return WithDimensions(shape, sizes);
      }
    }
    return shape;
  }

  const int64_t size_;
  const int64_t new_size_;
  const int64_t start_;  // Of the part that is kept.
};

}  // namespace

Int64s DimensionSizes(const Module& module) {
  std::set<int64_t> sizes;
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      for (const Shape& leaf : instruction->shape().Leaves()) {
        sizes.insert(leaf.dimensions().begin(), leaf.dimensions().end());
      }
    }
  }
  return {sizes.upper_bound(1), sizes.end()};
}

absl::Status ShrinkDimensions(Candidate& candidate, int64_t size, KeptPart part) {
  const Shrinker shrinker(size, part);
  for (const Computation* computation : candidate.module->PostOrder()) {
    for (Instruction* instruction : computation->PostOrder()) {
      HILO_RETURN_IF_ERROR(shrinker.Update(*instruction));
    }
  }
  if (!candidate.arguments) return absl::OkStatus();
  for (std::vector<Literal>& rank : *candidate.arguments) {
    for (Literal& argument : rank) {
      HILO_ASSIGN_OR_RETURN(argument, shrinker.Crop(argument));
    }
  }
  return absl::OkStatus();
}

}  // namespace hilo::debug
