// What an emitter makes of one fusion.
#ifndef HILO_CODEGEN_FUSION_CODE_H_
#define HILO_CODEGEN_FUSION_CODE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "runtime/commands/command.h"

namespace hilo {

// Launches that run in order, or none if the results are empty. Each gets the same buffers: the
// fusion's operands, then its results, then the scratch buffer if `scratch_bytes` is not 0.
struct FusionCode {
  std::vector<Launch> launches;
  int64_t scratch_bytes = 0;

  // Set if the fusion is a matmul that a vendor's library can do instead. The slices are not
  // filled.
  struct LibraryMatmul {
    MatmulCommand command;
    int64_t lhs_operand = 0;
    int64_t rhs_operand = 0;
  };
  std::optional<LibraryMatmul> library_matmul;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_FUSION_CODE_H_
