#include "absl/strings/substitute.h"
#include "tests/codegen/emitters/agreement.h"

namespace hilo {
namespace {

// Tails of channels, pixels and blocks, in both layouts and in one dimension.
TEST(DepthwiseTest, Filters) {
  const char* const kConvolutions[] = {
      "f32[2,11,37,21] convolution(f32[2,11,37,21] parameter(0), f32[3,5,1,21] parameter(1)), "
      "window={size=3x5 pad=1_1x2_2}, dim_labels=b01f_01io->b01f, feature_group_count=21",
      "f32[1,9,7,64] convolution(bf16[1,18,17,64] parameter(0), bf16[64,1,5,2] parameter(1)), "
      "window={size=5x2 stride=2x2 pad=1_2x-1_0 rhs_dilate=1x3 rhs_reversal=1x0}, "
      "dim_labels=b01f_oi01->b01f, feature_group_count=64",
      "f32[2,301,16] convolution(f32[2,301,16] parameter(0), f32[11,1,16] parameter(1)), "
      "window={size=11 pad=10_0}, dim_labels=b0f_0io->b0f, feature_group_count=16",
      "f32[1,3,19,139] convolution(f32[1,3,37,139] parameter(0), f32[3,1,3,5] parameter(1)), "
      "window={size=3x5 stride=2x1 pad=1_1x2_2 rhs_reversal=0x1}, dim_labels=bf01_oi01->bf01, "
      "feature_group_count=3"};
  for (const char* convolution : kConvolutions) {
    EXPECT_TRUE(AgreesWithInterpreter(
        absl::Substitute("ENTRY main { c = $0  ROOT r = negate(c) }", convolution), kSumBounds));
  }
}

TEST(DepthwiseTest, GradientsOfFilters) {
  const char* const kConvolutions[] = {
      "f32[3,3,1,21] convolution(f32[2,11,37,21] parameter(0), f32[2,11,37,21] parameter(1)), "
      "window={size=11x37 pad=1_1x1_1}, dim_labels=f01b_i01o->01bf, batch_group_count=21",
      "f32[7,5,1,128] convolution(f32[2,9,8,128] parameter(0), f32[2,5,4,128] parameter(1)), "
      "window={size=5x4 pad=3_3x1_2 rhs_dilate=2x2 rhs_reversal=0x1}, "
      "dim_labels=f01b_i01o->01bf, batch_group_count=128",
      "f32[5,1,3,3] convolution(f32[3,5,19,21] parameter(0), f32[3,5,19,21] parameter(1)), "
      "window={size=19x21 pad=1_1x1_1}, dim_labels=fb01_io01->fb01, batch_group_count=5"};
  for (const char* convolution : kConvolutions) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute("ENTRY main { ROOT c = $0 }", convolution),
                                      kSumBounds));
  }
}

// The last row and column of the input are infinite. Only the last taps meet them, although the
// blocks and the vectors reach further.
TEST(DepthwiseTest, AnInfinityReachesOnlyItsOwnTaps) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    infinity = f32[] constant(inf)
    planes = f32[3,5,21,23] pad(f32[3,5,20,22] parameter(0), infinity), padding=0_0x0_0x0_1x0_1
    by_planes = f32[5,1,3,3] convolution(planes, f32[3,5,19,21] parameter(1)), window={size=19x21}, dim_labels=fb01_io01->fb01, batch_group_count=5
    image = f32[1,21,39,16] pad(f32[1,20,38,16] parameter(2), infinity), padding=0_0x0_1x0_1x0_0
    by_pixels = f32[3,3,1,16] convolution(image, f32[1,19,37,16] parameter(3)), window={size=19x37}, dim_labels=f01b_i01o->01bf, batch_group_count=16
    ROOT r = tuple(by_planes, by_pixels)
  })",
                                    kSumBounds));
}

}  // namespace
}  // namespace hilo
