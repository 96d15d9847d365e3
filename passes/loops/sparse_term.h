// Adds an array that is nearly all zeros to another one, and touches only the places that are not.
#ifndef HILO_PASSES_LOOPS_SPARSE_TERM_H_
#define HILO_PASSES_LOOPS_SPARSE_TERM_H_

#include <cstdint>
#include <optional>

#include "ir/builder.h"

namespace hilo {

// A *sparse term* is zeros, a pad with zeros, a chain of updates (footprint.h) of zeros, the
// sum of two sparse terms, or the result of a conditional whose branches all give one. A simple one
// may also be transposed or selected (sparse_moves.h).
struct SparseSum {
  Instruction* dense = nullptr;
  Instruction* term = nullptr;
  // The term's own additions must be done before it is added, which takes an array of zeros to
  // do them in. A single window needs none, nor does a scatter that hits no place twice.
  bool needs_scratch = false;
};

// Matches `dense + term`, if the term writes a small part of a large array and `dense` lies in
// memory.
std::optional<SparseSum> MatchSparseSum(const Instruction& add);

// Gives the sum as updates of `sum.dense`, which must hold no -0. If it needs scratch, `loop` is
// the loop whose body it is in, and gets carries that are all zeros between two trips.
Instruction* AddInPlace(Builder& b, const SparseSum& sum, Instruction* loop);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_SPARSE_TERM_H_
