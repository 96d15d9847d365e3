// What lies behind the handles of client.h.
#ifndef HILO_RUNTIME_CLIENT_CLIENT_STATE_H_
#define HILO_RUNTIME_CLIENT_CLIENT_STATE_H_

#include <atomic>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "runtime/client.h"
#include "runtime/device/managed_device.h"

namespace hilo {

struct Buffer::State {
  static constexpr int kDonated = -1;

  std::shared_ptr<ManagedDevice> device;
  Shape shape;
  DeviceMemory memory;
  absl::Status error;
  // The transfers and executions that are reading it. Only a buffer with none can be donated.
  std::atomic<int> readers = 0;
};

// Keeps buffers from being donated for as long as it lives.
class BufferHolds {
 public:
  BufferHolds() = default;
  BufferHolds(const BufferHolds&) = delete;
  BufferHolds& operator=(const BufferHolds&) = delete;
  ~BufferHolds();

  absl::Status HoldToRead(Buffer::State& buffer);
  // The buffer counts as donated until the hold ends, and for good once its memory is taken.
  absl::Status HoldToDonate(Buffer::State& buffer);
  void KeepDonations() { donated_.clear(); }

 private:
  absl::InlinedVector<Buffer::State*, 8> read_;
  absl::InlinedVector<Buffer::State*, 8> donated_;
};

struct LoadedExecutable::State {
  uint64_t TakeRngRun() const { return uses_rng ? device->TakeRngRun() : 0; }

  std::shared_ptr<ManagedDevice> device;
  Executable executable;
  std::optional<Program> altered;  // What runs instead, if the load options change it.
  std::unique_ptr<LoadedProgram> program;
  Mesh mesh;
  uint64_t seed = 0;
  bool uses_rng = false;

  std::vector<DeviceMemory> constants;
  std::vector<void*> addresses;         // Of each allocation; null but for the constants.
  std::vector<int32_t> variable;        // The allocations that are not constants.
  std::vector<Shape> parameter_shapes;  // Of the leaves.
  std::vector<Shape> result_shapes;
};

// Client::Load. Fills in `state`, which has its device and its executable.
absl::Status LoadOnDevice(const LoadOptions& options, CustomCallRegistry custom_calls,
                          LoadedExecutable::State& state);

// Client::Execute.
absl::StatusOr<std::vector<Buffer>> ExecuteLoaded(const LoadedExecutable::State& loaded,
                                                  absl::Span<const Buffer> arguments,
                                                  const ExecuteOptions& options);

}  // namespace hilo

#endif  // HILO_RUNTIME_CLIENT_CLIENT_STATE_H_
