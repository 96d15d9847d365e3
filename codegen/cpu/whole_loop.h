// Runs a loop over small arrays as one kernel, so that a trip costs no calls and its values stay in
// registers. The fusions in it are emitted as they would be on their own, one after another.
#ifndef HILO_CODEGEN_CPU_WHOLE_LOOP_H_
#define HILO_CODEGEN_CPU_WHOLE_LOOP_H_

#include "codegen/kernel_set.h"
#include "runtime/commands/program.h"

namespace hilo {

// Replaces each outermost loop of `program` that holds only small kernels, copies, loops and
// branches. The new kernels go into `set`. They end early if the run is cancelled.
void MakeSmallLoopsKernels(Program& program, KernelSet& set);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_WHOLE_LOOP_H_
