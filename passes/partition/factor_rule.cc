#include "passes/partition/factor_rule.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/strings/numbers.h"
#include "ir/builtin_calls.h"
#include "ir/reducer.h"

namespace hilo::partition {
namespace {

using enum Factor::Kind;

// A dimension of one of the instruction's arrays.
struct Place {
  int64_t array;
  int64_t dimension;
};
using Places = std::vector<Place>;

class RuleBuilder {
 public:
  RuleBuilder(Shapes arrays, int64_t operand_count) : shapes_(std::move(arrays)) {
    rule_.operand_count = operand_count;
    for (const Shape& shape : shapes_) rule_.arrays.emplace_back(shape.rank());
  }

  const Shape& shape(int64_t array) const { return shapes_[array]; }
  int64_t result() const { return rule_.operand_count; }  // The number of the first result.
  int64_t array_count() const { return std::ssize(shapes_); }

  // A factor that is all of each of these dimensions.
  Factor& Add(Factor::Kind kind, const Places& places) {
    int64_t size = std::numeric_limits<int64_t>::max();
    for (const Place& at : places) size = std::min(size, shape(at.array).dimension(at.dimension));
    return AddPart(kind, size, places);
  }

  // A factor that comes after those that these dimensions have so far.
  Factor& AddPart(Factor::Kind kind, int64_t size, const Places& places) {
    for (const Place& at : places) {
      rule_.arrays[at.array][at.dimension].push_back(std::ssize(rule_.factors));
    }
    return rule_.factors.emplace_back(Factor{kind, size});
  }

  // That dimension of each array from `first` up to `last` that has it.
  Places Across(int64_t dimension, int64_t first, int64_t last) const {
    Places places;
    for (int64_t array = first; array < last; ++array) {
      if (dimension < shape(array).rank()) places.push_back({array, dimension});
    }
    return places;
  }
  Places Across(int64_t dimension) const { return Across(dimension, 0, array_count()); }

  void set_reduction(Opcode reduction) { rule_.reduction = reduction; }

  // Padding is at the end of a dimension, so it cannot be that of one factor among several.
  FactorRule Finish() && {
    for (const ArrayFactors& array : rule_.arrays) {
      for (const Int64s& factors : array) {
        for (int64_t f : factors) rule_.factors[f].allows_padding &= factors.size() == 1;
      }
    }
    return std::move(rule_);
  }

