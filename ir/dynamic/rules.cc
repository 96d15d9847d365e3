#include "ir/dynamic/rules.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "ir/builtin_calls.h"
#include "ir/reducer.h"
#include "ir/status.h"

namespace hilo::dynamic {
namespace {

using enum Opcode;

// What XLA's own padder leaves in a module, at the edges of the program.
constexpr std::string_view kPadToStatic = "PadToStatic";
constexpr std::string_view kSliceToDynamic = "SliceToDynamic";

Sizes SelectSizes(const Sizes& sizes, Int64Span dimensions) {
  Sizes chosen;
  for (const int64_t d : dimensions) chosen.push_back(sizes[d]);
  return chosen;
}

bool AnyDynamic(const Sizes& sizes) {
  return std::ranges::any_of(sizes, [](const Instruction* size) { return size != nullptr; });
}

int64_t ElementsBefore(const Shape& shape, int64_t dimension) {
  return Product(Int64Span(shape.dimensions()).first(dimension));
}

class Rules {
 public:
  Rules(Instruction& x, const Shape& declared, const std::vector<LeafSizes>& operands)
      : b_(x), x_(x), declared_(declared), operands_(operands) {}

  absl::StatusOr<PaddedValue> Apply() {
    if (IsElementwise(x_.opcode())) return Keep(MergedSizes());
    switch (x_.opcode()) {
      case kTuple:
      case kAllReduce: return Tuple();
      case kGetTupleElement: return GetTupleElement();
      case kAddDependency:
      case kCopy:
      case kDomain:
      case kOptimizationBarrier: return PaddedValue{&x_, operands_[0]};
      case kMap: return Keep(MergedSizes());
      case kSetDimensionSize: return SetDimensionSize();
      case kGetDimensionSize: return Replace(b_.Make(kCopy, {SizeOf(0, x_.dimensions()[0])}), {});
      case kBitcastConvert: return BitcastConvert();
      case kBroadcast: return Broadcast();
      case kTranspose: return Keep(SelectSizes(In(0), x_.dimensions()));
      case kReverse: return Reverse();
      case kSlice: return Slice();
      case kDynamicSlice: return DynamicSlice();
      case kDynamicUpdateSlice: return DynamicUpdateSlice();
      case kPad: return Pad();
      case kConcatenate: return Concatenate();
      case kReshape: return Reshape();
      case kDynamicReshape: return DynamicReshape();
      case kGather: return Gather();
      case kScatter: return Scatter();
      case kReduce: return Reduce();
      case kReduceWindow: return ReduceWindow();
      case kSort: return Sort();
      case kTopK: return TopK();
      case kDot: return Dot();
      case kConvolution: return Convolution();
      case kCustomCall: return CustomCall();
      default: return Refusal("operand");
    }
  }

 private:
  const Sizes& In(int64_t operand) const { return operands_[operand][0]; }
  const Shape& ShapeOf(int64_t operand) const { return x_.operand(operand)->shape(); }
  Instruction* SizeOf(int64_t operand, int64_t d) {
    return b_.SizeOrBound(In(operand)[d], ShapeOf(operand).dimension(d));
  }

  absl::Status Refusal(std::string_view what) const {
    return Unimplemented(x_.origins()[0]->instruction, ": ", x_.opcode(), " with a dynamic ", what,
                         " is not supported");
  }

  // The instruction stays, and each of its results has these sizes.
  PaddedValue Keep(const Sizes& sizes) { return {&x_, LeafSizes(x_.shape().leaf_count(), sizes)}; }
  static PaddedValue Replace(Instruction* value, const Sizes& sizes) { return {value, {sizes}}; }

  // Of the first `count` operands, whose dimensions agree. One that is dynamic decides.
  Sizes MergedSizes(std::optional<int64_t> count = std::nullopt) const {
    Sizes merged;
    for (int64_t i = 0; i < count.value_or(x_.operand_count()); ++i) {
      merged.resize(std::max(merged.size(), In(i).size()));
      for (size_t d = 0; d < In(i).size(); ++d) merged[d] = merged[d] ? merged[d] : In(i)[d];
    }
    return merged;
  }

