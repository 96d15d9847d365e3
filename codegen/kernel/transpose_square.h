// The transpose of a square of elements that lies in registers.
#ifndef HILO_CODEGEN_KERNEL_TRANSPOSE_SQUARE_H_
#define HILO_CODEGEN_KERNEL_TRANSPOSE_SQUARE_H_

#include "codegen/kernel/kernel_builder.h"

namespace hilo {

// `rows` are as many vectors as each has lanes, which is a power of two.
Values TransposeSquare(Values rows);

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_TRANSPOSE_SQUARE_H_
