// Operands of a staged matmul as words of two bf16, for the processor's bf16 dot product, which
// takes two steps at once (matmul_dot_product.h). They are made from f32 arrays of bf16 values.
#ifndef HILO_CODEGEN_CPU_BF16_WORDS_H_
#define HILO_CODEGEN_CPU_BF16_WORDS_H_

#include <cstdint>

#include "codegen/cpu/matmul_tile.h"

namespace hilo {

class BF16Words {
 public:
  // In the thread's scratch, with room for `values` of them.
  BF16Words(KernelBuilder& b, int64_t values);

  Value words() const { return words_; }

  // words[i][j] = (from[2 * i][j], from[2 * i + 1][j]), with zeros after an odd last line.
  void JoinLines(Value from, Value lines, int64_t width) const;
  // words[i] = (from[2 * i], from[2 * i + 1]).
  void JoinNeighbours(Value from, int64_t count) const;

  // Whether no denormal, which the instruction would flush, can arise in a product with `other`.
  Value CannotUnderflowWith(const BF16Words& other) const;

 private:
  // Stores the `count` words that `load` gives, and goes on tracking their `least` magnitudes.
  Value StoreWords(Value to, int64_t count, Value least,
                   absl::FunctionRef<Value(Value i, Value mask)> load) const;
  int lanes() const;

  Value words_;
  Value least_exponent_;  // Points to an s32.
};

// As MultiplyTile, where `row` and `column` give words. Unless `is_safe` it takes FMAs in the
// instruction's order, which give the bits that the instruction would without flushing.
Values MultiplyTileOfWords(KernelBuilder& b, const TileShape& tile, Value steps, Value is_safe,
                           absl::FunctionRef<Value(int row, Value step)> row,
                           absl::FunctionRef<Value(int vector, Value step)> column);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_BF16_WORDS_H_
