// What each custom call lapack_*_ffi does. The table in lapack.cc gives each routine its function.
#ifndef HILO_RUNTIME_CPU_LIBRARY_LAPACK_ROUTINES_H_
#define HILO_RUNTIME_CPU_LIBRARY_LAPACK_ROUTINES_H_

#include <cstdint>

#include "absl/status/status.h"
#include "runtime/cpu/library/lapack_call.h"

namespace hilo::lapack {

// Below this order a factorization is one call to LAPACK, since blocked_algorithms.h would have
// fewer than two panels to overlap. It was not measured.
inline constexpr int64_t kSmallestBlockedOrder = 64;
// What LAPACK's ilaenv gives as the block size of the routines that size a workspace by it.
inline constexpr double kLapackBlockSize = 32;

// factorizations.cc
absl::Status TriangularSolve(LapackCall& c);
absl::Status TridiagonalSolve(LapackCall& c);
absl::Status Cholesky(LapackCall& c);
absl::Status Lu(LapackCall& c);
absl::Status Qr(LapackCall& c);
absl::Status PivotedQr(LapackCall& c);
absl::Status HouseholderProduct(LapackCall& c);
absl::Status ApplyHouseholder(LapackCall& c);
absl::Status Hessenberg(LapackCall& c);
absl::Status Tridiagonalize(LapackCall& c);

// eigenvalues.cc
absl::Status HermitianEigenvalues(LapackCall& c);
absl::Status DivideAndConquerSvd(LapackCall& c);
absl::Status QrIterationSvd(LapackCall& c);
absl::Status Schur(LapackCall& c);
absl::Status Eigenvalues(LapackCall& c);

// Scratch of the real type that only the complex form of a routine takes.
inline LapackCall::Argument RealScratchIfComplex(LapackCall& c, int64_t count) {
  if (!c.is_complex()) return {};
  c.RequireCountable(static_cast<double>(count));
  return c.Scratch({count}, c.real_type());
}

// The workspace of a routine that keeps a block of rows or columns of that length.
inline LapackCall::Argument BlockWorkspace(LapackCall& c, int64_t length) {
  return c.Workspace(kLapackBlockSize * static_cast<double>(length));
}

}  // namespace hilo::lapack

#endif  // HILO_RUNTIME_CPU_LIBRARY_LAPACK_ROUTINES_H_
