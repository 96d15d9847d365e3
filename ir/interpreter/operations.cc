#include "ir/interpreter/operations.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/attribute_support.h"
#include "ir/builtin_calls.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

using enum Opcode;

absl::StatusOr<Literal> Elementwise(const Instruction& instruction, Operands operands) {
  HILO_ASSIGN_OR_RETURN(const ElementOperation operation, ElementOperation::For(instruction));
  HILO_ASSIGN_OR_RETURN(Literal result, Literal::Create(instruction.shape()));
  const Literal& x = operands[0];
  const Literal& y = operands[operands.size() > 1];
  const Literal& z = operands.back();
  // The predicate of a select and the bounds of a clamp may be scalars.
  const int64_t x_step = x.shape().rank() > 0;
  const int64_t z_step = z.shape().rank() > 0;
  const Reader xs(x), ys(y), zs(z);
  const Writer out(result);
  const int64_t count = result.shape().element_count();
  for (int64_t i = 0; i < count; ++i) out.Set(i, operation(xs[i * x_step], ys[i], zs[i * z_step]));
  return result;
}

absl::StatusOr<Literal> CustomCall(const Instruction& call, Literals operands) {
  HILO_RETURN_IF_ERROR(CheckBuiltinCall(call));
  switch (BuiltinCallOf(call)) {
    case BuiltinCall::kIdentity:
      if (operands.size() == 1 && operands[0].shape() == call.shape()) return operands[0];
      return Literal::Tuple(std::move(operands));
    case BuiltinCall::kAllocate: return Literal::Create(call.shape());
    case BuiltinCall::kTopK: return TopK(call.shape(), operands[0], /*largest=*/true);
    case BuiltinCall::kQr: return Qr(call, operands);
    case BuiltinCall::kHouseholderProduct: return HouseholderProduct(call, operands);
    case BuiltinCall::kLu: return Lu(call, operands);
    case BuiltinCall::kEigh: return Eigh(call, operands);
    case BuiltinCall::kPerturbedTridiagonalSolve: return PerturbedTridiagonalSolve(call, operands);
    case BuiltinCall::kDft:
    case BuiltinCall::kInverseDft: return DftAlongAxis(call, operands[0]);
    case BuiltinCall::kNone: break;
  }
  return Unimplemented(call.name(), ": the interpreter does not know the custom call target \"",
                       call.Get(attr::kCustomCallTarget), "\"");
}

absl::StatusOr<Literal> CopyStart(const Instruction& start, const Literal& x) {
  HILO_ASSIGN_OR_RETURN(Literal context, Literal::Create(start.shape().element(2)));
  return Literal::Tuple({x, x, std::move(context)});
}

