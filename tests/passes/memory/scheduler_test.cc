#include "passes/memory/scheduler.h"

#include <string>
#include <vector>

#include "ir/verifier.h"
#include "tests/passes/memory/planned.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

std::string Order(std::string_view text, const ScheduleOptions& options = {}) {
  const std::unique_ptr<Module> module = Sketch(text);
  EXPECT_OK(Schedule(*module, options));
  EXPECT_TRUE(module->header().is_scheduled);
  std::vector<std::string> names;
  for (const Instruction* instruction : module->entry()->PostOrder()) {
    names.push_back(instruction->name());
  }
  return StrJoin(names, " ");
}

TEST(Scheduler, FinishesOneLargeArrayBeforeMakingTheNext) {
  EXPECT_EQ(Order(R"(
    ENTRY main {
      a = A run()
      b = A run()
      c = A run()
      x = f32[] run(a)
      y = f32[] run(b)
      z = f32[] run(c)
      ROOT r = f32[] run(x, y, z)
    })"),
            "a x b y c z r");
}

TEST(Scheduler, KeepsControlEdgesAndTheOrderOfSideEffects) {
  EXPECT_EQ(Order(R"(
    ENTRY main {
      a = A run(), custom_call_has_side_effect=true
      b = A run(), custom_call_has_side_effect=true
      y = f32[] run(b)
      x = f32[] run(a), control-predecessors={y}
      ROOT r = f32[] run(y, x)
    })"),
            "a b y x r");
}

constexpr std::string_view kTwoAsyncs = R"(
    work {
      p = A parameter(0)
      ROOT r = A run(p)
    }
    ENTRY main {
      p = A parameter(0)
      s1 = ((A), A) async-start(p), calls=work
      d1 = A async-done(s1)
      x = f32[] run(d1)
      s2 = ((A), A) async-start(p), calls=work
      d2 = A async-done(s2)
      y = f32[] run(d2)
      other = f32[] run(p)
      ROOT r = f32[] run(x, y, other)
    })";

TEST(Scheduler, PutsIndependentWorkBetweenEarlyStartsAndLateDones) {
  EXPECT_EQ(Order(kTwoAsyncs), "p s1 s2 other d1 x d2 y r");
}

TEST(Scheduler, OverlapsNoMoreThanItsBoundsAllow) {
  EXPECT_EQ(Order(kTwoAsyncs, {.hide_latency = false}), "p s1 d1 x s2 d2 y other r");
  EXPECT_EQ(Order(kTwoAsyncs, {.extra_bytes = 64, .extra_percent = 0}),
            "p s1 other d1 x s2 d2 y r");
  EXPECT_EQ(Order(kTwoAsyncs, {.max_in_flight = 1}), "p s1 other d1 s2 x d2 y r");
  EXPECT_ERROR(Schedule(*Sketch(kTwoAsyncs), {.max_in_flight = 0}), "max_in_flight");
}

TEST(Scheduler, KeepsWorkForAStartThatHasToWait) {
  constexpr std::string_view kBackwardPass = R"(
    work {
      p = A parameter(0)
      ROOT r = A run(p)
    }
    ENTRY main {
      p = A parameter(0)
      s1 = ((A), A) async-start(p), calls=work
      d1 = A async-done(s1)
      x = f32[] run(d1)
      g = A run(p)
      s2 = ((A), A) async-start(g), calls=work
      d2 = A async-done(s2)
      y = f32[] run(d2)
      other = f32[] run(g)
      ROOT r = f32[] run(x, y, other)
    })";
  EXPECT_THAT(Order(kBackwardPass, {.max_in_flight = 1}),
              testing::ContainsRegex("s2 (x )?other (x )?d2"));
}

}  // namespace
}  // namespace hilo
