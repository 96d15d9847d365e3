// Loops whose trips run on several threads give the bits that they give on one.
#include <chrono>
#include <thread>

#include "codegen/compile.h"
#include "ir/compare_literals.h"
#include "runtime/client.h"
#include "runtime/commands/program.h"
#include "runtime/cpu/cycle_model.h"
#include "runtime/cpu/side_by_side.h"
#include "tests/support/loop_text.h"
#include "tests/support/parse.h"
#include "tests/support/random_module.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

// The most threads that the trips of a loop get, in a pool of `threads`.
int ThreadsOfTrips(const Executable& executable, int threads) {
  int most = 1;
  EXPECT_OK(Walk(executable.program().root, [&](const Command& command) {
    if (command.As<WhileCommand>()) most = std::max(most, SplitTrips(command, threads).threads);
    return absl::OkStatus();
  }));
  return most;
}

void ExpectSameOnAnyThreads(const std::string& text, bool is_parallel = true) {
  const std::unique_ptr<Module> module = ParseOrDie(text);
  const std::vector<Literal> arguments = RandomArguments(*module, 1);
  ASSERT_OK_AND_ASSIGN(const Executable compiled, Compile(*module, {}));
  ASSERT_OK_AND_ASSIGN(const Executable saved, Executable::Load(compiled.Save().value()));
  EXPECT_EQ(ThreadsOfTrips(saved, 2) > 1, is_parallel);
  const auto run = [&](const Executable& executable, int threads) {
    return Client::Create({.threads = threads}).value().Run(executable, arguments).value();
  };
  const Literal alone = run(compiled, 1);
  const Literal as_written = run(Compile(*module, {.keep_loops = true}).value(), 1);
  EXPECT_EQ(FindMismatch(alone, as_written, {.absolute = 1e-3, .relative = 1e-3}), std::nullopt);
  for (const int threads : {2, 3, 16, 64}) EXPECT_EQ(run(saved, threads), alone) << threads;
}

// ys[39 - i] = f(xs[i]), where f sorts, and so needs scratch. `rows` is the length of ys.
std::string Map(int rows, const std::string& extra_term = "sorted") {
  const std::string ys = StrCat("f32[", rows, ",500]");
  return ModuleOfLoop(
      {.name = "loop",
       .trips = 40,
       .carries = {{"xs", "f32[40,500]"},
                   {"ys", ys, "", ys + " dynamic-update-slice(ys, y, place, zero)"},
                   {"place", "s32[]", "s32[] constant(39)",
                    "s32[] add(place, s32[] constant(-1))"}},
       .body = StrCat(R"(
         x = f32[1,500] dynamic-slice(xs, i, zero), dynamic_slice_sizes={1,500}
         top = f32[1,500] slice(ys), slice={[29:30], [0:500]}
         sorted = f32[1,500] sort(f32[1,500] sine(x)), dimensions={1}, to_apply=less
         y = f32[1,500] add(x, )",
                      extra_term, ")")},
      "less { ROOT is = pred[] compare(f32[] parameter(0), f32[] parameter(1)), direction=LT }\n");
}

TEST(ParallelLoops, RunTheTripsOfAMapAtOnce) {
  ExpectSameOnAnyThreads(Map(40));
  ExpectSameOnAnyThreads(Map(45));  // The last rows keep their first values.
}

TEST(ParallelLoops, KeepTripsThatMeetInOrder) {
  ExpectSameOnAnyThreads(Map(30), /*is_parallel=*/false);
  ExpectSameOnAnyThreads(Map(40, "f32[1,500] add(sorted, top)"),
                         /*is_parallel=*/false);
}

// A recurrent layer over `lanes` sequences, which also sums a product over them.
std::string Recurrence(int lanes, int width, bool sums) {
  const std::string state = StrCat("f32[", lanes, ",", width, "]");
  const std::string weights = StrCat("f32[", width, ",", width, "]");
  const std::string history = StrCat("f32[150,", lanes, ",", width, "]");
  return ModuleOfLoop(
      {.name = "loop",
       .trips = 150,
       .carries = {{"h", state, "", "next"},
                   {"w", weights},
                   {"total", weights, "", sums ? weights + " add(total, outer)" : ""},
                   {"hs", history, history + " broadcast(f32[] constant(7)), dimensions={}",
                    "more"}},
       .body = StrCat(
           "mixed = ", state, " dot(h, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}\n",
           "small = ", state, " broadcast(f32[] constant(0.001)), dimensions={}\n",
           "next = ", state, " cosine(", state, " multiply(mixed, small))\n", "outer = ", weights,
           " dot(h, next), lhs_contracting_dims={0}, rhs_contracting_dims={0}\n",
           "more = ", history, " dynamic-update-slice(hs, f32[1,", lanes, ",", width,
           "] reshape(next), i, zero, zero)")});
}

TEST(ParallelLoops, RunChunksOfLanesAtOnce) {
  ExpectSameOnAnyThreads(Recurrence(251, 3, /*sums=*/false));
  ExpectSameOnAnyThreads(Recurrence(96, 16, /*sums=*/true));
}

TEST(ParallelLoops, RunSideBySideIfNeitherNeedsTheOther) {
  std::string computations;
  std::string entry = "ENTRY main { x = f32[40] parameter(0)\n";
  for (const char* name : {"a", "b", "c"}) {
    const LoopText loop = {.name = name,
                           .trips = 20000 + name[0],
                           .carries = {{"x", "f32[40]", "x", "f32[40] sine(turned)"}},
                           .body = "turned = f32[40] reverse(x), dimensions={0}"};
    computations += loop.Computations();
    entry += loop.Instructions();
  }
  const std::string text =
      computations + entry + "ROOT all = f32[120] concatenate(a.x, b.x, c.x), dimensions={0} }";
  ExpectSameOnAnyThreads(text, /*is_parallel=*/false);
  ASSERT_OK_AND_ASSIGN(const Executable executable, Compile(*ParseOrDie(text), {}));
  const Command& root = executable.program().root;
  const auto first_start = std::ranges::find_if(root.children, &Command::As<AsyncStartCommand>);
  ASSERT_NE(first_start, root.children.end());
  const std::optional<AsyncGroup> group =
      FindAsyncGroup(root.children, first_start - root.children.begin(), FindDependencies(root), 2);
  ASSERT_TRUE(group);
  EXPECT_EQ(group->starts.size(), 3);
}

TEST(ParallelLoops, EndWhenCancelled) {
  const std::unique_ptr<Module> module =
      ParseOrDie(ModuleOfLoop({.name = "loop",
                               .trips = 2'000'000'000,
                               .carries = {{"x", "f32[4096]", "", "f32[4096] cosine(x)"}}}));
  ASSERT_OK_AND_ASSIGN(const Executable executable, Compile(*module, {}));
  ASSERT_GT(ThreadsOfTrips(executable, 3), 1);
  std::atomic<bool> cancel = false;
  const std::jthread canceller([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));  // So that the loop has begun.
    cancel = true;
  });
  const Client client = Client::Create({.threads = 3}).value();
  const absl::StatusOr<Literal> result =
      client.Run(executable, RandomArguments(*module, 1), {.cancel = &cancel});
  EXPECT_TRUE(absl::IsCancelled(result.status()));
}

}  // namespace
}  // namespace hilo
