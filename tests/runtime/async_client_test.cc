// What the client does with buffers that are not ready yet. A test decides when one becomes so.
#include <atomic>
#include <memory>
#include <optional>
#include <thread>

#include "runtime/client.h"
#include "runtime/client/buffer.h"
#include "runtime/client/client_state.h"
#include "tests/runtime/test_executables.h"
#include "tests/support/heap.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

class AsyncClient : public testing::TestWithParam<Platform> {
 protected:
  ~AsyncClient() override {
    if (!gate_->is_ready()) gate_->Set(absl::OkStatus());  // Or the client would wait for ever.
  }

  // It has BusyInput() once the gate is set.
  Buffer Pending() const {
    const Buffer buffer = client_.TransferToDevice(ToLiteral(BusyInput())).value();
    buffer.state().defined = gate_;
    return buffer;
  }
  Buffer Start(const LoadedExecutable& loaded, const Buffer& x,
               const ExecuteOptions& options = {}) const {
    return client_.Execute(loaded, {x}, options).value()[0];
  }
  Ints Read(const Buffer& x) const { return ToInts(client_.TransferFromDevice({x}).value()[0]); }

  const Client client_ = Client::Create({.platform = GetParam(), .devices = 2}).value();
  const std::shared_ptr<Event> gate_ = std::make_shared<Event>();
  const Command step_ = MultiplyAdd(0, 3, 1, 2);
  const LoadedExecutable in_place_ = client_.Load(Executable(InPlace(GetParam(), step_))).value();
};

INSTANTIATE_TEST_SUITE_P(, AsyncClient, testing::Values(Platform::kCpu, Platform::kCudaSim),
                         [](const auto& info) {
                           return std::string(Name(HardwareOf(info.param)));
                         });

TEST_P(AsyncClient, ChainsRunsBeforeTheFirstHasStarted) {
  const Buffer x = Pending();
  const Buffer y = Start(in_place_, x);
  const Buffer z = Start(in_place_, y);
  EXPECT_TRUE(x.is_donated() && y.is_donated());
  EXPECT_FALSE(z.is_ready());
  gate_->Set(absl::OkStatus());
  EXPECT_EQ(Read(z), Evaluate(InOrder({step_, step_}), BusyInput()));
  EXPECT_TRUE(z.is_ready());
  EXPECT_LT(client_.peak_bytes_in_use(), 2 * z.shape().byte_size());  // Nothing was copied.
}

TEST_P(AsyncClient, OverwritesADonationOnlyAfterItsEarlierReaders) {
  const Buffer x = Pending();
  const void* address = x.state().memory.address();
  const Buffer kept = Start(in_place_, x, {.kept_arguments = {0}});
  const Buffer copy = client_.CopyToDevice(x, 0).value();
  const Buffer taken = Start(in_place_, x);
  gate_->Set(absl::OkStatus());
  EXPECT_EQ(Read(kept), Evaluate(step_, BusyInput()));
  EXPECT_EQ(Read(copy), BusyInput());
  EXPECT_EQ(Read(taken), Evaluate(step_, BusyInput()));
  EXPECT_EQ(taken.address(), address);
}

TEST_P(AsyncClient, CopiesADonationThatIsStillBeingRead) {
  const Buffer x = client_.TransferToDevice(ToLiteral(BusyInput())).value();
  const void* address = x.address();
  std::optional<BufferHold> reader = BufferHold::Take(x).value();
  const Buffer y = Start(in_place_, x);
  EXPECT_EQ(Read(y), Evaluate(step_, BusyInput()));
  EXPECT_NE(y.address(), address);
  EXPECT_EQ(client_.bytes_in_use(), 2 * y.shape().byte_size());
  reader.reset();
  EXPECT_EQ(client_.bytes_in_use(), y.shape().byte_size());
}

TEST_P(AsyncClient, FinishesATransferOfABufferThatIsDonatedMeanwhile) {
  const Buffer x = Pending();
  Ints on_host(BusyInput().size());
  std::optional<absl::Status> transferred;
  client_.StartTransferFromDevice(x, std::as_writable_bytes(std::span(on_host)),
                                  [&](absl::Status status) { transferred = std::move(status); });
  const Buffer y = Start(in_place_, x);
  EXPECT_FALSE(transferred.has_value());
  gate_->Set(absl::OkStatus());
  EXPECT_EQ(transferred, absl::OkStatus());
  EXPECT_EQ(on_host, BusyInput());
  EXPECT_EQ(Read(y), Evaluate(step_, BusyInput()));
}

