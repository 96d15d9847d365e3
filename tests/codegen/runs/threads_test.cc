// What one thread can do about another's run: cancel it, and work while it waits in a custom call.
#include <atomic>
#include <chrono>
#include <future>
#include <thread>

#include "ir/status.h"
#include "tests/codegen/runs/platforms.h"

namespace hilo {
namespace {

using Threads = OnEachPlatform;
INSTANTIATE_TEST_SUITE_P(, Threads, EachPlatform(), PlatformName);

// Calls "before", takes the sine while a counter passes `test`, and calls "after".
std::string Loop(std::string_view test) {
  return StrCat(R"(
    condition {
      carry = (s64[], f32[8]) parameter(0)
      i = s64[] get-tuple-element(carry), index=0
      x = f32[8] get-tuple-element(carry), index=1
      first = f32[1] slice(x), slice={[0:1]}
      ROOT again = )",
                test, R"(
    }
    body {
      carry = (s64[], f32[8]) parameter(0)
      i = s64[] get-tuple-element(carry), index=0
      x = f32[8] get-tuple-element(carry), index=1
      ROOT next = (s64[], f32[8]) tuple(s64[] add(i, s64[] constant(1)), f32[8] sine(x))
    }
    ENTRY main {
      x = f32[8] custom-call(), custom_call_target="before"
      start = (s64[], f32[8]) tuple(s64[] constant(0), x)
      end = (s64[], f32[8]) while(start), condition=condition, body=body
      y = f32[8] get-tuple-element(end), index=1
      ROOT z = f32[8] custom-call(y), custom_call_target="after"
    })");
}

std::string CountedLoop(int64_t trips) {
  return Loop(StrCat("pred[] compare(i, s64[] constant(", trips, ")), direction=LT"));
}

// No sine is 2 or more.
std::string EndlessLoop() {
  return Loop("pred[] compare(f32[] reshape(first), f32[] constant(2)), direction=LT");
}

absl::Status FillWithOnes(const CustomCallArguments& call) {
  std::fill_n(static_cast<float*>(call.results[0].data), 8, 1.0F);
  return absl::OkStatus();
}

absl::Status PassOn(const CustomCallArguments& call) {
  std::copy_n(static_cast<const float*>(call.operands[0].data), 8,
              static_cast<float*>(call.results[0].data));
  return absl::OkStatus();
}

ClientOptions WithCalls(Platform platform, HostCall before, HostCall after) {
  ClientOptions options;
  EXPECT_OK(options.custom_calls.RegisterHostCall("before", platform, std::move(before)));
  EXPECT_OK(options.custom_calls.RegisterHostCall("after", platform, std::move(after)));
  return options;
}

bool HasLoopCommand(const Executable& executable) {
  const auto refuse_loop = [](const CommandInfo& command) {
    return command.kind == "while" ? absl::AbortedError("") : absl::OkStatus();
  };
  return !executable.Walk(refuse_loop).ok();
}

TEST_P(Threads, CancelEndsEveryKindOfLoopAndLeavesTheDeviceUsable) {
  std::atomic<bool> cancel = false;
  std::jthread canceller;
  int calls_after = 0;
  const auto before = [&](const CustomCallArguments& call) {
    canceller = std::jthread([&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(20));  // So that the loop has begun.
      cancel = true;
    });
    return FillWithOnes(call);
  };
  const auto after = [&](const CustomCallArguments& call) { return ++calls_after, PassOn(call); };
  const Client client = MakeClient(WithCalls(GetParam(), before, after));
  for (const std::string& text : {EndlessLoop(), CountedLoop(int64_t{1} << 50)}) {
    for (const bool keep_loops : {false, true}) {
      const Executable built = Build(text, {.keep_loops = keep_loops});
      if (GetParam() == Platform::kCpu) ASSERT_EQ(HasLoopCommand(built), keep_loops);
      ASSERT_OK_AND_ASSIGN(const Executable saved, Executable::Load(built.Save().value()));
      cancel = false;
      EXPECT_TRUE(absl::IsCancelled(client.Run(saved, {}, {.cancel = &cancel}).status()));
      canceller.join();
      EXPECT_EQ(client.bytes_in_use(), 0);
    }
  }
  EXPECT_EQ(calls_after, 0);
  EXPECT_OK(client.Run(Build(CountedLoop(20)), {}));
  EXPECT_EQ(calls_after, 1);
}

// A kernel that is a whole loop looks at the flag between batches of trips.
TEST(Cancel, LeavesTheNumberOfTripsAlone) {
  const Client client = Client::Create(WithCalls(Platform::kCpu, FillWithOnes, PassOn)).value();
  const std::atomic<bool> never = false;
  for (const int64_t trips : {1023, 1024, 1025, 2500}) {
    const std::unique_ptr<Module> module = ParseOrDie(CountedLoop(trips));
    EXPECT_EQ(client.Run(Compile(*module, {}).value(), {}, {.cancel = &never}).value(),
              client.Run(Compile(*module, {.keep_loops = true}).value(), {}).value());
  }
}

TEST_P(Threads, RunWhileAnotherRunWaitsInACustomCall) {
  const Executable executable = Build(CountedLoop(20));
  std::optional<Client> client;
  std::optional<LoadedExecutable> loaded;
  const auto run = [&]() -> absl::StatusOr<std::vector<Literal>> {
    HILO_ASSIGN_OR_RETURN(const std::vector<Buffer> results, client->Execute(*loaded, {}));
    return client->TransferFromDevice(results);
  };
  std::atomic<bool> is_first = true;
  absl::StatusOr<std::vector<Literal>> of_other_thread, of_call;
  const auto before = [&](const CustomCallArguments& call) {
    if (is_first.exchange(false)) {
      of_other_thread = std::async(std::launch::async, run).get();
      of_call = run();
    }
    return FillWithOnes(call);
  };
  client = MakeClient(WithCalls(GetParam(), before, PassOn));
  loaded = client->Load(executable).value();
  ASSERT_OK_AND_ASSIGN(const std::vector<Literal> outer, run());
  EXPECT_EQ(of_other_thread.value(), outer);
  EXPECT_EQ(of_call.value(), outer);
}

}  // namespace
}  // namespace hilo
