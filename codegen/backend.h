// From kernels in MLIR to machine code, for each kind of target.
#ifndef HILO_CODEGEN_BACKEND_H_
#define HILO_CODEGEN_BACKEND_H_

#include <string>

#include "absl/status/statusor.h"
#include "codegen/kernel/kernel_module.h"
#include "codegen/target.h"
#include "runtime/commands/program.h"

namespace hilo {

// Where to stop.
enum class CodeForm : uint8_t {
  kLlvm,      // The optimized IR, as text.
  kAssembly,  // Host assembly, PTX or AMDGCN.
  kImage,
};

// The text forms come back in KernelImage::binary. Several threads may compile at once.
absl::StatusOr<KernelImage> CompileForHost(KernelModule& module, CodeForm form);
absl::StatusOr<KernelImage> CompileForGpu(KernelModule& module, CodeForm form);

// These refuse an unknown architecture, or say which part of a toolkit is missing.
absl::StatusOr<Target> DescribeHost(const CompileOptions& options);
absl::StatusOr<Target> DescribeGpu(const CompileOptions& options);

}  // namespace hilo

#endif  // HILO_CODEGEN_BACKEND_H_
