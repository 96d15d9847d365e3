// Factorizations and solves by their textbook algorithms, one matrix of a batch at a time. All are
// computed in complex<double>, of which real matrices are a special case.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "absl/functional/function_ref.h"
#include "ir/builtin_calls.h"
#include "ir/interpreter/formulas.h"
#include "ir/interpreter/operations.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// A view of one matrix. A vector has one row.
struct Matrix {
  Complex* data;
  int64_t rows, columns, row_stride, column_stride;

  Complex& operator()(int64_t i, int64_t j) const {
    return data[i * row_stride + j * column_stride];
  }
  Complex& operator[](int64_t j) const { return (*this)(0, j); }
  Matrix Transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};
using Matrices = std::span<const Matrix>;

// These treat real numbers as real. As complex ones, an infinity times the zero imaginary part
// would give NaN.
Complex Multiplied(Complex x, Complex y) {
  return x.imag() == 0 && y.imag() == 0 ? x.real() * y.real() : Times(x, y);
}
Complex Divided(Complex x, Complex y) {
  return x.imag() == 0 && y.imag() == 0 ? x.real() / y.real() : x / y;
}

// Calls `solve` on each batch element with the operands, which it may overwrite, and then the
// results, which start as zeros.
absl::StatusOr<Literal> ForEachMatrix(const Instruction& instruction, Operands operands,
                                      absl::FunctionRef<void(Matrices)> solve) {
  Literals arrays;
  for (const Literal& operand : operands) {
    HILO_ASSIGN_OR_RETURN(arrays.emplace_back(), Converted(operand, ElementType::kC128));
  }
  for (const Shape& leaf : instruction.shape().Leaves()) {
    HILO_ASSIGN_OR_RETURN(arrays.emplace_back(),
                          Literal::Create(leaf.WithType(ElementType::kC128)));
  }
  // Any vectors come before or after all matrices.
  const int64_t batch_rank =
      std::max(operands[0].shape().rank(), operands.back().shape().rank()) - 2;
  std::vector<Matrix> matrices;
  for (Literal& array : arrays) {
    const Int64s& sizes = array.shape().dimensions();
    const int64_t rows = sizes.size() == batch_rank + 2 ? sizes[batch_rank] : 1;
    matrices.push_back({array.mutable_data<Complex>().data(), rows, sizes.back(), sizes.back(), 1});
  }
  const int64_t batch = Product(Int64Span(operands[0].shape().dimensions()).first(batch_rank));
  for (int64_t b = 0; b < batch; ++b) {
    solve(matrices);
    for (Matrix& matrix : matrices) matrix.data += matrix.rows * matrix.columns;
  }
  return Packed(instruction.shape(), Literals(arrays.begin() + operands.size(), arrays.end()));
}

void Copy(const Matrix& from, const Matrix& to) {
  std::copy_n(from.data, from.rows * from.columns, to.data);
}

void FactorCholesky(const Matrix& a, const Matrix& l) {
  for (int64_t j = 0; j < a.rows; ++j) {
    for (int64_t i = j; i < a.rows; ++i) {
      Complex rest = a(i, j);
      for (int64_t k = 0; k < j; ++k) rest -= Multiplied(l(i, k), std::conj(l(j, k)));
      l(i, j) = i == j ? std::sqrt(rest.real()) : Divided(rest, l(j, j));
    }
    if (l(j, j).real() > 0) continue;
    std::fill_n(l.data, l.rows * l.columns, Complex(kNan, kNan));
    return;
  }
}

// Overwrites x with the solution of a x = x.
void Substitute(const Matrix& a, const Matrix& x, bool lower, bool conjugate, bool unit_diagonal) {
  const int64_t n = a.rows;
  const auto entry = [&](int64_t i, int64_t j) { return conjugate ? std::conj(a(i, j)) : a(i, j); };
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = lower ? step : n - 1 - step;
    for (int64_t j = 0; j < x.columns; ++j) {
      for (int64_t k = lower ? 0 : i + 1; k < (lower ? i : n); ++k) {
        x(i, j) -= Multiplied(entry(i, k), x(k, j));
      }
      if (!unit_diagonal) x(i, j) = Divided(x(i, j), entry(i, i));
    }
  }
}

// Applies I - tau v v^H to the columns of `target` from `first` on. v is column j of `reflectors`
// below the diagonal, under an implied 1.
void Reflect(const Matrix& reflectors, int64_t j, Complex tau, const Matrix& target,
             int64_t first) {
  for (int64_t c = first; c < target.columns; ++c) {
    Complex along = target(j, c);
    for (int64_t i = j + 1; i < target.rows; ++i) {
      along += Multiplied(std::conj(reflectors(i, j)), target(i, c));
    }
    along = Multiplied(tau, along);
    target(j, c) -= along;
    for (int64_t i = j + 1; i < target.rows; ++i)
      target(i, c) -= Multiplied(reflectors(i, j), along);
  }
}

