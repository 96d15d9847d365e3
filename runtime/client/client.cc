#include "runtime/client.h"

#include <new>
#include <utility>

#include "ir/status.h"
#include "runtime/client/client_state.h"
#include "runtime/cpu/device.h"
#include "runtime/cpu/interpreter_device.h"
#include "runtime/cpu/library/host_library.h"
#include "runtime/cpu/machine.h"
#include "runtime/gpu/device.h"

namespace hilo {

struct Client::State {
  ClientOptions options;
  std::vector<std::shared_ptr<ManagedDevice>> devices;

  absl::StatusOr<std::shared_ptr<ManagedDevice>> FindDevice(int ordinal) const {
    if (ordinal >= 0 && ordinal < std::ssize(devices)) return devices[ordinal];
    return InvalidArgument("there is no device ", ordinal, ": the client has ", devices.size());
  }
};

namespace {

// The standard containers report a lack of host memory by throwing.
template <typename Body>
auto CatchingBadAlloc(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("Out of memory on the host");
  }
}

absl::StatusOr<std::vector<std::unique_ptr<Device>>> CreateDevices(const ClientOptions& options) {
  if (options.devices < 1 || options.devices > kMostThreads || options.threads < 0 ||
      options.threads > kMostThreads) {
    return InvalidArgument("a client has from 1 to ", kMostThreads, " devices and threads");
  }
  if (!IsSimulator(options.platform) && (options.inject.launch > 0 || options.inject.fault > 0)) {
    return InvalidArgument("only cuda-sim and rocm-sim can inject a failed launch or a fault");
  }
  if (IsGpu(options.platform)) return CreateGpuDevices(options);
  if (options.platform == Platform::kInterpreter) return CreateInterpreterDevices(options);
  return CreateCpuDevices(options);
}

absl::StatusOr<std::vector<Literal>> ReadBuffers(absl::Span<const Buffer> buffers) {
  BufferHolds holds;
  for (const Buffer& buffer : buffers) {
    HILO_RETURN_IF_ERROR(holds.HoldToRead(buffer.state()));
    HILO_RETURN_IF_ERROR(buffer.state().error);
  }
  std::vector<Literal> values;
  std::vector<std::pair<ManagedDevice*, std::vector<Transfer>>> batches;
  for (const Buffer& buffer : buffers) {
    const Buffer::State& state = buffer.state();
    HILO_ASSIGN_OR_RETURN(values.emplace_back(), Literal::Create(state.shape));
    if (state.memory.size() == 0) continue;
    if (batches.empty() || batches.back().first != state.device.get()) {
      batches.push_back({state.device.get(), {}});
    }
    const std::span<std::byte> bytes = values.back().mutable_bytes();
    batches.back().second.push_back({bytes.data(), state.memory.address(), std::ssize(bytes)});
  }
  absl::Status status;
  for (const auto& [device, transfers] : batches) {
    status.Update(device->Copy(CopyDirection::kToHost, transfers));
  }
  HILO_RETURN_IF_ERROR(status);
  return values;
}

absl::Status CheckHostBytes(const Shape& shape, std::span<const std::byte> bytes) {
  if (!shape.is_tuple() && shape.byte_size() == std::ssize(bytes)) return absl::OkStatus();
  return InvalidArgument(shape, " is not one array of ", bytes.size(), " bytes");
}

}  // namespace

const Shape& Buffer::shape() const { return state_->shape; }

void* Buffer::address() const { return state_->memory.address(); }

const Executable& LoadedExecutable::executable() const { return state_->executable; }

uint64_t LoadedExecutable::TakeRngRun() const { return state_->TakeRngRun(); }

absl::StatusOr<Client> Client::Create(const ClientOptions& options) {
  return CatchingBadAlloc([&]() -> absl::StatusOr<Client> {
    auto state = std::make_shared<State>(options);
    HILO_RETURN_IF_ERROR(RegisterHostLibrary(state->options.custom_calls));
    HILO_ASSIGN_OR_RETURN(std::vector<std::unique_ptr<Device>> devices, CreateDevices(options));
    for (std::unique_ptr<Device>& device : devices) {
      state->devices.push_back(std::make_shared<ManagedDevice>(std::move(device), options));
    }
    return Client(std::move(state));
  });
}

Platform Client::platform() const { return state_->options.platform; }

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
  return found.ok() ? (*found)->device().counters() : std::nullopt;
}

absl::StatusOr<Buffer> Client::TransferToDevice(const Literal& literal, int device) const {
  if (literal.shape().is_tuple() || literal.is_elided()) {
    return InvalidArgument("a buffer holds the values of one array, but this literal is ",
                           literal.is_elided() ? "elided" : "a tuple; transfer its leaves");
  }
  return TransferBytesToDevice(literal.shape(), literal.bytes(), device);
}

absl::StatusOr<Buffer> Client::TransferBytesToDevice(const Shape& shape,
                                                     std::span<const std::byte> bytes,
                                                     int device) const {
  return CatchingBadAlloc([&]() -> absl::StatusOr<Buffer> {
    HILO_RETURN_IF_ERROR(CheckHostBytes(shape, bytes));
    HILO_ASSIGN_OR_RETURN(std::shared_ptr<ManagedDevice> target, state_->FindDevice(device));
    const LiveArray array = {"an argument", shape};
    HILO_ASSIGN_OR_RETURN(DeviceMemory memory, target->Allocate(shape.byte_size(), {&array, 1}));
    if (memory.size() > 0) {
      const Transfer transfer = {memory.address(), bytes.data(), memory.size()};
      HILO_RETURN_IF_ERROR(target->Copy(CopyDirection::kToDevice, {&transfer, 1}));
    }
    return Buffer(std::make_shared<Buffer::State>(target, shape, std::move(memory)));
  });
}

absl::Status Client::TransferBytesFromDevice(const Buffer& buffer,
                                             std::span<std::byte> bytes) const {
  return CatchingBadAlloc([&]() -> absl::Status {
    Buffer::State& state = buffer.state();
    HILO_RETURN_IF_ERROR(CheckHostBytes(state.shape, bytes));
    BufferHolds holds;
    HILO_RETURN_IF_ERROR(holds.HoldToRead(state));
    if (!state.error.ok() || bytes.empty()) return state.error;
    const Transfer transfer = {bytes.data(), state.memory.address(), std::ssize(bytes)};
    return state.device->Copy(CopyDirection::kToHost, {&transfer, 1});
  });
}

absl::StatusOr<std::vector<Literal>> Client::TransferFromDevice(
    absl::Span<const Buffer> buffers) const {
  return CatchingBadAlloc([&] { return ReadBuffers(buffers); });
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
    auto loaded = std::make_shared<LoadedExecutable::State>(std::move(device), executable);
    HILO_RETURN_IF_ERROR(LoadOnDevice(options, state_->options.custom_calls, *loaded));
    return LoadedExecutable(std::move(loaded));
  });
}

absl::StatusOr<std::vector<Buffer>> Client::Execute(const LoadedExecutable& loaded,
                                                    absl::Span<const Buffer> arguments,
                                                    const ExecuteOptions& options) const {
  return CatchingBadAlloc([&] { return ExecuteLoaded(loaded.state(), arguments, options); });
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
    HILO_ASSIGN_OR_RETURN(const std::vector<Buffer> results, Execute(loaded, buffers, options));
    HILO_ASSIGN_OR_RETURN(const std::vector<Literal> leaves, TransferFromDevice(results));
    return Literal::FromLeaves(executable.source().entry()->root()->shape().WithoutLayouts(),
                               leaves);
  });
}

}  // namespace hilo
