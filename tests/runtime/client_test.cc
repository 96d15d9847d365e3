// The client's promises, which are the same on every platform.
#include "runtime/client.h"

#include <atomic>
#include <stdexcept>
#include <thread>

#include "runtime/device/byte_size.h"
#include "tests/runtime/test_executables.h"
#include "tests/support/heap.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using testing::HasSubstr;

class OnPlatform : public testing::TestWithParam<Platform> {
 protected:
  Client MakeClient(ClientOptions options = {}) const {
    options.platform = GetParam();
    options.threads = 3;
    return Client::Create(options).value();
  }
  Executable Busy() const { return Executable(AroundArena(GetParam(), BusyProgram())); }

  const Ints expected_ = ArenaAfter(BusyProgram(), BusyInput());
};

INSTANTIATE_TEST_SUITE_P(, OnPlatform,
                         testing::Values(Platform::kCpu, Platform::kCudaSim, Platform::kRocmSim),
                         [](const auto& info) {
                           return std::string(Name(HardwareOf(info.param)));
                         });

absl::StatusOr<Ints> Fetch(const Client& client,
                           const absl::StatusOr<std::vector<Buffer>>& buffers) {
  HILO_RETURN_IF_ERROR(buffers.status());
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> values, client.TransferFromDevice(*buffers));
  return ToInts(values[0]);
}

TEST_P(OnPlatform, TransfersSeveralBuffersInOrder) {
  const Client client = MakeClient();
  const std::vector<Literal> values = {LiteralOrDie("f32[2] {1, 2}"), Literal::Token(),
                                       LiteralOrDie("s8[0] {}"), LiteralOrDie("pred[] true")};
  std::vector<Buffer> buffers;
  for (const Literal& value : values) buffers.push_back(client.TransferToDevice(value).value());
  EXPECT_EQ(client.TransferFromDevice(buffers).value(), values);
  EXPECT_ERROR(client.TransferToDevice(Literal::Tuple(values)), "transfer its leaves");
  EXPECT_ERROR(client.TransferToDevice(values[0], 1), "there is no device 1");
}

TEST_P(OnPlatform, RefusesArgumentsThatDoNotFit) {
  const Client client = MakeClient();
  ASSERT_OK_AND_ASSIGN(const LoadedExecutable loaded, client.Load(Busy()));
  ASSERT_OK_AND_ASSIGN(const Buffer small, client.TransferToDevice(ToLiteral({1})));
  ASSERT_OK_AND_ASSIGN(const Buffer foreign, MakeClient().TransferToDevice(ToLiteral(BusyInput())));
  EXPECT_ERROR(client.Execute(loaded, {}), "takes 1 buffers");
  EXPECT_ERROR(client.Execute(loaded, {small}),
               "argument 0 (x): the parameter is s32[1536] but the buffer is s32[1]");
  EXPECT_ERROR(client.Execute(loaded, {foreign}), "another device or client");
}

TEST_P(OnPlatform, LetsHandlesGoInAnyOrder) {
  std::optional<Client> client = MakeClient();
  std::optional<LoadedExecutable> loaded = client->Load(Busy()).value();
  const auto results =
      client->Execute(*loaded, {client->TransferToDevice(ToLiteral(BusyInput())).value()});
  client.reset();
  loaded.reset();
  EXPECT_EQ(Fetch(MakeClient(), results).value(), expected_);
}

TEST_P(OnPlatform, TakesADonatedBufferOnce) {
  const Client client = MakeClient();
  ASSERT_OK_AND_ASSIGN(const LoadedExecutable loaded,
                       client.Load(Executable(InPlace(GetParam(), BusyProgram()))));
  ASSERT_OK_AND_ASSIGN(const Buffer x, client.TransferToDevice(ToLiteral(BusyInput())));
  const int64_t in_use = client.bytes_in_use();
  const Ints expected = Evaluate(BusyProgram(), BusyInput());

  EXPECT_EQ(Fetch(client, client.Execute(loaded, {x}, {.donate = false})).value(), expected);
  EXPECT_EQ(Fetch(client, std::vector{x}).value(), BusyInput());

  const auto results = client.Execute(loaded, {x});
  EXPECT_EQ(Fetch(client, results).value(), expected);
  EXPECT_EQ(client.bytes_in_use(), in_use);
  EXPECT_ERROR(x.Await(), "has been donated");
  EXPECT_ERROR(client.TransferFromDevice({x}), "has been donated");
  EXPECT_ERROR(client.Execute(loaded, {x}), "has been donated");
}

TEST_P(OnPlatform, GivesADonatedBufferToOneOfManyThreads) {
  const Client client = MakeClient();
  ASSERT_OK_AND_ASSIGN(const LoadedExecutable loaded,
                       client.Load(Executable(InPlace(GetParam(), Reverse(0, 1)))));
  for (int trial = 0; trial < 10; ++trial) {
    ASSERT_OK_AND_ASSIGN(const Buffer x, client.TransferToDevice(ToLiteral(BusyInput())));
    std::atomic<int> winners = 0;
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] { winners += client.Execute(loaded, {x}).ok() ? 1 : 0; });
    }
    threads.clear();
    EXPECT_EQ(winners, 1);
  }
}

