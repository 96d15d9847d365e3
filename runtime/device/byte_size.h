// Sizes in bytes, as people read and write them.
#ifndef HILO_RUNTIME_DEVICE_BYTE_SIZE_H_
#define HILO_RUNTIME_DEVICE_BYTE_SIZE_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace hilo {

std::string FormatBytes(int64_t bytes);  // "96 bytes", "2.0 GiB"

// A positive size such as "4096", "512MiB" or "1.5GB". K, M, G and T alone are powers of 1024.
absl::StatusOr<int64_t> ParseBytes(std::string_view text);

}  // namespace hilo

#endif  // HILO_RUNTIME_DEVICE_BYTE_SIZE_H_
