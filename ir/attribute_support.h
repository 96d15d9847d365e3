// The attributes that change what an instruction means, and that no kernel reads. The readers
// accept them all, so that any module can be printed; whoever computes a value asks here first.
#ifndef HILO_IR_ATTRIBUTE_SUPPORT_H_
#define HILO_IR_ATTRIBUTE_SUPPORT_H_

#include "absl/status/status.h"
#include "ir/instruction.h"

namespace hilo {

// Refuses by name what Hilo cannot honour: a `result_accuracy` beyond its math functions, sparsity,
// a gradient's `convolution_kind`, an unknown `operand_precision`, and a permute in place.
absl::Status CheckAttributesSupported(const Instruction& instruction);

// Whether the instruction meets its `result_accuracy` only if it is computed in f64 or c128, and
// then rounded.
bool NeedsWiderArithmetic(const Instruction& instruction);

}  // namespace hilo

#endif  // HILO_IR_ATTRIBUTE_SUPPORT_H_