// With LAPACK's conventions: R has a real diagonal, of the sign opposite to the entry it replaces.
void FactorQr(const Matrix& a, const Matrix& taus) {
  for (int64_t j = 0; j < taus.columns; ++j) {
    const Complex alpha = a(j, j);
    double below = 0;
    for (int64_t i = j + 1; i < a.rows; ++i) below = std::hypot(below, std::abs(a(i, j)));
    if (below == 0 && alpha.imag() == 0) continue;
    const double length = std::hypot(std::abs(alpha), below);
    const double beta = -std::copysign(length, alpha.real());
    taus[j] = (beta - alpha) / beta;
    for (int64_t i = j + 1; i < a.rows; ++i) a(i, j) = Divided(a(i, j), alpha - beta);
    a(j, j) = beta;
    Reflect(a, j, std::conj(taus[j]), a, j + 1);
  }
}

void FactorLu(const Matrix& a, const Matrix& pivots, const Matrix& permutation) {
  const auto size = [](Complex x) { return std::abs(x.real()) + std::abs(x.imag()); };
  for (int64_t i = 0; i < a.rows; ++i) permutation[i] = static_cast<double>(i);
  for (int64_t j = 0; j < pivots.columns; ++j) {
    int64_t pivot = j;
    for (int64_t i = j + 1; i < a.rows; ++i) {
      if (size(a(i, j)) > size(a(pivot, j))) pivot = i;
    }
    pivots[j] = static_cast<double>(pivot);
    std::swap(permutation[j], permutation[pivot]);
    for (int64_t c = 0; c < a.columns; ++c) std::swap(a(j, c), a(pivot, c));
    for (int64_t i = j + 1; i < a.rows; ++i) {
      if (a(j, j) != 0.0) a(i, j) = Divided(a(i, j), a(j, j));
      for (int64_t c = j + 1; c < a.columns; ++c) a(i, c) -= Multiplied(a(i, j), a(j, c));
    }
  }
}

// Multiplies columns p and q by the unitary matrix {{c, s}, {-conj(s), c}}.
void Rotate(const Matrix& a, int64_t p, int64_t q, double c, Complex s) {
  for (int64_t i = 0; i < a.rows; ++i) {
    const Complex left = a(i, p);
    a(i, p) = c * left - Times(std::conj(s), a(i, q));
    a(i, q) = c * a(i, q) + Times(s, left);
  }
}

// Cyclic Jacobi. Leaves the eigenvalues on the diagonal of `a`.
void Diagonalize(const Matrix& a, const Matrix& vectors) {
  constexpr int kMostSweeps = 60;
  for (int64_t i = 0; i < a.rows; ++i) vectors(i, i) = 1;
  bool rotated = true;
  for (int sweep = 0; rotated && sweep < kMostSweeps; ++sweep) {
    rotated = false;
    for (int64_t q = 1; q < a.rows; ++q) {
      for (int64_t p = 0; p < q; ++p) {
        const double off = std::abs(a(p, q));
        if (off <= 1e-18 * (std::abs(a(p, p)) + std::abs(a(q, q)))) continue;
        const double angle = std::atan(2 * off / (a(q, q).real() - a(p, p).real())) / 2;
        const Complex s = std::sin(angle) * (a(p, q) / off);
        Rotate(a, p, q, std::cos(angle), s);
        Rotate(a.Transposed(), p, q, std::cos(angle), std::conj(s));
        Rotate(vectors, p, q, std::cos(angle), s);
        a(p, q) = a(q, p) = 0;
        rotated = true;
      }
    }
  }
}

void SolveEigenproblem(const Matrix& a, bool lower, const Matrix& vectors, const Matrix& values) {
  const int64_t n = a.rows;
  bool is_finite = true;
  for (int64_t i = 0; i < n; ++i) {
    a(i, i) = a(i, i).real();
    for (int64_t j = 0; j <= i; ++j) {
      (lower ? a(j, i) : a(i, j)) = std::conj(lower ? a(i, j) : a(j, i));
      is_finite &= std::isfinite(std::abs(a(i, j)));
    }
  }
  if (!is_finite) {
    std::fill_n(vectors.data, n * n, Complex(kNan, kNan));
    std::fill_n(values.data, n, kNan);
    return;
  }
  Diagonalize(a, vectors);
  Int64s order = Sequence(n);
  std::ranges::sort(order, {}, [&](int64_t i) { return std::pair(a(i, i).real(), i); });
  for (int64_t j = 0; j < n; ++j) values[j] = a(order[j], order[j]).real();
  Copy(vectors, a);
  for (int64_t j = 0; j < n; ++j) {
    Complex weighted = 0;
    for (int64_t i = 0; i < n; ++i)
      weighted += a(i, order[j]) / (static_cast<double>(i) + kEighWeightShift);
    const Complex phase = weighted == 0.0 ? 1 : std::conj(weighted) / std::abs(weighted);
    for (int64_t i = 0; i < n; ++i) vectors(i, j) = a(i, order[j]) * phase;
  }
}