  // A dimension stays dynamic if a slice of these `lengths` takes all of it.
  Sizes SizesOfWholeDimensions(Int64Span lengths) const {
    Sizes sizes = In(0);
    for (size_t d = 0; d < sizes.size(); ++d) {
      if (lengths[d] != ShapeOf(0).dimension(d)) sizes[d] = nullptr;
    }
    return sizes;
  }

  PaddedValue Tuple() {
    PaddedValue tuple = {&x_};
    for (const LeafSizes& element : operands_)
      tuple.sizes.insert(tuple.sizes.end(), element.begin(), element.end());
    return tuple;
  }

  PaddedValue GetTupleElement() {
    auto first = operands_[0].begin();
    for (int64_t i = 0; i < x_.tuple_index(); ++i) first += ShapeOf(0).element(i).leaf_count();
    return {&x_, LeafSizes(first, first + x_.shape().leaf_count())};
  }

  // The copy is a value of its own, which can have other sizes than its operand. The bound, as a
  // constant, makes the dimension static again.
  PaddedValue SetDimensionSize() {
    const int64_t d = x_.dimensions()[0];
    Instruction* size = x_.operand(1);
    const bool is_bound = size->is(kConstant) && !size->literal().is_elided() &&
                          size->literal().GetInteger(0) == x_.shape().dimension(d);
    Sizes sizes = In(0);
    sizes[d] = is_bound ? nullptr : b_.Clamped(size, x_.shape().dimension(d));
    return Replace(b_.Make(kCopy, {x_.operand(0)}), sizes);
  }

  absl::StatusOr<PaddedValue> CustomCall() {
    const std::string& target = x_.Get(attr::kCustomCallTarget);
    if (BuiltinCallOf(x_) == BuiltinCall::kIdentity) return PaddedValue{&x_, operands_[0]};
    if (target != kPadToStatic && target != kSliceToDynamic) return Refusal("operand");
    if (x_.operand_count() == 0 || !ShapeOf(0).is_array()) {
      return InvalidArgument(x_.name(), ": ", target, " needs an array as its first operand");
    }
    const std::vector<Shape> scalars(ShapeOf(0).rank(), Shape::Scalar(ElementType::kS32));
    std::vector<Shape> with_sizes = {ShapeOf(0)};
    with_sizes.insert(with_sizes.end(), scalars.begin(), scalars.end());
    const bool fits =
        target == kPadToStatic
            ? x_.operand_count() == 1 && x_.shape() == Shape::Tuple(with_sizes)
            : x_.shape() == ShapeOf(0) &&
                  std::ranges::equal(x_.operands(), with_sizes, {}, &Instruction::shape);
    if (!fits)
      return InvalidArgument(x_.name(), ": ", target, " goes between an array and ",
                             Shape::Tuple(with_sizes));
    if (target == kSliceToDynamic)
      return Replace(b_.Make(kCopy, {x_.operand(0)}), SizesFromOperands());
    Instructions elements = {b_.MaskedWithZeros(x_.operand(0), In(0), Sequence(ShapeOf(0).rank()))};
    for (int64_t d = 0; d < ShapeOf(0).rank(); ++d) elements.push_back(SizeOf(0, d));
    return PaddedValue{b_.Tuple(elements), StaticSizes(x_.shape())};
  }

  // The operands after the first are the sizes of the result, of which the declared ones count.
  Sizes SizesFromOperands() {
    Sizes sizes(declared_.rank());
    for (int64_t d = 0; d < declared_.rank(); ++d) {
      if (declared_.is_dynamic_dimension(d))
        sizes[d] = b_.Clamped(x_.operand(1 + d), declared_.dimension(d));
    }
    return sizes;
  }

  // A change of width adds or removes the last dimension.
  absl::StatusOr<PaddedValue> BitcastConvert() {
    Sizes sizes = In(0);
    if (x_.shape().rank() < std::ssize(sizes) && sizes.back()) return Refusal("last dimension");
    sizes.resize(x_.shape().rank());
    return Keep(sizes);
  }

