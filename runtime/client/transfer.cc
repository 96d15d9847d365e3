// Copies between the host and a device, and between two devices.
#include <mutex>
#include <utility>

#include "ir/status.h"
#include "runtime/client.h"
#include "runtime/client/bad_alloc.h"
#include "runtime/client/buffer.h"
#include "runtime/client/client_state.h"

namespace hilo {
namespace {

absl::Status CheckHostBytes(const Shape& shape, std::span<const std::byte> bytes) {
  if (!shape.is_tuple() && shape.byte_size() == std::ssize(bytes)) return absl::OkStatus();
  return InvalidArgument(shape, " is not one array of ", bytes.size(), " bytes");
}

// `source` is on the host, or with kWithinDevice on `device`.
absl::StatusOr<DeviceMemory> AllocateCopy(ManagedDevice& device, const Shape& shape,
                                          CopyDirection direction, const void* source) {
  const LiveArray array = {"an argument", shape};
  HILO_ASSIGN_OR_RETURN(DeviceMemory memory, device.Allocate(shape.byte_size(), {&array, 1}));
  if (memory.size() > 0) {
    const Transfer transfer = {memory.address(), source, memory.size()};
    HILO_RETURN_IF_ERROR(device.Copy(direction, {&transfer, 1}));
  }
  return memory;
}

absl::Status ReadBytes(const BufferHold& buffer, std::span<std::byte> bytes) {
  HILO_RETURN_IF_ERROR(buffer->AwaitDefined());
  if (bytes.empty()) return absl::OkStatus();
  const Transfer transfer = {bytes.data(), buffer->memory.address(), std::ssize(bytes)};
  return buffer->device->Copy(CopyDirection::kToHost, {&transfer, 1});
}

absl::StatusOr<std::vector<Literal>> ReadBuffers(absl::Span<const Buffer> buffers) {
  std::vector<BufferHold> holds;
  for (const Buffer& buffer : buffers) {
    HILO_ASSIGN_OR_RETURN(BufferHold hold, BufferHold::Take(buffer));
    holds.push_back(std::move(hold));
  }
  for (const BufferHold& buffer : holds) HILO_RETURN_IF_ERROR(buffer->AwaitDefined());

  std::vector<Literal> values;
  std::vector<std::pair<ManagedDevice*, std::vector<Transfer>>> batches;
  for (const BufferHold& buffer : holds) {
    HILO_ASSIGN_OR_RETURN(values.emplace_back(), Literal::Create(buffer->shape));
    if (buffer->memory.size() == 0) continue;
    if (batches.empty() || batches.back().first != buffer->device.get()) {
      batches.push_back({buffer->device.get(), {}});
    }
    const std::span<std::byte> bytes = values.back().mutable_bytes();
    batches.back().second.push_back({bytes.data(), buffer->memory.address(), std::ssize(bytes)});
  }
  absl::Status status;
  for (const auto& [device, transfers] : batches) {
    status.Update(device->Copy(CopyDirection::kToHost, transfers));
  }
  HILO_RETURN_IF_ERROR(status);
  return values;
}

// From one GPU to another, the bytes go through the host.
absl::StatusOr<DeviceMemory> CopyMemory(const BufferHold& source, ManagedDevice& target) {
  HILO_RETURN_IF_ERROR(source->AwaitDefined());
  const Shape& shape = source->shape;
  if (source->device.get() == &target) {
    return AllocateCopy(target, shape, CopyDirection::kWithinDevice, source->memory.address());
  }
  if (source->device->device().has_host_memory()) {
    return AllocateCopy(target, shape, CopyDirection::kToDevice, source->memory.address());
  }
  HILO_ASSIGN_OR_RETURN(Literal staged, Literal::Create(shape));
  HILO_RETURN_IF_ERROR(ReadBytes(source, staged.mutable_bytes()));
  return AllocateCopy(target, shape, CopyDirection::kToDevice, staged.bytes().data());
}

}  // namespace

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
    state_->AwaitRoomOn(*target);
    HILO_ASSIGN_OR_RETURN(DeviceMemory memory,
                          AllocateCopy(*target, shape, CopyDirection::kToDevice, bytes.data()));
    return Buffer(std::make_shared<Buffer::State>(target, shape, std::move(memory)));
  });
}

absl::StatusOr<std::vector<Literal>> Client::TransferFromDevice(
    absl::Span<const Buffer> buffers) const {
  return CatchingBadAlloc([&] { return ReadBuffers(buffers); });
}

absl::Status Client::TransferBytesFromDevice(const Buffer& buffer,
                                             std::span<std::byte> bytes) const {
  return CatchingBadAlloc([&]() -> absl::Status {
    HILO_RETURN_IF_ERROR(CheckHostBytes(buffer.shape(), bytes));
    HILO_ASSIGN_OR_RETURN(const BufferHold hold, BufferHold::Take(buffer));
    return ReadBytes(hold, bytes);
  });
}

// This is no job of the queue, so that reading an early result does not wait for the work behind
// it.
void Client::StartTransferFromDevice(const Buffer& buffer, std::span<std::byte> bytes,
                                     std::function<void(absl::Status)> done) const {
  if (buffer.is_ready()) return done(TransferBytesFromDevice(buffer, bytes));
  if (absl::Status status = CheckHostBytes(buffer.shape(), bytes); !status.ok()) {
    return done(std::move(status));
  }
  absl::StatusOr<BufferHold> hold = BufferHold::Take(buffer);
  if (!hold.ok()) return done(hold.status());
  auto source = std::make_shared<BufferHold>(*std::move(hold));
  buffer.state().defined->OnReady(
      [source = std::move(source), bytes, done = std::move(done)](const absl::Status&) mutable {
        absl::Status status = CatchingBadAlloc([&] { return ReadBytes(*source, bytes); });
        source.reset();
        done(std::move(status));
      });
}

absl::StatusOr<Buffer> Client::CopyToDevice(const Buffer& buffer, int device) const {
  return CatchingBadAlloc([&]() -> absl::StatusOr<Buffer> {
    HILO_ASSIGN_OR_RETURN(const std::shared_ptr<ManagedDevice> target, state_->FindDevice(device));
    HILO_ASSIGN_OR_RETURN(BufferHold hold, BufferHold::Take(buffer));
    const bool can_copy_now = hold->is_defined();
    const auto done = std::make_shared<Event>();
    const auto copy = std::make_shared<Buffer::State>(target, hold->shape, DeviceMemory(), done);
    auto job = [source = std::make_shared<BufferHold>(std::move(hold)), copy]() -> absl::Status {
      HILO_ASSIGN_OR_RETURN(copy->memory, CopyMemory(*source, *copy->device));
      return absl::OkStatus();
    };
    if (can_copy_now) {
      state_->AwaitRoomOn(*target);
      done->Set(job());
    } else {
      HILO_RETURN_IF_ERROR(state_->queues[device].Start());
      const std::scoped_lock lock(state_->collective_launch);
      state_->queues[device].Submit(std::move(job), done);
    }
    return Buffer(copy);
  });
}

}  // namespace hilo
