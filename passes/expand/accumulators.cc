#include "passes/expand/accumulators.h"

#include <algorithm>

#include "ir/fusion.h"
#include "ir/reducer.h"
#include "ir/scatter.h"
#include "passes/expand/expander.h"

namespace hilo {
namespace {

using enum Opcode;

// AccumulateInCopies passes over its copies this many times: it gathers, scatters, gathers and
// scatters. The number is counted from that, and was not measured.
constexpr int64_t kPassesOverPlaces = 4;

// The dimensions of the updates that run over the indices, and not over a window.
Int64s DimensionsOfIndices(const Instruction& scatter) {
  return Complement(scatter.operands().back()->shape().rank(),
                    scatter.Get(attr::kUpdateWindowDims));
}

// Transposes the updates so that the dimensions of the window come last.
Instruction* WithWindowsLast(Builder& b, const Instruction& scatter, Instruction* updates) {
  return b.Transpose(
      updates, Concatenated(DimensionsOfIndices(scatter), scatter.Get(attr::kUpdateWindowDims)));
}

// The size of a window in each dimension of the operand.
Int64s WindowExtents(const Instruction& scatter) {
  Int64s extents(scatter.operand(0)->shape().rank(), 1);
  const Int64s in_operand = WindowOperandDimensions(scatter);
  for (size_t i = 0; i < in_operand.size(); ++i) {
    extents[in_operand[i]] =
        scatter.operands().back()->shape().dimension(scatter.Get(attr::kUpdateWindowDims)[i]);
  }
  return extents;
}

// Whether two windows can overlap in part. If not, any two are either the same or disjoint.
bool WindowsMayOverlap(const Instruction& scatter) {
  return Product(Select(WindowExtents(scatter), scatter.Get(attr::kScatterDimsToOperandDims))) > 1;
}

// Whether AccumulateInCopies costs less than converting the whole operand.
bool UpdatesFewPlaces(const Instruction& scatter) {
  if (scatter.operand_count() != 3 || !scatter.Get(attr::kInputBatchingDims).empty() ||
      scatter.Get(attr::kScatterDimsToOperandDims).empty() || WindowsMayOverlap(scatter)) {
    return false;
  }
  const Shape& updates = scatter.operand(2)->shape();
  const int64_t windows = Product(Select(updates.dimensions(), DimensionsOfIndices(scatter)));
  return std::max(Product({windows, windows}), kPassesOverPlaces * updates.element_count()) <=
         scatter.shape().element_count();
}

// For each row of `vectors`, the number of the first that equals it.
Instruction* FirstEqualRows(Builder& b, Instruction* vectors) {
  const int64_t rows = vectors->shape().dimension(0);
  const Int64s pairs = {rows, rows, vectors->shape().dimension(1)};
  Instruction* equal = b.Compare(Direction::kEq, b.Broadcast(vectors, pairs, {0, 2}),
                                 b.Broadcast(vectors, pairs, {1, 2}));
  equal = b.Reduce(equal, b.Scalar(ElementType::kPred, 1), {2},
                   b.ScalarBinary(kAnd, ElementType::kPred));
  const ElementType type = IndexType(rows);
  Instruction* none = b.Integer(type, rows);
  return b.Reduce(b.Select(equal, b.Iota(Shape(type, {rows, rows}), 1), none), none, {1},
                  b.ScalarBinary(kMinimum, type));
}

// Copies out the window of each update, accumulates in f32 into the first copy of each place, and
// writes the results back. So a few updates of a large array still happen in place. For example:
//
//   indices  7      2      7
//   firsts   0      1      0
//   copies   x[7]   x[2]   x[7]
//   sums     x[7] + u0 + u2,  x[2] + u1,  and sums[0] again
Instruction* AccumulateInCopies(Builder& b, const Instruction& scatter, Computation* wide) {
  Instruction* operand = scatter.operand(0);
  Instruction* indices = scatter.operand(1);
  const Int64s& indexed = scatter.Get(attr::kScatterDimsToOperandDims);
  const Int64s& inserted = scatter.Get(attr::kInsertedWindowDims);
  const int64_t rank = indices->shape().rank();
  if (const int64_t vector = scatter.Get(attr::kIndexVectorDim); vector < rank)
    indices = b.Transpose(indices, Concatenated(Complement(rank, {vector}), {vector}));
  const int64_t windows = indices->shape().element_count() / std::ssize(indexed);
  indices = b.Reshape(indices, {windows, std::ssize(indexed)});
  const Int64s window =
      Select(scatter.operand(2)->shape().dimensions(), scatter.Get(attr::kUpdateWindowDims));
  const Int64s within = Complement(1 + std::ssize(window), {0});

  const auto gather = [&](Instruction* from, Instruction* at, const Int64s& dimensions,
                          const Int64s& collapsed, const Int64s& extents) {
    return b.Make(kGather, {from, at},
                  {{attr::kOffsetDims, within},
                   {attr::kCollapsedSliceDims, collapsed},
                   {attr::kStartIndexMap, dimensions},
                   {attr::kIndexVectorDim, 1},
                   {attr::kSliceSizes, extents}});
  };
  const auto combine = [&](InstructionSpan operands, const Int64s& dimensions,
                           const Int64s& collapsed, Computation* reducer) {
    return b.Make(kScatter, operands,
                  {{attr::kUpdateWindowDims, within},
                   {attr::kInsertedWindowDims, collapsed},
                   {attr::kScatterDimsToOperandDims, dimensions},
                   {attr::kIndexVectorDim, 1}},
                  {reducer});
  };
  const auto widened = [&](Instruction* x) { return b.Convert(x, ElementType::kF32); };

  Instruction* firsts = FirstEqualRows(b, indices);
  Instruction* copies = gather(operand, indices, indexed, inserted, WindowExtents(scatter));
  Instruction* updates =
      b.Reshape(WithWindowsLast(b, scatter, scatter.operand(2)), copies->shape().dimensions());
  Instruction* sums = combine({widened(copies), firsts, widened(updates)}, {0}, {0}, wide);
  sums = gather(sums, firsts, {0}, {0}, Concatenated({1}, window));

  const Shape element = Shape::Scalar(operand->shape().type());
  Builder overwrite = b.NewComputation("overwrite");
  overwrite.Parameter(element);
  return combine({operand, indices, b.Convert(sums, element.type())}, indexed, inserted,
                 overwrite.Return(overwrite.Parameter(element)));
}

// Converts the operands to the types of the reducer `wide`, reduces, and converts the results back.
Instruction* AccumulateWide(Builder& b, const Instruction& reduction, Computation* wide) {
  const Computation& reducer = *reduction.called_computation();
  const bool is_scatter = reduction.is(kScatter);
  // The reducer's first half of parameters has the accumulators, and its second the inputs.
  const int64_t count = reduction.operand_count() / 2;
  Instructions operands(reduction.operands().begin(), reduction.operands().end());
  const auto widen = [&](int64_t operand, int64_t parameter) {
    Instruction* declared =
        b.Convert(operands[operand], reducer.parameter(parameter)->shape().type());
    operands[operand] = b.Convert(declared, wide->parameter(parameter)->shape().type());
  };
  Shapes shapes = reduction.shape().Leaves();
  for (int64_t i = 0; i < count; ++i) {
    widen(is_scatter ? i : count + i, i);
    widen(is_scatter ? count + 1 + i : i, count + i);
    shapes[i] = shapes[i].WithType(wide->parameter(i)->shape().type());
  }
  const Shape shape = reduction.shape().is_tuple() ? Shape::Tuple(shapes) : shapes[0];
  Instructions results =
      Unpack(b, b.Make(reduction.opcode(), shape, operands, reduction.attributes(), {wide}));
  for (int64_t i = 0; i < count; ++i)
    results[i] = b.Convert(results[i], reducer.parameter(i)->shape().type());
  return Pack(b, reduction.shape(), results);
}

Instruction* Widen(Builder& b, const Instruction& reduction) {
  const Computation& reducer = *reduction.called_computation();
  const auto has_type_of_reducer = [&](const Instruction* x) {
    return x->shape().type() == reducer.root()->shape().type();
  };
  const bool has_one_type = std::ranges::all_of(reducer.parameters(), has_type_of_reducer);
  const bool accumulates_in_memory = reduction.is(kScatter) && MostUpdatesOfAPlace(reduction) != 1;
  // A kernel widens one operation by itself, as long as the accumulator stays in a register.
  if (MatchBinaryReducer(reducer) && has_one_type && !accumulates_in_memory) return nullptr;
  Computation* wide = WidenReducer(reducer, b.module());
  if (!wide) return nullptr;
  const bool is_uniform_scatter =
      reduction.is(kScatter) && has_one_type && has_type_of_reducer(&reduction) &&
      has_type_of_reducer(reduction.operand(0)) && has_type_of_reducer(reduction.operand(2));
  if (is_uniform_scatter && UpdatesFewPlaces(reduction))
    return AccumulateInCopies(b, reduction, wide);
  return AccumulateWide(b, reduction, wide);
}

// x - u => x + -u, which is the same in every bit.
Instruction* AddNegatives(Builder& b, const Instruction& scatter) {
  const Computation& reducer = *scatter.called_computation();
  const Instruction& root = *reducer.root();
  const ElementType type = scatter.operands().back()->shape().type();
  if (!root.is(kSubtract) || root.operands() != reducer.parameters() ||
      root.operand(0)->shape().type() != type || !IsFloat(ComponentType(type)) ||
      MostUpdatesOfAPlace(scatter) <= kLongestChain) {
    return nullptr;
  }
  return b.Make(kScatter, scatter.shape(),
                {scatter.operand(0), scatter.operand(1), b.Negate(scatter.operand(2))},
                scatter.attributes(), {b.ScalarBinary(kAdd, type)});
}

Instruction* PutWindowsLast(Builder& b, const Instruction& scatter) {
  const int64_t rank = scatter.operands().back()->shape().rank();
  const Int64s last = Complement(rank, Sequence(std::ssize(DimensionsOfIndices(scatter))));
  if (scatter.Get(attr::kUpdateWindowDims) == last || !WindowsMayOverlap(scatter) ||
      AnalyzeReducer(*scatter.called_computation()).commutes) {
    return nullptr;
  }
  Instructions operands(scatter.operands().begin(), scatter.operands().end());
  for (size_t i = operands.size() / 2 + 1; i < operands.size(); ++i)
    operands[i] = WithWindowsLast(b, scatter, operands[i]);
  Instruction* ordered = b.Make(kScatter, scatter.shape(), operands, scatter.attributes(),
                                scatter.called_computations());
  ordered->Set(attr::kUpdateWindowDims, last);
  return ordered;
}

}  // namespace

absl::StatusOr<bool> WidenAccumulators(Module& module) {
  const auto accumulates = [](const Instruction& any) {
    return any.is(kReduce) || any.is(kReduceWindow) || any.is(kScatter);
  };
  return ExpandEach(module, accumulates, Widen);
}

absl::StatusOr<bool> NormalizeScatters(Module& module) {
  const bool changed = ExpandEach(module, kScatter, AddNegatives);
  return ExpandEach(module, kScatter, PutWindowsLast) || changed;
}

}  // namespace hilo
