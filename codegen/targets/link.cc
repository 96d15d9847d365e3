#include "codegen/targets/link.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <future>
#include <mutex>
#include <system_error>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "ir/status.h"
#include "ir/system/temporary_file.h"
#include "lld/Common/Driver.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

LLD_HAS_DRIVER(elf)

namespace hilo {
namespace {

absl::Status CannotLink(std::string_view reason) {
  return FailedPrecondition("cannot link the kernels: ", reason);
}

absl::StatusOr<std::string> Drain(int pipe) {
  llvm::SmallString<0> bytes;
  if (llvm::Error error = llvm::sys::fs::readNativeFileToEOF(pipe, bytes)) {
    return CannotLink(llvm::toString(std::move(error)));
  }
  return std::string(bytes);
}

absl::Status Link(const std::string& input, const std::string& output, Imports imports) {
  std::vector<const char*> arguments = {"ld.lld", "-shared",      "--threads=1", "-Bsymbolic",
                                        "-o",     output.c_str(), input.c_str()};
  if (imports == Imports::kForbidden) arguments.push_back("--no-undefined");

  std::string messages;
  llvm::raw_string_ostream stream(messages);
  static std::mutex linker;  // lld has global state.
  const std::scoped_lock lock(linker);
  const lld::Result result = lld::lldMain(arguments, stream, stream, {{lld::Gnu, &lld::elf::link}});
  return result.retCode == 0 ? absl::OkStatus() : CannotLink(messages);
}

}  // namespace

// lld writes to a pipe, since for a regular file it wants a directory to write in.
absl::StatusOr<std::string> LinkSharedLibrary(std::string_view object, Imports imports) try {
  HILO_ASSIGN_OR_RETURN(const TemporaryFile input, TemporaryFile::Create("object", object));
  HILO_ASSIGN_OR_RETURN(const std::string path, input.Path());
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return CannotLink(std::generic_category().message(errno));
  const absl::Cleanup close_reader = [&] { close(ends[0]); };
  std::future<absl::StatusOr<std::string>> library;
  {
    const absl::Cleanup close_writer = [&] { close(ends[1]); };
    library = std::async(std::launch::async, [&] { return Drain(ends[0]); });
    HILO_RETURN_IF_ERROR(Link(path, StrCat("/proc/self/fd/", ends[1]), imports));
  }
  return library.get();
} catch (const std::system_error& error) {  // No thread could be started.
  return CannotLink(error.what());
}

}  // namespace hilo
