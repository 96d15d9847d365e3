#include "tests/codegen/gpu/simulated_run.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>

#include "codegen/backend.h"
#include "codegen/stages.h"
#include "ir/kernel_plan.h"
#include "tests/codegen/emitters/agreement.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

std::vector<Literal> WholeNumbers(const Module& module, const RunOptions& options) {
  std::mt19937_64 random(1);
  const auto next = [&] {
    const auto offset = static_cast<int64_t>(random() % (options.most - options.least + 1));
    return static_cast<double>(options.least + offset);
  };
  std::vector<Literal> arguments;
  for (const Instruction* parameter : module.entry()->parameters()) {
    const Shape& shape = parameter->shape();
    Literal& literal = arguments.emplace_back(Literal::Create(shape).value());
    for (int64_t i = 0; i < shape.element_count(); ++i) {
      if (IsComplex(shape.type())) {
        literal.SetComplex(i, {next(), next()});
      } else if (IsFloat(shape.type())) {
        literal.SetDouble(i, next());
      } else {
        literal.SetInteger(i, static_cast<int64_t>(next()));
      }
    }
  }
  return arguments;
}

int64_t CountStagedFusions(const Module& module, const CompileOptions& target) {
  PassManager passes;
  EXPECT_OK(AddPlatformPasses(passes, target));
  const std::unique_ptr<Module> copy = module.Clone();
  EXPECT_OK(passes.Run(*copy).status());
  return std::ranges::count_if(copy->entry()->PostOrder(), [](const Instruction* instruction) {
    return HasPlan(*instruction) && PlanOf(*instruction).kind == FusionKind::kStaged;
  });
}

}  // namespace

bool SimulatedRunOn::Choose(const CompileOptions& target) {
  target_ = target;
  return target.platform != Platform::kCudaSim || DescribeGpu(target).ok();
}

void SimulatedRun::SetUp() {
  if (!Choose(GetParam())) GTEST_SKIP() << DescribeGpu(GetParam()).status();
}

void MatrixUnits::ForEachSeed(int count, absl::FunctionRef<void(Choices&)> test) {
  const auto setting = [](const char* name, int64_t otherwise) {
    const char* text = std::getenv(name);
    return text != nullptr ? std::strtoll(text, nullptr, 10) : otherwise;
  };
  const int64_t first = setting("HILO_RANDOM_SEED", 0);
  for (int64_t seed = first; seed < first + setting("HILO_RANDOM_COUNT", count); ++seed) {
    SCOPED_TRACE(StrCat("HILO_RANDOM_SEED=", seed));
    const std::string& arch = GetParam().arch;
    Choices choices(seed * 1000 + std::accumulate(arch.begin(), arch.end(), 0));
    test(choices);
  }
}

SimulatorCounters SimulatedRunOn::ExpectAgreement(std::string_view entry, const RunOptions& options,
                                                  std::string_view computations) {
  SCOPED_TRACE(entry);
  CompileOptions target = target_;
  target.fast_math = options.fast_math;
  const auto module = ParseOrDie(StrCat(Reducers(), computations, "\nENTRY main {", entry, "\n}"));
  if (options.staged_fusions)
    EXPECT_EQ(CountStagedFusions(*module, target), *options.staged_fusions);
  const absl::StatusOr<SimulatorCounters> counters = CompareWithInterpreter(
      *module, options.arguments.empty() ? WholeNumbers(*module, options) : options.arguments,
      {target}, options.bounds);
  EXPECT_OK(counters.status());
  return counters.value_or(SimulatorCounters());
}

// The first and the last have so few multiprocessors that small arrays get the kernels of large
// ones.
INSTANTIATE_TEST_SUITE_P(, SimulatedRun,
                         testing::Values(CompileOptions{Platform::kCudaSim, "sm_87"},
                                         CompileOptions{Platform::kRocmSim, "gfx90a"},
                                         CompileOptions{Platform::kRocmSim, "gfx1200"}),
                         [](const auto& test) { return test.param.arch; });

INSTANTIATE_TEST_SUITE_P(, MatrixUnits,
                         testing::Values(CompileOptions{Platform::kCudaSim, "sm_87"},
                                         CompileOptions{Platform::kRocmSim, "gfx942"},
                                         CompileOptions{Platform::kRocmSim, "gfx1100"},
                                         CompileOptions{Platform::kRocmSim, "gfx1200"}),
                         [](const auto& test) { return test.param.arch; });

}  // namespace hilo
