// How a staged fusion, such as an attention or its gradient, is divided among blocks and passes.
// See KernelStage for the stages, and attention.cc for the kernel.
#ifndef HILO_CODEGEN_GPU_ATTENTION_TILING_H_
#define HILO_CODEGEN_GPU_ATTENTION_TILING_H_

#include <cstdint>
#include <vector>

#include "codegen/gpu/block_matmul.h"
#include "codegen/target.h"
#include "ir/kernel_plan.h"

namespace hilo {

struct AttentionTiling {
  // Each warp has all columns of this many rows, so a row's sums need no other warp.
  static constexpr int kRowsOfWarp = 16;

  struct Matmul {
    const Instruction* dot = nullptr;
    const MatrixInstruction* instruction = nullptr;  // Null for plain multiply-adds.
    // The steps of an outer matmul, or the columns of a row matmul's result: a head's size.
    int64_t features = 0;
    int padded_features = 0;  // A power of two.

    ElementType input() const;
    int line_bytes() const { return padded_features * ByteWidth(input()); }
  };

  // One walk along the rows. It has reduces, or row matmuls, or neither.
  struct Pass {
    std::vector<int> scores;    // The outer matmuls that it needs.
    bool loads_scores = false;  // From the scratch buffer, instead of computing them.
    std::vector<const Instruction*> reduces;
    std::vector<Matmul> row_matmuls;
  };

  std::vector<Matmul> outer_matmuls;
  std::vector<Pass> passes;
  int warps = 1;
  int columns = 0;  // Of a tile.
  int stages = 1;
  // If there are several, each takes `tiles_of_split` along the rows, and each pass is a launch.
  int64_t splits = 1;
  int64_t tiles_of_split = 0;

  int rows() const { return warps * kRowsOfWarp; }  // Of a tile.
  bool saves_scores() const { return passes.back().loads_scores; }

  // All outer matmuls give their sums in one layout.
  BlockMatmul OuterMatmul(const Matmul& matmul, const Target& target) const;
  BlockMatmul RowMatmul(const Matmul& matmul, const Target& target, bool is_along_steps) const;
  // Whether each thread has just those scores that it needs for its part of the left operand.
  bool FeedsFromRegisters(const BlockMatmul& row_matmul, const Target& target) const;

  // Shared memory holds the left operands of the outer matmuls, and after them what a pass needs.
  int ResidentBytes(const Pass& pass) const;
  int WorkingBytes(const Pass& pass, const Target& target) const;
};

// It follows from the shapes and the target alone, since it decides how sums are grouped.
AttentionTiling ChooseAttentionTiling(const KernelPlan& plan, const Target& target);

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_ATTENTION_TILING_H_
