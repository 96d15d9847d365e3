// A product of two tiles by the warps of a block, built from one matrix instruction.
#ifndef HILO_CODEGEN_GPU_BLOCK_MATMUL_H_
#define HILO_CODEGEN_GPU_BLOCK_MATMUL_H_

#include <vector>

#include "codegen/gpu/shared_tile.h"
#include "codegen/targets/matrix_instructions.h"
#include "ir/instruction.h"

namespace hilo {

// The fastest instruction of `target` that computes a dot or convolution as it asks, or null. Its
// input type holds every value of both operands.
const MatrixInstruction* ChooseMatrixInstruction(const Instruction& contraction,
                                                 const Target& target);

// Plain multiply-adds of f32 or f64, described as if they were a matrix instruction with at most
// `columns` columns.
MatrixInstruction MultiplyAddsAsMatrixInstruction(ElementType type, const Target& target,
                                                  int columns);

// Whether every value of the second type is one of the first.
bool HoldsAllValuesOf(ElementType wide, ElementType narrow);
// Whether each element is an element of the first operand, with its value unchanged.
bool KeepsValues(const Instruction& instruction);

// sums[row, column] += sum over steps of left[row, step] * right[column, step]
//
// Each warp has a rectangle of the sums, which it covers with copies of the instruction.
//
// The instruction does not care which row of the tile it calls its row 5, as long as the input and
// the sums agree. The same goes for columns and steps. This class uses that freedom to give each
// thread elements that are neighbours in shared memory, so that it reads them with few wide loads.
class BlockMatmul {
 public:
  struct Side {
    int size = 0;
    int warps = 1;
    bool is_contiguous_along_steps = true;  // In shared memory.
    bool may_be_permuted = true;            // Not if its sums must match those of another matmul.
  };

  // `most_steps` limits steps(). If `left` is given, the left operand will be in registers in that
  // layout, and the steps are arranged to suit it if they can be.
  BlockMatmul(MatrixInstruction instruction, const Target& target, const Side& rows,
              const Side& columns, int most_steps, const FragmentLayout* left = nullptr);

  // The steps of one call of Multiply, unless they are limited.
  static int PreferredSteps(const MatrixInstruction& instruction, const Target& target);

  const MatrixInstruction& instruction() const { return instruction_; }
  int steps() const { return instruction_.k * step_copies_; }  // Of one call of Multiply.
  const FragmentLayout& left_layout() const { return left_; }
  const FragmentLayout& right_layout() const { return right_; }
  const FragmentLayout& sum_layout() const { return sums_; }

  // Sums have a scalar for each element of their layout. The operands are packed fragments.
  Values Zeros(KernelBuilder& b) const;
  Values Multiply(ValueSpan left, ValueSpan right, ValueSpan sums) const;
  // The same for the first `count` steps of two tiles in shared memory, which are zero beyond them.
  Values MultiplyTiles(const SharedTile& left, Value left_memory, const SharedTile& right,
                       Value right_memory, int count, ValueSpan sums) const;

 private:
  void Renumber(const Target& target, const Side& rows, const Side& columns,
                const FragmentLayout* left);
  Values RunInstruction(ValueSpan a, ValueSpan b, ValueSpan sums) const;
  Values RunMultiplyAdds(ValueSpan a, ValueSpan b, ValueSpan sums) const;

  MatrixInstruction instruction_;
  bool swaps_operands_ = false;
  int row_copies_ = 1;
  int column_copies_ = 1;
  int step_copies_ = 1;
  FragmentLayout left_;
  FragmentLayout right_;
  FragmentLayout sums_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_BLOCK_MATMUL_H_
