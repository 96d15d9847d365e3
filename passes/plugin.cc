#include "passes/plugin.h"

#include <dlfcn.h>

#include <string_view>

#include "ir/status.h"

namespace hilo {

absl::Status LoadPassPlugin(const std::string& path, PassRegistry& registry) {
  // dlopen would look for a bare name among the system's libraries. Binding is lazy at first, so
  // that a plugin from another release gets as far as saying so.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (!library) return InvalidArgument("cannot load the plugin ", dlerror());
  const auto version = reinterpret_cast<const char* (*)()>(dlsym(library, "HiloPluginVersion"));
  if (!version) return InvalidArgument(path, " is not a pass plugin: it has no HILO_PASS_PLUGIN");
  if (version() != std::string_view(HILO_VERSION)) {
    return InvalidArgument(path, " was built for Hilo ", version(), ", and this is ", HILO_VERSION);
  }
  dlclose(library);
  library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) return InvalidArgument("cannot load the plugin ", dlerror());
  const auto register_passes =
      reinterpret_cast<void (*)(PassRegistry*, absl::Status*)>(dlsym(library, "HiloPluginMain"));
  absl::Status status;
  register_passes(&registry, &status);
  return WithContext(status, path);
}

}  // namespace hilo
