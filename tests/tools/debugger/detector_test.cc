#include "tools/debugger/nan/detector.h"

#include <gtest/gtest.h>

#include <cmath>

#include "codegen/compile.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo::run {
namespace {

// The host reads a small result, and a kernel a large one.
TEST(ScreenTest, SeesTheLastElementOfEveryType) {
  ASSERT_OK_AND_ASSIGN(const Client client, Client::Create());
  for (const ElementType type : AllArrayTypes()) {
    if (!CanHoldSpecials(type)) continue;
    for (const int64_t count : {3, 140'001}) {
      const Shape shape(type, {count});
      SCOPED_TRACE(shape.ToString());
      const auto module = ParseOrDie(StrCat("ENTRY main { ROOT x = ", shape, " parameter(0) }"));
      ASSERT_OK_AND_ASSIGN(const Executable executable, Compile(*module, {}));
      ASSERT_OK_AND_ASSIGN(const Screen screen, Screen::Create(client, executable));
      const ElementType part = ComponentType(type);
      const bool has_infinity = FormatOf(part).has_infinity();
      const std::pair<double, Specials> expected[] = {
          {LargestFinite(part), {}},
          {-NAN, {.nan = true}},
          {-INFINITY, {.nan = !has_infinity, .inf = has_infinity}}};
      for (const auto& [value, specials] : expected) {
        ASSERT_OK_AND_ASSIGN(Literal array, Literal::Create(shape));
        array.SetComplex(count - 1, {IsComplex(type) ? 0 : value, value});
        ASSERT_OK_AND_ASSIGN(const Buffer buffer, client.TransferToDevice(array));
        ASSERT_OK_AND_ASSIGN(const Specials seen, screen.Check({buffer}));
        EXPECT_EQ(seen, specials) << value;
      }
    }
  }
}

TEST(DetectorTest, ReplaysFromTheBuffersOfItsHost) {
  const auto module = ParseOrDie(R"(
    HloModule m, input_output_alias={ {}: (0, {}) }
    ENTRY main {
      x = f32[2] parameter(0)
      ROOT y = f32[2] log(x)
    })");
  ASSERT_OK_AND_ASSIGN(const Client client, Client::Create());
  ASSERT_OK_AND_ASSIGN(const Executable executable, Compile(*module, {}));
  ASSERT_OK_AND_ASSIGN(const LoadedExecutable loaded, client.Load(executable));
  const DetectOptions options = {.nan = DetectOptions::Level::kFail,
                                 .inf = DetectOptions::Level::kWarning};
  ASSERT_OK_AND_ASSIGN(const Detector detector, Detector::Create({}, options, client, executable));
  const auto judge = [&](std::string_view argument) -> absl::StatusOr<Verdict> {
    HILO_ASSIGN_OR_RETURN(const Buffer x, client.TransferToDevice(LiteralOrDie(argument)));
    HILO_ASSIGN_OR_RETURN(const std::vector<Buffer> results,
                          client.Execute(loaded, {x}, {.donate = false}));
    HILO_ASSIGN_OR_RETURN(const Specials seen, detector.Check(results));
    HILO_ASSIGN_OR_RETURN(const Diagnoses found, detector.Search({.arguments = {x}, .seen = seen}));
    return Judge(options, found);
  };

  ASSERT_OK_AND_ASSIGN(Verdict verdict, judge("f32[2] {1, 2}"));
  EXPECT_EQ(verdict.text, "");
  ASSERT_OK_AND_ASSIGN(verdict, judge("f32[2] {1, 0}"));
  EXPECT_FALSE(verdict.fails);
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_EQ(verdict.findings[0].kind, "inf");
  ASSERT_OK_AND_ASSIGN(verdict, judge("f32[2] {1, -2}"));
  EXPECT_TRUE(verdict.fails);
  EXPECT_NE(verdict.text.find("log(-2) = nan"), std::string::npos) << verdict.text;
}

}  // namespace
}  // namespace hilo::run
