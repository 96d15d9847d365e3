// A scatter that may add many floats to one place, by blocks.
//
// Each place has a tally of its updates. When it has taken kLongestChain of them, its sum moves to
// a list and the place starts again from zero. The list is then scattered in the same way, and so
// on until no block fills up. With 3 for that number, and the updates 1 to 8 all for one place:
//
//   the updates   the place holds 7 + 8, and the list [operand + 1 + 2 + 3, 4 + 5 + 6]
//   the list      the place holds (7 + 8) + (operand + 1 + 2 + 3) + (4 + 5 + 6)
#ifndef HILO_CODEGEN_CPU_SCATTER_SUM_H_
#define HILO_CODEGEN_CPU_SCATTER_SUM_H_

#include <optional>

#include "codegen/fusion_code.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

// Emits nothing for any other scatter.
std::optional<FusionCode> TryEmitScatterSum(ElementalEmitter& emitter, const Instruction& scatter);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_SCATTER_SUM_H_
