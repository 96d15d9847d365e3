// The element types of the matmuls that cuBLAS and rocBLAS both do. The passes prepare such dots,
// and the runtime calls the library on them.
#ifndef HILO_IR_GEMM_TYPES_H_
#define HILO_IR_GEMM_TYPES_H_

#include "ir/element_type.h"

namespace hilo {

// f16 and bf16 accumulate in f32.
constexpr bool IsGemmType(ElementType input, ElementType output) {
  using enum ElementType;
  if (input == kF16 || input == kBF16) return output == input || output == kF32;
  return output == input && (input == kF32 || input == kF64 || input == kC64 || input == kC128);
}

}  // namespace hilo

#endif  // HILO_IR_GEMM_TYPES_H_
