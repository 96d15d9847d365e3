// Which instructions decide the loops of a kernel, and what may share a kernel with them. After the
// fusion pass every kernel is a fusion instruction over arrays, whose result is an array or a flat
// tuple of arrays, and which has a plan (ir/kernel_plan.h).
//
// A result that updates an operand in place (dynamic-update-slice, scatter) is tied to it by the
// fusion's output_to_operand_aliasing. The two must then be one buffer, which no other operand
// shares, and the kernel writes only what changes.
#ifndef HILO_IR_FUSION_H_
#define HILO_IR_FUSION_H_

#include <cstdint>
#include <optional>
#include <string_view>

#include "ir/index.h"
#include "ir/instruction.h"
#include "ir/kernel_plan.h"

namespace hilo {

// The kind of a fusion in which `instruction` is the root. It is kLoop for an elemental one.
FusionKind KindOf(const Instruction& instruction);

// What the fusion pass may put into a kernel of one kind.
struct FusionRules {
  bool has_hero = false;
  // Elemental work over the hero's own positions may follow it, if the hero gives one array.
  // Without that, the results of the kernel are all the arrays of its hero.
  bool takes_epilogue = false;
  // The hero reads each element of an operand many times, so no arithmetic may precede it.
  bool reads_only_views = false;
  // The kernel reads an operand at a position before it writes a result there, and never after.
  bool may_overwrite_operands = false;
  // The nearest of XLA's kinds, which matters only to a reader of the text.
  std::string_view xla_kind = "kInput";
};
FusionRules RulesOf(FusionKind kind);

// A reduce-window that is a running reduction, with any reducer: element i along `dimension`
// covers 0..i, or i..end if it runs backwards.
struct RunningSum {
  int64_t dimension = 0;
  bool backwards = false;
};
std::optional<RunningSum> MatchRunningSum(const Instruction& instruction);

// The opcode of a reducer that is one commutative operation on its two parameters.
std::optional<Opcode> MatchBinaryReducer(const Computation& reducer);

}  // namespace hilo

#endif  // HILO_IR_FUSION_H_
