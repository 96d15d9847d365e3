// Each FFT is compared with the plain sum.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <numbers>

#include "ir/str_cat.h"
#include "tests/runtime/library/host_calls.h"

namespace hilo {
namespace {

using ::testing::HasSubstr;
using enum ElementType;

// Element (u, v) of the transform of the last array in a batch of `rows` by `columns`.
Complex PlainTransform(const Literal& x, int64_t rows, int64_t columns, int64_t u, int64_t v) {
  Complex sum;
  for (int64_t i = 0; i < rows * columns; ++i) {
    const double turns = static_cast<double>(i / columns * u % rows) / rows +
                         static_cast<double>(i % columns * v % columns) / columns;
    sum += x.GetComplex(rows * columns + i) * std::polar(1.0, -2 * std::numbers::pi * turns);
  }
  return sum;
}

TEST(FftTest, AgreesWithThePlainSumAndInverts) {
  for (const auto [rows, columns] :
       {std::pair{1, 1}, {3, 8}, {4, 35}, {2, 67}, {71, 2}, {1, 202}}) {
    for (const bool is_real : {false, true}) {
      SCOPED_TRACE(StrCat(rows, "x", columns, is_real ? " real" : ""));
      const int64_t width = is_real ? columns / 2 + 1 : columns;
      const Literal x = Random({is_real ? kF64 : kC128, {kBatch, rows, columns}});
      const std::string config = is_real ? "RFFT 2" : "FFT 2";
      const Literal y =
          TryCall("hilo.fft", config, {x}, {{kC128, {kBatch, rows, width}}}).value()[0];
      for (int64_t i = 0; i < rows * width; ++i) {
        const Complex want = PlainTransform(x, rows, columns, i / width, i % width);
        ASSERT_LT(abs(y.GetComplex(rows * width + i) - want), 1e-12) << i;
      }
      const Literal back = TryCall("hilo.fft", "I" + config, {y}, {x.shape()}).value()[0];
      for (int64_t i = 0; i < x.shape().element_count(); ++i) {
        ASSERT_LT(abs(back.GetComplex(i) - x.GetComplex(i)), 1e-13) << i;
      }
    }
  }
}

TEST(FftTest, RefusesAMalformedCall) {
  const Literal x = Random({kC64, {8}});
  EXPECT_THAT(TryCall("hilo.fft", "DCT 1", {x}, {x.shape()}).status().ToString(),
              HasSubstr("needs a type and a rank"));
  EXPECT_THAT(TryCall("hilo.fft", "FFT 1", {x}, {{kC64, {9}}}).status().ToString(),
              HasSubstr("cannot make c64[9] from c64[8]"));
}

}  // namespace
}  // namespace hilo
