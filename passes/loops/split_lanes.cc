#include "passes/loops/split_lanes.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/status.h"
#include "ir/worklist.h"
#include "passes/loops/after_lanes.h"
#include "passes/loops/chunk_cloner.h"
#include "passes/loops/chunk_cost.h"
#include "passes/loops/extension.h"
#include "passes/loops/lane_region.h"
#include "passes/simplify/simplify.h"

namespace hilo {
namespace {

// Growing a region looks at its whole computation. This keeps the pass linear.
constexpr int kMostRegionsTried = 256;

constexpr ElementType kIndexType = ElementType::kS64;

// The loop over the chunks. Its carries are a counter, and whatever its body imports and exports.
class ChunkLoop {
 public:
  ChunkLoop(Builder& outer, int64_t lane_count, const ChunkLayout& layout)
      : outer_(outer),
        body_(outer.NewComputation("chunk")),
        layout_(layout),
        lane_count_(lane_count),
        chunks_(CeilDiv(lane_count, layout.lanes)),
        state_(body_.Parameter(Shape())) {
    chunk_ = AddCarry(outer.Integer(kIndexType, 0));
    next_[0] = body_.Add(chunk_, body_.Integer(kIndexType, 1));
    result_start_ = body_.Multiply(chunk_, body_.Integer(kIndexType, layout.lanes));
    first_lane_ = result_start_;
    if (lane_count % layout.lanes != 0) {
      Instruction* last_start = body_.Integer(kIndexType, lane_count - layout.lanes);
      first_lane_ = body_.Binary(Opcode::kMinimum, result_start_, last_start);
    }
  }

  Computation& body() const { return body_.computation(); }
  Instruction* first_lane() const { return first_lane_; }

  Instruction* Import(Instruction& array) { return AddCarry(&array); }

  // Each of these two gives the number of a carry that collects `value` from all chunks.
  int64_t ExportAlongLanes(Instruction* value, int64_t dimension) {
    value = layout_.Restore(body_, value, dimension);
    Int64s sizes = value->shape().dimensions();
    sizes[dimension] *= chunks_;
    Instruction* all = AddCarry(outer_.Zeros(Shape(value->shape().type(), sizes)));
    const Instructions starts = StartsAt(body_, std::ssize(sizes), dimension, result_start_);
    next_.back() = body_.DynamicUpdateSlice(all, value, starts);
    return std::ssize(next_) - 1;
  }

  int64_t ExportAsRow(Instruction* value) {
    const Int64s sizes = Concatenated({chunks_}, value->shape().dimensions());
    Instruction* all = AddCarry(outer_.Zeros(Shape(value->shape().type(), sizes)));
    next_.back() = SetRow(body_, all, chunk_, value);
    return std::ssize(next_) - 1;
  }

  void Finish() {
    Instruction* init = outer_.Tuple(first_);
    state_->set_shape(init->shape());
    Builder condition = outer_.NewComputation("has_chunks");
    Instruction* chunk = condition.GetTupleElement(condition.Parameter(init->shape()), 0);
    Instruction* count = condition.Integer(kIndexType, chunks_);
    loop_ = outer_.While(init, condition.Return(condition.Compare(Direction::kLt, chunk, count)),
                         body_.Return(body_.Tuple(next_)));
  }

  // These come after Finish.
  Instruction* Rows(int64_t carry) const { return outer_.GetTupleElement(loop_, carry); }

  // Drops the lanes that the last chunk did again.
  Instruction* AllLanes(int64_t carry, int64_t dimension) const {
    Instruction* all = Rows(carry);
    const int64_t end = chunks_ * layout_.lanes;
    if (end == lane_count_) return all;
    const int64_t before_last = end - layout_.lanes;
    const int64_t repeated = end - lane_count_;
    Instruction* front = outer_.SliceInDimension(all, dimension, {0, before_last});
    Instruction* back = outer_.SliceInDimension(all, dimension, {before_last + repeated, end});
    return outer_.Concatenate({front, back}, dimension);
  }

 private:
  Instruction* AddCarry(Instruction* first) {
    const int64_t index = std::ssize(first_);
    first_.push_back(first);
    return next_.emplace_back(
        body_.Make(Opcode::kGetTupleElement, first->shape(), {state_}, {{attr::kIndex, index}}));
  }