// XLA lets these mix float types. They mean what they would after a conversion to the result's.
absl::Status ConvertMixedPrecision(const Instruction& instruction, Literals& operands) {
  const Opcode opcode = instruction.opcode();
  if (opcode != kConcatenate && opcode != kPad && opcode != kDynamicUpdateSlice) {
    return absl::OkStatus();
  }
  for (Literal& operand : operands) {
    if (!IsFloat(operand.shape().type())) continue;
    HILO_ASSIGN_OR_RETURN(operand, Converted(operand, instruction.shape().type()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Literal> Evaluate(const Instruction& instruction, Literals operands,
                                 const Evaluator& evaluator, WideReducers& wide_reducers) {
  HILO_RETURN_IF_ERROR(CheckAttributesSupported(instruction));
  if (IsElementwise(instruction.opcode())) return Elementwise(instruction, operands);
  HILO_RETURN_IF_ERROR(ConvertMixedPrecision(instruction, operands));
  const Shape& shape = instruction.shape();
  const auto function = [&](int64_t i) {
    return ScalarFunction(*instruction.called_computation(i), evaluator);
  };
  const auto reducer = [&](int64_t i) {
    return ScalarFunction(*instruction.called_computation(i), evaluator, wide_reducers);
  };
  switch (instruction.opcode()) {
    case kTuple: return Literal::Tuple(std::move(operands));
    case kGetTupleElement: return operands[0].elements()[instruction.tuple_index()];
    case kAfterAll: return Literal::Token();
    case kCopy:
    case kAddDependency:
    case kOptimizationBarrier:
    case kDomain:
    case kAsyncUpdate:
    case kAllReduceDone: return std::move(operands[0]);
    case kCopyStart: return CopyStart(instruction, operands[0]);
    case kCopyDone: return operands[0].elements()[0];
    case kAsyncDone:
    case kAllGatherDone:
    case kCollectivePermuteDone: return operands[0].elements()[1];
    case kGetDimensionSize:
      return Literal::FromIntegers(shape,
                                   {operands[0].shape().dimension(instruction.dimensions()[0])});
    case kIota: return Iota(instruction);
    case kBitcast: return Bitcast(instruction, operands[0]);
    case kBitcastConvert: return BitcastConvert(operands[0], shape);
    case kBroadcast: return Broadcast(instruction, operands[0]);
    case kConcatenate: return Joined(operands, instruction.dimensions()[0]);
    case kDynamicSlice: return DynamicSlice(instruction, operands);
    case kDynamicUpdateSlice: return DynamicUpdateSlice(std::move(operands));
    case kPad: return Pad(instruction, operands);
    case kReshape: return Reshaped(operands[0], shape.dimensions());
    case kReverse: return Reverse(instruction, operands[0]);
    case kSlice: return Slice(instruction, operands[0]);
    case kTranspose: return Transposed(operands[0], instruction.dimensions());
    case kGather: return Gather(instruction, operands);
    case kScatter: return Scatter(instruction, std::move(operands), reducer(0));
    case kMap: {
      ScalarFunction mapped = function(0);
      return Map(shape, operands, mapped);
    }
    case kReduce: return Reduce(instruction, operands, reducer(0));
    case kReduceWindow: return ReduceWindow(instruction, operands, reducer(0));
    case kSelectAndScatter: return SelectAndScatter(instruction, operands, function(0), reducer(1));
    case kScan: return Scan(instruction, operands, evaluator);
    case kSort: return Sort(instruction, operands, function(0));
    case kTopK: return TopK(shape, operands[0], instruction.GetOr(attr::kLargest, true));
    case kDot: return Dot(instruction, operands);
    case kRaggedDot: return RaggedDot(instruction, operands);
    case kScaledDot: return ScaledDot(instruction, operands);
    case kConvolution: return Convolution(instruction, operands);
    case kCholesky: return Cholesky(instruction, operands);
    case kTriangularSolve: return TriangularSolve(instruction, operands);
    case kFft: return Fft(instruction, operands[0]);
    case kBatchNormGrad:
    case kBatchNormInference:
    case kBatchNormTraining: return BatchNorm(instruction, operands);
    case kRngBitGenerator: return RngBitGenerator(instruction, operands[0]);
    case kCustomCall: return CustomCall(instruction, std::move(operands));
    default:
      return Unimplemented(instruction.name(), ": ", instruction.opcode(), " is not supported");
  }
}

double EstimateWork(const Instruction& instruction) {
  if (instruction.is(kTuple) || instruction.is(kGetTupleElement) || instruction.is(kParameter) ||
      instruction.is(kConstant) || IsControlFlow(instruction.opcode())) {
    return 1;
  }
  const auto elements = [](const Shape& shape) {
    double count = 0;
    for (const Shape& leaf : shape.Leaves()) count += static_cast<double>(leaf.element_count());
    return count;
  };
  const double written = elements(instruction.shape());
  double read = 0;
  for (const Instruction* operand : instruction.operands()) read += elements(operand->shape());
  double work = 1 + read + written;
  switch (instruction.opcode()) {
    case kDot:
    case kRaggedDot:
    case kScaledDot:
      work += written *
              static_cast<double>(Product(Select(instruction.operand(0)->shape().dimensions(),
                                                 instruction.Get(attr::kLhsContractingDims))));
      break;
    case kConvolution: {
      const int64_t features =
          instruction.shape().dimension(instruction.Get(attr::kDimLabels).output_feature);
      work += written * elements(instruction.operand(1)->shape()) /
              static_cast<double>(std::max<int64_t>(features, 1));
      break;
    }
    case kReduceWindow:
    case kSelectAndScatter:
      for (const WindowDimension& dimension : instruction.Get(attr::kWindow)) {
        work *= static_cast<double>(dimension.size);
      }
      break;
    case kSort:
    case kTopK:
    case kFft: work *= 1 + std::log2(work); break;
    case kCholesky:
    case kTriangularSolve:
    case kCustomCall: work *= std::sqrt(work); break;
    default: break;
  }
  if (instruction.is(kFusion)) return work;
  for (const Computation* called : instruction.called_computations()) {
    work *= static_cast<double>(std::max<int64_t>(called->instruction_count() - 2, 1));
  }
  return work;
}

}  // namespace hilo::interpreter
