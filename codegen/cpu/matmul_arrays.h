// The operands and results of a fusion around a dot or convolution, addressed as those of a batched
// matmul: result[batch, m, n] = sum over k of rows[batch, m, k] * columns[batch, k, n].
//
// An operand may be any elemental expression, such as a transposed slice that is widened. Any
// coordinate may run past its end. An operand is 0 past the last k, and means nothing past the last
// m or n, where no result is stored.
#ifndef HILO_CODEGEN_CPU_MATMUL_ARRAYS_H_
#define HILO_CODEGEN_CPU_MATMUL_ARRAYS_H_

#include <cstdint>

#include "codegen/cpu/matmul_blocking.h"
#include "codegen/kernel/loop_plan.h"
#include "ir/contraction.h"

namespace hilo {

struct OperandElement {
  const Instruction* operand;
  Position position;

  operator ElementAt() const { return {operand, position.index}; }
};

class MatmulArrays {
 public:
  MatmulArrays(ElementalEmitter& emitter, const KernelPlan& kernel_plan, Contraction matmul);
  // The same arrays with rows and columns exchanged.
  MatmulArrays Transposed() const { return {emitter_, kernel_plan_, matmul_.Transposed()}; }

  ElementalEmitter& emitter() const { return emitter_; }
  const Instruction& row_operand() const { return *hero().operand(matmul_.row_operand()); }
  const Instruction& column_operand() const { return *hero().operand(matmul_.column_operand()); }
  ElementType sum_type() const { return AccumulatorType(hero()); }

  // The sizes, and how the operands lie in memory.
  MatmulProblem Describe() const;

  OperandElement Row(Index batch, Index m, Index k) const;
  OperandElement Column(Index batch, Index k, Index n) const;
  Index Result(Index batch, Index m, Index n) const;

  Element Read(const OperandElement& element, ElementType type) const;

  // Runs the rest of the fusion on the sums at `result`, and stores what comes of it.
  void StoreResults(Index result, const Element& sums) const;
  Demand DemandOfResults(Index result) const;

  // These start to bring into the L2 cache the lines that Read or StoreResults will touch, for
  // `count` elements that follow one another in memory. They leave small arrays alone.
  void Prefetch(const OperandElement& first, int64_t count) const;
  void PrefetchResults(Index first, int64_t count) const;

 private:
  const Instruction& hero() const { return *kernel_plan_.hero; }
  Position ZeroPastLastStep(Position position, Index k) const;
  MatmulOperand DescribeOperand(const ElementAt& element, Index across, Index step) const;
  void PrefetchReads(const Demand& demand, int64_t count) const;
  void PrefetchArray(Value buffer, const Shape& shape, Index first, int64_t count) const;

  ElementalEmitter& emitter_;
  const KernelPlan& kernel_plan_;
  Contraction matmul_;
};

// An array of up to this many bytes is likely to be in a core's own caches already.
inline int64_t LargestUnprefetchedBytes(const Target& target) { return target.l2_bytes / 4; }

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_ARRAYS_H_
