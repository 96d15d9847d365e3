// Reads that are strided or overlap use whole sectors.
#include "tests/codegen/gpu/simulated_run.h"

namespace hilo {
namespace {

void ExpectWholeSectors(const SimulatorCounters& counters) {
  EXPECT_GE(counters.bytes_requested, 0.85 * counters.bytes_in_touched_sectors);
}

TEST_P(SimulatedRun, InterleavedChannelsAreReadWhole) {
  const SimulatorCounters counters = ExpectAgreement(R"(
    x = f32[67,131,3] parameter(0)
    r = f32[67,131,1] slice(x), slice={[0:67], [0:131], [0:1]}
    g = f32[67,131,1] slice(x), slice={[0:67], [0:131], [1:2]}
    b = f32[67,131,1] slice(x), slice={[0:67], [0:131], [2:3]}
    ROOT grey = f32[67,131,1] add(f32[67,131,1] multiply(r, g), b))");
  ExpectWholeSectors(counters);
  EXPECT_EQ(counters.bank_conflicts, 0);
}

TEST_P(SimulatedRun, InterleavedChannelsAreWrittenWhole) {
  ExpectWholeSectors(ExpectAgreement(R"(
    x = f32[67,131,3] parameter(0)
    r = f32[67,131,1] slice(x), slice={[0:67], [0:131], [0:1]}
    g = f32[67,131,1] slice(x), slice={[0:67], [0:131], [1:2]}
    b = f32[67,131,1] slice(x), slice={[0:67], [0:131], [2:3]}
    sum = f32[67,131,1] add(r, g)
    product = f32[67,131,1] multiply(g, b)
    ROOT y = f32[67,131,3] concatenate(b, sum, product), dimensions={2})"));
}

TEST_P(SimulatedRun, StencilIsReadWhole) {
  const SimulatorCounters counters = ExpectAgreement(R"(
    x = f32[70,301] parameter(0)
    padded = f32[72,303] pad(x, f32[] constant(7)), padding=1_1x1_1
    up = f32[70,301] slice(padded), slice={[0:70], [1:302]}
    down = f32[70,301] slice(padded), slice={[2:72], [1:302]}
    left = f32[70,301] slice(padded), slice={[1:71], [0:301]}
    right = f32[70,301] slice(padded), slice={[1:71], [2:303]}
    ROOT y = f32[70,301] add(f32[70,301] multiply(up, down), f32[70,301] subtract(left, right)))");
  ExpectWholeSectors(counters);
  EXPECT_EQ(counters.bank_conflicts, 0);
}

TEST_P(SimulatedRun, PoolingIsReadWhole) {
  const SimulatorCounters counters = ExpectAgreement(R"(
    x = f32[2,3,64,128] parameter(0)
    ROOT y = f32[2,3,32,64] reduce-window(x, f32[] constant(-inf)),
      window={size=1x1x3x3 stride=1x1x2x2 pad=0_0x0_0x1_0x1_0}, to_apply=max)");
  ExpectWholeSectors(counters);
  EXPECT_EQ(counters.bank_conflicts, 0);
}

// The array's size is odd, so that no word may be read across its end.
TEST_P(SimulatedRun, FilterOverBytesIsReadWhole) {
  ExpectWholeSectors(ExpectAgreement(R"(
    x = f32[1,75,201,3] convert(u8[1,75,201,3] parameter(0))
    w = f32[5,5,1,3] parameter(1)
    ROOT y = f32[1,75,201,3] convolution(x, w), window={size=5x5 pad=2_2x2_2}, dim_labels=b01f_01io->b01f,
      feature_group_count=3)",
                                     {.least = 0, .most = 255}));
}

TEST_P(SimulatedRun, ReversedAndSkippingReadsFindTheirBox) {
  ExpectAgreement(R"(
    x = f64[3,61,203] parameter(0)
    y = bf16[3,61,203] parameter(1)
    mirrored = f64[3,61,203] reverse(x), dimensions={1,2}
    thin = f64[3,30,67] slice(mirrored), slice={[0:3], [1:61:2], [2:203:3]}
    near = bf16[3,30,67] slice(y), slice={[0:3], [7:37], [101:168]}
    ROOT z = f64[3,30,67] add(thin, f64[3,30,67] convert(near)))");
}

}  // namespace
}  // namespace hilo
