#include "runtime/client/host_call_context.h"

#include <algorithm>

#include "ir/status.h"
#include "runtime/cpu/host_allocator.h"
#include "runtime/cpu/thread_pool.h"

namespace hilo {

int ThreadsFor(const CustomCallArguments& call, int64_t tasks, int64_t cycles_per_task) {
  if (call.context == nullptr || tasks <= 1) return 1;
  const double cycles = static_cast<double>(tasks) * static_cast<double>(cycles_per_task);
  const auto most = static_cast<double>(std::min<int64_t>(call.context->pool.threads(), tasks));
  return static_cast<int>(std::clamp(cycles / kCostPerThread, 1.0, most));
}

void ParallelFor(const CustomCallArguments& call, int64_t tasks, int threads,
                 absl::FunctionRef<void(int64_t begin, int64_t end, int thread)> body) {
  if (tasks == 0) return;
  if (threads == 1) return body(0, tasks, 0);
  call.context->pool.ParallelFor({.tasks = tasks, .threads = threads}, body);
}

absl::StatusOr<Workspace> AllocateWorkspace(const CustomCallArguments& call, int64_t bytes) {
  Workspace workspace;
  if (call.context != nullptr) {
    HILO_ASSIGN_OR_RETURN(workspace.on_device_, call.context->device.Allocate(bytes));
  } else if (bytes > 0) {
    constexpr int64_t kAlignment = HostAllocator::kAlignment;
    workspace.on_heap_.reset(std::aligned_alloc(kAlignment, RoundUp(bytes, kAlignment)));
    if (!workspace.on_heap_) {
      return ResourceExhausted("Out of memory allocating ", bytes, " bytes on the host");
    }
  }
  return workspace;
}

}  // namespace hilo
