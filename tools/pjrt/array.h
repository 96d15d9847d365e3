// PJRT's buffer: one of the client's, which the host can delete before it destroys the handle.
#ifndef HILO_TOOLS_PJRT_ARRAY_H_
#define HILO_TOOLS_PJRT_ARRAY_H_

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/client.h"
#include "runtime/client/event.h"
#include "tools/pjrt/backend.h"

namespace hilo::pjrt {

class PendingFinding;

// Safe to use from many threads.
class Array {
 public:
  // `finding` is set if the buffer holds a NaN or an infinity that a flag looks for.
  Array(Device& device, Buffer buffer, std::shared_ptr<PendingFinding> finding = nullptr)
      : device_(device),
        shape_(buffer.shape()),
        buffer_(std::move(buffer)),
        finding_(std::move(finding)) {}

  // Is done with `data` when it returns.
  static absl::StatusOr<Array*> FromHost(Device& device, const Shape& shape, const std::byte* data,
                                         Int64Span strides);

  Device& device() const { return device_; }
  const Shape& shape() const { return shape_; }

  absl::StatusOr<Buffer> buffer() const;  // An error once it is deleted or donated.
  std::shared_ptr<PendingFinding> finding() const;
  bool is_deleted() const;
  void Delete();

  // These do not wait for the value. The first two hand it to the user, so they raise its finding.
  std::shared_ptr<Event> ReadyEvent() const;
  absl::StatusOr<std::shared_ptr<Event>> ToHost(std::byte* target, Int64s strides) const;
  absl::StatusOr<Array*> CopyTo(Device& target) const;

 private:
  absl::Status RaiseFinding() const;

  Device& device_;
  const Shape shape_;
  mutable std::mutex mutex_;
  std::optional<Buffer> buffer_;
  std::shared_ptr<PendingFinding> finding_;
};

// An event that has succeeded already.
const std::shared_ptr<Event>& SucceededEvent();
// The event of the run or the copy that computes `buffer`.
const std::shared_ptr<Event>& EventOf(const Buffer& buffer);

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_ARRAY_H_
