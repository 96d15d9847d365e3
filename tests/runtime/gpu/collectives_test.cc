// Collectives on four GPUs, against the host's, and what ends a rank that would wait for ever.
#include "runtime/gpu/collectives.h"

#include <future>
#include <thread>

#include "runtime/collectives/communicator.h"
#include "runtime/collectives/host_collectives.h"
#include "runtime/gpu/device.h"
#include "runtime/gpu/sim/simulator.h"
#include "runtime/gpu/vendors/vendors.h"
#include "tests/runtime/gpu/test_programs.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using enum Opcode;
constexpr int kRanks = 4;

// Calls `body` for each rank, on a thread of its own and with its link to the others.
void OnRanks(absl::FunctionRef<void(int, Communicator&)> body, double timeout_seconds = 0) {
  const auto links = CreateLocalCommunicators({.replicas = 2, .partitions = 2}, timeout_seconds);
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < kRanks; ++rank)
    threads.emplace_back(body, rank, std::ref(*links[rank]));
}

ShapedSlice Array(int64_t row, int64_t count, ElementType type = ElementType::kS32) {
  const Shape shape(type, {count});
  return {{0, Row(row).slice.offset, shape.byte_size()}, shape};
}

Command Collective(Opcode opcode, Int64Lists groups, const ShapedSlice& in, const ShapedSlice& out,
                   Opcode reduction = kAdd) {
  return {.kind = CollectiveCommand{opcode, std::move(groups), reduction, {in}, {out}},
          .name = StrCat(opcode, ".1")};
}

Command SumOfAll() { return Collective(kAllReduce, {{0, 1, 2, 3}}, Row(0), Row(1)); }

Ints InputOf(int rank) {
  Ints memory = TestRows(2);
  for (int32_t& value : memory) value = (value * (rank + 3)) % 7 - 2;
  return memory;
}

// A program on each of four devices.
struct Cluster {
  Cluster(const ClientOptions& options, const std::shared_ptr<gpu::Driver>& driver, Command root)
      : devices(CreateGpuDevices(options, driver).value()),
        program(MakeProgram(*devices[0], std::move(root))) {
    for (const auto& device : devices) {
      loaded.push_back(device->Load(program, options.custom_calls).value());
    }
  }

  std::vector<absl::StatusOr<Ints>> Run(double timeout_seconds = 0) {
    std::vector<absl::StatusOr<Ints>> results(kRanks);
    const auto run = [&](int rank, Communicator& link) {
      results[rank] = RunOn(*devices[rank], *loaded[rank], InputOf(rank), {.communicator = &link});
    };
    OnRanks(run, timeout_seconds);
    return results;
  }

  std::vector<std::unique_ptr<Device>> devices;
  Program program;
  std::vector<std::unique_ptr<LoadedProgram>> loaded;
};

Ints OnHost(const Command& command, Communicator* link, Ints memory) {
  const auto views = [&](const std::vector<ShapedSlice>& slices) {
    std::vector<ArrayView> arrays;
    for (const ShapedSlice& s : slices) arrays.push_back({&memory[s.slice.offset / 4], s.shape});
    return arrays;
  };
  const auto& collective = *command.As<CollectiveCommand>();
  EXPECT_OK(
      RunCollectiveOnHost(link, command, views(collective.operands), views(collective.results)));
  return memory;
}

void ExpectSameAsHost(Platform platform, const std::shared_ptr<gpu::Driver>& driver) {
  using enum ElementType;
  const Int64Lists all = {{2, 0, 3, 1}};
  const Int64Lists pairs = {{3, 0}, {1, 2}};
  const Command commands[] = {
      SumOfAll(),
      Collective(kAllReduce, pairs, Row(0), Row(1), kMultiply),
      Collective(kAllReduce, {{0}, {1, 2, 3}}, Row(0), Row(1), kMinimum),
      Collective(kAllReduce, all, Array(0, 9, kU8), Array(1, 9, kU8), kMaximum),
      Collective(kAllReduce, all, Row(0), Row(1), kXor),  // On the host.
      Collective(kAllReduce, all, Array(0, 0), Array(1, 0)),
      Collective(kReduceScatter, all, Array(0, 12), Array(1, 3)),
      Collective(kAllGather, all, Array(0, 3), Array(1, 12)),
      Collective(kAllToAll, pairs, Array(0, 6), Array(1, 6)),
      Collective(kCollectivePermute, {{0, 1}, {1, 0}, {2, 2}}, Row(0), Row(1)),
      Collective(kCollectiveBroadcast, {{2, 0, 3}}, Row(0), Row(1)),
      {CollectiveCommand{.opcode = kReplicaId, .results = {Scalar(1, kU32)}}},
      {CollectiveCommand{.opcode = kPartitionId, .results = {Scalar(1, kU32)}}}};
  for (const Command& command : commands) {
    std::vector<Ints> expected(kRanks);
    OnRanks([&](int rank, Communicator& link) {
      expected[rank] = OnHost(command, &link, InputOf(rank));
    });
    Cluster cluster({.platform = platform, .devices = kRanks}, driver,
                    Repeat(2, InOrder({Start(0, command), Done(0)})));
    for (int run = 0; run < 2; ++run) {
      const std::vector<absl::StatusOr<Ints>> results = cluster.Run();
      for (int rank = 0; rank < kRanks; ++rank) {
        ASSERT_OK(results[rank]);
        EXPECT_EQ(*results[rank], expected[rank]) << command.name << " on rank " << rank;
      }
    }
  }
}

