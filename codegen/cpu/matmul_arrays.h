// The operands and results of a fusion around a dot or convolution, addressed as those of a batched
// matmul: result[batch, m, n] = sum over k of rows[batch, m, k] * columns[batch, k, n].
//
// An operand may be any elemental expression, such as a transposed slice that is widened. Any
// coordinate may run past its end. An operand is 0 past the last k, and means nothing past the last
// m or n, where no result is stored.
#ifndef HILO_CODEGEN_CPU_MATMUL_ARRAYS_H_
#define HILO_CODEGEN_CPU_MATMUL_ARRAYS_H_

#include <cstdint>
#include <optional>

#include "codegen/cpu/matmul_blocking.h"
#include "codegen/kernel/loop_plan.h"
#include "ir/contraction.h"

namespace hilo {

struct OperandElement {
  const Instruction* operand;
  Position position;

  operator ElementAt() const { return {operand, position.index}; }
};

// The element converted to `type`, or 0 where its position does not exist.
Element ReadOperand(ElementalEmitter& emitter, const OperandElement& element, ElementType type);

class MatmulArrays {
 public:
  MatmulArrays(ElementalEmitter& emitter, const KernelPlan& kernel_plan, Contraction matmul);
  // The same arrays with rows and columns exchanged, and the rows in their original order.
  MatmulArrays Transposed() const { return {emitter_, kernel_plan_, matmul_.Transposed()}; }
  // The same arrays, numbered so that the operands are contiguous where they were not. `problem`
  // describes these. Gives nothing if no renumbering helps.
  std::optional<MatmulArrays> Renumbered(const MatmulProblem& problem) const;

  ElementalEmitter& emitter() const { return emitter_; }
  const Instruction& row_operand() const { return *hero().operand(matmul_.row_operand()); }
  const Instruction& column_operand() const { return *hero().operand(matmul_.column_operand()); }
  ElementType sum_type() const { return AccumulatorType(hero()); }

  // The sizes, and how the operands lie in memory.
  MatmulProblem Describe() const;

  OperandElement Row(Index batch, Index m, Index k) const;
  OperandElement Column(Index batch, Index k, Index n) const;
  Index Result(Index batch, Index m, Index n) const;

  Element Read(const OperandElement& element, ElementType type) const {
    return ReadOperand(emitter_, element, type);
  }

  // Runs the rest of the fusion on the sums at `result`, and stores what comes of it.
  void StoreResults(Index result, const Element& sums) const;
  Demand DemandOfResults(Index result) const;

  // See prefetch.h.
  void Prefetch(const OperandElement& first, int64_t count) const;
  void PrefetchResults(Index first, int64_t count) const;

 private:
  const Instruction& hero() const { return *kernel_plan_.hero; }
  std::optional<size_t> FindContiguousLoopOfRows(const Int64s& m_loops) const;
  Index OriginalRow(Index m) const;
  Position ZeroPastLastStep(Position position, Index k) const;
  MatmulOperand DescribeOperand(const ElementAt& element, Index across, Index step) const;

  ElementalEmitter& emitter_;
  const KernelPlan& kernel_plan_;
  Contraction matmul_;
  // If not empty, the contraction's rows are [outer][middle][inner], and m counts them in the order
  // [outer][inner][middle].
  Int64s exchanged_rows_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_ARRAYS_H_
