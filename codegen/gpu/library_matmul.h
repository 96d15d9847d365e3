// The call of cuBLAS or rocBLAS that can stand in for the kernel of a dot.
#ifndef HILO_CODEGEN_GPU_LIBRARY_MATMUL_H_
#define HILO_CODEGEN_GPU_LIBRARY_MATMUL_H_

#include <optional>

#include "codegen/fusion_code.h"
#include "codegen/target.h"
#include "ir/instruction.h"

namespace hilo {

// Whether the fusion whose only result is `result` is a large dot and nothing else, of arrays that
// a library can read in place.
std::optional<FusionCode::LibraryMatmul> MatchLibraryMatmul(const Instruction& result,
                                                            const Target& target);

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_LIBRARY_MATMUL_H_
