#include "ir/shape_inference.h"

#include <optional>

#include "ir/inference/checks.h"
#include "ir/inference/rules.h"
#include "ir/schema.h"

namespace hilo {
namespace inference {
namespace {

enum class OperandKind : uint8_t { kArrays, kUnboundedArrays, kAny };
constexpr int kAnyNumber = -1;

struct Rule {
  absl::StatusOr<Shape> (*infer)(const Operation&);
  OperandKind operands;
  int computations = 0;
};

absl::StatusOr<Shape> InferIdentity(const Operation& op) { return OperandShape(op, 0); }
absl::StatusOr<Shape> InferTuple(const Operation& op) { return Shape::Tuple(OperandShapes(op)); }
absl::StatusOr<Shape> InferId(const Operation&) { return Shape::Scalar(ElementType::kU32); }

Rule RuleFor(Opcode opcode) {
  using enum Opcode;
  using enum OperandKind;
  switch (opcode) {
    case kParameter: return {Declared, kAny};
    case kCopy:
    case kDomain:
    case kOptimizationBarrier: return {InferIdentity, kAny};
    case kPartitionId:
    case kReplicaId: return {InferId, kAny};
    case kTuple: return {InferTuple, kAny};
    case kCompare: return {InferCompare, kUnboundedArrays};
    case kSelect: return {InferSelect, kUnboundedArrays};
    case kClamp: return {InferClamp, kUnboundedArrays};
    case kConvert: return {InferConvert, kUnboundedArrays};
    case kStochasticConvert: return {InferStochasticConvert, kUnboundedArrays};
    case kReducePrecision: return {InferReducePrecision, kUnboundedArrays};
    case kConstant: return {InferConstant, kArrays};
    case kIota: return {InferIota, kArrays};
    case kBitcast: return {InferBitcast, kAny};
    case kBitcastConvert: return {InferBitcastConvert, kArrays};
    case kBroadcast: return {InferBroadcast, kArrays};
    case kConcatenate: return {InferConcatenate, kArrays};
    case kDynamicSlice: return {InferDynamicSlice, kArrays};
    case kDynamicUpdateSlice: return {InferDynamicUpdateSlice, kArrays};
    case kPad: return {InferPad, kArrays};
    case kReshape: return {InferReshape, kArrays};
    case kReverse: return {InferReverse, kArrays};
    case kSlice: return {InferSlice, kArrays};
    case kTranspose: return {InferTranspose, kArrays};
    case kDynamicReshape: return {InferDynamicReshape, kArrays};
    case kGetDimensionSize: return {InferGetDimensionSize, kUnboundedArrays};
    case kSetDimensionSize: return {InferSetDimensionSize, kArrays};
    case kGather: return {InferGather, kArrays};
    case kTopK: return {InferTopK, kArrays};
    case kDot: return {InferDot, kArrays};
    case kRaggedDot: return {InferRaggedDot, kArrays};
    case kScaledDot: return {InferScaledDot, kArrays};
    case kConvolution: return {InferConvolution, kArrays};
    case kCholesky: return {InferCholesky, kArrays};
    case kTriangularSolve: return {InferTriangularSolve, kArrays};
    case kFft: return {InferFft, kArrays};
    case kRng: return {InferRng, kArrays};
    case kRngBitGenerator: return {InferRngBitGenerator, kArrays};
    case kRngGetAndUpdateState: return {InferRngGetAndUpdateState, kArrays};
    case kAllToAll: return {InferAllToAll, kArrays};
    case kRaggedAllToAll: return {InferRaggedAllToAll, kArrays};
    case kCollectiveBroadcast: return {InferCollectiveBroadcast, kArrays};
    case kScatter: return {InferScatter, kArrays, 1};
    case kMap: return {InferMap, kArrays, 1};
    case kReduce: return {InferReduce, kArrays, 1};
    case kReduceWindow: return {InferReduceWindow, kArrays, 1};
    case kScan: return {InferScan, kArrays, 1};
    case kSort: return {InferSort, kArrays, 1};
    case kReduceScatter: return {InferReduceScatter, kArrays, 1};
    case kSelectAndScatter: return {InferSelectAndScatter, kArrays, 2};
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining: return {InferBatchNorm, kArrays};
    case kAllGather:
    case kAllGatherStart: return {InferAllGather, kArrays};
    case kAllReduce:
    case kAllReduceStart: return {InferAllReduce, kArrays, 1};
    case kCollectivePermute:
    case kCollectivePermuteStart: return {InferCollectivePermute, kAny};
    case kGetTupleElement: return {InferGetTupleElement, kAny};
    case kAfterAll: return {InferAfterAll, kAny};
    case kAddDependency: return {InferAddDependency, kAny};
    case kAsyncUpdate: return {InferAsyncUpdate, kAny};
    case kCopyStart: return {InferCopyStart, kAny};
    case kInfeed: return {InferInfeed, kAny};
    case kOutfeed: return {InferOutfeed, kAny};
    case kSend: return {InferSend, kAny};
    case kRecv: return {InferRecv, kAny};
    case kSendDone:
    case kRecvDone: return {InferTransferDone, kAny};
    case kCall:
    case kFusion: return {InferCall, kAny, 1};
    case kWhile: return {InferWhile, kAny, 2};
    case kConditional: return {InferConditional, kAny, kAnyNumber};
    case kCustomCall: return {InferCustomCall, kAny, kAnyNumber};
    case kAsyncStart: return {InferAsyncStart, kAny, 1};
    case kAsyncDone:
    case kAllGatherDone:
    case kAllReduceDone:
    case kCollectivePermuteDone:
    case kCopyDone: return {InferAsyncDone, kAny};
    default:
      HILO_CHECK(IsElementwise(opcode), "no rule gives the shape of ", opcode);
      return {InferElementwise, kUnboundedArrays};
  }
}

absl::Status CheckOperands(const Operation& op, OperandKind kind) {
  if (kind == OperandKind::kAny) return absl::OkStatus();
  for (const Instruction* operand : op.operands) {
    const Shape& shape = operand->shape();
    if (!shape.is_array()) {
      return InvalidArgument("takes arrays, but its operand ", operand->name(), " is ", shape);
    }
    if (kind == OperandKind::kArrays && !shape.is_static() &&
        Contains(shape.dimensions(), Shape::kUnbounded)) {
      return InvalidArgument("cannot take ", shape, ", which has an unbounded dimension");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckCallees(const Operation& op, int count) {
  if (count != kAnyNumber && std::ssize(op.called) != count) {
    return InvalidArgument("calls ", Counted(std::ssize(op.called), "computation"), ", but ",
                           op.opcode, " takes ", count);
  }
  for (const Computation* callee : op.called) {
    if (!callee->root()) return InvalidArgument("calls ", callee->name(), ", which is empty");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckForm(const Operation& op) {
  if (const std::optional<int> arity = Arity(op.opcode)) {
    HILO_RETURN_IF_ERROR(ExpectOperandCount(op, *arity));
  }
  for (AttributeId id : RequiredAttributes(op.opcode)) {
    if (!op.attributes.Find(id)) return InvalidArgument("lacks the attribute ", id);
  }
  return CheckCallees(op, RuleFor(op.opcode).computations);
}

}  // namespace inference

absl::StatusOr<Shape> InferShape(const Operation& operation) {
  const inference::Rule rule = inference::RuleFor(operation.opcode);
  HILO_RETURN_IF_ERROR(inference::CheckForm(operation));
  HILO_RETURN_IF_ERROR(inference::CheckOperands(operation, rule.operands));
  return rule.infer(operation);
}

}  // namespace hilo
