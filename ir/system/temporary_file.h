// A file for a library or a program that takes no bytes in memory.
#ifndef HILO_IR_SYSTEM_TEMPORARY_FILE_H_
#define HILO_IR_SYSTEM_TEMPORARY_FILE_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"

namespace hilo {

// It lies in memory, so it needs no room on a disk and leaves nothing there, however Hilo ends.
class TemporaryFile {
 public:
  // The name is only what /proc shows. The descriptor's position is the start of the file.
  static absl::StatusOr<TemporaryFile> Create(std::string_view name,
                                              std::string_view contents = {});
  TemporaryFile(TemporaryFile&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~TemporaryFile();

  int descriptor() const { return descriptor_; }
  // A path under /proc, which a child process can open too.
  absl::StatusOr<std::string> Path() const;
  absl::StatusOr<std::string> Read() const;

 private:
  explicit TemporaryFile(int descriptor) : descriptor_(descriptor) {}

  int descriptor_;
};

}  // namespace hilo

#endif  // HILO_IR_SYSTEM_TEMPORARY_FILE_H_
