#include "tools/pjrt/array.h"

#include <span>
#include <vector>

#include "ir/status.h"
#include "tools/pjrt/host_array.h"

namespace hilo::pjrt {
namespace {

absl::StatusOr<Buffer> Write(const Client& client, const Shape& shape, const std::byte* data,
                             Int64Span strides) {
  if (IsDense(shape, strides) && BitWidth(shape.type()) >= 8) {
    return client.TransferBytesToDevice(shape, {data, static_cast<size_t>(shape.byte_size())});
  }
  HILO_ASSIGN_OR_RETURN(Literal dense, Literal::Create(shape));
  CopyElements(shape, data, strides, dense.mutable_bytes().data(), DenseStrides(shape));
  return client.TransferToDevice(dense);
}

absl::Status Read(const Client& client, const Buffer& buffer, std::byte* target,
                  Int64Span strides) {
  const Shape& shape = buffer.shape();
  if (IsDense(shape, strides)) {
    return client.TransferBytesFromDevice(buffer, {target, static_cast<size_t>(shape.byte_size())});
  }
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> dense, client.TransferFromDevice({buffer}));
  CopyElements(shape, dense[0].bytes().data(), DenseStrides(shape), target, strides);
  return absl::OkStatus();
}

// A value that is not ready has none: a run that is watched has ended when its results are seen.
absl::Status RaiseSuspect(const Value& value) {
  return value.defined->ready() && value.suspect ? value.suspect->Raise() : absl::OkStatus();
}

absl::Status Duplicate(const Client& client, const Value& source, Value& target) {
  HILO_RETURN_IF_ERROR(source.defined->Await());
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> values,
                        client.TransferFromDevice({*source.buffer}));
  HILO_ASSIGN_OR_RETURN(target.buffer, client.TransferToDevice(values[0]));
  target.suspect = source.suspect;
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Array*> Array::FromHost(Backend& backend, const Shape& shape, const std::byte* data,
                                       Int64Span strides) {
  HILO_ASSIGN_OR_RETURN(Buffer buffer, Write(backend.client(), shape, data, strides));
  return new Array(
      backend, shape,
      std::make_shared<Value>(std::make_shared<Event>(absl::OkStatus()), std::move(buffer)));
}

absl::StatusOr<std::shared_ptr<Value>> Array::value() const {
  const std::scoped_lock lock(mutex_);
  if (value_ != nullptr) return value_;
  return InvalidArgument("the buffer ", shape_, " has been deleted or donated");
}

bool Array::is_deleted() const {
  const std::scoped_lock lock(mutex_);
  return value_ == nullptr;
}

void Array::Delete() {
  const std::scoped_lock lock(mutex_);
  value_.reset();
}

std::shared_ptr<Event> Array::ReadyEvent() const {
  const absl::StatusOr<std::shared_ptr<Value>> own = value();
  const absl::Status status = own.ok() ? RaiseSuspect(**own) : own.status();
  return status.ok() ? (*own)->defined : std::make_shared<Event>(status);
}

// Not a job, so that reading an early result does not wait for the work behind it.
absl::StatusOr<std::shared_ptr<Event>> Array::ToHost(std::byte* target, Int64s strides) const {
  HILO_ASSIGN_OR_RETURN(const std::shared_ptr<Value> source, value());
  if (const absl::Status status = RaiseSuspect(*source); !status.ok()) {
    return std::make_shared<Event>(status);
  }
  auto done = std::make_shared<Event>();
  source->defined->OnReady(
      [=, &client = backend_.client(), strides = std::move(strides)](const absl::Status& status) {
        done->Set(status.ok() ? Read(client, *source->buffer, target, strides) : status);
      });
  return done;
}

absl::StatusOr<Array*> Array::Copy() const {
  HILO_ASSIGN_OR_RETURN(const std::shared_ptr<Value> source, value());
  auto copy = std::make_shared<Value>(std::make_shared<Event>());
  const auto job = [=, &client = backend_.client()] {
    copy->defined->Set(Duplicate(client, *source, *copy));
  };
  if (source->defined->ready()) {
    job();
  } else {
    backend_.queue().Submit(/*quick=*/true, job);
  }
  return new Array(backend_, shape_, std::move(copy));
}

}  // namespace hilo::pjrt
