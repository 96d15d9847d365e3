#include "passes/memory/buffer_assignment.h"

#include <string>

#include "ir/verifier.h"
#include "passes/memory/buffer_checker.h"
#include "passes/memory/scheduler.h"
#include "tests/passes/memory/planned.h"
#include "tests/support/random_carries.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using testing::HasSubstr;
using Kind = BufferAssignment::Allocation::Kind;

// A loop that carries (i, a, b) from two parameters. `body` defines the next `x` and `y`.
std::string Loop(std::string_view body, std::string_view callees = "",
                 std::string_view header = "") {
  return StrCat("HloModule m", header, "\n", callees, R"(
    test {
      p = (I, A, A) parameter(0)
      i = I get-tuple-element(p), index=0
      ROOT more = pred[] run(i)
    }
    step {
      p = (I, A, A) parameter(0)
      i = I get-tuple-element(p), index=0
      a = A get-tuple-element(p), index=1
      b = A get-tuple-element(p), index=2
      )",
                body, R"(
      next = I run(i)
      ROOT t = (I, A, A) tuple(next, x, y)
    }
    ENTRY main {
      zero = I constant(0)
      u = A parameter(0)
      v = A parameter(1)
      init = (I, A, A) tuple(zero, u, v)
      ROOT loop = (I, A, A) while(init), condition=test, body=step
    })");
}

