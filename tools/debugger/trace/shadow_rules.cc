#include "tools/debugger/trace/shadow_rules.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "ir/builtin_calls.h"
#include "ir/fusion.h"
#include "passes/expand/expander.h"
#include "passes/expand/scalar_computations.h"

namespace hilo::debug::trace {
namespace {

using enum Opcode;

bool IsOneOf(Opcode opcode, std::initializer_list<Opcode> opcodes) {
  return std::ranges::count(opcodes, opcode) > 0;
}

bool IsTracked(const Leaf& leaf) { return CanHoldSpecials(leaf.value->shape().type()); }
bool HasShadow(const Leaf& leaf) { return leaf.shadow != nullptr; }
bool HasInfinity(ElementType type) { return FormatOf(ComponentType(type)).has_infinity(); }

// The value of a real scalar constant, or of its broadcast.
std::optional<double> UniformValue(const Instruction* x) {
  while (x->is(kBroadcast)) x = x->operand(0);
  if (!x->is(kConstant) || !x->shape().is_scalar() || !IsFloat(x->shape().type()) ||
      x->literal().is_elided()) {
    return std::nullopt;
  }
  return x->literal().GetDouble(0);
}

// Whether `x` is the identity of a maximum or a minimum. Such an infinity is never an origin.
bool IsIdentityOf(Opcode opcode, const Instruction* x) {
  return (opcode == kMaximum && UniformValue(x) == -INFINITY) ||
         (opcode == kMinimum && UniformValue(x) == INFINITY);
}

// Whether an elementwise result is special exactly where an operand is. Most instructions of a real
// program are of this kind, and cost no check.
bool IsTransparent(const Instruction& original, Special special) {
  const ElementType type = original.shape().type();
  const ElementType from = original.operand(0)->shape().type();
  const Opcode opcode = original.opcode();
  if (!IsFloat(type) || !HasInfinity(type) || IsComplex(from)) return false;
  if (IsOneOf(opcode,
              {kAbs, kAsinh, kCbrt, kCeil, kFloor, kNegate, kRoundNearestAfz, kRoundNearestEven})) {
    return true;
  }
  if (special == Special::kInf) {
    const double largest = IsFloat(from) ? LargestFinite(from) : std::ldexp(1, BitWidth(from));
    return opcode == kConvert && largest <= LargestFinite(type);
  }
  const auto is_finite = [&](int64_t i) {
    return std::isfinite(UniformValue(original.operand(i)).value_or(NAN));
  };
  const auto is_scale = [&](int64_t i) {
    return std::isnormal(static_cast<float>(UniformValue(original.operand(i)).value_or(0)));
  };
  switch (opcode) {
    case kAdd:
    case kSubtract: return is_finite(0) || is_finite(1);
    case kMultiply: return is_scale(0) || is_scale(1) || original.operand(0) == original.operand(1);
    case kDivide: return is_scale(1);
    default:
      return IsOneOf(opcode, {kClamp, kConvert, kCosh, kErf, kExp, kExpm1, kLogistic, kMaximum,
                              kMinimum, kSign, kSinh, kTanh});
  }
}

// How many leading dimensions of the operands and results an operation treats as a batch.
int64_t BatchRank(const Instruction& original) {
  if (original.operand_count() == 0) return 0;
  const int64_t rank = original.operand(0)->shape().rank();
  if (original.is(kFft)) return rank - std::ssize(original.Get(attr::kFftLength));
  const bool is_on_matrices = BuiltinCallOf(original) != BuiltinCall::kNone ||
                              original.Get(attr::kCustomCallTarget).starts_with("lapack_");
  return is_on_matrices ? std::max<int64_t>(rank - 2, 0) : 0;
}

// The rules, for one instruction.
class Rules {
 public:
  Rules(Builder& b, const Labels& labels, const Instruction& original, const Leaves& operands,
        NewLabels new_labels, Leaves& results)
      : b_(b),
        labels_(labels),
        original_(original),
        operands_(operands),
        new_labels_(new_labels),
        results_(results) {}

