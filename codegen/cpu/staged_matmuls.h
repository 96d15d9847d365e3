// The three kinds of matmul in a staged kernel (ir/kernel_plan.h), a chunk of columns at a time.
// Their operands are packed in the accumulator's type: one with a line for each column once for a
// batch, and one with a line for each row once for a block.
#ifndef HILO_CODEGEN_CPU_STAGED_MATMULS_H_
#define HILO_CODEGEN_CPU_STAGED_MATMULS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "codegen/cpu/bf16_words.h"
#include "codegen/cpu/matmul_tile.h"
#include "codegen/cpu/row_block.h"

namespace hilo {

class StagedMatmul {
 public:
  // Allocates its scratch. `earlier` may have packed an operand already, as the scores and dq do k.
  // If `measures`, packing also finds the largest magnitudes.
  StagedMatmul(const RowBlock& block, const KernelStage& stage, bool measures,
               const std::vector<StagedMatmul>& earlier);

  const Instruction& dot() const { return dot_; }
  KernelStage::Kind kind() const { return kind_; }
  ElementType type() const { return type_; }
  int64_t features() const { return features_; }  // K or N.
  // The chunk of the [B, R, C] array: what an outer matmul gives, and what the others take.
  Value pairs() const { return pairs_; }

  void PackForBatch() const;
  void PackForBlock() const;
  Value LargestMagnitude(int64_t operand) const;

  // The elements of the array that the others add to: a tile of a row matmul, and for a column
  // matmul a row-major array of ColumnStride() elements for each column.
  int64_t SumsSize() const;
  int64_t ColumnStride() const;
  void Clear(Value sums) const;
  void Add(Value sums, Value more) const;

  void MultiplyChunk(Value first_column, Value sums = {}) const;
  // Writes the current rows of a row matmul's result.
  void StoreRows(Value sums, int64_t result) const;

 private:
  struct Packed {
    const Instruction* operand = nullptr;
    Value array;
    Value largest;
    bool is_shared = false;
  };

  Type VectorType() const { return RegisterType(type_).WithLanes(block_.lanes); }
  Packed AllocateColumns(const std::vector<StagedMatmul>& earlier) const;
  void PackColumns() const;
  void Measure(const Packed& packed, int64_t count) const;
  // The sum over the steps of factors[i * line_stride + step * step_stride] * lines[step][rows].
  Values MultiplyLines(const TileShape& tile, Value factors, int64_t line_stride,
                       int64_t step_stride, Value lines, Value steps) const;
  void Prefetch(Value first, int64_t count) const;
  void StoreTile(const TileShape& tile, const Values& sums, Value target, int64_t stride,
                 bool adds) const;
  void MultiplyOuter(Value first_column, Value columns) const;
  void MultiplyRows(Value first_column, Value columns, Value sums) const;
  void MultiplyColumns(Value first_column, Value columns, Value sums) const;

  const RowBlock& block_;
  KernelBuilder& b_;
  const Instruction& dot_;
  const KernelStage::Kind kind_;
  const ElementType type_;
  const int64_t features_;
  const bool measures_;
  Value pairs_;
  Packed by_column_;  // [C][features]
  Packed by_row_;     // From RowBlock::AllocateRows. A row matmul has its result there.
  Value row_tile_;    // Of an outer matmul, the transpose of that.
  // Where the processor multiplies bf16: `by_column_`, and `row_tile_` or else `pairs_`, as words.
  std::optional<BF16Words> factor_words_;
  std::optional<BF16Words> line_words_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_STAGED_MATMULS_H_
