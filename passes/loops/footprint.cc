#include "passes/loops/footprint.h"

#include <utility>

#include "passes/loops/extension.h"
#include "passes/loops/negative_zeros.h"
#include "passes/rewritable.h"
#include "passes/simplify/trip_count.h"

namespace hilo {
namespace {

constexpr ElementType kIndexType = ElementType::kS64;
constexpr int kDeepestNesting = 3;  // Of loops in a chain.

// One update of a chain.
struct Link {
  Use array;  // The use of the array that it updates.
  double elements_written = 0;
};

Chain FindChain(Instruction* end, int depth);

// `element` takes a carry from a loop.
std::optional<Link> LinkOfLoop(const Instruction& element, int depth) {
  const Instruction& loop = *element.operand(0);
  if (!loop.is(Opcode::kWhile) || depth >= kDeepestNesting || !CanAddCarries(loop)) {
    return std::nullopt;
  }
  Instruction* init = loop.operand(0);
  const int64_t trips = KnownTripCount(loop).value_or(0);
  if (trips == 0 || !init->is(Opcode::kTuple) || init->uses().size() != 1 || init->is_root()) {
    return std::nullopt;
  }
  const int64_t carry = element.tuple_index();
  const Chain trip = FindChain(loop.while_body()->root()->operand(carry), depth + 1);
  const bool starts_at_carry = trip.start->is(Opcode::kGetTupleElement) &&
                               trip.start->operand(0)->is(Opcode::kParameter) &&
                               trip.start->tuple_index() == carry;
  if (!starts_at_carry) return std::nullopt;
  return Link{{init, static_cast<int32_t>(carry)},
              trip.elements_written * static_cast<double>(trips)};
}

std::optional<Link> LinkOf(Instruction& update, int depth) {
  if (IsPinned(update)) return std::nullopt;
  if (update.is(Opcode::kReshape)) return Link{{&update, 0}};
  if (update.is(Opcode::kGetTupleElement)) return LinkOfLoop(update, depth);
  if (!IsUpdate(update)) return std::nullopt;
  const Shape& values = update.operand(update.is(Opcode::kScatter) ? 2 : 1)->shape();
  return Link{{&update, 0}, static_cast<double>(values.element_count())};
}

Instruction* ArrayOf(const Link& link) { return link.array.user->operand(link.array.index); }

Chain FindChain(Instruction* end, int depth) {
  Chain chain = {end};
  while (const std::optional<Link> link = LinkOf(*chain.start, depth)) {
    chain = {ArrayOf(*link), link->array, chain.elements_written + link->elements_written};
  }
  return chain;
}

// A scatter drops a window that a dynamic-update-slice would clamp, so the starts are clamped here.
UpdateFootprint FootprintOfWindow(const Instruction& update) {
  Builder b(update);
  const Shape& whole = update.shape();
  const Int64s& sizes = update.operand(1)->shape().dimensions();
  Instructions starts;
  for (int64_t i = 0; i < whole.rank(); ++i) {
    Instruction* start = update.operand(2 + i);
    const ElementType type = IsSigned(start->shape().type()) ? kIndexType : ElementType::kU64;
    Instruction* lowest = b.Integer(type, 0);
    Instruction* highest = b.Integer(type, whole.dimension(i) - sizes[i]);
    start = b.Make(Opcode::kClamp, {lowest, b.Convert(start, type), highest});
    starts.push_back(b.Reshape(b.Convert(start, kIndexType), {1}));
  }
  return {whole.dimensions(),
          b.Concatenate(starts, 0),
          sizes,
          {{attr::kUpdateWindowDims, Sequence(whole.rank())},
           {attr::kInsertedWindowDims, Int64s()},
           {attr::kScatterDimsToOperandDims, Sequence(whole.rank())},
           {attr::kIndexVectorDim, int64_t{0}}}};
}

UpdateFootprint FootprintOfScatter(const Instruction& scatter) {
  Attributes dimensions = {{attr::kIndexVectorDim, scatter.Get(attr::kIndexVectorDim)}};
  for (const auto key :
       {attr::kUpdateWindowDims, attr::kInsertedWindowDims, attr::kScatterDimsToOperandDims,
        attr::kInputBatchingDims, attr::kScatterIndicesBatchingDims}) {
    if (scatter.Has(key)) dimensions.Set({key, scatter.Get(key)});
  }
  return {scatter.shape().dimensions(), scatter.operand(1),
          scatter.operand(2)->shape().dimensions(), std::move(dimensions)};
}

// The footprint of all trips: `indices` has those of `one_trip`, stacked.
UpdateFootprint OverTrips(UpdateFootprint one_trip, Instruction* indices) {
  UpdateFootprint all = std::move(one_trip);
  all.indices = indices;
  all.update_sizes.insert(all.update_sizes.begin(), indices->shape().dimension(0));
  all.dimensions.Set({attr::kIndexVectorDim, all.dimensions.Get(attr::kIndexVectorDim) + 1});
  for (const auto key : {attr::kUpdateWindowDims, attr::kScatterIndicesBatchingDims}) {
    if (!all.dimensions.Find(key)) continue;
    Int64s shifted = all.dimensions.Get(key);
    for (int64_t& dimension : shifted) ++dimension;
    all.dimensions.Set({key, std::move(shifted)});
  }
  return all;
}

void RecordFootprints(Instruction* end, int depth, std::vector<UpdateFootprint>& footprints);

void RecordTrips(Instruction& loop, int64_t carry, int depth,
                 std::vector<UpdateFootprint>& footprints) {
  OwnCallees(loop);
  std::vector<UpdateFootprint> of_trip;
  RecordFootprints(loop.while_body()->root()->operand(carry), depth + 1, of_trip);
  const int64_t trips = *KnownTripCount(loop);
  Builder outside(loop);
  Builder inside(*loop.while_body(), loop);
  Instruction* trip = AddCarry(loop, outside.Integer(kIndexType, 0));
  SetNextValue(loop, *trip, inside.Add(trip, inside.Integer(kIndexType, 1)));
  for (const UpdateFootprint& footprint : of_trip) {
    const Shape& shape = footprint.indices->shape();
    Instruction* stack = AddCarry(
        loop, outside.Zeros(Shape(shape.type(), Concatenated({trips}, shape.dimensions()))));
    SetNextValue(loop, *stack, SetRow(inside, stack, trip, footprint.indices));
    footprints.push_back(
        OverTrips(footprint, outside.GetTupleElement(&loop, stack->tuple_index())));
  }
}

void RecordFootprints(Instruction* end, int depth, std::vector<UpdateFootprint>& footprints) {
  while (const std::optional<Link> link = LinkOf(*end, depth)) {
    Instruction& update = *std::exchange(end, ArrayOf(*link));
    if (IsUpdate(update)) {
      footprints.push_back(FootprintOf(update));
    } else if (update.is(Opcode::kGetTupleElement)) {
      RecordTrips(*update.operand(0), update.tuple_index(), depth, footprints);
    }
  }
}

}  // namespace

bool IsUpdate(const Instruction& instruction) {
  if (instruction.is(Opcode::kScatter))
    return ScatterAdds(instruction) || ScatterAssigns(instruction);
  return instruction.is(Opcode::kDynamicUpdateSlice) && !instruction.shape().is_scalar() &&
         instruction.operand(2)->shape().is_scalar();
}

UpdateFootprint FootprintOf(const Instruction& update) {
  return update.is(Opcode::kScatter) ? FootprintOfScatter(update) : FootprintOfWindow(update);
}

// Where the scatter drops a window, this reads some other one.
Instruction* ReadPlaces(Builder& b, Instruction* array, const UpdateFootprint& footprint) {
  const Attributes& from = footprint.dimensions;
  const Int64s& window = from.Get(attr::kUpdateWindowDims);
  const int64_t rank = std::ssize(footprint.array_sizes);
  const Int64s windowed = Complement(
      rank, Concatenated(from.Get(attr::kInsertedWindowDims), from.Get(attr::kInputBatchingDims)));
  Int64s sizes(rank, 1);
  for (size_t i = 0; i < windowed.size(); ++i)
    sizes[windowed[i]] = footprint.update_sizes[window[i]];
  Attributes attributes = {{attr::kOffsetDims, window},
                           {attr::kCollapsedSliceDims, from.Get(attr::kInsertedWindowDims)},
                           {attr::kStartIndexMap, from.Get(attr::kScatterDimsToOperandDims)},
                           {attr::kIndexVectorDim, from.Get(attr::kIndexVectorDim)},
                           {attr::kSliceSizes, sizes}};
  if (!from.Get(attr::kInputBatchingDims).empty()) {
    attributes.Set({attr::kOperandBatchingDims, from.Get(attr::kInputBatchingDims)});
    attributes.Set({attr::kStartIndicesBatchingDims, from.Get(attr::kScatterIndicesBatchingDims)});
  }
  return b.Make(Opcode::kGather, Shape(array->shape().type(), footprint.update_sizes),
                {b.Reshape(array, footprint.array_sizes), footprint.indices},
                std::move(attributes));
}

Instruction* WritePlaces(Builder& b, Instruction* array, const UpdateFootprint& footprint,
                         Instruction* values) {
  const Shape scalar = Shape::Scalar(array->shape().type());
  Builder assign = b.NewComputation("assign");
  assign.Parameter(scalar);
  Computation* reducer = assign.Return(assign.Parameter(scalar));
  Instruction* target = b.Reshape(array, footprint.array_sizes);
  Instruction* written =
      b.Make(Opcode::kScatter, target->shape(), {target, footprint.indices, values},
             footprint.dimensions, {reducer});
  return b.Reshape(written, array->shape().dimensions());
}

Chain FindChain(Instruction* end) { return FindChain(end, 0); }

std::vector<UpdateFootprint> RecordFootprints(Instruction* end) {
  std::vector<UpdateFootprint> footprints;
  RecordFootprints(end, 0, footprints);
  return footprints;
}

}  // namespace hilo
