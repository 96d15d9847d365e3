// The pass that honours CompileOptions::memory_limit.
#ifndef HILO_CODEGEN_MEMORY_LIMIT_H_
#define HILO_CODEGEN_MEMORY_LIMIT_H_

#include "absl/status/statusor.h"
#include "ir/module.h"
#include "runtime/compile_options.h"

namespace hilo {

// Rematerializes a scheduled module, and measures it as the runtime will: by its allocations, and
// the scratch that its kernels need with a thread on each core of this machine.
absl::StatusOr<bool> FitMemoryLimit(Module& module, const CompileOptions& options);

}  // namespace hilo

#endif  // HILO_CODEGEN_MEMORY_LIMIT_H_
