// Which solves and factorizations are small enough to be one kernel, in which a lane of a vector or
// a thread of a GPU works on a whole matrix.
#ifndef HILO_IR_SMALL_MATRICES_H_
#define HILO_IR_SMALL_MATRICES_H_

#include <cstdint>

#include "ir/instruction.h"

namespace hilo {

// Whether an array holds matrices of at most 32 by 32 elements, or as many in another shape.
bool HoldsSmallMatrices(const Shape& shape);

// Whether it is a cholesky, a triangular-solve, or one of the builtin calls Lu, Qr and
// HouseholderProduct, with shapes that fit.
bool IsSolveOrFactorization(const Instruction& instruction);

// Whether it is one of those, and its first operand holds small matrices of f32, f64, c64 or c128.
bool IsSmallMatrixOperation(const Instruction& instruction);

}  // namespace hilo

#endif  // HILO_IR_SMALL_MATRICES_H_
