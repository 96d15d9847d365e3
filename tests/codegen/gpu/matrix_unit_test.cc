// Dots and convolutions on the matrix units.
#include <cmath>
#include <limits>
#include <string>

#include "absl/strings/str_replace.h"
#include "ir/str_cat.h"
#include "tests/codegen/gpu/simulated_run.h"

namespace hilo {
namespace {

std::string Dot(std::string_view input, std::string_view result, int m, int n, int k,
                std::string_view attributes = "") {
  return StrCat("a = ", input, "[", m, ",", k, "] parameter(0)\n b = ", input, "[", k, ",", n,
                "] parameter(1)\n ROOT c = ", result, "[", m, ",", n,
                "] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}", attributes);
}

// Some are whole tiles, some end within one, and some allow no wide load.
int AwkwardSize(Choices& choices) {
  return choices.Of({8, 9, 16, 17, 24, 31, 40, 64, 66, 100, 136});
}

// Each operand is contiguous along its steps or not. The right one may be dequantized on its way.
std::string RandomDot(Choices& choices) {
  const std::string type =
      choices.Of({"bf16", "bf16", "f16", "f32", "s8", "f64", "f8e4m3fn", "f8e5m2fnuz"});
  const int m = AwkwardSize(choices);
  const int n = AwkwardSize(choices);
  const int k = AwkwardSize(choices) * choices.Of({1, 1, 3});
  const int left_steps = choices.Of({1, 2});
  const int right_steps = choices.Of({1, 2});
  const auto sizes = [&](int lines, int steps) {
    return steps == 2 ? StrCat(lines, ",", k) : StrCat(k, ",", lines);
  };
  const char* right =
      choices.Of({"b = $T[$B,$R] parameter(1)",
                  "b = $T[$B,$R] convert(s8[$B,$R] negate(s8[$B,$R] parameter(1)))"});
  return absl::StrReplaceAll(StrCat("a = $T[$B,$L] parameter(0)\n", right, R"(
        ROOT c = $S[$B,$M,$N] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0},
          lhs_contracting_dims={$I}, rhs_contracting_dims={$J})"),
                             {{"$T", type},
                              {"$S", type == "s8"    ? "s32"
                                     : type == "f64" ? "f64"
                                                     : "f32"},
                              {"$B", StrCat(choices.Of({1, 3}))},
                              {"$M", StrCat(m)},
                              {"$N", StrCat(n)},
                              {"$L", sizes(m, left_steps)},
                              {"$R", sizes(n, right_steps)},
                              {"$I", StrCat(left_steps)},
                              {"$J", StrCat(right_steps)}});
}

// A convolution, or one of the forms that its gradients have, with a bias and a residual after it.
std::string RandomConvolution(Choices& choices) {
  const int size = choices.Of({7, 8, 11});
  const int window = choices.Of({1, 2, 3});
  const int padding = choices.Of({0, 1, 2});
  const int form = choices.Of({0, 0, 1, 2, 3});
  const int stride = form == 1 ? 2 : 1;
  const int input_dilation = form == 2 ? 2 : 1;
  const int window_dilation = form == 3 ? 2 : 1;
  const int out =
      ((size - 1) * input_dilation + padding + 1 - (window - 1) * window_dilation) / stride + 1;
  const int groups = choices.Of({1, 1, 2});
  const int inputs = choices.Of({8, 9, 16, 40});
  const int outputs = groups * choices.Of({8, 12, 33, 64});
  const bool channels_last = choices.Of({true, true, false});
  const auto image = [&](int side, int channels) {
    return channels_last ? StrCat("2,", side, ",", side, ",", channels)
                         : StrCat("2,", channels, ",", side, ",", side);
  };
  const auto twice = [](const auto& x) { return StrCat(x, "x", x); };
  return absl::StrReplaceAll(
      R"(
      x = $T[$X] parameter(0)
      w = $T[$W] parameter(1)
      y = $T[$Y] convolution(x, w), window={$O}, dim_labels=$L, feature_group_count=$G
      bias = $T[$Y] broadcast($T[$C] parameter(2)), dimensions={$D}
      biased = $T[$Y] maximum(y, bias)
      ROOT z = $T[$Y] add(biased, $T[$Y] parameter(3)))",
      {{"$T", choices.Of({"bf16", "f16"})},
       {"$X", image(size, groups * inputs)},
       {"$Y", image(out, outputs)},
       {"$W", channels_last ? StrCat(window, ",", window, ",", inputs, ",", outputs)
                            : StrCat(outputs, ",", inputs, ",", window, ",", window)},
       {"$O", StrCat("size=", twice(window), " stride=", twice(stride),
                     " pad=", twice(StrCat(padding, "_1")), " lhs_dilate=", twice(input_dilation),
                     " rhs_dilate=", twice(window_dilation))},
       {"$L", channels_last ? "b01f_01io->b01f" : "bf01_oi01->bf01"},
       {"$G", StrCat(groups)},
       {"$C", StrCat(outputs)},
       {"$D", channels_last ? "3" : "1"}});
}

