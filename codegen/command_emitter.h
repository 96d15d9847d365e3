// Turns a scheduled module of fusions and commands into what the runtime runs.
#ifndef HILO_CODEGEN_COMMAND_EMITTER_H_
#define HILO_CODEGEN_COMMAND_EMITTER_H_

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "codegen/fusion_code.h"
#include "ir/module.h"
#include "passes/memory/buffer_assignment.h"
#include "runtime/commands/program.h"
#include "runtime/compile_options.h"

namespace hilo {

using FusionCodeLookup = absl::FunctionRef<const FusionCode&(const Instruction& fusion)>;

// The assignment that EmitProgram uses, after it has passed the checker.
absl::StatusOr<BufferAssignment> AssignProgramBuffers(const Module& optimized,
                                                      const CompileOptions& options,
                                                      FusionCodeLookup code);

// Fills a program's options, allocations, results, peak and commands, and leaves its source, images
// and kernels to the caller. An instruction that is no command is refused by name.
absl::StatusOr<Program> EmitProgram(const Module& optimized, const CompileOptions& options,
                                    FusionCodeLookup code);

}  // namespace hilo

#endif  // HILO_CODEGEN_COMMAND_EMITTER_H_
