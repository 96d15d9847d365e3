#include "ir/formats/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <new>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/functional/function_ref.h"
#include "ir/status.h"

namespace hilo {
namespace {

absl::Status SystemError(int error, std::string_view verb, std::string_view path) {
  const absl::StatusCode code = error == ENOENT ? absl::StatusCode::kNotFound
                                : error == ENOSPC || error == ENOMEM
                                    ? absl::StatusCode::kResourceExhausted
                                    : absl::StatusCode::kFailedPrecondition;
  return absl::Status(
      code, StrCat("cannot ", verb, " ", path, ": ", std::generic_category().message(error)));
}

absl::StatusOr<std::string> ReadAll(int file, std::string_view name, int64_t most_bytes) {
  const auto too_large = [&] {
    return InvalidArgument(name, " is too large: the limit is ", most_bytes, " bytes");
  };
  struct stat about = {};
  if (fstat(file, &about) != 0) return SystemError(errno, "read", name);
  if (about.st_size > most_bytes) return too_large();
  std::string bytes;
  bytes.reserve(about.st_size);
  std::string chunk(size_t{1} << 16, '\0');
  while (const ssize_t count = read(file, chunk.data(), chunk.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return SystemError(errno, "read", name);
    if (bytes.size() + count > most_bytes) return too_large();
    bytes.append(chunk, 0, count);
  }
  return bytes;
}

// Returns an errno, or 0. The signals that a failed write raises are held, and then dropped.
int WriteAll(int file, std::string_view bytes) {
  sigset_t held;
  sigset_t before;
  sigemptyset(&held);
  sigaddset(&held, SIGPIPE);
  sigaddset(&held, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &held, &before);
  int error = 0;
  while (!bytes.empty() && error == 0) {
    const ssize_t count = write(file, bytes.data(), bytes.size());
    if (count >= 0) bytes.remove_prefix(count);
    if (count < 0 && errno != EINTR) error = errno;
  }
  const timespec no_wait = {};
  if (error == EPIPE || error == EFBIG) sigtimedwait(&held, nullptr, &no_wait);
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return error;
}

int WriteAndClose(int file, std::string_view bytes) {
  const int error = WriteAll(file, bytes);
  return close(file) != 0 && error == 0 ? errno : error;
}

// Calls `create` on names beside `path` until one is free. Returns an errno, or 0.
int CreateNeighbour(const std::filesystem::path& path, std::filesystem::path& neighbour,
                    absl::FunctionRef<bool(const char*)> create) {
  for (int attempt = 0;; ++attempt) {
    const auto name = path.parent_path() / StrCat(".hilo-", getpid(), "-", attempt, ".tmp");
    if (create(name.c_str())) {
      neighbour = name;
      return 0;
    }
    if (errno != EEXIST) return errno;
  }
}

// Writes a neighbour and renames it, which is atomic. `old` describes the file that is replaced.
// Where the system allows, the neighbour has no name until it is whole, so that a process that is
// interrupted leaves nothing behind.
int Replace(const std::filesystem::path& path, std::string_view bytes, const struct stat* old) {
  if (old && access(path.c_str(), W_OK) != 0) return errno;
  std::filesystem::path neighbour;
  int file = access("/proc/self/fd", X_OK) != 0
                 ? -1
                 : open((path.parent_path() / ".").c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (file < 0) {
    const int error = CreateNeighbour(path, neighbour, [&](const char* name) {
      file = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
      return file >= 0;
    });
    if (error != 0) return error;
  }
  if (old) fchmod(file, old->st_mode & 0777);
  int error = WriteAll(file, bytes);
  if (error == 0 && neighbour.empty()) {
    const std::string unnamed = StrCat("/proc/self/fd/", file);
    error = CreateNeighbour(path, neighbour, [&](const char* name) {
      return linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  if (close(file) != 0 && error == 0) error = errno;
  if (error == 0 && rename(neighbour.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0 && !neighbour.empty()) unlink(neighbour.c_str());
  return error;
}

int WriteTo(const std::string& path, std::string_view bytes) {
  if (const std::optional<int> stream = StandardStreamOf(path)) {
    std::fflush(stdout);
    return WriteAll(*stream, bytes);
  }
  struct stat about = {};
  const bool exists = stat(path.c_str(), &about) == 0;
  if (!exists && errno != ENOENT) return errno;
  if (!exists || S_ISREG(about.st_mode)) {
    return Replace(FollowLinks(path), bytes, exists ? &about : nullptr);
  }
  const int file = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  return file < 0 ? errno : WriteAndClose(file, bytes);
}

// Returns an errno, or 0.
int FindObstacle(const std::string& path) {
  if (StandardStreamOf(path)) return 0;
  struct stat about = {};
  if (stat(path.c_str(), &about) == 0) {
    if (S_ISDIR(about.st_mode)) return EISDIR;
    if (access(path.c_str(), W_OK) != 0) return errno;
    if (!S_ISREG(about.st_mode)) return 0;
  } else if (errno != ENOENT) {
    return errno;
  }
  const std::filesystem::path target = FollowLinks(path);
  return access((target.parent_path() / ".").c_str(), W_OK) == 0 ? 0 : errno;
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path, int64_t most_bytes) try {
  if (path == "-") return ReadAll(STDIN_FILENO, "standard input", most_bytes);
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return SystemError(errno, "read", path);
  const absl::Cleanup closer = [file] { close(file); };
  return ReadAll(file, path, most_bytes);
} catch (const std::bad_alloc&) {
  return SystemError(ENOMEM, "read", path);
}

std::optional<int> StandardStreamOf(std::string_view output) {
  if (output == "-" || output == "/dev/stdout" || output == "/dev/fd/1") return STDOUT_FILENO;
  if (output == "/dev/stderr" || output == "/dev/fd/2") return STDERR_FILENO;
  return std::nullopt;
}

std::string FollowLinks(const std::string& path) {
  constexpr int kMostLinks = 40;  // As in Linux.
  std::filesystem::path end = path;
  for (int i = 0; i < kMostLinks; ++i) {
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(end, not_a_link);
    if (not_a_link) break;
    end = end.parent_path() / target;
  }
  return end;
}

absl::Status CheckWritable(const std::string& path) {
  const int error = FindObstacle(path);
  return error == 0 ? absl::OkStatus() : SystemError(error, "write", path);
}

absl::Status WriteDescriptor(int descriptor, std::string_view name, std::string_view bytes) {
  const int error = WriteAll(descriptor, bytes);
  return error == 0 ? absl::OkStatus() : SystemError(error, "write", name);
}

absl::Status WriteFile(const std::string& path, std::string_view bytes) {
  const int error = WriteTo(path, bytes);
  if (error == 0) return absl::OkStatus();
  return SystemError(error, "write", path == "-" ? "standard output" : path);
}

}  // namespace hilo
