// Runs each case of each file in this directory (see case_file.h) on the interpreter and the CPU.
// For another platform, or only some cases:
//
//   HILO_CASES_PLATFORM=rocm-sim HILO_CASES=scan codegen_cases_test --gtest_filter='*/opcodes'
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "codegen/compile.h"
#include "runtime/client.h"
#include "runtime/commands/program.h"
#include "tests/codegen/cases/case_file.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

constexpr char kDirectory[] = "tests/codegen/cases";

std::vector<std::string> FileStems() {
  std::vector<std::string> stems;
  for (const auto& entry : std::filesystem::directory_iterator(kDirectory)) {
    if (entry.path().extension() == ".hlo") stems.push_back(entry.path().stem());
  }
  std::ranges::sort(stems);
  return stems;
}

bool RunsOn(const Case& c, Platform platform) {
  return c.platforms.empty() || std::ranges::count(c.platforms, Name(platform));
}

Literal ArraysOf(const Literal& result) {
  std::vector<Literal> leaves = result.Leaves();
  std::erase_if(leaves, [](const Literal& leaf) { return !leaf.shape().is_array(); });
  return Literal::Tuple(std::move(leaves));
}

void ExpectSame(const Literal& got, const Literal& want, const ErrorBounds& bounds) {
  const std::optional<std::string> mismatch = FindMismatch(ArraysOf(got), ArraysOf(want), bounds);
  EXPECT_FALSE(mismatch) << mismatch.value_or("");
}

void ExpectCopies(const Case& c, Platform platform) {
  ASSERT_OK_AND_ASSIGN(const Executable executable,
                       Compile(*c.module, {.platform = platform, .keep_loops = true}));
  int64_t copies = 0;
  EXPECT_OK(Walk(executable.program().root, [&](const Command& command) {
    const auto* copy = command.As<CopyCommand>();
    copies += copy && copy->target.shape.element_count() > 1;
    return absl::OkStatus();
  }));
  EXPECT_EQ(copies, c.copies);
}

// A client keeps its memory for the next run, so no two are alive at once.
absl::StatusOr<Literal> RunOnThreads(const Case& c, const Executable& executable, int threads) {
  HILO_ASSIGN_OR_RETURN(const Client client,
                        Client::Create({.platform = executable.options().platform,
                                        .threads = threads,
                                        .sim_seed = static_cast<uint64_t>(threads),
                                        .sim_counters = false}));
  return client.Run(executable, c.arguments);
}

// Neither the number of threads nor a simulator's order of blocks may change a bit.
absl::StatusOr<Literal> CompileAndRun(const Case& c, bool optimize, Platform platform) {
  HILO_ASSIGN_OR_RETURN(const Executable executable,
                        Compile(*c.module, {.platform = platform, .run_hlo_passes = optimize}));
  HILO_ASSIGN_OR_RETURN(Literal result, RunOnThreads(c, executable, 3));
  if (!optimize) return result;
  HILO_ASSIGN_OR_RETURN(const Literal again, RunOnThreads(c, executable, 1));
  ExpectSame(again, result, {.signed_zeros = true});
  return result;
}

// By way of a client, which has the custom calls of the host's libraries.
absl::StatusOr<Literal> RunInterpreted(const Case& c) {
  HILO_ASSIGN_OR_RETURN(const Client client, Client::Create({.platform = Platform::kInterpreter}));
  return client.Run(Executable::ForInterpreter(*c.module), c.arguments);
}

void Check(const Case& c, Platform platform) {
  SCOPED_TRACE(c.name);
  std::optional<Literal> want;
  if (!c.results.empty()) want = Literal::Tuple(c.results);
  const auto judge = [&](const absl::StatusOr<Literal>& got, std::string_view how) {
    SCOPED_TRACE(how);
    if (!c.refusal.empty()) {
      EXPECT_ERROR(got, c.refusal);
      return;
    }
    ASSERT_OK(got);
    if (want) return ExpectSame(*got, *want, c.bounds);
    ASSERT_EQ(how, "interpreted") << "there is no result to compare with";
    want = *got;
  };
  if (RunsOn(c, Platform::kInterpreter)) judge(RunInterpreted(c), "interpreted");
  if (!RunsOn(c, platform)) return;
  judge(CompileAndRun(c, /*optimize=*/true, platform), "compiled");
  judge(CompileAndRun(c, /*optimize=*/false, platform), "compiled without passes");
  if (c.copies) ExpectCopies(c, platform);
}

class CasesTest : public testing::TestWithParam<std::string> {};

TEST_P(CasesTest, GiveTheirResults) {
  const char* name = std::getenv("HILO_CASES_PLATFORM");
  const char* filter = std::getenv("HILO_CASES");
  ASSERT_OK_AND_ASSIGN(const Platform platform, ParsePlatform(name ? name : "cpu"));
  ASSERT_OK_AND_ASSIGN(const std::vector<Case> cases,
                       ReadCases(StrCat(kDirectory, "/", GetParam(), ".hlo")));
  ASSERT_FALSE(cases.empty());
  for (const Case& c : cases) {
    if (!filter || c.name.find(filter) != std::string::npos) Check(c, platform);
  }
}

INSTANTIATE_TEST_SUITE_P(, CasesTest, testing::ValuesIn(FileStems()),
                         [](const testing::TestParamInfo<std::string>& info) {
                           return info.param;
                         });

}  // namespace
}  // namespace hilo
