// Staged kernels against the interpreter, which stores every pair and skips nothing.
#include <algorithm>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "codegen/stages.h"
#include "ir/formats/parser.h"
#include "ir/kernel_plan.h"
#include "ir/random_literal.h"
#include "ir/status.h"
#include "tests/codegen/emitters/agreement.h"

namespace hilo {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Two heads. $MASKED makes `masked` from `scores`, with the help of `row`, `column` and `given`.
constexpr std::string_view kForward = R"(
plus { a = $A[] parameter(0)  b = $A[] parameter(1)  ROOT r = $A[] add(a, b) }
larger { a = $A[] parameter(0)  b = $A[] parameter(1)  ROOT r = $A[] maximum(a, b) }
ENTRY main {
  q = $T[$R,2,$K] parameter(0)
  k = $T[$C,2,$K] parameter(1)
  v = $T[$C,2,$N] parameter(2)
  given = $A[$R,$C] parameter(3)
  cotangent = $T[2,$R,$N] parameter(4)
  zero = $A[] constant(0)
  zeros = $A[2,$R,$C] broadcast(zero), dimensions={}
  least = $A[] constant(-inf)
  filler = $A[] constant($FILLER)
  fillers = $A[2,$R,$C] broadcast(filler), dimensions={}
  row = s32[2,$R,$C] iota(), iota_dimension=1
  column = s32[2,$R,$C] iota(), iota_dimension=2
  causal = pred[2,$R,$C] compare(row, column), direction=GE
  bias = $A[2,$R,$C] broadcast(given), dimensions={1,2}
  scores = $A[2,$R,$C] dot(q, k), lhs_batch_dims={1}, lhs_contracting_dims={2},
                                  rhs_batch_dims={1}, rhs_contracting_dims={2}
  $MASKED
  top = $A[2,$R] reduce(masked, least), dimensions={2}, to_apply=larger
  tops = $A[2,$R,$C] broadcast(top), dimensions={0,1}
  lowered = $A[2,$R,$C] subtract(masked, tops)
  e = $A[2,$R,$C] exponential(lowered)
  total = $A[2,$R] reduce(e, zero), dimensions={2}, to_apply=plus
  totals = $A[2,$R,$C] broadcast(total), dimensions={0,1}
  wide_p = $A[2,$R,$C] divide(e, totals)
  p = $T[2,$R,$C] convert(wide_p)
  o = $T[2,$R,$N] dot(p, v), lhs_batch_dims={0}, lhs_contracting_dims={2},
                             rhs_batch_dims={1}, rhs_contracting_dims={0}
)";

// `do` depends on `o`, so that the gradient is a second kernel.
constexpr std::string_view kBackward = R"(
  do = $T[2,$R,$N] multiply(o, cotangent)
  dp = $A[2,$R,$C] dot(do, v), lhs_batch_dims={0}, lhs_contracting_dims={2},
                               rhs_batch_dims={1}, rhs_contracting_dims={2}
  weighted = $A[2,$R,$C] multiply(dp, wide_p)
  mean = $A[2,$R] reduce(weighted, zero), dimensions={2}, to_apply=plus
  means = $A[2,$R,$C] broadcast(mean), dimensions={0,1}
  centred = $A[2,$R,$C] subtract(dp, means)
  wide_ds = $A[2,$R,$C] multiply(centred, wide_p)
  ds = $T[2,$R,$C] convert(wide_ds)
  dq = $T[2,$R,$K] dot(ds, k), lhs_batch_dims={0}, lhs_contracting_dims={2},
                               rhs_batch_dims={1}, rhs_contracting_dims={0}
  dk = $T[2,$C,$K] dot(ds, q), lhs_batch_dims={0}, lhs_contracting_dims={1},
                               rhs_batch_dims={1}, rhs_contracting_dims={0}
  dv = $T[2,$N,$C] dot(do, p), lhs_batch_dims={0}, lhs_contracting_dims={1},
                               rhs_batch_dims={0}, rhs_contracting_dims={1}
  ROOT all = ($T[2,$R,$N], $T[2,$R,$K], $T[2,$C,$K], $T[2,$N,$C]) tuple(o, dq, dk, dv)
)";

constexpr std::string_view kNoMask = "masked = $A[2,$R,$C] add(scores, zeros)";
constexpr std::string_view kCausal = "masked = $A[2,$R,$C] select(causal, scores, fillers)";
constexpr std::string_view kAdditive = R"(
  offsets = $A[2,$R,$C] select(causal, zeros, fillers)
  masked = $A[2,$R,$C] add(scores, offsets))";
constexpr std::string_view kCausalWithBias = R"(
  biased = $A[2,$R,$C] add(scores, bias)
  masked = $A[2,$R,$C] select(causal, biased, fillers))";
