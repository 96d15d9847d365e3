// Moves a transpose or a select of a sparse array onto its updates, where it costs next to nothing.
// The gradient has a transpose where the loop reads x.T[i], and a select for a vmap of a
// conditional.
#ifndef HILO_PASSES_LOOPS_SPARSE_MOVES_H_
#define HILO_PASSES_LOOPS_SPARSE_MOVES_H_

#include <optional>

#include "ir/builder.h"

namespace hilo {

// Whether every element is +0.
bool IsZeros(const Instruction& value);

// Whether `value` is a transpose, or a select by a broadcast.
bool IsMove(const Instruction& value);

// For a tree of moves and sums whose leaves are zeros, or one update of zeros: how many elements
// the updates write. `parts_left` bounds the search.
std::optional<double> ElementsWrittenUnderMoves(const Instruction& value, int& parts_left);

// The same tree without its moves. It differs at most in the signs of its zeros.
Instruction* WithoutMoves(Instruction* value);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_SPARSE_MOVES_H_
