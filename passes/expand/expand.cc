#include "passes/expand/expand.h"

#include <algorithm>

#include "ir/attribute_support.h"
#include "ir/fusion.h"
#include "ir/status.h"
#include "passes/expand/accumulators.h"
#include "passes/expand/arg_reductions.h"
#include "passes/expand/batch_norm.h"
#include "passes/expand/dots.h"
#include "passes/expand/expander.h"
#include "passes/expand/fft.h"
#include "passes/expand/linear_algebra.h"
#include "passes/expand/markers.h"
#include "passes/expand/operand_forms.h"
#include "passes/expand/ragged_dots.h"
#include "passes/expand/random_numbers.h"
#include "passes/expand/result_accuracy.h"
#include "passes/expand/scalar_computations.h"
#include "passes/expand/select_and_scatter.h"
#include "passes/expand/serial_loops.h"
#include "passes/expand/small_lapack_calls.h"
#include "passes/expand/zero_sized.h"
#include "passes/simplify/inliner.h"

namespace hilo {
namespace {

using enum Opcode;

bool IsPrimitive(Opcode opcode) {
  constexpr Opcode kOthers[] = {
      kBitcastConvert, kConstant, kIota,       kBroadcast,   kReshape,      kTranspose,
      kSlice,          kReverse,  kPad,        kConcatenate, kDynamicSlice, kDynamicUpdateSlice,
      kCopy,           kGather,   kScatter,    kReduce,      kReduceWindow, kSort,
      kTopK,           kDot,      kConvolution};
  return IsElementwise(opcode) || std::ranges::count(kOthers, opcode);
}

bool IsPlumbing(Opcode opcode) {
  return opcode == kParameter || opcode == kTuple || opcode == kGetTupleElement;
}

bool IsCommand(Opcode opcode) {
  if (opcode == kCopyStart || opcode == kCopyDone) return false;
  return IsPlumbing(opcode) || IsControlFlow(opcode) || IsCollective(opcode) ||
         IsAsyncStart(opcode) || IsAsyncDone(opcode) || opcode == kFusion || opcode == kAfterAll ||
         opcode == kOptimizationBarrier || opcode == kReplicaId || opcode == kPartitionId ||
         opcode == kCustomCall || opcode == kRngGetAndUpdateState;
}

absl::Status CheckEach(const Module& module, absl::Status (*check)(const Instruction&)) {
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* instruction : computation->PostOrder())
      HILO_RETURN_IF_ERROR(check(*instruction));
  }
  return absl::OkStatus();
}

// The name in the user's module, where the instruction may have been copied since.
std::string UserName(const Instruction& instruction) {
  return instruction.origins()[0]->instruction;
}

absl::Status CheckSupported(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode();
  if (!instruction.shape().is_static()) {
    return Unimplemented(UserName(instruction), " has the dynamic shape ", instruction.shape(),
                         "; dynamic shapes are not supported");
  }
  constexpr Opcode kRefused[] = {kInfeed, kOutfeed,  kSend,           kSendDone,
                                 kRecv,   kRecvDone, kDynamicReshape, kSetDimensionSize};
  if (std::ranges::count(kRefused, opcode))
    return Unimplemented(UserName(instruction), ": ", opcode, " is not supported");
  const ElementType type = instruction.shape().type();
  if (type == ElementType::kOpaque || type == ElementType::kBuffer ||
      (opcode == kStochasticConvert && !IsInteger(type))) {
    return Unimplemented(UserName(instruction), ": ", opcode, " to ", type, " is not supported");
  }
  HILO_RETURN_IF_ERROR(CheckAttributesSupported(instruction));
  return CheckBuiltinCall(instruction);
}

absl::Status CheckPrimitive(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode();
  // Some instructions of another opcode have a kernel of their own, as a small solve does.
  if (!IsPrimitive(opcode) && KindOf(instruction) != FusionKind::kLoop) return absl::OkStatus();
  const auto refusal = [&](const auto&... cause) {
    return Unimplemented(UserName(instruction), ": ", opcode, cause...);
  };
  if ((!IsPrimitive(opcode) && !IsCommand(opcode)) ||
      BuiltinCallOf(instruction) != BuiltinCall::kNone) {
    Shapes operands;
    for (const Instruction* operand : instruction.operands()) operands.push_back(operand->shape());
    return refusal(" from ", Shape::Tuple(operands), " to ", instruction.shape(),
                   " is not supported");
  }
  if (IsPrimitive(opcode) || IsCollective(opcode)) {
    for (const Computation* callee : instruction.called_computations()) {
      if (IsFlat(*callee)) continue;
      return refusal(" is not supported with ", callee->name(),
                     ", which does more than elementwise work on scalars");
    }
  }
  if (!IsPrimitive(opcode) || opcode == kConstant) return absl::OkStatus();
  if (IsEmpty(&instruction) || std::ranges::any_of(instruction.operands(), IsEmpty)) {
    return refusal(" still has an array without elements");
  }
  const auto is_uniform = [&](const Instruction* operand) {
    const Shape& last = instruction.operands().back()->shape();
    const bool may_differ = opcode == kSelect || opcode == kStochasticConvert;
    return operand->shape().dimensions() == last.dimensions() &&
           (may_differ || operand->shape() == last);
  };
  if (IsElementwise(opcode) && !std::ranges::all_of(instruction.operands(), is_uniform)) {
    return refusal(" still has operands of different shapes");
  }
  return absl::OkStatus();
}

