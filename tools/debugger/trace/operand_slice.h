// The part of an operand from which one element of a result is computed, to show to a person.
#ifndef HILO_TOOLS_DEBUGGER_TRACE_OPERAND_SLICE_H_
#define HILO_TOOLS_DEBUGGER_TRACE_OPERAND_SLICE_H_

#include <cstdint>
#include <optional>

#include "ir/instruction.h"

namespace hilo::debug::trace {

SliceRanges OneElement(Int64Span index);

// What the element at `index` reads of an operand. All of it, if that depends on data or is no
// slice. Nothing, for an operand that would tell a reader nothing, such as the start of a sum.
std::optional<SliceRanges> OperandSliceRead(const Instruction& instruction, int64_t operand,
                                            Int64Span index);

}  // namespace hilo::debug::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_OPERAND_SLICE_H_
