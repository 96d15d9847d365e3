// Holds the kernels for small matrices to the interpreter, and to the LAPACK calls that they
// replace.
#include <algorithm>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/substitute.h"
#include "codegen/compile.h"
#include "ir/lapack_calls.h"
#include "ir/random_literal.h"
#include "ir/str_cat.h"
#include "runtime/client.h"
#include "tests/codegen/emitters/agreement.h"
#include "tests/support/parse.h"

namespace hilo {
namespace {

using enum ElementType;

struct Case {
  ElementType type;
  int batch;
  int rows;
  int columns;

  std::string Array(std::string_view sizes, std::optional<ElementType> other = {}) const {
    return StrCat(other.value_or(type), "[", batch, sizes, "]");
  }
  std::string Matrices(int m, int n) const { return Array(StrCat(",", m, ",", n)); }
  std::string Matrices() const { return Matrices(rows, columns); }
  int order() const { return std::min(rows, columns); }
  ErrorBounds bounds() const {
    const double error = ComponentType(type) == kF32 ? 2e-5 : 1e-12;
    return {.absolute = error, .relative = error};
  }

  // Defines `a` as parameter 0 plus a diagonal that makes each triangle positive definite.
  std::string Dominant() const {
    const std::string positions = Array(StrCat(",", rows, ",", rows), kS32);
    return absl::Substitute(R"(
      i = $1 iota(), iota_dimension=1
      j = $1 iota(), iota_dimension=2
      on_diagonal = compare(i, j), direction=EQ
      ones = $1 convert(on_diagonal)
      diagonal = $0 convert(multiply(ones, $1 broadcast(s32[] constant($2))))
      a = add($0 parameter(0), diagonal))",
                            Matrices(rows, rows), positions, 2 * rows + 1);
  }
};

// Unrolled or not, with one matrix, a few, and more than there are lanes.
constexpr Case kCases[] = {{kF32, 1, 3, 3},  {kF32, 37, 3, 3}, {kF64, 1, 9, 6},  {kF64, 11, 32, 32},
                           {kC128, 3, 5, 8}, {kC64, 18, 2, 1}, {kF32, 20, 1, 1}, {kF64, 1, 19, 27}};

TEST(SmallMatrixTest, Cholesky) {
  for (const Case& c : kCases) {
    const bool is_lower = c.batch % 3 != 0;
    EXPECT_TRUE(
        AgreesWithInterpreter(absl::Substitute("ENTRY main { $0  ROOT l = cholesky(a), lower=$1 }",
                                               c.Dominant(), is_lower),
                              c.bounds()));
  }
}

TEST(SmallMatrixTest, OnlyAMatrixThatIsNotPositiveDefiniteGivesNans) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    ROOT l = f32[40,2,2] cholesky(f32[40,2,2] parameter(0)), lower=true
  })",
                                    {.absolute = 1e-5, .relative = 1e-4}));
}

TEST(SmallMatrixTest, TriangularSolve) {
  const auto agrees = [](const Case& c, bool is_left, const char* attributes) {
    const std::string sides =
        is_left ? c.Matrices(c.rows, c.columns) : c.Matrices(c.columns, c.rows);
    return AgreesWithInterpreter(
        absl::Substitute(
            "ENTRY main { $0  ROOT x = triangular-solve(a, $1 parameter(1)), left_side=$2, $3 }",
            c.Dominant(), sides, is_left, attributes),
        c.bounds());
  };
  EXPECT_TRUE(agrees({kF32, 1, 3, 1}, true, "lower=false"));
  EXPECT_TRUE(agrees({kF32, 37, 3, 6}, true, "lower=true, unit_diagonal=true"));
  EXPECT_TRUE(agrees({kF64, 9, 32, 1}, true, "lower=true, transpose_a=TRANSPOSE"));
  EXPECT_TRUE(agrees({kC128, 10, 6, 3}, false, "lower=true, transpose_a=ADJOINT"));
  // These have a right-hand side in each lane.
  EXPECT_TRUE(agrees({kF32, 2, 12, 21}, true, "lower=false, transpose_a=TRANSPOSE"));
  EXPECT_TRUE(agrees({kC64, 1, 20, 70}, false, "lower=false"));
}

