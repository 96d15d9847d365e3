// Holds each way of making an FFT to the interpreter, which computes in f64.
#include <cmath>
#include <string>

#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "codegen/compile.h"
#include "ir/str_cat.h"
#include "tests/codegen/emitters/agreement.h"
#include "tests/support/parse.h"

namespace hilo {
namespace {

// Transforms the last `axes` of random arrays, forwards and backwards. The spectrum that goes into
// the inverse is random too, so it is not real where that of a real signal would be.
testing::AssertionResult TransformsAgree(ElementType signal_type, const Int64s& sizes,
                                         int axes = 1) {
  const bool is_real = !IsComplex(signal_type);
  const Shape signal(signal_type, sizes);
  Int64s kept = sizes;
  if (is_real) kept.back() = kept.back() / 2 + 1;
  const Shape spectrum(ComplexType(ComponentType(signal_type)), kept);
  const Int64Span lengths = Int64Span(sizes).last(axes);
  const auto n = static_cast<double>(Product(lengths));
  // The inverse is scaled up by n, so that one bound suits both results.
  const std::string text = absl::Substitute(
      R"(ENTRY main {
        x = $0 parameter(0)
        y = $1 parameter(1)
        forward = $1 fft(x), fft_type=$2FFT, fft_length={$3}
        inverse = $0 fft(y), fft_type=I$2FFT, fft_length={$3}
        n = $0 convert(s32[$5] broadcast(s32[] constant($4)))
        ROOT r = tuple(forward, multiply(inverse, n))
      })",
      StrCat(signal), StrCat(spectrum), is_real ? "R" : "", absl::StrJoin(lengths, ","),
      Product(lengths), absl::StrJoin(sizes, ","));
  // The bound of docs/numerics.md. The 2-norm of each line is at most about sqrt(n).
  const double unit = ComponentType(signal_type) == ElementType::kF32 ? 0x1p-24 : 0x1p-53;
  return AgreesWithInterpreter(text, {.absolute = 4 * std::log2(2 * n) * unit * std::sqrt(n)});
}

using enum ElementType;

TEST(FftTest, EachRadixWithALineInEachLane) {
  EXPECT_TRUE(TransformsAgree(kC64, {19, 512}));
  EXPECT_TRUE(TransformsAgree(kC128, {9, 2 * 3 * 5 * 7}));
  EXPECT_TRUE(TransformsAgree(kC64, {16, 11 * 13}));
  EXPECT_TRUE(TransformsAgree(kC64, {8, 17 * 61}));
}

TEST(FftTest, RealLinesOfEvenAndOddLengths) {
  EXPECT_TRUE(TransformsAgree(kF32, {35, 400}));
  EXPECT_TRUE(TransformsAgree(kF64, {11, 30}));
  EXPECT_TRUE(TransformsAgree(kF32, {17, 45}));
}

TEST(FftTest, FewerLinesOrEntriesThanLanes) {
  EXPECT_TRUE(TransformsAgree(kC64, {12}));
  EXPECT_TRUE(TransformsAgree(kF32, {3, 20}));
  EXPECT_TRUE(TransformsAgree(kF32, {50, 2}));
  EXPECT_TRUE(TransformsAgree(kC64, {50, 7}));
  EXPECT_TRUE(TransformsAgree(kF32, {5, 1}));
}

TEST(FftTest, SeveralAxes) {
  EXPECT_TRUE(TransformsAgree(kF32, {2, 24, 36}, 2));
  EXPECT_TRUE(TransformsAgree(kC128, {3, 5, 6, 3}, 3));
}

TEST(FftTest, ALongLineIsTransformedAsAMatrix) {
  EXPECT_TRUE(TransformsAgree(kC64, {1 << 15}));
  EXPECT_TRUE(TransformsAgree(kF64, {2, 1024}));
  EXPECT_TRUE(TransformsAgree(kF32, {250}));        // An odd number of columns.
  EXPECT_TRUE(TransformsAgree(kF32, {3, 315}));     // An odd number of rows too.
  EXPECT_TRUE(TransformsAgree(kC64, {160, 3}, 2));  // Along an axis that is not the last.
}

TEST(FftTest, ALargePrimeFactorMakesAConvolution) {
  EXPECT_TRUE(TransformsAgree(kC128, {9, 67}));
  EXPECT_TRUE(TransformsAgree(kF32, {2 * 71}));
}

constexpr std::string_view kFiltered = R"(ENTRY main {
  x = f32[20,50] parameter(0)
  window = f32[64] parameter(1)
  padded = f32[20,64] pad(x, f32[] constant(0)), padding=0_0x3_11
  windows = f32[20,64] broadcast(window), dimensions={1}
  windowed = multiply(padded, windows)
  spectrum = c64[20,33] fft(windowed), fft_type=RFFT, fft_length={64}
  size = f32[20,33] abs(spectrum)
  ROOT power = multiply(size, size)
})";

TEST(FftTest, FusesWhatComesBeforeAndAfter) {
  EXPECT_TRUE(AgreesWithInterpreter(kFiltered, {.absolute = 1e-5, .relative = 1e-5}));
  EXPECT_EQ(Compile(*ParseOrDie(kFiltered), {})->temp_bytes(), 0);
}

TEST(FftTest, FramesAreGatheredWhetherOrNotTheyAreConsecutive) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    signal = f32[300] parameter(0)
    frame = s32[20,40] iota(), iota_dimension=0
    offset = s32[20,40] iota(), iota_dimension=1
    // The last frames run past the end, where the indices are clamped.
    indices = add(multiply(frame, s32[20,40] broadcast(s32[] constant(15))), offset)
    frames = f32[20,40] gather(signal, indices), offset_dims={}, collapsed_slice_dims={0},
        start_index_map={0}, index_vector_dim=2, slice_sizes={1}
    ROOT spectrum = c64[20,21] fft(frames), fft_type=RFFT, fft_length={40}
  })",
                                    {.absolute = 1e-5}));
}

TEST(FftTest, ANanStaysInItsLine) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    x = f32[18,16] parameter(0)
    nan = f32[1,1] constant({{nan}})
    spoiled = dynamic-update-slice(x, nan, s32[] constant(5), s32[] constant(2))
    spectrum = c64[18,9] fft(spoiled), fft_type=RFFT, fft_length={16}
    ROOT size = f32[18,9] abs(spectrum)
  })",
                                    {.absolute = 1e-5}));
}

}  // namespace
}  // namespace hilo