  PaddedValue Broadcast() {
    Sizes sizes(x_.shape().rank());
    for (size_t d = 0; d < In(0).size(); ++d) sizes[x_.dimensions()[d]] = In(0)[d];
    return Keep(sizes);
  }

  PaddedValue Reverse() {
    Instruction* value = x_.operand(0);
    for (const int64_t d : x_.dimensions()) {
      if (!In(0)[d]) {
        value = b_.Reverse(value, {d});
        continue;
      }
      Instruction* places = b_.Iota(Shape(ElementType::kS32, {x_.shape().dimension(d)}), 0);
      value = b_.TakeAlong(value, d, b_.Subtract(b_.Subtract(In(0)[d], b_.Int(1)), places));
    }
    return Replace(b_.Make(kCopy, {value}), In(0));
  }

  // A part of a dynamic dimension is static, unless it is declared dynamic.
  PaddedValue Slice() {
    Sizes sizes = SizesOfWholeDimensions(x_.shape().dimensions());
    for (int64_t d = 0; d < declared_.rank(); ++d) {
      if (sizes[d] || !In(0)[d] || !declared_.is_dynamic_dimension(d)) continue;
      const auto [start, limit, stride] = x_.Get(attr::kSlice)[d];
      Instruction* length = b_.Clamped(b_.Subtract(In(0)[d], b_.Int(start)), limit - start);
      sizes[d] = b_.Divide(b_.Add(length, b_.Int(stride - 1)), b_.Int(stride));
    }
    return Keep(sizes);
  }

  // Whether a window of `length` in dimension `d` of the first operand can be moved into padding.
  bool CanReachPadding(int64_t d, int64_t length) const {
    return In(0)[d] && length < ShapeOf(0).dimension(d);
  }

  // `indices` in a type that holds every size too.
  Instruction* Widened(Instruction* indices) {
    const bool is_signed = IsSigned(indices->shape().type());
    return b_.Convert(indices, is_signed ? ElementType::kS64 : ElementType::kU64);
  }

  // `indices`, with component `k` of each index vector taken from `changed`.
  Instruction* WithComponent(Instruction* indices, int64_t vector_dimension, int64_t k,
                             Instruction* changed) {
    if (vector_dimension == indices->shape().rank()) return changed;
    Instruction* components =
        b_.Iota(indices->shape().WithType(ElementType::kS32), vector_dimension);
    return b_.Select(b_.Compare(Direction::kEq, components, b_.Int(k)), changed, indices);
  }

  // An instruction clamps its starts to the bound. This clamps the widened `starts` to the size.
  Instruction* ClampedStarts(Instruction* starts, int64_t d, int64_t length) {
    Instruction* last = b_.Clamped(b_.Subtract(In(0)[d], b_.Int(length)), ShapeOf(0).dimension(d));
    return b_.Binary(kMinimum, starts, b_.Convert(last, starts->shape().type()));
  }

  // Clamps the index vectors of `operand`, which start windows of `lengths` in `dimensions`.
  void ClampIndexVectors(int64_t operand, int64_t vector_dimension, Int64Span dimensions,
                         Int64Span lengths) {
    for (int64_t k = 0; k < std::ssize(dimensions); ++k) {
      const int64_t d = dimensions[k];
      if (!CanReachPadding(d, lengths[d])) continue;
      Instruction* indices = Widened(x_.operand(operand));
      x_.SetOperand(operand, WithComponent(indices, vector_dimension, k,
                                           ClampedStarts(indices, d, lengths[d])));
    }
  }

  // Clamps the starts of a window of `lengths`, which are the operands from `first` on.
  void ClampStartOperands(int64_t first, Int64Span lengths) {
    const Int64s dimensions = Sequence(ShapeOf(0).rank());
    const auto can_reach_padding = [&](int64_t d) { return CanReachPadding(d, lengths[d]); };
    if (std::ranges::none_of(dimensions, can_reach_padding)) return;
    if (!ShapeOf(first).is_scalar()) return ClampIndexVectors(first, 0, dimensions, lengths);
    for (const int64_t d : dimensions) {
      Instruction* start = Widened(x_.operand(first + d));  // All starts must have one type.
      x_.SetOperand(first + d, can_reach_padding(d) ? ClampedStarts(start, d, lengths[d]) : start);
    }
  }

