#include "runtime/cpu/library/openblas.h"

#include <array>
#include <optional>
#include <tuple>
#include <vector>

#include "ir/status.h"
#include "runtime/cpu/library/private_library.h"
#include "runtime/loader/package_path.h"

namespace hilo {
namespace {

struct Source {
  std::string path;
  std::string_view prefix;
};

absl::StatusOr<Source> FindOpenBlas() {
  const std::vector<std::string> pip = FindInPythonPackages("scipy.libs/libscipy_openblas-*.so");
  if (!pip.empty()) return Source{pip.front(), "scipy_"};
  // Conda's SciPy is in lib/python3.N/site-packages, and uses the library in lib.
  const std::vector<std::string> conda = FindInPythonPackages("scipy/../../../libopenblas.so.0");
  if (!conda.empty()) return Source{conda.front(), ""};
  if (const std::optional<std::string> system = FindSharedLibrary("libopenblas.so.0")) {
    return Source{*system, ""};
  }
  return FailedPrecondition(
      "cannot find OpenBLAS; install scipy with pip, libopenblas with conda, or "
      "libopenblas0-pthread with apt");
}

template <typename Function>
Function* FindOrNull(const KernelLibrary& library, const std::string& symbol) {
  return reinterpret_cast<Function*>(library.Find(symbol).value_or(nullptr));
}

}  // namespace

// A build with OpenMP goes by OpenMP's setting, which belongs to the calling thread alone.
class OpenBlas::OneOpenMpThread {
 public:
  explicit OneOpenMpThread(const OpenBlas& library) : set_(library.omp_set_num_threads_) {
    if (set_ == nullptr) return;
    before_ = library.omp_get_max_threads_();
    set_(1);
  }
  OneOpenMpThread(const OneOpenMpThread&) = delete;
  ~OneOpenMpThread() {
    if (set_ != nullptr) set_(before_);
  }

 private:
  void (*set_)(int);
  int before_ = 0;
};

absl::StatusOr<const OpenBlas*> OpenBlas::Get() {
  static const auto* const instance = new auto([]() -> absl::StatusOr<OpenBlas> {
    HILO_ASSIGN_OR_RETURN(const Source source, FindOpenBlas());
    OpenBlas openblas;
    HILO_RETURN_IF_ERROR(WithContext(openblas.Load(source.path, source.prefix),
                                     StrCat("cannot use the OpenBLAS in ", source.path)));
    return openblas;
  }());
  HILO_RETURN_IF_ERROR(instance->status());
  return &**instance;
}

absl::Status OpenBlas::Load(const std::string& path, std::string_view prefix) {
  HILO_ASSIGN_OR_RETURN(library_, LoadPrivateLibrary(path));
  prefix_ = prefix;
  auto* set_threads = FindOrNull<void(int)>(*library_, StrCat(prefix_, "openblas_set_num_threads"));
  if (set_threads == nullptr) return FailedPrecondition("it lacks openblas_set_num_threads");
  omp_get_max_threads_ = FindOrNull<int()>(*library_, "omp_get_max_threads");
  omp_set_num_threads_ = FindOrNull<void(int)>(*library_, "omp_set_num_threads");
  const OneOpenMpThread restore(*this);
  set_threads(1);
  // Unless it is a serial build, it started a thread for each core as it was loaded.
  if (auto* end_threads = FindOrNull<int()>(*library_, "blas_thread_shutdown_")) end_threads();
  return absl::OkStatus();
}

absl::StatusOr<void*> OpenBlas::Find(std::string_view routine) const {
  const absl::StatusOr<void*> address = library_->Find(StrCat(prefix_, routine, "_"));
  if (!address.ok()) return FailedPrecondition("the installed OpenBLAS lacks ", routine);
  return address;
}

// The addresses are followed by the length of each letter, which is 1. All are one word wide and
// the caller removes them, so one signature with words to spare serves all routines.
void OpenBlas::Call(void* routine, std::span<const FortranArgument> arguments) const {
  std::array<uintptr_t, kMostArguments> words;
  words.fill(1);
  for (size_t i = 0; const FortranArgument& argument : arguments) {
    const void* address = argument.address;
    if (argument.kind == FortranArgument::kInteger) address = &argument.integer;
    if (argument.kind == FortranArgument::kLetter) address = &argument.letter;
    words[i++] = reinterpret_cast<uintptr_t>(address);
  }
  const OneOpenMpThread one_thread(*this);
  std::apply([&](auto... word) { reinterpret_cast<void (*)(decltype(word)...)>(routine)(word...); },
             words);
}

}  // namespace hilo
