#include "passes/loops/chunk_cloner.h"

#include <algorithm>

#include "passes/loops/extension.h"
#include "passes/simplify/tuple_editing.h"

namespace hilo {
namespace {

// Whether the body of `loop` only takes dynamic slices of a carry, as a scan does of its inputs.
bool IsOnlySliced(const Instruction& loop, int64_t carry) {
  const Instruction* state = loop.while_body()->parameter(0);
  const Instruction* next_state = loop.while_body()->root();
  if (!next_state->is(Opcode::kTuple) || IsReadWhole(*state) ||
      IsReadWhole(*loop.while_condition()->parameter(0))) {
    return false;
  }
  const Instruction* read = next_state->operand(carry);
  if (!read->is(Opcode::kGetTupleElement) || read->operand(0) != state ||
      read->tuple_index() != carry) {
    return false;
  }
  return std::ranges::all_of(read->uses(), [&](const Use& use) {
    return use.user->is(Opcode::kDynamicSlice) || (use.user == next_state && use.index == carry);
  });
}

}  // namespace

// The chunk of `array` along `dimension`, or all of it for kNoDimension.
Instruction* ChunkCloner::Get(Instruction& array, int64_t dimension) {
  const auto copy = copies_.find(&array);
  if (copy != copies_.end() && copy->second.dimensions[0] == dimension) {
    return copy->second.arrays[0];
  }
  if (const auto known = remade_.find({&array, dimension}); known != remade_.end()) {
    return known->second;
  }
  Instruction* made = Remake(array, dimension);
  return remade_[{&array, dimension}] = made;
}

Instructions ChunkCloner::GetAll(Instruction& value, Int64Span dimensions) {
  if (!value.shape().is_tuple()) return {Get(value, dimensions[0])};
  return copies_.at(&value).arrays;
}

Instruction* ChunkCloner::Remake(Instruction& array, int64_t dimension) {
  Builder b(target_, array);
  const bool is_copied = copies_.contains(&array);
  const bool is_view = array.is(Opcode::kBroadcast) ||
                       (array.is(Opcode::kTranspose) && !is_copied && dimension != kNoDimension);
  if (is_view) return Rebuild(array, LaneAxisOf(array, dimension))[0];
  if (array.is(Opcode::kIota) && array.Get(attr::kIotaDimension) != dimension) {
    const Int64s places = InversePermutation(layout_.Order(array.shape().rank(), dimension));
    return b.Iota(layout_.ShapeOf(array.shape(), dimension),
                  places[array.Get(attr::kIotaDimension)]);
  }
  if (dimension != kNoDimension) return CutChunk(b, Get(array, kNoDimension), dimension);
  const bool is_literal = array.is(Opcode::kConstant) && !array.literal().is_elided();
  return is_literal ? target_.AddClone(array, {}) : import_(array);
}

Instruction* ChunkCloner::CutChunk(Builder& b, Instruction* whole, int64_t dimension) const {
  Int64s sizes = whole->shape().dimensions();
  sizes[dimension] = layout_.lanes;
  const Instructions starts = StartsAt(b, whole->shape().rank(), dimension, first_lane_);
  return layout_.Arrange(b, b.DynamicSlice(whole, starts, sizes), dimension);
}

Instructions ChunkCloner::Rebuild(const Instruction& model, const Axis& axis) {
  Instructions operands;
  for (int64_t i = 0; i < model.operand_count(); ++i) {
    operands.push_back(Get(*model.operand(i), axis.operands[i]));
  }
  Builder b(target_, model);
  const bool has_lanes = axis.result != kNoDimension || HasLanes(axis.operands);
  if (!has_lanes) return ArraysOf(b, target_.AddClone(model, operands));
  return RebuildForChunk(b, model, axis, operands, layout_);
}

void ChunkCloner::Clone(const Instruction& model, const Int64s& dimensions) {
  Copy copy = {.dimensions = dimensions};
  if (model.is(Opcode::kGetTupleElement)) {
    const Copy& tuple = copies_.at(model.operand(0));
    copy = {{tuple.arrays[model.tuple_index()]}, {tuple.dimensions[model.tuple_index()]}};
  } else if (model.is(Opcode::kTuple)) {
    for (int64_t i = 0; i < model.operand_count(); ++i) {
      copy.arrays.push_back(Get(*model.operand(i), dimensions[i]));
    }
  } else if (model.is(Opcode::kOptimizationBarrier)) {
    Builder b(target_, model);
    Instruction* held = b.Tuple(GetAll(*model.operand(0), dimensions));
    copy.arrays = ArraysOf(b, b.Make(Opcode::kOptimizationBarrier, held->shape(), {held}));
  } else {
    copy.arrays = Rebuild(model, LaneAxisOf(model, dimensions[0]));
  }
  copies_[&model] = std::move(copy);
}

// All but the parameter and a tuple at the root. `own_loop` is set for the body that CloneLoop
// copies.
void ChunkCloner::CloneAll(const Computation& source, const ComputationLanes& lanes,
                           const LoopLanes* own_loop) {
  for (const Instruction* model : source.PostOrder()) {
    const int32_t id = model->id();
    const bool is_left_out = own_loop && (own_loop->awaits_sums.instructions[id] ||
                                          (model->is_root() && model->is(Opcode::kTuple)));
    if (is_left_out || model->is(Opcode::kParameter) || IsRemadeForEachUse(*model)) continue;
    const Int64s& dimensions = lanes.dimensions[id];
    Instructions arrays;
    if (model->is(Opcode::kWhile)) {
      const bool has_sums = own_loop && own_loop->inner_loops.contains(model);
      arrays =
          CloneWhile(*model, GetAll(*model->operand(0), dimensions), dimensions,
                     lanes.callees.at(id), has_sums ? &own_loop->inner_loops.at(model) : nullptr);
    } else if (model->is(Opcode::kConditional)) {
      arrays = CloneConditional(*model, dimensions, lanes.callees.at(id));
    } else if (lanes.reductions.contains(id)) {
      arrays = Rebuild(*model, lanes.reductions.at(id));
    } else {
      Clone(*model, dimensions);
      continue;
    }
    copies_[model] = {std::move(arrays), dimensions};
  }
}

// Gives `callee` a parameter of shape `state`, and puts that one's arrays into `arguments`. The
// first ones stand for the parameter of `source`, and the next is the number of the first lane.
ChunkCloner ChunkCloner::Enter(Builder& callee, const Computation& source, const Shape& state,
                               const Int64s& dimensions, Instructions& arguments) const {
  arguments = ArraysOf(callee, callee.Parameter(state));
  const auto end = arguments.begin() + std::ssize(dimensions);
  ChunkCloner inner(callee.computation(), layout_, *end);
  inner.copies_[source.parameter(0)] = {Instructions(arguments.begin(), end), dimensions};
  return inner;
}

// In the order of StackedSumShapes. The copy of an inner loop has its stacks after its carries.
Instructions ChunkCloner::PartsOfSums(const LoopLanes& lanes) const {
  Instructions parts;
  for (const Instruction* sum : lanes.sums) parts.push_back(ChunkOf(*sum, 0));
  for (const auto& [inner, inner_lanes] : lanes.inner_loops) {
    const Instructions& arrays = copies_.at(inner).arrays;
    parts.insert(parts.end(), arrays.begin() + std::ssize(inner_lanes.carries), arrays.end());
  }
  return parts;
}

// The new state is the old one, the first lane, and for `own_loop` a count of the trips and a stack
// for each lane sum.
Instructions ChunkCloner::CloneWhile(const Instruction& loop, Instructions state,
                                     const Int64s& dimensions,
                                     const std::vector<ComputationLanes>& callees,
                                     const LoopLanes* own_loop) {
  Builder b(target_, loop);
  const int64_t carries = std::ssize(state);
  const Shapes sums = own_loop ? StackedSumShapes(loop, *own_loop) : Shapes();
  state.push_back(first_lane_);
  if (!sums.empty()) state.push_back(b.Integer(ElementType::kS64, 0));
  for (const Shape& stack : sums) state.push_back(b.Zeros(stack));
  Instruction* init = b.Tuple(state);

  const Computation& old_condition = *loop.while_condition();
  Builder condition = b.NewComputation(old_condition.name());
  ChunkCloner tester = Enter(condition, old_condition, init->shape(), dimensions, state);
  tester.CloneAll(old_condition, callees[0], nullptr);
  condition.Return(tester.Get(*old_condition.root(), kNoDimension));

  const Computation& old_body = *loop.while_body();
  Builder body = b.NewComputation(old_body.name());
  ChunkCloner stepper = Enter(body, old_body, init->shape(), dimensions, state);
  stepper.CloneAll(old_body, callees[1], own_loop);
  if (own_loop && old_body.root()->is(Opcode::kTuple)) {
    for (int64_t i = 0; i < carries; ++i) {
      if (own_loop->awaits_sums.carries[i]) continue;
      state[i] = stepper.Get(*old_body.root()->operand(i), dimensions[i]);
    }
  } else {
    std::ranges::copy(stepper.GetAll(*old_body.root(), dimensions), state.begin());
  }
  if (!sums.empty()) {
    Instruction* trip = state[carries + 1];
    state[carries + 1] = body.Add(trip, body.Integer(ElementType::kS64, 1));
    const Instructions parts = stepper.PartsOfSums(*own_loop);
    for (int64_t i = 0; i < std::ssize(sums); ++i) {
      Instruction*& stack = state[carries + 2 + i];
      stack = SetRow(body, stack, trip, parts[i]);
    }
  }
  body.Return(body.Tuple(state));

  Instructions results = ArraysOf(b, b.While(init, &condition.computation(), &body.computation()));
  results.erase(results.begin() + carries, results.end() - std::ssize(sums));
  return results;
}

Instructions ChunkCloner::CloneConditional(const Instruction& conditional, const Int64s& dimensions,
                                           const std::vector<ComputationLanes>& branches) {
  Builder b(target_, conditional);
  Instructions operands = {Get(*conditional.operand(0), kNoDimension)};
  std::vector<Computation*> callees;
  for (int64_t i = 0; i < std::ssize(branches); ++i) {
    const Computation& source = *conditional.called_computation(i);
    const Int64s& passed = branches[i].dimensions[source.parameter(0)->id()];
    Instructions arguments = GetAll(*conditional.operand(i + 1), passed);
    arguments.push_back(first_lane_);
    operands.push_back(b.Tuple(arguments));
    Builder branch = b.NewComputation(source.name());
    ChunkCloner inner = Enter(branch, source, operands.back()->shape(), passed, arguments);
    inner.CloneAll(source, branches[i], nullptr);
    callees.push_back(branch.Return(branch.Tuple(inner.GetAll(*source.root(), dimensions))));
  }
  const Shape shape = callees[0]->root()->shape();
  return ArraysOf(b, b.Make(Opcode::kConditional, shape, operands, {}, callees));
}

Instructions ChunkCloner::CloneLoop(const Instruction& loop, const LoopLanes& lanes) {
  Int64s dimensions = lanes.carries;
  Instructions state;
  for (int64_t i = 0; i < std::ssize(dimensions); ++i) {
    Instruction& first = *loop.operand(0)->operand(i);
    // Such an input stays whole, and each trip cuts its chunk from the slice. That saves a copy.
    const bool is_in_memory =
        !copies_.contains(&first) && !IsRemadeForEachUse(first) && !first.is(Opcode::kTranspose);
    const bool is_forwarded = std::ranges::any_of(loop.uses(), [&](const Use& use) {
      return !use.user->is(Opcode::kGetTupleElement) || use.user->tuple_index() == i;
    });
    if (is_in_memory && !is_forwarded && !loop.is_root() && IsOnlySliced(loop, i)) {
      dimensions[i] = kNoDimension;
    }
    state.push_back(Get(first, dimensions[i]));
  }
  Instructions results = CloneWhile(loop, std::move(state), dimensions, lanes.callees, &lanes);
  const Instructions parts(results.begin() + std::ssize(dimensions), results.end());
  results.resize(dimensions.size());
  copies_[&loop] = {std::move(results), std::move(dimensions)};
  return parts;
}

}  // namespace hilo
