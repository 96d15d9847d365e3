// Arrays are flattened here, and positions are s64 indices into them.
#include "passes/expand/serial_loops.h"

#include <bit>

#include "passes/expand/expander.h"
#include "passes/expand/scalar_computations.h"

namespace hilo {
namespace {

using enum Opcode;
using enum Direction;

constexpr ElementType kS64 = ElementType::kS64;

Instruction* S64(Builder& b, int64_t value) { return b.Integer(kS64, value); }

Instruction* Flattened(Builder& b, Instruction* x) {
  return b.Reshape(x, {x->shape().element_count()});
}

Instruction* Positions(Builder& b, Int64Span sizes) {
  return b.Reshape(b.Iota(Shape(kS64, {Product(sizes)}), 0), sizes);
}

Instruction* IsWithin(Builder& b, Instruction* x, int64_t limit) {
  return b.And(b.Compare(kGe, x, S64(b, 0)), b.Compare(kLt, x, S64(b, limit)));
}

Instruction* MapAsLoop(Builder& b, const Instruction& map) {
  const int64_t count = map.shape().element_count();
  Instructions state;
  for (Instruction* operand : map.operands()) state.push_back(Flattened(b, operand));
  state.push_back(b.Zeros(Shape(map.shape().type(), {count})));
  state = ForLoop(b, count, state, [&](Builder& b, Instruction* i, Instructions state) {
    Instructions arguments;
    for (int64_t k = 0; k < map.operand_count(); ++k)
      arguments.push_back(TakeAt(b, state[k], 0, i));
    Instruction* value = Inlined(b, *map.called_computation(), arguments)[0];
    state.back() = PutAt(b, state.back(), 0, i, b.Convert(value, map.shape().type()));
    return state;
  });
  return Pack(b, map.shape(), {state.back()});
}

// `arguments` has the accumulators and then the inputs. Gives the next accumulators.
Instructions CombineIf(Builder& b, Instruction* wanted, const Computation& combiner,
                       InstructionSpan arguments) {
  Instruction* all = b.Tuple(arguments);
  const auto branch = [&](bool combines) {
    Builder inner = b.NewComputation(combines ? "combine" : "skip");
    Instructions values = Unpack(inner, inner.Parameter(all->shape()));
    if (combines) values = Inlined(inner, combiner, values);
    values.resize(arguments.size() / 2);
    for (size_t k = 0; k < values.size(); ++k)
      values[k] = inner.Convert(values[k], arguments[k]->shape().type());
    return inner.Return(inner.Tuple(values));
  };
  return Unpack(b, b.Make(kConditional, {wanted, all, all}, {}, {branch(true), branch(false)}));
}

// For each i in order, unless either position is negative:
//   results[targets[i]] = combiner(results[targets[i]], inputs[sources[i]])
// The results start as `initial`, which holds arrays, or scalars to broadcast.
Instruction* CombineOneByOne(Builder& b, const Instruction& instruction, InstructionSpan initial,
                             InstructionSpan inputs, Instruction* targets, Instruction* sources) {
  const Computation& combiner = *instruction.called_computation();
  const size_t count = inputs.size();
  const int64_t size = instruction.shape().Leaves()[0].element_count();
  Instructions state;
  for (Instruction* x : initial) {
    x = b.Convert(x, combiner.parameter(state.size())->shape().type());
    state.push_back(x->shape().is_scalar() ? b.Broadcast(x, {size}) : Flattened(b, x));
  }
  for (Instruction* x : inputs) state.push_back(Flattened(b, x));
  state.insert(state.end(), {Flattened(b, targets), Flattened(b, sources)});
  const auto trip = [&](Builder& b, Instruction* i, Instructions state) {
    Instruction* target = TakeAt(b, state[2 * count], 0, i);
    Instruction* source = TakeAt(b, state[2 * count + 1], 0, i);
    Instructions values;
    for (size_t k = 0; k < 2 * count; ++k)
      values.push_back(TakeAt(b, state[k], 0, k < count ? target : source));
    Instruction* wanted = b.Compare(kGe, b.Binary(kMinimum, target, source), S64(b, 0));
    values = CombineIf(b, wanted, combiner, values);
    for (size_t k = 0; k < count; ++k) state[k] = PutAt(b, state[k], 0, target, values[k]);
    return state;
  };
  state = ForLoop(b, targets->shape().element_count(), state, trip);
  return Pack(b, instruction.shape(), InstructionSpan(state).first(count));
}

Instruction* ReduceAsLoop(Builder& b, const Instruction& reduce) {
  const Int64s& sizes = reduce.operand(0)->shape().dimensions();
  const size_t count = reduce.operands().size() / 2;
  const Int64s kept = Complement(std::ssize(sizes), reduce.dimensions());
  Instruction* targets = b.Broadcast(Positions(b, Select(sizes, kept)), sizes, kept);
  return CombineOneByOne(b, reduce, reduce.operands().last(count), reduce.operands().first(count),
                         targets, Positions(b, sizes));
}

// One step for each element of the result and each tap of the window.
Instruction* ReduceWindowAsLoop(Builder& b, const Instruction& reduce) {
  const Shape& input = reduce.operand(0)->shape();
  const Window& window = reduce.Get(attr::kWindow);
  const Int64s result = reduce.shape().Leaves()[0].dimensions();
  Int64s sizes = result;
  for (const WindowDimension& w : window) sizes.push_back(w.size);
  const Shape steps(kS64, sizes);
  Instruction* sources = b.Zeros(steps);
  Instruction* inside = b.Splat(steps.WithType(ElementType::kPred), 1);
  for (int64_t d = 0; d < input.rank(); ++d) {
    const WindowDimension& w = window[d];
    Instruction* tap = b.Multiply(b.Iota(steps, input.rank() + d), S64(b, w.window_dilation));
    Instruction* dilated = b.Subtract(b.Add(b.Multiply(b.Iota(steps, d), S64(b, w.stride)), tap),
                                      S64(b, w.padding_low));
    Instruction* at = b.Divide(dilated, S64(b, w.base_dilation));
    inside = b.And(b.And(inside, IsWithin(b, at, input.dimension(d))),
                   b.Compare(kEq, b.Multiply(at, S64(b, w.base_dilation)), dilated));
    sources = b.Add(b.Multiply(sources, S64(b, input.dimension(d))), at);
  }
  const size_t count = reduce.operands().size() / 2;
  return CombineOneByOne(b, reduce, reduce.operands().last(count), reduce.operands().first(count),
                         b.Broadcast(Positions(b, result), sizes, Sequence(input.rank())),
                         b.Select(inside, sources, S64(b, -1)));
}

// The gather that mirrors the scatter tells where each update goes.
Instruction* ScatterAsLoop(Builder& b, const Instruction& scatter) {
  const size_t count = scatter.operands().size() / 2;
  const Shape& operand = scatter.operand(0)->shape();
  const Int64s& sizes = scatter.operands().back()->shape().dimensions();
  const Int64s& window = scatter.Get(attr::kUpdateWindowDims);
  const Int64s& indexed = scatter.Get(attr::kScatterDimsToOperandDims);
  const int64_t vector = scatter.Get(attr::kIndexVectorDim);
  const Int64s spanned = Complement(
      operand.rank(),
      Concatenated(scatter.Get(attr::kInsertedWindowDims), scatter.Get(attr::kInputBatchingDims)));
  Int64s extents(operand.rank(), 1);
  for (size_t i = 0; i < spanned.size(); ++i) extents[spanned[i]] = sizes[window[i]];

  Instruction* indices = b.Convert(scatter.operand(count), kS64);
  Instruction* targets =
      b.Make(kGather, {Positions(b, operand.dimensions()), indices},
             {{attr::kOffsetDims, window},
              {attr::kCollapsedSliceDims, scatter.Get(attr::kInsertedWindowDims)},
              {attr::kStartIndexMap, indexed},
              {attr::kOperandBatchingDims, scatter.Get(attr::kInputBatchingDims)},
              {attr::kStartIndicesBatchingDims, scatter.Get(attr::kScatterIndicesBatchingDims)},
              {attr::kIndexVectorDim, vector},
              {attr::kSliceSizes, extents}});
  const Int64s batch = Complement(std::ssize(sizes), window);
  for (int64_t i = 0; i < std::ssize(indexed); ++i) {  // A gather clamps where a scatter skips.
    Instruction* start =
        vector < indices->shape().rank() ? TakeAt(b, indices, vector, S64(b, i)) : indices;
    Instruction* fits = IsWithin(b, start, operand.dimension(indexed[i]) - extents[indexed[i]] + 1);
    targets = b.Select(b.Broadcast(fits, sizes, batch), targets, S64(b, -1));
  }
  const Int64s by_window = Concatenated(batch, window);
  return CombineOneByOne(b, scatter, scatter.operands().first(count),
                         scatter.operands().last(count), b.Transpose(targets, by_window),
                         b.Transpose(Positions(b, sizes), by_window));
}

// The loop state of a bottom-up merge sort, which orders positions rather than elements. kOrder
// holds sorted runs of kRunLength, and a round merges pairs of them into kMerged. kLeft is the next
// place in the left run. The operands of the sort follow from kKeys on.
enum MergeState : uint8_t { kRunLength, kLeft, kOrder, kMerged, kKeys };

// Writes element `i` of the merge of the two runs that it lies in, in rows of `length`.
Instructions MergeStep(Builder& b, const Computation& less, int64_t length, Instruction* i,
                       Instructions state) {
  Instruction* run = state[kRunLength];
  Instruction* column = b.Binary(kRemainder, i, S64(b, length));
  Instruction* row_end = b.Add(b.Subtract(i, column), S64(b, length));
  Instruction* start = b.Subtract(i, b.Binary(kRemainder, column, b.Add(run, run)));
  Instruction* middle = b.Binary(kMinimum, b.Add(start, run), row_end);
  Instruction* end = b.Binary(kMinimum, b.Add(middle, run), row_end);
  Instruction* left = b.Select(b.Compare(kEq, i, start), start, state[kLeft]);
  Instruction* right = b.Add(middle, b.Subtract(i, left));
  Instruction* from_left = TakeAt(b, state[kOrder], 0, left);
  Instruction* from_right = TakeAt(b, state[kOrder], 0, right);
  Instructions arguments;
  for (Instruction* key : InstructionSpan(state).subspan(kKeys)) {
    arguments.insert(arguments.end(),
                     {TakeAt(b, key, 0, from_right), TakeAt(b, key, 0, from_left)});
  }
  Instruction* takes_right =
      b.And(b.Compare(kLt, right, end),
            b.Or(b.Compare(kGe, left, middle), Inlined(b, less, arguments)[0]));
  state[kLeft] = b.Select(takes_right, left, b.Add(left, S64(b, 1)));
  state[kMerged] = PutAt(b, state[kMerged], 0, i, b.Select(takes_right, from_right, from_left));
  return state;
}

Instruction* SortAsLoop(Builder& b, const Instruction& sort) {
  const Shape& shape = sort.operand(0)->shape();
  const int64_t length = shape.dimension(sort.dimensions()[0]);
  const Int64s rows_last =
      Concatenated(Complement(shape.rank(), sort.dimensions()), sort.dimensions());
  Instruction* order = Flattened(b, b.Transpose(Positions(b, shape.dimensions()), rows_last));
  Instructions state = {S64(b, 1), S64(b, 0), order, order};
  for (Instruction* operand : sort.operands()) state.push_back(Flattened(b, operand));
  const auto step = [&](Builder& b, Instruction* i, Instructions state) {
    return MergeStep(b, *sort.called_computation(), length, b.Convert(i, kS64), std::move(state));
  };
  const auto round = [&](Builder& b, Instruction*, Instructions state) {
    state = ForLoop(b, shape.element_count(), state, step);
    state[kRunLength] = b.Add(state[kRunLength], state[kRunLength]);
    state[kOrder] = state[kMerged];
    return state;
  };
  state = ForLoop(b, std::bit_width(static_cast<uint64_t>(length - 1)), state, round);
  order = b.Transpose(b.Reshape(state[kOrder], Select(shape.dimensions(), rows_last)),
                      InversePermutation(rows_last));
  Instructions results;
  for (Instruction* x : InstructionSpan(state).subspan(kKeys)) {
    results.push_back(b.Make(kGather, {x, order},
                             {{attr::kOffsetDims, {}},
                              {attr::kCollapsedSliceDims, {0}},
                              {attr::kStartIndexMap, {0}},
                              {attr::kIndexVectorDim, shape.rank()},
                              {attr::kSliceSizes, {1}}}));
  }
  return Pack(b, sort.shape(), results);
}

}  // namespace

absl::StatusOr<bool> ExpandToSerialLoops(Module& module) {
  const auto wanted = [](const Instruction& instruction) {
    return CallsKernelComputations(instruction.opcode()) && !instruction.is(kFusion) &&
           instruction.called_computations().size() == 1 &&
           !IsFlat(*instruction.called_computation());
  };
  return ExpandEach(module, wanted, [](Builder& b, const Instruction& instruction) -> Instruction* {
    switch (instruction.opcode()) {
      case kMap: return MapAsLoop(b, instruction);
      case kReduce: return ReduceAsLoop(b, instruction);
      case kReduceWindow: return ReduceWindowAsLoop(b, instruction);
      case kScatter: return ScatterAsLoop(b, instruction);
      case kSort: return SortAsLoop(b, instruction);
      default: return nullptr;
    }
  });
}

}  // namespace hilo
