// What differs between the back ends for NVIDIA's and AMD's GPUs, as a table. gpu.cc drives both.
#ifndef HILO_CODEGEN_TARGETS_GPU_BACKEND_H_
#define HILO_CODEGEN_TARGETS_GPU_BACKEND_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "codegen/target.h"
#include "codegen/targets/toolkits.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/CodeGen.h"
#include "runtime/commands/program.h"

namespace hilo {

struct GpuArchitecture {
  std::string_view name;
  int warp_size = 0;
  int multiprocessors = 0;  // Of the largest common device. It only steers how work is split.
  int shared_kib = 64;      // The most that one block may have.
};

struct GpuBackend {
  std::span<const GpuArchitecture> architectures;
  std::string_view default_architecture;

  // Fills in the fields of a target that follow from its vendor, `arch` and `warp_size`.
  void (*describe)(Target& target);
  absl::StatusOr<Toolkit> (*find_toolkit)();  // It fails if any part is missing.
  // Sets the module's flags and the math library's options, once that is linked in.
  void (*configure)(llvm::Module& module, const Target& target);
  void (*mark_kernel)(llvm::Function& kernel, int threads_per_block);
  // The features that the module needs beyond those of its target. The function may be null.
  std::string_view (*further_features)(const llvm::Module& module, const Target& target);
  // Around those that both vendors run. The first end with a comma.
  std::string_view first_passes;
  std::string_view last_passes;

  // What LLVM makes, and the way from there to what the driver loads.
  llvm::CodeGenFileType file_type;
  absl::StatusOr<KernelImage> (*make_image)(std::string code, const Target& target);
};

const GpuBackend& NvptxBackend();
const GpuBackend& AmdgpuBackend();
const GpuBackend& BackendOf(Platform platform);  // Of a GPU or a simulator.

// The attribute by which KernelModule marks a kernel.
inline constexpr std::string_view kThreadsPerBlockAttribute = "hilo-threads-per-block";

}  // namespace hilo

#endif  // HILO_CODEGEN_TARGETS_GPU_BACKEND_H_