// Expansion can put a loop or a library call into a fusion, which then cannot be one kernel.
absl::StatusOr<bool> DissolveFusionsOfCommands(Module& module) {
  const auto fits_kernel = [](const Instruction* inner) {
    return (IsPrimitive(inner->opcode()) || IsPlumbing(inner->opcode())) && !IsEmpty(inner);
  };
  const auto wanted = [&](const Instruction& fusion) {
    return fusion.is(kFusion) &&
           !std::ranges::all_of(fusion.called_computation()->PostOrder(), fits_kernel);
  };
  return ExpandEach(module, wanted, [](Builder&, const Instruction& fusion) {
    return InlineComputation(*fusion.called_computation(), fusion.operands(), fusion);
  });
}

}  // namespace

std::vector<ExpansionPass> ExpansionPasses() {
  // clang-format off
  const ExpansionPass drop_empty_arrays =
    {"zero-sized-hlo-elimination", "Removes the operations on empty arrays", EliminateZeroSizedArrays};
  return {
    {"rng-expander", "Makes the hidden state of rng a value", ExpandRng},
    {"marker-remover", "Removes sharding annotations, domains and the like", RemoveMarkers},
    {"result-accuracy-expander", "Computes a function in f64 where its result_accuracy needs that", ExpandResultAccuracy},
    {"topk-call-expander", "Turns the TopK custom call into topk", ExpandTopKCalls},
    drop_empty_arrays,  // So that the next ones may count on having elements.
    {"scan-expander", "Expands scan to a loop", ExpandScans},
    // What this one makes in a reducer has yet to be flattened.
    {"bitcast-dtypes-expander", "Expands a bitcast-convert that changes the width to shifts", ExpandBitcastConverts},
    {"map-inliner", "Expands map, and flattens reducers and comparators", FlattenScalarComputations},
    {"arg-reduction-normalizer", "Brings argmax and argmin into a form that commutes", MakeArgReductionsCommute},
    {"select-and-scatter-expander", "Expands select-and-scatter to a reduce-window and a scatter", ExpandSelectAndScatter},
    {"accumulator-widener", "Makes reducers of narrow floats accumulate in f32", WidenAccumulators},
    {"scatter-normalizer", "Turns long subtractions into sums, and orders overlapping updates by window", NormalizeScatters},
    {"serial-loop-expander", "Expands to a loop what has a reducer or comparator that no kernel can hold", ExpandToSerialLoops},
    {"batchnorm-expander", "Expands batch normalization to reductions and arithmetic", ExpandBatchNorm},
    {"rng-bit-generator-expander", "Expands rng-bit-generator to integer arithmetic", ExpandRngBitGenerators},
    {"ragged-dot-rewriter", "Expands ragged-dot to one batched dot over tiles", ExpandRaggedDots},
    {"scaled-dot-rewriter", "Expands scaled-dot to multiplies and a dot", ExpandScaledDots},
    {"dot-algorithm-rewriter", "Rounds the operands of a dot as its algorithm asks", ExpandDotAlgorithms},
    {"small-lapack-expander", "Replaces LAPACK calls on small matrices by operations that have a kernel", ExpandSmallLapackCalls},
    {"large-matrix-expander", "Expands to loops the solves and factorizations that are too large for a kernel", ExpandLargeMatrixOperations},
    {"eigh-expander", "Expands the Eigh custom call to Jacobi rotations", ExpandEigh},
    {"tridiagonal-solve-expander", "Expands the tridiagonal solve custom call to loops", ExpandTridiagonalSolve},
    {"fft-expander", "Expands fft to transforms along one axis", ExpandFft},
    {"operand-normalizer", "Makes implicit conversions and broadcasts explicit", NormalizeOperands},
    drop_empty_arrays,
    {"fusion-dissolver", "Inlines a fusion that has come to hold a loop or a library call", DissolveFusionsOfCommands},
  };
  // clang-format on
}

absl::StatusOr<bool> ExpandToPrimitives(Module& module) {
  bool changed = module.RemoveUnreachableComputations();
  HILO_RETURN_IF_ERROR(CheckEach(module, CheckSupported));
  for (const ExpansionPass& pass : ExpansionPasses()) {
    HILO_ASSIGN_OR_RETURN(const bool expanded, pass.run(module));
    changed |= expanded;
  }
  module.RemoveUnreachableComputations();
  HILO_RETURN_IF_ERROR(CheckPrimitives(module));
  return changed;
}

absl::Status CheckPrimitives(const Module& module) { return CheckEach(module, CheckPrimitive); }

absl::StatusOr<bool> RemoveOptimizationBarriers(Module& module) {
  return ExpandEach(module, kOptimizationBarrier,
                    [](Builder&, const Instruction& barrier) { return barrier.operand(0); });
}

}  // namespace hilo
