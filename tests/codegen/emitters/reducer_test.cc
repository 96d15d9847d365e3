// Reducers that do not commute, initial values that are no identity, and narrow accumulators. All
// values are small whole numbers, so every result must be exact.
#include "ir/reducer.h"

#include <string>
#include <utility>

#include "absl/strings/str_replace.h"
#include "ir/formats/parser.h"
#include "tests/codegen/emitters/agreement.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

// Composes the maps t -> a t + b. The initial map is no identity.
constexpr char kCompose[] = R"(
compose {
  a = T[] parameter(0)  b = T[] parameter(1)  c = T[] parameter(2)  d = T[] parameter(3)
  scale = T[] multiply(a, c)
  moved = T[] multiply(b, c)
  shift = T[] add(moved, d)
  ROOT r = (T[], T[]) tuple(scale, shift)
})";

// Defines `signs`, which are 1 or -1, and `shifts`, from -3 to 3, as T[SIZES].
constexpr char kMaps[] = R"(
  x = f32[SIZES] parameter(0)
  noise = u32[SIZES] bitcast-convert(x)
  seven = u32[] constant(7)
  sevens = u32[SIZES] broadcast(seven), dimensions={}
  digits = u32[SIZES] remainder(noise, sevens)
  numbers = T[SIZES] convert(digits)
  three = T[] constant(3)
  threes = T[SIZES] broadcast(three), dimensions={}
  shifts = T[SIZES] subtract(numbers, threes)
  one = T[] constant(1)
  minus = T[] constant(-1)
  is_low = pred[SIZES] compare(numbers, threes), direction=LT
  ones = T[SIZES] broadcast(one), dimensions={}
  minuses = T[SIZES] broadcast(minus), dimensions={}
  signs = T[SIZES] select(is_low, ones, minuses)
)";

testing::AssertionResult Agrees(std::string_view type, std::string_view sizes,
                                std::string_view root, std::string_view computations = kCompose) {
  return AgreesWithInterpreter(
      absl::StrReplaceAll(StrCat(computations, "ENTRY main {", kMaps, root, "}"),
                          {{"T[", StrCat(type, "[")}, {"SIZES", StrCat(sizes)}}));
}

TEST(OrderTest, Reduce) {
  const std::pair<const char*, const char*> cases[] = {
      {"37", "0"},      {"100003", "0"},   {"9,4500", "1"},      {"601,33", "0"},
      {"70001,2", "0"}, {"5,3,21", "0,2"}, {"300,2,301", "0,2"}, {"40,7", "1"}};
  for (const auto& [sizes, dimensions] : cases) {
    EXPECT_TRUE(Agrees("f32", sizes,
                       StrCat("ROOT r = reduce(signs, shifts, minus, three), dimensions={",
                              dimensions, "}, to_apply=compose")));
  }
}

