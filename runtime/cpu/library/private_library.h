// Loads an instance of a shared library that nothing else in the process sees, and whose global
// variables are its own.
//
// The loader gives one instance of a file to all who open it, so this loads a copy. dlmopen would
// need no copy, but it brings a second C library, with a second set of thread keys and fork
// handlers. The original is never opened: if the program is linked with another build of the same
// library, the original's constructor would work on that build's variables.
#ifndef HILO_RUNTIME_CPU_LIBRARY_PRIVATE_LIBRARY_H_
#define HILO_RUNTIME_CPU_LIBRARY_PRIVATE_LIBRARY_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/cpu/kernel_library.h"

namespace hilo {

// Looks in LD_LIBRARY_PATH, Hilo's own RUNPATH and the system's directories.
std::optional<std::string> FindSharedLibrary(std::string_view name);

// The libraries that it needs are shared as usual. Those beside `path` come first.
absl::StatusOr<std::unique_ptr<KernelLibrary>> LoadPrivateLibrary(const std::string& path);

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_LIBRARY_PRIVATE_LIBRARY_H_
