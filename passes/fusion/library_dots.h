// Which dots cuBLAS or rocBLAS can do, and how to make more of them so.
#ifndef HILO_PASSES_FUSION_LIBRARY_DOTS_H_
#define HILO_PASSES_FUSION_LIBRARY_DOTS_H_

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Whether `dot` is one that the libraries can do, with at least `least_work` multiply-adds.
bool SuitsLibrary(const Instruction& dot, int64_t least_work);

// An operand of a dot as a batch of matrices that lie in `source`. The strides count elements.
struct StridedOperand {
  const Instruction* source = nullptr;
  int64_t batch_stride = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
};

// The array behind the reshapes and transposes of an operand, if a library can read it in place.
std::optional<StridedOperand> MatchStrides(const Instruction& dot, int64_t operand);

// Fusion would fold a slice, broadcast or convert into a dot, which then needs a generated kernel.
// Where a dot is so large that this is the greater loss, this pass puts opt-barriers around it, to
// be removed after fusion. An operand that strides can describe stays where it is, transposed or
// not. Any other is first written in an order that they can describe.
absl::StatusOr<bool> IsolateLibraryDots(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_LIBRARY_DOTS_H_