std::shared_ptr<sim::Simulator> Simulate() {
  return std::make_shared<sim::Simulator>(sim::SimulatorOptions{.devices = kRanks});
}

TEST(GpuCollectives, AgreeWithTheHostOnTheSimulator) {
  const auto simulator = Simulate();
  ExpectSameAsHost(Platform::kCudaSim, simulator);
  EXPECT_EQ(simulator->object_count(), 0);
}

TEST(GpuCollectives, AgreeWithTheHostThroughRccl) {
  ExpectSameAsHost(Platform::kRocm, gpu::OpenHip(TestDirectory() + "/vendors").value());
}

TEST(GpuCollectives, AgreeWithTheHostThroughNccl) {
  if (!HILO_HAVE_CUDA) GTEST_SKIP() << "needs the CUDA toolkit";
  ExpectSameAsHost(Platform::kCuda, gpu::OpenCuda(TestDirectory() + "/vendors").value());
}

TEST(GpuCollectives, NeedNoLibraryOnOneRank) {
  for (const Command& command : {Collective(kAllReduce, {{0}}, Row(0), Row(1), kXor),
                                 Collective(kCollectivePermute, {}, Row(0), Row(1))}) {
    Cluster one({.platform = Platform::kCudaSim}, Simulate(), command);
    EXPECT_EQ(RunOn(*one.devices[0], *one.loaded[0], InputOf(0)).value(),
              OnHost(command, nullptr, InputOf(0)));
  }
}

// A host call, which is told the rank, and then an all-reduce.
Cluster HookThenSum(const std::function<absl::Status(int32_t)>& hook) {
  ClientOptions options{.platform = Platform::kCudaSim, .devices = kRanks};
  const auto call = [hook](const CustomCallArguments& arrays) {
    const auto id = [&](int i) { return *static_cast<int32_t*>(arrays.operands[i].data); };
    return hook(2 * id(0) + id(1));
  };
  EXPECT_OK(options.custom_calls.RegisterHostCall("hook", options.platform, call));
  const ShapedSlice replica = Scalar(1, ElementType::kU32);
  ShapedSlice partition = replica;
  partition.slice.offset += 4;
  return Cluster(options, Simulate(),
                 InOrder({{CollectiveCommand{.opcode = kReplicaId, .results = {replica}}},
                          {CollectiveCommand{.opcode = kPartitionId, .results = {partition}}},
                          {CustomCallCommand{.target = "hook", .operands = {replica, partition}}},
                          SumOfAll()}));
}

TEST(GpuCollectives, EndOnEveryRankWhenOneFailsAndThenRunClean) {
  bool fail = false;
  Cluster cluster = HookThenSum(
      [&](int32_t rank) { return fail && rank == 2 ? Internal("as asked") : absl::OkStatus(); });
  const std::vector<absl::StatusOr<Ints>> clean = cluster.Run();
  for (const auto& result : clean) ASSERT_OK(result);
  fail = true;
  for (const auto& result : cluster.Run()) EXPECT_ERROR(result, "as asked");
  fail = false;
  EXPECT_EQ(cluster.Run(), clean);
}

TEST(GpuCollectives, TimeOutWithTheNameOfTheOneThatWaits) {
  // Rank 0 skips the all-reduce: its selector alone is 1. As this is their first exchange, the
  // others are blocked inside the library.
  Command skip{ConditionalCommand{Scalar(0, ElementType::kS32)}, {SumOfAll(), {}, SumOfAll()}};
  Cluster cluster({.platform = Platform::kCudaSim, .devices = kRanks}, Simulate(), skip);
  const std::vector<absl::StatusOr<Ints>> results = cluster.Run(/*timeout_seconds=*/0.5);
  EXPECT_ERROR(results[1], "timed out");
  EXPECT_ERROR(results[1], "all-reduce.1");
}

