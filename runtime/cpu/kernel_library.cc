#include "runtime/cpu/kernel_library.h"

#include <dlfcn.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

#include "ir/status.h"
#include "ir/system/temporary_file.h"

namespace hilo {
namespace {

absl::Status CannotLoad(std::string_view reason) {
  return FailedPrecondition("cannot load the compiled kernels: ", reason);
}

// The loader knows a library by its path, and would hand out an earlier one whose descriptor had
// the same number. Keeping descriptors open would limit a process to about a thousand executables.
// So the path also spells the file's inode in binary, in steps that lead nowhere.
std::string UniquePath(int file, ino_t inode) {
  std::string path = "/proc/self/fd/";
  for (; inode != 0; inode /= 2) path += inode % 2 == 0 ? "/" : "./";
  return StrCat(path, file);
}

}  // namespace

absl::StatusOr<std::unique_ptr<KernelLibrary>> KernelLibrary::Load(std::string_view bytes) {
  std::unique_ptr<KernelLibrary> library(new KernelLibrary);
  HILO_ASSIGN_OR_RETURN(const TemporaryFile temporary, TemporaryFile::Create("kernels", bytes));
  const int file = temporary.descriptor();
  struct stat identity = {};
  if (fstat(file, &identity) != 0) return CannotLoad(std::generic_category().message(errno));
  library->handle_ = dlopen(UniquePath(file, identity.st_ino).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library->handle_ == nullptr) return CannotLoad(dlerror());
  return library;
}

KernelLibrary::~KernelLibrary() {
  if (handle_ != nullptr) dlclose(handle_);
}

absl::StatusOr<void*> KernelLibrary::Find(const std::string& symbol) const {
  void* address = dlsym(handle_, symbol.c_str());
  if (address == nullptr) return CannotLoad(StrCat("there is no kernel ", symbol));
  return address;
}

}  // namespace hilo