  PaddedValue DynamicSlice() {
    ClampStartOperands(1, x_.shape().dimensions());
    return Keep(SizesOfWholeDimensions(x_.shape().dimensions()));
  }

  // The padding of the update must leave the array as it is. A dynamic update can have the whole
  // bound of its dimension and still start anywhere, so it is moved into place first.
  absl::StatusOr<PaddedValue> DynamicUpdateSlice() {
    if (!AnyDynamic(In(1))) {
      ClampStartOperands(2, ShapeOf(1).dimensions());
      return Keep(In(0));
    }
    const int64_t rank = x_.shape().rank();
    if (x_.operand_count() != 2 + rank || (rank > 0 && !ShapeOf(2).is_scalar()))
      return Refusal("update and a vector of starts");
    Instruction* update = x_.operand(1);
    Instruction* is_updated = b_.Splat(x_.shape().WithType(ElementType::kPred), 1);
    for (int64_t d = 0; d < rank; ++d) {
      Instruction* room = b_.Subtract(SizeOf(0, d), SizeOf(1, d));
      Instruction* given = b_.Convert(x_.operand(2 + d), ElementType::kS64);
      Instruction* last = b_.Convert(room, ElementType::kS64);
      Instruction* start = b_.Clamped(
          b_.Convert(b_.Binary(kMinimum,
                               b_.Binary(kMaximum, given, b_.Integer(ElementType::kS64, 0)), last),
                     ElementType::kS32),
          x_.shape().dimension(d));
      Instruction* places = b_.Iota(Shape(ElementType::kS32, {x_.shape().dimension(d)}), 0);
      update = b_.TakeAlong(update, d, b_.Subtract(places, start));
      is_updated = b_.And(is_updated, b_.Not(b_.IsWithin(x_.shape(), d, start)));
      is_updated = b_.And(is_updated, b_.IsWithin(x_.shape(), d, b_.Add(start, SizeOf(1, d))));
    }
    if (update->shape() != x_.shape()) return Keep(In(0));  // The update has no elements.
    return Replace(b_.Select(is_updated, update, x_.operand(0)), In(0));
  }

  // The padding of the dynamic size becomes the high padding of the instruction.
  PaddedValue Pad() {
    Sizes sizes = In(0);
    for (int64_t d = 0; d < std::ssize(sizes); ++d) {
      const auto [low, high, interior] = x_.Get(attr::kPadding)[d];
      if (!sizes[d] || (low == 0 && high == 0 && interior == 0)) continue;
      x_.SetOperand(0, b_.Masked(x_.operand(0), In(0), {d}, x_.operand(1)));
      sizes[d] = b_.WindowCount(
          sizes[d], {.padding_low = low, .padding_high = high, .base_dilation = interior + 1});
    }
    return Keep(sizes);
  }

  // Joins the padded parts, and then closes the gaps: {a b . .} {c . .} => {a b c . . . .}
  PaddedValue Concatenate() {
    const int64_t d = x_.dimensions()[0];
    Sizes sizes = MergedSizes();
    if (!sizes[d]) return Keep(sizes);
    Instruction* places = b_.Iota(Shape(ElementType::kS32, {x_.shape().dimension(d)}), 0);
    Instruction* sources = places;
    Instruction* start = b_.Int(0);
    int64_t padded_start = 0;
    for (int64_t i = 0; i < x_.operand_count(); ++i) {
      Instruction* shifted = b_.Add(places, b_.Subtract(b_.Int(padded_start), start));
      sources = b_.Select(b_.Compare(Direction::kGe, places, start), shifted, sources);
      start = b_.Add(start, SizeOf(i, d));
      padded_start += ShapeOf(i).dimension(d);
    }
    sizes[d] = start;
    return Replace(b_.TakeAlong(b_.Concatenate(x_.operands(), d), d, sources), sizes);
  }

