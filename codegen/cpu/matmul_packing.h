// Copies of a matmul's operands in the thread's scratch memory, in the order in which a tile reads
// them. Packing also does whatever the fusion does to an operand, such as a conversion.
#ifndef HILO_CODEGEN_CPU_MATMUL_PACKING_H_
#define HILO_CODEGEN_CPU_MATMUL_PACKING_H_

#include <cstdint>
#include <optional>

#include "codegen/cpu/matmul_arrays.h"
#include "codegen/cpu/matmul_blocking.h"
#include "codegen/cpu/matmul_dot_product.h"
#include "codegen/cpu/matmul_partition.h"

namespace hilo {

// One element on its way into a packed array.
struct PackingMove {
  OperandElement from;
  Index to;
};

// Makes the move at each coordinates in `sizes`. It finds the vectors, and transposes in registers
// where the source lies the other way round.
void PackElements(ElementalEmitter& emitter, const Int64s& sizes, Value packed,
                  absl::FunctionRef<PackingMove(const Indices& coordinates)> move_at,
                  absl::FunctionRef<Element(const OperandElement&)> read);

// A slice of one strip, as [panel][word][column of the panel].
class PackedColumns {
 public:
  PackedColumns(const MatmulArrays& arrays, const MatmulBlocking& blocking,
                const std::optional<DotProduct>& dot);

  // Packing is Copy and then, with a dot-product instruction, GatherStepsIntoWords.
  void Copy(const SliceOrigin& origin) const;
  void GatherStepsIntoWords();
  Value Load(Value panel, Value word, int vector) const;

  // What the sums of a tile start from, so that DotProduct::offsets_rows does not show in them.
  Value InitialSums(Value panel, int vector) const;
  // Exists if DotProduct::must_check_for_denormals.
  Value least_exponent() const { return least_exponent_; }

 private:
  Values InterleaveSteps(Value steps) const;

  const MatmulArrays& arrays_;
  const MatmulBlocking& blocking_;
  const std::optional<DotProduct>& dot_;
  KernelBuilder& b_;
  const Type word_type_;
  const int64_t panel_words_;
  Value words_;
  Value initial_sums_;  // [panel][column of the panel]
  Value least_exponent_;
};

// A slice of one block of rows, in the order of MatmulBlocking::row_packing.
class PackedRows {
 public:
  PackedRows(const MatmulArrays& arrays, const MatmulBlocking& blocking,
             const std::optional<DotProduct>& dot);

  void Pack(const SliceOrigin& origin);
  // Row `first_row + row` of the block.
  Value Load(Value first_row, int row, Value word) const;

  // Exists if DotProduct::must_check_for_denormals.
  Value least_exponent() const { return least_exponent_; }

 private:
  Value FindLeastExponent() const;

  const MatmulArrays& arrays_;
  const MatmulBlocking& blocking_;
  const std::optional<DotProduct>& dot_;
  KernelBuilder& b_;
  const Type word_type_;
  int64_t row_stride_ = 1;  // These two are in words.
  int64_t word_stride_ = 1;
  Value words_;
  Value least_exponent_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_PACKING_H_
