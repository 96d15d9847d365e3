#include "passes/fusion/stage_outliner.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/contraction.h"
#include "ir/fusion.h"
#include "ir/reducer.h"
#include "ir/stage_walk.h"
#include "passes/fusion/groups.h"

namespace hilo {
namespace {

using enum Opcode;
using StageKind = KernelStage::Kind;

// A formula that is shared by the batch, such as a mask, is computed again for each batch if it has
// at most this many operations. A longer one is read from memory. Not measured.
constexpr int64_t kMostRepeatedOperations = 16;
// These bound the recursion of the elemental emitter and the time to compile.
constexpr int64_t kMostInstructions = 1000;
constexpr size_t kMostElements = 8000;

// Whether it costs a kernel no more than reading its array would.
bool IsFreeToRepeat(const Instruction& value) {
  if (value.is(kConstant)) return value.shape().element_count() == 1;
  if (value.is(kConvert))
    return ByteWidth(value.operand(0)->shape().type()) < ByteWidth(value.shape().type());
  return OnlyMoves(value) || value.is(kIota) || value.is(kDynamicSlice);
}

// The dimensions of an instruction's own array.
std::vector<Int64s> DimensionsOf(const PairSpace& space, const Instruction& instruction) {
  std::vector<Int64s> dimensions;
  for (int64_t axis : space.labels.at(&instruction)) dimensions.push_back({axis});
  return dimensions;
}

// The axes of the result of a sink's stage.
Int64s AxesOfStage(const PairSpace& space, const StagedSink& sink) {
  return Concatenated(space.batch, space.sides[1 - sink.summed_side],
                      space.ExtraAxes(*sink.instruction));
}

// A reduce of few steps as a chain of its operation, so that the kernel has no loop for it.
Instruction* Unroll(Builder& b, const Instruction& reduce, Instruction* x, Instruction* initial) {
  const Opcode opcode = *MatchBinaryReducer(*reduce.called_computation());
  const Int64s& sizes = reduce.shape().dimensions();
  const Int64s kept = Complement(x->shape().rank(), reduce.dimensions());
  x = b.Reshape(b.Transpose(x, Concatenated(kept, reduce.dimensions())),
                Concatenated(sizes, {StepCount(reduce)}));
  Instruction* result = b.Broadcast(initial, sizes);
  for (int64_t i = 0; i < StepCount(reduce); ++i) {
    Instruction* term = b.SliceInDimension(x, std::ssize(sizes), {i, i + 1});
    result = b.Binary(opcode, result, b.Reshape(term, sizes));
  }
  return result;
}

// Whether the stages read each other only as KernelStage promises.
bool ReadsStayInRow(const KernelPlan& plan) {
  IndexContext context;
  const StagePoint point = AnyPoint(context, plan);
  ElementRefs terms;
  absl::flat_hash_set<ElementRef> allowed;
  for (const KernelStage& stage : plan.stages) {
    for (const Instruction* instruction : stage.instructions) {
      if (stage.kind == StageKind::kOuterMatmul) {
        allowed.insert({instruction, PositionInMatrix(context, plan, point)});
        continue;
      }
      for (const ElementRef& term : TermsAt(context, plan, *instruction, point))
        terms.push_back(term);
      if (stage.kind != StageKind::kSweep) continue;
      for (const ElementRef& result : ResultsInRow(context, plan, *instruction, point))
        allowed.insert(result);
    }
  }
  size_t visited = 0;
  const ElementRefs needed =
      ElementsNeeded(context, terms, [&](const ElementRef&) { return ++visited > kMostElements; });
  return visited <= kMostElements && std::ranges::all_of(needed, [&](const ElementRef& element) {
           return !HasSteps(*element.instruction) || allowed.contains(element);
         });
}

class StageOutliner {
 public:
  StageOutliner(const PairRegion& region, const PairSpace& space, const PairArrays& arrays,
                const StageSchedule& schedule, const StagedKernel& kernel)
      : members_(region.members.begin(), region.members.end()),
        space_(space),
        arrays_(arrays),
        schedule_(schedule),
        kernel_(kernel),
        rows_(space.sides[1 - kernel.column_side]),
        columns_(space.sides[kernel.column_side]),
        inner_(Builder(*kernel.sinks[0].instruction).NewComputation("staged")) {}