  // The dimension of the result that starts where dimension `d` of the operand does, and is not
  // `taken`. It must be declared dynamic, unless the result declares none to be.
  std::optional<int64_t> AlignedDimension(int64_t d, const Sizes& taken,
                                          bool needs_same_bound) const {
    std::optional<int64_t> found;
    for (int64_t k = 0; k < declared_.rank(); ++k) {
      if (taken[k] || ElementsBefore(declared_, k) != ElementsBefore(ShapeOf(0), d)) continue;
      if (needs_same_bound && declared_.dimension(k) != ShapeOf(0).dimension(d)) continue;
      if (declared_.is_dynamic_dimension(k)) return k;
      if (declared_.is_static() && declared_.dimension(k) > 1) found = k;
    }
    return found;
  }

  // A dynamic dimension that comes through whole keeps its size. At most one other dimension of the
  // result may be dynamic, and its size makes up the number of elements.
  absl::StatusOr<PaddedValue> Reshape() {
    Sizes sizes(declared_.rank());
    Int64s changed;
    for (int64_t d = 0; d < ShapeOf(0).rank(); ++d) {
      if (!In(0)[d]) continue;
      const std::optional<int64_t> same = AlignedDimension(d, sizes, /*needs_same_bound=*/true);
      if (same) {
        sizes[*same] = In(0)[d];
      } else {
        changed.push_back(d);
      }
    }
    if (changed.empty()) return Keep(sizes);
    const std::optional<int64_t> aligned =
        AlignedDimension(changed[0], sizes, /*needs_same_bound=*/false);
    Int64s open;
    for (int64_t k = 0; k < declared_.rank(); ++k) {
      if (!sizes[k] && (declared_.is_dynamic_dimension(k) || k == aligned)) open.push_back(k);
    }
    if (open.size() != 1)
      return Refusal("dimension that no one dimension of the result stands for");
    Instruction* size = b_.Int(1);
    for (int64_t d = 0; d < ShapeOf(0).rank(); ++d) {
      if (!In(0)[d] || Contains(changed, d)) size = b_.Multiply(size, SizeOf(0, d));
    }
    int64_t others = 1;
    for (int64_t k = 0; k < declared_.rank(); ++k) {
      if (!sizes[k] && k != open[0]) others *= declared_.dimension(k);
    }
    sizes[open[0]] = b_.Clamped(b_.Divide(size, b_.Int(others)), declared_.dimension(open[0]));
    // If both start at one place, the padding comes last in both, and stays where it is.
    if (changed.size() == 1 && open[0] == aligned) return Keep(sizes);
    return Replace(b_.Make(kCopy, {b_.ReshapeElements(x_.operand(0), In(0), x_.shape(), sizes)}),
                   sizes);
  }

  PaddedValue DynamicReshape() {
    const Sizes sizes = SizesFromOperands();
    return Replace(b_.Make(kCopy, {b_.ReshapeElements(x_.operand(0), In(0), x_.shape(), sizes)}),
                   sizes);
  }

  // The dimensions of the indices, which are `operand`, without that of the index vector.
  Int64s BatchDimensionsOf(int64_t operand) const {
    Int64s batch = Sequence(ShapeOf(operand).rank());
    std::erase(batch, x_.Get(attr::kIndexVectorDim));
    return batch;
  }