TEST_P(OnPlatform, ServesManyThreadsWithOneExecutable) {
  const Client client = MakeClient();
  ASSERT_OK_AND_ASSIGN(const LoadedExecutable loaded, client.Load(Busy()));
  ASSERT_OK_AND_ASSIGN(const Buffer shared, client.TransferToDevice(ToLiteral(BusyInput())));
  const int64_t in_use = client.bytes_in_use();
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 6; ++thread) {
    threads.emplace_back([&, thread] {
      const Ints own(kRows * kRow, thread);
      for (int run = 0; run < 3; ++run) {
        EXPECT_EQ(Fetch(client, client.Execute(loaded, {shared})).value(), expected_);
        const Buffer x = client.TransferToDevice(ToLiteral(own)).value();
        EXPECT_EQ(Fetch(client, client.Execute(loaded, {x})).value(),
                  ArenaAfter(BusyProgram(), own));
      }
    });
  }
  threads.clear();
  EXPECT_EQ(client.bytes_in_use(), in_use);
}

TEST_P(OnPlatform, CarriesOutOfMemoryInTheResultsAndGoesOn) {
  const Client client = MakeClient({.memory_limit = 16 << 10});
  ASSERT_OK_AND_ASSIGN(const LoadedExecutable loaded, client.Load(Busy()));
  ASSERT_OK_AND_ASSIGN(const Buffer x, client.TransferToDevice(ToLiteral(BusyInput())));
  const int64_t in_use = client.bytes_in_use();

  ASSERT_OK_AND_ASSIGN(const std::vector<Buffer> results, client.Execute(loaded, {x}));
  const absl::Status status = client.TransferFromDevice({x, results[0]}).status();
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_EQ(status.message(),
            StrCat("Out of memory allocating 6656 bytes on ", GetParam(),
                   ":0: 13.0 KiB are in use and --memory_limit is 16.0 KiB\n",
                   "  note: the largest buffer at the peak is y s32[1664], 6.5 KiB (model.py:88)"));
  EXPECT_EQ(results[0].Await(), status);

  EXPECT_EQ(client.bytes_in_use(), in_use);
  EXPECT_EQ(Fetch(client, std::vector{x}).value(), BusyInput());
  EXPECT_EQ(RunOn(client, Executable(InPlace(GetParam(), BusyProgram())), BusyInput()).value(),
            Evaluate(BusyProgram(), BusyInput()));
}

TEST_P(OnPlatform, PassesAnErrorOnThroughLaterExecutions) {
  const Client client = MakeClient({.inject = {.allocation = 2}});
  ASSERT_OK_AND_ASSIGN(const LoadedExecutable loaded,
                       client.Load(Executable(InPlace(GetParam(), Reverse(0, 1)))));
  ASSERT_OK_AND_ASSIGN(const Buffer x, client.TransferToDevice(ToLiteral(BusyInput())));
  ASSERT_OK_AND_ASSIGN(const auto failed, client.Execute(loaded, {x}, {.donate = false}));
  EXPECT_ERROR(Fetch(client, client.Execute(loaded, failed)), "injected failure of allocation 2");
}

struct Failure {
  int64_t FaultInjection::* count;
  std::string_view words;
  int64_t least_events;  // Of its kind in one run.
  bool is_sticky = false;
};

TEST_P(OnPlatform, ReportsTheNthFailureForEveryNAndThenRunsClean) {
  std::vector<Failure> failures = {{&FaultInjection::allocation, "Out of memory allocating", 4},
                                   {&FaultInjection::copy, "injected failure of transfer", 3}};
  if (IsSimulator(GetParam())) {
    failures.push_back({&FaultInjection::launch, "launching kernel", 20});
    failures.push_back({&FaultInjection::fault, "memory access", 30, /*is_sticky=*/true});
  }
  const Executable executable = Busy();
  for (const Failure& failure : failures) {
    for (int64_t n = 1;; ++n) {
      SCOPED_TRACE(StrCat(failure.words, " ", n));
      ClientOptions options = {.sim_counters = false};
      options.inject.*failure.count = n;
      const Client client = MakeClient(options);
      const absl::StatusOr<Ints> first = RunOn(client, executable, BusyInput());
      EXPECT_EQ(client.bytes_in_use(), 0);
      if (first.ok()) {
        EXPECT_EQ(*first, expected_);
        EXPECT_GT(n, failure.least_events);
        break;
      }
      EXPECT_ERROR(first, failure.words);
      const absl::StatusOr<Ints> second = RunOn(client, executable, BusyInput());
      ASSERT_EQ(second.ok(), !failure.is_sticky) << second.status();
      if (second.ok()) EXPECT_EQ(*second, expected_);
    }
  }
}

