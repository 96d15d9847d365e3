#include "passes/partition/local_instruction.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <utility>

#include "ir/reducer.h"
#include "passes/expand/expander.h"
#include "passes/rewritable.h"

namespace hilo::partition {
namespace {

using enum ElementType;

// (a, a is valid), (b, b is valid) -> the reduction of those that are valid. It stands in for a
// reducer that has no known identity, so that padding and the start of a shard count for nothing.
Computation* SkippingInvalid(const Builder& outer, const Computation& reducer) {
  Builder b = outer.NewComputation("skip_invalid");
  const int64_t count = std::ssize(reducer.parameters()) / 2;
  Instructions values;
  Instructions is_valid;
  for (int64_t i = 0; i < 2 * count; ++i) {
    values.push_back(b.Parameter(reducer.parameter(i)->shape()));
    if (i % count == count - 1) is_valid.push_back(b.Parameter(Shape::Scalar(kPred)));
  }
  Instructions results = Inlined(b, reducer, values);
  for (int64_t i = 0; i < count; ++i) {
    Instruction* with_second = b.Select(is_valid[0], results[i], values[count + i]);
    results[i] = b.Select(is_valid[1], with_second, values[i]);
  }
  results.push_back(b.Or(is_valid[0], is_valid[1]));
  return b.Return(b.Tuple(results));
}

class LocalEmitter {
 public:
  LocalEmitter(ShardBuilder& b, SplitInstruction split)
      : b_(b),
        global_(split.global),
        operands_(std::move(split.operands)),
        placements_(std::move(split.operand_placements)),
        result_(split.results[0]),
        shape_(std::move(split.shape)) {}

  Instruction* Emit() {
    switch (global_.opcode()) {
      case Opcode::kIota: return Iota();
      case Opcode::kReverse: return Reverse();
      case Opcode::kPad: return Pad();
      case Opcode::kSlice: return Slice();
      case Opcode::kDynamicSlice: return DynamicSlice();
      case Opcode::kDynamicUpdateSlice: return DynamicUpdateSlice();
      case Opcode::kGather: return Gather();
      case Opcode::kScatter: return Scatter();
      case Opcode::kDot: return Dot();
      case Opcode::kConvolution: return Convolution();
      case Opcode::kReduce: return Reduce();
      case Opcode::kReduceWindow: return ReduceWindow();
      default: return Clone();
    }
  }

 private:
  Instruction* Clone(const Attributes& changes = {}) {
    Instruction* local = CloneLocal(b_, global_, operands_, shape_);
    for (const Attribute& attribute : changes) local->mutable_attributes().Set(attribute);
    return local;
  }

  // Nothing if that dimension of the operand is whole.
  std::optional<SplitDimension> SplitAt(int64_t operand, int64_t d) const {
    const Axes& axes = placements_[operand].dimensions[d];
    if (axes.empty()) return std::nullopt;
    return SplitDimension{d, axes, global_.operand(operand)->shape().dimension(d)};
  }
  int64_t ShardSize(int64_t operand, int64_t d) const {
    return operands_[operand]->shape().dimension(d);
  }
  int64_t ResultSize(int64_t d) const { return shape_.Leaves()[0].dimension(d); }
  Instruction* Index(int64_t value) { return b_.Integer(kS64, value); }

  // Gives each tile of an operand the elements that its part of the result reads: `length` of them
  // from `first + tile * step` on.
  void Fetch(int64_t operand, const SplitDimension& split, int64_t first, int64_t step,
             int64_t length, Instruction* fill) {
    Int64s starts = Sequence(b_.axes().Size(split.axes));
    for (int64_t& start : starts) start = first + start * step;
    operands_[operand] =
        b_.ExchangeHalos(operands_[operand], placements_[operand], split, starts, length, fill);
  }

  void FillPadding(int64_t operand, Int64Span dimensions, Instruction* fill) {
    for (int64_t d : dimensions) {
      const std::optional<SplitDimension> split = SplitAt(operand, d);
      if (split) operands_[operand] = b_.FillPadding(operands_[operand], *split, fill);
    }
  }
  void ZeroPadding(int64_t operand, Int64Span dimensions) {
    FillPadding(operand, dimensions, b_.Scalar(operands_[operand]->shape().type(), 0));
  }

  // Movement.

  Instruction* Iota() {
    const int64_t d = global_.Get(attr::kIotaDimension);
    if (result_.dimensions[d].empty()) return Clone();
    const ElementType type = IndexType(global_.shape().dimension(d));
    Instruction* offset = b_.Convert(b_.Offset(result_.dimensions[d], ResultSize(d)), type);
    return b_.Convert(b_.Add(b_.Iota(shape_.WithType(type), d), offset), shape_.type());
  }