  // Indices in the padding are clamped, as all are, so they need no mask.
  PaddedValue Gather() {
    const Int64s& offsets = x_.Get(attr::kOffsetDims);
    const Int64s dropped =
        Concatenated(x_.Get(attr::kCollapsedSliceDims), x_.Get(attr::kOperandBatchingDims));
    const Sizes of_slices = SelectSizes(SizesOfWholeDimensions(x_.Get(attr::kSliceSizes)),
                                        Complement(ShapeOf(0).rank(), dropped));
    const Sizes of_batch = SelectSizes(In(1), BatchDimensionsOf(1));
    Sizes sizes;
    for (size_t slice = 0, batch = 0; std::ssize(sizes) < x_.shape().rank();) {
      sizes.push_back(Contains(offsets, std::ssize(sizes)) ? of_slices[slice++]
                                                           : of_batch[batch++]);
    }
    ClampIndexVectors(1, x_.Get(attr::kIndexVectorDim), x_.Get(attr::kStartIndexMap),
                      x_.Get(attr::kSliceSizes));
    x_.mutable_attributes().Erase(AttributeId::kIndicesAreSorted);
    return Keep(sizes);
  }

  // A scatter skips the whole of a window that crosses the end of dimension `d`, which has `size`.
  void SkipWindowsPastSize(int64_t d, Instruction* size, int64_t length) {
    const Int64s& indexed = x_.Get(attr::kScatterDimsToOperandDims);
    const int64_t k = std::ranges::find(indexed, d) - indexed.begin();
    if (k == std::ssize(indexed)) return;
    const int64_t operand = x_.operand_count() / 2;
    Instruction* indices = b_.Convert(x_.operand(operand), ElementType::kS64);
    Instruction* last = b_.Convert(b_.Subtract(size, b_.Int(length)), ElementType::kS64);
    Instruction* kept = b_.Select(b_.Compare(Direction::kLe, indices, last), indices,
                                  b_.Integer(ElementType::kS64, -1));
    x_.SetOperand(operand, WithComponent(indices, x_.Get(attr::kIndexVectorDim), k, kept));
    x_.mutable_attributes().Erase(AttributeId::kIndicesAreSorted);
    x_.mutable_attributes().Erase(AttributeId::kUniqueIndices);
  }

  // A scatter's dynamic window may be shorter than its array. Past its end, the array keeps its
  // elements, and does not get the window's padding.
  PaddedValue WithinWindows(const Sizes& window_sizes, const Sizes& sizes) {
    if (!AnyDynamic(window_sizes)) return Keep(sizes);
    const int64_t count = x_.operand_count() / 2;
    Instruction* scatter =
        b_.Make(kScatter, x_.operands(), x_.attributes(), {x_.called_computation()});
    Instructions arrays;
    for (int64_t i = 0; i < count; ++i) {
      Instruction* scattered = count == 1 ? scatter : b_.GetTupleElement(scatter, i);
      arrays.push_back(
          b_.Masked(scattered, window_sizes, Sequence(std::ssize(sizes)), x_.operand(i)));
    }
    return {count == 1 ? arrays[0] : b_.Tuple(arrays), LeafSizes(count, sizes)};
  }

  // An index in the padding becomes -1, and a scatter skips what is out of range.
  absl::StatusOr<PaddedValue> Scatter() {
    const int64_t count = x_.operand_count() / 2;
    const Int64s& windows = x_.Get(attr::kUpdateWindowDims);
    const Int64s scattered = Complement(ShapeOf(count + 1).rank(), windows);
    const Int64s batch = BatchDimensionsOf(count);
    const Int64s dropped =
        Concatenated(x_.Get(attr::kInsertedWindowDims), x_.Get(attr::kInputBatchingDims));
    const Int64s targets = Complement(ShapeOf(0).rank(), dropped);
    const Sizes sizes = MergedSizes(count);
    Sizes window_sizes(sizes.size());  // By the dimensions of the array.
    for (size_t i = 0; i < windows.size(); ++i) {
      const int64_t d = targets[i];
      const int64_t length = ShapeOf(count + 1).dimension(windows[i]);
      if (In(count + 1)[windows[i]]) {
        if (!sizes[d]) return Refusal("window in a static array");
        if (length != ShapeOf(0).dimension(d)) return Refusal("window in a part of a dimension");
        if (Contains(x_.Get(attr::kScatterDimsToOperandDims), d))
          return Refusal("window in an indexed dimension");
        window_sizes[d] = In(count + 1)[windows[i]];
      } else if (sizes[d] && length > 1 && length < ShapeOf(0).dimension(d)) {
        SkipWindowsPastSize(d, sizes[d], length);
      }
    }
    Sizes of_indices = In(count);
    for (size_t i = 0; i < batch.size(); ++i) {
      if (!of_indices[batch[i]]) of_indices[batch[i]] = In(count + 1)[scattered[i]];
    }
    if (!AnyDynamic(of_indices)) return WithinWindows(window_sizes, sizes);
    if (x_.Get(attr::kScatterDimsToOperandDims).empty())
      return Refusal("number of updates and no index");
    Instruction* indices = x_.operand(count);
    if (!IsSigned(indices->shape().type())) indices = b_.Convert(indices, ElementType::kS64);
    x_.SetOperand(count,
                  b_.Masked(indices, of_indices, batch, b_.Integer(indices->shape().type(), -1)));
    x_.mutable_attributes().Erase(AttributeId::kIndicesAreSorted);
    x_.mutable_attributes().Erase(AttributeId::kUniqueIndices);
    return WithinWindows(window_sizes, sizes);
  }