  Builder& outer_;
  Builder body_;
  const ChunkLayout& layout_;
  const int64_t lane_count_;
  const int64_t chunks_;
  Instruction* const state_;  // It gets its shape at the end.
  Instructions first_;
  Instructions next_;
  Instruction* chunk_ = nullptr;
  Instruction* result_start_ = nullptr;
  Instruction* first_lane_ = nullptr;
  Instruction* loop_ = nullptr;
};

// Replaces the members of a region by a ChunkLoop.
class RegionSplitter {
 public:
  RegionSplitter(const LaneRegion& region, const ChunkLayout& layout)
      : region_(region),
        outer_(*region.members[0]),
        loop_(outer_, region.lane_count, layout),
        cloner_(loop_.body(), layout, loop_.first_lane(),
                [this](Instruction& array) { return loop_.Import(array); }) {}

  void Run() && {
    for (const Instruction* member : region_.members) CloneAndExport(*member);
    loop_.Finish();
    for (Instruction* member : region_.members) RedirectUsers(*member);
    Computation& computation = outer_.computation();
    for (Instruction* member : std::views::reverse(region_.members)) {
      Instruction* init = member->is(Opcode::kWhile) ? member->operand(0) : nullptr;
      computation.Remove(member);
      if (init) computation.Remove(init);
    }
  }

 private:
  using Array = std::pair<const Instruction*, int64_t>;  // A member, and one of its leaves.

  const LoopLanes* LanesOfLoop(const Instruction& member) const {
    return member.is(Opcode::kWhile) ? &region_.loops.at(member.id()) : nullptr;
  }

  void CloneAndExport(const Instruction& member) {
    const LoopLanes* lanes = LanesOfLoop(member);
    if (lanes) {
      for (Instruction* parts : cloner_.CloneLoop(member, *lanes)) {
        sum_carries_[&member].push_back(loop_.ExportAsRow(parts));
      }
    } else {
      cloner_.Clone(member, region_.dimensions[member.id()]);
    }
    for (int64_t leaf = 0; leaf < member.shape().leaf_count(); ++leaf) {
      const bool awaits_sums = lanes && lanes->awaits_sums.carries[leaf];
      if (region_.IsResult(member, leaf) && !awaits_sums) Export({&member, leaf});
      if (!lanes || !lanes->after_lanes.carries[leaf]) continue;
      const Instruction* first = member.operand(0)->operand(leaf);
      if (region_.Contains(*first)) Export({first, 0});
    }
  }

  void Export(Array array) {
    if (carries_.contains(array)) return;
    const auto [member, leaf] = array;
    Instruction* chunk = cloner_.ChunkOf(*member, leaf);
    const int64_t dimension = region_.dimensions[member->id()][leaf];
    carries_[array] = dimension == kNoDimension ? loop_.ExportAsRow(chunk)
                                                : loop_.ExportAlongLanes(chunk, dimension);
  }

  // An array without lanes is the same in all chunks.
  Instruction* Exported(Array array) {
    const int64_t carry = carries_.at(array);
    const int64_t dimension = region_.dimensions[array.first->id()][array.second];
    if (dimension != kNoDimension) return loop_.AllLanes(carry, dimension);
    return GetRow(outer_, loop_.Rows(carry), outer_.Integer(kIndexType, 0));
  }

  // A stand-in for an array that nothing reads.
  Instruction* Unused() { return outer_.Integer(kIndexType, 0); }

  Instruction* FinishSums(const Instruction& member, const LoopLanes& lanes) {
    Instructions state;
    for (int64_t i = 0; i < std::ssize(lanes.carries); ++i) {
      Instruction* first = member.operand(0)->operand(i);
      if (!lanes.after_lanes.carries[i]) {
        first = Unused();
      } else if (region_.Contains(*first)) {
        first = Exported({first, 0});
      }
      state.push_back(first);
    }
    Builder b(member);
    Instructions sums;
    for (const int64_t carry : sum_carries_.at(&member)) {
      sums.push_back(b.ReduceSum(loop_.Rows(carry), {0}));
    }
    return RunPartAfterLanes(b, member, lanes, std::move(state), sums);
  }