  void Apply() {
    if (std::ranges::none_of(results_, IsTracked)) return;
    if (OnlyMoves(original_) && std::ranges::none_of(operands_, HasShadow)) return;
    if (IsCollective(original_.opcode())) return Collective();
    switch (original_.opcode()) {
      case kConstant: return Constant();
      case kSort: return Sort();
      case kTopK: return TopK();
      case kDot: return SetShadow(0, Dot());
      case kConvolution: return SetShadow(0, Convolution());
      case kReduce:
      case kReduceWindow:
      case kScatter: return Fold();
      case kBitcastConvert: return SetShadow(0, operands_[0].shadow);
      case kIota: return Iota();
      case kCholesky:
      case kTriangularSolve: return Triangular();
      default:
        if (OnlyMoves(original_)) return Move();
        return IsElementwise(original_.opcode()) ? Elementwise() : Opaque();
    }
  }

 private:
  bool TracesInfinities() const { return labels_.special == Special::kInf; }
  Shape ShadowShape(const Leaf& leaf) const { return leaf.value->shape().WithType(labels_.type); }
  Instruction* None() { return b_.Integer(labels_.type, 0); }
  Computation* MergeComputation() { return b_.ScalarBinary(labels_.merge, labels_.type); }

  Instruction* ShadowOrZeros(const Leaf& leaf) {
    return leaf.shadow ? leaf.shadow : b_.Zeros(ShadowShape(leaf));
  }

  Instruction* Merge(Instruction* x, Instruction* y) {
    if (!x || !y || x == y) return x ? x : y;
    return b_.Binary(labels_.merge, x, y);
  }

  Instruction* MergeOver(Instruction* shadow, Int64Span dimensions) {
    return dimensions.empty() ? shadow : b_.Reduce(shadow, None(), dimensions, MergeComputation());
  }

  // The original's own operation, on other operands.
  Instruction* SameOperation(const Shape& shape, InstructionSpan operands,
                             absl::Span<Computation* const> called = {}) {
    return b_.Make(original_.opcode(), shape, operands, original_.attributes(), called);
  }

  Instruction* InEitherPart(Instruction* x, absl::FunctionRef<Instruction*(Instruction*)> test) {
    if (!IsComplex(x->shape().type())) return test(x);
    Instruction* real = test(b_.Unary(kReal, x));
    return b_.Or(real, test(b_.Unary(kImag, x)));
  }

  Instruction* IsNan(Instruction* x) {
    return InEitherPart(x, [&](Instruction* y) { return b_.Compare(Direction::kNe, y, y); });
  }

  Instruction* IsInfinite(Instruction* x) {
    return InEitherPart(x, [&](Instruction* y) {
      Instruction* magnitude = b_.Unary(kAbs, y);
      return b_.Compare(Direction::kEq, magnitude, b_.Scalar(y->shape().type(), INFINITY));
    });
  }

  Instruction* IsNotFinite(Instruction* x) {
    return InEitherPart(x, [&](Instruction* y) { return b_.Not(b_.Unary(kIsFinite, y)); });
  }

  Instruction* Where(Instruction* condition, Instruction* shadow) {
    return b_.Select(condition, shadow, None());
  }

  // Sets the shadow of a result that may create special values. `inherited` has, for each element,
  // the merged labels of all that the element has read, or is null if those are all 0.
  void SetShadow(int64_t leaf, Instruction* inherited) {
    if (!IsTracked(results_[leaf])) return;
    Instruction* value = results_[leaf].value;
    const bool can_create = !TracesInfinities() || HasInfinity(value->shape().type());
    Instruction* created = can_create ? new_labels_(leaf) : nullptr;
    if (created && TracesInfinities()) created = Where(IsInfinite(value), created);
    Instruction* label = created;
    if (created && inherited && !labels_.older_wins) {
      label = b_.Select(b_.Compare(Direction::kEq, inherited, None()), created, inherited);
    } else {
      label = Merge(inherited, created);
    }
    if (label && (inherited || !TracesInfinities())) {
      label = Where(TracesInfinities() ? IsNotFinite(value) : IsNan(value), label);
    }
    results_[leaf].shadow = label;
  }

