// What lies behind a Client and a LoadedExecutable. The files of this folder share it:
//
//   client.cc    creates the devices        load.cc        puts an executable on one
//   transfer.cc  copies buffers             launch.cc      decides which thread does a run
//   buffer.cc    tracks donation            device_run.cc  does one run on one device
#ifndef HILO_RUNTIME_CLIENT_CLIENT_STATE_H_
#define HILO_RUNTIME_CLIENT_CLIENT_STATE_H_

#include <atomic>
#include <chrono>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "runtime/client.h"
#include "runtime/client/work_queue.h"
#include "runtime/device/managed_device.h"

namespace hilo {

struct Client::State {
  absl::StatusOr<std::shared_ptr<ManagedDevice>> FindDevice(int ordinal) const;
  // Null if the device is another client's.
  WorkQueue* QueueOf(const ManagedDevice& device) const;
  // Comes before the caller's thread allocates on `device`. Under a memory limit it waits for the
  // queued runs, which hold their arguments. Otherwise a loop that transfers a batch for each run
  // would get ahead of the device, and whether it fits would depend on timing.
  void AwaitRoomOn(const ManagedDevice& device) const;

  ClientOptions options;
  CustomCallRegistry all_custom_calls;  // Those of `options`, and Hilo's own.
  std::vector<std::shared_ptr<ManagedDevice>> devices;
  // One for each device. No job holds the client, so its last handle can wait for them all.
  std::unique_ptr<WorkQueue[]> queues;
  // A job that waits for another device's queue is submitted under this, so that all queues have
  // such jobs in one order. Those are the ranks of a run that communicates, and copies.
  std::mutex collective_launch;
};

struct LoadedExecutable::State {
  using Duration = std::chrono::steady_clock::duration;

  uint64_t TakeRngRun() const { return uses_rng ? device->TakeRngRun() : 0; }

  std::shared_ptr<ManagedDevice> device;
  Executable executable;
  std::optional<Program> altered;  // What runs instead, if the load options change it.
  std::unique_ptr<LoadedProgram> program;
  Mesh mesh;
  uint64_t seed = 0;
  bool uses_rng = false;
  bool communicates = false;         // Its ranks wait for each other.
  bool has_outside_effects = false;  // It calls a function of the user's, or writes files.

  std::vector<DeviceMemory> constants;
  std::vector<void*> addresses;         // Of each allocation; null but for the constants.
  std::vector<int32_t> variable;        // The allocations that are not constants.
  std::vector<Shape> parameter_shapes;  // Of the leaves.
  std::vector<Shape> result_shapes;
  Int64s donors;

  // How long the last run that succeeded took, without its wait for the arguments. 0 before one.
  std::atomic<Duration> last_run_time = Duration::zero();
};

// Lets another thread follow and cancel a run after Execute has returned. The run shares it until
// it ends.
struct RunControl {
  std::atomic<bool> has_started = false;  // Its arguments are ready, and the device is at work.
  std::atomic<bool> is_cancelled = false;
};

// Client::Load. Fills in `state`, which has its device and its executable.
absl::Status LoadOnDevice(const Client::State& client, const LoadOptions& options,
                          LoadedExecutable::State& state);

}  // namespace hilo

#endif  // HILO_RUNTIME_CLIENT_CLIENT_STATE_H_
