// Spreads the tasks of one kernel over threads.
//
// Thread i of n starts on the i-th of n equal ranges of the tasks, so consecutive kernels find an
// array's parts in the caches where the last one left them. A thread that finishes takes work from
// the far end of another's range. The caller is thread 0, and never waits for a worker to wake:
// what a worker does not start, the others do.
//
// Several devices have a pool each, and all those pools have the same workers. Each pool numbers
// the workers from another one, and divides the threads by the number of pools that are in use. So
// one device alone has every core, and devices that run side by side keep out of each other's way:
//
//   worker              a  b  c  d  e  f  g
//   thread in pool 0    1  2  3  4  5  6  7     beside pool 1, it uses threads 0 to 3
//   thread in pool 1    5  6  7  1  2  3  4     and so does this one
#ifndef HILO_RUNTIME_CPU_THREAD_POOL_H_
#define HILO_RUNTIME_CPU_THREAD_POOL_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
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
  // Marks a pool as in use, for the length of a run.
  class Use {
   public:
    explicit Use(ThreadPool& pool);
    Use(const Use&) = delete;
    Use& operator=(const Use&) = delete;
    ~Use();

   private:
    ThreadPool& pool_;
  };

  // `threads` counts the caller. If the system refuses some, the others do their work.
  explicit ThreadPool(int threads);
  // `count` pools that have the same workers.
  static std::vector<std::unique_ptr<ThreadPool>> CreateShared(int threads, int count);

  int threads() const { return threads_; }

  // Returns when all tasks are done. If the pool is busy with another caller's job, this caller
  // does them all itself.
  void Run(const Job& job, const Split& split);
  // The same for a function, which is told the number of its thread.
  void ParallelFor(const Split& split,
                   absl::FunctionRef<void(int64_t begin, int64_t end, int thread)> body);

 private:
  struct Share;
  class Workers;

  ThreadPool(std::shared_ptr<Workers> workers, int number);

  const std::shared_ptr<Workers> workers_;
  const int threads_;
  Share* const shares_;                          // One for each thread.
  alignas(128) std::atomic<bool> busy_ = false;  // Away from what idle workers read.
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_THREAD_POOL_H_
