// Client::ExecuteOnRanks, on every platform.
#include <thread>

#include "tests/codegen/runs/platforms.h"

namespace hilo {
namespace {

constexpr int kRanks = 3;

// x => x * (rank + 1) + the sum of all the ranks' x.
constexpr std::string_view kStep = R"(
  HloModule step, replica_count=3, input_output_alias={ {}: (0, {}, may-alias) }
  add {
    a = u32[] parameter(0)
    b = u32[] parameter(1)
    ROOT c = u32[] add(a, b)
  }
  ENTRY main {
    x = u32[] parameter(0)
    factor = u32[] add(u32[] replica-id(), u32[] constant(1))
    total = u32[] all-reduce(x), to_apply=add
    ROOT next = u32[] add(u32[] multiply(x, factor), total)
  })";

using Values = std::vector<uint32_t>;

Values AfterSteps(int steps) {
  Values values = {1, 1, 1};
  for (int step = 0; step < steps; ++step) {
    const uint32_t total = values[0] + values[1] + values[2];
    for (int rank = 0; rank < kRanks; ++rank) values[rank] = values[rank] * (rank + 1) + total;
  }
  return values;
}

class Ranks : public OnEachPlatform {
 protected:
  std::vector<RankExecution> Prepare(const Client& client, const std::vector<int>& devices) const {
    std::vector<RankExecution> ranks;
    for (const int device : devices) {
      ranks.push_back({client.Load(step_, {.device = device}).value(),
                       {client.TransferToDevice(LiteralOrDie("u32[] 1"), device).value()}});
    }
    return ranks;
  }

  // Each result is the next run's argument, and only the last is waited for.
  static absl::StatusOr<Values> Iterate(const Client& client, std::vector<RankExecution> ranks,
                                        int steps) {
    for (int step = 0; step < steps; ++step) {
      HILO_ASSIGN_OR_RETURN(const auto results, client.ExecuteOnRanks(ranks));
      for (int rank = 0; rank < kRanks; ++rank) ranks[rank].arguments = results[rank];
    }
    Values values;
    for (const RankExecution& rank : ranks) {
      HILO_ASSIGN_OR_RETURN(const auto leaves, client.TransferFromDevice(rank.arguments));
      values.push_back(leaves[0].template data<uint32_t>()[0]);
    }
    return values;
  }

  const Executable step_ = Build(kStep);
};

INSTANTIATE_TEST_SUITE_P(, Ranks, EachPlatform(), PlatformName);

TEST_P(Ranks, RunOnAnyDevicesWhetherTheyBlockOrNot) {
  const Client client = MakeClient({.devices = 4});
  for (const bool blocking : {false, true}) {
    std::vector<RankExecution> ranks = Prepare(client, {3, 0, 2});
    ranks[1].options.blocking = blocking;
    EXPECT_EQ(Iterate(client, ranks, 5).value(), AfterSteps(5));
    EXPECT_TRUE(ranks[0].arguments[0].is_donated());
  }
}

TEST_P(Ranks, KeepOneOrderWhenThreadsLaunchOnTheSameDevices) {
  const Client client = MakeClient({.devices = kRanks});
  std::vector<std::jthread> threads;
  for (const std::vector<int>& devices : {std::vector{0, 1, 2}, {2, 1, 0}}) {
    threads.emplace_back([&, devices] {
      EXPECT_EQ(Iterate(client, Prepare(client, devices), 20).value(), AfterSteps(20));
    });
  }
}

TEST_P(Ranks, ThatAreRefusedKeepTheirArguments) {
  const Client client = MakeClient({.devices = kRanks});
  const std::vector<RankExecution> ranks = Prepare(client, {0, 1, 2});
  EXPECT_ERROR(client.Execute(ranks[0].loaded, ranks[0].arguments), "runs on 3 ranks");
  EXPECT_ERROR(client.ExecuteOnRanks({ranks[0], ranks[1]}), "this execution has 2");
  EXPECT_ERROR(client.ExecuteOnRanks({ranks[0], ranks[1], ranks[1]}), "two ranks are on");
  EXPECT_ERROR(client.ExecuteOnRanks({ranks[0], ranks[1], {ranks[2].loaded, ranks[0].arguments}}),
               "rank 2: argument 0 (x): the buffer is on another device");
  const LoadedExecutable other = client.Load(Build(kStep), {.device = 2}).value();
  EXPECT_ERROR(client.ExecuteOnRanks({ranks[0], ranks[1], {other, ranks[2].arguments}}),
               "another executable");
  EXPECT_EQ(Iterate(client, ranks, 1).value(), AfterSteps(1));
}

TEST_P(Ranks, AllEndWithTheFailureOfOneAndThenRunAgain) {
  const Client client = MakeClient({.devices = kRanks, .memory_limit = 1 << 20});
  std::vector<RankExecution> ranks = Prepare(client, {0, 1, 2});
  for (RankExecution& rank : ranks) rank.options.donate = false;
  const Shape rest(ElementType::kU8, {(1 << 20) - client.bytes_in_use(1)});
  std::optional<Buffer> ballast = client.TransferToDevice(Literal::Create(rest).value(), 1).value();
  ASSERT_OK_AND_ASSIGN(const auto results, client.ExecuteOnRanks(ranks));
  for (const std::vector<Buffer>& own : results)
    EXPECT_ERROR(own[0].Await(), "rank 1: Out of memory");
  ballast.reset();
  EXPECT_EQ(Iterate(client, ranks, 2).value(), AfterSteps(2));
}

}  // namespace
}  // namespace hilo
