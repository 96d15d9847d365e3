// The back end for CPUs.
#include "llvm/TargetParser/Host.h"

#include <unistd.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "codegen/backend.h"
#include "codegen/targets/half_conversions.h"
#include "codegen/targets/link.h"
#include "codegen/targets/machine.h"
#include "ir/status.h"
#include "llvm/MC/MCSubtargetInfo.h"

namespace hilo {
namespace {

// Code is compiled for a family's baseline and those of these extensions that the processor has,
// and is only tuned for the processor. So Target::features is all that the code needs to run.
constexpr const char* kX86Extensions[] = {
    "sse3",     "ssse3",    "sse4.1",     "sse4.2",     "popcnt",  "avx",       "avx2",
    "fma",      "f16c",     "bmi",        "bmi2",       "avx512f", "avx512vl",  "avx512bw",
    "avx512dq", "avx512cd", "avx512vbmi", "avx512vnni", "avxvnni", "avx512bf16"};
constexpr const char* kArmExtensions[] = {"neon"};

struct Family {
  const char* triple;
  const char* baseline;
  std::span<const char* const> extensions;
  llvm::Triple::ArchType architecture;
};

constexpr Family kFamilies[] = {
    {"x86_64-unknown-linux-gnu", "x86-64", kX86Extensions, llvm::Triple::x86_64},
    {"aarch64-unknown-linux-gnu", "generic", kArmExtensions, llvm::Triple::aarch64},
};

// KernelBuilder has shared and hoisted, and emitters have vectorized and unrolled. What is left is
// to promote small stack arrays, fold constants and branches, and drop unused values.
constexpr std::string_view kPasses = "function(sroa,early-cse,simplifycfg,dce)";
// These take the place of the code generator's own strength reduction, which visits every loop.
// Together with the list below, that cut the compile time of training steps by a tenth, and moved
// no run time.
constexpr std::string_view kLoopPasses = "function(loop(canon-freeze,loop-reduce-inner))";
// A processor that runs out of order gains nothing from a second scheduling.
constexpr std::string_view kSkippedCodePasses[] = {"canon-freeze", "loop-reduce", "post-RA-sched"};

const Family* FindFamily(const std::string& triple) {
  for (const Family& family : kFamilies) {
    if (family.architecture == llvm::Triple(triple).getArch()) return &family;
  }
  return nullptr;
}

Target Describe(const Family& family, std::string processor,
                absl::FunctionRef<bool(const char*)> has) {
  Target target;
  target.arch = std::move(processor);
  target.triple = family.triple;
  for (const char* extension : family.extensions) {
    if (has(extension)) StrAppend(target.features, target.features.empty() ? "+" : ",+", extension);
  }
  if (family.architecture == llvm::Triple::aarch64) {
    target.vector_registers = 32;
    return target;
  }
  target.has_fma = has("fma");
  target.s16_dot_intrinsic = "llvm.x86.sse2.pmadd.wd";
  if (has("avx2")) {
    target.vector_bytes = 32;
    target.s16_dot_intrinsic = "llvm.x86.avx2.pmadd.wd";
    if (has("avxvnni")) target.byte_dot_intrinsic = "llvm.x86.avx512.vpdpbusd.256";
  }
  if (has("avx512vl") && has("avx512bw") && has("avx512dq")) {
    target.vector_bytes = 64;
    target.has_fast_gathers = !target.arch.starts_with("znver");
    target.vector_registers = 32;
    target.has_lane_masks = true;
    target.has_ldexp = true;
    target.s16_dot_intrinsic = "llvm.x86.avx512.pmaddw.d.512";
    target.byte_dot_intrinsic = has("avx512vnni") ? "llvm.x86.avx512.vpdpbusd.512" : "";
    // A Zen 5 was measured to issue this as often as an FMA, which doubles the speed. Intel's
    // processors were not measured, so they keep the FMA.
    if (has("avx512bf16") && target.arch.starts_with("znver"))
      target.bf16_dot_intrinsic = "llvm.x86.avx512bf16.dpbf16ps.512";
  }
  return target;
}

absl::StatusOr<Target> DescribeThisProcessor() {
  const std::string triple = llvm::sys::getProcessTriple();
  const Family* family = FindFamily(triple);
  if (family == nullptr) return Unimplemented("Hilo compiles for x86-64 and AArch64, not ", triple);
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  Target target = Describe(*family, llvm::sys::getHostCPUName().str(),
                           [&](const char* extension) { return features.lookup(extension); });
  // Where the system does not know a size, the target's default stands.
  if (const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_SIZE); bytes > 0) target.l1_bytes = bytes;
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) target.l2_bytes = bytes;
  return target;
}