TEST(OrderTest, ReduceOfATranspose) {
  EXPECT_TRUE(Agrees("s32", "19,32", R"(
    a = T[32,19] transpose(signs), dimensions={1,0}
    b = T[32,19] transpose(shifts), dimensions={1,0}
    ROOT r = reduce(a, b, minus, three), dimensions={0,1}, to_apply=compose)"));
}

TEST(OrderTest, WindowsAndRunningSums) {
  const std::pair<const char*, const char*> cases[] = {{"4500", "size=4500 pad=4499_0"},
                                                       {"4203", "size=4203 pad=0_4202"},
                                                       {"530,9", "size=530x1 pad=529_0x0_0"},
                                                       {"530,3", "size=530x1 pad=0_529x0_0"},
                                                       {"24,30", "size=20x29 pad=3_1x2_0"}};
  for (const auto& [sizes, window] : cases) {
    EXPECT_TRUE(Agrees("f32", sizes,
                       StrCat("ROOT r = reduce-window(signs, shifts, minus, three), window={",
                              window, "}, to_apply=compose")));
  }
}

TEST(OrderTest, ScatterOfOverlappingWindows) {
  EXPECT_TRUE(Agrees("s32", "4,90", R"(
    row = u32[1,90] slice(digits), slice={[0:1], [0:90]}
    starts = u32[90] reshape(row)
    a = T[9] broadcast(minus), dimensions={}
    b = T[9] broadcast(three), dimensions={}
    ROOT r = scatter(a, b, starts, signs, shifts), update_window_dims={0}, inserted_window_dims={},
      scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=compose)"));
}

TEST(InitialValueTest, CountsOnce) {
  for (const char* sizes : {"3,77", "1,70001"}) {
    EXPECT_TRUE(Agrees("s4", sizes, "ROOT r = reduce(shifts, three), dimensions={1}, to_apply=f",
                       "f { a = T[] parameter(0)  b = T[] parameter(1)  ROOT r = add(a, b) }"));
    EXPECT_TRUE(
        Agrees("f32", sizes, R"(
      turns = c64[SIZES] convert(signs)
      start = c64[] constant((2, 3))
      ROOT r = reduce(turns, start), dimensions={1}, to_apply=f)",
               "f { a = c64[] parameter(0) b = c64[] parameter(1) ROOT r = multiply(a, b) }"));
    EXPECT_TRUE(Agrees("f32", sizes,
                       "ROOT r = reduce(signs, shifts, three, minus), dimensions={1}, to_apply=f",
                       R"(f {
      a = T[] parameter(0)  b = T[] parameter(1)  c = T[] parameter(2)  d = T[] parameter(3)
      sum = add(a, c)  most = maximum(b, d)  ROOT r = tuple(sum, most) })"));
  }
}

// Each place takes hundreds of updates, and some are dropped.
TEST(ScatterSumTest, TakesEachUpdateOnce) {
  constexpr char kFlat[] = "flat = u32[6000] reshape(digits) ";
  EXPECT_TRUE(Agrees("f32", "2000,3", StrCat(kFlat, R"(
    starts = u32[2000] slice(flat), slice={[0:2000]}
    old = T[6,3] iota(), iota_dimension=0
    ROOT r = scatter(old, starts, shifts), update_window_dims={1}, inserted_window_dims={0},
      scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add)")));
  EXPECT_TRUE(Agrees("f32", "3,2000", StrCat(kFlat, R"(
    starts = u32[2000] slice(flat), slice={[0:2000]}
    old = T[8] iota(), iota_dimension=0
    overlapping = scatter(old, starts, shifts), update_window_dims={0}, inserted_window_dims={},
      scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add
    large = T[3,200000] iota(), iota_dimension=1
    batched = scatter(large, digits, shifts), update_window_dims={}, inserted_window_dims={1},
      scatter_dims_to_operand_dims={1}, input_batching_dims={0},
      scatter_indices_batching_dims={0}, index_vector_dim=2, to_apply=add
    ROOT r = tuple(overlapping, batched))")));
}

TEST(ScatterSumTest, WideRowsOfALargeArray) {
  EXPECT_TRUE(Agrees("f32", "2100,37", R"(
    column = u32[2100,1] slice(digits), slice={[0:2100], [0:1]}
    step = u32[] constant(1700)
    steps = u32[2100,1] broadcast(step), dimensions={}
    starts = multiply(column, steps)
    old = T[9000,37] iota(), iota_dimension=1
    ROOT r = scatter(old, starts, shifts), update_window_dims={1}, inserted_window_dims={0},
      scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add)"));
}

// The steps of a tile end within a chain, and there are one or several blocks of them.
TEST(MatmulSumTest, TakesEachProductOnce) {
  for (const char* sizes : {"50,700", "30,5003", "5,140001"}) {
    EXPECT_TRUE(
        Agrees("f32", sizes,
               "ROOT r = dot(signs, shifts), lhs_contracting_dims={1}, rhs_contracting_dims={1}"));
  }
}

TEST(ReducerFactsTest, OnlyWhatIsShownToCommuteDoes) {
  const auto commutes = [](std::string_view body) {
    const auto module = ParseModule(StrCat(R"(ENTRY reducer {
      x = f32[] parameter(0)  i = s32[] parameter(1)  y = f32[] parameter(2)  j = s32[] parameter(3)
      above = compare(x, y), direction=GT
      equal = compare(x, y), direction=EQ
      earlier = compare(i, j), direction=LT
      tie = and(equal, earlier)
      x_is_nan = compare(x, x), direction=NE
      y_is_number = compare(y, y), direction=EQ )",
                                           body, R"(
      value = select(left, x, y)  index = select(left, i, j)  ROOT r = tuple(value, index) })"));
    return AnalyzeReducer(*module.value()->entry()).commutes;
  };
  EXPECT_TRUE(commutes(R"(precedes = or(y_is_number, earlier)  first_nan = and(x_is_nan, precedes)
                          wins = or(above, first_nan)  left = or(wins, tie))"));
  EXPECT_FALSE(commutes("wins = or(above, x_is_nan)  left = or(wins, tie)"));  // The left NaN wins.
  EXPECT_FALSE(commutes("left = or(above, equal)"));  // The left of two equal values wins.
}

}  // namespace
}  // namespace hilo
