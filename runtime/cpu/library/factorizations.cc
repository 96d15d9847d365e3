// The LAPACK calls that solve or factor in a known number of steps. The common ones choose by the
// shape between plain loops, one call to LAPACK, and a blocked algorithm on several threads.
#include <algorithm>

#include "runtime/cpu/library/blocked_algorithms.h"
#include "runtime/cpu/library/lapack_routines.h"
#include "runtime/cpu/library/small_matrices.h"

namespace hilo::lapack {
namespace {

using Argument = LapackCall::Argument;
using BatchItem = LapackCall::BatchItem;

constexpr ElementType kS32 = ElementType::kS32;

int64_t OneFewer(int64_t n) { return std::max<int64_t>(n - 1, 0); }

}  // namespace

absl::Status TriangularSolve(LapackCall& c) {
  const LapackOptions& options = c.options();
  const TriangleUse use = {options.side, options.uplo, options.trans_x, options.diag};
  const int64_t m = c.Rows(1);
  const int64_t n = c.Columns(1);
  const int64_t order = use.side == 'L' ? m : n;
  const Argument a = c.Operand(0, {order, order});
  const Argument b = c.Overwritten(1, 0, {m, n});
  const double multiplications = static_cast<double>(m * n) * static_cast<double>(order);
  if (IsSmallMatrix(c.type(), m, n)) {
    return c.ForEachMatrix({multiplications}, [&](const BatchItem& item) {
      SmallTriangularSolve(use, item[a], item[b]);
    });
  }
  const Blas* blas = c.LoadBlas();
  return c.ForEachMatrix({multiplications, /*uses_team=*/true}, [&](const BatchItem& item) {
    BlockedTriangularSolve(*blas, item.team, use, item[a], item[b]);
  });
}

absl::Status TridiagonalSolve(LapackCall& c) {
  const int64_t n = c.Length(0);
  const int64_t columns = c.Columns(3);
  Argument below = c.Overwritten(0, 0, {n});
  if (below.bytes > 0) below.first = below.first.RowsFrom(1);  // The first row has no such entry.
  const LapackCall::Routine gtsv =
      c.Prepare({n, columns, below, c.Overwritten(1, 1, {n}), c.Overwritten(2, 2, {n}),
                 c.Overwritten(3, 3, {n, columns}), Stride(n), c.Info(4)});
  // Each row waits for a division, which takes as long as many multiplications in vectors. The
  // ratio was not measured. It only decides how many threads help.
  constexpr double kMultiplicationsPerDivision = 100;
  return c.ForEachMatrix({kMultiplicationsPerDivision * static_cast<double>(n * columns)}, gtsv);
}

absl::Status Cholesky(LapackCall& c) {
  const int64_t n = c.Rows(0);
  const char triangle = c.options().uplo;
  const Argument a = c.Overwritten(0, 0, {n, n});
  const Argument info = c.Info(1);
  if (triangle == 'L' && IsSmallMatrix(c.type(), n, n)) {
    return c.ForEachMatrix(c.FactorizationWork(), [&](const BatchItem& item) {
      *item.as<int32_t>(info) = SmallCholesky(item[a]);
    });
  }
  if (n < kSmallestBlockedOrder) return c.Run({triangle, n, a, Stride(n), info});
  const Blas* blas = c.LoadBlas();
  return c.ForEachMatrix(c.FactorizationWork(/*uses_team=*/true), [&](const BatchItem& item) {
    *item.as<int32_t>(info) = BlockedCholesky(*blas, item.team, triangle, item[a]);
  });
}

absl::Status Lu(LapackCall& c) {
  const int64_t m = c.Rows(0);
  const int64_t n = c.Columns(0);
  const Argument a = c.Overwritten(0, 0, {m, n});
  const Argument pivots = c.Result(1, {std::min(m, n)}, kS32);
  const Argument info = c.Info(2);
  if (IsSmallMatrix(c.type(), m, n)) {
    return c.ForEachMatrix(c.FactorizationWork(), [&](const BatchItem& item) {
      *item.as<int32_t>(info) = SmallLu(item[a], item.as<int32_t>(pivots));
    });
  }
  if (std::min(m, n) < kSmallestBlockedOrder) return c.Run({m, n, a, Stride(m), pivots, info});
  const Blas* blas = c.LoadBlas();
  return c.ForEachMatrix(c.FactorizationWork(/*uses_team=*/true), [&](const BatchItem& item) {
    *item.as<int32_t>(info) = BlockedLu(*blas, item.team, item[a], item.as<int32_t>(pivots));
  });
}

absl::Status Qr(LapackCall& c) {
  const int64_t m = c.Rows(0);
  const int64_t n = c.Columns(0);
  const int64_t k = std::min(m, n);
  const Argument a = c.Overwritten(0, 0, {m, n});
  const Argument taus = c.Result(1, {k});
  if (k < kSmallestBlockedOrder) {
    return c.Run({m, n, a, Stride(m), taus, BlockWorkspace(c, n), c.Scratch({}, kS32)});
  }
  const BlockReflectors::Sizes sizes = {.length = m, .count = k, .columns = n};
  const Argument scratch = c.Scratch({sizes.ScratchElements()});
  const Blas* blas = c.LoadBlas();
  return c.ForEachMatrix(c.FactorizationWork(/*uses_team=*/true), [&](const BatchItem& item) {
    BlockReflectors(*blas, item.team, sizes, item[scratch]).Factor(item[a], item.at(taus));
  });
}

absl::Status PivotedQr(LapackCall& c) {
  const int64_t m = c.Rows(0);
  const int64_t n = c.Columns(0);
  // Beside a block, the real form keeps two norms for each column.
  const Argument workspace = c.Workspace((kLapackBlockSize + 2) * static_cast<double>(n + 1));
  return c.Run({m, n, c.Overwritten(0, 0, {m, n}), Stride(m), c.Overwritten(1, 1, {n}, kS32),
                c.Result(2, {std::min(m, n)}), workspace, RealScratchIfComplex(c, 2 * n),
                c.Scratch({}, kS32)});
}

absl::Status HouseholderProduct(LapackCall& c) {
  const int64_t m = c.Rows(0);
  const int64_t n = c.Columns(0);
  const int64_t k = c.Length(1);
  c.Require(k <= n && n <= m,
            "needs no more reflectors than columns, and no more columns than rows");
  const Argument a = c.Overwritten(0, 0, {m, n});
  const Argument taus = c.Operand(1, {k});
  if (n < kSmallestBlockedOrder) {
    return c.Run({m, n, k, a, Stride(m), taus, BlockWorkspace(c, n), c.Scratch({}, kS32)});
  }
  const BlockReflectors::Sizes sizes = {.length = m, .count = k, .columns = n};
  const Argument scratch = c.Scratch({sizes.ScratchElements()});
  const Blas* blas = c.LoadBlas();
  return c.ForEachMatrix(c.FactorizationWork(/*uses_team=*/true), [&](const BatchItem& item) {
    BlockReflectors q(*blas, item.team, sizes, item[scratch]);
    q.Read(item[a], item.at(taus));
    q.Form(item[a]);
  });
}

absl::Status ApplyHouseholder(LapackCall& c) {
  const bool left = c.options().left != 0;
  const char transpose = c.options().transpose == 0 ? 'N' : c.is_complex() ? 'C' : 'T';
  const int64_t m = c.Rows(2);
  const int64_t n = c.Columns(2);
  const int64_t order = left ? m : n;
  const int64_t k = c.Length(1);
  c.Require(k <= order && k <= c.Columns(0), "has more reflectors than its matrix can hold");
  const Argument reflectors = c.Operand(0, {order, c.Columns(0)});
  const Argument copy = c.Scratch({order, c.Columns(0)});  // The routine writes to it for a while.
  const LapackCall::Routine ormqr =
      c.Prepare({left ? 'L' : 'R', transpose, m, n, k, copy, Stride(order), c.Operand(1, {k}),
                 c.Overwritten(2, 0, {m, n}), Stride(m), BlockWorkspace(c, left ? n : m),
                 c.Scratch({}, kS32)});
  const double multiplications = static_cast<double>(m * n) * static_cast<double>(k);
  return c.ForEachMatrix({multiplications}, [&](const BatchItem& item) {
    std::copy_n(item.at(reflectors), reflectors.bytes, item.at(copy));
    ormqr(item);
  });
}

absl::Status Hessenberg(LapackCall& c) {
  const int64_t n = c.Rows(0);
  const int64_t low = c.options().low;
  const int64_t high = c.options().high;
  c.Require(1 <= low && low <= Stride(n) && std::min(low, n) <= high && high <= n,
            "needs 1 <= low <= high <= the number of rows");
  return c.Run({n, low, high, c.Overwritten(0, 0, {n, n}), Stride(n), c.Result(1, {OneFewer(n)}),
                BlockWorkspace(c, n), c.Info(2)});
}

absl::Status Tridiagonalize(LapackCall& c) {
  const int64_t n = c.Rows(0);
  return c.Run({c.options().uplo, n, c.Overwritten(0, 0, {n, n}), Stride(n),
                c.Result(1, {n}, c.real_type()), c.Result(2, {OneFewer(n)}, c.real_type()),
                c.Result(3, {OneFewer(n)}), BlockWorkspace(c, n), c.Info(4)});
}

}  // namespace hilo::lapack
