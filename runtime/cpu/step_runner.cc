#include "runtime/cpu/step_runner.h"

#include <algorithm>
#include <new>
#include <utility>

#include "ir/status.h"
#include "runtime/client/host_call_context.h"
#include "runtime/collectives/host_collectives.h"

namespace hilo {
namespace {

std::vector<ArrayView> ViewsOf(const std::vector<ShapedSlice>& slices, void* const* addresses) {
  std::vector<ArrayView> views;
  views.reserve(slices.size());
  for (const ShapedSlice& slice : slices) views.push_back({addresses[views.size()], slice.shape});
  return views;
}

}  // namespace

StepRunner::StepRunner(const StepList& list, ThreadPool& pool, std::string device_name)
    : list_(list),
      pool_(pool),
      device_name_(std::move(device_name)),
      table_(list.table),
      allocations_(list.relocations.size()),
      counters_(list.counters) {}

absl::StatusOr<std::unique_ptr<StepRunner>> StepRunner::Create(const StepList& list,
                                                               ThreadPool& pool,
                                                               std::string device_name) {
  std::unique_ptr<StepRunner> runner(new StepRunner(list, pool, std::move(device_name)));
  if (list.has_async) {
    HILO_ASSIGN_OR_RETURN(runner->async_thread_, AsyncThread::Create());
  }
  return runner;
}

absl::Status StepRunner::Run(const Execution& execution, std::byte* scratch) {
  execution_ = &execution;
  scratch_ = scratch;
  Relocate(execution.allocations);
  absl::Status status = RunLane(list_.steps.data(), Lane::kMain);
  if (async_thread_) async_thread_->Drain();
  return status;
}

// Repeated runs mostly get the addresses of the last one, and then there is nothing to do.
void StepRunner::Relocate(std::span<void* const> allocations) {
  for (size_t i = 0; i < allocations_.size(); ++i) {
    if (std::exchange(allocations_[i], allocations[i]) == allocations[i]) continue;
    for (const auto& [entry, offset] : list_.relocations[i]) {
      table_[entry] = static_cast<std::byte*>(allocations[i]) + offset;
    }
  }
}

absl::Status StepRunner::RunLane(const Step* step, Lane lane) {
  absl::Status status;
  try {
    status = execution_->profile ? RunFrom<true>(step, lane) : RunFrom<false>(step, lane);
  } catch (const std::bad_alloc&) {  // It must neither end a thread nor skip joining the other.
    status = absl::ResourceExhaustedError("Out of memory on the host");
  }
  // The other lane may be waiting for ranks that now wait for this one.
  if (!status.ok() && execution_->communicator != nullptr) execution_->communicator->Abort(status);
  return status;
}

template <bool kProfiled>
absl::Status StepRunner::RunFrom(const Step* step, Lane lane) {
  const Step* const steps = list_.steps.data();
  void* const* const table = table_.data();
  int64_t* const counters = counters_.data();
  std::byte* const scratch = scratch_ + (lane == Lane::kAsync ? list_.main_scratch_bytes : 0);
  while (true) {
    if constexpr (!kProfiled) {
      for (; step->kind == Step::Kind::kKernel; ++step) {
        step->function(table + step->arguments, 0, step->split.tasks, scratch);
      }
    }
    // A kernel that is a whole loop ends early when it is cancelled. This keeps what it left from
    // reaching a custom call, another rank or the caller.
    HILO_RETURN_IF_ERROR(execution_->CheckCancelled());
    const Step& current = *step++;
    void* const* const arguments = table + current.arguments;
    switch (current.kind) {
      case Step::Kind::kKernel:
      case Step::Kind::kParallelKernel: {
        const Job job = {current.function, arguments, scratch, current.scratch_stride};
        kProfiled ? RunProfiledKernel(current, job, lane) : pool_.Run(job, current.split);
        break;
      }
      case Step::Kind::kCustomCall:
      case Step::Kind::kCollective: HILO_RETURN_IF_ERROR(Call(current, lane)); break;
      case Step::Kind::kJump: step = steps + current.target; break;
      case Step::Kind::kJumpIfFalse:
        if (*static_cast<const uint8_t*>(arguments[0]) == 0) step = steps + current.target;
        break;
      case Step::Kind::kSwitch:
        step += std::min<int64_t>(*static_cast<const uint32_t*>(arguments[0]), current.count - 1);
        break;
      case Step::Kind::kSetCounter: counters[current.slot] = current.count; break;
      case Step::Kind::kRepeat:
        if (--counters[current.slot] > 0) step = steps + current.target;
        break;
      case Step::Kind::kStartAsync:
        counters[current.slot] =
            async_thread_->Start([this, step] { return RunLane(step, Lane::kAsync); });
        step = steps + current.target;
        break;
      case Step::Kind::kAwait:
        HILO_RETURN_IF_ERROR(async_thread_->Await(counters[current.slot]));
        break;
      case Step::Kind::kReturn: return absl::OkStatus();
    }
  }
}

absl::Status StepRunner::Call(const Step& step, Lane lane) {
  const Command& command = *step.command;
  void* const* arguments = table_.data() + step.arguments;
  Profile* profile = execution_->profile;
  const double start = profile != nullptr ? profile->Now() : 0;
  absl::Status status;
  if (const auto* call = command.As<CustomCallCommand>()) {
    const std::vector<ArrayView> operands = ViewsOf(call->operands, arguments);
    const std::vector<ArrayView> results = ViewsOf(call->results, arguments + operands.size());
    const HostCallContext context = {pool_, *execution_->device};
    status = list_.host_calls[step.slot]({operands, results, call->backend_config, &context});
    if (!status.ok()) {
      status = WithContext(status, StrCat(command.name, " (custom call '", call->target, "')"));
    }
  } else {
    const auto& collective = *command.As<CollectiveCommand>();
    status = RunCollectiveOnHost(
        execution_->communicator, command, ViewsOf(collective.operands, arguments),
        ViewsOf(collective.results, arguments + collective.operands.size()));
  }
  if (profile != nullptr) profile->Add({command.name, RowName(lane, 0), start, profile->Now()});
  return status;
}

void StepRunner::RunProfiledKernel(const Step& step, const Job& job, Lane lane) {
  Profile& profile = *execution_->profile;
  const bool is_group = step.count > 0;
  const auto run_range = [&](int64_t begin, int64_t end, int thread) {
    for (int64_t next = 0; begin < end; begin = next) {
      next = is_group ? begin + 1 : end;
      const double start = profile.Now();
      job.function(job.arguments, begin, next, job.scratch + thread * job.scratch_stride);
      const double finish = profile.Now();
      profile.Add({step.command[is_group ? begin : 0].name, RowName(lane, thread), start, finish});
    }
  };
  if (step.kind == Step::Kind::kKernel) return run_range(0, step.split.tasks, 0);
  pool_.ParallelFor(step.split, run_range);
}

std::string StepRunner::RowName(Lane lane, int64_t thread) const {
  if (lane == Lane::kAsync && thread == 0) return StrCat(device_name_, " async thread");
  return StrCat(device_name_, " thread ", thread);
}

}  // namespace hilo
