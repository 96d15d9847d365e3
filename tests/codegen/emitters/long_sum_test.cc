// Holds each kind of sum to the bound of docs/numerics.md, against sums in long double.
#include <cmath>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "codegen/compile.h"
#include "ir/formats/parser.h"
#include "runtime/client.h"
#include "tests/codegen/emitters/agreement.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

constexpr int64_t kTerms = 10'000'000;

constexpr char kMoreReducers[] = R"(
subtract { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] subtract(a, b) }
unknown {
  a = f32[] parameter(0)  b = f32[] parameter(1)
  minus = f32[] negate(b)
  ROOT r = f32[] subtract(a, minus)
}
)";

// Nearly equal terms all round the same way, so one chain of 10^7 of them is off by several
// percent.
const Literal& Terms(int64_t count) {
  static Literal terms;
  if (terms.shape().element_count() == count) return terms;
  terms = Literal::Create(Shape(ElementType::kF32, {count})).value();
  std::minstd_rand engine(17);
  for (float& x : terms.mutable_data<float>())
    x = 0.1F + static_cast<float>(engine() % 1024) * 1e-6F;
  return terms;
}

double RelativeBound(int64_t terms, ElementType type) {
  return 64 * std::log2(terms) * (type == ElementType::kF64 ? 0x1p-53 : 0x1p-24);
}

class LongSumTest : public testing::TestWithParam<Platform> {
 protected:
  // A simulator takes a microsecond for a term, and the interpreter is not much faster.
  static int64_t Length() { return GetParam() == Platform::kCpu ? kTerms : kTerms / 25; }

  // `entry` has `x`, which is f32[$N] with `count` for $N, and a `zero`. $H is half of that and $Q
  // a quarter; $M and $G are one less than $N and $H.
  static absl::StatusOr<Literal> Run(std::string_view entry, int64_t count) {
    const std::string text = absl::StrReplaceAll(
        StrCat(Reducers(), kMoreReducers,
               "ENTRY main { x = f32[$N] parameter(0)  zero = f32[] constant(0) ", entry, "}"),
        {{"$N", StrCat(count)},
         {"$H", StrCat(count / 2)},
         {"$Q", StrCat(count / 4)},
         {"$M", StrCat(count - 1)},
         {"$G", StrCat(count / 2 - 1)}});
    HILO_ASSIGN_OR_RETURN(const auto module, ParseModule(text));
    HILO_ASSIGN_OR_RETURN(const Executable executable, Compile(*module, {.platform = GetParam()}));
    HILO_ASSIGN_OR_RETURN(const Client client,
                          Client::Create({.platform = GetParam(), .sim_counters = false}));
    return client.Run(executable, {Terms(count)});
  }

  // Each element of the result must be the sum of all of `x`.
  static void ExpectTotal(std::string_view entry) {
    SCOPED_TRACE(entry);
    ASSERT_OK_AND_ASSIGN(const Literal got, Run(entry, Length()));
    long double sum = 0;
    for (float x : Terms(Length()).data<float>()) sum += x;
    const auto want = static_cast<double>(sum);
    for (int64_t i = 0; i < got.shape().element_count(); ++i)
      ASSERT_NEAR(got.GetDouble(i), want, want * RelativeBound(Length(), got.shape().type())) << i;
  }

  // The result must be the running sums of `x` as [rows, columns], along the rows.
  static void ExpectRunningSums(std::string_view entry, int64_t columns, bool backwards) {
    SCOPED_TRACE(entry);
    const int64_t count = Length() * columns;
    ASSERT_OK_AND_ASSIGN(const Literal got, Run(entry, count));
    const std::span<const float> terms = Terms(count).data<float>();
    const std::span<const float> values = got.data<float>();
    const double bound = RelativeBound(Length(), ElementType::kF32);
    std::vector<double> sums(columns);
    for (int64_t done = 0; done < count; ++done) {
      const int64_t i = backwards ? count - 1 - done : done;
      const double want = sums[i % columns] += terms[i];
      if (!(std::abs(values[i] - want) <= want * bound))
        FAIL() << "element " << i << " is " << values[i] << ", not " << want;
    }
  }
};

TEST_P(LongSumTest, Reduce) {
  ExpectTotal("ROOT r = f32[] reduce(x, zero), dimensions={0}, to_apply=add");
  ExpectTotal("ROOT r = f32[] reduce(x, zero), dimensions={0}, to_apply=unknown");
}

