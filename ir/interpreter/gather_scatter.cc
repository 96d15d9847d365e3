// Gather and scatter. Both pair each index vector with a window of the operand, and with a slice
// of a dense array: the result of a gather, the updates of a scatter.
#include <algorithm>
#include <utility>
#include <vector>

#include "ir/interpreter/long_sums.h"
#include "ir/interpreter/operations.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

// The attributes of either opcode under common names.
struct DimensionNumbers {
  Int64s window_dimensions;   // Of the dense array.
  Int64s dropped_dimensions;  // Of the operand, where the window has size 1.
  Int64s index_to_operand;
  Int64s operand_batching;
  Int64s indices_batching;
  int64_t index_vector_dimension;
};

class Windows {
 public:
  Windows(DimensionNumbers numbers, const Shape& operand, const Literal& indices,
          const Shape& dense)
      : numbers_(std::move(numbers)), operand_(operand), indices_(indices) {
    const Int64s batch = Complement(dense.rank(), numbers_.window_dimensions);
    const Int64s kept = Complement(
        operand.rank(), Concatenated(numbers_.dropped_dimensions, numbers_.operand_batching));
    const Int64s dense_strides = RowMajorStrides(dense.dimensions());
    batch_sizes = Select(dense.dimensions(), batch);
    sizes = Select(dense.dimensions(), numbers_.window_dimensions);
    in_dense.strides = Select(dense_strides, numbers_.window_dimensions);
    dense_batch_.strides = Select(dense_strides, batch);
    operand_strides_ = RowMajorStrides(operand.dimensions());
    in_operand.strides = Select(operand_strides_, kept);
    extents_.assign(operand.rank(), 1);
    for (size_t i = 0; i < kept.size(); ++i) extents_[kept[i]] = sizes[i];
    indices_batch_ = View::Of(indices.shape());
    if (numbers_.index_vector_dimension < indices.shape().rank()) {
      const auto vector = indices_batch_.strides.begin() + numbers_.index_vector_dimension;
      component_stride_ = *vector;
      indices_batch_.strides.erase(vector);
    }
  }

  // Moves both views to the window of one index vector, clamped into the operand. Returns whether
  // it was inside already.
  bool MoveTo(const Int64s& batch) {
    in_dense.offset = dense_batch_.At(batch);
    in_operand.offset = 0;
    bool inside = true;
    for (size_t i = 0; i < numbers_.index_to_operand.size(); ++i) {
      const int64_t d = numbers_.index_to_operand[i];
      const int64_t start = IndexAt(indices_, indices_batch_.At(batch) + i * component_stride_);
      const int64_t clamped = std::clamp<int64_t>(start, 0, operand_.dimension(d) - extents_[d]);
      inside &= clamped == start;
      in_operand.offset += clamped * operand_strides_[d];
    }
    for (size_t i = 0; i < numbers_.operand_batching.size(); ++i) {
      const int64_t d = numbers_.indices_batching[i];
      in_operand.offset += batch[d - (d > numbers_.index_vector_dimension)] *
                           operand_strides_[numbers_.operand_batching[i]];
    }
    return inside;
  }

  Int64s batch_sizes;
  Int64s sizes;
  View in_operand;
  View in_dense;

 private:
  DimensionNumbers numbers_;
  Shape operand_;
  const Literal& indices_;
  Int64s operand_strides_;
  Int64s extents_;  // Of the window, in each dimension of the operand.
  View dense_batch_;
  View indices_batch_;
  int64_t component_stride_ = 0;
};

}  // namespace

absl::StatusOr<Literal> Gather(const Instruction& gather, Operands operands) {
  const Literal& x = operands[0];
  HILO_ASSIGN_OR_RETURN(Literal result, Literal::Create(gather.shape().WithType(x.shape().type())));
  if (x.shape().element_count() == 0 || result.shape().element_count() == 0) return result;
  Windows windows({gather.Get(attr::kOffsetDims), gather.Get(attr::kCollapsedSliceDims),
                   gather.Get(attr::kStartIndexMap), gather.Get(attr::kOperandBatchingDims),
                   gather.Get(attr::kStartIndicesBatchingDims), gather.Get(attr::kIndexVectorDim)},
                  x.shape(), operands[1], result.shape());
  for (Odometer batch(windows.batch_sizes); !batch.done(); batch.Advance()) {
    windows.MoveTo(batch.index());
    CopyBox(windows.sizes, x, windows.in_operand, result, windows.in_dense);
  }
  return result;
}

absl::StatusOr<Literal> Scatter(const Instruction& scatter, Literals operands,
                                ScalarFunction combine) {
  const size_t count = operands.size() / 2;
  const Literal indices = std::move(operands[count]);
  operands.erase(operands.begin() + count);
  std::vector<Writer> results;
  std::vector<Reader> readers;
  for (size_t i = 0; i < 2 * count; ++i) {
    HILO_ASSIGN_OR_RETURN(operands[i], combine.AsArgument(i, operands[i]));
    if (i < count) results.emplace_back(operands[i]);  // Unshares it, so it precedes the reader.
    readers.emplace_back(operands[i]);
  }
  Windows windows(
      {scatter.Get(attr::kUpdateWindowDims), scatter.Get(attr::kInsertedWindowDims),
       scatter.Get(attr::kScatterDimsToOperandDims), scatter.Get(attr::kInputBatchingDims),
       scatter.Get(attr::kScatterIndicesBatchingDims), scatter.Get(attr::kIndexVectorDim)},
      operands[0].shape(), indices, operands[count].shape());
  const bool is_empty = operands[0].bytes().empty() || operands[count].bytes().empty();
  std::vector<LongSums> sums;
  if (LongSums::AreNeeded(combine, Product(windows.batch_sizes))) {
    for (size_t i = 0; i < count; ++i) sums.emplace_back(combine, i, count);
  }
  Odometer at(windows.sizes);
  for (Odometer batch(windows.batch_sizes); !is_empty && !batch.done(); batch.Advance()) {
    if (!windows.MoveTo(batch.index())) continue;
    for (at.Restart(); !at.done(); at.Advance()) {
      const int64_t target = windows.in_operand.At(at.index());
      const int64_t update = windows.in_dense.At(at.index());
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i].Add(target, readers[i][target], readers[count + i][update]);
      if (!sums.empty()) continue;
      for (size_t i = 0; i < 2 * count; ++i) {
        combine.SetArgument(i, readers[i][i < count ? target : update]);
      }
      combine.Run();
      for (size_t i = 0; i < count; ++i) results[i].Set(target, combine.accumulated(i));
    }
  }
  HILO_RETURN_IF_ERROR(combine.status());
  for (size_t i = 0; i < sums.size(); ++i) sums[i].Store(results[i]);
  operands.resize(count);
  for (size_t i = 0; i < count; ++i) {
    HILO_ASSIGN_OR_RETURN(operands[i], combine.AsDeclared(i, operands[i]));
  }
  return Packed(scatter.shape(), std::move(operands));
}

}  // namespace hilo::interpreter
