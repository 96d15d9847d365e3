// Runs a step list. One runner serves one execution at a time, and keeps for the next what would
// be costly to make again: the table of arguments and the async thread.
#ifndef HILO_RUNTIME_CPU_STEP_RUNNER_H_
#define HILO_RUNTIME_CPU_STEP_RUNNER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/cpu/async_thread.h"
#include "runtime/cpu/step_list.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/device/device.h"

namespace hilo {

class StepRunner {
 public:
  // The arguments outlive the runner. `device_name` is for the rows of a profile.
  static absl::StatusOr<std::unique_ptr<StepRunner>> Create(const StepList& list, ThreadPool& pool,
                                                            std::string device_name);

  // `scratch` has the bytes that the list needs for the caller, and then for the async thread.
  absl::Status Run(const Execution& execution, std::byte* scratch);

 private:
  // The caller's thread, or the async thread.
  enum class Lane : uint8_t { kMain, kAsync };

  StepRunner(const StepList& list, ThreadPool& pool, std::string device_name);

  void Relocate(std::span<void* const> allocations);
  template <bool kProfiled>
  absl::Status RunFrom(const Step* step, Lane lane);
  absl::Status RunLane(const Step* step, Lane lane);
  absl::Status Call(const Step& step, Lane lane);
  void RunProfiledKernel(const Step& step, const Job& job, Lane lane);
  std::string RowName(Lane lane, int64_t thread) const;

  const StepList& list_;
  ThreadPool& pool_;
  const std::string device_name_;

  std::vector<void*> table_;
  std::vector<void*> allocations_;  // As the table has them.
  std::vector<int64_t> counters_;
  std::unique_ptr<AsyncThread> async_thread_;
  const Execution* execution_ = nullptr;
  std::byte* scratch_ = nullptr;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_STEP_RUNNER_H_
