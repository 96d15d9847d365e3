#include "runtime/cpu/library/small_matrices.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace hilo {
namespace {

// From about this order on, OpenBLAS's vectors make up for the cost of calling it. The exact
// order was not measured.
constexpr int64_t kLargestSmallOrder = 8;

template <typename T>
struct Strided {
  explicit Strided(MatrixView view)
      : data(reinterpret_cast<T*>(view.data)),
        rows(view.rows),
        columns(view.columns),
        column_stride(view.stride) {}

  T& operator()(int64_t i, int64_t j) const { return data[i * row_stride + j * column_stride]; }
  void Transpose() {
    std::swap(rows, columns);
    std::swap(row_stride, column_stride);
  }

  T* data;
  int64_t rows;
  int64_t columns;
  int64_t row_stride = 1;
  int64_t column_stride;
};

template <typename T>
void Substitute(TriangleUse use, Strided<T> a, Strided<T> x) {
  // x a = b is a^T x^T = b^T.
  const bool is_transposed = (use.transpose != 'N') == (use.side == 'L');
  if (is_transposed) a.Transpose();
  if (use.side == 'R') x.Transpose();
  const bool is_lower = (use.triangle == 'L') != is_transposed;
  for (int64_t step = 0; step < a.rows; ++step) {
    const int64_t i = is_lower ? step : a.rows - 1 - step;
    const int64_t first_known = is_lower ? 0 : i + 1;
    for (int64_t j = 0; j < x.columns; ++j) {
      T rest = x(i, j);
      for (int64_t k = first_known; k < first_known + step; ++k) rest -= a(i, k) * x(k, j);
      x(i, j) = use.diagonal == 'U' ? rest : rest / a(i, i);
    }
  }
}

template <typename T>
int32_t Cholesky(Strided<T> a) {
  for (int32_t j = 0; j < a.rows; ++j) {
    for (int64_t i = j; i < a.rows; ++i) {
      T rest = a(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= a(i, k) * a(j, k);
      if (i == j && rest <= 0) return j + 1;
      a(i, j) = i == j ? std::sqrt(rest) : rest / a(j, j);
    }
  }
  return 0;
}

template <typename T>
int32_t Lu(Strided<T> a, int32_t* pivots) {
  int32_t info = 0;
  for (int32_t j = 0; j < std::min(a.rows, a.columns); ++j) {
    int32_t pivot = j;
    for (int32_t i = j + 1; i < a.rows; ++i) {
      if (std::abs(a(i, j)) > std::abs(a(pivot, j))) pivot = i;
    }
    pivots[j] = pivot + 1;
    for (int64_t k = 0; k < a.columns; ++k) std::swap(a(j, k), a(pivot, k));
    if (a(j, j) == 0 && info == 0) info = j + 1;
    for (int64_t i = j + 1; i < a.rows; ++i) {
      if (a(j, j) != 0) a(i, j) /= a(j, j);
      for (int64_t k = j + 1; k < a.columns; ++k) a(i, k) -= a(i, j) * a(j, k);
    }
  }
  return info;
}

bool IsSingle(MatrixView a) { return a.element_bytes == sizeof(float); }

}  // namespace

bool IsSmallMatrix(ElementType type, int64_t rows, int64_t columns) {
  return !IsComplex(type) && std::max(rows, columns) <= kLargestSmallOrder;
}

void SmallTriangularSolve(TriangleUse use, MatrixView a, MatrixView b) {
  if (IsSingle(a)) return Substitute(use, Strided<float>(a), Strided<float>(b));
  Substitute(use, Strided<double>(a), Strided<double>(b));
}

int32_t SmallCholesky(MatrixView a) {
  return IsSingle(a) ? Cholesky(Strided<float>(a)) : Cholesky(Strided<double>(a));
}

int32_t SmallLu(MatrixView a, int32_t* pivots) {
  return IsSingle(a) ? Lu(Strided<float>(a), pivots) : Lu(Strided<double>(a), pivots);
}

}  // namespace hilo
