#include "passes/fusion/split_dots.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/builder.h"
#include "ir/contraction.h"
#include "passes/rewritable.h"

namespace hilo {
namespace {

// On two cores of a Zen 5, splitting gained 75% at 48 by 40 and 8% at 64 by 64. From 128 by 128 up
// it was level. The other limits are estimates.
constexpr int64_t kMostResults = 1 << 14;
constexpr int64_t kLeastWork = 1 << 20;       // In multiply-adds.
constexpr int64_t kLeastStepsForEachRow = 8;  // Or column, if those are more.
constexpr int64_t kLeastStepsOfPart = 512;
constexpr int64_t kLeastParts = 4;
constexpr int64_t kMostParts = 16;

struct Cut {
  size_t contraction;  // Its place in the lists of contracting dimensions.
  int64_t parts;
};

std::optional<Cut> ChooseCut(const Instruction& dot) {
  if (!dot.is(Opcode::kDot) || IsPinned(dot)) return std::nullopt;
  const int64_t results = dot.shape().element_count();
  if (results == 0 || results > kMostResults) return std::nullopt;
  const Contraction matmul(dot);
  const int64_t k = matmul.k();
  if (!matmul.IsWorthTiling() || matmul.batch() > 1 || Product({results, k}) < kLeastWork ||
      k < kLeastStepsForEachRow * std::max(matmul.m(), matmul.n())) {
    return std::nullopt;
  }
  const Int64s& contracting = dot.Get(attr::kLhsContractingDims);
  for (size_t i = 0; i < contracting.size(); ++i) {
    const int64_t size = dot.operand(0)->shape().dimension(contracting[i]);
    // An even number, so that two threads get equal shares.
    for (int64_t parts = std::min(kMostParts, k / kLeastStepsOfPart) / 2 * 2; parts >= kLeastParts;
         parts -= 2) {
      if (size % parts == 0) return Cut{i, parts};
    }
  }
  return std::nullopt;
}

// An operand whose cut dimension has become two, [part][the rest], and its dimension numbers.
struct CutOperand {
  Instruction* array;
  Int64s batch;
  Int64s contracting;
};

CutOperand CutUp(Builder& b, Instruction* operand, Int64s batch, Int64s contracting,
                 const Cut& cut) {
  const int64_t dimension = contracting[cut.contraction];
  Int64s sizes = operand->shape().dimensions();
  sizes[dimension] /= cut.parts;
  sizes.insert(sizes.begin() + dimension, cut.parts);
  for (Int64s* numbers : {&batch, &contracting}) {
    for (int64_t& number : *numbers) number += number >= dimension;
  }
  return {b.Reshape(operand, sizes), Concatenated({dimension}, batch), std::move(contracting)};
}

// The parts are summed in the dot's own accumulator type, so the result is still rounded once.
Instruction* Split(const Instruction& dot, const Cut& cut) {
  Builder b(dot);
  const CutOperand lhs = CutUp(b, dot.operand(0), dot.Get(attr::kLhsBatchDims),
                               dot.Get(attr::kLhsContractingDims), cut);
  const CutOperand rhs = CutUp(b, dot.operand(1), dot.Get(attr::kRhsBatchDims),
                               dot.Get(attr::kRhsContractingDims), cut);
  const Shape shape(AccumulatorType(dot), Concatenated({cut.parts}, dot.shape().dimensions()));
  Instruction* parts = b.Make(Opcode::kDot, shape, {lhs.array, rhs.array}, dot.attributes());
  parts->Set(attr::kLhsBatchDims, lhs.batch);
  parts->Set(attr::kRhsBatchDims, rhs.batch);
  parts->Set(attr::kLhsContractingDims, lhs.contracting);
  parts->Set(attr::kRhsContractingDims, rhs.contracting);
  return b.Convert(b.ReduceSum(parts, {0}), dot.shape().type());
}

}  // namespace

absl::StatusOr<bool> SplitDots(Module& module) {
  bool changed = false;
  for (Computation* computation : RewritableComputations(module)) {
    for (Instruction* dot : computation->PostOrder()) {
      const std::optional<Cut> cut = ChooseCut(*dot);
      if (!cut) continue;
      computation->Replace(dot, Split(*dot, *cut));
      changed = true;
    }
  }
  return changed;
}

}  // namespace hilo
