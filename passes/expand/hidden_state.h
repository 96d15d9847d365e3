// Turns a variable that instructions read and write on the side into a value.
#ifndef HILO_PASSES_EXPAND_HIDDEN_STATE_H_
#define HILO_PASSES_EXPAND_HIDDEN_STATE_H_

#include "absl/status/status.h"
#include "passes/expand/expander.h"

namespace hilo {

// Gives the state with which the entry computation starts.
using InitialState = absl::FunctionRef<Instruction*(Builder&)>;

// Gives the value of an instruction, and moves `state` on.
using StatefulExpansion =
    absl::FunctionRef<Instruction*(Builder&, const Instruction&, Instruction*& state)>;

// Expands each instruction that `uses_state` accepts, in the order in which they run. The calls,
// loops and branches around them come to pass the state in and out; calls are then inlined. It
// fails if a reducer or comparator uses the state.
absl::Status ExposeHiddenState(Module& module, const Shape& state_shape, InitialState initial,
                               InstructionFilter uses_state, StatefulExpansion expand);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_HIDDEN_STATE_H_
