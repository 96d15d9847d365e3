// Solves and factorizations of one large matrix on several threads. Each cuts the matrix into
// blocks by its shape alone, and gives each block to OpenBLAS on one thread. So the bits are the
// same for any team. The results have the form that LAPACK's routines give.
#ifndef HILO_RUNTIME_CPU_LIBRARY_BLOCKED_ALGORITHMS_H_
#define HILO_RUNTIME_CPU_LIBRARY_BLOCKED_ALGORITHMS_H_

#include <cstddef>
#include <cstdint>

#include "runtime/cpu/library/blas.h"
#include "runtime/cpu/library/task_team.h"

namespace hilo {

// Does what trsm does.
void BlockedTriangularSolve(const Blas& blas, const TaskTeam& team, TriangleUse use, MatrixView a,
                            MatrixView b);
// These do what potrf and getrf do. They return `info`.
int32_t BlockedCholesky(const Blas& blas, const TaskTeam& team, char triangle, MatrixView a);
int32_t BlockedLu(const Blas& blas, const TaskTeam& team, MatrixView a, int32_t* pivots);

// A matrix Q that is the product of Householder reflectors. Each panel of them is kept in the form
// I - v t v^H, so that applying it takes three matrix products.
class BlockReflectors {
 public:
  // `count` reflectors of `length` elements, to be applied to at most `columns` columns.
  struct Sizes {
    int64_t length = 0;
    int64_t count = 0;
    int64_t columns = 0;

    int64_t ScratchElements() const;
  };

  BlockReflectors(const Blas& blas, const TaskTeam& team, Sizes sizes, MatrixView scratch);

  // Factor sets Q by factoring `a`, as geqrf does. Read sets Q from what geqrf has given.
  void Factor(MatrixView a, std::byte* taus);
  void Read(MatrixView a, const std::byte* taus);

  // c = Q c
  void Apply(MatrixView c) const;
  // Sets `q` to the first columns of Q, as orgqr does.
  void Form(MatrixView q) const;

 private:
  MatrixView Vectors(IndexRange panel) const;
  MatrixView Triangle(IndexRange panel) const;
  void ReadPanel(IndexRange panel, MatrixView a, const std::byte* taus);
  void ApplyPanel(IndexRange panel, char transpose, MatrixView c, IndexRange columns) const;

  const Blas& blas_;
  const TaskTeam& team_;
  int64_t panel_width_;
  MatrixView vectors_;    // The v of all panels side by side, with their ones and zeros.
  MatrixView triangles_;  // Their t, side by side.
  MatrixView products_;   // Room for v^H c.
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_LIBRARY_BLOCKED_ALGORITHMS_H_
