#include "passes/loops/after_lanes.h"

#include <map>
#include <utility>

#include "passes/loops/chunk_layout.h"
#include "passes/loops/extension.h"
#include "passes/simplify/trip_count.h"

namespace hilo {
namespace {

constexpr ElementType kCounterType = ElementType::kS64;

// Copies the part after the lanes into the body that `b` builds, whose parameter is `state`. `sums`
// are those of one trip. Gives the copies, by the ids of their models.
Instructions CopyTrip(Builder& b, const Computation& source, const LoopLanes& lanes,
                      Instruction* state, InstructionSpan sums) {
  Instructions copies(source.id_bound());
  copies[source.parameter(0)->id()] = state;
  for (const Instruction* sum : lanes.sums) {
    copies[sum->id()] = sums.front();
    sums.remove_prefix(1);
  }
  std::map<int32_t, InstructionSpan> sums_of_inner;
  for (const auto& [inner, inner_lanes] : lanes.inner_loops) {
    const size_t count = StackedSumShapes(*inner, inner_lanes).size();
    sums_of_inner[inner->id()] = sums.first(count);
    sums.remove_prefix(count);
  }
  // An inner loop is built when one of its results is first needed.
  const auto copy_of = [&](const Instruction* model) {
    Instruction*& copy = copies[model->id()];
    if (copy) return copy;
    const LoopLanes& inner_lanes = lanes.inner_loops.at(model);
    Instructions first;
    for (const Instruction* value : model->operand(0)->operands()) {
      const bool is_needed = inner_lanes.after_lanes.carries[first.size()];
      first.push_back(is_needed ? copies[value->id()] : b.Integer(kCounterType, 0));
    }
    return copy = RunPartAfterLanes(b, *model, inner_lanes, first, sums_of_inner.at(model->id()));
  };
  for (const Instruction* model : source.PostOrder()) {
    if (!lanes.after_lanes.instructions[model->id()] || copies[model->id()]) continue;
    Instructions operands;
    for (const Instruction* operand : model->operands()) operands.push_back(copy_of(operand));
    copies[model->id()] = b.computation().AddClone(*model, operands);
  }
  return copies;
}

}  // namespace

Instruction* RunPartAfterLanes(Builder& b, const Instruction& loop, const LoopLanes& lanes,
                               Instructions state, InstructionSpan sums) {
  const int64_t counter = std::ssize(state);
  state.push_back(b.Integer(kCounterType, 0));
  state.insert(state.end(), sums.begin(), sums.end());
  Instruction* init = b.Tuple(state);

  Builder condition = b.NewComputation("has_sums");
  Instruction* done = condition.GetTupleElement(condition.Parameter(init->shape()), counter);
  Instruction* trips = condition.Integer(kCounterType, *KnownTripCount(loop));
  condition.Return(condition.Compare(Direction::kLt, done, trips));

  Builder body = b.NewComputation("use_sums");
  Instruction* parameter = body.Parameter(init->shape());
  state = ArraysOf(body, parameter);
  Instructions sums_of_trip;
  for (int64_t i = counter + 1; i < std::ssize(state); ++i) {
    sums_of_trip.push_back(GetRow(body, state[i], state[counter]));
  }
  const Computation& source = *loop.while_body();
  const Instructions copies = CopyTrip(body, source, lanes, parameter, sums_of_trip);
  for (int64_t i = 0; i < counter; ++i) {
    if (lanes.after_lanes.carries[i]) state[i] = copies[source.root()->operand(i)->id()];
  }
  state[counter] = body.Add(state[counter], body.Integer(kCounterType, 1));
  return b.While(init, &condition.computation(), body.Return(body.Tuple(state)));
}

}  // namespace hilo
