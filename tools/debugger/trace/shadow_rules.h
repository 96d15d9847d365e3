// How a NaN, or an infinity, flows through each opcode. Each rule emits HLO that computes a shadow.
//
// The *shadow* of an array has an integer label for each of its elements. An ordinary number has
// the label 0. A NaN gets a new label in the instruction that creates it, and a NaN that is
// computed from others inherits their labels, merged. When infinities are traced, infinities get
// the new labels, and NaNs only pass labels on.
//
//   movement, select, sort   the shadow moves with the data
//   arithmetic               is_nan(result) ? (the merged labels read, or else a new one) : 0
//
//                            values               shadow
//   x                        {nan,  -1,   4}      {7, 0, 0}
//   y = sqrt(x)              {nan, nan,   2}      {7, 5, 0}    inherited, new, none
//   z = select(p, y, zeros)  {  0, nan,   2}      {0, 5, 0}
#ifndef HILO_TOOLS_DEBUGGER_TRACE_SHADOW_RULES_H_
#define HILO_TOOLS_DEBUGGER_TRACE_SHADOW_RULES_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "tools/debugger/nan/specials.h"
#include "tools/debugger/trace/instrumenter.h"

namespace hilo::debug::trace {

struct Labels {
  Special special = Special::kNan;
  ElementType type = ElementType::kU32;
  Opcode merge = Opcode::kMaximum;  // 0 is its identity.
  // Whether merging a new label into an older one always gives the older, which saves a select.
  bool older_wins = false;
};

// Gives a new label for each element of one leaf of the result, or null if that leaf gets none.
using NewLabels = absl::FunctionRef<Instruction*(int64_t leaf)>;

// Sets the shadows of `results`, which are the leaves of a copy of `original`. It asks for new
// labels only if the instruction can create a special value.
void AddShadows(Builder& b, const Labels& labels, const Instruction& original,
                const Leaves& operands, NewLabels new_labels, Leaves& results);

// Whether the instruction only moves elements, so that nothing is ever created in it.
bool OnlyMoves(const Instruction& instruction);

// All of a shadow merged into one scalar.
Instruction* MergeAll(Builder& b, const Labels& labels, Instruction* shadow);

}  // namespace hilo::debug::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_SHADOW_RULES_H_