  void RedirectUsers(Instruction& member) {
    const LoopLanes* lanes = LanesOfLoop(member);
    Instruction* after_lanes = lanes && lanes->has_sums() ? FinishSums(member, *lanes) : nullptr;
    Instructions arrays;
    bool has_results = false;
    for (int64_t leaf = 0; leaf < member.shape().leaf_count(); ++leaf) {
      if (!region_.IsResult(member, leaf)) {
        arrays.push_back(member.shape().is_tuple() ? Unused() : nullptr);
        continue;
      }
      has_results = true;
      const bool awaits_sums = lanes && lanes->awaits_sums.carries[leaf];
      arrays.push_back(awaits_sums ? outer_.GetTupleElement(after_lanes, leaf)
                                   : Exported({&member, leaf}));
    }
    if (!has_results) return;
    Instruction* replacement = member.shape().is_tuple() ? outer_.Tuple(arrays) : arrays[0];
    if (!member.shape().is_tuple()) replacement->StandInFor(member);
    if (member.is_root()) member.parent().set_root(replacement);
    for (const Use& use : std::vector(member.uses().begin(), member.uses().end())) {
      if (!region_.ContainsUser(*use.user)) use.user->SetOperand(use.index, replacement);
    }
  }

  const LaneRegion& region_;
  Builder outer_;
  ChunkLoop loop_;
  ChunkCloner cloner_;
  absl::flat_hash_map<Array, int64_t> carries_;                  // Of the chunk loop.
  absl::flat_hash_map<const Instruction*, Int64s> sum_carries_;  // For each loop.
};

// The layout that `options` ask for, if they do.
absl::StatusOr<std::optional<ChunkLayout>> ForcedLayout(const SplitLanesOptions& options) {
  if (options.lanes < 0) return InvalidArgument("a chunk cannot have ", options.lanes, " lanes");
  ChunkLayout layout = {.lanes = options.lanes};
  if (options.place == "first") {
    layout.place = LanePlace::kFirst;
  } else if (options.place == "last") {
    layout.place = LanePlace::kLast;
  } else if (options.place != "unchanged") {
    return InvalidArgument("the place of the lanes is unchanged, first or last, not '",
                           options.place, "'");
  }
  return options.lanes > 0 ? std::optional(layout) : std::nullopt;
}

// Of several dimensions that could hold the lanes, it prefers the longest.
std::optional<ChunkChoice> ForcedChoice(const LaneRegion& region, const ChunkLayout& layout) {
  const auto has_sums = [](const auto& entry) { return entry.second.has_sums(); };
  const bool overlaps = region.lane_count % layout.lanes != 0;
  if (region.lane_count <= layout.lanes ||
      (overlaps && std::ranges::any_of(region.loops, has_sums))) {
    return std::nullopt;
  }
  return ChunkChoice{layout, static_cast<double>(region.lane_count)};
}

// `tries` counts the regions that have been grown in the loop's computation.
bool TryToSplit(Instruction& loop, const std::optional<ChunkLayout>& forced, int& tries) {
  if (!CanStartRegion(loop) || tries >= kMostRegionsTried) return false;
  LaneRegion best_region;
  std::optional<ChunkChoice> best;
  for (LoopLanes& lanes : LaneAnalysis(loop).All()) {
    ++tries;
    LaneRegion region = GrowRegion(loop, std::move(lanes));
    const std::optional<ChunkChoice> choice =
        forced ? ForcedChoice(region, *forced) : ChooseChunks(region);
    if (!choice || (best && choice->gain <= best->gain)) continue;
    best = choice;
    best_region = std::move(region);
  }
  if (best) RegionSplitter(best_region, best->layout).Run();
  return best.has_value();
}

}  // namespace

absl::StatusOr<bool> SplitLanes(Module& module, const SplitLanesOptions& options) {
  HILO_ASSIGN_OR_RETURN(const std::optional<ChunkLayout> forced, ForcedLayout(options));
  bool changed = false;
  // From the outside in, since the threads then meet least often.
  UniqueWorklist<Computation*> pending(module.entry());
  while (Computation* computation = pending.Pop()) {
    int tries = 0;
    for (Instruction* instruction : computation->PostOrder()) {
      if (instruction->is_removed() || !IsControlFlow(instruction->opcode())) continue;
      if (instruction->is(Opcode::kWhile) && TryToSplit(*instruction, forced, tries)) {
        changed = true;
      } else {
        pending.Push(instruction->called_computations());
      }
    }
  }
  if (!changed) return false;
  module.RemoveUnreachableComputations();
  HILO_RETURN_IF_ERROR(Simplify(module).status());
  return true;
}

}  // namespace hilo
