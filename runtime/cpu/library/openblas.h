// Hilo's own instance of OpenBLAS, which runs each routine on the thread that calls it.
//
// The bits of OpenBLAS's results depend on its number of threads, and that number is one global
// variable: even openblas_set_num_threads_local sets it. SciPy or the host program may use the same
// file, from other threads and with a setting of their own. So Hilo loads a copy of the file, which
// has its own variables, and sets the number there.
#ifndef HILO_RUNTIME_CPU_LIBRARY_OPENBLAS_H_
#define HILO_RUNTIME_CPU_LIBRARY_OPENBLAS_H_

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/cpu/kernel_library.h"

namespace hilo {

// Fortran takes each argument by address. This is an address, or else a value to point at.
struct FortranArgument {
  enum Kind : uint8_t { kAddress, kInteger, kLetter };

  FortranArgument() = default;
  FortranArgument(const void* address) : address(address) {}
  FortranArgument(int64_t integer) : kind(kInteger), integer(static_cast<int32_t>(integer)) {}
  FortranArgument(char letter) : kind(kLetter), letter(letter) {}

  Kind kind = kAddress;
  char letter = 0;
  int32_t integer = 0;
  const void* address = nullptr;
};

// Safe to use from many threads. It stays loaded until the process ends.
class OpenBlas {
 public:
  // With room for the lengths of the letters, which Fortran takes after all else.
  static constexpr size_t kMostArguments = 20;

  // The first call loads SciPy's OpenBLAS, or without SciPy the system's.
  static absl::StatusOr<const OpenBlas*> Get();

  // `routine` is a name such as "spotrf".
  absl::StatusOr<void*> Find(std::string_view routine) const;
  void Call(void* routine, std::span<const FortranArgument> arguments) const;

 private:
  class OneOpenMpThread;

  absl::Status Load(const std::string& path, std::string_view prefix);

  std::unique_ptr<KernelLibrary> library_;
  std::string prefix_;  // Of its symbols.
  // Null unless it was built with OpenMP.
  int (*omp_get_max_threads_)() = nullptr;
  void (*omp_set_num_threads_)(int) = nullptr;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_LIBRARY_OPENBLAS_H_