TEST_P(MatrixUnits, AgreeOnRandomDots) {
  ForEachSeed(6, [&](Choices& choices) {
    const SimulatorCounters counters = ExpectAgreement(RandomDot(choices));
    if (counters.matrix_multiply_adds > 0) EXPECT_EQ(counters.bank_conflicts, 0);
  });
}

TEST_P(MatrixUnits, AgreeOnRandomConvolutions) {
  ForEachSeed(3, [&](Choices& choices) {
    const SimulatorCounters counters =
        ExpectAgreement(RandomConvolution(choices), {.least = -2, .most = 2});
    EXPECT_GT(counters.matrix_multiply_adds, 0);
    EXPECT_EQ(counters.bank_conflicts, 0);
  });
}

// On sm_87 this has the largest tiles, three stages and dynamic shared memory.
TEST_P(MatrixUnits, PipelineManySlabs) {
  if (GetParam().arch != "sm_87") return;  // The others have too many multiprocessors to fill.
  const SimulatorCounters counters = ExpectAgreement(R"(
    x = bf16[1,30,32,16] parameter(0)
    w = bf16[3,3,16,256] parameter(1)
    ROOT y = bf16[1,30,32,256] convolution(x, w), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f)");
  EXPECT_EQ(counters.matrix_multiply_adds, 1024 * 256 * 192);
  EXPECT_EQ(counters.bank_conflicts, 0);
}

TEST_P(MatrixUnits, SplitLongSums) {
  const SimulatorCounters counters = ExpectAgreement(Dot("bf16", "f32", 9, 8, 20001));
  EXPECT_EQ(counters.launches, 2);
  EXPECT_GT(counters.matrix_multiply_adds, 0);
}

// The steps that pad a slab must not turn an infinity into a NaN, nor may a NaN reach another row.
TEST_P(MatrixUnits, KeepSpecialValuesInTheirPlaces) {
  RunOptions options;
  for (const Int64s& sizes : {Int64s{17, 20}, Int64s{20, 9}}) {
    Literal& x =
        options.arguments.emplace_back(Literal::Create(Shape(ElementType::kBF16, sizes)).value());
    for (int64_t i = 0; i < x.shape().element_count(); ++i) x.SetDouble(i, 1);
    x.SetDouble(x.shape().element_count() - 1, std::numeric_limits<double>::infinity());
    x.SetDouble(1, std::nan(""));
    x.SetDouble(43, -0.0);
  }
  EXPECT_GT(ExpectAgreement(Dot("bf16", "f32", 17, 9, 20), options).matrix_multiply_adds, 0);
}

using ExactProducts = SimulatedRunOn;

TEST_F(ExactProducts, F32IsNotTf32UnlessAllowed) {
  if (!Choose({Platform::kCudaSim, "sm_87"})) GTEST_SKIP() << "there is no CUDA toolkit";
  const auto uses_unit = [&](std::string_view attributes, RunOptions options) {
    return ExpectAgreement(Dot("f32", "f32", 20, 24, 40, attributes), options)
               .matrix_multiply_adds > 0;
  };
  EXPECT_FALSE(uses_unit("", {}));
  EXPECT_FALSE(uses_unit(", operand_precision={highest,highest}", {.fast_math = true}));
  EXPECT_TRUE(uses_unit("", {.fast_math = true}));
  EXPECT_TRUE(uses_unit(", algorithm=dot_tf32_tf32_f32", {}));
}

// The sums need 16 bits, and the instruction for f8 keeps 14.
TEST_F(ExactProducts, F8KeepsItsSumsUnlessAllowed) {
  if (!Choose({Platform::kCudaSim, "sm_89"})) GTEST_SKIP() << "there is no CUDA toolkit";
  const std::string dot = Dot("f8e4m3fn", "f32", 16, 16, 60);
  EXPECT_GT(ExpectAgreement(dot, {.least = 11, .most = 30}).matrix_multiply_adds, 0);
  ExpectAgreement(dot, {.fast_math = true});
  ExpectAgreement(Dot("f8e5m2", "f32", 32, 64, 48), {.fast_math = true});
}

TEST_F(ExactProducts, Gfx90aKeepsDenormalsUnlessAllowed) {
  ASSERT_TRUE(Choose({Platform::kRocmSim, "gfx90a"}));
  RunOptions options;
  for (const double value : {0x1p-20, 1024.0}) {
    Literal& x =
        options.arguments.emplace_back(Literal::Create(Shape(ElementType::kF16, {16, 16})).value());
    for (int64_t i = 0; i < 256; ++i) x.SetDouble(i, value);
  }
  EXPECT_GT(ExpectAgreement(Dot("f16", "f32", 16, 16, 16), options).matrix_multiply_adds, 0);
  ExpectAgreement(Dot("f16", "f32", 16, 16, 16), {.fast_math = true});
}

}  // namespace
}  // namespace hilo