  // Fills the padding of a reduction's inputs with what leaves its result as it is. That is the
  // initial value, unless the reducer has an identity of its own.
  void MaskInputs(const Sizes& sizes, Int64Span dimensions) {
    const int64_t count = x_.operand_count() / 2;
    const ReducerFacts facts = AnalyzeReducer(*x_.called_computation());
    for (int64_t i = 0; i < count; ++i) {
      const ElementType type = ShapeOf(i).type();
      const std::optional<Literal> identity =
          facts.commutes ? IdentityOf(facts, i, type) : std::nullopt;
      Instruction* fill =
          identity ? b_.Constant(*identity) : b_.Convert(x_.operand(count + i), type);
      x_.SetOperand(i, b_.Masked(x_.operand(i), sizes, dimensions, fill));
    }
  }

  PaddedValue Reduce() {
    const Sizes sizes = MergedSizes(x_.operand_count() / 2);
    MaskInputs(sizes, x_.dimensions());
    return Keep(SelectSizes(sizes, Complement(std::ssize(sizes), x_.dimensions())));
  }

  PaddedValue ReduceWindow() {
    Sizes sizes = MergedSizes(x_.operand_count() / 2);
    for (int64_t d = 0; d < std::ssize(sizes); ++d) {
      const WindowDimension& window = x_.Get(attr::kWindow)[d];
      if (!sizes[d] || window == WindowDimension()) continue;
      MaskInputs(sizes, {d});
      sizes[d] = b_.WindowCount(sizes[d], window);
    }
    return Keep(sizes);
  }

  // One more array says which elements are real, and the comparator puts those first.
  PaddedValue Sort() {
    const Sizes sizes = MergedSizes();
    const int64_t d = x_.dimensions()[0];
    if (!sizes[d]) return Keep(sizes);
    Builder less = b_.NewComputation(x_.called_computation()->name());
    Instructions keys;
    for (const Instruction* parameter : x_.called_computation()->parameters())
      keys.push_back(less.Parameter(parameter->shape()));
    Instruction* first_is_real = less.Parameter(Shape::Scalar(ElementType::kPred));
    Instruction* second_is_real = less.Parameter(Shape::Scalar(ElementType::kPred));
    Instruction* is_less = less.Call(x_.called_computation(), keys);
    less.Return(less.And(first_is_real, less.Or(less.Not(second_is_real), is_less)));

    Instructions arrays(x_.operands().begin(), x_.operands().end());
    arrays.push_back(b_.IsWithin(ShapeOf(0), d, sizes[d]));
    Instruction* sorted = b_.Make(kSort, arrays, x_.attributes(), {&less.computation()});
    Instructions results;
    for (int64_t i = 0; i < x_.operand_count(); ++i)
      results.push_back(b_.GetTupleElement(sorted, i));
    return {x_.shape().is_tuple() ? b_.Tuple(results) : results[0],
            LeafSizes(results.size(), sizes)};
  }

  absl::StatusOr<PaddedValue> TopK() {
    if (In(0).back()) return Refusal("last dimension");
    return Keep(In(0));
  }