TEST(BufferAssignment, ScanUpdatesItsStackInPlaceAndLeavesItsInputWhereItIs) {
  Planned planned = Plan(Sketch(Loop(R"(
      x = A reshape(a)
      row = f32[4] run(a, i)
      y = A update(b, row, i))")));
  EXPECT_EQ(planned.CopiesPerTrip(), 0);
  const BufferAssignment& assignment = planned.assignment;
  EXPECT_EQ(assignment.allocations[planned.StepOf("row").operands[0].allocation].kind,
            Kind::kParameter);
  EXPECT_EQ(planned.StepOf("y").results[0].allocation, assignment.results[2]);
}

TEST(BufferAssignment, ReadsOfTheOldCacheAreScheduledBeforeItsUpdate) {
  const std::string text = Loop(R"(
      x = A update(a, i)
      old = f32[4] run(a, i)
      y = A update(b, old, x))");
  EXPECT_EQ(Plan(Sketch(text)).CopiesPerTrip(), 0);
  std::unique_ptr<Module> as_written = Sketch(text);
  as_written->header().is_scheduled = true;
  EXPECT_GT(Plan(std::move(as_written)).CopiesPerTrip(), 0);
}

TEST(BufferAssignment, ProducersWriteStraightIntoCarries) {
  EXPECT_EQ(Plan(Sketch(Loop(R"(
      h = A run(a)
      x = A run(h)
      g = A run(a, b)
      y = A run(g))")))
                .CopiesPerTrip(),
            0);
}

TEST(BufferAssignment, SwapPutsOneCarryAside) {
  const Planned planned = Plan(Sketch(Loop("x = A reshape(b)\n y = A reshape(a)")));
  EXPECT_EQ(planned.CopiesPerTrip(), 3);
}

TEST(BufferAssignment, OneValueInTwoCarriesIsCopiedOnce) {
  EXPECT_EQ(Plan(Sketch(Loop("x = A update(a, b)\n y = A reshape(x)"))).CopiesPerTrip(), 1);
}

TEST(BufferAssignment, AnOperandThatIsPassedTwiceIsNotUpdatedInPlace) {
  Planned planned = Plan(Sketch(Loop("x = A update(a, a)\n y = A reshape(b)")));
  EXPECT_NE(planned.StepOf("x").operands[0], planned.StepOf("x").operands[1]);
}

TEST(BufferAssignment, BranchesUpdateOrKeepACarryWithoutCopying) {
  const Planned planned = Plan(Sketch(Loop(R"(
      x = A conditional(i, a, a, a), branch_computations={change, keep, change}
      y = A conditional(i, b, b), branch_computations={keep, keep})",
                                           R"(
    change {
      p = A parameter(0)
      ROOT r = A update(p)
    }
    keep {
      ROOT p = A parameter(0)
    })")));
  EXPECT_EQ(planned.CopiesPerTrip(), 0);
}

TEST(BufferAssignment, AnAsyncBodyUpdatesInPlace) {
  const Planned planned = Plan(Sketch(Loop(R"(
      start = ((A), A) async-start(a), calls=change
      x = A async-done(start)
      y = A update(b, a))",
                                           R"(
    change {
      p = A parameter(0)
      ROOT r = A update(p)
    })")));
  EXPECT_EQ(planned.CopiesPerTrip(), 0);
}

TEST(BufferAssignment, DonatedParametersAreTheCarriesAndTheResults) {
  const std::string body = "x = A update(a)\n y = A update(b)";
  EXPECT_EQ(Plan(Sketch(Loop(body))).Copies(), 2);
  for (std::string_view header :
       {", input_output_alias={ {1}: (0, {}, may-alias), {2}: (1, {}, may-alias) }",
        ", buffer_donor={ (0, {}), (1, {}) }"}) {
    const Planned planned = Plan(Sketch(Loop(body, "", header)));
    EXPECT_EQ(planned.Copies(), 0);
    EXPECT_TRUE(planned.assignment.allocations[planned.assignment.results[2]].is_donated);
  }
}

TEST(BufferAssignment, ADonorServesAResultThatComesAfterItsLastRead) {
  const Planned planned = Plan(Sketch(R"(
    HloModule m, buffer_donor={ (0, {}), (1, {}) }
    ENTRY main {
      p = A parameter(0)
      q = f32[8] parameter(1)
      small = f32[2] run(p, q)
      ROOT r = A run(small)
    })"));
  const auto& allocations = planned.assignment.allocations;
  EXPECT_EQ(allocations[planned.assignment.results[0]].instruction->name(), "p");
  EXPECT_FALSE(allocations[2].is_donated) << "q is never written";
}

TEST(BufferAssignment, EachResultHasItsOwnAllocation) {
  const Planned planned = Plan(Sketch(R"(
    ENTRY main {
      p = A parameter(0)
      x = A run(p)
      none = f32[0] run(p)
      done = token[] after-all()
      ROOT t = (A, A, A, f32[0], token[]) tuple(p, x, x, none, done)
    })"));
  EXPECT_EQ(planned.Copies(), 2);
  EXPECT_THAT(planned.assignment.results, testing::ElementsAre(2, 3, 4, 5, 6));
}

constexpr std::string_view kChain = R"(
    ENTRY main {
      p = A parameter(0)
      a = A run(p)
      b = A run(a)
      c = A run(b)
      ROOT d = A run(c)
    })";

TEST(BufferAssignment, TheResultHostsEarlierTemporaries) {
  const Planned planned = Plan(Sketch(kChain));
  EXPECT_EQ(planned.assignment.arena_bytes(), kArrayBytes);
  EXPECT_THAT(planned.assignment.ToString(), HasSubstr("total: 1024 temporary bytes, 0 copies"));
}

TEST(BufferAssignment, ScratchIsLiveDuringItsStepAlone) {
  const auto scratch = [](const Instruction& instruction) -> int64_t {
    return instruction.name() == "b" || instruction.name() == "d" ? 4096 : 0;
  };
  const Planned planned = Plan(Sketch(kChain), {.scratch_bytes = scratch});
  EXPECT_EQ(planned.assignment.arena_bytes(), 4096 + kArrayBytes);
  const auto live = planned.assignment.LiveAt(planned.assignment.PeakStep());
  ASSERT_EQ(live.size(), 4);
  EXPECT_EQ(live[0].instruction->name(), "b");
  EXPECT_EQ(live[0].slice.size, 4096);
}

TEST(BufferAssignment, RefusesArraysThatNoAddressSpaceHolds) {
  const std::unique_ptr<Module> module = Sketch(kChain);
  module->entry()->root()->set_shape(Shape(ElementType::kU8, {int64_t{1} << 61}));
  EXPECT_ERROR(AssignBuffers(*module), "too large");
}

TEST(BufferAssignment, RefusesACallGraphThatUnfoldsExponentially) {
  std::string text = "f0 {\n ROOT p = A parameter(0)\n}\n";
  for (int i = 1; i < 40; ++i) {
    StrAppend(text, "f", i, " {\n p = A parameter(0)\n a = A call(p), to_apply=f", i - 1,
              "\n ROOT b = A call(a), to_apply=f", i - 1, "\n}\n");
  }
  EXPECT_ERROR(AssignBuffers(*Sketch(text)), "every way that it is reached");
}

TEST(BufferAssignment, DeepLoopsShareOneCarry) {
  std::string text = "test {\n p = A parameter(0)\n ROOT more = pred[] run(p)\n}\n";
  text += "f0 {\n p = A parameter(0)\n ROOT r = A update(p)\n}\n";
  for (int i = 1; i <= 2000; ++i) {
    StrAppend(text, "f", i, " {\n p = A parameter(0)\n ROOT r = A while(p), condition=test, body=f",
              i - 1, "\n}\n");
  }
  EXPECT_EQ(Plan(Sketch(text)).Copies(), 1);
}

TEST(BufferAssignment, RandomModulesPassTheCheckerInAnyOrder) {
  const BufferOptions options = {
      .scratch_bytes = [](const Instruction& kernel) { return kernel.id() % 7 == 0 ? 100 : 0; },
      .overwritable_operands =
          [](const Instruction& fusion) {
            return std::vector<bool>{!fusion.called_computation()->root()->is(Opcode::kReverse)};
          }};
  for (uint64_t seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(seed);
    const std::unique_ptr<Module> module = RandomCarriesModule(seed);
    for (int scheduled = 0; scheduled < 2; ++scheduled) {
      if (scheduled) ASSERT_OK(Schedule(*module));
      ASSERT_OK(Verify(*module));
      ASSERT_OK_AND_ASSIGN(const BufferAssignment assignment, AssignBuffers(*module, options));
      ASSERT_OK(CheckBufferAssignment(*module, assignment, options));
    }
  }
}

class CheckerTest : public testing::Test {
 protected:
  absl::Status Check() const {
    return CheckBufferAssignment(*planned_.module, planned_.assignment);
  }

  Planned planned_;
};

TEST_F(CheckerTest, CatchesAResultOnTopOfItsOperand) {
  planned_ = Plan(Sketch(kChain));
  planned_.StepOf("b").results = planned_.StepOf("b").operands;
  EXPECT_ERROR(Check(), "at b: while it runs, operand 0 is not in its buffer");
}

TEST_F(CheckerTest, CatchesAWriteToAParameter) {
  planned_ = Plan(Sketch(kChain));
  planned_.StepOf("c").results = planned_.StepOf("a").operands;
  EXPECT_ERROR(Check(), "read-only p");
}

TEST_F(CheckerTest, CatchesAnArenaThatIsTooSmall) {
  planned_ = Plan(Sketch(kChain));
  planned_.assignment.allocations[BufferAssignment::kArena].size -= 1;
  EXPECT_ERROR(Check(), "out of bounds");
}

TEST_F(CheckerTest, CatchesASwapInTheWrongOrder) {
  planned_ = Plan(Sketch(Loop("x = A reshape(b)\n y = A reshape(a)")));
  for (BufferAssignment::PointSlices& step : planned_.assignment.steps) {
    if (step.point.callee == 1) std::ranges::reverse(step.copies);
  }
  EXPECT_ERROR(Check(), "at loop: next carry");
}

TEST_F(CheckerTest, CatchesARaceWithAnAsyncBody) {
  planned_ = Plan(Sketch(R"(
    HloModule m, is_scheduled=true
    work {
      p = A parameter(0)
      ROOT r = A run(p)
    }
    ENTRY main {
      a = A run()
      start = ((A), A) async-start(a), calls=work
      b = A run()
      done = A async-done(start)
      ROOT c = f32[] run(done, b)
    })"));
  planned_.StepOf("b").results = planned_.StepOf("a").results;
  EXPECT_ERROR(Check(), "at b: it races with start");
}

TEST_F(CheckerTest, CatchesABranchThatDestroysAnOuterValue) {
  planned_ = Plan(Sketch(R"(
    first {
      p = A parameter(0)
      unused = A run()
      ROOT r = f32[] run()
    }
    second {
      p = A parameter(0)
      ROOT r = f32[] run(p)
    }
    ENTRY main {
      i = I parameter(0)
      a = A run()
      x = f32[] conditional(i, a, a), branch_computations={first, second}
      ROOT c = f32[] run(x, a)
    })"));
  planned_.StepOf("unused").results = planned_.StepOf("a").results;
  EXPECT_ERROR(Check(), "at c: operand 1");
}

}  // namespace
}  // namespace hilo
