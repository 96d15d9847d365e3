// Keeps kernels out of the known miscompiles of LLVM 22's back ends for GPUs, and of ptxas.
//
// Each of those is a wrong rewrite of a few neighbouring instructions. A guard breaks up the
// pattern, mostly by passing one value through an empty inline asm, which the back end cannot see
// through. No guard changes what the IR means.
//
// A simulator runs the back end's input, so it shows none of these faults. The tests in
// tests/lit/gpu/miscompiles read the assembly.
#ifndef HILO_CODEGEN_TARGETS_MISCOMPILE_GUARDS_H_
#define HILO_CODEGEN_TARGETS_MISCOMPILE_GUARDS_H_

#include "codegen/target.h"
#include "llvm/IR/Module.h"

namespace hilo {

// The last step before the back end. Arithmetic on vectors has been split into lanes by then.
void GuardAgainstMiscompiles(llvm::Module& module, const Target& target);

}  // namespace hilo

#endif  // HILO_CODEGEN_TARGETS_MISCOMPILE_GUARDS_H_