// Overwrites b with L^-1 b, and the diagonals with those of U. The one below makes room for the
// second above, which exchanging rows fills.
void EliminateBelowDiagonal(const Matrix& below, const Matrix& diagonal, const Matrix& above,
                            const Matrix& b) {
  const int64_t n = b.rows;
  const Matrix& second_above = below;
  above[n - 1] = 0;
  for (int64_t i = 0; i < n; ++i) {
    second_above[i] = 0;
    if (i + 1 == n) break;
    if (std::abs(below[i + 1]) > std::abs(diagonal[i])) {
      std::swap(diagonal[i], below[i + 1]);
      std::swap(above[i], diagonal[i + 1]);
      std::swap(second_above[i], above[i + 1]);
      for (int64_t j = 0; j < b.columns; ++j) std::swap(b(i, j), b(i + 1, j));
    }
    const Complex factor = diagonal[i] == 0.0 ? 0 : Divided(below[i + 1], diagonal[i]);
    diagonal[i + 1] -= Multiplied(factor, above[i]);
    above[i + 1] -= Multiplied(factor, second_above[i]);
    for (int64_t j = 0; j < b.columns; ++j) b(i + 1, j) -= Multiplied(factor, b(i, j));
  }
}

// Overwrites x with the solution of U x = x. `bands` are the diagonals of U, from the main one up.
void SubstitutePerturbed(Matrices bands, const Matrix& x, PivotPerturbation rule) {
  double largest = 0;
  for (const Matrix& band : bands) {
    for (int64_t i = 0; i < x.rows; ++i) largest = std::max(largest, std::abs(band[i]));
  }
  for (int64_t j = 0; j < x.columns; ++j) {
    for (int64_t i = x.rows - 1; i >= 0; --i) {
      for (int64_t k = 1; k <= 2 && i + k < x.rows; ++k) {
        x(i, j) -= Multiplied(bands[k][i], x(i + k, j));
      }
      Complex pivot = bands[0][i];
      const double least = std::max(std::abs(x(i, j)), 1.0) * rule.smallest_normal;
      if (std::abs(pivot) < least) {
        pivot += (pivot.real() < 0 ? -1 : 1) * std::max(least, rule.epsilon * largest);
      }
      x(i, j) = Divided(x(i, j), pivot);
    }
  }
}

}  // namespace

absl::StatusOr<Literal> Cholesky(const Instruction& cholesky, Operands operands) {
  return ForEachMatrix(cholesky, operands, [&](Matrices m) {
    if (cholesky.Get(attr::kLower)) return FactorCholesky(m[0], m[1]);
    FactorCholesky(m[0].Transposed(), m[1].Transposed());
  });
}

absl::StatusOr<Literal> TriangularSolve(const Instruction& solve, Operands operands) {
  const std::string& mode = solve.Get(attr::kTransposeA);
  const bool left = solve.Get(attr::kLeftSide);
  // x a = b is a^T x^T = b^T.
  const bool transposed = (mode == "TRANSPOSE" || mode == "ADJOINT") == left;
  return ForEachMatrix(solve, operands, [&](Matrices m) {
    Copy(m[1], m[2]);
    Substitute(transposed ? m[0].Transposed() : m[0], left ? m[2] : m[2].Transposed(),
               solve.Get(attr::kLower) != transposed, mode == "ADJOINT",
               solve.Get(attr::kUnitDiagonal));
  });
}

absl::StatusOr<Literal> Qr(const Instruction& call, Operands operands) {
  return ForEachMatrix(call, operands, [](Matrices m) {
    Copy(m[0], m[1]);
    FactorQr(m[1], m[2]);
  });
}

absl::StatusOr<Literal> HouseholderProduct(const Instruction& call, Operands operands) {
  return ForEachMatrix(call, operands, [](Matrices m) {
    for (int64_t i = 0; i < m[2].columns; ++i) m[2](i, i) = 1;
    for (int64_t j = m[1].columns - 1; j >= 0; --j) Reflect(m[0], j, m[1][j], m[2], 0);
  });
}

absl::StatusOr<Literal> Lu(const Instruction& call, Operands operands) {
  return ForEachMatrix(call, operands, [](Matrices m) {
    Copy(m[0], m[1]);
    FactorLu(m[1], m[2], m[3]);
  });
}

absl::StatusOr<Literal> Eigh(const Instruction& call, Operands operands) {
  return ForEachMatrix(call, operands, [&](Matrices m) {
    SolveEigenproblem(m[0], EighReadsLowerTriangle(call), m[1], m[2]);
  });
}

absl::StatusOr<Literal> PerturbedTridiagonalSolve(const Instruction& call, Operands operands) {
  return ForEachMatrix(call, operands, [&](Matrices m) {
    if (m[4].rows == 0) return;
    Copy(m[3], m[4]);
    EliminateBelowDiagonal(m[0], m[1], m[2], m[4]);
    const Matrix bands[] = {m[1], m[2], m[0]};
    SubstitutePerturbed(bands, m[4], PivotPerturbationFor(call.shape().type()));
  });
}

}  // namespace hilo::interpreter