  void Constant() {
    const std::vector<Literal> leaves = original_.literal().Leaves();
    for (int64_t i = 0; i < std::ssize(leaves); ++i) {
      if (FindSpecials(leaves[i]).Has(labels_.special)) SetShadow(i, nullptr);
    }
  }

  void Iota() {
    const Shape& shape = original_.shape();
    const auto count = static_cast<double>(shape.dimension(original_.Get(attr::kIotaDimension)));
    const ElementType type = ComponentType(shape.type());
    if (count > LargestFinite(type) || !HasInfinity(type)) SetShadow(0, nullptr);
  }

  // Does the same movement on the shadows. Indices and predicates are never floats, and stay.
  void Move() {
    Instructions operands;
    for (const Leaf& leaf : operands_) {
      operands.push_back(IsTracked(leaf) ? ShadowOrZeros(leaf) : leaf.value);
    }
    results_[0].shadow = SameOperation(ShadowShape(results_[0]), operands);
  }

  void Elementwise() {
    const bool chooses = TracesInfinities() && IsFloat(original_.shape().type()) &&
                         IsOneOf(original_.opcode(), {kClamp, kMaximum, kMinimum});
    Instruction* inherited = nullptr;
    for (int64_t i = 0; i < original_.operand_count(); ++i) {
      auto [value, shadow, node] = operands_[i];
      if (shadow && chooses) {  // The infinity that loses is selected away.
        if (IsIdentityOf(original_.opcode(), original_.operand(i))) continue;
        Instruction* wins = b_.Compare(Direction::kEq, value, results_[0].value);
        shadow = Where(b_.Or(wins, IsNan(value)), shadow);
      }
      inherited = Merge(inherited, shadow);
    }
    if (chooses || IsTransparent(original_, labels_.special)) {
      results_[0].shadow = inherited;
    } else {
      SetShadow(0, inherited);
    }
  }

  // Merges a shadow over all but its dimensions `kept`, and puts those at `places` among `sizes`.
  Instruction* MergeAndBroadcast(Instruction* shadow, Int64Span kept, Int64Span places,
                                 Int64Span sizes) {
    if (!shadow) return nullptr;
    const Int64s others = Complement(shadow->shape().rank(), kept);
    Int64s permutation;  // `places` rise, but `kept` need not.
    for (const int64_t d : kept) {
      permutation.push_back(std::ranges::count_if(kept, [&](int64_t other) { return other < d; }));
    }
    return b_.Broadcast(b_.Transpose(MergeOver(shadow, others), permutation), sizes, places);
  }

  // An element reads one row and one column, so it inherits the merged labels of those two.
  Instruction* Dot() {
    Instruction* inherited = nullptr;
    int64_t next_place = std::ssize(original_.Get(attr::kLhsBatchDims));
    for (const int side : {0, 1}) {
      const Int64s& batch = original_.Get(side ? attr::kRhsBatchDims : attr::kLhsBatchDims);
      const Int64s& summed =
          original_.Get(side ? attr::kRhsContractingDims : attr::kLhsContractingDims);
      const Int64s free =
          Complement(original_.operand(side)->shape().rank(), Concatenated(batch, summed));
      Int64s places = Sequence(std::ssize(batch));
      for (size_t i = 0; i < free.size(); ++i) places.push_back(next_place++);
      inherited =
          Merge(inherited, MergeAndBroadcast(operands_[side].shadow, Concatenated(batch, free),
                                             places, original_.shape().dimensions()));
    }
    return inherited;
  }

  Instruction* Convolution() {
    const ConvolutionDimensions& labels = original_.Get(attr::kDimLabels);
    Instruction* windows = operands_[0].shadow ? ConvolutionWindows(labels) : nullptr;
    return Merge(windows,
                 MergeAndBroadcast(operands_[1].shadow, {labels.kernel_output_feature},
                                   {labels.output_feature}, original_.shape().dimensions()));
  }

