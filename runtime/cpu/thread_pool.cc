#include "runtime/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>

#include "ir/shape.h"
#include "runtime/cpu/machine.h"

namespace hilo {
namespace {

// Waking a sleeping thread takes tens of microseconds, which is many kernels. So an idle worker
// spins at first, then offers its core to others between looks, and only then sleeps.
constexpr int kSpins = 2000;
constexpr auto kTimeBeforeSleep = std::chrono::microseconds(1000);

// Tasks are handed out in units, few enough that a Range fits in one word.
constexpr int64_t kMaxUnits = (1 << 24) - 1;

struct Range {
  uint64_t begin : 24 = 0;
  uint64_t end : 24 = 0;
  // Of the job. A worker that is late for one job may meet the next, which has no scratch for it.
  uint64_t threads : 16 = 0;

  bool empty() const { return begin == end; }
  uint32_t size() const { return end - begin; }
};

void Pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

// One thread's part of the job. All that a hand-off needs is in its first cache line.
struct alignas(128) ThreadPool::Share {
  // Takes half of what is left: its owner from the front, and others from the back. Large pieces
  // come first, and the small ones at the end even out the finish.
  Range Claim(int thread, bool is_owner) {
    Range left = unclaimed.load(std::memory_order_relaxed);
    while (!left.empty() && thread < left.threads) {
      const uint32_t half = (left.size() + 1) / 2;
      const uint32_t cut = is_owner ? left.begin + half : left.end - half;
      const Range front = {left.begin, cut, left.threads};
      const Range back = {cut, left.end, left.threads};
      if (unclaimed.compare_exchange_weak(left, is_owner ? back : front, std::memory_order_acquire,
                                          std::memory_order_relaxed)) {
        return is_owner ? front : back;
      }
    }
    return {};
  }

  bool HasWork() const { return !unclaimed.load(std::memory_order_relaxed).empty(); }

  alignas(8) std::atomic<Range> unclaimed;
  std::atomic<uint32_t> unfinished = 0;
  std::atomic<uint16_t> threads = 0;  // That have a share of this job.
  std::atomic<bool> asleep = false;
  // These are read only with a claim in hand, which keeps the job from ending.
  Job job;
  int64_t tasks = 0;
  int64_t tasks_per_unit = 0;

  std::mutex mutex;
  std::condition_variable wake;
};

ThreadPool::ThreadPool(int threads) : shares_(std::make_unique<Share[]>(threads)) {
  try {
    for (int i = 1; i < threads; ++i) workers_.emplace_back([this, i] { Work(i); });
  } catch (const std::system_error&) {
    // Results do not depend on the number of threads, so those that did start will do.
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  for (int i = 1; i < threads(); ++i) {
    const std::scoped_lock lock(shares_[i].mutex);
    shares_[i].wake.notify_one();
  }
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(const Job& job, const Split& split) {
  if (busy_.exchange(true, std::memory_order_acquire)) {
    job.function(job.arguments, 0, split.tasks, job.scratch);
    return;
  }
  const int64_t tasks_per_unit = std::max(split.grain, CeilDiv(split.tasks, kMaxUnits));
  const int64_t units = CeilDiv(split.tasks, tasks_per_unit);
  for (int i = split.threads - 1; i >= 0; --i) {
    const Range range = {static_cast<uint32_t>(CeilDiv(units * i, split.threads)),
                         static_cast<uint32_t>(CeilDiv(units * (i + 1), split.threads)),
                         static_cast<uint32_t>(split.threads)};
    Share& share = shares_[i];
    share.job = job;
    share.tasks = split.tasks;
    share.tasks_per_unit = tasks_per_unit;
    share.threads.store(split.threads, std::memory_order_relaxed);
    share.unfinished.store(range.size(), std::memory_order_relaxed);
    share.unclaimed.store(range, std::memory_order_release);
    // A worker that is just falling asleep may be missed. It then sits out this one job.
    if (share.asleep.load(std::memory_order_relaxed)) {
      const std::scoped_lock lock(share.mutex);
      share.asleep.store(false, std::memory_order_relaxed);
      share.wake.notify_one();
    }
  }
  RunShares(0, split.threads);
  for (int i = 0; i < split.threads; ++i) {
    for (int64_t spins = 0; shares_[i].unfinished.load(std::memory_order_acquire) != 0; ++spins) {
      spins < kSpins ? Pause() : std::this_thread::yield();
    }
  }
  busy_.store(false, std::memory_order_release);
}

// Each thread has one byte of scratch, whose address tells its number.
void ThreadPool::ParallelFor(const Split& split,
                             absl::FunctionRef<void(int64_t begin, int64_t end, int thread)> body) {
  std::byte scratch[kMostThreads];
  void* const arguments[] = {&body, scratch};
  const KernelFunction call = [](void* const* arguments, int64_t begin, int64_t end, void* own) {
    const ptrdiff_t thread = static_cast<std::byte*>(own) - static_cast<std::byte*>(arguments[1]);
    (*static_cast<decltype(body)*>(arguments[0]))(begin, end, static_cast<int>(thread));
  };
  Run({call, arguments, scratch, 1}, split);
}

void ThreadPool::RunShares(int thread, int threads) {
  for (int i = 0; i < threads; ++i) {
    Share& share = shares_[thread + i < threads ? thread + i : thread + i - threads];
    for (Range range; !(range = share.Claim(thread, /*is_owner=*/i == 0)).empty();) {
      const Job& job = share.job;
      job.function(job.arguments, range.begin * share.tasks_per_unit,
                   std::min(range.end * share.tasks_per_unit, share.tasks),
                   job.scratch + thread * job.scratch_stride);
      share.unfinished.fetch_sub(range.size(), std::memory_order_release);
    }
  }
}

void ThreadPool::Work(int thread) {
  Share& share = shares_[thread];
  while (AwaitWork(share)) RunShares(thread, share.threads.load(std::memory_order_relaxed));
}

// False when the pool stops.
bool ThreadPool::AwaitWork(Share& share) {
  while (!stopping_.load(std::memory_order_relaxed)) {
    for (int spins = 0; spins < kSpins; ++spins) {
      if (share.HasWork()) return true;
      Pause();
    }
    const auto bedtime = std::chrono::steady_clock::now() + kTimeBeforeSleep;
    while (std::chrono::steady_clock::now() < bedtime && !stopping_) {
      if (share.HasWork()) return true;
      std::this_thread::yield();
    }
    std::unique_lock lock(share.mutex);
    share.asleep = true;
    share.wake.wait(lock, [&] { return !share.asleep || share.HasWork() || stopping_; });
    share.asleep = false;
  }
  return false;
}

}  // namespace hilo
