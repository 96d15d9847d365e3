// The back end for AMD's GPUs: LLVM writes an object, and lld makes a code object of it.
#include <limits>

#include "codegen/targets/gpu_backend.h"
#include "codegen/targets/link.h"
#include "codegen/targets/toolkits.h"
#include "ir/status.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/TargetParser/TargetParser.h"

namespace hilo {
namespace {

constexpr GpuArchitecture kArchitectures[] = {
    {"gfx908", 64, 120}, {"gfx90a", 64, 110}, {"gfx942", 64, 304}, {"gfx950", 64, 256},
    {"gfx1030", 32, 80}, {"gfx1100", 32, 96}, {"gfx1101", 32, 60}, {"gfx1102", 32, 32},
    {"gfx1151", 32, 40}, {"gfx1200", 32, 32}, {"gfx1201", 32, 64},
};

// LLVM's default, 6, would need ROCm 6.3.
constexpr uint32_t kCodeObjectVersion = 500;

void Describe(Target& target) {
  target.triple = "amdgcn-amd-amdhsa";
  // LLVM 22 takes sums of products of bytes for dot products that they are not (llvm-project
  // 198412). Without dot7-insts it looks for none. miscompile_guards.cc has the other such faults.
  target.features = StrCat("+wavefrontsize", target.warp_size, ",-dot7-insts");
  target.math_prefix = "__ocml_";
  target.math_suffix_f32 = "_f32";
  target.math_suffix_f64 = "_f64";
  target.private_address_space = 5;
  target.device_scope = "agent";
  target.shared_memory_bytes = 64 << 10;
  target.max_threads = std::numeric_limits<uint32_t>::max();
}

// ROCm ships a small file for each value of each option, but not for every architecture.
void DefineLibraryOptions(llvm::Module& module, const Target& target) {
  const llvm::AMDGPU::IsaVersion isa = llvm::AMDGPU::getIsaVersion(target.arch);
  const std::pair<const char*, uint32_t> options[] = {
      {"__oclc_unsafe_math_opt", 0},
      {"__oclc_daz_opt", 0},
      {"__oclc_finite_only_opt", 0},
      {"__oclc_correctly_rounded_sqrt32", 1},
      {"__oclc_wavefrontsize64", target.warp_size == 64},
      {"__oclc_ABI_version", kCodeObjectVersion},
      {"__oclc_ISA_version", 1000 * isa.Major + 100 * isa.Minor + isa.Stepping},
  };
  for (const auto& [name, value] : options) {
    llvm::GlobalVariable* option = module.getGlobalVariable(name);
    if (option == nullptr) continue;
    option->setInitializer(llvm::ConstantInt::get(option->getValueType(), value));
    option->setConstant(true);
    option->setLinkage(llvm::GlobalValue::InternalLinkage);
  }
}

void Configure(llvm::Module& module, const Target& target) {
  module.setModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", kCodeObjectVersion);
  DefineLibraryOptions(module, target);
}

void MarkKernel(llvm::Function& kernel, int threads_per_block) {
  kernel.setCallingConv(llvm::CallingConv::AMDGPU_KERNEL);
  kernel.addFnAttr("amdgpu-flat-work-group-size", StrCat("1,", threads_per_block));
  kernel.addFnAttr("uniform-work-group-size", "true");
  // Buffers lie in the device's own memory. Without that promise an atomic becomes a loop.
  llvm::MDNode* const empty = llvm::MDNode::get(kernel.getContext(), {});
  for (llvm::Instruction& instruction : llvm::instructions(kernel)) {
    if (llvm::isa<llvm::AtomicRMWInst>(instruction)) {
      instruction.setMetadata("amdgpu.no.fine.grained.memory", empty);
      instruction.setMetadata("amdgpu.no.remote.memory", empty);
    }
  }
}

absl::StatusOr<KernelImage> Link(std::string object, const Target& target) {
  KernelImage image;
  HILO_ASSIGN_OR_RETURN(image.binary, LinkSharedLibrary(object, Imports::kForbidden));
  return image;
}

constexpr GpuBackend kBackend = {
    .architectures = kArchitectures,
    .default_architecture = "gfx942",
    .describe = Describe,
    .find_toolkit = FindRocmToolkit,
    .configure = Configure,
    .mark_kernel = MarkKernel,
    // Finds which hidden arguments a kernel can do without.
    .last_passes = "amdgpu-attributor",
    .file_type = llvm::CodeGenFileType::ObjectFile,
    .make_image = Link,
};

}  // namespace

const GpuBackend& AmdgpuBackend() { return kBackend; }

}  // namespace hilo