  Instruction* Reverse() {
    for (int64_t d : global_.dimensions()) {
      const std::optional<SplitDimension> split = SplitAt(0, d);
      if (!split) continue;
      const int64_t last = b_.axes().Size(split->axes) - 1;
      operands_[0] = b_.ShiftTiles(operands_[0], placements_[0], split->axes,
                                   [&](int64_t tile) { return last - tile; });
    }
    return Clone();
  }

  Instruction* Pad() {
    Padding padding = global_.Get(attr::kPadding);
    for (int64_t d = 0; d < std::ssize(padding); ++d) {
      const std::optional<SplitDimension> split = SplitAt(0, d);
      if (!split || padding[d] == PaddingDimension()) continue;
      Fetch(0, *split, -padding[d].low, ResultSize(d), ResultSize(d), operands_[1]);
      padding[d] = {};
    }
    return Clone({{attr::kPadding, padding}});
  }

  // An index into a split dimension, as seen from one shard.
  struct LocalIndex {
    Instruction* index;
    Instruction* is_here;
  };

  // As an s64. The largest u64s saturate, so that they stay out of bounds.
  Instruction* Widened(Instruction* index) {
    if (index->shape().type() == kU64) {
      index = b_.Minimum(index, b_.Integer(kU64, std::numeric_limits<int64_t>::max()));
    }
    return b_.Convert(index, kS64);
  }

  // The index is first clamped to the array, as slices and gathers do.
  LocalIndex Localize(Instruction* index, const SplitDimension& split) {
    const int64_t shard = ShardSize(0, split.dimension);
    index = b_.Maximum(index, Index(0));
    index = b_.Minimum(index, Index(split.size - 1));
    index = b_.Subtract(index, b_.Offset(split.axes, shard));
    Instruction* is_not_before = b_.Compare(Direction::kGe, index, Index(0));
    return {index, b_.And(is_not_before, b_.Compare(Direction::kLt, index, Index(shard)))};
  }

  Instruction* Both(Instruction* so_far, Instruction* next) {
    return so_far ? b_.And(so_far, next) : next;
  }

  // Each partition's term of a lookup: the element where it has it, and else a zero.
  Instruction* ZeroUnless(Instruction* is_here, Instruction* x) {
    return is_here ? b_.Select(is_here, x, b_.NeutralZero(x->shape().type())) : x;
  }

  // Makes the starts of a dynamic slice or update local, where it takes one element of a split
  // dimension. Returns whether this partition has that element, or null if there is no such
  // dimension.
  Instruction* LocalizeStarts(Instructions& starts, const Shape& slice) {
    Instruction* is_here = nullptr;
    for (int64_t d = 0; d < slice.rank(); ++d) {
      const std::optional<SplitDimension> split = SplitAt(0, d);
      if (!split || slice.dimension(d) == split->size) continue;
      for (Instruction*& start : starts) start = Widened(start);
      const LocalIndex local = Localize(starts[d], *split);
      starts[d] = local.index;
      is_here = Both(is_here, local.is_here);
    }
    return is_here;
  }

  Instruction* Slice() {
    SliceRanges ranges = global_.Get(attr::kSlice);
    Instruction* is_here = nullptr;
    for (int64_t d = 0; d < std::ssize(ranges); ++d) {
      const std::optional<SplitDimension> split = SplitAt(0, d);
      if (!split) continue;
      const auto [start, limit, stride] = ranges[d];
      const int64_t shard = ShardSize(0, d);
      if (global_.shape().dimension(d) == split->size) {
        ranges[d] = {0, shard};
      } else if (global_.shape().dimension(d) == 1) {
        ranges[d] = {start % shard, start % shard + 1};
        Instruction* tile = b_.Offset(split->axes, 1);
        is_here = Both(is_here, b_.Compare(Direction::kEq, tile, Index(start / shard)));
      } else {
        ranges[d] = {0, (ResultSize(d) - 1) * stride + 1, stride};
        Fetch(0, *split, start, ResultSize(d) * stride, ranges[d].limit, nullptr);
      }
    }
    return ZeroUnless(is_here, Clone({{attr::kSlice, ranges}}));
  }

  Instruction* DynamicSlice() {
    Instructions starts(operands_.begin() + 1, operands_.end());
    Instruction* is_here = LocalizeStarts(starts, global_.shape());
    std::ranges::copy(starts, operands_.begin() + 1);
    return ZeroUnless(is_here, Clone({{attr::kDynamicSliceSizes, shape_.dimensions()}}));
  }