  // The input's shadow, merged over each window and over the features of each group.
  Instruction* ConvolutionWindows(const ConvolutionDimensions& labels) {
    const Shape& input = original_.operand(0)->shape();
    const Shape& output = original_.shape();
    const int64_t batch_groups = original_.GetOr(attr::kBatchGroupCount, 1);
    const int64_t feature_groups = original_.GetOr(attr::kFeatureGroupCount, 1);
    const int64_t batch = output.dimension(labels.output_batch);
    const int64_t features = output.dimension(labels.output_feature);
    const int64_t groups = batch_groups * feature_groups;
    const int64_t rank = output.rank();

    // To [batch, space..., group].
    const Int64s space = Select(input.dimensions(), labels.input_spatial);
    Instruction* x = b_.Transpose(
        operands_[0].shadow,
        Concatenated({labels.input_batch}, labels.input_spatial, {labels.input_feature}));
    const int64_t depth = input.dimension(labels.input_feature) / feature_groups;
    x = b_.Reshape(x, {batch_groups, batch * Product(space), feature_groups, depth});
    x = b_.Reshape(b_.Transpose(MergeOver(x, {3}), {1, 0, 2}),
                   Concatenated({batch}, space, {groups}));

    Window window = original_.Get(attr::kWindow);
    for (WindowDimension& dimension : window) dimension.reversal = false;
    window.insert(window.begin(), WindowDimension());
    window.emplace_back();
    x = b_.Make(kReduceWindow, {x, None()}, {{attr::kWindow, window}}, {MergeComputation()});

    const Int64s order =
        Concatenated({labels.output_batch}, labels.output_spatial, {labels.output_feature});
    x = b_.Broadcast(x, Concatenated(x->shape().dimensions(), {features / groups}), Sequence(rank));
    return b_.Transpose(b_.Reshape(x, Select(output.dimensions(), order)),
                        InversePermutation(order));
  }

  // An element may have read one triangle of the matrix, and its own right-hand side.
  void Triangular() {
    const Int64s& sizes = original_.shape().dimensions();
    const int64_t rank = std::ssize(sizes);
    const Int64s batch = Sequence(rank - 2);
    Instruction* matrix = operands_[0].shadow;
    if (matrix) {
      const Shape places = matrix->shape().WithType(ElementType::kS64);
      Instruction* row = b_.Iota(places, rank - 2);
      Instruction* column = b_.Iota(places, rank - 1);
      if (!original_.Get(attr::kLower)) std::swap(row, column);
      const Direction is_read =
          original_.Get(attr::kUnitDiagonal) ? Direction::kGt : Direction::kGe;
      matrix =
          MergeAndBroadcast(Where(b_.Compare(is_read, row, column), matrix), batch, batch, sizes);
    }
    const Int64s side = Concatenated(batch, {original_.Get(attr::kLeftSide) ? rank - 1 : rank - 2});
    SetShadow(0, Merge(matrix, original_.is(kCholesky)
                                   ? nullptr
                                   : MergeAndBroadcast(operands_[1].shadow, side, side, sizes)));
  }

  // Every result may have read every operand, within its batch.
  void Opaque() {
    int64_t rank = BatchRank(original_);
    for (const Leaves* leaves : {&operands_, static_cast<const Leaves*>(&results_)}) {
      for (const Leaf& leaf : *leaves) {
        if (rank == 0 || !IsTracked(leaf)) continue;
        const Int64s& sizes = leaf.value->shape().dimensions();
        const auto end = std::ranges::mismatch(sizes, operands_[0].value->shape().dimensions()).in1;
        rank = std::min<int64_t>(rank, end - sizes.begin());
      }
    }
    const Int64s batch = Sequence(rank);
    Instruction* merged = nullptr;
    for (const Leaf& operand : operands_) {
      if (!operand.shadow) continue;
      const Int64s within = Complement(operand.shadow->shape().rank(), batch);
      merged = Merge(merged, MergeOver(operand.shadow, within));
    }
    for (int64_t i = 0; i < std::ssize(results_); ++i) {
      if (!IsTracked(results_[i])) continue;
      const Int64s& sizes = results_[i].value->shape().dimensions();
      SetShadow(i, merged ? b_.Broadcast(merged, sizes, batch) : nullptr);
    }
  }