  // Gives two dimensions that must agree the same size, if either is dynamic.
  static void Unify(Instruction*& a, Instruction*& b) { a = b = a ? a : b; }

  // Both sides are masked, since the padding of either may hold a NaN.
  PaddedValue Dot() {
    Sizes sides[] = {In(0), In(1)};
    const Int64s batch[] = {x_.Get(attr::kLhsBatchDims), x_.Get(attr::kRhsBatchDims)};
    const Int64s summed[] = {x_.Get(attr::kLhsContractingDims), x_.Get(attr::kRhsContractingDims)};
    for (size_t i = 0; i < batch[0].size(); ++i)
      Unify(sides[0][batch[0][i]], sides[1][batch[1][i]]);
    for (size_t i = 0; i < summed[0].size(); ++i)
      Unify(sides[0][summed[0][i]], sides[1][summed[1][i]]);
    Sizes sizes = SelectSizes(sides[0], batch[0]);
    for (const int side : {0, 1}) {
      x_.SetOperand(side, b_.MaskedWithZeros(x_.operand(side), sides[side], summed[side]));
      for (const int64_t d :
           Complement(ShapeOf(side).rank(), Concatenated(batch[side], summed[side]))) {
        sizes.push_back(sides[side][d]);
      }
    }
    return Keep(sizes);
  }

  absl::StatusOr<PaddedValue> Convolution() {
    const ConvolutionDimensions labels = x_.Get(attr::kDimLabels);
    Sizes input = In(0);
    Sizes kernel = In(1);
    Unify(input[labels.input_feature], kernel[labels.kernel_input_feature]);
    const bool has_dynamic_features =
        input[labels.input_feature] || kernel[labels.kernel_output_feature];
    if (AnyDynamic(SelectSizes(kernel, labels.kernel_spatial))) return Refusal("window");
    if ((x_.GetOr(attr::kFeatureGroupCount, 1) > 1 && has_dynamic_features) ||
        (x_.GetOr(attr::kBatchGroupCount, 1) > 1 &&
         (input[labels.input_batch] || kernel[labels.kernel_output_feature]))) {
      return Refusal("dimension that is split into groups");
    }
    x_.SetOperand(0,
                  b_.MaskedWithZeros(x_.operand(0), input,
                                     Concatenated({labels.input_feature}, labels.input_spatial)));
    x_.SetOperand(1, b_.MaskedWithZeros(x_.operand(1), kernel, {labels.kernel_input_feature}));
    Sizes sizes(x_.shape().rank());
    sizes[labels.output_batch] = input[labels.input_batch];
    sizes[labels.output_feature] = kernel[labels.kernel_output_feature];
    for (size_t i = 0; i < labels.input_spatial.size(); ++i) {
      Instruction* size = input[labels.input_spatial[i]];
      if (size) sizes[labels.output_spatial[i]] = b_.WindowCount(size, x_.Get(attr::kWindow)[i]);
    }
    return Keep(sizes);
  }

  PaddedBuilder b_;
  Instruction& x_;
  const Shape& declared_;
  const std::vector<LeafSizes>& operands_;
};

}  // namespace

LeafSizes StaticSizes(const Shape& shape) {
  LeafSizes sizes;
  for (const Shape& leaf : shape.Leaves()) sizes.emplace_back(leaf.rank());
  return sizes;
}

bool HasDynamicSize(const LeafSizes& sizes) { return std::ranges::any_of(sizes, AnyDynamic); }

bool HandlesSizes(const Instruction& x) {
  const std::string& target = x.Get(attr::kCustomCallTarget);
  return x.is(kSetDimensionSize) || x.is(kDynamicReshape) || target == kPadToStatic ||
         target == kSliceToDynamic;
}

absl::StatusOr<PaddedValue> ApplyRule(Instruction& instruction, const Shape& declared,
                                      const std::vector<LeafSizes>& operands) {
  return Rules(instruction, declared, operands).Apply();
}

}  // namespace hilo::dynamic
