// What the CPU device lends to Hilo's own host calls: its threads, and memory that its limit sees.
// On the other platforms a call has one thread, and takes its workspace from the heap.
#ifndef HILO_RUNTIME_CLIENT_HOST_CALL_CONTEXT_H_
#define HILO_RUNTIME_CLIENT_HOST_CALL_CONTEXT_H_

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/custom_call.h"
#include "runtime/device/managed_device.h"

namespace hilo {

class ThreadPool;

struct HostCallContext {
  ThreadPool& pool;
  ManagedDevice& device;
};

// How many threads are worth using for `tasks` tasks. At least 1.
int ThreadsFor(const CustomCallArguments& call, int64_t tasks, int64_t cycles_per_task);

// Calls `body` with ranges that cover [0, tasks). `threads` is at most what ThreadsFor gave. Calls
// that run at the same time have different values of `thread`, all below `threads`. `body` must
// not throw.
void ParallelFor(const CustomCallArguments& call, int64_t tasks, int threads,
                 absl::FunctionRef<void(int64_t begin, int64_t end, int thread)> body);

// Uninitialized memory, aligned to 64, for the time of one call.
class Workspace {
 public:
  std::byte* data() const {
    return static_cast<std::byte*>(on_heap_ ? on_heap_.get() : on_device_.address());
  }

 private:
  friend absl::StatusOr<Workspace> AllocateWorkspace(const CustomCallArguments& call,
                                                     int64_t bytes);
  struct Free {
    void operator()(void* address) const { std::free(address); }
  };

  DeviceMemory on_device_;
  std::unique_ptr<void, Free> on_heap_;
};

// No bytes give a null address.
absl::StatusOr<Workspace> AllocateWorkspace(const CustomCallArguments& call, int64_t bytes);

}  // namespace hilo

#endif  // HILO_RUNTIME_CLIENT_HOST_CALL_CONTEXT_H_
