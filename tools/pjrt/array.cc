#include "tools/pjrt/array.h"

#include <span>

#include "ir/status.h"
#include "runtime/client/buffer.h"
#include "tools/pjrt/host_array.h"
#include "tools/pjrt/pending_finding.h"

namespace hilo::pjrt {
namespace {

absl::Status RequireAddressable(const Device& device) {
  if (device.is_addressable()) return absl::OkStatus();
  return InvalidArgument("cannot copy to ", device.name, ", which belongs to process ",
                         device.process);
}

absl::StatusOr<Buffer> Write(const Device& device, const Shape& shape, const std::byte* data,
                             Int64Span strides) {
  const Client& client = device.backend->client();
  if (IsDense(shape, strides) && BitWidth(shape.type()) >= 8) {
    return client.TransferBytesToDevice(shape, {data, static_cast<size_t>(shape.byte_size())},
                                        device.ordinal);
  }
  HILO_ASSIGN_OR_RETURN(Literal dense, Literal::Create(shape));
  CopyElements(shape, data, strides, dense.mutable_bytes().data(), DenseStrides(shape));
  return client.TransferToDevice(dense, device.ordinal);
}

absl::Status StartRead(const Client& client, const Buffer& buffer, std::byte* target,
                       Int64s strides, const std::shared_ptr<Event>& done) {
  const Shape& shape = buffer.shape();
  if (IsDense(shape, strides)) {
    client.StartTransferFromDevice(buffer, {target, static_cast<size_t>(shape.byte_size())},
                                   [done](absl::Status status) { done->Set(std::move(status)); });
    return absl::OkStatus();
  }
  const auto dense = std::make_shared<Literal>();
  HILO_ASSIGN_OR_RETURN(*dense, Literal::Create(shape));
  const auto scatter = [dense, shape, target, strides = std::move(strides),
                        done](absl::Status status) {
    if (status.ok()) {
      CopyElements(shape, dense->bytes().data(), DenseStrides(shape), target, strides);
    }
    done->Set(std::move(status));
  };
  client.StartTransferFromDevice(buffer, dense->mutable_bytes(), scatter);
  return absl::OkStatus();
}

}  // namespace

const std::shared_ptr<Event>& SucceededEvent() {
  // Never destroyed, since the host's threads may still call the plugin while the process exits.
  static const auto* event = new std::shared_ptr<Event>(new Event(absl::OkStatus()));
  return *event;
}

const std::shared_ptr<Event>& EventOf(const Buffer& buffer) {
  return buffer.state().defined ? buffer.state().defined : SucceededEvent();
}

absl::StatusOr<Array*> Array::FromHost(Device& device, const Shape& shape, const std::byte* data,
                                       Int64Span strides) {
  HILO_RETURN_IF_ERROR(RequireAddressable(device));
  HILO_ASSIGN_OR_RETURN(Buffer buffer, Write(device, shape, data, strides));
  return new Array(device, std::move(buffer));
}

absl::StatusOr<Buffer> Array::buffer() const {
  const std::scoped_lock lock(mutex_);
  if (buffer_ && !buffer_->is_donated()) return *buffer_;
  return InvalidArgument("the buffer ", shape_, " has been deleted or donated");
}

std::shared_ptr<PendingFinding> Array::finding() const {
  const std::scoped_lock lock(mutex_);
  return finding_;
}

bool Array::is_deleted() const {
  const std::scoped_lock lock(mutex_);
  return !buffer_ || buffer_->is_donated();
}

void Array::Delete() {
  const std::scoped_lock lock(mutex_);
  buffer_.reset();
  finding_.reset();
}

absl::Status Array::RaiseFinding() const {
  const std::shared_ptr<PendingFinding> pending = finding();
  return pending ? pending->Raise() : absl::OkStatus();
}

std::shared_ptr<Event> Array::ReadyEvent() const {
  const absl::StatusOr<Buffer> own = buffer();
  const absl::Status status = own.ok() ? RaiseFinding() : own.status();
  return status.ok() ? EventOf(*own) : std::make_shared<Event>(status);
}

absl::StatusOr<std::shared_ptr<Event>> Array::ToHost(std::byte* target, Int64s strides) const {
  HILO_ASSIGN_OR_RETURN(const Buffer source, buffer());
  if (const absl::Status status = RaiseFinding(); !status.ok()) {
    return std::make_shared<Event>(status);
  }
  auto done = std::make_shared<Event>();
  HILO_RETURN_IF_ERROR(
      StartRead(device_.backend->client(), source, target, std::move(strides), done));
  return done;
}

absl::StatusOr<Array*> Array::CopyTo(Device& target) const {
  HILO_RETURN_IF_ERROR(RequireAddressable(target));
  HILO_ASSIGN_OR_RETURN(const Buffer source, buffer());
  HILO_ASSIGN_OR_RETURN(Buffer copy, target.backend->client().CopyToDevice(source, target.ordinal));
  return new Array(target, std::move(copy), finding());
}

}  // namespace hilo::pjrt
