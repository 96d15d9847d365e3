#include "runtime/cpu/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

#include "ir/shape.h"
#include "runtime/cpu/machine.h"

namespace hilo {
namespace {

// Waking a sleeping thread takes tens of microseconds, which is many kernels. So an idle worker
// spins at first, then offers its core to others between looks, and only then sleeps.
constexpr int kSpins = 2000;
constexpr auto kTimeBeforeSleep = std::chrono::microseconds(1000);

// Each thread wakes this many others, so 64 are awake after three rounds and none makes more than
// four system calls. The caller alone would make 63, of some microseconds each, before it began.
constexpr int kWokenByEach = 4;
// A worker gives up stealing after this many shares in a row that have nothing left. If all looked
// at all, 64 threads would pull 4,000 cache lines from each other at the end of every job.
constexpr int kMostEmptyShares = 8;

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

// Where one worker sleeps.
struct alignas(128) Sleeper {
  // A worker that is just falling asleep may be missed. It then sits out this one job.
  void WakeIfAsleep() {
    if (!asleep.load(std::memory_order_relaxed)) return;
    const std::scoped_lock lock(mutex);
    asleep.store(false, std::memory_order_relaxed);
    wake.notify_one();
  }

  std::atomic<bool> asleep = false;
  std::mutex mutex;
  std::condition_variable wake;
};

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
  // These are read only with a claim in hand, which keeps the job from ending.
  Job job;
  int64_t tasks = 0;
  int64_t tasks_per_unit = 0;

  // In a line that no job writes, so that reading it costs nothing.
  alignas(64) Sleeper* sleeper =
      nullptr;  // Of the worker that owns it. The caller's share has none.
};

// The worker threads, and the shares of all the pools that they serve.
class ThreadPool::Workers {
 public:
  Workers(int threads, int pools)
      : threads_(threads),
        pools_(pools),
        shares_(std::make_unique<Share[]>(static_cast<size_t>(threads) * pools)),
        sleepers_(std::make_unique<Sleeper[]>(count())) {
    for (int pool = 0; pool < pools; ++pool) {
      for (int worker = 0; worker < count(); ++worker) {
        SharesOf(pool)[ThreadIn(pool, worker)].sleeper = &sleepers_[worker];
      }
    }
    running_.reserve(count());
    try {
      for (int worker = 0; worker < count(); ++worker) {
        running_.emplace_back([this, worker] { Work(worker); });
      }
    } catch (const std::exception&) {
      // Results do not depend on the number of threads, so those that did start will do.
    }
  }

  ~Workers() {
    stopping_ = true;
    for (int worker = 0; worker < count(); ++worker) {
      const std::scoped_lock lock(sleepers_[worker].mutex);
      sleepers_[worker].wake.notify_one();
    }
    for (std::thread& worker : running_) worker.join();
  }

  int threads() const { return threads_; }
  Share* SharesOf(int pool) const { return &shares_[static_cast<size_t>(pool) * threads_]; }

  void AddUses(int change) {
    if (pools_ > 1) uses_.fetch_add(change, std::memory_order_relaxed);
  }
  int ThreadsForEachUse() const {
    const int uses = uses_.load(std::memory_order_relaxed);
    return uses <= 1 ? threads_ : std::max(threads_ / uses, 1);
  }

  // Wakes the thread's children in the tree, does its own share, and then what is left of the
  // others. The caller looks at all shares, so the job ends even if no worker ever comes.
  static void RunShares(Share* shares, int thread, int threads) {
    const int first_child = thread * kWokenByEach + 1;
    for (int child = first_child; child < std::min(first_child + kWokenByEach, threads); ++child) {
      shares[child].sleeper->WakeIfAsleep();
    }
    int last_with_work = 0;
    for (int i = 0; i < threads && (thread == 0 || i - last_with_work <= kMostEmptyShares); ++i) {
      Share& share = shares[thread + i < threads ? thread + i : thread + i - threads];
      for (Range range; !(range = share.Claim(thread, /*is_owner=*/i == 0)).empty();) {
        last_with_work = i;
        const Job& job = share.job;
        job.function(job.arguments, range.begin * share.tasks_per_unit,
                     std::min(range.end * share.tasks_per_unit, share.tasks),
                     job.scratch + thread * job.scratch_stride);
        share.unfinished.fetch_sub(range.size(), std::memory_order_release);
      }
    }
  }

