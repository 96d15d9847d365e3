// A vendor's library, opened at run time, and its entry points. An entry point can only be called
// for a status, which the compiler does not let a caller drop.
#ifndef HILO_RUNTIME_LOADER_VENDOR_LIBRARY_H_
#define HILO_RUNTIME_LOADER_VENDOR_LIBRARY_H_

#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace hilo {

// The library stays loaded until the process ends: the vendors' own threads outlive any user.
class VendorLibrary {
 public:
  // What to give dlopen for each of `sonames`: its file in `directory` if there is one; otherwise
  // its files in NVIDIA's wheels, and then the bare name. A path stands for itself.
  static std::vector<std::string> Candidates(const std::string& directory,
                                             std::initializer_list<std::string_view> sonames);

  // Opens the first candidate that loads. If `global`, libraries that are opened later see its
  // symbols.
  static absl::StatusOr<VendorLibrary> Open(const std::string& directory,
                                            std::initializer_list<std::string_view> sonames,
                                            bool global = false);

  // Null if the library lacks it, which Complete() then reports.
  void* Find(const char* symbol);
  absl::Status Complete() const;
  // The error for a result other than 0.
  absl::Status Failure(const char* call, int result) const { return describe(call, result); }

  // Replaces dlsym, if set.
  std::function<void*(const char* symbol)> look_up;
  std::function<absl::Status(const char* call, int result)> describe;

 private:
  void* handle_ = nullptr;
  std::string name_;
  std::vector<std::string> missing_;
};

template <typename Pointer>
class EntryPoint;

template <typename Result, typename... Parameters>
class EntryPoint<Result (*)(Parameters...)> {
 public:
  EntryPoint(VendorLibrary& library, const char* symbol)
      : library_(library),
        symbol_(symbol),
        function_(reinterpret_cast<Result (*)(Parameters...)>(library.Find(symbol))) {}

  absl::Status operator()(Parameters... arguments) const {
    const int result = static_cast<int>(function_(arguments...));
    return result == 0 ? absl::OkStatus() : library_.Failure(symbol_, result);
  }

 private:
  const VendorLibrary& library_;
  const char* symbol_;
  Result (*function_)(Parameters...);
};

}  // namespace hilo

#endif  // HILO_RUNTIME_LOADER_VENDOR_LIBRARY_H_