  // A partition that does not have the place writes back what it finds.
  Instruction* DynamicUpdateSlice() {
    Instructions starts(operands_.begin() + 2, operands_.end());
    if (Instruction* is_here = LocalizeStarts(starts, global_.operand(1)->shape())) {
      Instruction* old = b_.DynamicSlice(operands_[0], starts, operands_[1]->shape().dimensions());
      operands_[1] = b_.Select(is_here, b_.Convert(operands_[1], old->shape().type()), old);
      std::ranges::copy(starts, operands_.begin() + 2);
    }
    return Clone();
  }

  // Gather and scatter.

  // Rewrites the components of an array of index vectors, as s64. Each keeps the vector's
  // dimension.
  Instruction* MapComponents(Instruction* indices,
                             absl::FunctionRef<Instruction*(int64_t, Instruction*)> rewrite) {
    const int64_t vector = global_.Get(attr::kIndexVectorDim);
    indices = Widened(indices);
    if (vector == indices->shape().rank()) {
      indices = b_.Reshape(indices, Concatenated(indices->shape().dimensions(), {1}));
    }
    Instructions components;
    for (int64_t k = 0; k < indices->shape().dimension(vector); ++k) {
      components.push_back(rewrite(k, b_.SliceInDimension(indices, vector, {k, k + 1})));
    }
    return b_.Concatenate(components, vector);
  }

  Instruction* Gather() {
    Int64s sizes = global_.Get(attr::kSliceSizes);
    const Int64s& indexed = global_.Get(attr::kStartIndexMap);
    const Int64s& collapsed = global_.Get(attr::kCollapsedSliceDims);
    const auto is_lookup = [&](int64_t d) {
      const std::optional<SplitDimension> split = SplitAt(0, d);
      return split && (Contains(collapsed, d) || global_.Get(attr::kSliceSizes)[d] != split->size);
    };
    for (int64_t d = 0; d < std::ssize(sizes); ++d) sizes[d] = std::min(sizes[d], ShardSize(0, d));
    if (std::ranges::none_of(indexed, is_lookup)) return Clone({{attr::kSliceSizes, sizes}});

    Instruction* is_here = nullptr;
    operands_[1] = MapComponents(operands_[1], [&](int64_t k, Instruction* component) {
      if (!is_lookup(indexed[k])) return component;
      const LocalIndex local = Localize(component, *SplitAt(0, indexed[k]));
      is_here = Both(is_here, local.is_here);
      return local.index;
    });
    Instruction* gathered = Clone({{attr::kSliceSizes, sizes}, {attr::kIndicesAreSorted, false}});
    const Int64s batch = Complement(shape_.rank(), global_.Get(attr::kOffsetDims));
    is_here = b_.Reshape(is_here, hilo::Select(shape_.dimensions(), batch));
    return ZeroUnless(b_.Broadcast(is_here, shape_.dimensions(), batch), gathered);
  }

  // An update for another shard is out of bounds here, and is dropped.
  Instruction* Scatter() {
    const Int64s& indexed = global_.Get(attr::kScatterDimsToOperandDims);
    Instruction*& indices = operands_[operands_.size() / 2];
    if (std::ranges::any_of(indexed, [&](int64_t d) { return SplitAt(0, d).has_value(); })) {
      indices = MapComponents(indices, [&](int64_t k, Instruction* component) {
        const std::optional<SplitDimension> split = SplitAt(0, indexed[k]);
        if (!split) return component;
        return b_.Subtract(component, b_.Offset(split->axes, ShardSize(0, indexed[k])));
      });
    }
    if (result_.partial.empty()) return Clone();
    operands_[0] = CountedOnce(operands_[0]);
    return CloneWidened({0, 2});
  }

  // Sums.

  // Narrow floats are summed in f32 and rounded once, so a partial sum stays in f32.
  void WidenResult() {
    if (!result_.partial.empty()) shape_ = shape_.WithType(b_.PartialType(shape_.type()));
  }

  // For a reduce or a scatter whose reducer is one operation, and whose result is partial.
  Instruction* CloneWidened(Int64Span values) {
    const ElementType wide = b_.PartialType(shape_.type());
    const bool rounds = result_.reduction == Opcode::kAdd || result_.reduction == Opcode::kMultiply;
    if (!rounds || wide == shape_.type()) return Clone();
    for (int64_t i : values) operands_[i] = b_.Convert(operands_[i], wide);
    WidenResult();
    Instruction* local = Clone();
    local->SetCalledComputation(0, b_.ScalarBinary(result_.reduction, wide));
    return local;
  }

