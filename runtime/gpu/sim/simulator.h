// The third driver table: GPUs simulated on the host, as unkindly as the vendors' rules allow.
//
// It returns the vendor's code where a driver would. Where a driver would carry on and now and then
// be wrong, it loses the device as a fault does. docs/gpu-runtime.md lists what it checks.
#ifndef HILO_RUNTIME_GPU_SIM_SIMULATOR_H_
#define HILO_RUNTIME_GPU_SIM_SIMULATOR_H_

#include <condition_variable>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/sim/abi.h"
#include "runtime/gpu/sim/address_space.h"
#include "runtime/gpu/sim/architectures.h"
#include "runtime/gpu/sim/timeline.h"
#include "runtime/platform.h"
#include "runtime/simulator_counters.h"

namespace hilo {
class KernelLibrary;
}

namespace hilo::sim {

struct SimulatorOptions {
  Platform vendor = Platform::kCuda;  // kCuda or kRocm.
  std::string arch;                   // Empty means sm_90 or gfx942.
  int devices = 1;
  int64_t memory_bytes = 0;  // Of all the devices together. 0 means as much as the host has.
  uint64_t seed = 0;
  bool count_traffic = false;  // Of the counters, only `launches` is free.
  bool has_blas = true;
  // On each device, refuses the Nth launch, or faults the Nth kernel that runs. 0 means never.
  int64_t refuse_launch = 0;
  int64_t fault_kernel = 0;
};

class Simulator : public gpu::Driver {
 public:
  explicit Simulator(const SimulatorOptions& options);
  ~Simulator() override;

  int DeviceCount() override { return options_.devices; }
  absl::StatusOr<gpu::DeviceDescription> Describe(int ordinal) override;
  absl::Status SetCurrent(int ordinal) override;

  absl::StatusOr<std::byte*> Allocate(int64_t bytes) override;
  absl::Status Free(std::byte* data) override;
  absl::StatusOr<std::byte*> AllocatePinned(int64_t bytes) override;
  absl::Status FreePinned(std::byte* data) override;

  absl::StatusOr<gpu::Stream> CreateStream() override;
  absl::Status DestroyStream(gpu::Stream stream) override;
  absl::Status SynchronizeStream(gpu::Stream stream) override;

  absl::StatusOr<gpu::Event> CreateEvent(bool timed) override;
  absl::Status DestroyEvent(gpu::Event event) override;
  absl::Status RecordEvent(gpu::Event event, gpu::Stream stream) override;
  absl::Status WaitEvent(gpu::Stream stream, gpu::Event event) override;
  absl::Status SynchronizeEvent(gpu::Event event) override;
  absl::StatusOr<bool> QueryEvent(gpu::Event event) override;
  absl::StatusOr<float> ElapsedMilliseconds(gpu::Event start, gpu::Event end) override;

  absl::Status EnqueueCopy(gpu::CopyKind kind, std::byte* target, const std::byte* source,
                           int64_t bytes, gpu::Stream stream) override;
  absl::Status EnqueueMemset(std::byte* target, uint8_t byte, int64_t bytes,
                             gpu::Stream stream) override;

  absl::StatusOr<gpu::CodeModule> LoadModule(const std::string& image) override {
    return LoadImage(image);
  }
  // `image` may run on past its end.
  absl::StatusOr<gpu::CodeModule> LoadImage(std::string_view image);
  absl::Status UnloadModule(gpu::CodeModule module) override;
  absl::StatusOr<gpu::Function> GetFunction(gpu::CodeModule module,
                                            const std::string& symbol) override;
  absl::StatusOr<uint32_t> ParameterCount(gpu::Function function);
  absl::Status AllowDynamicSharedMemory(gpu::Function function, uint32_t bytes) override;
  absl::Status LaunchKernel(const gpu::KernelCall& call, gpu::Stream stream) override;

  absl::Status BeginCapture(gpu::Stream stream) override;
  absl::StatusOr<gpu::Graph> EndCapture(gpu::Stream stream) override;
  absl::Status DestroyGraph(gpu::Graph graph) override;
  absl::StatusOr<gpu::GraphExec> InstantiateGraph(gpu::Graph graph) override;
  absl::Status LaunchGraph(gpu::GraphExec exec, gpu::Stream stream) override;
  absl::Status DestroyGraphExec(gpu::GraphExec exec) override;

  gpu::BlasLibraries ListBlas() override;
  absl::StatusOr<gpu::Blas*> OpenBlas(const std::string& name) override { return blas_.get(); }
  absl::StatusOr<gpu::Collectives*> OpenCollectives() override { return collectives_.get(); }
  std::optional<SimulatorCounters> Counters(int ordinal) override;

  // For the stand-ins of the vendors' libraries.
  absl::StatusOr<int> CurrentDevice();
  bool IsCapturing(gpu::Stream stream);
  absl::Status Enqueue(Work work, gpu::Stream stream);
  absl::StatusOr<Clock> EndOf(gpu::Stream stream);
  absl::Status Synchronize(const Clock& moment);

  // Allocations, streams, events, modules and graphs that have been made and not destroyed.
  int64_t object_count();
  int64_t allocated_bytes();  // On all devices, and pinned.

 private:
  // Where the vendors differ.
  struct Rules;
  struct DeviceState {
    SimulatorCounters counters;
    int64_t launch_calls = 0;
    int64_t kernels_run = 0;
  };
  struct ModuleState {
    int device = 0;
    std::shared_ptr<const KernelLibrary> library;
  };
  struct FunctionState {
    gpu::CodeModule module{};
    const Kernel* kernel = nullptr;
    std::string symbol;
    uint32_t allowed_dynamic_bytes = 0;
  };
  struct QueuedKernel;

  // Calls `body` with the current device and under the lock, unless a fault has lost the devices.
  template <typename Body>
  auto Enter(Body body) -> decltype(body(0));
  absl::Status Await(const Clock& moment);
  absl::StatusOr<std::byte*> AllocateOn(int device, int64_t bytes);
  absl::Status FreeOn(int device, std::byte* data);
  absl::Status CheckDeviceMemory(const std::byte* data, int64_t bytes, int device) const;
  absl::Status CheckLaunch(const gpu::KernelCall& call, const FunctionState& function) const;
  absl::Status RunKernel(const QueuedKernel& queued);

  const SimulatorOptions options_;
  const Rules& rules_;
  const gpu::DeviceDescription description_;
  const Architecture architecture_ = ArchitectureNamed(description_.arch);

  std::mutex mutex_;
  std::condition_variable_any changed_;  // Work has been enqueued, or has run.
  std::map<int64_t, int> current_;       // By the number of the thread.
  std::vector<DeviceState> devices_;
  AddressSpace memory_;
  Timeline timeline_;
  uintptr_t next_handle_ = 1;
  std::map<gpu::CodeModule, ModuleState> modules_;
  std::map<gpu::Function, FunctionState> functions_;
  std::unique_ptr<gpu::Blas> blas_;
  std::unique_ptr<gpu::Collectives> collectives_;
};

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_SIMULATOR_H_
