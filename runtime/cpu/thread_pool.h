// Spreads the tasks of one kernel over threads.
//
// Thread i of n starts on the i-th of n equal ranges of the tasks, so consecutive kernels find an
// array's parts in the caches where the last one left them. A thread that finishes takes work from
// the far end of another's range. The caller is thread 0, and never waits for a worker to wake:
// what a worker does not start, the others do.
#ifndef HILO_RUNTIME_CPU_THREAD_POOL_H_
#define HILO_RUNTIME_CPU_THREAD_POOL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"

namespace hilo {

// The cycles that are worth one more thread. A hand-off to a spinning worker and back takes about a
// thousand, and the worker then has to fetch its operands from another core's cache.
inline constexpr int64_t kCostPerThread = 12'000;

// See Launch.
using KernelFunction = void (*)(void* const* arguments, int64_t begin, int64_t end, void* scratch);

struct Job {
  KernelFunction function = nullptr;
  void* const* arguments = nullptr;
  std::byte* scratch = nullptr;  // Thread i has that at `scratch + i * scratch_stride`.
  int64_t scratch_stride = 0;
};

// How to divide a job.
struct Split {
  int64_t tasks = 1;
  int64_t grain = 1;  // The fewest tasks that are worth a call.
  int threads = 1;    // At most the pool's. The threads from this number on stay out.
};

class ThreadPool {
 public:
  // `threads` counts the caller. There are fewer if the system refuses some.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Returns when all tasks are done. If the pool is busy with another caller's job, this caller
  // does them all itself.
  void Run(const Job& job, const Split& split);
  // The same for a function, which is told the number of its thread.
  void ParallelFor(const Split& split,
                   absl::FunctionRef<void(int64_t begin, int64_t end, int thread)> body);

 private:
  struct Share;

  void Work(int thread);
  bool AwaitWork(Share& share);
  void RunShares(int thread, int threads);

  std::unique_ptr<Share[]> shares_;  // One for each thread.
  std::vector<std::thread> workers_;
  std::atomic<bool> stopping_ = false;
  alignas(128) std::atomic<bool> busy_ = false;  // Away from what idle workers read.
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_THREAD_POOL_H_
