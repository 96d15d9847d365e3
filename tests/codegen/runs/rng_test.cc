// The state behind rng: new for each run, rank and seed, and the same on every platform.
#include <set>

#include "ir/interpreter/interpreter.h"
#include "tests/codegen/runs/platforms.h"

namespace hilo {
namespace {

using Rng = OnEachPlatform;
INSTANTIATE_TEST_SUITE_P(, Rng, EachPlatform(), PlatformName);

// Fourteen words: drawn at once, drawn on the last trip of a loop, and of the state itself.
constexpr std::string_view kDraws = R"(
  condition {
    carry = (s32[], u64[4]) parameter(0)
    i = s32[] get-tuple-element(carry), index=0
    ROOT again = pred[] compare(i, s32[] constant(20)), direction=LT
  }
  body {
    carry = (s32[], u64[4]) parameter(0)
    i = s32[] get-tuple-element(carry), index=0
    x = u64[4] rng(u64[] constant(0), u64[] constant(9000000000000000000)), distribution=rng_uniform
    ROOT next = (s32[], u64[4]) tuple(s32[] add(i, s32[] constant(1)), x)
  }
  ENTRY main {
    x = u64[4] rng(u64[] constant(0), u64[] constant(9000000000000000000)), distribution=rng_uniform
    start = (s32[], u64[4]) tuple(s32[] constant(0), x)
    end = (s32[], u64[4]) while(start), condition=condition, body=body
    y = u64[4] get-tuple-element(end), index=1
    state = u64[2] rng-get-and-update-state(), delta=7
    z = u64[4] rng(u64[] constant(0), u64[] constant(9000000000000000000)), distribution=rng_uniform
    ROOT all = u64[14] concatenate(x, y, state, z), dimensions={0}
  })";
constexpr size_t kWords = 14;

size_t DistinctWords(const std::vector<Literal>& draws) {
  std::set<uint64_t> words;
  for (const Literal& draw : draws) {
    words.insert(draw.data<uint64_t>().begin(), draw.data<uint64_t>().end());
  }
  return words.size();
}

Literal Draw(const Client& client, const LoadedExecutable& loaded,
             const ExecuteOptions& options = {}) {
  return client.TransferFromDevice(client.Execute(loaded, {}, options).value()).value()[0];
}

TEST_P(Rng, DrawsNewNumbersForEachRunAndSeedAsTheInterpreterDoes) {
  const Executable executable = Executable::Load(Build(kDraws).Save().value()).value();
  std::vector<Literal> draws;
  for (const uint64_t seed : {0, 1}) {
    const Client client = MakeClient();
    for (uint64_t run = 0; run < 3; ++run) {
      // The count is the device's, so a second load does not start again.
      draws.push_back(Draw(client, client.Load(executable, {.seed = seed}).value()));
      EXPECT_EQ(draws.back(),
                Interpret(executable.source(), {}, {.seed = seed, .rng_run = run}).value());
    }
  }
  EXPECT_EQ(DistinctWords(draws), draws.size() * kWords);
}

TEST_P(Rng, IsNotMovedOnByAReplayOrByAProgramWithoutIt) {
  const Client client = MakeClient();
  ASSERT_OK_AND_ASSIGN(const LoadedExecutable loaded, client.Load(Build(kDraws)));
  ASSERT_OK_AND_ASSIGN(const LoadedExecutable plain,
                       client.Load(Build("ENTRY main { ROOT x = u64[] constant(1) }")));
  const Literal first = Draw(client, loaded);
  EXPECT_EQ(Draw(client, loaded, {.rng_run = 0}), first);
  Draw(client, plain);
  EXPECT_EQ(plain.TakeRngRun(), 0);
  EXPECT_EQ(loaded.TakeRngRun(), 1);
  EXPECT_EQ(Draw(client, loaded), Draw(client, loaded, {.rng_run = 2}));
}

TEST_P(Rng, GivesAStateThatIsOnlyReadAnewOnEachRun) {
  const Executable executable =
      Build("ENTRY main { ROOT state = u64[2] rng-get-and-update-state(), delta=0 }");
  const Client client = MakeClient();
  const Literal first = client.Run(executable, {}).value();
  EXPECT_EQ(first, Interpret(executable.source(), {}).value());
  EXPECT_EQ(DistinctWords({first, client.Run(executable, {}).value()}), 4);
}

TEST_P(Rng, DrawsOtherNumbersOnEachReplica) {
  constexpr int kReplicas = 3;
  const Executable executable = Build(kDraws, {.num_replicas = kReplicas});
  const Client client = MakeClient({.devices = kReplicas});
  std::vector<RankExecution> ranks;
  for (int i = 0; i < kReplicas; ++i)
    ranks.push_back({client.Load(executable, {.device = i}).value()});
  ASSERT_OK_AND_ASSIGN(const auto results, client.ExecuteOnRanks(ranks));
  std::vector<Literal> draws;
  for (const std::vector<Buffer>& own : results) {
    draws.push_back(client.TransferFromDevice(own).value()[0]);
  }
  EXPECT_EQ(DistinctWords(draws), kReplicas * kWords);
  const std::vector<std::vector<Literal>> no_arguments(kReplicas);
  EXPECT_EQ(draws, InterpretOnMesh(executable.source(), executable.mesh(), no_arguments).value());
}

}  // namespace
}  // namespace hilo
