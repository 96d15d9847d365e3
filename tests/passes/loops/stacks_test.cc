// Which carries are stacks, and which stacks a gradient does without.
#include "passes/loops/carries.h"
#include "tests/passes/loops/checks.h"
#include "tests/support/loop_text.h"
#include "tests/support/random_module.h"

namespace hilo {
namespace {

// Of ten trips that write `window` elements at `start` of `size`. `values` may read `old`.
Carry Classify(const std::string& start, int64_t size, int64_t window = 1,
               const std::string& values = "f32[] convert(i)") {
  const std::string shape = StrCat("f32[", size, "]");
  const std::unique_ptr<Module> module = ParseOrDie(ModuleOfLoop(
      {.name = "loop",
       .trips = 10,
       .carries = {{"old", shape, "", shape + " dynamic-update-slice(old, update, start)"}},
       .body =
           StrCat(R"(
         is_negative = pred[] compare(i, zero), direction=LT
         first = f32[1] slice(old), slice={[0:1]}
         start = )",
                  start, "\nupdate = f32[", window, "] broadcast(", values, "), dimensions={}")}));
  const auto classify = [&] {
    return ClassifyCarries(*module->entry()->root()->operand(0)->operand(0))[0];
  };
  RunPasses(*module, "dce");
  const Carry carry = classify();
  RunPasses(*module, "fusion");
  EXPECT_EQ(classify().kind, carry.kind) << "after fusion";
  return carry;
}

TEST(Carries, FindsStacksThatAreFilled) {
  EXPECT_TRUE(Classify("s32[] add(i, zero)", 10).is_filled);
  EXPECT_TRUE(Classify("s32[] subtract(s32[] constant(9), i)", 10).is_filled);
  EXPECT_TRUE(Classify("s64[] multiply(s64[] convert(i), s64[] constant(3))", 30, 3).is_filled);
  EXPECT_TRUE(Classify("s32[] select(is_negative, zero, i)", 10).is_filled);
}

TEST(Carries, FindsStacksWithGaps) {
  for (const Carry& carry : {Classify("s32[] add(i, zero)", 11), Classify("s32[] add(i, i)", 20)}) {
    EXPECT_EQ(carry.kind, Carry::Kind::kStack);
    EXPECT_FALSE(carry.is_filled);
  }
}

TEST(Carries, TakesNothingForAStackWhoseTripsCanMeet) {
  for (const Carry& carry : {
           Classify("s32[] add(i, zero)", 9),                 // The last start is clamped.
           Classify("s32[] add(i, s32[] constant(-1))", 10),  // The first one is.
           Classify("s32[] add(i, zero)", 11, 2),             // The windows overlap.
           Classify("s32[] multiply(i, i)", 100),             // It is no progression.
           Classify("s8[] convert(s32[] multiply(i, s32[] constant(64)))", 1000),  // It wraps.
           Classify("s32[] add(i, zero)", 10, 1, "f32[] reshape(first)"),
       }) {
    EXPECT_EQ(carry.kind, Carry::Kind::kOther);
  }
}

// The first loop stacks y and `other`, the latter at `place`. The second reads both.
std::string TwoStacks(const std::string& other, const std::string& place = "i") {
  const std::string zeros = "f32[9,5] broadcast(f32[] constant(0)), dimensions={}";
  const auto stacked = [](const char* stack, const char* value, const std::string& row) {
    return StrCat("f32[9,5] dynamic-update-slice(", stack, ", f32[1,5] reshape(", value, "), ", row,
                  ", zero)");
  };
  const LoopText forward = {
      .name = "forward",
      .trips = 9,
      .carries = {{"x", "f32[5]", "x", "y"},
                  {"others", "f32[9,5]", zeros, stacked("others", "other", place)},
                  {"ys", "f32[9,5]", zeros, stacked("ys", "y", "i")}},
      .body = StrCat(R"(y = f32[5] tanh(x)
      one = f32[5] broadcast(f32[] constant(1)), dimensions={}
      other = )",
                     other)};
  const LoopText backward = {.name = "backward",
                             .trips = 9,
                             .carries = {{"g", "f32[1,5]", "f32[1,5] reshape(x)", "next"},
                                         {"others", "f32[9,5]", "forward.others"},
                                         {"ys", "f32[9,5]", "forward.ys"}},
                             .body = R"(
      y = f32[1,5] dynamic-slice(ys, i, zero), dynamic_slice_sizes={1,5}
      other = f32[1,5] dynamic-slice(others, i, zero), dynamic_slice_sizes={1,5}
      next = f32[1,5] add(f32[1,5] multiply(g, other), y))"};
  return StrCat(forward.Computations(), backward.Computations(),
                "ENTRY main { x = f32[5] parameter(0)\n", forward.Instructions(),
                backward.Instructions(), "ROOT g = f32[1,5] negate(backward.g) }");
}

int StacksAfterSimplifying(const std::string& text) {
  const std::unique_ptr<Module> original = ParseOrDie(text);
  const std::unique_ptr<Module> module = original->Clone();
  RunPasses(*module, "simplify");
  for (const bool specials : {false, true}) {
    ExpectSameResults(*module, *original, RandomArguments(*original, 1, specials),
                      {.signed_zeros = true});
  }
  return CountInstructions(*module, Opcode::kDynamicUpdateSlice);
}

TEST(Stacks, StoresOnlyWhatCannotBeComputedCheaply) {
  EXPECT_EQ(StacksAfterSimplifying(TwoStacks("f32[5] copy(y)")), 1);
  EXPECT_EQ(StacksAfterSimplifying(TwoStacks("f32[5] multiply(y, f32[5] subtract(one, y))")), 1);
  EXPECT_EQ(StacksAfterSimplifying(TwoStacks("f32[5] exponential(y)")), 2);
  EXPECT_EQ(StacksAfterSimplifying(TwoStacks("f32[5] subtract(x, y)")), 2);
  EXPECT_EQ(StacksAfterSimplifying(
                TwoStacks("f32[5] subtract(one, y)", "s32[] subtract(s32[] constant(8), i)")),
            2);
}

}  // namespace
}  // namespace hilo
