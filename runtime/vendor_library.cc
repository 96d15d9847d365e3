#include "runtime/vendor_library.h"

#include <dlfcn.h>

#include "ir/status.h"

namespace hilo {

absl::StatusOr<VendorLibrary> VendorLibrary::Open(const std::string& directory,
                                                  std::initializer_list<std::string_view> sonames,
                                                  bool global) {
  std::string reason;
  for (const std::string_view soname : sonames) {
    VendorLibrary library;
    library.name_ = directory.empty() ? std::string(soname) : StrCat(directory, "/", soname);
    library.handle_ = dlopen(library.name_.c_str(), RTLD_NOW | (global ? RTLD_GLOBAL : RTLD_LOCAL));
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
