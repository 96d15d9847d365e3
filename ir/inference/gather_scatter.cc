// The shapes of gather and scatter, which describe one indexing scheme under different names.
#include <algorithm>
#include <utility>

#include "ir/inference/checks.h"
#include "ir/inference/rules.h"

namespace hilo::inference {
namespace {

// Which attribute of a gather or a scatter has each role.
struct IndexingKeys {
  AttributeKey<Int64s> window;  // Of the result or updates: those that run within a slice.
  AttributeKey<Int64s> dropped;
  AttributeKey<Int64s> index_map;
  AttributeKey<Int64s> operand_batching;
  AttributeKey<Int64s> indices_batching;
};

constexpr IndexingKeys kGatherKeys = {attr::kOffsetDims, attr::kCollapsedSliceDims,
                                      attr::kStartIndexMap, attr::kOperandBatchingDims,
                                      attr::kStartIndicesBatchingDims};
constexpr IndexingKeys kScatterKeys = {attr::kUpdateWindowDims, attr::kInsertedWindowDims,
                                       attr::kScatterDimsToOperandDims, attr::kInputBatchingDims,
                                       attr::kScatterIndicesBatchingDims};

struct Indexing {
  Int64s batch_sizes;  // Of the indices, without their vector.
  Int64s kept;         // The dimensions of the operand that the window has, in order.
};

absl::Status CheckBatching(const Operation& op, const IndexingKeys& keys, const Shape& operand,
                           const Shape& indices) {
  const Int64s& of_operand = op.attributes.Get(keys.operand_batching);
  const Int64s& of_indices = op.attributes.Get(keys.indices_batching);
  HILO_RETURN_IF_ERROR(
      ExpectDimensions(Name(keys.operand_batching.id), of_operand, operand.rank()));
  HILO_RETURN_IF_ERROR(
      ExpectDimensions(Name(keys.indices_batching.id), of_indices, indices.rank()));
  if (Contains(of_indices, op.attributes.Get(attr::kIndexVectorDim))) {
    return InvalidArgument("has its index_vector_dim in ", keys.indices_batching.id);
  }
  if (Select(operand.dimensions(), of_operand) != Select(indices.dimensions(), of_indices)) {
    return InvalidArgument("has batching dimensions of different sizes: ", Braced(of_operand),
                           " of ", operand, " and ", Braced(of_indices), " of ", indices);
  }
  for (AttributeKey<Int64s> key : {keys.dropped, keys.index_map}) {
    HILO_RETURN_IF_ERROR(ExpectDimensions(Name(key.id), op.attributes.Get(key), operand.rank()));
    for (int64_t dimension : op.attributes.Get(key)) {
      if (!Contains(of_operand, dimension)) continue;
      return InvalidArgument("has dimension ", dimension, " in both ", key.id, " and ",
                             keys.operand_batching.id);
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<Indexing> CheckIndexing(const Operation& op, const IndexingKeys& keys,
                                       int64_t indices_operand) {
  HILO_RETURN_IF_ERROR(ExpectIntegers(op, indices_operand));
  const Shape& operand = OperandShape(op, 0);
  const Shape& indices = OperandShape(op, indices_operand);
  const int64_t vector = op.attributes.Get(attr::kIndexVectorDim);
  if (vector < 0 || vector > indices.rank()) {
    return InvalidArgument("has index_vector_dim=", vector, ", which is out of range for ",
                           indices);
  }
  HILO_RETURN_IF_ERROR(CheckBatching(op, keys, operand, indices));
  const Int64s& index_map = op.attributes.Get(keys.index_map);
  const int64_t vector_size = vector == indices.rank() ? 1 : indices.dimension(vector);
  if (std::ssize(index_map) != vector_size) {
    return InvalidArgument("has ", keys.index_map.id, "=", Braced(index_map),
                           ", but the index vectors in ", indices, " have size ", vector_size);
  }

  Indexing indexing = {
      .batch_sizes = Select(indices.dimensions(), Complement(indices.rank(), {vector})),
      .kept = Complement(operand.rank(), Concatenated(op.attributes.Get(keys.dropped),
                                                      op.attributes.Get(keys.operand_batching)))};
  const Int64s& window = op.attributes.Get(keys.window);
  if (window.size() != indexing.kept.size()) {
    return InvalidArgument("has ", keys.window.id, "=", Braced(window), ", but a slice of ",
                           operand, " keeps ", Counted(std::ssize(indexing.kept), "dimension"));
  }
  HILO_RETURN_IF_ERROR(ExpectDimensions(Name(keys.window.id), window,
                                        std::ssize(window) + std::ssize(indexing.batch_sizes)));
  if (!std::ranges::is_sorted(window)) {
    return InvalidArgument("has ", keys.window.id, "=", Braced(window), ", which is not sorted");
  }
  return indexing;
}

absl::Status CheckUpdates(const Operation& op, const Indexing& indexing, const Shape& updates) {
  const Shape& operand = OperandShape(op, 0);
  const Int64s& window = op.attributes.Get(attr::kUpdateWindowDims);
  if (updates.rank() != std::ssize(window) + std::ssize(indexing.batch_sizes) ||
      Select(updates.dimensions(), Complement(updates.rank(), window)) != indexing.batch_sizes) {
    return InvalidArgument("has updates ", updates,
                           ", whose dimensions outside update_window_dims=", Braced(window),
                           " must be those of the indices, ", Braced(indexing.batch_sizes));
  }
  for (size_t i = 0; i < window.size(); ++i) {
    if (updates.dimension(window[i]) > operand.dimension(indexing.kept[i])) {
      return InvalidArgument("has updates ", updates, ", whose dimension ", window[i],
                             " does not fit in dimension ", indexing.kept[i], " of ", operand);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Shape> InferGather(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Indexing indexing, CheckIndexing(op, kGatherKeys, 1));
  const Shape& operand = OperandShape(op, 0);
  const Int64s& slice = op.attributes.Get(attr::kSliceSizes);
  HILO_RETURN_IF_ERROR(ExpectOnePerDimension("slice_sizes", slice.size(), operand));
  for (int64_t i = 0; i < operand.rank(); ++i) {
    if (slice[i] < 0 || slice[i] > operand.dimension(i)) {
      return InvalidArgument("has slice_sizes=", Braced(slice), ", which do not fit in ", operand);
    }
    if (slice[i] > 1 && !Contains(indexing.kept, i)) {
      return InvalidArgument("collapses dimension ", i, ", whose slice size is ", slice[i],
                             " and not 1");
    }
  }
  const Int64s& window = op.attributes.Get(attr::kOffsetDims);
  const int64_t rank = std::ssize(window) + std::ssize(indexing.batch_sizes);
  const Int64s sizes = Concatenated(Select(slice, indexing.kept), indexing.batch_sizes);
  const Int64s places = Concatenated(window, Complement(rank, window));
  return Shape(operand.type(), Select(sizes, InversePermutation(places)));
}

absl::StatusOr<Shape> InferScatter(const Operation& op) {
  if (op.operands.size() < 3 || op.operands.size() % 2 == 0) {
    return InvalidArgument("has ", Counted(std::ssize(op.operands), "operand"),
                           ", but scatter takes arrays, indices, and updates for each array");
  }
  const int64_t count = std::ssize(op.operands) / 2;
  HILO_ASSIGN_OR_RETURN(const Indexing indexing, CheckIndexing(op, kScatterKeys, count));
  HILO_RETURN_IF_ERROR(CheckUpdates(op, indexing, OperandShape(op, count + 1)));
  Shapes results;
  std::vector<ElementType> types;
  for (int64_t i = 0; i < count; ++i) {
    HILO_RETURN_IF_ERROR(ExpectSameDimensions(op, 0, i));
    HILO_RETURN_IF_ERROR(ExpectSameDimensions(op, count + 1, count + 1 + i));
    HILO_RETURN_IF_ERROR(ExpectSameType(op, i, count + 1 + i));
    results.push_back(OperandShape(op, i));
    types.push_back(results.back().type());
  }
  HILO_RETURN_IF_ERROR(AccumulatorTypes(*op.called[0], types).status());
  return TupleUnlessSingle(std::move(results));
}

}  // namespace hilo::inference
