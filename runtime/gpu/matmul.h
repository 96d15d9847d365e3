// A MatmulCommand in the terms of cuBLAS and rocBLAS.
#ifndef HILO_RUNTIME_GPU_MATMUL_H_
#define HILO_RUNTIME_GPU_MATMUL_H_

#include <cstddef>
#include <optional>

#include "runtime/commands/command.h"
#include "runtime/gpu/blas.h"

namespace hilo::gpu {

// A row-major matrix is its own transpose in column-major terms, so out = lhs rhs is asked for as
// out' = rhs' lhs', with no copy. Gives nothing where the libraries' types, 32-bit sizes or leading
// dimensions cannot express the product, and where it is empty.
std::optional<Gemm> ToGemm(const MatmulCommand& matmul, std::byte* lhs = nullptr,
                           std::byte* rhs = nullptr, std::byte* out = nullptr);

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_MATMUL_H_