  // Reduce, reduce-window and scatter. A reducer such as add passes on every NaN that it reads, so
  // the shadows can be folded by themselves. Any other must see the values too.
  void Fold() {
    if (!IsFlat(*original_.called_computation())) return Opaque();
    const std::optional<Opcode> binary = MatchBinaryReducer(*original_.called_computation());
    const bool chooses = binary == kMaximum || binary == kMinimum;
    Leaves operands = operands_;
    if (chooses && !original_.is(kScatter) && IsIdentityOf(*binary, original_.operand(1))) {
      operands[1].shadow = nullptr;
    }
    Instructions inherited(results_.size());
    if (std::ranges::any_of(operands, HasShadow)) {
      const bool reads_all = binary && !(chooses && TracesInfinities());
      inherited = reads_all ? Instructions{FoldShadows(operands)} : FoldValuesAndShadows(operands);
    }
    const auto passes_on = [&](const Instruction* step) {
      return !CanHoldSpecials(step->shape().type()) || step->is(kParameter) || step->is(kSelect) ||
             (IsElementwise(step->opcode()) && IsTransparent(*step, labels_.special));
    };
    const bool can_create =
        !std::ranges::all_of(original_.called_computation()->PostOrder(), passes_on);
    for (int64_t i = 0; i < std::ssize(results_); ++i) {
      results_[i].shadow = inherited[i];
      if (can_create) SetShadow(i, inherited[i]);
    }
  }

  Instruction* FoldShadows(const Leaves& operands) {
    if (original_.is(kScatter) && !operands[2].shadow) return operands[0].shadow;
    Instructions shadows;
    for (const Leaf& leaf : operands) {
      shadows.push_back(IsTracked(leaf) ? ShadowOrZeros(leaf) : leaf.value);
    }
    return SameOperation(ShadowShape(results_[0]), shadows, {MergeComputation()});
  }

  // A reducer that selects, as in an argmax, must see values and shadows side by side. The fold
  // gets a further array for each float that it has.
  Instructions FoldValuesAndShadows(const Leaves& operands) {
    const size_t count = results_.size();
    const size_t second = operands.size() - count;  // A scatter has its indices in between.
    Instructions widened;
    const auto add = [&](size_t first) {
      for (size_t i = first; i < first + count; ++i) widened.push_back(operands[i].value);
      for (size_t i = first; i < first + count; ++i) {
        if (IsTracked(operands[i])) widened.push_back(ShadowOrZeros(operands[i]));
      }
    };
    add(0);
    if (original_.is(kScatter)) widened.push_back(operands[count].value);
    add(second);
    return TakeResults(
        b_.Make(original_.opcode(), widened, original_.attributes(), {WidenedReducer()}));
  }

  // Takes the values from the widened operation too, so that each label stays with its own value.
  Instructions TakeResults(Instruction* widened) {
    Instructions shadows;
    int64_t next = std::ssize(results_);
    for (Leaf& result : results_) {
      result.value = b_.GetTupleElement(widened, std::ssize(shadows));
      shadows.push_back(IsTracked(result) ? b_.GetTupleElement(widened, next++) : nullptr);
    }
    return shadows;
  }

  // The reducer, with a label beside each float. A NaN that it creates has no label until Fold
  // gives it one.
  Computation* WidenedReducer() {
    const Computation& reducer = *original_.called_computation();
    Builder b = b_.NewComputation(reducer.name());
    const Shape label = Shape::Scalar(labels_.type);
    Leaves copies(reducer.id_bound());
    for (const size_t first : {size_t{0}, results_.size()}) {
      const InstructionSpan half = reducer.parameters().subspan(first, results_.size());
      for (const Instruction* x : half) copies[x->id()].value = b.Parameter(x->shape());
      for (const Instruction* x : half) {
        if (IsTracked(copies[x->id()])) copies[x->id()].shadow = b.Parameter(label);
      }
    }
    const auto operands_of = [&](const Instruction& step) {
      Leaves leaves;
      for (const Instruction* operand : step.operands()) leaves.push_back(copies[operand->id()]);
      return leaves;
    };
    for (const Instruction* step : reducer.PostOrder()) {
      if (step->is(kParameter) || step->is(kTuple)) continue;
      const Leaves operands = operands_of(*step);
      Instructions values;
      for (const Leaf& operand : operands) values.push_back(operand.value);
      Leaves result = {{b.computation().AddClone(*step, values)}};
      AddShadows(b, labels_, *step, operands, [](int64_t) { return nullptr; }, result);
      copies[step->id()] = result[0];
    }
    const Instruction& root = *reducer.root();
    const Leaves returned = root.is(kTuple) ? operands_of(root) : Leaves{copies[root.id()]};
    Instructions elements;
    for (const Leaf& leaf : returned) elements.push_back(leaf.value);
    for (const Leaf& leaf : returned) {
      if (IsTracked(leaf)) elements.push_back(leaf.shadow ? leaf.shadow : b.Zeros(label));
    }
    return b.Return(b.Tuple(elements));
  }