  std::optional<StagedBody> Run() && {
    Instructions results;
    for (const StagedSink& sink : kernel_.sinks) {
      for (Instruction* operand : sink.instruction->operands()) Copy(operand);
      results.push_back(sink.instruction->is(kDot) ? AddMatmul(sink) : AddSweep(sink));
    }
    Computation* body = inner_.Return(inner_.Tuple(results));
    RemoveUnused(*body);
    const KernelPlan plan = {.kind = FusionKind::kStaged,
                             .results = {results.begin(), results.end()},
                             .batch = space_.axes.SizeOf(space_.batch),
                             .rows = space_.axes.SizeOf(rows_),
                             .row_length = space_.axes.SizeOf(columns_),
                             .stages = OrderStages(*body)};
    if (body->instruction_count() > kMostInstructions || std::ssize(operands_) > kMostArguments ||
        !ReadsStayInRow(plan)) {
      return std::nullopt;
    }
    return StagedBody{body, std::move(operands_), plan};
  }

 private:
  Builder For(const Instruction& origin) { return Builder(inner_.computation(), origin); }

  bool IsInside(const Instruction& value) const {
    if (members_.contains(&value) || schedule_.stored_at[value.id()] > kernel_.level) return true;
    if (arrays_.KindOf(value) == PairKind::kFormula) {
      return arrays_.OperationsOf(value) <= kMostRepeatedOperations ||
             value.shape().element_count() >= space_.axes.SizeOf(space_.All());
    }
    return IsFusible(value) && IsFreeToRepeat(value) && !value.has_control_edges();
  }

  // Copies `value` and what it needs, depth first and from the left.
  void Copy(Instruction* value) {
    for (Instructions pending = {value}; !pending.empty();) {
      Instruction* next = pending.back();
      if (copies_.contains(next)) {
        pending.pop_back();
      } else if (!IsInside(*next)) {
        operands_.push_back(next);
        copies_[next] = For(*next).Parameter(next->shape());
      } else {
        const size_t before = pending.size();
        for (Instruction* operand : std::views::reverse(next->operands())) {
          if (!copies_.contains(operand)) pending.push_back(operand);
        }
        if (pending.size() == before) copies_[next] = CloneOverCopies(*next);
      }
    }
  }

  Instruction* CloneOverCopies(const Instruction& model) {
    Instructions operands;
    for (const Instruction* operand : model.operands()) operands.push_back(copies_.at(operand));
    Builder b = For(model);
    if (model.is(kDot)) return AddOuterMatmul(model);
    if (model.is(kReduce)) return Unroll(b, model, operands[0], operands[1]);
    return inner_.computation().AddClone(model, operands);
  }

  // Operand `i` of a dot or reduce, with these dimensions.
  Instruction* Operand(const Instruction& user, int64_t i, const std::vector<Int64s>& dimensions) {
    Builder b = For(user);
    return Arrange(b, space_.axes, copies_.at(user.operand(i)), space_.AxesOfOperand(user, i),
                   dimensions);
  }

  // A dot of three-dimensional arrays that has the precision and algorithm of `model`.
  Instruction* AddDot(StageKind kind, const Instruction& model, ElementType type, Instruction* lhs,
                      Instruction* rhs) {
    const int64_t lhs_steps = kind == StageKind::kColumnMatmul ? 1 : 2;
    const int64_t rhs_steps = kind == StageKind::kOuterMatmul ? 2 : 1;
    Attributes attributes = model.attributes();
    attributes.Set({attr::kLhsBatchDims, {0}});
    attributes.Set({attr::kRhsBatchDims, {0}});
    attributes.Set({attr::kLhsContractingDims, {lhs_steps}});
    attributes.Set({attr::kRhsContractingDims, {rhs_steps}});
    const Shape shape(type, {lhs->shape().dimension(0), lhs->shape().dimension(3 - lhs_steps),
                             rhs->shape().dimension(3 - rhs_steps)});
    Instruction* dot = For(model).Make(kDot, shape, {lhs, rhs}, std::move(attributes));
    matmuls_.push_back({kind, {dot}});
    return dot;
  }

  Instruction* AddOuterMatmul(const Instruction& dot) {
    const auto has = [&](int64_t operand, const Int64s& side) {
      return !AxesIn(space_.AxesOfOperand(dot, operand), side).empty();
    };
    const int64_t of_rows = has(0, columns_) || has(1, rows_) ? 1 : 0;
    const Int64s steps = space_.SummedAxes(dot);
    Instruction* lhs = Operand(dot, of_rows, {space_.batch, rows_, steps});
    Instruction* rhs = Operand(dot, 1 - of_rows, {space_.batch, columns_, steps});
    Builder b = For(dot);
    return Arrange(b, space_.axes,
                   AddDot(StageKind::kOuterMatmul, dot, dot.shape().type(), lhs, rhs),
                   Concatenated(space_.batch, rows_, columns_), DimensionsOf(space_, dot));
  }

