#include "passes/fusion/stage_schedule.h"

#include <algorithm>
#include <array>
#include <map>
#include <ranges>
#include <utility>

#include "ir/reducer.h"
#include "ir/stage_walk.h"
#include "passes/expand/expander.h"
#include "passes/fusion/groups.h"

namespace hilo {
namespace {

using enum Opcode;

bool CanSumSide(const PairSpace& space, const Instruction& sink, int64_t pairs, int side,
                const FuseStagesOptions& options) {
  const Int64s& summed = space.sides[side];
  if (summed.empty() || !AxesNotIn(summed, space.SummedAxes(sink)).empty()) return false;
  const int64_t extra = space.axes.SizeOf(space.ExtraAxes(sink));
  if (sink.is(kReduce)) {
    // A narrow float would be rounded once in the kernel and once after it.
    const ElementType type = sink.shape().type();
    const bool rounds_twice = ComputeType(type) != type &&
                              AnalyzeReducer(*sink.called_computation()).rounds &&
                              space.SummedAxes(sink).size() > summed.size();
    return !rounds_twice && extra <= (options.without_matmuls ? kMostCoordinates : 1);
  }
  return extra <= options.most_features &&
         AxesNotIn(space.AxesOfOperand(sink, pairs), space.All()).empty() &&
         AxesIn(space.AxesOfOperand(sink, 1 - pairs), space.sides[1 - side]).empty();
}

class Scheduler {
 public:
  Scheduler(const PairRegion& region, const PairSpace& space, const PairArrays& arrays,
            const FuseStagesOptions& options)
      : region_(region),
        space_(space),
        arrays_(arrays),
        options_(options),
        order_(region.sinks[0]->parent().PostOrder()),
        computed_at_(region.sinks[0]->parent().id_bound()),
        reads_sweep_(computed_at_.size()) {
    result_.stored_at.resize(computed_at_.size());
  }

  std::optional<StageSchedule> Run() && {
    if (!ChooseSides()) return std::nullopt;
    for (const Instruction* instruction : order_) {
      if (const auto sink = sinks_.find(instruction); sink != sinks_.end()) {
        PlaceSink(sink->second);
      } else {
        PassLevelsOn(*instruction);
      }
    }
    DelayLastKernels();
    for (auto& [key, sinks] : kernels_) AddKernel(key.first, key.second, std::move(sinks));
    result_.normalizes_rows = std::ranges::any_of(
        region_.members, [&](const Instruction* member) { return reads_sweep_[member->id()]; });
    return std::move(result_);
  }

 private:
  // The main side is the one that the first reduce sums, which for attention is the keys.
  bool ChooseSides() {
    const auto can_sum = [&](const Instruction* sink, int side) {
      return CanSumSide(space_, *sink, arrays_.SummedOperand(*sink), side, options_);
    };
    const auto reduce = std::ranges::find(region_.sinks, kReduce, &Instruction::opcode);
    main_side_ = can_sum(reduce == region_.sinks.end() ? region_.sinks[0] : *reduce, 1) ? 1 : 0;
    for (Instruction* sink : region_.sinks) {
      const int side = can_sum(sink, main_side_) ? main_side_ : 1 - main_side_;
      if (!can_sum(sink, side)) return false;
      sinks_[sink] = {sink, side};
    }
    return true;
  }

  // Whether a kernel can compute it between two of its stages.
  bool IsElemental(const Instruction& instruction) const {
    if (instruction.is(kDot) || !IsFusible(instruction)) return false;
    return arrays_.KindOf(instruction) != PairKind::kNone || OnlyMoves(instruction) ||
           IsElementwise(instruction.opcode());
  }

