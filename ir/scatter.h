// Which updates of a scatter can meet in one place.
#ifndef HILO_IR_SCATTER_H_
#define HILO_IR_SCATTER_H_

#include <cstdint>

#include "ir/instruction.h"

namespace hilo {

// The dimensions of the operand along which those in update_window_dims lie.
Int64s WindowOperandDimensions(const Instruction& scatter);

// For each dimension of the updates, the dimension of the operand that has the same coordinate
// whatever the indices are, or -1. Those are the batching dimensions, and those of the window that
// no index moves. Two updates that differ in one never meet.
Int64s FixedOperandDimensions(const Instruction& scatter);

// At most one for each index vector of a batch.
int64_t MostUpdatesOfAPlace(const Instruction& scatter);

}  // namespace hilo

#endif  // HILO_IR_SCATTER_H_
