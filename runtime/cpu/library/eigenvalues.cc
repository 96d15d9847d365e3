// The LAPACK calls that iterate: eigenvalues, Schur forms and singular values.
#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <limits>
#include <span>
#include <type_traits>

#include "runtime/cpu/library/blocked_algorithms.h"
#include "runtime/cpu/library/lapack_routines.h"

namespace hilo::lapack {
namespace {

using Argument = LapackCall::Argument;
using BatchItem = LapackCall::BatchItem;
using Routine = LapackCall::Routine;

constexpr ElementType kS32 = ElementType::kS32;

// Calls `function` with a value of the C++ type of the components of `type`.
template <typename Function>
auto WithComponent(ElementType type, Function function) {
  return ComponentType(type) == ElementType::kF32 ? function(0.0f) : function(0.0);
}

LapackCall::Work IterationWork(LapackCall& c, bool uses_team = false) {
  constexpr double kTimesFactoring = 30;  // Not measured. It only decides how many threads help.
  return {kTimesFactoring * c.FactorizationWork().multiplications, uses_team};
}

// The largest magnitude of a real or imaginary part, or NaN if there is a NaN. `triangle` is 'L' or
// 'U' to look only at that triangle, and 'A' to look at all of the matrix.
double LargestPart(ElementType type, MatrixView a, char triangle) {
  return WithComponent(type, [&]<typename T>(T) -> double {
    // Without their signs, floats are ordered as their bits are, and NaNs come last.
    using Bits = std::conditional_t<sizeof(T) == sizeof(int32_t), int32_t, int64_t>;
    Bits largest = 0;
    for (int64_t j = 0; j < a.columns; ++j) {
      const std::span column(reinterpret_cast<const T*>(a.at(triangle == 'L' ? j : 0, j)),
                             reinterpret_cast<const T*>(a.at(triangle == 'U' ? j + 1 : a.rows, j)));
      for (const T x : column) largest = std::max(largest, std::bit_cast<Bits>(std::abs(x)));
    }
    return std::bit_cast<T>(largest);
  });
}

// These routines may hang or end the process on a NaN or an infinity. Such a matrix is skipped,
// with NaN in `outputs` and the `info` that gesdd itself gives.
void SkipNonFinite(const BatchItem& item, const Argument& info,
                   std::initializer_list<Argument> outputs) {
  for (const Argument& output : outputs) {
    if (output.kind != Argument::kArray) continue;
    std::fill_n(item.at(output), output.bytes, std::byte{0xff});
  }
  *item.as<int32_t>(info) = -4;
}

// LAPACK's drivers scale a matrix whose squares could overflow or vanish. Where we call their steps
// ourselves, we divide it by 2 to this power, and multiply the values by that afterwards.
int ScalingExponent(double largest) {
  const bool is_safe = largest == 0 || (largest > 0x1p-30 && largest < 0x1p30);
  return is_safe ? 0 : std::ilogb(largest);
}

void ScaleByPowerOfTwo(const BatchItem& item, const Argument& array, int exponent) {
  if (exponent == 0) return;
  WithComponent(array.type, [&]<typename T>(T) {
    for (T& x : std::span(item.as<T>(array), array.bytes / sizeof(T))) x = std::ldexp(x, exponent);
  });
}

// The steps of syevd for the vectors of a lower triangle, with the last one on several threads:
// a = Q T Q^H with T tridiagonal, T = Z values Z^T, and the vectors are Q Z.
absl::Status BlockedHermitianEigenvalues(LapackCall& c, const Argument& a, const Argument& values,
                                         const Argument& info) {
  const int64_t n = a.first.rows;
  const auto order = static_cast<double>(n);
  const Argument beside_diagonal = c.Scratch({n}, c.real_type());
  const Argument taus = c.Scratch({n});
  const Argument complex_workspace = c.is_complex() ? c.Workspace(1) : Argument();
  const Argument real_workspace =
      c.Workspace((c.is_complex() ? 2 : 1) * order * order + 4 * order, c.real_type());
  const Routine tridiagonalize =
      c.Prepare(c.is_complex() ? "hetrd" : "sytrd",
                {'L', n, a, n, values, beside_diagonal, taus, BlockWorkspace(c, n), info});
  const Routine diagonalize =
      c.Prepare("stedc", {'I', n, values, beside_diagonal, a, n, complex_workspace, real_workspace,
                          c.Workspace(5 * order, kS32), info});
  const BlockReflectors::Sizes sizes = {.length = n - 1, .count = n - 1, .columns = n};
  const Argument scratch = c.Scratch({sizes.ScratchElements()});
  const Blas* blas = c.LoadBlas();
  return c.ForEachMatrix(IterationWork(c, /*uses_team=*/true), [&](const BatchItem& item) {
    const double largest = LargestPart(c.type(), item[a], 'L');
    if (!std::isfinite(largest)) return SkipNonFinite(item, info, {a, values});
    const int exponent = ScalingExponent(largest);
    ScaleByPowerOfTwo(item, a, -exponent);
    tridiagonalize(item);
    BlockReflectors q(*blas, item.team, sizes, item[scratch]);
    q.Read(item[a].RowsFrom(1), item.at(taus));  // Q leaves the first row alone.
    diagonalize(item);
    q.Apply(item[a].RowsFrom(1));
    ScaleByPowerOfTwo(item, values, exponent);
  });
}

struct SvdArrays {
  char mode;  // A for all vectors, S for those of the singular values, and N for none.
  Argument a, values, u, vt, info;
};

SvdArrays CheckSvd(LapackCall& c) {
  const char mode = c.options().mode;
  const int64_t m = c.Rows(0);
  const int64_t n = c.Columns(0);
  const int64_t k = std::min(m, n);
  return {.mode = mode,
          .a = c.Overwritten(0, 0, {m, n}),
          .values = c.Result(1, {k}, c.real_type()),
          .u = mode == 'N' ? c.Unused(2) : c.Result(2, {m, mode == 'A' ? m : k}),
          .vt = mode == 'N' ? c.Unused(3) : c.Result(3, {mode == 'A' ? n : k, n}),
          .info = c.Info(4)};
}

// What the workspaces of an SVD grow with. LAPACK first makes an oblong matrix square, by QR, from
// a ratio of 1.6 to 1.9 on. Then the longer side counts only if all its vectors are wanted.
struct SvdSizes {
  explicit SvdSizes(const SvdArrays& svd)
      : shorter(static_cast<double>(std::min(svd.a.first.rows, svd.a.first.columns))),
        longer(static_cast<double>(std::max(svd.a.first.rows, svd.a.first.columns))),
        square(svd.mode == 'N' ? 0 : shorter * shorter),
        blocks((kLapackBlockSize + 3) *
               (shorter + (svd.mode == 'A' ? longer : std::min(longer, 2 * shorter)))) {}

