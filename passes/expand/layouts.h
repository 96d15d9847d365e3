// Makes every array row-major, which is all that the rest of the compiler knows.
#ifndef HILO_PASSES_EXPAND_LAYOUTS_H_
#define HILO_PASSES_EXPAND_LAYOUTS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Layouts change the meaning of two things only, so these are spelled out first: a bitcast becomes
// the moves of ir/bitcast.h, and a custom call gets its operands and gives its results transposed
// into the order that its layouts ask for. Then every shape loses its layout, and every instruction
// its sharding.
//
// So an f32[8,3,5]{1,2,0} operand, a batch of column-major matrices, arrives as f32[8,5,3]. The
// calls of ir/builtin_calls.h are defined on logical arrays, and stay as they are.
absl::StatusOr<bool> DropLayouts(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_LAYOUTS_H_
