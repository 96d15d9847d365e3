// Whole files in and out. The path `-` is standard input or standard output.
#ifndef HILO_IR_FORMATS_FILE_H_
#define HILO_IR_FORMATS_FILE_H_

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace hilo {

// Fails on a file of more than `most_bytes`, without reading further.
absl::StatusOr<std::string> ReadFile(const std::string& path,
                                     int64_t most_bytes = std::numeric_limits<int64_t>::max());

// A regular file appears whole or not at all: after a failure, an existing one is as it was. It
// keeps its permissions, and a symbolic link to it stays a link. A device or a pipe is written in
// place. A closed pipe and a file size limit are errors, not signals.
absl::Status WriteFile(const std::string& path, std::string_view bytes);

// Writes all of `bytes` to an open file, which an error calls `name`.
absl::Status WriteDescriptor(int descriptor, std::string_view name, std::string_view bytes);

// The error that WriteFile would give for the path itself, for a tool to say before long work.
absl::Status CheckWritable(const std::string& path);

// The descriptor that WriteFile appends to for `-`, /dev/stdout and /dev/stderr.
std::optional<int> StandardStreamOf(std::string_view output);

// Where a chain of symbolic links ends, whether or not a file is there.
std::string FollowLinks(const std::string& path);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_FILE_H_
