// Each factorization is multiplied back together.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ir/str_cat.h"
#include "tests/runtime/library/host_calls.h"

namespace hilo {
namespace {

using ::testing::HasSubstr;
using enum ElementType;

// The last matrix of a batch, to check that all of them are reached.
struct Matrix {
  int64_t rows;
  int64_t columns;
  std::vector<Complex> data = std::vector<Complex>(rows * columns);

  static Matrix Of(const Literal& batch) {
    Matrix m = {batch.shape().dimension(2), batch.shape().dimension(1)};
    const int64_t first = batch.shape().element_count() - std::ssize(m.data);
    for (int64_t i = 0; i < std::ssize(m.data); ++i) m.data[i] = batch.GetComplex(first + i);
    return m;
  }
  static Matrix Diagonal(const Literal& batch) {
    const int64_t n = batch.shape().dimension(1);
    Matrix m = {n, n};
    for (int64_t i = 0; i < n; ++i) m(i, i) = batch.GetComplex((kBatch - 1) * n + i);
    return m;
  }

  Complex& operator()(int64_t i, int64_t j) { return data[j * rows + i]; }
  Complex operator()(int64_t i, int64_t j) const { return data[j * rows + i]; }

  template <typename Function>
  static Matrix Make(int64_t rows, int64_t columns, Function element) {
    Matrix m = {rows, columns};
    for (int64_t i = 0; i < rows * columns; ++i) m.data[i] = element(i % rows, i / rows);
    return m;
  }
  Matrix operator*(const Matrix& other) const {
    return Make(rows, other.columns, [&](int64_t i, int64_t j) {
      Complex sum;
      for (int64_t k = 0; k < columns; ++k) sum += (*this)(i, k) * other(k, j);
      return sum;
    });
  }
  Matrix Adjoint() const {
    return Make(columns, rows, [&](int64_t i, int64_t j) { return conj((*this)(j, i)); });
  }
  // Keeps the diagonals from `low` to `high`, where those above the main one are positive.
  Matrix Band(int64_t low, int64_t high) const {
    return Make(rows, columns, [&](int64_t i, int64_t j) {
      return low <= j - i && j - i <= high ? (*this)(i, j) : 0.0;
    });
  }
  double Norm() const {
    double sum = 0;
    for (const Complex z : data) sum += norm(z);
    return std::sqrt(sum);
  }
};

// Sets each element (i, j) of each matrix to `change` of i, j and its value.
template <typename Function>
Literal Changed(const Literal& batch, Function change) {
  Literal changed = *Literal::Create(batch.shape());
  const int64_t rows = batch.shape().dimensions().back();
  const int64_t columns = batch.shape().dimensions().rbegin()[1];
  for (int64_t at = 0; at < batch.shape().element_count(); ++at) {
    changed.SetComplex(at, change(at % rows, at / rows % columns, batch.GetComplex(at)));
  }
  return changed;
}

Literal Scaled(const Literal& batch, double factor) {
  return Changed(batch, [&](int64_t, int64_t, Complex x) { return x * factor; });
}

class LapackTest : public ::testing::TestWithParam<ElementType> {
 protected:
  ElementType type() const { return GetParam(); }
  Shape Matrices(int64_t rows, int64_t columns) const { return {type(), {kBatch, columns, rows}}; }
  Shape Vectors(int64_t n) const { return {type(), {kBatch, n}}; }
  Shape RealVectors(int64_t n) const { return {ComponentType(type()), {kBatch, n}}; }
  const Shape info_ = {kS32, {kBatch}};

