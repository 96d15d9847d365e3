// Errors. Whatever a file, a flag or a device can cause is an absl::Status. HILO_CHECK is for
// Hilo's own broken invariants, and it and HILO_UNREACHABLE are not part of the stable API.
#ifndef HILO_IR_STATUS_H_
#define HILO_IR_STATUS_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "ir/str_cat.h"

namespace hilo {

// Each takes the pieces of its message, as StrCat does.
template <typename... Pieces>
absl::Status InvalidArgument(const Pieces&... pieces) {
  return absl::InvalidArgumentError(StrCat(pieces...));
}
template <typename... Pieces>
absl::Status Unimplemented(const Pieces&... pieces) {
  return absl::UnimplementedError(StrCat(pieces...));
}
template <typename... Pieces>
absl::Status FailedPrecondition(const Pieces&... pieces) {
  return absl::FailedPreconditionError(StrCat(pieces...));
}
template <typename... Pieces>
absl::Status ResourceExhausted(const Pieces&... pieces) {
  return absl::ResourceExhaustedError(StrCat(pieces...));
}
template <typename... Pieces>
absl::Status Internal(const Pieces&... pieces) {
  return absl::InternalError(StrCat(pieces...));
}

// `status` with "context: " before its message. OK stays OK.
absl::Status WithContext(const absl::Status& status, std::string_view context);

namespace internal {
[[noreturn]] void CheckFailed(const char* file, int line, const char* condition,
                              const std::string& detail);
}  // namespace internal
}  // namespace hilo

// Further arguments are the pieces of a message.
#define HILO_CHECK(condition, ...)                                     \
  (__builtin_expect(static_cast<bool>(condition), 1)                   \
       ? void()                                                        \
       : ::hilo::internal::CheckFailed(__FILE__, __LINE__, #condition, \
                                       ::hilo::StrCat(__VA_ARGS__)))

#define HILO_UNREACHABLE(...) \
  ::hilo::internal::CheckFailed(__FILE__, __LINE__, "unreachable", ::hilo::StrCat(__VA_ARGS__))

#define HILO_RETURN_IF_ERROR(...)                                                          \
  do {                                                                                     \
    if (::absl::Status hilo_status = (__VA_ARGS__); !hilo_status.ok()) return hilo_status; \
  } while (false)

#define HILO_ASSIGN_OR_RETURN(target, ...) \
  HILO_INTERNAL_ASSIGN_OR_RETURN(HILO_INTERNAL_PASTE(hilo_result_, __LINE__), target, __VA_ARGS__)

#define HILO_INTERNAL_ASSIGN_OR_RETURN(result, target, ...) \
  auto result = (__VA_ARGS__);                              \
  if (!result.ok()) return std::move(result).status();      \
  target = *std::move(result)

#define HILO_INTERNAL_PASTE(a, b) HILO_INTERNAL_PASTE_EXPANDED(a, b)
#define HILO_INTERNAL_PASTE_EXPANDED(a, b) a##b

#endif  // HILO_IR_STATUS_H_
