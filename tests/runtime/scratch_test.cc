// The memory that kernels and host calls work in on the CPU: who gets it, and that it is counted.
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>
#include <utility>

#include "ir/status.h"
#include "runtime/client/host_call_context.h"
#include "runtime/cpu/thread_pool.h"
#include "tests/runtime/test_executables.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

constexpr int64_t kScratch = 1 << 20;

Executable WithScratch(Command body) {
  Program program = InPlace(Platform::kCpu, std::move(body));
  HILO_CHECK(WalkMutable(program.root, [](Command& command) {
               auto* kernel = std::get_if<KernelCommand>(&command.kind);
               if (kernel) kernel->launch.thread_scratch_bytes = kScratch;
               return absl::OkStatus();
             }).ok());
  return Executable(std::move(program));
}

TEST(Scratch, IsCountedForTheThreadsThatWorkAndOnlyDuringTheRun) {
  const std::pair<Command, int64_t> bodies[] = {
      {Reverse(0, 1), 1},                            // One task.
      {MultiplyAdd(0, 3, 1, 2), 4},                  // Four tasks.
      {InOrder({Reverse(0, 1), Reverse(2, 3)}), 2},  // Side by side.
      {InOrder({Start(0, Reverse(4, 5)), MultiplyAdd(0, 3, 1, 2), Done(0)}), 5}};
  for (const auto& [body, threads] : bodies) {
    const Client client = Client::Create({.threads = 16}).value();
    ASSERT_OK_AND_ASSIGN(const LoadedExecutable loaded, client.Load(WithScratch(body)));
    ASSERT_OK_AND_ASSIGN(const Buffer x, client.TransferToDevice(ToLiteral(BusyInput())));
    const int64_t before = client.bytes_in_use();
    ASSERT_OK_AND_ASSIGN(const std::vector<Buffer> results, client.Execute(loaded, {x}));
    EXPECT_EQ(ToInts(client.TransferFromDevice(results).value()[0]), Evaluate(body, BusyInput()));
    EXPECT_EQ(client.peak_bytes_in_use() / kScratch, threads);
    EXPECT_EQ(client.bytes_in_use(), before);
  }
}

TEST(Scratch, MustFitInTheMemoryLimit) {
  const Client client = Client::Create({.memory_limit = kScratch / 2}).value();
  EXPECT_ERROR(RunOn(client, WithScratch(Reverse(0, 1)), BusyInput()), "--memory_limit is 512");
}

// Each task waits until the job has as many threads as it should. A worker that is falling asleep
// may miss a job, so there are several tries.
int ThreadsThatMeet(ThreadPool& pool, int expected) {
  size_t most = 0;
  for (int attempt = 0; attempt < 10 && std::cmp_less(most, expected); ++attempt) {
    std::mutex mutex;
    std::condition_variable arrived;
    std::set<int> threads;
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
    pool.ParallelFor(
        {.tasks = pool.threads(), .threads = pool.threads()}, [&](int64_t, int64_t, int thread) {
          std::unique_lock lock(mutex);
          threads.insert(thread);
          arrived.notify_all();
          arrived.wait_until(lock, deadline, [&] { return std::ssize(threads) >= expected; });
        });
    most = std::max(most, threads.size());
  }
  return static_cast<int>(most);
}

TEST(ThreadPool, GivesAPoolAllTheSharedWorkersOnlyWhileItIsAloneInUse) {
  const auto pools = ThreadPool::CreateShared(/*threads=*/4, /*count=*/3);
  const ThreadPool::Use last(*pools[2]);
  EXPECT_EQ(ThreadsThatMeet(*pools[2], 4), 4);
  const ThreadPool::Use first(*pools[0]);
  EXPECT_EQ(ThreadsThatMeet(*pools[2], 2), 2);
}

TEST(ThreadPool, DoesEachTaskOnceWhilePoolsShareItsWorkers) {
  const auto pools = ThreadPool::CreateShared(/*threads=*/4, /*count=*/3);
  std::vector<std::jthread> callers;
  for (const std::unique_ptr<ThreadPool>& pool : pools) {
    callers.emplace_back([&pool] {
      constexpr int kJobs = 300;
      std::vector<int> runs(37);
      for (int job = 0; job < kJobs; ++job) {
        pool->ParallelFor({.tasks = std::ssize(runs), .threads = 2 + job % 3},
                          [&](int64_t begin, int64_t end, int) {
                            for (int64_t i = begin; i < end; ++i) ++runs[i];
                          });
      }
      EXPECT_EQ(runs, std::vector(runs.size(), kJobs));
    });
  }
}

// Workers that were woken for a wide job are still looking for work when a narrow one begins.
TEST(ThreadPool, KeepsAJobToTheThreadsThatHaveScratchForIt) {
  ThreadPool pool(8);
  for (int job = 0; job < 2000; ++job) {
    const int threads = job % 2 == 0 ? pool.threads() : 2;
    std::atomic<int64_t> tasks = 0;
    pool.ParallelFor({.tasks = 64, .threads = threads},
                     [&](int64_t begin, int64_t end, int thread) {
                       EXPECT_LT(thread, threads);
                       tasks += end - begin;
                     });
    ASSERT_EQ(tasks, 64);
  }
}

// Each task writes its number to the result, by way of its thread's part of a workspace.
absl::Status CountInWorkspace(const CustomCallArguments& call) {
  const int threads = ThreadsFor(call, kRow, /*cycles_per_task=*/1'000'000);
  HILO_ASSIGN_OR_RETURN(const Workspace workspace, AllocateWorkspace(call, threads * kScratch));
  ParallelFor(call, kRow, threads, [&](int64_t begin, int64_t end, int thread) {
    std::byte& own = workspace.data()[thread * kScratch];
    for (int64_t i = begin; i < end; ++i) {
      own = static_cast<std::byte>(i);
      static_cast<int32_t*>(call.results[0].data)[i] = static_cast<int32_t>(own);
    }
  });
  return absl::OkStatus();
}

TEST(Workspace, OfAHostCallIsCountedOnTheCpuAndWorksOnAGpuToo) {
  for (const Platform platform : {Platform::kCpu, Platform::kCudaSim}) {
    ClientOptions options = {.platform = platform, .threads = 3};
    ASSERT_OK(options.custom_calls.RegisterHostCall("count", platform, CountInWorkspace));
    const Client client = Client::Create(options).value();
    const Executable executable(InPlace(platform, {CustomCallCommand{"count", "", {}, {Row(0)}}}));
    ASSERT_OK_AND_ASSIGN(const Ints result, RunOn(client, executable, BusyInput()));
    for (int i = 0; i < kRow; ++i) EXPECT_EQ(result[i], i);
    EXPECT_EQ(client.peak_bytes_in_use() / kScratch, platform == Platform::kCpu ? 3 : 0);
  }
}

}  // namespace
}  // namespace hilo