constexpr std::string_view kFromMemory = R"(
  hidden = pred[2,$R,$C] compare(bias, zeros), direction=LT
  masked = $A[2,$R,$C] select(hidden, fillers, scores))";

enum Argument : uint8_t { kQuery, kKey, kValue, kGiven, kCotangent };
using Edit = std::function<void(std::vector<Literal>&)>;

struct Attention {
  std::string_view masked = kCausal;
  std::string_view filler = "-1e9";
  std::string_view type = "f32";
  int64_t rows = 131;
  int64_t columns = 139;
  int64_t depth = 5;
  int64_t features = 7;
  bool has_gradient = true;

  std::string Text() const {
    std::string text = StrCat(kForward, has_gradient ? kBackward : "", "}");
    absl::StrReplaceAll({{"$MASKED", std::string(masked)}}, &text);
    return absl::StrReplaceAll(text, {{"$FILLER", std::string(filler)},
                                      {"$T", std::string(type)},
                                      {"$A", type == "f64" ? "f64" : "f32"},
                                      {"$R", StrCat(rows)},
                                      {"$C", StrCat(columns)},
                                      {"$K", StrCat(depth)},
                                      {"$N", StrCat(features)}});
  }
};

absl::StatusOr<int64_t> CountStagedKernels(const Module& module) {
  PassManager passes;
  HILO_RETURN_IF_ERROR(AddPlatformPasses(passes, {}));
  const std::unique_ptr<Module> copy = module.Clone();
  HILO_RETURN_IF_ERROR(passes.Run(*copy).status());
  return std::ranges::count_if(copy->entry()->PostOrder(), [](const Instruction* instruction) {
    return HasPlan(*instruction) && PlanOf(*instruction).kind == FusionKind::kStaged;
  });
}

absl::Status Check(const std::string& text, int64_t kernels, const ErrorBounds& bounds,
                   const Edit& edit, const std::vector<CompileOptions>& targets) {
  HILO_ASSIGN_OR_RETURN(const auto module, ParseModule(StrCat(Reducers(), text)));
  HILO_ASSIGN_OR_RETURN(const int64_t staged, CountStagedKernels(*module));
  if (staged != kernels) return Internal("there are ", staged, " staged kernels");
  std::vector<Shape> shapes;
  for (const Instruction* parameter : module->entry()->parameters())
    shapes.push_back(parameter->shape());
  HILO_ASSIGN_OR_RETURN(std::vector<Literal> arguments, RandomLiterals(shapes, 1));
  if (edit) edit(arguments);
  return CompareWithInterpreter(*module, arguments, targets, bounds).status();
}

// The host's own vectors, and narrower ones with other sizes of block and chunk.
std::vector<CompileOptions> Widths() {
  std::vector<CompileOptions> targets = {{}};
#ifdef __x86_64__
  targets.push_back({.arch = __builtin_cpu_supports("avx512f") ? "x86-64-v3" : "x86-64-v2"});
#endif
  return targets;
}

constexpr ErrorBounds kF32Bounds = {.absolute = 2e-6, .relative = 2e-5};

absl::Status Check(const Attention& attention, const ErrorBounds& bounds = kF32Bounds) {
  return Check(attention.Text(), 1 + attention.has_gradient, bounds, nullptr, Widths());
}

absl::Status CheckEdited(const Attention& attention, const Edit& edit) {
  return Check(attention.Text(), 1 + attention.has_gradient, kF32Bounds, edit, {{}});
}

Edit SetLast(Argument argument, double value) {
  return [=](std::vector<Literal>& arguments) {
    arguments[argument].SetDouble(arguments[argument].shape().element_count() - 1, value);
  };
}

TEST(Staged, AttentionAtAwkwardSizes) {
  EXPECT_EQ(Check({.masked = kNoMask}), absl::OkStatus());
  EXPECT_EQ(Check({.rows = 128, .columns = 192, .depth = 32, .features = 17}), absl::OkStatus());
  EXPECT_EQ(Check({.rows = 1070, .columns = 33, .depth = 2, .features = 3}), absl::OkStatus());
}

TEST(Staged, ARowOfMoreChunksThanOneChainTakes) {
  EXPECT_EQ(Check({.masked = kNoMask,
                   .rows = 32,
                   .columns = 16500,
                   .depth = 2,
                   .features = 1,
                   .has_gradient = false}),
            absl::OkStatus());
}

TEST(Staged, OtherTypes) {
  EXPECT_EQ(Check({.type = "f64"}, {.absolute = 1e-14, .relative = 1e-12}), absl::OkStatus());
  EXPECT_EQ(Check({.type = "bf16"}, {.absolute = 1e-3, .relative = 1.0 / 128}), absl::OkStatus());
}