 private:
  // A worker's place in one pool.
  struct Seat {
    Share* shares = nullptr;
    int thread = 0;

    Share& own() const { return shares[thread]; }
  };

  int count() const { return threads_ - 1; }
  int ThreadIn(int pool, int worker) const {
    const int first_worker = pool * count() / pools_;
    return 1 + (worker + count() - first_worker) % count();
  }

  void Work(int worker) {
    // With one pool, the usual case, an idle worker looks at one word and computes nothing.
    const Seat in_first_pool = {SharesOf(0), ThreadIn(0, worker)};
    Seat found;
    const auto find_work = [&] {
      found = in_first_pool;
      for (int pool = 1; !found.own().HasWork(); ++pool) {
        if (pool == pools_) return false;
        found = {SharesOf(pool), ThreadIn(pool, worker)};
      }
      return true;
    };
    while (AwaitWork(sleepers_[worker], find_work)) {
      RunShares(found.shares, found.thread, found.own().threads.load(std::memory_order_relaxed));
    }
  }

  // False when the workers stop.
  template <typename FindWork>
  bool AwaitWork(Sleeper& sleeper, FindWork find_work) {
    while (!stopping_.load(std::memory_order_relaxed)) {
      for (int spins = 0; spins < kSpins; spins += pools_) {
        if (find_work()) return true;
        Pause();
      }
      const auto bedtime = std::chrono::steady_clock::now() + kTimeBeforeSleep;
      while (std::chrono::steady_clock::now() < bedtime && !stopping_) {
        if (find_work()) return true;
        std::this_thread::yield();
      }
      std::unique_lock lock(sleeper.mutex);
      sleeper.asleep = true;
      sleeper.wake.wait(lock, [&] { return !sleeper.asleep || find_work() || stopping_; });
      sleeper.asleep = false;
    }
    return false;
  }

  const int threads_;
  const int pools_;
  const std::unique_ptr<Share[]> shares_;
  const std::unique_ptr<Sleeper[]> sleepers_;
  std::vector<std::thread> running_;
  std::atomic<bool> stopping_ = false;
  alignas(128) std::atomic<int> uses_ = 0;  // Away from what idle workers read.
};

ThreadPool::Use::Use(ThreadPool& pool) : pool_(pool) { pool_.workers_->AddUses(1); }

ThreadPool::Use::~Use() { pool_.workers_->AddUses(-1); }

ThreadPool::ThreadPool(int threads) : ThreadPool(std::make_shared<Workers>(threads, 1), 0) {}

ThreadPool::ThreadPool(std::shared_ptr<Workers> workers, int number)
    : workers_(std::move(workers)),
      threads_(workers_->threads()),
      shares_(workers_->SharesOf(number)) {}

std::vector<std::unique_ptr<ThreadPool>> ThreadPool::CreateShared(int threads, int count) {
  const auto workers = std::make_shared<Workers>(threads, count);
  std::vector<std::unique_ptr<ThreadPool>> pools(count);
  for (int i = 0; i < count; ++i) pools[i].reset(new ThreadPool(workers, i));
  return pools;
}

void ThreadPool::Run(const Job& job, const Split& split) {
  const int threads = std::min(split.threads, workers_->ThreadsForEachUse());
  if (threads == 1 || busy_.exchange(true, std::memory_order_acquire)) {
    job.function(job.arguments, 0, split.tasks, job.scratch);
    return;
  }
  const int64_t tasks_per_unit = std::max(split.grain, CeilDiv(split.tasks, kMaxUnits));
  const int64_t units = CeilDiv(split.tasks, tasks_per_unit);
  for (int i = threads - 1; i >= 0; --i) {
    const Range range = {static_cast<uint32_t>(CeilDiv(units * i, threads)),
                         static_cast<uint32_t>(CeilDiv(units * (i + 1), threads)),
                         static_cast<uint32_t>(threads)};
    Share& share = shares_[i];
    share.job = job;
    share.tasks = split.tasks;
    share.tasks_per_unit = tasks_per_unit;
    share.threads.store(threads, std::memory_order_relaxed);
    share.unfinished.store(range.size(), std::memory_order_relaxed);
    share.unclaimed.store(range, std::memory_order_release);
  }
  Workers::RunShares(shares_, 0, threads);
  for (int i = 0; i < threads; ++i) {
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

}  // namespace hilo