  Instruction* Dot() {
    WidenResult();
    ZeroPadding(0, global_.Get(attr::kLhsContractingDims));
    ZeroPadding(1, global_.Get(attr::kRhsContractingDims));
    return Clone();
  }

  // Fetches the halos of one split dimension for the first operands, one for each of `fills`. Each
  // tile reads `step` further on than the one before it, in the input as dilated. Returns the
  // window that then applies, whose padding the halos have taken over.
  WindowDimension FetchWindows(WindowDimension window, SplitDimension split, int64_t step,
                               int64_t result_size, InstructionSpan fills) {
    const int64_t span =
        (result_size - 1) * window.stride + (window.size - 1) * window.window_dilation + 1;
    if (step % window.base_dilation != 0) SpellOutHoles(window, split, fills[0]);
    // A tile starts with `lead` holes, and then has `count` elements with holes between them.
    const int64_t dilation = window.base_dilation;
    const int64_t lead = (window.padding_low % dilation + dilation) % dilation;
    const int64_t count = std::max<int64_t>(CeilDiv(span - lead, dilation), 1);
    for (int64_t i = 0; i < std::ssize(fills); ++i) {
      Fetch(i, split, (lead - window.padding_low) / dilation, step / dilation, count, fills[i]);
    }
    window.padding_low = lead;
    window.padding_high = span - lead - ((count - 1) * dilation + 1);
    return window;
  }

  // Where the tiles would start at different places between two elements, the input is dilated
  // beforehand, so that one window serves them all.
  void SpellOutHoles(WindowDimension& window, SplitDimension& split, Instruction* fill) {
    const int64_t holes = std::exchange(window.base_dilation, 1) - 1;
    Padding padding(operands_[0]->shape().rank());
    padding[split.dimension] = {.high = holes, .interior = holes};
    operands_[0] = b_.Pad(operands_[0], fill, padding);
    split.size += (split.size - 1) * holes;
  }

  Instruction* Convolution() {
    const ConvolutionDimensions& labels = global_.Get(attr::kDimLabels);
    const int64_t features = ShardSize(0, labels.input_feature);
    const int64_t batch = ShardSize(0, labels.input_batch);
    Attributes changes;
    if (global_.GetOr(attr::kFeatureGroupCount, 1) > 1) {
      changes.Set({attr::kFeatureGroupCount, features / ShardSize(1, labels.kernel_input_feature)});
    }
    if (global_.GetOr(attr::kBatchGroupCount, 1) > 1) {
      changes.Set({attr::kBatchGroupCount, batch / ResultSize(labels.output_batch)});
    }
    WidenResult();
    ZeroPadding(0, {labels.input_feature});
    ZeroPadding(1, {labels.kernel_input_feature});
    Window window = global_.Get(attr::kWindow);
    for (size_t i = 0; i < window.size(); ++i) {
      const std::optional<SplitDimension> split = SplitAt(0, labels.input_spatial[i]);
      if (!split) continue;
      const int64_t outputs = ResultSize(labels.output_spatial[i]);
      window[i].size = ShardSize(1, labels.kernel_spatial[i]);
      const int64_t step = SplitAt(1, labels.kernel_spatial[i])
                               ? window[i].size * window[i].window_dilation
                               : outputs * window[i].stride;
      Instruction* zero = b_.Scalar(operands_[0]->shape().type(), 0);
      window[i] = FetchWindows(window[i], *split, step, outputs, {zero});
      changes.Set({attr::kWindow, window});
    }
    return Clone(changes);
  }

  // For each input of a reducer that commutes, a scalar that changes no result however often it
  // comes: the operation's identity, or where there is none, as for a maximum, the initial value.
  Instructions NeutralValues() {
    const ReducerFacts facts = AnalyzeReducer(*global_.called_computation());
    Instructions values(operands_.begin() + std::ssize(operands_) / 2, operands_.end());
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const std::optional<Literal> identity = IdentityOf(facts, i, values[i]->shape().type());
      if (identity) values[i] = b_.Constant(*identity);
    }
    return values;
  }

  // What a partial result starts from, so that `start` comes into the total once.
  Instruction* CountedOnce(Instruction* start) {
    const std::optional<Literal> identity =
        IdentityOf(AnalyzeReducer(*global_.called_computation()), 0, start->shape().type());
    const bool adds_zero = result_.reduction == Opcode::kAdd && start->is(Opcode::kConstant) &&
                           start->shape().is_scalar() && start->literal().GetComplex(0) == 0.0;
    if (!identity || adds_zero) return start;
    Instruction* is_first = b_.IsFirst(result_.partial);
    return b_.Select(is_first, start, b_.Constant(*identity));
  }

