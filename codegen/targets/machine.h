// The steps from LLVM IR to machine code that all targets share.
#ifndef HILO_CODEGEN_TARGETS_MACHINE_H_
#define HILO_CODEGEN_TARGETS_MACHINE_H_

#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Target/TargetMachine.h"

namespace hilo {

absl::StatusOr<const llvm::Target*> FindLlvmTarget(const std::string& triple);

struct MachineSpec {
  std::string triple;
  std::string processor;
  std::string features;
  llvm::CodeGenOptLevel level = llvm::CodeGenOptLevel::Default;
  bool contract = false;  // Whether a multiply and an add may become one operation.

  bool operator==(const MachineSpec&) const = default;
};

// A machine builds its instruction tables at its first use, which costs as much as a small kernel,
// and cannot be shared between threads. So the result belongs to the calling thread, for its life.
absl::StatusOr<llvm::TargetMachine*> MachineFor(const MachineSpec& spec);

// A context that collects the back end's errors. LLVM's own would end the process at the first.
class CompileContext {
 public:
  CompileContext();

  llvm::LLVMContext& llvm() { return context_; }
  absl::Status status() const;

 private:
  std::string errors_;
  llvm::LLVMContext context_;
};

// Gives `module` the machine's triple and data layout.
void SetMachine(llvm::Module& module, const llvm::TargetMachine& machine);

// `passes` is written as for `opt -passes=`. It may also name the loop pass "loop-reduce-inner",
// which is LLVM's strength reduction for the innermost loops alone.
absl::Status RunPasses(llvm::Module& module, llvm::TargetMachine& machine, std::string_view passes);

// Assembly or an object. This changes `module`, which belongs to `context`. `skipped_passes` are
// passes of LLVM's code generator, by the names that `llc -debug-pass=Arguments` prints.
absl::StatusOr<std::string> EmitMachineCode(CompileContext& context, llvm::Module& module,
                                            llvm::TargetMachine& machine,
                                            llvm::CodeGenFileType type,
                                            std::span<const std::string_view> skipped_passes = {});

std::string PrintLlvm(const llvm::Module& module);

}  // namespace hilo

#endif  // HILO_CODEGEN_TARGETS_MACHINE_H_