TEST(SmallMatrixTest, Lu) {
  for (const Case& c : kCases) {
    EXPECT_TRUE(
        AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
          ROOT lu = ($0, $1, $2) custom-call($0 parameter(0)), custom_call_target="LuDecomposition"
        })",
                                               c.Matrices(), c.Array(StrCat(",", c.order()), kS32),
                                               c.Array(StrCat(",", c.rows), kS32)),
                              c.bounds()));
  }
}

TEST(SmallMatrixTest, QrAndItsProduct) {
  for (const Case& c : kCases) {
    EXPECT_TRUE(AgreesWithInterpreter(
        absl::Substitute(R"(ENTRY main {
          qr = ($0, $1) custom-call($0 parameter(0)), custom_call_target="Qr"
          r = get-tuple-element(qr), index=0
          taus = get-tuple-element(qr), index=1
          reflectors = $2 slice(r), slice={[0:$3], [0:$4], [0:$5]}
          q = $2 custom-call(reflectors, taus),
              custom_call_target="ProductOfElementaryHouseholderReflectors"
          ROOT all = tuple(q, r, taus)
        })",
                         c.Matrices(), c.Array(StrCat(",", c.order())),
                         c.Matrices(c.rows, c.order()), c.batch, c.rows, c.order()),
        c.bounds()));
  }
}

TEST(SmallMatrixTest, ZerosAndExtremeScales) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    a = f32[4,2,2] parameter(0)
    scales = f32[4,2,2] constant({{{0, 1}, {0, 1}}, {{1e30, 1e30}, {1e30, 1e30}},
                                  {{1e-30, 1e-30}, {1e-30, 1e-30}}, {{-0, 1}, {1, 1}}})
    x = multiply(abs(a), scales)
    lu = (f32[4,2,2], s32[4,2], s32[4,2]) custom-call(x), custom_call_target="LuDecomposition"
    qr = (f32[4,2,2], f32[4,2]) custom-call(x), custom_call_target="Qr"
    ROOT both = tuple(lu, qr)
  })",
                                    {.relative = 1e-4}));
}

TEST(SmallMatrixTest, AMatrixAloneGivesTheBitsThatItDoesInABatch) {
  const Case c = {kF32, 17, 21, 21};
  EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(
    factor {
      a = $1 parameter(0)
      l = cholesky(a), lower=true
      qr = ($1, f32[17,21]) custom-call(l), custom_call_target="Qr"
      r = get-tuple-element(qr), index=0
      ROOT x = triangular-solve(r, l), left_side=true, lower=false
    }
    factor_one {
      a = $2 parameter(0)
      l = cholesky(a), lower=true
      qr = ($2, f32[1,21]) custom-call(l), custom_call_target="Qr"
      r = get-tuple-element(qr), index=0
      ROOT x = triangular-solve(r, l), left_side=true, lower=false
    }
    ENTRY main { $0
      all = call(a), to_apply=factor
      last = slice(all), slice={[16:17], [0:21], [0:21]}
      last_a = slice(a), slice={[16:17], [0:21], [0:21]}
      alone = call(last_a), to_apply=factor_one
      ROOT same = compare(last, alone), direction=EQ
    })",
                                                     c.Dominant(), c.Matrices(), "f32[1,21,21]")));
}

// These orders are not small, and are no whole number of blocks.
TEST(BlockedSolverTest, CholeskyAndTriangularSolve) {
  for (const auto& [c, is_lower] :
       {std::pair(Case{kC128, 2, 70, 5}, true), {{kF32, 1, 33, 5}, false}}) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main { $0
      factor = cholesky(a), lower=$2
      failed = cholesky(negate(a)), lower=$2
      x = triangular-solve(a, $1 parameter(1)), left_side=true, lower=$2
      y = triangular-solve(a, x), left_side=true, lower=$2, transpose_a=ADJOINT
      ROOT all = tuple(factor, failed, x, y)
    })",
                                                       c.Dominant(), c.Matrices(), is_lower),
                                      c.bounds()));
  }
}

