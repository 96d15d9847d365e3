// Some of the CPU device's threads, lent to one custom call.
#ifndef HILO_RUNTIME_CPU_LIBRARY_TASK_TEAM_H_
#define HILO_RUNTIME_CPU_LIBRARY_TASK_TEAM_H_

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "runtime/client/host_call_context.h"
#include "runtime/custom_call.h"

namespace hilo {

class TaskTeam {
 public:
  TaskTeam(const CustomCallArguments& call, int threads) : call_(call), threads_(threads) {}

  // Starts the tasks in order, each as soon as a thread is free, so the longest should come first.
  // No two tasks that run at once have the same `thread`.
  void Run(int64_t tasks, absl::FunctionRef<void(int64_t task, int thread)> body) const {
    std::atomic<int64_t> next = 0;
    const auto take_tasks = [&](int64_t, int64_t, int thread) {
      for (int64_t task = next++; task < tasks; task = next++) body(task, thread);
    };
    const int threads = static_cast<int>(std::min<int64_t>(threads_, tasks));
    if (threads <= 1) return take_tasks(0, 1, 0);
    ParallelFor(call_, threads, threads, take_tasks);
  }

 private:
  const CustomCallArguments& call_;
  int threads_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_LIBRARY_TASK_TEAM_H_
