// Factorizations and solves as loops with one trip for each column. A trip is a few vector
// operations on all matrices of the batch at once. ir/builtin_calls.h defines the custom calls.
#ifndef HILO_PASSES_EXPAND_LINEAR_ALGEBRA_H_
#define HILO_PASSES_EXPAND_LINEAR_ALGEBRA_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

absl::StatusOr<bool> ExpandCholesky(Module& module);
absl::StatusOr<bool> ExpandTriangularSolve(Module& module);
// Qr and ProductOfElementaryHouseholderReflectors.
absl::StatusOr<bool> ExpandQr(Module& module);
absl::StatusOr<bool> ExpandLu(Module& module);
// The four above, for all but the operations of ir/small_matrices.h, which have a kernel. One that
// lacks only a type of that kernel is converted to it. Cholesky and triangular-solve go by blocks.
absl::StatusOr<bool> ExpandLargeMatrixOperations(Module& module);
// By Jacobi rotations of n / 2 disjoint pairs at a time.
absl::StatusOr<bool> ExpandEigh(Module& module);
// tridiagonal_solve_perturbed_ffi
absl::StatusOr<bool> ExpandTridiagonalSolve(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_LINEAR_ALGEBRA_H_
