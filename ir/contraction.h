// A dot or convolution seen as a batched matmul: result[b, m, n] = sum over k of rows * columns.
// Nothing is transposed or copied for it; the index maps do that.
#ifndef HILO_IR_CONTRACTION_H_
#define HILO_IR_CONTRACTION_H_

#include <cstdint>
#include <vector>

#include "ir/index_map.h"

namespace hilo {

class Contraction {
 public:
  explicit Contraction(const Instruction& instruction);

  int64_t batch() const { return Extent(Role::kBatch); }
  int64_t m() const { return Extent(Role::kRow); }
  int64_t n() const { return Extent(Role::kColumn); }
  int64_t k() const { return StepCount(instruction_); }

  // The column operand is the one that varies along the result's innermost dimension.
  int64_t column_operand() const { return column_operand_; }
  int64_t row_operand() const { return 1 - column_operand_; }
  // The same with rows and columns exchanged, so that it is the rows that vary innermost.
  Contraction Transposed() const;
  // The same, but columns that lie outside a dimension of the rows in the result are its batch.
  Contraction WithOuterColumnsAsBatch() const;

  Index ResultIndex(IndexContext& context, Index b, Index m, Index n) const;
  // Where the conditions fail, the element is 0.
  Position RowPosition(IndexContext& context, Index b, Index m, Index k) const;
  Position ColumnPosition(IndexContext& context, Index b, Index k, Index n) const;

  // Whether a tiled kernel pays. If not, a loop for each element does as well and fuses better.
  bool IsWorthTiling() const;

 private:
  enum class Role : uint8_t { kRow, kColumn, kBatch };

  void ExchangeRoles();
  Int64s SizesOf(Role role) const;
  int64_t Extent(Role role) const { return Product(SizesOf(role)); }

  const Instruction& instruction_;
  int64_t column_operand_ = 1;
  Int64s sizes_;  // The result's dimensions, with features split into groups.
  std::vector<Role> roles_;
};

// The type in which a dot or convolution sums: its own, or f32 for a narrower float.
ElementType AccumulatorType(const Instruction& contraction);

}  // namespace hilo

#endif  // HILO_IR_CONTRACTION_H_
