#include "ir/system/temporary_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "ir/formats/file.h"
#include "ir/status.h"

namespace hilo {

absl::StatusOr<TemporaryFile> TemporaryFile::Create(std::string_view name,
                                                    std::string_view contents) {
  TemporaryFile file(memfd_create(StrCat("hilo-", name).c_str(), MFD_CLOEXEC));
  if (file.descriptor_ < 0) {
    return FailedPrecondition("cannot make a file in memory: ",
                              std::generic_category().message(errno));
  }
  HILO_RETURN_IF_ERROR(WriteDescriptor(file.descriptor_, "a file in memory", contents));
  lseek(file.descriptor_, 0, SEEK_SET);
  return file;
}

TemporaryFile::~TemporaryFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<std::string> TemporaryFile::Path() const {
  // In a container, /proc may know this process by another number than getpid does.
  std::error_code error;
  const std::filesystem::path process = std::filesystem::canonical("/proc/self", error);
  if (error) return FailedPrecondition("Hilo needs /proc: ", error.message());
  return StrCat(process.string(), "/fd/", descriptor_);
}

absl::StatusOr<std::string> TemporaryFile::Read() const {
  HILO_ASSIGN_OR_RETURN(const std::string path, Path());
  return ReadFile(path);
}

}  // namespace hilo