Command Call(std::string target, int in, int out) {
  return {.kind = CustomCallCommand{std::move(target), "5", {Row(in)}, {Row(out)}},
          .name = "call.1"};
}

TEST_P(OnPlatform, RunsCustomCallsAndReportsTheirFailures) {
  ClientOptions options;
  const auto add = [&](std::string_view target, HostCall call) {
    return options.custom_calls.RegisterHostCall(target, GetParam(), std::move(call));
  };
  ASSERT_OK(add("scale", [](const CustomCallArguments& call) {
    for (int64_t i = 0; i < call.results[0].shape.element_count(); ++i) {
      static_cast<int32_t*>(call.results[0].data)[i] =
          static_cast<int32_t*>(call.operands[0].data)[i] * (call.backend_config[0] - '0');
    }
    return absl::OkStatus();
  }));
  ASSERT_OK(add("fail", [](const auto&) { return absl::AbortedError("no luck"); }));
  ASSERT_OK(add("throw", [](const auto&) -> absl::Status { throw std::runtime_error("oops"); }));
  EXPECT_ERROR(add("fail", [](const auto&) { return absl::OkStatus(); }), "already registered");
  const Client client = MakeClient(options);
  const auto run = [&](const Command& call) {
    const Command body = InOrder({Start(0, Repeat(2, call)), Reverse(2, 3), Done(0)});
    return RunOn(client, Executable(InPlace(GetParam(), body)), BusyInput());
  };

  EXPECT_ERROR(run(Call("absent", 0, 1)), "custom call 'absent' is not registered");
  EXPECT_ERROR(run(Call("throw", 0, 1)), "oops");
  const absl::Status failed = run(Call("fail", 0, 1)).status();
  EXPECT_TRUE(absl::IsAborted(failed));
  EXPECT_THAT(failed.ToString(), testing::AllOf(HasSubstr("call.1"), HasSubstr("no luck")));
  EXPECT_EQ(run(Call("scale", 0, 1)).value(),
            Evaluate(InOrder({MultiplyAdd(0, 4, 0, 1), Reverse(2, 3)}), BusyInput()));
}

TEST_P(OnPlatform, FillsElidedConstantsOnlyOnRequest) {
  Program program = AroundArena(GetParam(), InOrder({}));
  program.allocations[2].constant = Literal::Elided(program.allocations[2].constant.shape());
  const Executable executable(program);
  const Client client = MakeClient();
  ASSERT_OK_AND_ASSIGN(const Buffer x, client.TransferToDevice(ToLiteral(BusyInput())));
  const auto constant = [&](const LoadOptions& options) {
    const Ints all =
        Fetch(client, client.Execute(client.Load(executable, options).value(), {x})).value();
    return Ints(all.end() - kRow, all.end());
  };
  EXPECT_ERROR(client.Load(executable), "the constant c s32[128] is elided");
  EXPECT_EQ(constant({.elided_constants = ElidedConstants::kZeros}), Ints(kRow));
  const LoadOptions random = {.elided_constants = ElidedConstants::kRandom, .seed = 1};
  EXPECT_EQ(constant(random), constant(random));
  EXPECT_NE(constant(random), constant({.elided_constants = ElidedConstants::kRandom, .seed = 2}));
}

TEST(Client, DoesNotGrowOverManyRuns) {
  ASSERT_OK_AND_ASSIGN(const Client client, Client::Create({.threads = 1}));
  ASSERT_OK_AND_ASSIGN(const LoadedExecutable loaded,
                       client.Load(Executable(AroundArena(Platform::kCpu, InOrder({})))));
  ASSERT_OK_AND_ASSIGN(const Buffer x, client.TransferToDevice(ToLiteral(BusyInput())));
  const auto run = [&](int times) {
    while (times-- > 0) {
      ASSERT_TRUE(client.Execute(loaded, {x}, {.blocking = true}).value()[0].Await().ok());
    }
  };
  run(100);
  const auto before = std::pair(HeapBytesInUse(), client.bytes_in_use());
  run(100'000);
  EXPECT_EQ(std::pair(HeapBytesInUse(), client.bytes_in_use()), before);
}

TEST(Client, RefusesOptionsThatMakeNoSense) {
  EXPECT_ERROR(Client::Create({.devices = 0}), "from 1 to");
  EXPECT_ERROR(Client::Create({.inject = {.launch = 1}}), "only cuda-sim and rocm-sim");
}

TEST(ByteSize, IsReadAsPeopleWriteIt) {
  EXPECT_EQ(ParseBytes("4096").value(), 4096);
  EXPECT_EQ(ParseBytes("512MiB").value(), 512 << 20);
  EXPECT_EQ(ParseBytes("1.5GB").value(), 1'500'000'000);
  EXPECT_EQ(ParseBytes("2k").value(), 2048);
  for (const char* text : {"", "0", "-1", "MiB", "3 apples", "nan", "inf", "99999EiB"}) {
    EXPECT_FALSE(ParseBytes(text).ok()) << text;
  }
}

}  // namespace
}  // namespace hilo
