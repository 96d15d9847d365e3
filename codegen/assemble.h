// The last step of the compiler, which Compile and the stages share.
#ifndef HILO_CODEGEN_ASSEMBLE_H_
#define HILO_CODEGEN_ASSEMBLE_H_

#include "absl/status/statusor.h"
#include "codegen/kernel_set.h"
#include "runtime/commands/program.h"

namespace hilo {

// The program that runs `optimized`, which is `source` after the platform's passes.
absl::StatusOr<Program> Assemble(const Module& source, const Module& optimized,
                                 const CompileOptions& options, FinishShard finish);

// All of its kernels, in one shard.
absl::StatusOr<KernelImage> AssembleKernels(const Module& optimized, const CompileOptions& options,
                                            FinishShard finish);

// A FinishShard that gives machine code.
absl::StatusOr<KernelImage> MakeImage(KernelModule& module);

}  // namespace hilo

#endif  // HILO_CODEGEN_ASSEMBLE_H_