// Wide enough for the processor's bf16 dot product, which must not flush the denormal values.
TEST(Staged, BF16Products) {
  const Attention attention = {.type = "bf16", .depth = 18, .features = 17};
  EXPECT_EQ(Check(attention, {.absolute = 4e-3, .relative = 1.0 / 128}), absl::OkStatus());
  const Edit shrink = [](std::vector<Literal>& arguments) {
    for (int64_t i = 0; i < arguments[kValue].shape().element_count(); ++i)
      arguments[kValue].SetDouble(i, 1e-38 * (1 + arguments[kValue].GetDouble(i) / 2));
  };
  Attention forward = attention;
  forward.has_gradient = false;
  EXPECT_EQ(Check(forward.Text(), 1, {.relative = 1.0 / 32}, shrink, {{}}), absl::OkStatus());
}

// With equal scores each of 230 shares is 1 / 230, which bf16 rounds down by 0.3%. The exact sum of
// those, times values of 1, rounds to the bf16 below 1. Dividing last would give 1.
TEST(Staged, RoundsTheSharesAsTheModuleDoes) {
  const Attention attention = {
      .masked = kNoMask, .type = "bf16", .columns = 230, .has_gradient = false};
  const Edit level = [](std::vector<Literal>& arguments) {
    for (const Argument argument : {kKey, kValue}) {
      for (int64_t i = 0; i < arguments[argument].shape().element_count(); ++i)
        arguments[argument].SetDouble(i, 1);
    }
  };
  EXPECT_EQ(Check(attention.Text(), 1, {}, level, Widths()), absl::OkStatus());
}

TEST(Staged, MasksAndBiases) {
  EXPECT_EQ(Check({.masked = kAdditive, .filler = "-inf"}), absl::OkStatus());
  EXPECT_EQ(Check({.masked = kCausalWithBias}), absl::OkStatus());
}

TEST(Staged, AMaskInMemoryThatHidesChunksAndWholeRows) {
  const Edit hide = [](std::vector<Literal>& arguments) {
    const int64_t columns = arguments[kGiven].shape().dimension(1);
    for (int64_t i = 0; i < arguments[kGiven].shape().element_count(); ++i) {
      if (i / columns == 70 || i % columns < 128) arguments[kGiven].SetDouble(i, -1);
    }
  };
  EXPECT_EQ(CheckEdited({.masked = kFromMemory}, hide), absl::OkStatus());
  EXPECT_EQ(CheckEdited({.masked = kFromMemory, .filler = "-inf"}, hide), absl::OkStatus());
}

TEST(Staged, HiddenColumnsCountWhereTheyChangeAValue) {
  EXPECT_EQ(CheckEdited({.filler = "-3"}, nullptr), absl::OkStatus());
  EXPECT_EQ(CheckEdited({}, SetLast(kValue, kInfinity)), absl::OkStatus());
  EXPECT_EQ(CheckEdited({}, SetLast(kKey, kNan)), absl::OkStatus());
  EXPECT_EQ(CheckEdited({.masked = kAdditive}, SetLast(kKey, kNan)), absl::OkStatus());
  EXPECT_EQ(CheckEdited({.masked = kAdditive, .has_gradient = false}, SetLast(kKey, 1e20)),
            absl::OkStatus());
  EXPECT_EQ(CheckEdited({},
                        [](std::vector<Literal>& arguments) {
                          arguments[kCotangent].SetDouble(0, kInfinity);
                        }),
            absl::OkStatus());
}

// Sums along both sides and over all pairs. The initial value of the last must count once.
TEST(Staged, SumsOverPairsOfPoints) {
  constexpr char kText[] = R"(
    ENTRY main {
      x = f32[261,3] parameter(0)
      y = f32[131,3] parameter(1)
      zero = f32[] constant(0)
      start = f32[] constant(1000)
      xs = f32[261,131,3] broadcast(x), dimensions={0,2}
      ys = f32[261,131,3] broadcast(y), dimensions={1,2}
      apart = f32[261,131,3] subtract(xs, ys)
      squares = f32[261,131,3] multiply(apart, apart)
      distance = f32[261,131] reduce(squares, zero), dimensions={2}, to_apply=add
      strength = f32[261,131] cosine(distance)
      strengths = f32[261,131,3] broadcast(strength), dimensions={0,1}
      force = f32[261,131,3] multiply(apart, strengths)
      on_x = f32[261,3] reduce(force, zero), dimensions={1}, to_apply=add
      on_y = f32[131,3] reduce(force, zero), dimensions={0}, to_apply=add
      energy = f32[] reduce(distance, start), dimensions={0,1}, to_apply=add
      ROOT all = (f32[261,3], f32[131,3], f32[]) tuple(on_x, on_y, energy)
    })";
  EXPECT_EQ(Check(kText, 2, kSumBounds, nullptr, Widths()), absl::OkStatus());
}

}  // namespace
}  // namespace hilo
