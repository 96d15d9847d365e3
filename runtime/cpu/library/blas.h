// The routines of OpenBLAS from which the blocked algorithms are made, on blocks of matrices.
#ifndef HILO_RUNTIME_CPU_LIBRARY_BLAS_H_
#define HILO_RUNTIME_CPU_LIBRARY_BLAS_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "absl/status/statusor.h"
#include "ir/element_type.h"
#include "runtime/cpu/library/openblas.h"

namespace hilo {

// Some consecutive rows or columns.
struct IndexRange {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// A view of a column-major matrix.
struct MatrixView {
  std::byte* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t stride = 1;  // From one column to the next, in elements.
  int64_t element_bytes = 0;

  std::byte* at(int64_t row, int64_t column) const {
    return data + (column * stride + row) * element_bytes;
  }
  MatrixView Block(IndexRange r, IndexRange c) const {
    return {at(r.begin, c.begin), r.size(), c.size(), stride, element_bytes};
  }
  MatrixView Rows(IndexRange r) const { return Block(r, {0, columns}); }
  MatrixView Columns(IndexRange c) const { return Block({0, rows}, c); }
  MatrixView RowsFrom(int64_t row) const { return Rows({row, rows}); }
};

// How a triangular matrix takes part, in the letters of BLAS.
struct TriangleUse {
  char side = 'L';       // L or R: it multiplies from the left or from the right.
  char triangle = 'L';   // L or U: it is lower or upper.
  char transpose = 'N';  // N, T or C: as it is, transposed, or transposed and conjugated.
  char diagonal = 'N';   // N or U: as stored, or ones.
};

// The routines for one element type. Each runs on the thread that calls it.
class Blas {
 public:
  static absl::StatusOr<const Blas*> For(ElementType type);

  // c = alpha op(a) op(b) + beta c, where each op is a letter as in TriangleUse::transpose.
  void Multiply(double alpha, char op_a, MatrixView a, char op_b, MatrixView b, double beta,
                MatrixView c) const;
  // c -= a a^H in the lower triangle ('L'), or c -= a^H a in the upper one ('U').
  void SubtractSquare(char triangle, MatrixView a, MatrixView c) const;
  // These overwrite b with its product with a, or with the inverse of a.
  void MultiplyByTriangle(TriangleUse use, MatrixView a, MatrixView b) const;
  void SolveTriangle(TriangleUse use, MatrixView a, MatrixView b) const;
  // Whether SolveTriangle calls trsv, which unlike trsm does not first copy the triangle.
  bool IsOneSystem(TriangleUse use, MatrixView b) const;

  // The two factorizations return LAPACK's `info`. Pivots count from 1.
  int32_t Cholesky(char triangle, MatrixView a) const;
  int32_t Lu(MatrixView a, int32_t* pivots) const;
  // Exchanges each row i of `rows` in turn with row pivots[i].
  void SwapRows(MatrixView a, IndexRange rows, const int32_t* pivots) const;

  // Leaves R above the Householder reflectors. `scratch` has room for one row.
  void UnblockedQr(MatrixView a, std::byte* taus, std::byte* scratch) const;
  // Finds the upper triangle t for which the product of the reflectors in v is I - v t v^H.
  void JoinReflectors(MatrixView v, const std::byte* taus, MatrixView t) const;

  // Copies `from` into `to`: all of it ('A'), or its upper ('U') or lower ('L') triangle.
  void Copy(char part, MatrixView from, MatrixView to) const;
  // Sets the diagonal, and zeros around it: everywhere ('A'), above ('U') or below ('L').
  void SetDiagonal(char part, double diagonal, MatrixView a) const;

 private:
  static absl::StatusOr<Blas> Load(ElementType type);

  void Call(void* routine, std::initializer_list<FortranArgument> arguments) const {
    library_->Call(routine, arguments);
  }

  const OpenBlas* library_ = nullptr;
  ElementType type_ = ElementType::kF32;
  void *gemm_, *herk_, *trmm_, *trsm_, *trsv_;
  void *potrf_, *getrf_, *laswp_, *geqr2_, *larft_, *lacpy_, *laset_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_LIBRARY_BLAS_H_
