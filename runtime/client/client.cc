#include "runtime/client.h"

#include <utility>

#include "ir/status.h"
#include "runtime/client/bad_alloc.h"
#include "runtime/client/client_state.h"
#include "runtime/client/default_floating_point.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/interpreter_device.h"
#include "runtime/cpu/library/host_library.h"
#include "runtime/cpu/machine.h"
#include "runtime/gpu/device.h"

namespace hilo {

namespace {

absl::StatusOr<std::vector<std::unique_ptr<Device>>> CreateDevices(ClientOptions options) {
  const bool takes_all = options.devices == ClientOptions::kAllDevices;
  const bool has_hardware = IsGpu(options.platform) && !IsSimulator(options.platform);
  if (takes_all && !has_hardware) options.devices = 1;
  if ((options.devices < 1 && !takes_all) || options.devices > kMostThreads ||
      options.threads < 0 || options.threads > kMostThreads) {
    return InvalidArgument("a client has from 1 to ", kMostThreads, " devices and threads");
  }
  if (!IsSimulator(options.platform) && (options.inject.launch > 0 || options.inject.fault > 0)) {
    return InvalidArgument("only cuda-sim and rocm-sim can inject a failed launch or a fault");
  }
  if (IsGpu(options.platform)) return CreateGpuDevices(options);
  if (options.platform == Platform::kInterpreter) return CreateInterpreterDevices(options);
  return CreateCpuDevices(options);
}

}  // namespace

absl::StatusOr<std::shared_ptr<ManagedDevice>> Client::State::FindDevice(int ordinal) const {
  if (ordinal >= 0 && ordinal < std::ssize(devices)) return devices[ordinal];
  return InvalidArgument("there is no device ", ordinal, ": the client has ", devices.size());
}

WorkQueue* Client::State::QueueOf(const ManagedDevice& device) const {
  const int ordinal = device.ordinal();
  const bool is_own = ordinal < std::ssize(devices) && devices[ordinal].get() == &device;
  return is_own ? &queues[ordinal] : nullptr;
}

void Client::State::AwaitRoomOn(const ManagedDevice& device) const {
  WorkQueue* queue = QueueOf(device);
  if (queue != nullptr && options.memory_limit > 0) queue->Drain();
}

const Executable& LoadedExecutable::executable() const { return state_->executable; }

int LoadedExecutable::device() const { return state_->device->ordinal(); }

absl::Span<const int64_t> LoadedExecutable::donors() const { return state_->donors; }

uint64_t LoadedExecutable::TakeRngRun() const { return state_->TakeRngRun(); }

absl::StatusOr<Client> Client::Create(const ClientOptions& options) {
  return CatchingBadAlloc([&]() -> absl::StatusOr<Client> {
    const DefaultFloatingPoint floating_point;  // For the threads that the devices start.
    auto state = std::make_shared<State>(options, options.custom_calls);
    HILO_RETURN_IF_ERROR(RegisterHostLibrary(state->all_custom_calls));
    HILO_ASSIGN_OR_RETURN(std::vector<std::unique_ptr<Device>> devices, CreateDevices(options));
    if (devices.empty())
      return FailedPrecondition("the platform ", options.platform, " has no GPU");
    for (int i = 0; i < std::ssize(devices); ++i) {
      state->devices.push_back(std::make_shared<ManagedDevice>(std::move(devices[i]), options, i));
    }
    state->queues = std::make_unique<WorkQueue[]>(devices.size());
    return Client(std::move(state));
  });
}

Platform Client::platform() const { return state_->options.platform; }

int Client::device_count() const { return static_cast<int>(state_->devices.size()); }

std::string Client::arch() const { return state_->devices[0]->device().arch(); }

int64_t Client::bytes_in_use(int device) const {
  const auto found = state_->FindDevice(device);
  return found.ok() ? (*found)->bytes_in_use() : 0;
}

int64_t Client::peak_bytes_in_use(int device) const {
  const auto found = state_->FindDevice(device);
  return found.ok() ? (*found)->peak_bytes_in_use() : 0;
}

std::optional<SimulatorCounters> Client::simulator_counters(int device) const {
  const auto found = state_->FindDevice(device);
  if (!found.ok() || !IsSimulator(platform())) return std::nullopt;
  state_->queues[device].Drain();  // The counts are those of all the runs that have been started.
  return (*found)->device().counters();
}

absl::StatusOr<LoadedExecutable> Client::Load(const Executable& executable,
                                              const LoadOptions& options) const {
  return CatchingBadAlloc([&]() -> absl::StatusOr<LoadedExecutable> {
    // What is compiled for a simulator has the real code too, but not the other way round.
    const Platform compiled_for = executable.options().platform;
    if (compiled_for != platform() && HardwareOf(compiled_for) != platform()) {
      return FailedPrecondition("the executable is for another device: it was compiled for ",
                                compiled_for, ", and this is ", platform());
    }
    HILO_ASSIGN_OR_RETURN(std::shared_ptr<ManagedDevice> device,
                          state_->FindDevice(options.device));
    state_->AwaitRoomOn(*device);
    auto loaded = std::make_shared<LoadedExecutable::State>(std::move(device), executable);
    HILO_RETURN_IF_ERROR(LoadOnDevice(*state_, options, *loaded));
    return LoadedExecutable(std::move(loaded));
  });
}

absl::StatusOr<Literal> Client::Run(const Executable& executable,
                                    absl::Span<const Literal> arguments,
                                    const ExecuteOptions& options) const {
  return CatchingBadAlloc([&]() -> absl::StatusOr<Literal> {
    HILO_ASSIGN_OR_RETURN(const LoadedExecutable loaded, Load(executable));
    std::vector<Buffer> buffers;
    for (const Literal& argument : arguments) {
      for (const Literal& leaf : argument.Leaves()) {
        HILO_ASSIGN_OR_RETURN(Buffer buffer, TransferToDevice(leaf));
        buffers.push_back(std::move(buffer));
      }
    }
    ExecuteOptions blocking = options;
    blocking.blocking = true;
    HILO_ASSIGN_OR_RETURN(const std::vector<Buffer> results, Execute(loaded, buffers, blocking));
    HILO_ASSIGN_OR_RETURN(const std::vector<Literal> leaves, TransferFromDevice(results));
    return Literal::FromLeaves(executable.source().entry()->root()->shape().WithoutLayouts(),
                               leaves);
  });
}

}  // namespace hilo
