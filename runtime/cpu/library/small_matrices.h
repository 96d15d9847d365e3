// trsm, potrf and getrf for real matrices so small that a call to OpenBLAS would cost more than the
// arithmetic. Such a call also takes a lock that all threads share.
#ifndef HILO_RUNTIME_CPU_LIBRARY_SMALL_MATRICES_H_
#define HILO_RUNTIME_CPU_LIBRARY_SMALL_MATRICES_H_

#include <cstdint>

#include "ir/element_type.h"
#include "runtime/cpu/library/blas.h"

namespace hilo {

// Whether the functions below are for a matrix of that type and size.
bool IsSmallMatrix(ElementType type, int64_t rows, int64_t columns);

void SmallTriangularSolve(TriangleUse use, MatrixView a, MatrixView b);
// The factorizations return LAPACK's `info`. SmallCholesky works on the lower triangle.
int32_t SmallCholesky(MatrixView a);
int32_t SmallLu(MatrixView a, int32_t* pivots);

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_LIBRARY_SMALL_MATRICES_H_
