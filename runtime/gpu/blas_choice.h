// Which BLAS library a device uses.
//
// A library that loads may still not work: cuBLAS 13 cannot start on a driver for CUDA 12, and
// neither vendor's has every type on every GPU. So each must first multiply two small matrices.
// Unless the first that loads passes, a note on stderr says what is used in its place, and why.
#ifndef HILO_RUNTIME_GPU_BLAS_CHOICE_H_
#define HILO_RUNTIME_GPU_BLAS_CHOICE_H_

#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "runtime/gpu/allocator.h"
#include "runtime/gpu/blas.h"
#include "runtime/gpu/context.h"

namespace hilo::gpu {

class BlasChoice {
 public:
  BlasChoice(const Context& context, CachingAllocator& allocator)
      : context_(context), allocator_(allocator) {}

  // The device's one library, if it multiplies these types, and otherwise null. It fails only for
  // what is no fault of a library's: a lack of memory, or a lost device.
  absl::StatusOr<Blas*> For(ElementType input, ElementType output);

  // Empty while there is no library.
  std::string name() {
    const std::scoped_lock lock(mutex_);
    return name_;
  }

 private:
  absl::StatusOr<Blas*> Choose();
  absl::Status Try(Blas& blas, ElementType input, ElementType output);
  void Announce(std::string_view choice, std::string_view reasons) const;

  const Context& context_;
  CachingAllocator& allocator_;
  std::mutex mutex_;
  std::optional<Blas*> chosen_;
  std::string name_;
  std::map<std::pair<ElementType, ElementType>, bool> works_;  // By input and output.
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_BLAS_CHOICE_H_