  std::string Target(std::string_view real, std::string_view complex = {}) const {
    const char prefix = type() == kF32 ? 's' : type() == kF64 ? 'd' : type() == kC64 ? 'c' : 'z';
    return StrCat("lapack_", prefix, IsComplex(type()) && !complex.empty() ? complex : real,
                  "_ffi");
  }
  static Literals Call(std::string_view target, std::string_view config, const Literals& operands,
                       const Shapes& shapes) {
    return TryCall(target, config, operands, shapes).value();
  }
  Literal PositiveDefinite(int64_t n) const {
    const Matrix root = Matrix::Of(Random(Matrices(n, 2 * n)));
    const Matrix square = root * root.Adjoint();
    Literal batch = *Literal::Create(Matrices(n, n));
    for (int64_t i = 0; i < kBatch * n * n; ++i) batch.SetComplex(i, square.data[i % (n * n)]);
    return batch;
  }
  double tolerance() const { return ComponentType(type()) == kF32 ? 1e-4 : 1e-12; }
  void ExpectNear(const Matrix& got, const Matrix& want) const {
    ASSERT_EQ(got.data.size(), want.data.size());
    for (size_t i = 0; i < got.data.size(); ++i) {
      EXPECT_LT(abs(got.data[i] - want.data[i]), tolerance()) << i;
    }
  }
  // For large matrices: relative to the norm.
  void ExpectClose(const Matrix& got, const Matrix& want) const {
    ASSERT_EQ(got.data.size(), want.data.size());
    const Matrix error = Matrix::Make(got.rows, got.columns,
                                      [&](int64_t i, int64_t j) { return got(i, j) - want(i, j); });
    EXPECT_LT(error.Norm(), tolerance() / 10 * want.Norm());
  }
  void ExpectOrthonormal(const Matrix& q) const {
    ExpectClose(q.Adjoint() * q, Matrix::Make(q.columns, q.columns, [](int64_t i, int64_t j) {
                  return i == j ? 1.0 : 0.0;
                }));
  }
  // Factors whose squares would vanish and overflow, and 1.
  std::vector<double> Scales() const {
    return ComponentType(type()) == kF32 ? std::vector{1e-30, 1.0, 1e30}
                                         : std::vector{1e-200, 1.0, 1e200};
  }
};

TEST_P(LapackTest, CholeskyAndTriangularSolve) {
  const Literal a = PositiveDefinite(4);
  const Literal factor = Call(Target("potrf"), "{uplo = 76 : ui8}", {a}, {a.shape(), info_})[0];
  const Matrix l = Matrix::Of(factor).Band(-4, 0);
  ExpectNear(l * l.Adjoint(), Matrix::Of(a));

  const Literal b = Random(Matrices(3, 4));
  const Literal x = Call(Target("trsm"), "{diag = 78, side = 82, trans_x = 67, uplo = 76}",
                         {factor, b}, {b.shape()})[0];
  ExpectNear(Matrix::Of(x) * l.Adjoint(), Matrix::Of(b));
}

TEST_P(LapackTest, Lu) {
  const Literal a = Random(Matrices(4, 4));
  const Literals out = Call(Target("getrf"), "{}", {a}, {a.shape(), {kS32, {kBatch, 4}}, info_});
  Matrix l = Matrix::Of(out[0]).Band(-4, -1);
  Matrix swapped = Matrix::Of(a);
  for (int i = 0; i < 4; ++i) {
    l(i, i) = 1;
    for (int j = 0; j < 4; ++j) std::swap(swapped(i, j), swapped(out[1].GetInteger(4 + i) - 1, j));
  }
  ExpectNear(l * Matrix::Of(out[0]).Band(0, 4), swapped);
}

TEST_P(LapackTest, QrAndItsReflectors) {
  const Literal a = Random(Matrices(5, 3));
  const Literals qr = Call(Target("geqrf"), "{}", {a}, {a.shape(), Vectors(3)});
  const Matrix r = Matrix::Of(qr[0]).Band(0, 3);
  ExpectNear(Matrix::Of(Call(Target("orgqr", "ungqr"), "{}", qr, {a.shape()})[0]) * r,
             Matrix::Of(a));
  ExpectNear(Matrix::Of(Call(Target("ormqr", "unmqr"), "{left = true, transpose = true}",
                             {qr[0], qr[1], a}, {a.shape()})[0]),
             r);

  const Literal free = *Literal::Create({kS32, {kBatch, 3}});
  const Literals pivoted =
      Call(Target("geqp3"), "{}", {a, free}, {a.shape(), free.shape(), Vectors(3)});
  const Literal q = Call(Target("orgqr", "ungqr"), "{}", {pivoted[0], pivoted[2]}, {a.shape()})[0];
  ExpectNear(Matrix::Of(q) * Matrix::Of(pivoted[0]).Band(0, 3),
             Matrix::Make(5, 3, [&](int64_t i, int64_t j) {
               return Matrix::Of(a)(i, pivoted[1].GetInteger(3 + j) - 1);
             }));
}

TEST_P(LapackTest, HermitianEigenvalues) {
  const Literal a = PositiveDefinite(4);
  const Literals out = Call(Target("syevd", "heevd"), "{mode = 86, uplo = 76}", {a},
                            {a.shape(), RealVectors(4), info_});
  const Matrix v = Matrix::Of(out[0]);
  ExpectNear(v * Matrix::Diagonal(out[1]) * v.Adjoint(), Matrix::Of(a));
}

TEST_P(LapackTest, Svd) {
  const Literal a = Random(Matrices(5, 3));
  for (const char* routine : {"gesdd", "gesvd"}) {
    const Shapes shapes = {a.shape(), RealVectors(3), Matrices(5, 3), Matrices(3, 3), info_};
    const Literals out = Call(Target(routine), "{mode = 83 : ui8}", {a}, shapes);
    const Matrix values = Matrix::Diagonal(out[1]);
    ExpectNear(Matrix::Of(out[2]) * values * Matrix::Of(out[3]), Matrix::Of(a));
    ExpectNear(Matrix::Diagonal(Call(Target(routine), "{mode = 78 : ui8}", {a}, shapes)[1]),
               values);
  }
}

TEST_P(LapackTest, EigenvaluesAndANanThatStaysInItsMatrix) {
  Literal a = Random(Matrices(5, 5));
  a.SetDouble(3, NAN);
  const Shape vectors = a.shape().WithType(ComplexType(ComponentType(type())));
  Shapes shapes = {Vectors(5), vectors, vectors, info_};
  if (!IsComplex(type())) shapes.insert(shapes.begin(), Vectors(5));
  const Literals out = Call(Target("geev"), "{compute_left = 86, compute_right = 86}", {a}, shapes);
  EXPECT_NE(out.back().GetInteger(0), 0);
  EXPECT_EQ(out.back().GetInteger(1), 0);
  Matrix values = Matrix::Diagonal(out[0]);
  for (int i = 0; i < 5 && !IsComplex(type()); ++i) values(i, i).imag(out[1].GetDouble(5 + i));
  const Matrix left = Matrix::Of(out.end()[-3]).Adjoint();
  const Matrix right = Matrix::Of(out.end()[-2]);
  EXPECT_NEAR(right.Norm(), std::sqrt(5), tolerance());
  ExpectNear(Matrix::Of(a) * right, right * values);
  ExpectNear(left * Matrix::Of(a), values * left);
}

TEST_P(LapackTest, Schur) {
  const Literal a = Random(Matrices(4, 4));
  Shapes shapes = {a.shape(), a.shape(), Vectors(4), info_, info_};
  if (!IsComplex(type())) shapes.insert(shapes.begin() + 2, Vectors(4));
  const Literals out = Call(Target("gees"), "{mode = 86, sort = 78}", {a}, shapes);
  const Matrix z = Matrix::Of(out[1]);
  ExpectNear(z * Matrix::Of(out[0]).Band(-1, 4) * z.Adjoint(), Matrix::Of(a));
}

TEST_P(LapackTest, ReductionsToBandsKeepTheNorm) {
  const Literal a = PositiveDefinite(4);
  const Literals hessenberg =
      Call(Target("gehrd"), "{high = 4 : i32, low = 1 : i32}", {a}, {a.shape(), Vectors(3), info_});
  EXPECT_NEAR(Matrix::Of(hessenberg[0]).Band(-1, 4).Norm(), Matrix::Of(a).Norm(), tolerance());
  const Literals bands = Call(Target("sytrd", "hetrd"), "{uplo = 76}", {a},
                              {a.shape(), RealVectors(4), RealVectors(3), Vectors(3), info_});
  EXPECT_NEAR(std::hypot(Matrix::Diagonal(bands[1]).Norm(),
                         std::numbers::sqrt2 * Matrix::Diagonal(bands[2]).Norm()),
              Matrix::Of(a).Norm(), tolerance());
}

TEST_P(LapackTest, TridiagonalSolve) {
  const Literals in = {Random(Vectors(4), 1), Random(Vectors(4), 2), Random(Vectors(4), 3),
                       Random(Matrices(4, 2))};
  const Literals out =
      Call(Target("gtsv"), "{}", in, {Vectors(4), Vectors(4), Vectors(4), Matrices(4, 2), info_});
  const Matrix a = Matrix::Make(4, 4, [&](int64_t i, int64_t j) {
    return std::abs(j - i) <= 1 ? in[j - i + 1].GetComplex(4 + i) : 0.0;
  });
  ExpectNear(a * Matrix::Of(out[3]), Matrix::Of(in[3]));
}

// The sizes below reach the plain loops, the single call to LAPACK, and the blocked algorithms with
// a narrow last block.

TEST_P(LapackTest, TriangularSolveInEveryFormReadsOnlyItsTriangle) {
  for (const auto [order, systems] : {std::pair{5, 3}, {83, 1}, {83, 70}}) {
    for (int form = 0; form < 24; ++form) {
      const bool left = form & 1, lower = form & 2, unit = form & 4;
      const char transpose = "NTC"[form / 8];
      SCOPED_TRACE(StrCat("order ", order, ", ", systems, " systems, form ", form));
      const auto is_read = [&](int64_t i, int64_t j) { return i == j ? !unit : (i > j) == lower; };
      const Literal a = Changed(Random(Matrices(order, order)), [&](int i, int j, Complex x) {
        return !is_read(i, j) ? NAN : i == j ? x + 3.0 : x / (1.0 * order);
      });
      const Literal b = Random(left ? Matrices(order, systems) : Matrices(systems, order), 2);
      const std::string config =
          StrCat("{diag = ", unit ? 85 : 78, ", side = ", left ? 76 : 82,
                 ", trans_x = ", int{transpose}, ", uplo = ", lower ? 76 : 85, "}");
      const Matrix x = Matrix::Of(Call(Target("trsm"), config, {a, b}, {b.shape()})[0]);
      const Matrix stored = Matrix::Of(a);
      const Matrix used = Matrix::Make(order, order, [&](int64_t i, int64_t j) {
        if (transpose != 'N') std::swap(i, j);
        const Complex entry = is_read(i, j) ? stored(i, j) : Complex(i == j);
        return transpose == 'C' ? conj(entry) : entry;
      });
      ExpectClose(left ? used * x : x * used, Matrix::Of(b));
    }
  }
}

TEST_P(LapackTest, CholeskyLeavesTheOtherTriangleAndNamesTheFailingColumn) {
  for (const int n : {7, 30, 150}) {
    SCOPED_TRACE(n);
    const Literal whole = PositiveDefinite(n);
    const Literal a = Changed(whole, [](int i, int j, Complex x) { return i < j ? 99.0 : x; });
    const Literals out = Call(Target("potrf"), "{uplo = 76}", {a}, {a.shape(), info_});
    const Matrix l = Matrix::Of(out[0]).Band(-n, 0);
    ExpectClose(l * l.Adjoint(), Matrix::Of(whole));
    EXPECT_EQ(Matrix::Of(out[0]).Band(1, n).data, Matrix::Of(a).Band(1, n).data);
    EXPECT_EQ(out[1].GetInteger(1), 0);

    const Literal indefinite =
        Changed(a, [&](int i, int j, Complex x) { return i == j && i >= n / 2 ? -x : x; });
    EXPECT_EQ(
        Call(Target("potrf"), "{uplo = 76}", {indefinite}, {a.shape(), info_})[1].GetInteger(1),
        n / 2 + 1);
  }
}

TEST_P(LapackTest, LuOfAnyShapeGoesOnAfterAZeroPivot) {
  for (const auto [m, n] : {std::pair{7, 4}, {4, 7}, {20, 20}, {150, 100}, {100, 200}}) {
    SCOPED_TRACE(StrCat(m, "x", n));
    const int k = std::min(m, n);
    const Literal a = Changed(Random(Matrices(m, n)), [&](int, int j, Complex x) {
      return j == k / 2 || j == k - 1 ? 0.0 : x;
    });
    const Literals out = Call(Target("getrf"), "{}", {a}, {a.shape(), {kS32, {kBatch, k}}, info_});
    EXPECT_EQ(out[2].GetInteger(1), k / 2 + 1);
    const Matrix both = Matrix::Of(out[0]);
    const Matrix l = Matrix::Make(
        m, k, [&](int64_t i, int64_t j) { return i > j ? both(i, j) : Complex(i == j); });
    const Matrix u =
        Matrix::Make(k, n, [&](int64_t i, int64_t j) { return i <= j ? both(i, j) : 0.0; });
    Matrix swapped = Matrix::Of(a);
    for (int i = 0; i < k; ++i) {
      for (int j = 0; j < n; ++j)
        std::swap(swapped(i, j), swapped(out[1].GetInteger(k + i) - 1, j));
    }
    ExpectClose(l * u, swapped);
    // Complex pivots are chosen by |real| + |imaginary|.
    for (const Complex multiplier : l.data)
      ASSERT_LE(abs(multiplier), IsComplex(type()) ? 1.42 : 1);
  }
}

TEST_P(LapackTest, BlockedQrGivesReflectorsThatLapackCanApply) {
  for (const auto [m, n] : {std::pair{150, 70}, {100, 100}, {70, 200}}) {
    SCOPED_TRACE(StrCat(m, "x", n));
    const int k = std::min(m, n);
    const Literal a =
        Changed(Random(Matrices(m, n)), [](int, int j, Complex x) { return j == 40 ? 0.0 : x; });
    const Literals qr = Call(Target("geqrf"), "{}", {a}, {a.shape(), Vectors(k)});
    const Matrix both = Matrix::Of(qr[0]);
    ExpectClose(Matrix::Of(Call(Target("ormqr", "unmqr"), "{left = true, transpose = true}",
                                {qr[0], qr[1], a}, {a.shape()})[0]),
                both.Band(0, n));

    const Literal padded = Changed(Random(Matrices(m, m)), [&](int i, int j, Complex) {
      return j < k && i > j ? both(i, j) : NAN;
    });
    const Matrix q =
        Matrix::Of(Call(Target("orgqr", "ungqr"), "{}", {padded, qr[1]}, {padded.shape()})[0]);
    ExpectOrthonormal(q);
    ExpectClose(q * both.Band(0, n), Matrix::Of(a));
  }
}

TEST_P(LapackTest, BlockedHermitianEigenvaluesAtAnyScale) {
  constexpr int kOrder = 100;
  const Literal whole = PositiveDefinite(kOrder);
  for (const double scale : Scales()) {
    SCOPED_TRACE(scale);
    Literal a = Changed(whole, [&](int i, int j, Complex x) { return i < j ? NAN : x * scale; });
    a.SetDouble(5, INFINITY);
    const Literals out = Call(Target("syevd", "heevd"), "{mode = 86, uplo = 76}", {a},
                              {a.shape(), RealVectors(kOrder), info_});
    EXPECT_EQ(out[2].GetInteger(0), -4);
    EXPECT_TRUE(std::isnan(out[1].GetDouble(0)));
    EXPECT_EQ(out[2].GetInteger(1), 0);
    const Matrix v = Matrix::Of(out[0]);
    ExpectOrthonormal(v);
    ExpectClose(v * Matrix::Diagonal(Scaled(out[1], 1 / scale)) * v.Adjoint(), Matrix::Of(whole));
  }
}

TEST_P(LapackTest, TallSvdInEveryModeAtAnyScale) {
  constexpr int kRows = 140, kColumns = 70;
  const Literal plain = Random(Matrices(kRows, kColumns));
  for (const double scale : Scales()) {
    SCOPED_TRACE(scale);
    Literal a = Scaled(plain, scale);
    a.SetDouble(5, NAN);
    const auto decompose = [&](char mode, int64_t left_vectors) {
      return Call(Target("gesdd"), StrCat("{mode = ", int{mode}, "}"), {a},
                  {a.shape(), RealVectors(kColumns), Matrices(kRows, left_vectors),
                   Matrices(kColumns, kColumns), info_});
    };
    const Matrix values = Matrix::Diagonal(Scaled(decompose('N', 0)[1], 1 / scale));
    for (const Literals& out : {decompose('S', kColumns), decompose('A', kRows)}) {
      EXPECT_EQ(out[4].GetInteger(0), -4);
      EXPECT_EQ(out[4].GetInteger(1), 0);
      const Matrix u = Matrix::Of(out[2]);
      ExpectOrthonormal(u);
      ExpectClose(Matrix::Diagonal(Scaled(out[1], 1 / scale)), values);
      ExpectClose(Matrix::Make(kRows, kColumns, u) * values * Matrix::Of(out[3]),
                  Matrix::Of(plain));
    }
  }
}

// The arrays have no memory, so a call that touched them would crash.
TEST_P(LapackTest, RefusesAWorkspaceBeyond32BitsBeforeItTouchesAnArray) {
  CustomCallRegistry registry;
  ASSERT_TRUE(RegisterHostLibrary(registry).ok());
  const auto expect_refusal = [&](const std::string& target, std::string_view config,
                                  const Shapes& operands, const Shapes& results) {
    const auto views = [](const Shapes& shapes) {
      std::vector<ArrayView> all;
      for (const Shape& shape : shapes) all.push_back({nullptr, shape});
      return all;
    };
    const absl::Status status =
        registry.Find(target, Platform::kCpu)->host({views(operands), views(results), config});
    EXPECT_THAT(status.ToString(), HasSubstr(target + ": the matrix is too large for LAPACK"));
  };
  const auto refuses_svd = [&](std::string_view routine, char mode, int64_t m, int64_t n) {
    const int64_t k = std::min(m, n);
    expect_refusal(Target(routine), StrCat("{mode = ", int{mode}, "}"), {Matrices(m, n)},
                   {Matrices(m, n), RealVectors(k), Matrices(m, mode == 'A' ? m : k),
                    Matrices(mode == 'A' ? n : k, n), info_});
  };
  refuses_svd("gesdd", 'S', 26'755, 26'755);
  refuses_svd("gesdd", 'S', 40'000, 40'000);  // Here the count wraps around to a positive number.
  refuses_svd("gesdd", 'S', 23'170, 50'000);
  refuses_svd("gesdd", 'S', 60'000, 26'755);
  refuses_svd("gesdd", 'A', 70'000'000, 2);
  refuses_svd("gesvd", 'S', 46'341, 100'000);
  for (const auto [triangle, n] : {std::pair{'U', 32'767}, {'U', 46'400}, {'L', 46'400}}) {
    expect_refusal(Target("syevd", "heevd"), StrCat("{mode = 86, uplo = ", int{triangle}, "}"),
                   {Matrices(n, n)}, {Matrices(n, n), RealVectors(n), info_});
  }
  constexpr int64_t kWide = 140'000'000;
  const Shape wide = Matrices(40, kWide);
  const Shape pivots = {kS32, {kBatch, kWide}};
  expect_refusal(Target("geqrf"), "{}", {wide}, {wide, Vectors(40)});
  expect_refusal(Target("geqp3"), "{}", {wide, pivots}, {wide, pivots, Vectors(40)});
  expect_refusal(Target("ormqr", "unmqr"), "{left = true, transpose = false}",
                 {Matrices(40, 40), Vectors(40), wide}, {wide});
}

TEST_P(LapackTest, RefusesAMalformedCall) {
  const Literal a = Random(Matrices(3, 3));
  const auto error = [&](std::string_view config, const Literals& operands, const Shapes& shapes) {
    return TryCall(Target("potrf"), config, operands, shapes).status().ToString();
  };
  EXPECT_THAT(error("{}", {a}, {a.shape(), info_}), HasSubstr("no attribute 'uplo'"));
  EXPECT_THAT(error("{uplo = 1}", {a}, {a.shape(), info_}), HasSubstr("one of the letters LU"));
  EXPECT_THAT(error("{uplo = 76}", {a}, {a.shape()}), HasSubstr("result 1 is missing"));
  EXPECT_THAT(error("{uplo = 76}", {}, {}), HasSubstr("operand 0 is missing"));
  EXPECT_THAT(error("{uplo = 76}", {a}, {Matrices(3, 2), info_}), HasSubstr("result 0 lies in"));
}

INSTANTIATE_TEST_SUITE_P(Types, LapackTest, ::testing::Values(kF32, kF64, kC64, kC128),
                         [](const auto& info) { return std::string(Name(info.param)); });

}  // namespace
}  // namespace hilo
