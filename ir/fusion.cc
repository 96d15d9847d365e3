#include "ir/fusion.h"

#include <algorithm>

#include "ir/computation.h"
#include "ir/contraction.h"
#include "ir/dft.h"
#include "ir/index_map.h"
#include "ir/small_matrices.h"
#include "ir/status.h"

namespace hilo {
namespace {

// A shorter row does not fill one register of f32, so lanes are better spent across rows.
constexpr int64_t kShortestRow = 16;

// Whether it reduces only the innermost dimensions, and these make a row that is long enough.
bool IsRowReduce(const Instruction& reduce) {
  const Int64s& sizes = reduce.operand(0)->shape().dimensions();
  bool reducing = false;
  for (int64_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] == 1) continue;
    if (reducing && !Contains(reduce.dimensions(), i)) return false;
    reducing = Contains(reduce.dimensions(), i);
  }
  return StepCount(reduce) >= kShortestRow;
}

}  // namespace

std::optional<RunningSum> MatchRunningSum(const Instruction& instruction) {
  if (!instruction.is(Opcode::kReduceWindow)) return std::nullopt;
  std::optional<RunningSum> found;
  const Window& window = instruction.Get(attr::kWindow);
  for (int64_t i = 0; i < window.size(); ++i) {
    if (window[i] == WindowDimension()) continue;
    const int64_t size = instruction.operand(0)->shape().dimension(i);
    const bool forwards = window[i] == WindowDimension{.size = size, .padding_low = size - 1};
    const bool backwards = window[i] == WindowDimension{.size = size, .padding_high = size - 1};
    if (found || !(forwards || backwards)) return std::nullopt;
    found = {i, backwards};
  }
  return found;
}

std::optional<Opcode> MatchBinaryReducer(const Computation& reducer) {
  const Instruction* root = reducer.root();
  if (reducer.parameters().size() != 2 || !IsCommutative(root->opcode()) ||
      root->is(Opcode::kMulhi) ||
      !std::ranges::is_permutation(root->operands(), reducer.parameters())) {
    return std::nullopt;
  }
  return root->opcode();
}

FusionKind KindOf(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kDot:
    case Opcode::kConvolution:
      return Contraction(instruction).IsWorthTiling() ? FusionKind::kContraction
                                                      : FusionKind::kLoop;
    case Opcode::kReduce: return IsRowReduce(instruction) ? FusionKind::kRow : FusionKind::kLoop;
    case Opcode::kReduceWindow:
      return MatchRunningSum(instruction) ? FusionKind::kRunningSum : FusionKind::kLoop;
    case Opcode::kDynamicUpdateSlice: return FusionKind::kUpdateSlice;
    case Opcode::kConcatenate: return FusionKind::kConcatenate;
    case Opcode::kScatter: return FusionKind::kScatter;
    case Opcode::kSort: return FusionKind::kSort;
    case Opcode::kTopK: return FusionKind::kTopK;
    case Opcode::kCholesky:
    case Opcode::kCustomCall:
    case Opcode::kTriangularSolve:
      if (const std::optional<Dft> dft = MatchDft(instruction); dft && FitsDftKernel(*dft)) {
        return FusionKind::kFft;
      }
      return IsSmallMatrixOperation(instruction) ? FusionKind::kSmallMatrices : FusionKind::kLoop;
    default: return FusionKind::kLoop;
  }
}

FusionRules RulesOf(FusionKind kind) {
  switch (kind) {
    case FusionKind::kLoop: return {.may_overwrite_operands = true, .xla_kind = "kLoop"};
    case FusionKind::kRow: return {.may_overwrite_operands = true};
    case FusionKind::kStaged: return {.xla_kind = "kCustom"};
    case FusionKind::kContraction:
      return {.has_hero = true,
              .takes_epilogue = true,
              .reads_only_views = true,
              .may_overwrite_operands = true,
              .xla_kind = "kOutput"};
    case FusionKind::kFft:
    case FusionKind::kSmallMatrices: return {.has_hero = true, .takes_epilogue = true};
    case FusionKind::kUpdateSlice: return {.has_hero = true, .xla_kind = "kLoop"};
    case FusionKind::kConcatenate:
    case FusionKind::kRunningSum:
    case FusionKind::kScatter: return {.has_hero = true};
    case FusionKind::kSort:
    case FusionKind::kTopK: return {.has_hero = true, .reads_only_views = true};
  }
  HILO_UNREACHABLE();
}

}  // namespace hilo