// With this many results, a CPU does not split a reduce into two.
TEST_P(LongSumTest, ReduceWithManyResults) {
  ExpectTotal(R"(
    rows = f32[8,$N] broadcast(x), dimensions={1}
    ROOT r = f32[8] reduce(rows, zero), dimensions={1}, to_apply=add)");
  if (GetParam() != Platform::kCpu) return;
  ExpectTotal(R"(
    columns = f32[$N,512] broadcast(x), dimensions={0}
    ROOT r = f32[512] reduce(columns, zero), dimensions={0}, to_apply=add)");
}

TEST_P(LongSumTest, Window) {
  ExpectTotal(R"(
    image = f32[$Q,4] reshape(x)
    ROOT r = f32[1,1] reduce-window(image, zero), window={size=$Qx4}, to_apply=add)");
  ExpectTotal("ROOT r = f32[1] reduce-window(x, zero), window={size=$N}, to_apply=unknown");
}

TEST_P(LongSumTest, Dot) {
  ExpectTotal(R"(
    one = f32[] constant(1)
    ones = f32[$N] broadcast(one), dimensions={}
    ROOT r = f32[] dot(x, ones), lhs_contracting_dims={0}, rhs_contracting_dims={0})");
  ExpectTotal(R"(
    wide = f64[$N] convert(x)
    ten = f64[] constant(10)
    tens = f64[$N] broadcast(ten), dimensions={}
    tenths = f64[$N] divide(wide, tens)
    ROOT r = f64[] dot(tenths, tens), lhs_contracting_dims={0}, rhs_contracting_dims={0})");
}

TEST_P(LongSumTest, TiledDot) {
  ExpectTotal(R"(
    rows = f32[2,$N] broadcast(x), dimensions={1}
    one = f32[] constant(1)
    ones = f32[$N,4] broadcast(one), dimensions={}
    ROOT r = f32[2,4] dot(rows, ones), lhs_contracting_dims={1}, rhs_contracting_dims={0})");
}

TEST_P(LongSumTest, Convolution) {
  ExpectTotal(R"(
    signal = f32[1,$Q,4] reshape(x)
    one = f32[] constant(1)
    ones = f32[$Q,4,1] broadcast(one), dimensions={}
    ROOT r = f32[1,1,1] convolution(signal, ones), window={size=$Q}, dim_labels=b0f_0io->b0f)");
  ExpectTotal(R"(
    signal = f32[$Q,4] reshape(x)
    signals = f32[2,$Q,4] broadcast(signal), dimensions={1,2}
    one = f32[] constant(1)
    ones = f32[$Q,4,4] broadcast(one), dimensions={}
    ROOT r = f32[2,1,4] convolution(signals, ones), window={size=$Q}, dim_labels=b0f_0io->b0f)");
}

// A simulator takes long over the sort that comes first.
TEST_P(LongSumTest, Scatter) {
  const auto scatter = [](std::string_view updates, std::string_view reducer) {
    return StrCat(R"(
      three = s32[] constant(3)
      places = s32[$N] broadcast(three), dimensions={}
      zeros = f32[1000000] broadcast(zero), dimensions={}
      negatives = f32[$N] negate(x)
      sums = f32[1000000] scatter(zeros, places, )",
                  updates, R"(), update_window_dims={},
        inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1,
        to_apply=)",
                  reducer, " ROOT r = f32[1] slice(sums), slice={[3:4]}");
  };
  ExpectTotal(scatter("x", "add"));
  if (!IsGpu(GetParam())) ExpectTotal(scatter("negatives", "subtract"));
}

// To the interpreter a running sum is a window for each element, which takes quadratic time.
using RunningSumTest = LongSumTest;

TEST_P(RunningSumTest, AlongRowsAndColumns) {
  ExpectRunningSums(
      "ROOT r = f32[$N] reduce-window(x, zero), window={size=$N pad=$M_0}, to_apply=add", 1, false);
  ExpectRunningSums(
      "ROOT r = f32[$N] reduce-window(x, zero), window={size=$N pad=0_$M}, to_apply=unknown", 1,
      true);
  ExpectRunningSums(R"(
    pairs = f32[$H,2] reshape(x)
    ROOT r = f32[$H,2] reduce-window(pairs, zero), window={size=$Hx1 pad=$G_0x0_0}, to_apply=add)",
                    2, false);
}

std::string NameOf(const testing::TestParamInfo<Platform>& info) {
  return absl::StrReplaceAll(StrCat(info.param), {{"-", "_"}});
}

INSTANTIATE_TEST_SUITE_P(, LongSumTest,
                         testing::Values(Platform::kCpu, Platform::kRocmSim,
                                         Platform::kInterpreter),
                         NameOf);
INSTANTIATE_TEST_SUITE_P(, RunningSumTest, testing::Values(Platform::kCpu, Platform::kRocmSim),
                         NameOf);

}  // namespace
}  // namespace hilo
