// Instructions that take several steps of a matmul of narrow values at once. Each 32-bit word of an
// operand holds the values of consecutive steps. With four bytes in a word:
//
//   row       [a0 a1 a2 a3]                          broadcast to all lanes
//   columns   [b0 b1 b2 b3] [c0 c1 c2 c3] ...        one column in each lane
//   sums      += a0 b0 + .. + a3 b3,   += a0 c0 + .. + a3 c3,   ...
#ifndef HILO_CODEGEN_CPU_MATMUL_DOT_PRODUCT_H_
#define HILO_CODEGEN_CPU_MATMUL_DOT_PRODUCT_H_

#include <optional>

#include "codegen/cpu/matmul_arrays.h"

namespace hilo {

class DotProduct {
 public:
  // The target's instruction for these operands, if it has one and the problem repays the packing.
  static std::optional<DotProduct> For(const MatmulArrays& arrays, const MatmulProblem& problem);

  int steps() const { return 4 / ByteWidth(row_type_); }

  // An operand's element in the narrow type in which it is packed.
  Element ReadRow(const MatmulArrays& arrays, OperandElement element) const;
  Element ReadColumn(const MatmulArrays& arrays, OperandElement element) const;

  // `row` is one word and `columns` a vector of them.
  Value Accumulate(Value row, Value columns, Value sums) const;

  // The instruction for bytes takes one operand signed and the other unsigned. If they are alike,
  // the rows are packed with their top bit flipped, which offsets each by 128. The sum of a column
  // then has an excess, which is the same in all rows. This adds that of one word to `excess`.
  bool offsets_rows() const { return offsets_rows_; }
  Value AccumulateExcess(Value columns, Value excess) const;

  // The instruction for bf16 flushes denormal operands and sums to zero. Unless the target has
  // fast_math, it may be used only on values where neither can occur.
  bool must_check_for_denormals() const { return must_check_for_denormals_; }
  // Track the least magnitude among the values other than zero in a series of vectors of words.
  static Value NoMagnitudes(KernelBuilder& b, int lanes);
  static Value LeastMagnitudes(Value words, Value least);
  static Value LeastExponent(Value least);
  static Value CannotUnderflow(Value row_exponent, Value column_exponent);
  // Of the two values in each word, the one that the instruction takes at `turn` 0 or 1, as an f32.
  static Value WidenHalf(Value words, Value turn);

 private:
  const Instruction* rows_ = nullptr;  // The operands, before a convert that widens them.
  const Instruction* columns_ = nullptr;
  ElementType row_type_ = ElementType::kS16;
  ElementType column_type_ = ElementType::kS16;
  bool offsets_rows_ = false;
  bool must_check_for_denormals_ = false;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_DOT_PRODUCT_H_