  void PassLevelsOn(const Instruction& instruction) {
    int& stored = result_.stored_at[instruction.id()];
    for (const Instruction* operand : instruction.operands())
      stored = std::max(stored, result_.stored_at[operand->id()]);
    for (const Instruction* before : instruction.control_predecessors())
      stored = std::max(stored, result_.stored_at[before->id()]);
    std::array<int, 2>& computed = computed_at_[instruction.id()];
    if (!IsElemental(instruction) || instruction.has_control_edges()) {
      computed = {stored, stored};
      return;
    }
    for (const Instruction* operand : instruction.operands()) {
      for (int side : {0, 1})
        computed[side] = std::max(computed[side], computed_at_[operand->id()][side]);
      if (reads_sweep_[operand->id()]) reads_sweep_[instruction.id()] = true;
    }
  }

  void PlaceSink(const StagedSink& sink) {
    const Instruction& instruction = *sink.instruction;
    const int side =
        instruction.is(kDot) && options_.column_matmuls ? main_side_ : sink.summed_side;
    const int64_t pairs = arrays_.SummedOperand(instruction);
    const int level = std::max(computed_at_[instruction.operand(pairs)->id()][side],
                               result_.stored_at[instruction.operand(1 - pairs)->id()]);
    kernels_[{level, side}].push_back(sink);
    result_.stored_at[instruction.id()] = level + 1;
    computed_at_[instruction.id()] = {level + 1, level + 1};
    if (instruction.is(kReduce) && LeftoverAxes(space_, sink).empty()) {
      computed_at_[instruction.id()][side] = level;
      reads_sweep_[instruction.id()] = true;
    }
  }

  // A kernel that no sink waits for joins the last one of its side. That brings dv to dk, which
  // without column matmuls comes a level later.
  void DelayLastKernels() {
    std::vector<bool> is_awaited(computed_at_.size());
    for (const Instruction* user : std::views::reverse(order_)) {
      if (!is_awaited[user->id()] && !sinks_.contains(user)) continue;
      for (const Instruction* operand : user->operands()) is_awaited[operand->id()] = true;
      for (const Instruction* before : user->control_predecessors())
        is_awaited[before->id()] = true;
    }
    const auto awaited = [&](const StagedSink& sink) { return is_awaited[sink.instruction->id()]; };
    std::array<std::vector<StagedSink>*, 2> last = {};
    for (auto& [key, sinks] : std::views::reverse(kernels_)) {
      std::vector<StagedSink>*& later = last[key.second];
      if (!later) {
        later = &sinks;
      } else if (std::ranges::none_of(sinks, awaited)) {
        later->insert(later->begin(), sinks.begin(), sinks.end());
        sinks.clear();
      }
    }
  }

  void AddKernel(int level, int side, std::vector<StagedSink> sinks) {
    if (sinks.empty()) return;
    // Column matmuls alone are better off as the row matmuls of the transposed kernel.
    if (std::ranges::count(sinks, side, &StagedSink::summed_side) == 0) side = 1 - side;
    result_.kernels.push_back({level, side, std::move(sinks)});
  }

  const PairRegion& region_;
  const PairSpace& space_;
  const PairArrays& arrays_;
  const FuseStagesOptions& options_;
  const Instructions order_;
  int main_side_ = 1;
  absl::flat_hash_map<const Instruction*, StagedSink> sinks_;
  // By id and by the side of its columns, the first level whose kernel can have the instruction.
  std::vector<std::array<int, 2>> computed_at_;
  std::vector<bool> reads_sweep_;
  std::map<std::pair<int, int>, std::vector<StagedSink>> kernels_;  // By level and side.
  StageSchedule result_;
};

}  // namespace

Int64s LeftoverAxes(const PairSpace& space, const StagedSink& sink) {
  return AxesNotIn(space.SummedAxes(*sink.instruction), space.sides[sink.summed_side]);
}

std::optional<StageSchedule> ScheduleStages(const PairRegion& region, const PairSpace& space,
                                            const PairArrays& arrays,
                                            const FuseStagesOptions& options) {
  return Scheduler(region, space, arrays, options).Run();
}

}  // namespace hilo
