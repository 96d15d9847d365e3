// The few calls that Hilo makes to cuBLAS or rocBLAS, in those libraries' own column-major terms.
#ifndef HILO_RUNTIME_GPU_BLAS_H_
#define HILO_RUNTIME_GPU_BLAS_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "ir/element_type.h"
#include "ir/gemm_types.h"
#include "runtime/gpu/driver.h"

namespace hilo::gpu {

// Belongs to the device that was current when it was made, and starts on the null stream.
enum class BlasHandle : uintptr_t {};

// C = op(A) op(B) for each batch, where op(A) is m by k and op(B) is k by n.
struct Gemm {
  struct Matrix {
    std::byte* data = nullptr;
    int32_t leading = 0;  // The elements from one stored column to the next.
    int64_t batch_stride = 0;
    bool transposed = false;  // Never of C.
  };

  int32_t m = 0;
  int32_t n = 0;
  int32_t k = 0;
  int32_t batch = 1;
  Matrix a;
  Matrix b;
  Matrix c;
  ElementType input = ElementType::kF32;
  ElementType output = ElementType::kF32;
  bool allow_tf32 = false;
};

class Blas {
 public:
  virtual ~Blas() = default;

  // Fails if the library has no kernels for `arch` and would end the process for that. It comes
  // before any other call.
  virtual absl::Status CheckArchitecture(std::string_view arch) { return absl::OkStatus(); }
  // The handle gives the same bits on every run.
  virtual absl::StatusOr<BlasHandle> CreateHandle() = 0;
  virtual absl::Status DestroyHandle(BlasHandle handle) = 0;
  virtual absl::Status SetStream(BlasHandle handle, Stream stream) = 0;  // Resets the workspace.
  virtual absl::Status SetWorkspace(BlasHandle handle, std::byte* data, int64_t bytes) = 0;
  virtual absl::Status EnqueueGemm(BlasHandle handle, const Gemm& gemm) = 0;
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_BLAS_H_
