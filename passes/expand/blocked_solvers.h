// Cholesky and triangular solves of large matrices, as loops with one trip for each 32 columns. A
// trip is one matmul and the kernels for small matrices (ir/small_matrices.h).
#ifndef HILO_PASSES_EXPAND_BLOCKED_SOLVERS_H_
#define HILO_PASSES_EXPAND_BLOCKED_SOLVERS_H_

#include "passes/expand/matrix_builder.h"

namespace hilo {

// The lower factor of a[batch, n, n]. Its diagonal has a NaN if `a` is not positive definite.
Instruction* CholeskyByBlocks(MatrixBuilder& b, Instruction* a);

struct Triangle {
  bool is_lower = true;
  bool has_unit_diagonal = false;
};

// The x[batch, n, k] for which a x = rhs.
Instruction* SubstituteByBlocks(MatrixBuilder& b, Instruction* a, Instruction* rhs,
                                Triangle triangle);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_BLOCKED_SOLVERS_H_
