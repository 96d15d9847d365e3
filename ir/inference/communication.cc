// The shapes of collectives and transfers.
#include <algorithm>
#include <optional>
#include <utility>

#include "ir/inference/checks.h"
#include "ir/inference/rules.h"

namespace hilo::inference {
namespace {

std::optional<int64_t> FindRepeatedOrNegative(Int64s ids) {
  std::ranges::sort(ids);
  if (!ids.empty() && ids[0] < 0) return ids[0];
  const auto repeated = std::ranges::adjacent_find(ids);
  return repeated == ids.end() ? std::nullopt : std::optional(*repeated);
}

absl::Status CheckReplicaGroups(const Operation& op) {
  HILO_RETURN_IF_ERROR(ExpectAtLeastOperands(op, 1));
  Int64s ids;
  for (const Int64s& group : op.attributes.Get(attr::kReplicaGroups).groups) {
    if (group.empty()) return InvalidArgument("has an empty group in replica_groups");
    ids.insert(ids.end(), group.begin(), group.end());
  }
  if (const std::optional<int64_t> id = FindRepeatedOrNegative(std::move(ids))) {
    return InvalidArgument("has ", *id, *id < 0 ? "" : " twice", " in replica_groups");
  }
  return absl::OkStatus();
}

// How many take part in each group, or 0 where that depends on how the module is run.
absl::StatusOr<int64_t> GroupSize(const Operation& op) {
  HILO_RETURN_IF_ERROR(CheckReplicaGroups(op));
  const Int64Lists& groups = op.attributes.Get(attr::kReplicaGroups).groups;
  for (const Int64s& group : groups) {
    if (group.size() != groups[0].size()) {
      return InvalidArgument("has replica_groups of different sizes");
    }
  }
  const bool spans_partitions = op.opcode != Opcode::kAllToAll &&
                                op.attributes.Find(attr::kChannelId) &&
                                !op.attributes.Get(attr::kUseGlobalDeviceIds);
  return groups.empty() || spans_partitions ? 0 : std::ssize(groups[0]);
}

// all-gather and reduce-scatter, whose `declared` result differs from the operands by a factor in
// one dimension.
absl::StatusOr<Shape> InferResized(const Operation& op, const Shape* declared, bool grows) {
  HILO_ASSIGN_OR_RETURN(int64_t factor, GroupSize(op));
  Shapes results;
  for (int64_t i = 0; i < std::ssize(op.operands); ++i) {
    const Shape& operand = OperandShape(op, i);
    HILO_ASSIGN_OR_RETURN(const int64_t dimension, SoleDimension(op, operand));
    Int64s sizes = operand.dimensions();
    int64_t& size = sizes[dimension];
    const Shape* part = declared && declared->is_tuple() ? FindSubshape(*declared, {i}) : declared;
    if (factor == 0 && size > 0) {
      if (!part || part->rank() != operand.rank() || part->dimension(dimension) <= 0) {
        return InvalidArgument("needs to be declared with a result that fits ", operand);
      }
      const int64_t other = part->dimension(dimension);
      factor = std::max<int64_t>(1, grows ? other / size : size / other);
    }
    if (grows) {
      HILO_ASSIGN_OR_RETURN(size, CheckedSize(Wide{size} * factor));
    } else if (size > 0) {
      if (size % factor != 0) {
        return InvalidArgument("cannot split dimension ", dimension, " of ", operand, " into ",
                               factor, " parts");
      }
      size /= factor;
    }
    results.emplace_back(operand.type(), sizes);
  }
  return TupleUnlessSingle(std::move(results));
}

absl::Status CheckCollectiveReducer(const Operation& op) {
  const Computation& reducer = *op.called[0];
  const Shape& result = reducer.root()->shape();
  if (!result.is_scalar()) {
    return InvalidArgument("needs ", reducer.name(), " to return a scalar, not ", result);
  }
  return AccumulatorTypes(reducer, {result.type()}).status();
}

absl::Status CheckSourceTargetPairs(const Operation& op) {
  Int64s ends[2];
  for (const Int64s& pair : op.attributes.Get(attr::kSourceTargetPairs)) {
    if (pair.size() != 2) return InvalidArgument("has ", Braced(pair), " in source_target_pairs");
    for (int side : {0, 1}) ends[side].push_back(pair[side]);
  }
  const bool by_slices = op.attributes.Find(attr::kPermuteSliceSizes) != nullptr;
  for (int side : {0, 1}) {
    const std::optional<int64_t> id = FindRepeatedOrNegative(ends[side]);
    if (!id || (by_slices && *id >= 0)) continue;
    return InvalidArgument("has ", side == 0 ? "source " : "target ", *id, *id < 0 ? "" : " twice",
                           " in source_target_pairs");
  }
  return absl::OkStatus();
}

Shape TransferState(const Shape& data) {
  return Shape::Tuple({data, Shape::Scalar(ElementType::kU32), Shape::Token()});
}

// The first element of the declared tuple: what an infeed or a recv brings in.
absl::StatusOr<Shape> ReceivedData(const Operation& op) {
  HILO_RETURN_IF_ERROR(ExpectOperand(op, 0, Shape::Token()));
  HILO_ASSIGN_OR_RETURN(const Shape declared, Declared(op));
  const Shape* data = FindSubshape(declared, {0});
  if (!data) return InvalidArgument("must give a tuple that starts with its data, not ", declared);
  return *data;
}

}  // namespace

absl::StatusOr<Shape> InferAllGather(const Operation& op) {
  if (op.opcode == Opcode::kAllGather) return InferResized(op, op.declared, /*grows=*/true);
  const Shape* declared = op.declared ? FindSubshape(*op.declared, {1}) : nullptr;
  HILO_ASSIGN_OR_RETURN(const Shape result, InferResized(op, declared, /*grows=*/true));
  return Shape::Tuple({TupleUnlessSingle(OperandShapes(op)), result});
}

absl::StatusOr<Shape> InferAllReduce(const Operation& op) {
  HILO_RETURN_IF_ERROR(CheckReplicaGroups(op));
  HILO_RETURN_IF_ERROR(CheckCollectiveReducer(op));
  return TupleUnlessSingle(OperandShapes(op));
}

absl::StatusOr<Shape> InferReduceScatter(const Operation& op) {
  HILO_RETURN_IF_ERROR(CheckCollectiveReducer(op));
  return InferResized(op, op.declared, /*grows=*/false);
}

absl::StatusOr<Shape> InferAllToAll(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const int64_t participants, GroupSize(op));
  if (op.attributes.Get(attr::kDimensions).empty()) {
    if (participants > 0) HILO_RETURN_IF_ERROR(ExpectOperandCount(op, participants));
    for (int64_t i = 1; i < std::ssize(op.operands); ++i) {
      HILO_RETURN_IF_ERROR(ExpectOperand(op, i, OperandShape(op, 0)));
    }
    return Shape::Tuple(OperandShapes(op));
  }
  HILO_RETURN_IF_ERROR(ExpectOperandCount(op, 1));
  HILO_RETURN_IF_ERROR(SoleDimension(op, OperandShape(op, 0)).status());
  return OperandShape(op, 0);
}

