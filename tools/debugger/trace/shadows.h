// How a NaN, or an infinity, flows through each opcode, as code that computes a shadow.
//
// A shadow is an array of labels, one for each element. The label of an ordinary number is 0. That
// of a NaN is what it got where it was born, merged with those of all the NaNs that it was computed
// from. When infinities are traced, they are what is born, and NaNs only carry labels on.
//
//   movement, select, sort   the shadow moves with the data
//   arithmetic               is_nan(result) ? merge(shadows read) or else a new label : 0
#ifndef HILO_TOOLS_DEBUGGER_TRACE_SHADOWS_H_
#define HILO_TOOLS_DEBUGGER_TRACE_SHADOWS_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "tools/debugger/trace/instrumenter.h"
#include "tools/debugger/trace/specials.h"

namespace hilo::trace {

struct Labels {
  Special special = Special::kNan;
  ElementType type = ElementType::kU32;
  Opcode merge = Opcode::kMaximum;  // 0 is its identity.
  // Whether merging a new label into an older one always gives the older, which saves a select.
  bool older_wins = false;
};

// Gives the labels, in the dimensions of that leaf of the result, for the elements that are born
// there. Null leaves them without.
using NewLabels = absl::FunctionRef<Instruction*(int64_t leaf)>;

// Gives `results`, the leaves of a copy of `model`, their shadows. Asks for new labels only where
// something can be born.
void AddShadows(Builder& b, const Labels& labels, const Instruction& model, const Leaves& operands,
                NewLabels fresh, Leaves& results);

// Whether the instruction only moves elements, so that nothing is ever born in it.
bool OnlyMoves(const Instruction& instruction);

// All of a shadow merged into one scalar.
Instruction* MergeAll(Builder& b, const Labels& labels, Instruction* shadow);

}  // namespace hilo::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_SHADOWS_H_
