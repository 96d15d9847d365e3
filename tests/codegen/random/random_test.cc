// Random modules, compiled and run, against the interpreter. For a longer run:
//
//   HILO_RANDOM_SEED=5000 HILO_RANDOM_COUNT=5000 codegen_random_test --gtest_filter='*/cpu'
//
// With HILO_RANDOM_DUMP=DIR, each module that fails or crashes is left there as SEED.hlo.
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "codegen/compile.h"
#include "codegen/targets/toolkits.h"
#include "ir/compare_literals.h"
#include "ir/formats/file.h"
#include "ir/formats/printer.h"
#include "ir/interpreter/interpreter.h"
#include "ir/verifier.h"
#include "passes/async_wrapper.h"
#include "runtime/client.h"
#include "runtime/commands/dependencies.h"
#include "runtime/commands/program.h"
#include "tests/support/random_carries.h"
#include "tests/support/random_module.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

uint64_t FromEnvironment(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  uint64_t value = otherwise;
  HILO_CHECK(!text || absl::SimpleAtoi(text, &value), name, " must be a number");
  return value;
}

// One seed in four stresses buffers, and the rest kernels. Some of those have arrays large enough
// for tiles and threads, and some have a tenth of their instructions made async.
absl::StatusOr<std::unique_ptr<Module>> ModuleFor(uint64_t seed) {
  if (seed % 4 == 0) return RandomCarriesModule(seed);
  RandomModuleOptions options = {.steps = 14, .depth = 2};
  if (seed % 4 == 1) options = {.steps = 10, .depth = 1, .most_elements = 20'000};
  if (seed % 32 == 1) options = {.steps = 6, .depth = 0, .most_elements = 150'000};
  std::unique_ptr<Module> module = RandomModule(seed, options);
  if (seed % 4 == 3) {
    std::mt19937_64 random(seed);
    HILO_RETURN_IF_ERROR(
        WrapAsync(*module, [&](const Instruction&) { return random() % 10 == 0; }).status());
  }
  return module;
}

// Mostly the defaults, but also each path that they would not take.
CompileOptions OptionsFor(uint64_t seed, Platform platform) {
  CompileOptions options = {
      .platform = platform, .run_hlo_passes = seed % 5 != 0, .keep_loops = seed % 7 < 2};
#ifdef __x86_64__
  if (platform == Platform::kCpu && seed % 11 < 4 && __builtin_cpu_supports("avx2")) {
    options.arch = seed % 11 == 0 ? "x86-64-v2" : "x86-64-v3";
  }
#endif
  // With so few multiprocessors, arrays of these sizes get the kernels of large ones.
  if (platform == Platform::kCudaSim && seed % 4 == 1) options.arch = "sm_87";
  if (platform == Platform::kRocmSim && seed % 8 < 3) options.arch = "gfx1102";
  return options;
}

absl::Status RunAndCompare(const Module& module, Platform platform, uint64_t seed) {
  HILO_RETURN_IF_ERROR(Verify(module));
  const std::vector<Literal> arguments = RandomArguments(module, seed, /*specials=*/seed % 3 == 0);
  HILO_ASSIGN_OR_RETURN(const Literal want, Interpret(module, arguments));
  const CompileOptions options = OptionsFor(seed, platform);
  HILO_ASSIGN_OR_RETURN(const Executable executable, Compile(module, options));
  HILO_ASSIGN_OR_RETURN(const Client client,
                        Client::Create({.platform = platform,
                                        .arch = IsGpu(platform) ? options.arch : "",
                                        .sim_counters = false}));
  HILO_RETURN_IF_ERROR(VerifyAsync(executable.program().root));
  HILO_ASSIGN_OR_RETURN(const Literal got, client.Run(executable, arguments));
  const std::optional<std::string> mismatch = FindMismatch(got, want, {.signed_zeros = true});
  return mismatch ? Internal(*mismatch) : absl::OkStatus();
}

class RandomTest : public testing::TestWithParam<Platform> {};

TEST_P(RandomTest, AgreesWithTheInterpreter) {
  if (GetParam() == Platform::kCudaSim && !FindCudaToolkit().ok()) {
    GTEST_SKIP() << "there is no CUDA toolkit";
  }
  const uint64_t first = FromEnvironment("HILO_RANDOM_SEED", 0);
  const uint64_t count = FromEnvironment("HILO_RANDOM_COUNT", IsGpu(GetParam()) ? 40 : 400);
  const char* directory = std::getenv("HILO_RANDOM_DUMP");
  for (uint64_t seed = first; seed < first + count; ++seed) {
    ASSERT_OK_AND_ASSIGN(const std::unique_ptr<Module> module, ModuleFor(seed));
    const std::string path = directory ? StrCat(directory, "/", seed, ".hlo") : "";
    if (directory) ASSERT_OK(WriteFile(path, Print(*module)));  // First, in case of a crash.
    const absl::Status status = RunAndCompare(*module, GetParam(), seed);
    EXPECT_OK(status) << "seed " << seed;
    if (directory && status.ok()) std::filesystem::remove(path);
  }
}

INSTANTIATE_TEST_SUITE_P(, RandomTest,
                         testing::Values(Platform::kCpu, Platform::kCudaSim, Platform::kRocmSim),
                         [](const testing::TestParamInfo<Platform>& info) {
                           return absl::StrReplaceAll(ToAbsl(Name(info.param)), {{"-", "_"}});
                         });

}  // namespace
}  // namespace hilo