absl::StatusOr<Shape> InferRaggedAllToAll(const Operation& op) {
  HILO_RETURN_IF_ERROR(CheckReplicaGroups(op));
  const Shape& input = OperandShape(op, 0);
  const Shape& output = OperandShape(op, 1);
  const auto row = [](const Shape& array) {
    return Shape(array.type(), Int64Span(array.dimensions()).subspan(1));
  };
  if (input.is_scalar() || output.is_scalar() || row(input) != row(output)) {
    return InvalidArgument("cannot send rows of ", input, " to ", output);
  }
  for (int64_t i = 2; i < std::ssize(op.operands); ++i) {
    HILO_RETURN_IF_ERROR(ExpectIntegers(op, i));
    HILO_RETURN_IF_ERROR(ExpectSameDimensions(op, 2, i));
  }
  return OperandShape(op, 1);
}

absl::StatusOr<Shape> InferCollectiveBroadcast(const Operation& op) {
  HILO_RETURN_IF_ERROR(CheckReplicaGroups(op));
  return TupleUnlessSingle(OperandShapes(op));
}

absl::StatusOr<Shape> InferCollectivePermute(const Operation& op) {
  HILO_RETURN_IF_ERROR(ExpectAtLeastOperands(op, 1));
  HILO_RETURN_IF_ERROR(CheckSourceTargetPairs(op));
  Shapes parts(2, TupleUnlessSingle(OperandShapes(op)));  // What is sent, and what is received.
  if (op.attributes.Find(attr::kPermuteSliceSizes)) {
    HILO_RETURN_IF_ERROR(ExpectOperandCount(op, 4));
    parts = {OperandShape(op, 0), OperandShape(op, 1)};
  }
  if (op.opcode == Opcode::kCollectivePermute) return parts[1];
  if (op.declared && op.declared->elements().size() > 2) {
    parts.insert(parts.end(), op.declared->elements().begin() + 2, op.declared->elements().end());
  }
  return Shape::Tuple(std::move(parts));
}

absl::StatusOr<Shape> InferInfeed(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Shape data, ReceivedData(op));
  return Shape::Tuple({data, Shape::Token()});
}

absl::StatusOr<Shape> InferOutfeed(const Operation& op) {
  HILO_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape::Token()));
  const Shape* data = op.attributes.Find(attr::kOutfeedShape);
  if (data) HILO_RETURN_IF_ERROR(ExpectOperand(op, 0, *data));
  return Shape::Token();
}

absl::StatusOr<Shape> InferSend(const Operation& op) {
  HILO_RETURN_IF_ERROR(ExpectOperand(op, 1, Shape::Token()));
  return TransferState(OperandShape(op, 0));
}

absl::StatusOr<Shape> InferRecv(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Shape data, ReceivedData(op));
  return TransferState(data);
}

absl::StatusOr<Shape> InferTransferDone(const Operation& op) {
  const Shape& state = OperandShape(op, 0);
  const Shape* data = FindSubshape(state, {0});
  if (!data || state != TransferState(*data)) {
    return InvalidArgument("needs the (data, u32[], token[]) of a transfer, not ", state);
  }
  return op.opcode == Opcode::kSendDone ? Shape::Token() : Shape::Tuple({*data, Shape::Token()});
}

}  // namespace hilo::inference