  Instruction* ReduceWindow() {
    Window window = global_.Get(attr::kWindow);
    Attributes changes;
    for (int64_t d = 0; d < std::ssize(window); ++d) {
      const std::optional<SplitDimension> split = SplitAt(0, d);
      if (!split || window[d] == WindowDimension()) continue;
      window[d] = FetchWindows(window[d], *split, ResultSize(d) * window[d].stride, ResultSize(d),
                               NeutralValues());
      changes.Set({attr::kWindow, window});
    }
    return Clone(changes);
  }

  Instruction* Reduce() {
    if (result_.partial.empty()) return Clone();
    const ReducerFacts facts = AnalyzeReducer(*global_.called_computation());
    if (!facts.commutes) return ReduceInOrder();
    const int64_t count = std::ssize(operands_) / 2;
    const Instructions neutral = NeutralValues();
    for (int64_t i = 0; i < count; ++i) FillPadding(i, global_.dimensions(), neutral[i]);
    if (facts.operations.size() == 1) {
      operands_[1] = CountedOnce(operands_[1]);
      return CloneWidened({0, 1});
    }
    const Instructions initial(operands_.begin() + count, operands_.end());
    std::ranges::copy(neutral, operands_.begin() + count);
    return ReduceAcross(Unpack(b_, Clone()), initial, global_.called_computation());
  }

  // Gathers each partition's results, and reduces those in the order of the tiles.
  Instruction* ReduceAcross(Instructions results, InstructionSpan initial, Computation* reducer) {
    for (Instruction*& result : results) {
      result = b_.Reshape(result, Concatenated({1}, result->shape().dimensions()));
      result = b_.AllGather(result, result_, result_.partial, 0);
    }
    results.insert(results.end(), initial.begin(), initial.end());
    return b_.Make(Opcode::kReduce, results, {{attr::kDimensions, {0}}}, {reducer});
  }

  // For a reducer that is only known to be associative.
  Instruction* ReduceInOrder() {
    const int64_t count = std::ssize(operands_) / 2;
    Instructions initial(operands_.begin() + count, operands_.end());
    Instruction* is_valid = b_.Splat(operands_[0]->shape().WithType(kPred), 1);
    Instruction* invalid = b_.Scalar(kPred, 0);
    for (int64_t d : global_.dimensions()) {
      if (const auto split = SplitAt(0, d)) is_valid = b_.FillPadding(is_valid, *split, invalid);
    }
    operands_.insert(operands_.begin() + count, is_valid);
    operands_.push_back(invalid);
    Computation* reducer = SkippingInvalid(b_, *global_.called_computation());
    Instruction* own =
        b_.Make(Opcode::kReduce, operands_, {{attr::kDimensions, global_.dimensions()}}, {reducer});
    initial.push_back(b_.Scalar(kPred, 1));
    Instructions results = Unpack(b_, ReduceAcross(Unpack(b_, own), initial, reducer));
    results.pop_back();
    return Pack(b_, shape_, results);
  }

  ShardBuilder& b_;
  const Instruction& global_;
  Instructions operands_;
  const std::vector<Placement> placements_;
  const Placement result_;
  Shape shape_;
};

}  // namespace

Instruction* EmitLocal(ShardBuilder& b, SplitInstruction split) {
  return LocalEmitter(b, std::move(split)).Emit();
}

Instruction* CloneLocal(Builder& b, const Instruction& global, Instructions operands, Shape shape) {
  // These two read the layouts of their operands, which resharding does not keep.
  const bool needs_layouts = global.is(Opcode::kBitcast) || global.is(Opcode::kCustomCall);
  for (size_t i = 0; needs_layouts && i < operands.size(); ++i) {
    const Layout* layout = global.operand(static_cast<int64_t>(i))->shape().layout();
    if (layout) operands[i] = InLayoutOf(operands[i], operands[i]->shape().WithLayout(*layout));
  }
  Instruction* local = b.computation().AddClone(global, operands, global.name());
  local->set_shape(std::move(shape));
  local->mutable_attributes().Erase(AttributeId::kSharding);
  Shapes constraints = global.Get(attr::kOperandLayoutConstraints);
  for (size_t i = 0; i < std::min(constraints.size(), operands.size()); ++i) {
    const Layout* layout = constraints[i].layout();
    if (constraints[i].is_array()) {
      const Shape bare = operands[i]->shape().WithoutLayouts();
      constraints[i] = layout ? bare.WithLayout(*layout) : bare;
    }
  }
  if (!constraints.empty()) local->Set(attr::kOperandLayoutConstraints, std::move(constraints));
  return local;
}

}  // namespace hilo::partition
