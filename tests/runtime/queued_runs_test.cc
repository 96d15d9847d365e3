// What must not depend on whether a run is queued, or on how far the queue has got.
#include <cfenv>
#include <memory>
#include <string>
#include <thread>

#include "ir/formats/parser.h"
#include "runtime/client.h"
#include "runtime/client/buffer.h"
#include "runtime/client/client_state.h"
#include "tests/runtime/test_executables.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

// Keeps every run in the queue, however short it is.
Buffer StartQueued(const Client& client, const LoadedExecutable& loaded, const Buffer& x) {
  loaded.state().last_run_time = LoadedExecutable::State::Duration::zero();
  return client.Execute(loaded, {x}).value()[0];
}

TEST(RunsInAQueue, DoNotPileUpTheirArgumentsUnderAMemoryLimit) {
  const Literal batch = ToLiteral(BusyInput());
  const Client client = Client::Create({.memory_limit = 2 * batch.shape().byte_size()}).value();
  const Command slow = Repeat(2000, MultiplyAdd(0, 3, 1, 2));
  const auto loaded = client.Load(Executable(InPlace(Platform::kCpu, slow))).value();
  for (int i = 0; i < 20; ++i) {
    ASSERT_OK_AND_ASSIGN(const Buffer x, client.TransferToDevice(batch));
    StartQueued(client, loaded, x);
  }
}

TEST(RunsInAQueue, AreInTheSimulatorsCounts) {
  const Client client = Client::Create({.platform = Platform::kCudaSim}).value();
  const Command steps = Repeat(100, MultiplyAdd(0, 3, 1, 2));
  const auto loaded = client.Load(Executable(InPlace(Platform::kCudaSim, steps))).value();
  StartQueued(client, loaded, client.TransferToDevice(ToLiteral(BusyInput())).value());
  EXPECT_GE(client.simulator_counters()->launches, 100);
}

TEST(RunsInAQueue, RoundAsThoseOnTheCallersThreadDo) {
  const std::unique_ptr<Module> module = ParseModule(R"(ENTRY main {
    x = f64[] parameter(0)
    tiny = f64[] constant(1e-30)
    ROOT sum = f64[] add(x, tiny)
  })")
                                             .value();
  const Literal one = ParseLiteral("f64[] 1").value();
  const Client client = Client::Create({.platform = Platform::kInterpreter}).value();
  const auto loaded = client.Load(Executable::ForInterpreter(*module)).value();
  const Buffer x = client.TransferToDevice(one).value();
  std::fesetround(FE_UPWARD);
  const Buffer queued = StartQueued(client, loaded, x);
  const Buffer direct = client.Execute(loaded, {x}, {.blocking = true}).value()[0];
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  for (const Buffer& sum : {queued, direct}) {
    EXPECT_EQ(client.TransferFromDevice({sum}).value()[0].GetDouble(0), 1.0);
  }
}

// These queues would wait for each other for ever:
//
//   device 0:  rank 0, y = f(x)
//   device 1:  copy of y, rank 1
//
// Device 1's queue is full here, so rank 1 and the copy both wait for a place in it.
TEST(RunsInAQueue, LetNoCopyComeBetweenTheRanksOfARun) {
  constexpr int kRunsThatFillAQueue = 32;
  const auto interpreted = [](const std::string& header) {
    const std::string text = header + "\nENTRY main { ROOT x = f32[] parameter(0) }";
    return Executable::ForInterpreter(*ParseModule(text).value());
  };
  const Executable alone = interpreted("HloModule alone");
  const Executable together = interpreted("HloModule together, replica_count=2");
  const Client client = Client::Create({.platform = Platform::kInterpreter, .devices = 2}).value();
  const auto load = [&](const Executable& executable, int device) {
    return client.Load(executable, {.device = device}).value();
  };
  const auto input = [&](int device) {
    return client.TransferToDevice(ParseLiteral("f32[] 1").value(), device).value();
  };
  for (int attempt = 0; attempt < 50; ++attempt) {
    const auto gate = std::make_shared<Event>();
    const Buffer pending = input(1);
    pending.state().defined = gate;
    const LoadedExecutable filler = load(alone, 1);
    for (int i = 0; i < kRunsThatFillAQueue; ++i) StartQueued(client, filler, pending);

    const auto control = std::make_shared<RunControl>();
    const std::jthread launcher([&] {
      EXPECT_OK(client.ExecuteOnRanks({{load(together, 0), {input(0)}, {.control = control}},
                                       {load(together, 1), {input(1)}}}));
    });
    while (!control->has_started) std::this_thread::yield();
    const Buffer y = StartQueued(client, load(alone, 0), input(0));
    const std::jthread opener([&] { gate->Set(absl::OkStatus()); });
    EXPECT_OK(client.CopyToDevice(y, 1).value().Await());
  }
}

}  // namespace
}  // namespace hilo
