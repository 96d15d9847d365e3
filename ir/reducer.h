// What a reducer allows: another order of its elements, shares that start afresh, a wider type.
// Every reducer is taken to be associative. All else has to be shown from its instructions.
#ifndef HILO_IR_REDUCER_H_
#define HILO_IR_REDUCER_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/module.h"

namespace hilo {

// The most terms that are added one after another. A longer sum is taken by blocks of this many,
// whose sums are added in the same way. A block loses at most 2^-16 in f32.
inline constexpr int64_t kLongestChain = 256;

struct ReducerFacts {
  // The elements may come in any order. Each share of them then starts from IdentityOf its
  // operation, or where there is none from the initial value, which may be taken many times.
  bool commutes = false;
  // If each result is one commutative operation on its own two parameters, those operations.
  std::vector<Opcode> operations;
  // It does arithmetic on floats, so a long chain of its steps would drift.
  bool rounds = false;
};

// Two kinds are known to commute: such operations, and a selection by comparisons that gives the
// same either way round, as the larger value with the lower index does.
ReducerFacts AnalyzeReducer(const Computation& reducer);

// Whether each result is the sum of its own two parameters, and those are floats or complex.
bool AddsFloats(const Computation& reducer);

// Whether `scan` is the running sum of one array of floats, and says that it is associative. Any
// other scan is a loop, whose steps are taken as they are written.
bool IsSumOfFloats(const Instruction& scan);

// The scalar of `type` that leaves result `i` of a commuting reducer as it is. There is none where
// x combined with x is x, as for a maximum.
std::optional<Literal> IdentityOf(const ReducerFacts& facts, int64_t i, ElementType type);

// Adds to `module` a copy of `reducer`, and of all that it calls, that has f32 in place of the
// narrower floats of its parameters. Gives null if it takes none, never rounds, or reads their
// bits.
Computation* WidenReducer(const Computation& reducer, Module& module);

}  // namespace hilo

#endif  // HILO_IR_REDUCER_H_