absl::StatusOr<Target> DescribeNamedProcessor(const std::string& name) {
  for (const Family& family : kFamilies) {
    HILO_ASSIGN_OR_RETURN(const llvm::Target* llvm_target, FindLlvmTarget(family.triple));
    const auto subtarget = [&](const std::string& processor) {
      return std::unique_ptr<llvm::MCSubtargetInfo>(
          llvm_target->createMCSubtargetInfo(llvm::Triple(family.triple), processor, ""));
    };
    if (!subtarget(family.baseline)->isCPUStringValid(name)) continue;
    const auto processor = subtarget(name);
    return Describe(family, name, [&](const char* extension) {
      return processor->checkFeatures(StrCat("+", extension));
    });
  }
  return InvalidArgument("unknown processor '", name, "': give one as LLVM names it, such as ",
                         "x86-64-v3, znver4 or neoverse-v2, or none for this machine's");
}

void MarkFunctions(llvm::Module& module, const Target& target) {
  // Without these, LLVM splits 512-bit vectors in two on processors that it thinks prefer that.
  const std::string vector_bits = StrCat(8 * target.vector_bytes);
  for (llvm::Function& function : module) {
    if (function.isDeclaration()) continue;
    function.addFnAttr(llvm::Attribute::NoUnwind);
    function.addFnAttr("tune-cpu", target.arch);
    function.addFnAttr("prefer-vector-width", vector_bits);
    function.addFnAttr("min-legal-vector-width", vector_bits);
  }
}

}  // namespace

absl::StatusOr<Target> DescribeHost(const CompileOptions& options) {
  // Asking is slow in a virtual machine, where each cpuid instruction traps.
  static const absl::StatusOr<Target> kThisProcessor = DescribeThisProcessor();
  HILO_RETURN_IF_ERROR(kThisProcessor.status());
  Target target = *kThisProcessor;
  if (!options.arch.empty() && options.arch != "native" && options.arch != target.arch) {
    HILO_ASSIGN_OR_RETURN(target, DescribeNamedProcessor(options.arch));
  }
  target.fast_math = options.fast_math;
  return target;
}

absl::StatusOr<KernelImage> CompileForHost(KernelModule& module, CodeForm form) {
  const Target& target = module.target();
  const Family* family = FindFamily(target.triple);
  HILO_CHECK(family != nullptr, target.triple);
  HILO_ASSIGN_OR_RETURN(llvm::TargetMachine* const machine,
                        MachineFor({.triple = target.triple,
                                    .processor = family->baseline,
                                    .features = target.features,
                                    .contract = target.fast_math}));
  CompileContext context;
  HILO_ASSIGN_OR_RETURN(const std::unique_ptr<llvm::Module> code, module.ToLlvm(context.llvm()));
  SetMachine(*code, *machine);
  MarkFunctions(*code, target);
  HILO_RETURN_IF_ERROR(RunPasses(*code, *machine, kPasses));
  DefineHalfConversions(*code, *machine);

  KernelImage image;
  if (form == CodeForm::kLlvm) {
    image.binary = PrintLlvm(*code);
    return image;
  }
  HILO_RETURN_IF_ERROR(RunPasses(*code, *machine, kLoopPasses));
  const bool is_text = form == CodeForm::kAssembly;
  const auto file =
      is_text ? llvm::CodeGenFileType::AssemblyFile : llvm::CodeGenFileType::ObjectFile;
  HILO_ASSIGN_OR_RETURN(image.binary,
                        EmitMachineCode(context, *code, *machine, file, kSkippedCodePasses));
  if (!is_text) {
    HILO_ASSIGN_OR_RETURN(image.binary, LinkSharedLibrary(image.binary, Imports::kAllowed));
  }
  return image;
}

}  // namespace hilo
