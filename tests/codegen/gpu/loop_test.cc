// Loops, transposes, updates and concatenates.
#include <string>

#include "absl/strings/str_replace.h"
#include "ir/str_cat.h"
#include "tests/codegen/gpu/simulated_run.h"
#include "tests/support/parse.h"

namespace hilo {
namespace {

TEST_P(SimulatedRun, LoopTouchesEachByteOnce) {
  const SimulatorCounters counters = ExpectAgreement(R"(
    x = f32[1031,160] parameter(0)
    ROOT y = f32[1031,160] negate(x))");
  EXPECT_EQ(counters.bytes_read, 1031 * 160 * 4);
  EXPECT_EQ(counters.bytes_written, 1031 * 160 * 4);
  // Only the threads past the end, which repeat the last access, use part of a sector.
  EXPECT_GT(counters.bytes_requested, 0.999 * counters.bytes_in_touched_sectors);
}

TEST_P(SimulatedRun, LoopTakesAComplexNumberInOneAccess) {
  const SimulatorCounters counters = ExpectAgreement(R"(
    x = c128[512] parameter(0)
    y = c64[512] parameter(1)
    ROOT r = (c128[512], c64[512]) tuple(c128[512] negate(x), c64[512] negate(y)))");
  EXPECT_EQ(counters.bytes_requested, counters.bytes_in_touched_sectors);
}

TEST_P(SimulatedRun, LoopMixesWidthsAndBroadcasts) {
  ExpectAgreement(R"(
    x = bf16[257,136] parameter(0)
    row = s8[136] parameter(1)
    column = pred[257] parameter(2)
    rows = s8[257,136] broadcast(row), dimensions={1}
    columns = pred[257,136] broadcast(column), dimensions={0}
    other = bf16[257,136] convert(rows)
    y = bf16[257,136] select(columns, x, other)
    z = pred[257,136] compare(x, other), direction=LT
    ROOT r = (bf16[257,136], pred[257,136]) tuple(y, z))",
                  {.least = 0, .most = 1});
}

TEST_P(SimulatedRun, LoopReadsUnalignedAndPadded) {
  ExpectAgreement(R"(
    x = f32[130,260] parameter(0)
    zero = f32[] constant(0)
    inner = f32[128,256] slice(x), slice={[1:129], [1:257]}
    part = f32[126,128] slice(x), slice={[0:126], [4:132]}
    padded = f32[128,256] pad(part, zero), padding=1_1x1_0_1
    flipped = f32[128,256] reverse(inner), dimensions={1}
    ROOT y = f32[128,256] add(flipped, padded))");
}

TEST_P(SimulatedRun, TransposeIsCoalescedAndFreeOfBankConflicts) {
  const SimulatorCounters counters = ExpectAgreement(R"(
    x = f32[3,64,96] parameter(0)
    ROOT y = f32[3,96,64] transpose(x), dimensions={0,2,1})",
                                                     {.most = 1000});
  EXPECT_EQ(counters.bytes_requested, counters.bytes_in_touched_sectors);
  EXPECT_EQ(counters.bank_conflicts, 0);
}

TEST_P(SimulatedRun, TransposeHasRaggedTilesOfAnyWidth) {
  for (const auto& [type, rows] :
       {std::pair("s8", "36"), {"bf16", "35"}, {"f64", "38"}, {"c128", "33"}}) {
    const SimulatorCounters counters =
        ExpectAgreement(absl::StrReplaceAll(R"(
          x = $T[$R,2,44] parameter(0)
          y = $T[44,2,$R] parameter(1)
          t = $T[44,2,$R] transpose(x), dimensions={2,1,0}
          ROOT z = $T[44,2,$R] add(t, y))",
                                            {{"$T", type}, {"$R", rows}}),
                        {.least = -50, .most = 50});
    EXPECT_EQ(counters.bank_conflicts, 0) << type;
  }
}

TEST_P(SimulatedRun, UpdateSliceClampsItsStart) {
  ExpectAgreement(R"(
    x = f32[300,128] parameter(0)
    update = f32[290,128] parameter(1)
    start = s32[] parameter(2)
    ROOT y = f32[300,128] dynamic-update-slice(x, update, start, start))",
                  {.least = 11, .most = 99});
}

TEST_P(SimulatedRun, ConcatenateGivesEachPieceItsBlocks) {
  ExpectAgreement(R"(
    x = f32[100,256] parameter(0)
    y = f32[100,3] parameter(1)
    z = f32[100,1] parameter(2)
    ROOT r = f32[100,516] concatenate(x, y, z, x), dimensions={1})");
}

// One kernel for all of them would have more arguments than a launch has room for.
TEST_P(SimulatedRun, ChainOfSelectsFitsTheArgumentsOfALaunch) {
  std::string entry = "a0 = s32[8] parameter(0)\n";
  for (int i = 1; i <= 300; ++i) {
    StrAppend(entry, "a", i, " = s32[8] select(pred[8] parameter(", 2 * i - 1,
              "), s32[8] parameter(", 2 * i, "), a", i - 1, ")\n");
  }
  EXPECT_EQ(ExpectAgreement(entry, {.least = 0, .most = 1}).launches, 2);
}

// The arrays are tiny, but their positions in the padding pass 2^32.
TEST_P(SimulatedRun, IndicesAreWideEnoughForThePadding) {
  ExpectAgreement(R"(
    x = f32[8] parameter(0)
    v = f32[] parameter(1)
    ROOT r = f32[8] pad(x, v), padding=-4294967294_-25769803785_4294967297)",
                  {.least = 1, .most = 99});
  ExpectAgreement(R"(
    x = f32[8] parameter(0)
    ROOT r = f32[2] reduce-window(x, f32[] constant(0)),
      window={size=2 stride=4294967296 pad=4294967296_0}, to_apply=plus)",
                  {.least = 1, .most = 99},
                  "plus { ROOT r = f32[] add(f32[] parameter(0), f32[] parameter(1)) }");
}

// Huge angles take the libraries' slow paths, through 128-bit arithmetic and the bits of 2/pi.
TEST_P(SimulatedRun, MathLibraryRunsOnModelledInstructions) {
  ExpectAgreement(R"(
    x = f64[6] parameter(0)
    y = f64[6] parameter(1)
    s = f64[6] sine(x)
    t = f64[6] tan(x)
    c = f64[6] cbrt(x)
    p = f64[6] power(x, y)
    m = f64[6] remainder(x, y)
    ROOT r = (f64[6], f64[6], f64[6], f64[6], f64[6]) tuple(s, t, c, p, m))",
                  {.arguments = {LiteralOrDie("f64[6] {0.5, -3, 1e10, 1e22, -7e283, 1.7e308}"),
                                 LiteralOrDie("f64[6] {2.5, 3, -0.1, 7, 7e207, 0.3}")},
                   .bounds = {.relative = 1e-15}});
}

}  // namespace
}  // namespace hilo