// The interpreter's platform calls LAPACK as the module says, with all of its transposes.
testing::AssertionResult AgreesWithLapack(const std::string& text, const ErrorBounds& bounds) {
  const auto module = ParseOrDie(text);
  std::vector<Shape> shapes;
  for (const Instruction* parameter : module->entry()->parameters()) {
    shapes.push_back(parameter->shape());
  }
  const std::vector<Literal> arguments = RandomLiterals(shapes, 1).value();
  const auto run = [&](Platform platform) {
    const Executable executable = Compile(*module, {.platform = platform}).value();
    return Client::Create({.platform = platform})->Run(executable, arguments).value();
  };
  const auto mismatch = FindMismatch(run(Platform::kCpu), run(Platform::kInterpreter), bounds);
  return mismatch ? testing::AssertionFailure() << *mismatch << text : testing::AssertionSuccess();
}

// The small order becomes a kernel. In the large one, flags take the place of the transposes.
constexpr int kOrders[] = {4, 70};

TEST(LapackRewriteTest, TrsmInEachForm) {
  for (const int order : kOrders) {
    for (const auto [side, uplo, trans_x, diag, columns] :
         {std::tuple('L', 'L', 'N', 'N', 3),
          {'L', 'U', 'T', 'N', 1},
          {'R', 'L', 'C', 'N', 5},
          {'L', 'U', 'C', 'N', 1},
          {'R', 'U', 'N', order > 4 ? 'N' : 'U', 2}}) {
      const Case c = {kC128, 2, order, columns};
      const std::string sides = side == 'L' ? c.Matrices() : c.Matrices(columns, order);
      EXPECT_TRUE(AgreesWithLapack(
          absl::Substitute(R"(ENTRY main { $0
            x = $2{1,2,0} custom-call(a, $2 parameter(1)), custom_call_target="lapack_ztrsm_ffi",
                operand_layout_constraints={$1{1,2,0}, $2{1,2,0}}, backend_config="$3"
            ROOT y = $2{2,1,0} negate(x)
          })",
                           c.Dominant(), c.Matrices(order, order), sides,
                           ToBackendConfig(LapackRoutine::kTrsm, {side, uplo, trans_x, diag})),
          c.bounds()));
    }
  }
}

TEST(LapackRewriteTest, PotrfKeepsTheOtherTriangle) {
  for (const int order : kOrders) {
    for (const char uplo : {'L', 'U'}) {
      const Case c = {kC128, 2, order, order};
      EXPECT_TRUE(
          AgreesWithLapack(absl::Substitute(R"(ENTRY main { $0
            call = ($1{1,2,0}, s32[2]) custom-call(a), custom_call_target="lapack_zpotrf_ffi",
                operand_layout_constraints={$1{1,2,0}}, backend_config="$2"
            stored = get-tuple-element(call), index=0
            factor = $1{2,1,0} negate(stored)
            info = s32[2] get-tuple-element(call), index=1
            ok = compare(info, s32[2] broadcast(s32[] constant(0))), direction=EQ
            ROOT both = tuple(factor, ok)
          })",
                                            c.Dominant(), c.Matrices(),
                                            ToBackendConfig(LapackRoutine::kPotrf, {.uplo = uplo})),
                           c.bounds()));
    }
  }
}

TEST(LapackRewriteTest, FactorizationsOfOblongMatrices) {
  EXPECT_TRUE(AgreesWithLapack(R"(ENTRY main {
    a = f64[3,4,6] parameter(0)
    lu = (f64[3,4,6], s32[3,4], s32[3]) custom-call(a), custom_call_target="lapack_dgetrf_ffi"
    qr = (f64[3,4,6], f64[3,4]) custom-call(a), custom_call_target="lapack_dgeqrf_ffi"
    r = get-tuple-element(qr), index=0
    taus = get-tuple-element(qr), index=1
    q = f64[3,4,6] custom-call(r, taus), custom_call_target="lapack_dorgqr_ffi"
    factors = get-tuple-element(lu), index=0
    pivots = get-tuple-element(lu), index=1
    ROOT all = tuple(factors, pivots, q, r, taus)
  })",
                               {.absolute = 1e-13}));
}

}  // namespace
}  // namespace hilo
