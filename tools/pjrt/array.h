// PJRT's buffer: a handle to an array on the device, which may not have been computed yet.
#ifndef HILO_TOOLS_PJRT_ARRAY_H_
#define HILO_TOOLS_PJRT_ARRAY_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/client.h"
#include "tools/pjrt/backend.h"
#include "tools/pjrt/event.h"
#include "tools/pjrt/suspect.h"

namespace hilo::pjrt {

// Shared by its handle and by the jobs and transfers that have yet to use it. An execution
// overwrites only a value that nothing else holds.
struct Value {
  std::shared_ptr<Event> defined;
  std::optional<Buffer> buffer;      // There once `defined` is ready and OK.
  std::shared_ptr<Suspect> suspect;  // If it holds a NaN or an infinity that a flag looks for.
};

// Safe to use from many threads.
class Array {
 public:
  Array(Backend& backend, Shape shape, std::shared_ptr<Value> value)
      : backend_(backend), shape_(std::move(shape)), value_(std::move(value)) {}

  // Is done with `data` when it returns.
  static absl::StatusOr<Array*> FromHost(Backend& backend, const Shape& shape,
                                         const std::byte* data, Int64Span strides);

  Backend& backend() const { return backend_; }
  const Shape& shape() const { return shape_; }

  absl::StatusOr<std::shared_ptr<Value>> value() const;  // An error once it is deleted.
  bool is_deleted() const;
  void Delete();

  // These do not wait for the value. The first two hand it to the user, so they raise its suspect.
  std::shared_ptr<Event> ReadyEvent() const;
  absl::StatusOr<std::shared_ptr<Event>> ToHost(std::byte* target, Int64s strides) const;
  absl::StatusOr<Array*> Copy() const;

 private:
  Backend& backend_;
  const Shape shape_;
  mutable std::mutex mutex_;
  std::shared_ptr<Value> value_;
};

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_ARRAY_H_
