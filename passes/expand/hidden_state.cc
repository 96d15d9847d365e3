#include "passes/expand/hidden_state.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/status.h"
#include "passes/simplify/inliner.h"

namespace hilo {
namespace {

using enum Opcode;

// A computation that needs the state takes it as a last parameter, and returns (result, state).
class StatePasser {
 public:
  StatePasser(const Shape& state_shape, InitialState initial, InstructionFilter uses_state,
              StatefulExpansion expand)
      : state_shape_(state_shape), initial_(initial), uses_state_(uses_state), expand_(expand) {}

  absl::Status PassThrough(Computation& computation) {
    const bool is_entry = &computation == computation.parent().entry();
    Instruction* state = nullptr;
    for (Instruction* instruction : computation.PostOrder()) {
      if (!uses_state_(*instruction) && !CallsStateful(*instruction)) continue;
      Builder b(*instruction);
      if (!state) state = is_entry ? initial_(b) : b.Parameter(state_shape_);
      HILO_ASSIGN_OR_RETURN(Instruction * value, Expand(b, *instruction, state));
      // An async pair becomes a plain call. Computation::Replace would also remove the new state,
      // which has no user yet, so the old instructions are removed one by one.
      Instruction* last = instruction;
      while (last->is(kAsyncStart) || last->is(kAsyncUpdate)) last = last->uses()[0].user;
      value->StandInFor(*last);
      last->ReplaceAllUsesWith(value);
      while (last != instruction) computation.Remove(std::exchange(last, last->operand(0)));
      computation.Remove(instruction);
    }
    if (!state || is_entry) return absl::OkStatus();
    computation.set_root(Builder(*computation.root()).Tuple({computation.root(), state}));
    stateful_.insert(&computation);
    return absl::OkStatus();
  }

 private:
  bool CallsStateful(const Instruction& instruction) const {
    return std::ranges::any_of(instruction.called_computations(), [&](const Computation* callee) {
      return stateful_.contains(callee);
    });
  }

  // Takes a pair (result, state). Returns the result, and updates `state`.
  static Instruction* SplitOffState(Builder& b, Instruction* pair, Instruction*& state) {
    state = b.GetTupleElement(pair, 1);
    return b.GetTupleElement(pair, 0);
  }

  Instruction* Call(Builder& b, Computation* callee, Instructions arguments,
                    Instruction*& state) const {
    if (!stateful_.contains(callee)) return b.Call(callee, arguments);
    arguments.push_back(state);
    return SplitOffState(b, b.Call(callee, arguments), state);
  }

  // Wraps `callee` as a computation from (argument, state) to (result, state).
  Computation* WrapForPairs(const Builder& outer, Computation* callee) const {
    Builder b = outer.NewComputation(callee->name());
    Instruction* state = nullptr;
    Instruction* argument = SplitOffState(
        b, b.Parameter(Shape::Tuple({callee->parameter(0)->shape(), state_shape_})), state);
    Instruction* result = Call(b, callee, {argument}, state);
    return b.Return(b.Tuple({result, state}));
  }

  // A condition cannot return the state, so it runs before the loop and at the end of each trip.
  Instruction* While(Builder& b, const Instruction& loop, Instruction*& state) const {
    const auto tested = [&](Builder& b, Instruction* value, Instruction* state) {
      Instruction* again = Call(b, loop.while_condition(), {value}, state);
      return b.Tuple({value, state, again});
    };
    Instruction* init = tested(b, loop.operand(0), state);
    Builder test = b.NewComputation(loop.while_condition()->name());
    test.Return(test.GetTupleElement(test.Parameter(init->shape()), 2));
    Builder trip = b.NewComputation(loop.while_body()->name());
    Instruction* value = SplitOffState(trip, trip.Parameter(init->shape()), state);
    value = Call(trip, loop.while_body(), {value}, state);
    trip.Return(tested(trip, value, state));
    return SplitOffState(b, b.While(init, &test.computation(), &trip.computation()), state);
  }

  Instruction* Conditional(Builder& b, const Instruction& conditional, Instruction*& state) const {
    Instructions operands = {conditional.operand(0)};
    std::vector<Computation*> branches;
    for (Computation* branch : conditional.called_computations()) {
      operands.push_back(b.Tuple({conditional.operand(std::ssize(operands)), state}));
      branches.push_back(WrapForPairs(b, branch));
    }
    return SplitOffState(b, b.Make(kConditional, operands, {}, branches), state);
  }

  absl::StatusOr<Instruction*> Expand(Builder& b, const Instruction& instruction,
                                      Instruction*& state) const {
    if (uses_state_(instruction)) return expand_(b, instruction, state);
    if (instruction.is(kWhile)) return While(b, instruction, state);
    if (instruction.is(kConditional)) return Conditional(b, instruction, state);
    if (!instruction.is(kCall) && !instruction.is(kFusion) && !instruction.is(kAsyncStart)) {
      return Unimplemented(instruction.name(), ": random numbers inside the computation of a ",
                           instruction.opcode(), " are not supported");
    }
    return Call(b, instruction.called_computation(),
                {instruction.operands().begin(), instruction.operands().end()}, state);
  }

  const Shape& state_shape_;
  InitialState initial_;
  InstructionFilter uses_state_;
  StatefulExpansion expand_;
  absl::flat_hash_set<const Computation*> stateful_;
};

}  // namespace

absl::Status ExposeHiddenState(Module& module, const Shape& state_shape, InitialState initial,
                               InstructionFilter uses_state, StatefulExpansion expand) {
  module.RemoveUnreachableComputations();
  StatePasser passer(state_shape, initial, uses_state, expand);
  for (Computation* computation : module.PostOrder())
    HILO_RETURN_IF_ERROR(passer.PassThrough(*computation));
  return InlineCalls(module).status();
}

}  // namespace hilo