// The others wait for rank 0 on one communicator, and have work of another queued behind that.
TEST(GpuCollectives, AreAbortedAllAtOnce) {
  const Command both =
      InOrder({Collective(kAllReduce, {{0, 2}, {1, 3}}, Row(0), Row(1)), SumOfAll()});
  const Command skip{ConditionalCommand{Scalar(0, ElementType::kS32)}, {both, {}, both}};
  for (const Platform platform : {Platform::kCudaSim, Platform::kRocmSim}) {
    const sim::SimulatorOptions options = {.vendor = HardwareOf(platform), .devices = kRanks};
    Cluster cluster({.platform = platform, .devices = kRanks},
                    std::make_shared<sim::Simulator>(options), InOrder({both, skip}));
    EXPECT_ERROR(cluster.Run(/*timeout_seconds=*/1)[2], "all-reduce.1");
  }
}

// Rank 0 of two, with two communicators. Rank 1 makes its calls only when it is told to.
class TwoCommunicators : public testing::Test {
 protected:
  void SetUp() override {
    for (int rank = 0; rank < 2; ++rank) {
      ASSERT_OK(simulator_->SetCurrent(rank));
      streams_[rank] = simulator_->CreateStream().value();
      data_[rank] = simulator_->Allocate(16).value();
    }
    for (auto& comm : comms_) {
      const gpu::CommId id = library_.NewId().value();
      const auto join = [&](int rank) {
        comm[rank] = library_.InitRank(id, 2, rank).value();
        return absl::OkStatus();
      };
      const std::array ranks = {As(0, [&] { return join(0); }), As(1, [&] { return join(1); })};
    }
  }

  // Calls `body` on a new thread of the rank's.
  std::future<absl::Status> As(int rank, const std::function<absl::Status()>& body) {
    return std::async(std::launch::async, [=, this] {
      HILO_RETURN_IF_ERROR(simulator_->SetCurrent(rank));
      return body();
    });
  }
  std::future<absl::Status> Sum(int comm, int rank) {
    return As(rank, [=, this] {
      const gpu::Exchange sum = {.source = data_[rank], .target = data_[rank], .count = 1};
      return library_.Enqueue(comms_[comm][rank], sum, streams_[rank]);
    });
  }
  std::future<absl::Status> Abort(int comm) {
    return As(0, [=, this] { return library_.Abort(comms_[comm][0]); });
  }
  // A call that is right never returns here, so a slow machine cannot fail the test.
  static bool Blocks(const std::future<absl::Status>& call) {
    return call.wait_for(std::chrono::milliseconds(30)) == std::future_status::timeout;
  }

  const std::shared_ptr<sim::Simulator> simulator_ = Simulate();
  gpu::Collectives& library_ = *simulator_->OpenCollectives().value();
  gpu::CommHandle comms_[2][2] = {};  // By communicator and rank.
  gpu::Stream streams_[2] = {};
  std::byte* data_[2] = {};
};

TEST_F(TwoCommunicators, BlockAtAFirstExchangeUntilThePeerComesOrAnAbort) {
  std::future<absl::Status> met = Sum(0, 0);
  EXPECT_TRUE(Blocks(met));
  EXPECT_OK(Sum(0, 1).get());
  EXPECT_OK(met.get());
  std::future<absl::Status> alone = Sum(1, 0);
  EXPECT_TRUE(Blocks(alone));
  EXPECT_OK(Abort(1).get());
  EXPECT_ERROR(alone.get(), "not a live one");
}

TEST_F(TwoCommunicators, BlockInAnAbortBehindTheOthersStuckWork) {
  for (int comm = 0; comm < 2; ++comm) {
    const std::array connect = {Sum(comm, 0), Sum(comm, 1)};
  }
  for (int comm = 0; comm < 2; ++comm) EXPECT_OK(Sum(comm, 0).get());
  std::future<absl::Status> behind = Abort(1);
  EXPECT_TRUE(Blocks(behind));
  EXPECT_OK(Abort(0).get());
  EXPECT_OK(behind.get());
}

TEST(SimulatedCollectives, LoseTheDeviceWhenRanksDisagree) {
  const auto simulator = Simulate();
  gpu::Collectives& library = *simulator->OpenCollectives().value();
  const gpu::CommId id = library.NewId().value();
  OnRanks([&](int rank, Communicator&) {
    ASSERT_OK(simulator->SetCurrent(rank));
    const gpu::Stream stream = simulator->CreateStream().value();
    std::byte* data = simulator->Allocate(16).value();
    const gpu::CommHandle comm = library.InitRank(id, kRanks, rank).value();
    ASSERT_OK(
        library.Enqueue(comm, {.source = data, .target = data, .count = 8 + rank / 3}, stream));
    EXPECT_ERROR(simulator->SynchronizeStream(stream), "ranks disagree");
  });
}

}  // namespace
}  // namespace hilo
