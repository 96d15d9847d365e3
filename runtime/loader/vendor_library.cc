#include "runtime/loader/vendor_library.h"

#include <dlfcn.h>

#include "ir/status.h"
#include "runtime/loader/package_path.h"

namespace hilo {

std::vector<std::string> VendorLibrary::Candidates(
    const std::string& directory, std::initializer_list<std::string_view> sonames) {
  std::vector<std::string> files;
  for (const std::string_view soname : sonames) {
    const bool is_path = soname.find('/') != std::string_view::npos;
    if (is_path || !directory.empty()) {
      files.push_back(is_path ? std::string(soname) : StrCat(directory, "/", soname));
      continue;
    }
    for (std::string& file : FindInPythonPackages(StrCat("nvidia/*/lib/", soname))) {
      files.push_back(std::move(file));
    }
    files.emplace_back(soname);
  }
  return files;
}

absl::StatusOr<VendorLibrary> VendorLibrary::Open(const std::string& directory,
                                                  std::initializer_list<std::string_view> sonames,
                                                  bool global) {
  std::string reason;
  for (const std::string& file : Candidates(directory, sonames)) {
    VendorLibrary library;
    library.name_ = file;
    library.handle_ = dlopen(file.c_str(), RTLD_NOW | (global ? RTLD_GLOBAL : RTLD_LOCAL));
    if (library.handle_ != nullptr) return library;
    if (const char* text = dlerror(); reason.empty() && text != nullptr) reason = text;
  }
  return FailedPrecondition("cannot load ", StrJoin(sonames, " or "), " (", reason, ")");
}

void* VendorLibrary::Find(const char* symbol) {
  void* address = look_up ? look_up(symbol) : dlsym(handle_, symbol);
  if (address == nullptr) missing_.emplace_back(symbol);
  return address;
}

absl::Status VendorLibrary::Complete() const {
  if (missing_.empty()) return absl::OkStatus();
  return FailedPrecondition(name_, " is too old: it lacks ", StrJoin(missing_, ", "));
}

}  // namespace hilo