  double shorter;
  double longer;
  double square;  // One matrix of vectors.
  double blocks;  // For the reduction to a band.
};

Routine PrepareDivideAndConquer(LapackCall& c, const SvdArrays& svd) {
  const SvdSizes sizes(svd);
  const double k = sizes.shorter;
  const double r_factor = sizes.longer >= 1.8 * k ? sizes.square : 0;
  const double real_vectors = 3 * sizes.square + 7 * k;
  const Argument workspace = c.Workspace(
      r_factor + (c.is_complex() ? sizes.blocks : std::max(sizes.blocks, real_vectors)));
  // The complex form also has the real vectors of the band, and room to multiply by them.
  const double product = svd.mode == 'N' ? 0 : 2 * k * (sizes.longer < 2 * k ? sizes.longer : k);
  const auto real_scratch = static_cast<int64_t>(std::min(real_vectors + product, 0x1p62));
  const MatrixView& a = svd.a.first;
  return c.Prepare({svd.mode, a.rows, a.columns, svd.a, a.stride, svd.values, svd.u,
                    svd.u.first.stride, svd.vt, svd.vt.first.stride, workspace,
                    RealScratchIfComplex(c, real_scratch),
                    c.Scratch({8 * std::min(a.rows, a.columns)}, kS32), svd.info});
}

absl::Status RunSvd(LapackCall& c, const SvdArrays& svd, const Routine& routine) {
  return c.ForEachMatrix(IterationWork(c), [&](const BatchItem& item) {
    if (std::isfinite(LargestPart(c.type(), item[svd.a], 'A'))) return routine(item);
    SkipNonFinite(item, svd.info, {svd.values, svd.u, svd.vt});
  });
}

// The steps of gesdd for a tall matrix, with the first and the last on several threads: a = Q R,
// R = U values V^H, and the left vectors are Q U.
absl::Status BlockedTallSvd(LapackCall& c, const SvdArrays& svd) {
  const int64_t m = svd.a.first.rows;
  const int64_t n = svd.a.first.columns;
  SvdArrays of_r = svd;  // Its U is the top left corner of ours.
  of_r.a = c.Scratch({n, n});
  const Routine decompose_r = PrepareDivideAndConquer(c, of_r);
  const BlockReflectors::Sizes sizes = {
      .length = m, .count = n, .columns = svd.mode == 'A' ? m : n};
  const Argument scratch = c.Scratch({sizes.ScratchElements()});
  const Argument taus = c.Scratch({n});
  const Blas* blas = c.LoadBlas();
  return c.ForEachMatrix(IterationWork(c, /*uses_team=*/true), [&](const BatchItem& item) {
    const double largest = LargestPart(c.type(), item[svd.a], 'A');
    if (!std::isfinite(largest)) return SkipNonFinite(item, svd.info, {svd.values, svd.u, svd.vt});
    const int exponent = ScalingExponent(largest);
    ScaleByPowerOfTwo(item, svd.a, -exponent);
    BlockReflectors q(*blas, item.team, sizes, item[scratch]);
    q.Factor(item[svd.a], item.at(taus));
    blas->SetDiagonal('L', 0, item[of_r.a]);
    blas->Copy('U', item[svd.a], item[of_r.a]);
    if (svd.mode != 'N') blas->SetDiagonal('A', 1, item[svd.u]);
    decompose_r(item);
    if (svd.mode != 'N') q.Apply(item[svd.u]);
    ScaleByPowerOfTwo(item, svd.values, exponent);
  });
}

// A real matrix has its complex eigenvectors in conjugate pairs, which LAPACK gives as two columns:
// the real part, and the imaginary part of the first.
template <typename T>
void UnpackEigenvectors(int64_t n, const T* imaginary_values, const T* packed,
                        std::complex<T>* out) {
  for (int64_t j = 0; j < n; ++j) {
    const bool is_pair = imaginary_values[j] != 0 && j + 1 < n;
    for (int64_t i = j * n; i < (j + 1) * n; ++i) {
      out[i] = {packed[i], is_pair ? packed[i + n] : 0};
      if (is_pair) out[i + n] = conj(out[i]);
    }
    j += is_pair;
  }
}

// The QR iteration and the search for vectors keep at most this many numbers for each row.
constexpr double kIterationWorkspacePerRow = 256;

}  // namespace

absl::Status HermitianEigenvalues(LapackCall& c) {
  const int64_t n = c.Rows(0);
  const char mode = c.options().mode;
  const char triangle = c.options().uplo;
  const Argument a = c.Overwritten(0, 0, {n, n});
  const Argument values = c.Result(1, {n}, c.real_type());
  const Argument info = c.Info(2);
  if (mode == 'V' && triangle == 'L' && n >= kSmallestBlockedOrder) {
    return BlockedHermitianEigenvalues(c, a, values, info);
  }
  const auto order = static_cast<double>(n);
  const double longest = mode == 'V' ? (2 * order + 6) * order : (kLapackBlockSize + 2) * order;
  const Routine syevd =
      c.Prepare({mode, triangle, n, a, Stride(n), values, c.Workspace(longest),
                 c.is_complex() ? c.Workspace(longest, c.real_type()) : Argument(),
                 c.Workspace(5 * order, kS32), info});
  return c.ForEachMatrix(IterationWork(c), [&](const BatchItem& item) {
    if (std::isfinite(LargestPart(c.type(), item[a], triangle))) return syevd(item);
    SkipNonFinite(item, info, {a, values});
  });
}

absl::Status DivideAndConquerSvd(LapackCall& c) {
  const SvdArrays svd = CheckSvd(c);
  const MatrixView& a = svd.a.first;
  const bool is_tall = 6 * a.rows >= 11 * a.columns;  // From where gesdd itself starts with QR.
  if (is_tall && a.columns >= kSmallestBlockedOrder) return BlockedTallSvd(c, svd);
  return RunSvd(c, svd, PrepareDivideAndConquer(c, svd));
}

absl::Status QrIterationSvd(LapackCall& c) {
  const SvdArrays svd = CheckSvd(c);
  const SvdSizes sizes(svd);
  const MatrixView& a = svd.a.first;
  return RunSvd(c, svd,
                c.Prepare({svd.mode, svd.mode, a.rows, a.columns, svd.a, a.stride, svd.values,
                           svd.u, svd.u.first.stride, svd.vt, svd.vt.first.stride,
                           c.Workspace(sizes.square + sizes.blocks),
                           RealScratchIfComplex(c, 5 * std::min(a.rows, a.columns)), svd.info}));
}

absl::Status Schur(LapackCall& c) {
  const int64_t n = c.Rows(0);
  const int info_index = c.is_complex() ? 4 : 5;
  const char mode = c.options().mode;
  const Argument a = c.Overwritten(0, 0, {n, n});
  const Argument vectors = mode == 'V' ? c.Result(1, {n, n}) : c.Unused(1);
  const Argument values = c.Result(2, {n});
  const Argument imaginary = c.is_complex() ? Argument() : c.Result(3, {n});
  const Argument selected = c.Info(info_index - 1);
  const Argument info = c.Info(info_index);
  const Argument unread = c.Scratch({n}, kS32);  // Only sorting needs a predicate and its results.
  const Routine gees = c.Prepare({mode, c.options().sort, unread, n, a, Stride(n), selected, values,
                                  imaginary, vectors, Stride(n),
                                  c.Workspace(kIterationWorkspacePerRow * static_cast<double>(n)),
                                  RealScratchIfComplex(c, n), unread, info});
  return c.ForEachMatrix(IterationWork(c), [&](const BatchItem& item) {
    if (std::isfinite(LargestPart(c.type(), item[a], 'A'))) return gees(item);
    SkipNonFinite(item, info, {a, vectors, values, imaginary, selected});
  });
}

absl::Status Eigenvalues(LapackCall& c) {
  struct Side {
    char job;
    Argument result;
    bool is_packed;
    Argument written;  // By the routine.
  };
  const int64_t n = c.Rows(0);
  const int first_side = c.is_complex() ? 1 : 2;
  const auto side = [&](char job, int index) {
    const Argument result =
        job == 'V' ? c.Result(index, {n, n}, ComplexType(c.real_type())) : c.Unused(index);
    const bool is_packed = job == 'V' && !c.is_complex();
    return Side{job, result, is_packed, is_packed ? c.Scratch({n, n}) : result};
  };
  const Side left = side(c.options().compute_left, first_side);
  const Side right = side(c.options().compute_right, first_side + 1);
  const Argument a = c.Operand(0, {n, n});
  const Argument copy = c.Scratch({n, n});
  const Argument values = c.Result(0, {n});
  const Argument imaginary = c.is_complex() ? Argument() : c.Result(1, {n});
  const Argument info = c.Info(first_side + 2);
  const Routine geev = c.Prepare({left.job, right.job, n, copy, Stride(n), values, imaginary,
                                  left.written, Stride(n), right.written, Stride(n),
                                  c.Workspace(kIterationWorkspacePerRow * static_cast<double>(n)),
                                  RealScratchIfComplex(c, 2 * n), info});
  return c.ForEachMatrix(IterationWork(c), [&](const BatchItem& item) {
    if (!std::isfinite(LargestPart(c.type(), item[a], 'A'))) {
      return SkipNonFinite(item, info, {values, imaginary, left.result, right.result});
    }
    std::copy_n(item.at(a), a.bytes, item.at(copy));
    geev(item);
    for (const Side* s : {&left, &right}) {
      if (!s->is_packed) continue;
      WithComponent(c.type(), [&]<typename T>(T) {
        UnpackEigenvectors(n, item.as<T>(imaginary), item.as<T>(s->written),
                           item.as<std::complex<T>>(s->result));
      });
    }
  });
}

}  // namespace hilo::lapack
