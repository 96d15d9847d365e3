// Adds carries to a loop and results to a conditional. Unlike Loop::SetCarries, these replace no
// instruction, so a pass may call them in the middle of a walk.
#ifndef HILO_PASSES_LOOPS_EXTENSION_H_
#define HILO_PASSES_LOOPS_EXTENSION_H_

#include <cstdint>

#include "ir/builder.h"

namespace hilo {

// Gives `caller` copies of its computations, which may then be edited for it alone.
void OwnCallees(Instruction& caller);

// Whether the state of `loop` is a flat tuple that its body and condition only take elements of.
bool CanAddCarries(const Instruction& loop);

// Adds an unchanged carry to a loop that owns its callees. Returns its value in the body.
Instruction* AddCarry(Instruction& loop, Instruction* first);
void SetNextValue(Instruction& loop, const Instruction& carry, Instruction* next);

// Adds a result to a conditional that owns its callees: `value` in the branch that computes it, and
// zeros in the others. Returns it.
Instruction* AddResult(Instruction& conditional, Instruction* value);

// `array` with `update`, which lacks its first dimension, at `index` along that.
Instruction* SetRow(Builder& b, Instruction* array, Instruction* index, Instruction* update);
Instruction* GetRow(Builder& b, Instruction* array, Instruction* index);
// The starts of a window that is at `index` along `dimension`, and at 0 along the others.
Instructions StartsAt(Builder& b, int64_t rank, int64_t dimension, Instruction* index);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_EXTENSION_H_
