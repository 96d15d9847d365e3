// The conversions to and from f16 for an x86 processor that lacks an instruction for them.
//
// LLVM then calls the compiler's runtime, by names such as __extendhfsf2. A process need not export
// those: Python does not, nor does a program that has libgcc linked in. So kernels bring their own.
#ifndef HILO_CODEGEN_TARGETS_HALF_CONVERSIONS_H_
#define HILO_CODEGEN_TARGETS_HALF_CONVERSIONS_H_

namespace llvm {
class Module;
class TargetMachine;
}  // namespace llvm

namespace hilo {

// Defines in `module` those that its code for `machine` may call. Nothing refers to them before
// instruction selection, so this comes after all passes.
void DefineHalfConversions(llvm::Module& module, const llvm::TargetMachine& machine);

}  // namespace hilo

#endif  // HILO_CODEGEN_TARGETS_HALF_CONVERSIONS_H_
