// Recognizes what a vmap makes of a while loop whose lanes take different numbers of trips:
//
//   while (any(active(state))) state = select(active(state), step(state), state);
//
// A lane that is not active stays as it is, and so stays inactive. Any part of the lanes can then
// run as a loop of its own, and stop as soon as none of that part is active.
#ifndef HILO_PASSES_LOOPS_MASKED_LOOP_H_
#define HILO_PASSES_LOOPS_MASKED_LOOP_H_

#include <optional>

#include "ir/instruction.h"

namespace hilo {

// For a loop of that form, the arrays of the body that select the changing carries. Each computes
// the same as the operand of the condition's root, or as its negation.
std::optional<Instructions> MatchMaskedLoop(const Instruction& loop);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_MASKED_LOOP_H_
