// Tiled dots and convolutions, and the dots that go to a library.
#include <string>

#include "absl/strings/str_replace.h"
#include "ir/str_cat.h"
#include "tests/codegen/gpu/simulated_run.h"

namespace hilo {
namespace {

std::string Dot(const char* type, int64_t batch, int64_t m, int64_t n, int64_t k) {
  return absl::StrReplaceAll(R"(
    a = $T[$B,$M,$K] parameter(0)
    b = $T[$B,$K,$N] parameter(1)
    ROOT c = $T[$B,$M,$N] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0},
      lhs_contracting_dims={2}, rhs_contracting_dims={1})",
                             {{"$T", type},
                              {"$B", StrCat(batch)},
                              {"$M", StrCat(m)},
                              {"$N", StrCat(n)},
                              {"$K", StrCat(k)}});
}

TEST_P(SimulatedRun, DotHasRaggedTiles) {
  ExpectAgreement(Dot("f32", 3, 33, 19, 37));
  ExpectAgreement(Dot("bf16", 1, 150, 200, 40), {.least = -1, .most = 1});
  ExpectAgreement(Dot("f64", 1, 3, 130, 9));
  ExpectAgreement(Dot("s64", 1, 300, 4, 6));
}

TEST_P(SimulatedRun, DotBlocksRegisters) { ExpectAgreement(Dot("s32", 1, 500, 516, 5)); }

TEST_P(SimulatedRun, DotWithFewTilesSplitsItsSteps) {
  EXPECT_EQ(ExpectAgreement(Dot("f32", 2, 9, 20, 1001)).launches, 2);
  EXPECT_EQ(ExpectAgreement(Dot("f32", 1, 1, 64, 512)).launches, 2);
}

TEST_P(SimulatedRun, LargeDotNeedsNoTransposingKernel) {
  const SimulatorCounters counters = ExpectAgreement(R"(
    a = f32[96,2,120] parameter(0)
    b = f32[2,100,96] parameter(1)
    ROOT c = f32[2,120,100] dot(a, b), lhs_batch_dims={1}, rhs_batch_dims={0},
      lhs_contracting_dims={0}, rhs_contracting_dims={2})");
  EXPECT_EQ(counters.bytes_requested, 0);  // No generated kernel ran.
}

// The heads lie between the rows and the steps, so no one stride leads from batch to batch.
TEST_P(SimulatedRun, HugeDotGetsOperandsThatALibraryReads) {
  if (GetParam().arch != "gfx90a") return;  // The interpreter takes a second, and targets agree.
  const SimulatorCounters counters = ExpectAgreement(R"(
    a = f32[2,256,2,256] parameter(0)
    all = f32[3,2,256,256] parameter(1)
    b = f32[2,2,256,256] slice(all), slice={[1:3], [0:2], [0:256], [0:256]}
    ROOT c = f32[2,2,256,256] dot(a, b), lhs_batch_dims={0,2}, rhs_batch_dims={0,1},
      lhs_contracting_dims={3}, rhs_contracting_dims={3})");
  EXPECT_EQ(counters.bytes_read, 2 * 4 * 256 * 256 * 4);  // Only the two copies are generated.
  EXPECT_EQ(counters.bytes_written, counters.bytes_read);
}

// The simulated library rounds to TF32 where it may, and these numbers have a bit too many for it.
TEST_P(SimulatedRun, FastMathKeepsTheAlgorithmOfADot) {
  const SimulatorCounters counters =
      ExpectAgreement(R"(
    a = f32[1024,2] parameter(0)
    b = f32[2,1024] parameter(1)
    ROOT c = f32[1024,1024] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0},
      algorithm=dot_f32_f32_f32)",
                      {.least = 2049, .most = 2800, .fast_math = true});
  EXPECT_EQ(counters.bytes_written, 0);  // The library did it.
}

TEST_P(SimulatedRun, ConvolutionIsAMatmulWithAnEpilogue) {
  const SimulatorCounters counters = ExpectAgreement(R"(
    x = f32[2,15,14,8] parameter(0)
    w = f32[3,3,8,24] parameter(1)
    bias = f32[24] parameter(2)
    y = f32[2,8,14,24] convolution(x, w), window={size=3x3 stride=2x1 pad=1_1x1_1},
      dim_labels=b01f_01io->b01f
    biases = f32[2,8,14,24] broadcast(bias), dimensions={3}
    ROOT z = f32[2,8,14,24] maximum(y, biases))");
  EXPECT_EQ(counters.launches, 1);
}

TEST_P(SimulatedRun, ConvolutionGradientsAndGroups) {
  ExpectAgreement(R"(
    x = f32[4,6,12,12] parameter(0)
    g = f32[4,8,6,6] parameter(1)
    w = f32[8,6,3,3] parameter(2)
    d = f32[6,1,3,3] parameter(3)
    by_weights = f32[8,6,3,3] convolution(x, g), window={size=6x6 pad=0_1x0_1 rhs_dilate=2x2},
      dim_labels=fb01_io01->fb01
    by_input = f32[4,6,12,12] convolution(g, w),
      window={size=3x3 pad=2_1x2_1 lhs_dilate=2x2 rhs_reversal=1x1}, dim_labels=bf01_io01->bf01
    depthwise = f32[4,6,12,12] convolution(x, d), window={size=3x3 pad=1_1x1_1},
      dim_labels=bf01_oi01->bf01, feature_group_count=6
    ROOT r = (f32[8,6,3,3], f32[4,6,12,12], f32[4,6,12,12]) tuple(by_weights, by_input, depthwise))");
}

}  // namespace
}  // namespace hilo