 private:
  Shapes shapes_;
  FactorRule rule_;
};

Places operator+(Places first, const Places& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// All arrays have the same dimensions, or none. Those in `whole` cannot be split.
void DescribePointwise(RuleBuilder& r, int64_t rank, Int64Span whole = {}) {
  for (int64_t d = 0; d < rank; ++d) r.Add(Contains(whole, d) ? kWhole : kParallel, r.Across(d));
}

// The first `count` dimensions of all arrays number independent problems. A routine that iterates
// is not given the arbitrary values of padding.
void DescribeBatched(RuleBuilder& r, int64_t count) {
  for (int64_t d = 0; d < count; ++d) r.Add(kParallel, r.Across(d)).allows_padding = false;
}

// Partial sums in a float of 8 bits or fewer would lose most of their value, and some of those
// types have no zero.
bool CanBePartial(ElementType type) { return !IsFloat(type) || BitWidth(type) >= 16; }

// The kind of a factor that a sum runs over. A lookup of one index is such a sum too: the
// partition that has the element gives it, and the others give zero.
Factor::Kind SumKind(RuleBuilder& r) {
  const ElementType type = r.shape(r.result()).type();
  r.set_reduction(type == ElementType::kPred ? Opcode::kOr : Opcode::kAdd);
  const bool truncates = !IsFloat(ComponentType(type)) && IsFloat(r.shape(0).type());
  return CanBePartial(type) && !truncates ? kReduced : kWhole;
}

void DescribeBroadcast(RuleBuilder& r, const Instruction& broadcast) {
  const Int64s& mapping = broadcast.dimensions();
  for (int64_t d = 0; d < r.shape(1).rank(); ++d) {
    const int64_t from = std::ranges::find(mapping, d) - mapping.begin();
    const bool is_kept =
        from < std::ssize(mapping) && r.shape(0).dimension(from) == r.shape(1).dimension(d);
    r.Add(kParallel, is_kept ? Places{{0, from}, {1, d}} : Places{{1, d}});
  }
}

// Walks along both shapes, and takes off what is common to their next dimensions:
//
//   [8, 3] -> [2, 12]    is   [i j, k] -> [i, j k]      with i = 2, j = 4, k = 3
//   [6, 4] -> [4, 6]     is   [i a, b] -> [i c, d]      with i = 2, and the others whole
void DescribeReshape(RuleBuilder& r) {
  struct Cursor {
    int64_t array;
    int64_t dimension = -1;
    int64_t left = 1;   // Of that dimension.
    int64_t taken = 1;  // Of the array.
  };
  Cursor from = {0};
  Cursor to = {1};
  const auto take = [&](Cursor& cursor, int64_t size) {
    cursor.left /= size;
    cursor.taken *= size;
    return Place{cursor.array, cursor.dimension};
  };
  const auto refill = [&](Cursor& cursor) {
    while (cursor.left == 1) cursor.left = r.shape(cursor.array).dimension(++cursor.dimension);
  };
  while (std::min(from.taken, to.taken) < r.shape(0).element_count()) {
    if (from.taken == to.taken) {
      refill(from);
      refill(to);
      if (const int64_t common = std::gcd(from.left, to.left); common > 1) {
        r.AddPart(kParallel, common, {take(from, common), take(to, common)});
        continue;
      }
    }
    Cursor& behind = from.taken <= to.taken ? from : to;
    refill(behind);
    const int64_t rest = behind.left;
    r.AddPart(kWhole, rest, {take(behind, rest)});
  }
}

void DescribeDot(RuleBuilder& r, const Instruction& dot) {
  const Int64s batch[] = {dot.Get(attr::kLhsBatchDims), dot.Get(attr::kRhsBatchDims)};
  const Int64s summed[] = {dot.Get(attr::kLhsContractingDims), dot.Get(attr::kRhsContractingDims)};
  int64_t next = 0;
  for (size_t i = 0; i < batch[0].size(); ++i) {
    r.Add(kParallel, {{0, batch[0][i]}, {1, batch[1][i]}, {2, next++}});
  }
  for (int64_t side : {0, 1}) {
    for (int64_t d : Complement(r.shape(side).rank(), Concatenated(batch[side], summed[side]))) {
      r.Add(kParallel, {{side, d}, {2, next++}});
    }
  }
  for (size_t i = 0; i < summed[0].size(); ++i) {
    r.Add(SumKind(r), {{0, summed[0][i]}, {1, summed[1][i]}});
  }
}

// With groups, the output features are [group, feature], and so are the input's features or batch.
// A spatial dimension is split by output positions. But in the gradient for a kernel, the window is
// as large as the input and the output is small, so there it is the window that is split.
void DescribeConvolution(RuleBuilder& r, const Instruction& convolution) {
  const ConvolutionDimensions& labels = convolution.Get(attr::kDimLabels);
  const Place input_batch = {0, labels.input_batch};
  const Place input_feature = {0, labels.input_feature};
  const Places output_feature = {{1, labels.kernel_output_feature}, {2, labels.output_feature}};
  const int64_t feature_groups = convolution.GetOr(attr::kFeatureGroupCount, 1);
  const int64_t groups = feature_groups * convolution.GetOr(attr::kBatchGroupCount, 1);
  if (groups > 1) {
    const Place grouped = feature_groups > 1 ? input_feature : input_batch;
    r.AddPart(kParallel, groups, output_feature + Places{grouped});
  }
  r.Add(kParallel, {input_batch, {2, labels.output_batch}});
  r.AddPart(kParallel, r.shape(2).dimension(labels.output_feature) / groups, output_feature);
  r.Add(SumKind(r), {input_feature, {1, labels.kernel_input_feature}});
  const Window& window = convolution.Get(attr::kWindow);
  for (size_t i = 0; i < window.size(); ++i) {
    const Place input = {0, labels.input_spatial[i]};
    if (window[i].size > r.shape(2).dimension(labels.output_spatial[i]) && !window[i].reversal) {
      r.AddPart(SumKind(r), window[i].size, {input, {1, labels.kernel_spatial[i]}}).allows_padding =
          false;
    } else {
      r.Add(kParallel, {input, {2, labels.output_spatial[i]}});
    }
  }
}

// Whether each array has the type that the reducer takes for it, as HLO does not insist.
bool HasReducerTypes(const RuleBuilder& r, const Computation& reducer) {
  const int64_t count = r.array_count() - r.result();
  for (int64_t i = 0; i < count; ++i) {
    const ElementType type = r.shape(r.result() + i).type();
    const Instructions parameters = {reducer.parameter(i), reducer.parameter(count + i)};
    const auto has_type = [&](const Instruction* x) { return x->shape().type() == type; };
    if (r.shape(i).type() != type || r.shape(r.result() - count + i).type() != type ||
        !std::ranges::all_of(parameters, has_type) || !CanBePartial(type)) {
      return false;
    }
  }
  return true;
}

// A reducer that does not commute sees its elements in order. So only the first of the reduced
// dimensions can be split, since only then does each partition hold one run of them.
void DescribeReduce(RuleBuilder& r, const Instruction& reduce) {
  const int64_t count = reduce.operand_count() / 2;
  const ReducerFacts facts = AnalyzeReducer(*reduce.called_computation());
  if (facts.operations.size() == 1) r.set_reduction(facts.operations[0]);
  // Only the results of one plain operation can be kept in f32 until they are combined.
  const auto is_narrow = [](const Shape& leaf) {
    return IsFloat(leaf.type()) && BitWidth(leaf.type()) < 32;
  };
  const bool would_round_twice = facts.rounds && facts.operations.size() != 1 &&
                                 std::ranges::any_of(reduce.shape().Leaves(), is_narrow);
  bool may_split = HasReducerTypes(r, *reduce.called_computation()) && !would_round_twice;
  int64_t next = 0;
  for (int64_t d = 0; d < r.shape(0).rank(); ++d) {
    const Places inputs = r.Across(d, 0, count);
    if (Contains(reduce.dimensions(), d)) {
      r.Add(may_split ? kReduced : kWhole, inputs);
      may_split &= facts.commutes || r.shape(0).dimension(d) == 1;
    } else {
      r.Add(kParallel, inputs + r.Across(next++, r.result(), r.array_count()));
    }
  }
}

// The padding of a window is skipped. In a halo a neutral value stands for it, which is known only
// for a reducer that commutes.
void DescribeWindows(RuleBuilder& r, const Instruction& instruction) {
  const bool takes_halos = instruction.is(Opcode::kReduceWindow) &&
                           AnalyzeReducer(*instruction.called_computation()).commutes &&
                           HasReducerTypes(r, *instruction.called_computation());
  const Window& window = instruction.Get(attr::kWindow);
  for (int64_t d = 0; d < std::ssize(window); ++d) {
    const bool may_split =
        window[d] == WindowDimension() || (takes_halos && window[d].base_dilation == 1);
    r.Add(may_split ? kParallel : kWhole, r.Across(d));
  }
}

void DescribeSlice(RuleBuilder& r, const Instruction& slice) {
  for (int64_t d = 0; d < r.shape(0).rank(); ++d) {
    const int64_t size = slice.shape().dimension(d);
    const Places both = {{0, d}, {r.result(), d}};
    if (size == r.shape(0).dimension(d)) {
      r.Add(kParallel, both);
    } else if (size == 1) {
      r.Add(SumKind(r), {{0, d}});
    } else {
      r.Add(slice.is(Opcode::kSlice) ? kParallel : kWhole, both);
    }
  }
}

void DescribeUpdateSlice(RuleBuilder& r) {
  for (int64_t d = 0; d < r.shape(0).rank(); ++d) {
    const int64_t size = r.shape(1).dimension(d);
    if (size == r.shape(0).dimension(d)) {
      r.Add(kParallel, {{0, d}, {1, d}, {r.result(), d}});
    } else {
      r.Add(size == 1 ? kParallel : kWhole, {{0, d}, {r.result(), d}});
    }
  }
}

// The dimension of the operand that a dimension of the indices is a batch of, if any.
std::optional<int64_t> BatchedWith(int64_t d, Int64Span of_indices, Int64Span of_operand) {
  const size_t i = std::ranges::find(of_indices, d) - of_indices.begin();
  return i < of_indices.size() ? std::optional(of_operand[i]) : std::nullopt;
}

void DescribeGather(RuleBuilder& r, const Instruction& gather) {
  const Int64s& offsets = gather.Get(attr::kOffsetDims);
  const Int64s& batching = gather.Get(attr::kOperandBatchingDims);
  const Int64s& collapsed = gather.Get(attr::kCollapsedSliceDims);
  const Int64s of_result = Complement(r.shape(2).rank(), offsets);
  int64_t next = 0;
  for (int64_t d = 0; d < r.shape(1).rank(); ++d) {
    if (d == gather.Get(attr::kIndexVectorDim)) continue;
    Places places = {{1, d}, {2, of_result[next++]}};
    if (const auto with = BatchedWith(d, gather.Get(attr::kStartIndicesBatchingDims), batching)) {
      places.push_back({0, *with});
    }
    r.Add(kParallel, places);
  }
  next = 0;
  for (int64_t d : Complement(r.shape(0).rank(), batching)) {
    const int64_t size = gather.Get(attr::kSliceSizes)[d];
    const int64_t offset = Contains(collapsed, d) ? -1 : offsets[next++];
    if (offset >= 0 && size == r.shape(0).dimension(d)) {
      r.Add(kParallel, {{0, d}, {2, offset}});
    } else if (size == 1 && Contains(gather.Get(attr::kStartIndexMap), d)) {
      r.Add(SumKind(r), {{0, d}});
    }
  }
}

// The arrays are: the targets, the indices, the updates and the results.
void DescribeScatter(RuleBuilder& r, const Instruction& scatter) {
  const int64_t indices = scatter.operand_count() / 2;
  const auto targets = [&](int64_t d) {
    return r.Across(d, 0, indices) + r.Across(d, r.result(), r.array_count());
  };
  const auto updates = [&](int64_t d) { return r.Across(d, indices + 1, r.result()); };
  const Int64s& windows = scatter.Get(attr::kUpdateWindowDims);
  const Int64s& batching = scatter.Get(attr::kInputBatchingDims);
  const Shape& update = r.shape(indices + 1);
  const std::vector<Opcode> operations = AnalyzeReducer(*scatter.called_computation()).operations;
  const bool combines = operations.size() == 1 && HasReducerTypes(r, *scatter.called_computation());
  if (combines) r.set_reduction(operations[0]);

  const Int64s of_updates = Complement(update.rank(), windows);
  int64_t next = 0;
  for (int64_t d = 0; d < r.shape(indices).rank(); ++d) {
    if (d == scatter.Get(attr::kIndexVectorDim)) continue;
    const Places places = Places{{indices, d}} + updates(of_updates[next++]);
    if (const auto with =
            BatchedWith(d, scatter.Get(attr::kScatterIndicesBatchingDims), batching)) {
      r.Add(kParallel, places + targets(*with));
    } else {
      r.Add(combines ? kReduced : kWhole, places).allows_padding = false;
    }
  }
  next = 0;
  for (int64_t d : Complement(r.shape(0).rank(), batching)) {
    const bool is_indexed = Contains(scatter.Get(attr::kScatterDimsToOperandDims), d);
    const int64_t window =
        Contains(scatter.Get(attr::kInsertedWindowDims), d) ? -1 : windows[next++];
    if (window >= 0 && !is_indexed && update.dimension(window) == r.shape(0).dimension(d)) {
      r.Add(kParallel, targets(d) + updates(window));
    } else if (is_indexed && (window < 0 || update.dimension(window) == 1)) {
      r.Add(kParallel, targets(d));  // Each partition applies the updates that fall in its part.
    }
  }
}

// JAX says so on its calls to LAPACK and the like.
std::optional<int64_t> StatedBatchRank(const Instruction& call) {
  for (const auto& [key, value] : call.Get(attr::kFrontendAttributes)) {
    if (int64_t rank = 0; key == "num_batch_dims" && absl::SimpleAtoi(value, &rank)) return rank;
  }
  return std::nullopt;
}

bool DescribeCustomCall(RuleBuilder& r, const Instruction& call) {
  std::optional<int64_t> batch_rank = StatedBatchRank(call);
  const BuiltinCall kind = BuiltinCallOf(call);
  if (kind == BuiltinCall::kAllocate) batch_rank = call.shape().rank();
  if (kind != BuiltinCall::kNone && kind != BuiltinCall::kAllocate && call.operand_count() > 0) {
    const bool takes_vectors =
        kind == BuiltinCall::kTopK || kind == BuiltinCall::kPerturbedTridiagonalSolve;
    batch_rank = r.shape(0).rank() - (takes_vectors ? 1 : 2);
  }
  if (!batch_rank || call.HasSideEffect() || r.array_count() == 0) return false;
  for (int64_t d = 0; d < *batch_rank; ++d) {
    for (int64_t array = 0; array < r.array_count(); ++array) {
      const Shape& shape = r.shape(array);
      if (shape.is_scalar()) continue;
      if (d >= shape.rank() || d >= r.shape(0).rank()) return false;
      if (shape.dimension(d) != r.shape(0).dimension(d)) return false;
    }
    if (r.Across(d).empty()) return false;
  }
  DescribeBatched(r, *batch_rank);
  return true;
}

bool HasEqualOperands(const Instruction& instruction) {
  return std::ranges::all_of(instruction.operands(), [&](const Instruction* operand) {
    const Shape& shape = operand->shape();
    return shape.is_scalar() || shape.dimensions() == instruction.shape().dimensions();
  });
}

bool Describe(RuleBuilder& r, const Instruction& instruction) {
  using enum Opcode;
  if (instruction.is(kCustomCall)) return DescribeCustomCall(r, instruction);
  if (r.array_count() == r.result()) return false;
  const int64_t rank = r.shape(r.result()).rank();
  if (IsElementwise(instruction.opcode()) || instruction.is(kMap) || instruction.is(kCopy)) {
    DescribePointwise(r, rank);
    return HasEqualOperands(instruction);
  }
  switch (instruction.opcode()) {
    case kIota: DescribePointwise(r, rank); break;
    case kBitcastConvert: DescribePointwise(r, std::min(rank, r.shape(0).rank())); break;
    case kBroadcast: DescribeBroadcast(r, instruction); break;
    case kReshape: DescribeReshape(r); break;
    case kTranspose:
      for (int64_t d = 0; d < rank; ++d)
        r.Add(kParallel, {{0, instruction.dimensions()[d]}, {1, d}});
      break;
    case kReverse:
      for (int64_t d = 0; d < rank; ++d) {
        r.Add(kParallel, r.Across(d)).allows_padding = !Contains(instruction.dimensions(), d);
      }
      break;
    case kPad:
      for (int64_t d = 0; d < rank; ++d) {
        r.Add(instruction.Get(attr::kPadding)[d].interior == 0 ? kParallel : kWhole, r.Across(d));
      }
      break;
    case kSlice:
    case kDynamicSlice: DescribeSlice(r, instruction); break;
    case kDynamicUpdateSlice: DescribeUpdateSlice(r); break;
    case kGather: DescribeGather(r, instruction); break;
    case kScatter: DescribeScatter(r, instruction); break;
    case kDot: DescribeDot(r, instruction); break;
    case kConvolution: DescribeConvolution(r, instruction); break;
    case kReduce: DescribeReduce(r, instruction); break;
    case kReduceWindow:
    case kSelectAndScatter: DescribeWindows(r, instruction); break;
    case kConcatenate:
    case kSort: DescribePointwise(r, rank, instruction.dimensions()); break;
    case kTopK: DescribePointwise(r, rank, {rank - 1}); break;
    case kFft: DescribePointwise(r, rank - std::ssize(instruction.Get(attr::kFftLength))); break;
    case kCholesky:
    case kTriangularSolve: DescribeBatched(r, rank - 2); break;
    // In a shard_map over some of the axes, a collective stays within the shards along the others.
    case kAllGather:
    case kAllReduce:
    case kAllToAll:
    case kCollectiveBroadcast:
    case kCollectivePermute:
    case kReduceScatter:
      DescribePointwise(r, rank, instruction.dimensions());
      return instruction.operand_count() == 1;
    default: return false;
  }
  return true;
}

}  // namespace

std::optional<FactorRule> RuleOf(const Instruction& instruction) {
  Shapes arrays;
  for (const Instruction* operand : instruction.operands()) arrays.push_back(operand->shape());
  for (const Shape& leaf : instruction.shape().Leaves()) arrays.push_back(leaf);
  const auto can_be_split = [](const Shape& shape) {
    return shape.is_array() && shape.is_static() && shape.element_count() > 0;
  };
  if (!std::ranges::all_of(arrays, can_be_split)) return std::nullopt;
  RuleBuilder builder(std::move(arrays), instruction.operand_count());
  if (!Describe(builder, instruction)) return std::nullopt;
  return std::move(builder).Finish();
}

FactorRule IdentityRule(const Shape& shape) {
  RuleBuilder builder({shape, shape}, 1);
  if (shape.is_static()) DescribePointwise(builder, shape.rank());
  return std::move(builder).Finish();
}

// A dimension outside is [which partition, the dimension inside].
std::optional<FactorRule> ManualEdgeRule(const AxisTable& axes, const Shape& outer,
                                         const Shape& inner, const Placement& outside,
                                         bool enters) {
  RuleBuilder r(enters ? Shapes{outer, inner} : Shapes{inner, outer}, 1);
  for (int64_t d = 0; d < outer.rank(); ++d) {
    Axes manual;
    for (Axis axis : outside.dimensions[d]) {
      if (axes.Size(manual) * inner.dimension(d) < outer.dimension(d)) manual.push_back(axis);
    }
    if (axes.Size(manual) * inner.dimension(d) != outer.dimension(d)) return std::nullopt;
    if (!manual.empty()) {
      r.AddPart(kManual, axes.Size(manual), {{enters ? 0 : 1, d}}).manual_axes = manual;
    }
    r.AddPart(kParallel, inner.dimension(d), r.Across(d));
  }
  return std::move(r).Finish();
}

Split SplitOf(const AxisTable& axes, const FactorRule& rule, int64_t array,
              const Placement& placement) {
  Split split(rule.factors.size());
  for (size_t d = 0; d < placement.dimensions.size(); ++d) {
    AxisSpan rest = placement.dimensions[d];
    for (int64_t f : rule.arrays[array][d]) {
      const Factor& factor = rule.factors[f];
      int64_t tiles = 1;
      for (; !rest.empty(); rest.remove_prefix(1)) {
        const int64_t more = tiles * axes.Size(rest.first(1));
        if (!factor.allows_padding && factor.size % more != 0) break;
        split[f].push_back(rest.front());
        tiles = more;
      }
      if (tiles != factor.size) break;
    }
  }
  return split;
}

void DropDiscontiguous(const AxisTable& axes, const FactorRule& rule, Split& split) {
  for (bool changed = true; std::exchange(changed, false);) {
    for (const ArrayFactors& array : rule.arrays) {
      for (const Int64s& dimension : array) {
        bool is_complete = true;
        for (int64_t f : dimension) {
          if (!is_complete) changed |= !std::exchange(split[f], {}).empty();
          is_complete &= axes.Size(split[f]) == rule.factors[f].size;
        }
      }
    }
  }
}

Placement PlacementOf(const AxisTable& axes, const FactorRule& rule, int64_t array,
                      const Split& split) {
  Placement placement;
  for (const Int64s& factors : rule.arrays[array]) {
    Axes& dimension = placement.dimensions.emplace_back();
    for (int64_t f : factors) {
      dimension.insert(dimension.end(), split[f].begin(), split[f].end());
      if (axes.Size(split[f]) != rule.factors[f].size) break;
    }
  }
  return placement;
}

}  // namespace hilo::partition
