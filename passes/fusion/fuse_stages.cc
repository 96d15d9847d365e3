#include "passes/fusion/fuse_stages.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/contraction.h"
#include "ir/fusion.h"
#include "ir/index_map.h"
#include "passes/fusion/stage_outliner.h"
#include "passes/rewritable.h"

namespace hilo {
namespace {

using enum Opcode;

// How many times as long as the outer matmuls are deep both sides must be. A kernel that computes
// the pairs again pays for those matmuls again, and saves only memory traffic. And without a
// softmax the region may be a layer of a narrow network, for which the matmul kernel is made.
// On a Zen 5, gradients with ratios of 1.5 to 4 were about level with ordinary kernels.
constexpr int64_t kLeastRatioToRecompute = 4;
constexpr int64_t kLeastRatioWithoutSoftmax = 16;
// Deeper matmuls outweigh the work on the pairs, as in the last layer of a language model. Their
// gradient is slower in a staged kernel, and is fused only where the pairs would take much memory.
constexpr int64_t kDeepMatmul = 128;
constexpr int64_t kLeastRatioOfDeepGradient = 16;
// Of a region without a softmax. Shorter sides are features more often than points.
constexpr int64_t kLeastShortSide = 64;
constexpr int64_t kLeastLongSide = 256;

// Code for each of 64 coordinates took 1.3 s longer to compile on a Zen 5, and saved 40 ms for each
// million pairs. So a point with many coordinates needs many pairs.
constexpr int64_t kFewCoordinates = 16;
constexpr int64_t kLeastPairsForManyCoordinates = 1 << 22;
constexpr int64_t kMostPointwiseCoordinates = 4;

bool TakesTooLongToCompile(const PairRegion& region, const PairSpace& space) {
  const int64_t pairs = space.axes.SizeOf(space.All());
  return pairs < kLeastPairsForManyCoordinates &&
         std::ranges::any_of(
             region.members,
             [&](const Instruction* member) {
               return member->shape().element_count() > kFewCoordinates * pairs;
             });
}

// Each kernel computes the pairs again, and an unrolled iteration such as Sinkhorn's has a kernel
// for each step. On a Zen 5, 10 to 40 kernels over half a million pairs took 2 to 10 times as long
// as storing them. The gradient of a softmax along both sides needs six kernels. The limit on
// memory is an estimate.
constexpr size_t kMostKernels = 6;
constexpr int64_t kMostPairsToStore = 1 << 26;

bool RecomputesTooOften(const PairSpace& space, const StageSchedule& schedule) {
  return schedule.kernels.size() > kMostKernels &&
         space.axes.SizeOf(space.All()) <= kMostPairsToStore;
}

bool IsWorthFusing(const PairRegion& region, const PairSpace& space, const StageSchedule& schedule,
                   const FuseStagesOptions& options) {
  if (TakesTooLongToCompile(region, space) || RecomputesTooOften(space, schedule)) return false;
  const Int64s sides = {space.axes.SizeOf(space.sides[0]), space.axes.SizeOf(space.sides[1])};
  for (const StagedKernel& kernel : schedule.kernels) {
    if (sides[1 - kernel.column_side] < options.least_rows) return false;
  }
  const auto [short_side, long_side] = std::ranges::minmax(sides);
  const bool has_long_sides = short_side >= kLeastShortSide && long_side >= kLeastLongSide;
  if (region.kind == PairKind::kFormula) {
    // Ordinary kernels would store the distances, and have their lanes across the coordinates.
    if (std::ranges::count(region.members, kReduce, &Instruction::opcode) > 0)
      return short_side >= options.least_rows;
    // One reduce of an elementwise formula is an ordinary kernel, which stores no pairs either.
    return has_long_sides && (region.sinks.size() > 1 || region.sinks[0]->is(kDot));
  }
  int64_t depth = 0;
  for (const Instruction* member : region.members) {
    if (member->is(kDot)) depth = std::max(depth, StepCount(*member));
  }
  if (!schedule.normalizes_rows)
    return has_long_sides && short_side >= kLeastRatioWithoutSoftmax * depth;
  const StagedKernel& first = schedule.kernels[0];
  const bool sums_both_sides =
      std::ranges::count(first.sinks, 1 - first.column_side, &StagedSink::summed_side) > 0;
  if (depth > kDeepMatmul && (schedule.kernels.size() > 1 || sums_both_sides))
    return short_side >= kLeastRatioOfDeepGradient * depth;
  if (schedule.kernels.size() > 1) return short_side >= kLeastRatioToRecompute * depth;
  return sides[first.column_side] > depth;
}

// A dot of pairs that is no matmul, but works on the few coordinates of each pair. Examples are
// einsum("ijk,ijk->ij"), einsum("ij,ijk->ik"), einsum("ijk,kl->ijl") and einsum("ijk,ijl->kl").
bool IsPointwiseDot(const Instruction& dot, const PairArrays& arrays) {
  const ElementType type = dot.shape().type();
  if (!dot.is(kDot) || IsPinned(dot) || (type != ElementType::kF32 && type != ElementType::kF64) ||
      dot.operand(0)->shape().type() != type ||
      arrays.KindOf(*dot.operand(arrays.SummedOperand(dot))) == PairKind::kNone) {
    return false;
  }
  const Contraction matmul(dot);
  const auto [narrow, wide] = std::ranges::minmax({matmul.m(), matmul.n()});
  if (matmul.batch() > 1 && std::min(narrow, matmul.k()) == 1) return true;
  if (narrow > kMostPointwiseCoordinates) return false;
  const bool both_are_pairs =
      arrays.KindOf(*dot.operand(1 - arrays.SummedOperand(dot))) != PairKind::kNone;
  return matmul.k() <= kMostPointwiseCoordinates ||
         (both_are_pairs && wide <= kMostPointwiseCoordinates);
}

Instruction* MultiplyAndReduce(const Instruction& dot) {
  Builder b(dot);
  Axes axes;
  const DotAxes labels = LabelDot(axes, dot, 0, axes.AddForDimensions(dot.operand(0)->shape()));
  std::vector<Int64s> dimensions;
  for (int64_t axis : labels.result) dimensions.push_back({axis});
  dimensions.push_back(AxesNotIn(labels.operands[0], labels.result));
  const auto spread = [&](int64_t i) {
    return Arrange(b, axes, dot.operand(i), labels.operands[i], dimensions);
  };
  Instruction* lhs = spread(0);
  return b.ReduceSum(b.Multiply(lhs, spread(1)), {dot.shape().rank()});
}

// Each round finds more pairs behind the dots that the last one has expanded.
bool ExpandPointwiseDots(Computation& computation, const FuseStagesOptions& options) {
  constexpr int kMostRounds = 8;
  bool changed = false;
  for (int round = 0; round < kMostRounds; ++round) {
    const PairArrays arrays(computation, options);
    Instructions dots = computation.PostOrder();
    std::erase_if(dots, [&](const Instruction* dot) { return !IsPointwiseDot(*dot, arrays); });
    if (dots.empty()) break;
    for (Instruction* dot : dots) computation.Replace(dot, MultiplyAndReduce(*dot));
    changed = true;
  }
  return changed;
}

Instruction* MakeFusion(const StagedKernel& kernel, const StagedBody& body) {
  const Instruction& last = *kernel.sinks.back().instruction;
  Instruction* fusion =
      Builder(last).Make(kFusion, body.computation->root()->shape(), body.operands,
                         {{attr::kFusionKind, std::string(RulesOf(FusionKind::kStaged).xla_kind)}},
                         {body.computation});
  fusion->set_name(fusion->module().FreshName("staged_fusion"));
  return fusion;
}

// Stores the plan, once the results that only the kernel itself reads have been dropped.
void DropUnusedResults(Instruction& fusion, KernelPlan plan) {
  Instruction& root = *fusion.called_computation()->root();
  Instructions elements = fusion.Users();
  // A report names a kernel after its first result, and the last sink says the most about it.
  std::ranges::sort(elements, std::greater(), &Instruction::tuple_index);
  Instructions results;
  Shapes shapes;
  for (Instruction* element : elements) {
    shapes.push_back(element->shape());
    results.push_back(root.operand(element->tuple_index()));
    element->Set(attr::kIndex, std::ssize(results) - 1);
  }
  root.SetOperands(results);
  root.set_shape(Shape::Tuple(shapes));
  fusion.set_shape(root.shape());
  plan.results.assign(results.begin(), results.end());
  SetPlan(fusion, std::move(plan));
}

void ReplaceSinks(const PairRegion& region, const PairSpace& space, const StageSchedule& schedule,
                  std::vector<StagedBody> bodies) {
  Instructions fusions;
  absl::flat_hash_map<const Instruction*, Instruction*> replacements;
  for (const StagedKernel& kernel : schedule.kernels) {
    Instruction* fusion = fusions.emplace_back(MakeFusion(kernel, bodies[fusions.size()]));
    for (int64_t i = 0; i < std::ssize(kernel.sinks); ++i) {
      const StagedSink& sink = kernel.sinks[i];
      Builder b(*sink.instruction);
      replacements[sink.instruction] = FinishSink(b, space, sink, b.GetTupleElement(fusion, i));
    }
  }
  for (Instruction* sink : region.sinks) sink->parent().Replace(sink, replacements.at(sink));
  for (size_t i = 0; i < fusions.size(); ++i) {
    if (!fusions[i]->is_removed()) DropUnusedResults(*fusions[i], std::move(bodies[i].plan));
  }
}

bool HasLargeArray(const Computation& computation, const FuseStagesOptions& options) {
  return std::ranges::any_of(computation.PostOrder(), [&](const Instruction* instruction) {
    return instruction->shape().element_count() >=
           std::min(options.least_elements, options.least_formula_elements);
  });
}

// Returns whether the module has changed, if only by bodies that nothing calls.
bool FuseRegion(const PairRegion& region, const PairArrays& arrays,
                const FuseStagesOptions& options) {
  // Fusing one region sweeps up dead code, which another may be part of.
  if (std::ranges::any_of(region.sinks, &Instruction::is_removed)) return false;
  const std::optional<PairSpace> space = FindPairSpace(region, arrays);
  if (!space) return false;
  const std::optional<StageSchedule> schedule = ScheduleStages(region, *space, arrays, options);
  if (!schedule || !IsWorthFusing(region, *space, *schedule, options)) return false;
  std::vector<StagedBody> bodies;
  for (const StagedKernel& kernel : schedule->kernels) {
    std::optional<StagedBody> body = OutlineStages(region, *space, arrays, *schedule, kernel);
    if (!body || std::ranges::count(body->plan.stages, KernelStage::Kind::kOuterMatmul,
                                    &KernelStage::kind) > options.most_outer_matmuls) {
      return true;
    }
    bodies.push_back(std::move(*body));
  }
  ReplaceSinks(region, *space, *schedule, std::move(bodies));
  return true;
}

}  // namespace

absl::StatusOr<bool> FuseStages(Module& module, const FuseStagesOptions& options) {
  bool changed = false;
  for (Computation* computation : RewritableComputations(module)) {
    if (!HasLargeArray(*computation, options)) continue;
    if (options.without_matmuls) changed |= ExpandPointwiseDots(*computation, options);
    // Products come first. Their kernels copy the formulas that they read, such as masks.
    for (const PairKind kind : {PairKind::kProduct, PairKind::kFormula}) {
      if (kind == PairKind::kFormula && !options.without_matmuls) continue;
      const PairArrays arrays(*computation, options);
      for (const PairRegion& region : arrays.Regions(kind))
        changed |= FuseRegion(region, arrays, options);
    }
  }
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

}  // namespace hilo