TEST_P(AsyncClient, CopiesToAnotherDeviceAndBack) {
  const Buffer there = client_.CopyToDevice(Start(in_place_, Pending()), 1).value();
  const Buffer back = client_.CopyToDevice(there, 0).value();
  EXPECT_FALSE(back.is_ready());
  EXPECT_EQ(there.device(), 1);
  gate_->Set(absl::OkStatus());
  EXPECT_EQ(Read(back), Evaluate(step_, BusyInput()));
  EXPECT_EQ(client_.bytes_in_use(1), there.shape().byte_size());
  EXPECT_ERROR(client_.CopyToDevice(back, 2), "there is no device 2");
}

TEST_P(AsyncClient, PassesALateFailureOnAndFreesTheDonation) {
  const Buffer y = client_.CopyToDevice(Start(in_place_, Pending()), 1).value();
  gate_->Set(absl::DataLossError("no luck"));
  EXPECT_ERROR(y.Await(), "no luck");
  EXPECT_EQ(y.address(), nullptr);
  EXPECT_EQ(client_.bytes_in_use(0) + client_.bytes_in_use(1), 0);
}

TEST_P(AsyncClient, BlocksForWhatTheOptionsPointTo) {
  const Buffer stuck = Start(in_place_, Pending());
  const Buffer x = client_.TransferToDevice(ToLiteral(BusyInput())).value();
  Profile profile;
  const std::atomic<bool> cancel = false;
  EXPECT_TRUE(Start(in_place_, x, {.donate = false, .profile = &profile}).is_ready());
  EXPECT_FALSE(profile.events().empty());
  EXPECT_TRUE(Start(in_place_, x, {.donate = false, .cancel = &cancel}).is_ready());
  EXPECT_TRUE(Start(in_place_, x, {.donate = false, .blocking = true}).is_ready());
  EXPECT_FALSE(Start(in_place_, x).is_ready());  // It is queued behind the first.
}

TEST_P(AsyncClient, CancelsARunThatIsQueued) {
  const auto control = std::make_shared<RunControl>();
  const LoadedExecutable loop =
      client_.Load(Executable(InPlace(GetParam(), Repeat(int64_t{1} << 50, step_)))).value();
  const Buffer y = Start(loop, Pending(), {.control = control});
  EXPECT_FALSE(control->has_started);
  gate_->Set(absl::OkStatus());
  while (!control->has_started) std::this_thread::yield();
  control->is_cancelled = true;
  EXPECT_TRUE(absl::IsCancelled(y.Await()));
}

TEST(QueuedRuns, EndBeforeTheLastHandleOfTheirClientDoes) {
  std::optional<Client> client = Client::Create().value();
  const auto loaded = client->Load(Executable(InPlace(Platform::kCpu, BusyProgram()))).value();
  Buffer x = client->TransferToDevice(ToLiteral(BusyInput())).value();
  for (int i = 0; i < 50; ++i) x = client->Execute(loaded, {x}).value()[0];
  client.reset();
  EXPECT_TRUE(x.is_ready());
  EXPECT_OK(x.Await());
}

// Each thread's cache in malloc counts as in use, so the heap is not constant to the byte.
TEST(QueuedRuns, LeaveNothingOnTheHeap) {
  constexpr int kRuns = 5'000;
  constexpr size_t kSmallestAllocation = 32;
  const Client client = Client::Create({.threads = 1}).value();
  const auto loaded = client.Load(Executable(InPlace(Platform::kCpu, InOrder({})))).value();
  Buffer x = client.TransferToDevice(ToLiteral(BusyInput())).value();
  const auto run = [&] {
    for (int i = 0; i < kRuns; ++i) {
      loaded.state().last_run_time = LoadedExecutable::State::Duration::zero();  // Not quick.
      x = client.Execute(loaded, {x}).value()[0];
      ASSERT_OK(x.Await());
    }
  };
  run();
  const size_t before = HeapBytesInUse();
  run();
  EXPECT_LT(HeapBytesInUse(), before + kRuns * kSmallestAllocation / 4);
}

}  // namespace
}  // namespace hilo