  Instruction* AddMatmul(const StagedSink& sink) {
    const Instruction& dot = *sink.instruction;
    const int64_t pairs = arrays_.SummedOperand(dot);
    Instruction* lhs = Operand(dot, pairs, {space_.batch, rows_, columns_});
    Instruction* rhs = Operand(
        dot, 1 - pairs, {space_.batch, space_.sides[sink.summed_side], space_.ExtraAxes(dot)});
    // Sums that are yet to be added up are not rounded on the way.
    const bool is_partial = !LeftoverAxes(space_, sink).empty();
    return AddDot(
        sink.summed_side == kernel_.column_side ? StageKind::kRowMatmul : StageKind::kColumnMatmul,
        dot, is_partial ? AccumulatorType(dot) : dot.shape().type(), lhs, rhs);
  }

  Instruction* AddSweep(const StagedSink& sink) {
    const Instruction& reduce = *sink.instruction;
    Builder b = For(reduce);
    Instruction* terms =
        Operand(reduce, 0, {space_.batch, rows_, space_.ExtraAxes(reduce), columns_});
    Instruction* initial = copies_.at(reduce.operand(1));
    const bool is_partial = !LeftoverAxes(space_, sink).empty();
    if (is_partial) {
      // The reduce after the kernel takes the initial value, which must count only once.
      const ReducerFacts facts = AnalyzeReducer(*reduce.called_computation());
      if (const auto identity = IdentityOf(facts, 0, reduce.shape().type()))
        initial = b.Constant(*identity);
    }
    Instruction* sweep = b.Reduce(terms, initial, {3}, reduce.called_computation());
    if (!is_partial) copies_[&reduce] = FinishSink(b, space_, sink, sweep);
    return sweep;
  }

  static void RemoveUnused(Computation& body) {
    const Instructions order = body.PostOrder();
    for (Instruction* instruction : std::views::reverse(order)) {
      if (instruction->uses().empty() && !instruction->is_root() && !instruction->is(kParameter))
        body.Remove(instruction);
    }
  }

  // Each reduce goes into the first sweep after those that it needs.
  std::vector<KernelStage> OrderStages(const Computation& body) const {
    std::vector<KernelStage> sweeps;
    std::vector<size_t> sweeps_needed(body.id_bound());
    for (const Instruction* instruction : body.PostOrder()) {
      size_t& needed = sweeps_needed[instruction->id()];
      for (const Instruction* operand : instruction->operands())
        needed = std::max(needed, sweeps_needed[operand->id()]);
      if (!instruction->is(kReduce)) continue;
      if (needed == sweeps.size()) sweeps.push_back({StageKind::kSweep});
      sweeps[needed++].instructions.push_back(instruction);
    }
    std::vector<KernelStage> all;
    for (const StageKind kind : {StageKind::kOuterMatmul, StageKind::kSweep, StageKind::kRowMatmul,
                                 StageKind::kColumnMatmul}) {
      for (const KernelStage& stage : kind == StageKind::kSweep ? sweeps : matmuls_) {
        if (stage.kind == kind) all.push_back(stage);
      }
    }
    return all;
  }

  const absl::flat_hash_set<const Instruction*> members_;
  const PairSpace& space_;
  const PairArrays& arrays_;
  const StageSchedule& schedule_;
  const StagedKernel& kernel_;
  const Int64s& rows_;
  const Int64s& columns_;
  Builder inner_;
  absl::flat_hash_map<const Instruction*, Instruction*> copies_;
  Instructions operands_;
  std::vector<KernelStage> matmuls_;
};

}  // namespace

std::optional<StagedBody> OutlineStages(const PairRegion& region, const PairSpace& space,
                                        const PairArrays& arrays, const StageSchedule& schedule,
                                        const StagedKernel& kernel) {
  return StageOutliner(region, space, arrays, schedule, kernel).Run();
}

Instruction* FinishSink(Builder& b, const PairSpace& space, const StagedSink& sink,
                        Instruction* result) {
  const Instruction& original = *sink.instruction;
  std::vector<Int64s> dimensions = DimensionsOf(space, original);
  const Int64s leftover = LeftoverAxes(space, sink);
  if (leftover.empty()) return Arrange(b, space.axes, result, AxesOfStage(space, sink), dimensions);
  dimensions.push_back(leftover);
  Instruction* parts = Arrange(b, space.axes, result, AxesOfStage(space, sink), dimensions);
  const int64_t last = original.shape().rank();
  if (original.is(kDot)) return b.Convert(b.ReduceSum(parts, {last}), original.shape().type());
  return b.Reduce(parts, original.operand(1), {last}, original.called_computation());
}

}  // namespace hilo
