#include "ir/scatter.h"

namespace hilo {

Int64s WindowOperandDimensions(const Instruction& scatter) {
  return Complement(
      scatter.operand(0)->shape().rank(),
      Concatenated(scatter.Get(attr::kInsertedWindowDims), scatter.Get(attr::kInputBatchingDims)));
}

Int64s FixedOperandDimensions(const Instruction& scatter) {
  const int64_t rank = scatter.operands().back()->shape().rank();
  Int64s fixed(rank, -1);
  const Int64s& window = scatter.Get(attr::kUpdateWindowDims);
  const Int64s in_operand = WindowOperandDimensions(scatter);
  for (size_t i = 0; i < window.size(); ++i) {
    if (!Contains(scatter.Get(attr::kScatterDimsToOperandDims), in_operand[i]))
      fixed[window[i]] = in_operand[i];
  }
  const Int64s of_indices = Complement(rank, window);
  const Int64s& batching = scatter.Get(attr::kScatterIndicesBatchingDims);
  for (size_t i = 0; i < batching.size(); ++i) {
    fixed[of_indices[batching[i] - (batching[i] > scatter.Get(attr::kIndexVectorDim))]] =
        scatter.Get(attr::kInputBatchingDims)[i];
  }
  return fixed;
}

int64_t MostUpdatesOfAPlace(const Instruction& scatter) {
  if (scatter.Get(attr::kUniqueIndices)) return 1;
  const Shape& updates = scatter.operands().back()->shape();
  const Int64s fixed = FixedOperandDimensions(scatter);
  int64_t most = 1;
  for (int64_t i : Complement(updates.rank(), scatter.Get(attr::kUpdateWindowDims))) {
    if (fixed[i] < 0) most *= updates.dimension(i);
  }
  return most;
}

}  // namespace hilo
