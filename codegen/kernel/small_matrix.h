// The solves and factorizations of ir/small_matrices.h, for a block of items (item_block.h). Each
// lane runs the textbook algorithm on its own matrix, so a result has the same bits in any batch.
#ifndef HILO_CODEGEN_KERNEL_SMALL_MATRIX_H_
#define HILO_CODEGEN_KERNEL_SMALL_MATRIX_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "codegen/kernel/item_block.h"

namespace hilo {

// The items of the hero. They are its matrices, except that a triangular solve has one item for
// each right-hand side if those fill the `lanes` of a block at least as well.
ItemBatch SmallMatrixBatch(const KernelPlan& kernel_plan, int lanes);

// Whether the algorithm is straight-line code, so that arrays on the stack become registers.
bool IsUnrolled(const ItemBatch& batch);
// At least what the algorithm allocates for one item.
int64_t BytesPerItem(const Instruction& hero, const ItemBatch& batch);

// The target's memory for an array of registers, which lie `pitch` scalars apart.
struct RegisterArray {
  Value data;
  int64_t pitch = 1;
};
using AllocateRegisters = absl::FunctionRef<RegisterArray(Type type, int64_t registers)>;

void EmitSmallMatrixBlock(const Instruction& hero, const ItemBatch& batch, ItemBlock& block,
                          AllocateRegisters allocate);

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_SMALL_MATRIX_H_
