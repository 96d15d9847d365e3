// On random modules with nested control flow, no pass changes a bit of the interpreter's result.
#include <cstdlib>
#include <string>

#include "ir/compare_literals.h"
#include "ir/formats/parser.h"
#include "ir/formats/printer.h"
#include "ir/interpreter/interpreter.h"
#include "passes/async_wrapper.h"
#include "passes/hooks.h"
#include "passes/registry.h"
#include "passes/verify_values.h"
#include "tests/support/random_module.h"
#include "tests/support/random_scope.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

// HILO_TEST_SEEDS=5000 makes a longer run.
uint64_t SeedCount() {
  const char* given = std::getenv("HILO_TEST_SEEDS");
  return given ? std::strtoull(given, nullptr, 10) : 40;
}

// Runs `passes` on a module for each seed, and checks the result after each one that changes it.
// Returns how many modules were changed.
int CheckResultsStay(const std::function<void(PassManager&, uint64_t seed)>& add_passes) {
  int changed_modules = 0;
  for (uint64_t seed = 0; seed < SeedCount() && !testing::Test::HasFailure(); ++seed) {
    const std::unique_ptr<Module> module = RandomModule(seed);
    const std::vector<Literal> arguments = RandomArguments(*module, seed, /*specials=*/seed % 2);
    const absl::StatusOr<Literal> want = Interpret(*module, arguments);
    EXPECT_OK(want) << "seed " << seed;
    if (!want.ok()) break;
    PassManager passes;
    add_passes(passes, seed);
    passes.AddHook(VerifyAfterEachPass());
    passes.AddHook({.after = [&](const PassRun& pass, const Module& now, bool changed) {
      if (!changed) return absl::OkStatus();
      HILO_ASSIGN_OR_RETURN(const Literal got, Interpret(now, arguments));
      const auto mismatch = FindMismatch(got, *want, {.signed_zeros = true});
      return mismatch ? Internal(pass.name, " changed the result: ", *mismatch) : absl::OkStatus();
    }});
    passes.AddHook(VerifyValuesAfterEachPass({.seed = seed, .most_operations = 20'000}));
    const absl::StatusOr<bool> changed = passes.Run(*module);
    EXPECT_OK(changed) << "seed " << seed;
    changed_modules += changed.value_or(false);
  }
  return changed_modules;
}

void Add(PassManager& passes, const std::string& pipeline) {
  ASSERT_OK(PassRegistry::Builtin().AddPipeline(pipeline, passes));
}

class EachPass : public testing::TestWithParam<std::string> {};

TEST_P(EachPass, KeepsTheResult) {
  const int changed =
      CheckResultsStay([](PassManager& passes, uint64_t) { Add(passes, GetParam()); });
  EXPECT_GT(changed, 0) << "the random modules do not exercise this pass";
}

INSTANTIATE_TEST_SUITE_P(Passes, EachPass,
                         testing::Values("algsimp", "async-wrapper", "call-inliner",
                                         "constant-folding", "cse", "dce", "simplify-conditional",
                                         "simplify-while-loops", "transpose-folding",
                                         "tuple-simplifier", "while-loop-constant-sinking",
                                         "while-loop-invariant-code-motion",
                                         "while-loop-trip-count-annotator", "while-loop-unroller",
                                         "call-inliner,simplify"));

// Each of these counts on those before it. The result is checked after every one.
TEST(LoweringPasses, EachKeepsTheResult) {
  const int changed = CheckResultsStay([](PassManager& passes, uint64_t) {
    Add(passes,
        "drop-layouts,call-inliner,expand,opt-barrier-expander,split-reductions,pad-convolutions,"
        "dce,fusion,hlo-memory-scheduler,async-wrapper,latency-hiding-scheduler,fusions-to-calls");
  });
  EXPECT_EQ(changed, SeedCount());
}

Pass WrapAtRandom(uint64_t seed) {
  return [seed](Module& module) {
    Dice dice(seed);
    return WrapAsync(module, [&](const Instruction&) { return dice.OneIn(2 + seed % 7); });
  };
}

TEST(Wrapping, ARandomSetKeepsTheResultAndSurvivesTheOtherPasses) {
  const int changed = CheckResultsStay([](PassManager& passes, uint64_t seed) {
    passes.Add("wrap", WrapAtRandom(seed));
    passes.Add("reparse", [](Module& module) -> absl::StatusOr<bool> {
      HILO_RETURN_IF_ERROR(ParseModule(Print(module)).status());
      return false;
    });
    Add(passes, "call-inliner,simplify");
  });
  EXPECT_EQ(changed, SeedCount());
}

// A fixed point relies on this, in both directions.
TEST(Simplify, ReportsChangesTruthfullyAndSettles) {
  for (uint64_t seed = 0; seed < SeedCount() / 2 && !HasFailure(); ++seed) {
    const std::unique_ptr<Module> module = RandomModule(seed);
    PassManager passes;
    Add(passes, "call-inliner,simplify");
    std::string before = Print(*module);
    passes.AddHook({.after = [&](const PassRun& pass, const Module& now, bool changed) {
      const std::string after = Print(now);
      EXPECT_EQ(changed, after != before) << pass.name << ", seed " << seed;
      before = after;
      return absl::OkStatus();
    }});
    ASSERT_OK(passes.Run(*module));
    EXPECT_EQ(passes.Run(*module).value_or(true), false) << "seed " << seed;
  }
}

}  // namespace
}  // namespace hilo
