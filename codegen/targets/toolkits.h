// Finds the parts of CUDA and ROCm that compiling needs, on the machine that compiles. An error
// says what is missing, where it was sought, and how to point to it.
#ifndef HILO_CODEGEN_TARGETS_TOOLKITS_H_
#define HILO_CODEGEN_TARGETS_TOOLKITS_H_

#include <string>

#include "absl/status/statusor.h"

namespace hilo {

struct Toolkit {
  std::string math_library;  // The path of its bitcode.
  std::string assembler;     // Empty where LLVM makes the machine code itself.
};

// In $CUDA_HOME or $CUDA_PATH if one is set, and then in NVIDIA's wheels. If neither is set, also
// the toolkit of the ptxas on the PATH, one in a usual place, or the one that Hilo was built with.
absl::StatusOr<Toolkit> FindCudaToolkit();

// Its ocml.bc is in $HIP_DEVICE_LIB_PATH if that is set, or else it is the wheel's own, the one
// under $ROCM_PATH, one in a usual place, or the one that Hilo was built with.
absl::StatusOr<Toolkit> FindRocmToolkit();

}  // namespace hilo

#endif  // HILO_CODEGEN_TARGETS_TOOLKITS_H_