  // Sorts the shadows along with the values. The comparator ignores them.
  void Sort() {
    Computation* comparator = b_.module().CloneComputation(*original_.called_computation());
    Builder inner(*comparator, original_);
    Instructions widened;
    for (const Leaf& leaf : operands_) widened.push_back(leaf.value);
    for (const Leaf& leaf : operands_) {
      if (!IsTracked(leaf)) continue;
      widened.push_back(ShadowOrZeros(leaf));
      for (int side = 0; side < 2; ++side) inner.Parameter(Shape::Scalar(labels_.type));
    }
    const Instructions shadows =
        TakeResults(b_.Make(kSort, widened, original_.attributes(), {comparator}));
    for (size_t i = 0; i < shadows.size(); ++i) results_[i].shadow = shadows[i];
  }

  // Gathers the shadow at the indices that were chosen.
  void TopK() {
    Instruction* indices = results_[1].value;
    const int64_t rank = indices->shape().rank();
    results_[0].shadow = b_.Make(kGather, ShadowShape(results_[0]), {operands_[0].shadow, indices},
                                 {{attr::kOffsetDims, {}},
                                  {attr::kCollapsedSliceDims, {rank - 1}},
                                  {attr::kStartIndexMap, {rank - 1}},
                                  {attr::kOperandBatchingDims, Sequence(rank - 1)},
                                  {attr::kStartIndicesBatchingDims, Sequence(rank - 1)},
                                  {attr::kIndexVectorDim, rank},
                                  {attr::kSliceSizes, Int64s(rank, 1)}});
  }

  // Runs the same collective on the shadow. A rank that receives nothing gets zeros in both.
  void Collective() {
    const bool reduces = !OnlyMoves(original_);
    for (int64_t i = 0; i < std::ssize(results_); ++i) {
      if (Instruction* shadow = operands_[i].shadow) {
        const Shape shape = ShadowShape(results_[i]);
        results_[i].shadow = reduces ? SameOperation(shape, {shadow}, {MergeComputation()})
                                     : SameOperation(shape, {shadow});
      }
      if (reduces) SetShadow(i, results_[i].shadow);
    }
  }

  Builder& b_;
  const Labels& labels_;
  const Instruction& original_;
  const Leaves& operands_;
  NewLabels new_labels_;
  Leaves& results_;
};

}  // namespace

void AddShadows(Builder& b, const Labels& labels, const Instruction& original,
                const Leaves& operands, NewLabels new_labels, Leaves& results) {
  Rules(b, labels, original, operands, new_labels, results).Apply();
}

bool OnlyMoves(const Instruction& instruction) {
  if (IsCollective(instruction.opcode())) return instruction.called_computations().empty();
  return IsOneOf(instruction.opcode(),
                 {kBroadcast, kConcatenate, kConditional, kCopy, kDynamicSlice, kDynamicUpdateSlice,
                  kGather, kOptimizationBarrier, kPad, kReshape, kReverse, kSelect, kSlice, kSort,
                  kTopK, kTranspose, kWhile});
}

Instruction* MergeAll(Builder& b, const Labels& labels, Instruction* shadow) {
  if (shadow->shape().is_scalar()) return shadow;
  Instruction* flat = b.Reshape(shadow, {shadow->shape().element_count()});
  return b.Reduce(flat, b.Integer(labels.type, 0), {0}, b.ScalarBinary(labels.merge, labels.type));
}

}  // namespace hilo::debug::trace
