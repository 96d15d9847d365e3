#include "runtime/cpu/library/blas.h"

#include <complex>
#include <string_view>
#include <utility>

#include "ir/lapack_calls.h"
#include "ir/status.h"

namespace hilo {
namespace {

using enum ElementType;

constexpr int64_t kAdjacent = 1;  // The stride of a vector.

// A real number as an argument of either width, real or complex.
class Scalar {
 public:
  Scalar(ElementType type, double value)
      : is_single_(ComponentType(type) == kF32),
        single_(static_cast<float>(value)),
        double_(value) {}

  operator FortranArgument() const {
    return is_single_ ? FortranArgument(&single_) : FortranArgument(&double_);
  }

 private:
  bool is_single_;
  std::complex<float> single_;
  std::complex<double> double_;
};

}  // namespace

absl::StatusOr<const Blas*> Blas::For(ElementType type) {
  static const auto* const all =
      new absl::StatusOr<Blas>[2][2]{{Load(kF32), Load(kF64)}, {Load(kC64), Load(kC128)}};
  const absl::StatusOr<Blas>& blas = all[IsComplex(type)][ComponentType(type) == kF64];
  HILO_RETURN_IF_ERROR(blas.status());
  return &*blas;
}

absl::StatusOr<Blas> Blas::Load(ElementType type) {
  Blas blas;
  blas.type_ = type;
  HILO_ASSIGN_OR_RETURN(blas.library_, OpenBlas::Get());
  const std::pair<void**, std::string_view> routines[] = {
      {&blas.gemm_, "gemm"},   {&blas.herk_, IsComplex(type) ? "herk" : "syrk"},
      {&blas.trmm_, "trmm"},   {&blas.trsm_, "trsm"},
      {&blas.trsv_, "trsv"},   {&blas.potrf_, "potrf"},
      {&blas.getrf_, "getrf"}, {&blas.laswp_, "laswp"},
      {&blas.geqr2_, "geqr2"}, {&blas.larft_, "larft"},
      {&blas.lacpy_, "lacpy"}, {&blas.laset_, "laset"}};
  for (const auto& [address, name] : routines) {
    HILO_ASSIGN_OR_RETURN(*address, blas.library_->Find(StrCat(LapackPrefix(type), name)));
  }
  return blas;
}

void Blas::Multiply(double alpha, char op_a, MatrixView a, char op_b, MatrixView b, double beta,
                    MatrixView c) const {
  const int64_t terms = op_a == 'N' ? a.columns : a.rows;
  Call(gemm_, {op_a, op_b, c.rows, c.columns, terms, Scalar(type_, alpha), a.data, a.stride, b.data,
               b.stride, Scalar(type_, beta), c.data, c.stride});
}

void Blas::SubtractSquare(char triangle, MatrixView a, MatrixView c) const {
  const bool is_lower = triangle == 'L';
  Call(herk_, {triangle, is_lower ? 'N' : 'C', c.rows, is_lower ? a.columns : a.rows,
               Scalar(type_, -1), a.data, a.stride, Scalar(type_, 1), c.data, c.stride});
}

void Blas::MultiplyByTriangle(TriangleUse use, MatrixView a, MatrixView b) const {
  Call(trmm_, {use.side, use.triangle, use.transpose, use.diagonal, b.rows, b.columns,
               Scalar(type_, 1), a.data, a.stride, b.data, b.stride});
}

// trsv cannot conjugate without transposing, which a row times a complex adjoint would need.
bool Blas::IsOneSystem(TriangleUse use, MatrixView b) const {
  if (use.side == 'L') return b.columns == 1;
  return b.rows == 1 && !(use.transpose == 'C' && IsComplex(type_));
}

void Blas::SolveTriangle(TriangleUse use, MatrixView a, MatrixView b) const {
  if (IsOneSystem(use, b) && use.side == 'L') {
    return Call(trsv_, {use.triangle, use.transpose, use.diagonal, b.rows, a.data, a.stride, b.data,
                        kAdjacent});
  }
  if (IsOneSystem(use, b)) {  // x op(a) = b is op(a)^T x^T = b^T.
    return Call(trsv_, {use.triangle, use.transpose == 'N' ? 'T' : 'N', use.diagonal, b.columns,
                        a.data, a.stride, b.data, b.stride});
  }
  Call(trsm_, {use.side, use.triangle, use.transpose, use.diagonal, b.rows, b.columns,
               Scalar(type_, 1), a.data, a.stride, b.data, b.stride});
}

int32_t Blas::Cholesky(char triangle, MatrixView a) const {
  int32_t info = 0;
  Call(potrf_, {triangle, a.rows, a.data, a.stride, &info});
  return info;
}

int32_t Blas::Lu(MatrixView a, int32_t* pivots) const {
  int32_t info = 0;
  Call(getrf_, {a.rows, a.columns, a.data, a.stride, pivots, &info});
  return info;
}

void Blas::SwapRows(MatrixView a, IndexRange rows, const int32_t* pivots) const {
  Call(laswp_, {a.columns, a.data, a.stride, rows.begin + 1, rows.end, pivots, kAdjacent});
}

void Blas::UnblockedQr(MatrixView a, std::byte* taus, std::byte* scratch) const {
  int32_t info = 0;
  Call(geqr2_, {a.rows, a.columns, a.data, a.stride, taus, scratch, &info});
}

void Blas::JoinReflectors(MatrixView v, const std::byte* taus, MatrixView t) const {
  Call(larft_, {'F', 'C', v.rows, v.columns, v.data, v.stride, taus, t.data, t.stride});
}

void Blas::Copy(char part, MatrixView from, MatrixView to) const {
  Call(lacpy_, {part, to.rows, to.columns, from.data, from.stride, to.data, to.stride});
}

void Blas::SetDiagonal(char part, double diagonal, MatrixView a) const {
  Call(laset_,
       {part, a.rows, a.columns, Scalar(type_, 0), Scalar(type_, diagonal), a.data, a.stride});
}

}  // namespace hilo
