#include "passes/loops/lane_region.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "passes/pattern.h"
#include "passes/rewritable.h"

namespace hilo {
namespace {

bool IsStartOfLoop(const Instruction& instruction) {
  return instruction.is(Opcode::kTuple) && !instruction.is_root() &&
         instruction.uses().size() == 1 && instruction.uses()[0].user->is(Opcode::kWhile);
}

bool IsLight(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kGetTupleElement:
    case Opcode::kReduce:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kSlice:
    case Opcode::kTranspose: return true;
    default: return IsElementwise(instruction.opcode());
  }
}

InstructionSpan InputsOf(const Instruction& instruction) {
  const bool is_loop = instruction.is(Opcode::kWhile) && CanStartRegion(instruction);
  return (is_loop ? *instruction.operand(0) : instruction).operands();
}

class RegionGrower {
 public:
  RegionGrower(Instruction& loop, LoopLanes lanes) : comes_after_(loop.parent().id_bound()) {
    region_.lane_count = lanes.count;
    region_.dimensions.resize(loop.parent().id_bound());
    AddLoop(loop, std::move(lanes));
  }

  LaneRegion Grow() && {
    for (Instruction* instruction : region_.members[0]->parent().PostOrder()) {
      if (region_.Contains(*instruction)) continue;
      if (IsStartOfLoop(*instruction) && CanStartRegion(*instruction->uses()[0].user)) continue;
      bool reads_member = false;
      bool comes_after = false;
      for (const InstructionSpan sources :
           {InputsOf(*instruction), instruction->control_predecessors()}) {
        for (const Instruction* source : sources) {
          reads_member |= region_.Contains(*source);
          comes_after |= comes_after_[source->id()];
        }
      }
      comes_after_[instruction->id()] = comes_after || (reads_member && !TryToAdd(*instruction));
    }
    DropWhatNoLoopNeeds();
    return std::move(region_);
  }

 private:
  void Add(Instruction& instruction, Int64s dimensions) {
    region_.members.push_back(&instruction);
    region_.dimensions[instruction.id()] = std::move(dimensions);
  }

  void AddLoop(Instruction& loop, LoopLanes lanes) {
    Add(loop, lanes.carries);
    region_.loops[loop.id()] = std::move(lanes);
  }

  int64_t LanesOf(const Instruction* array) const {
    return region_.Contains(*array) ? region_.dimensions[array->id()][0] : kNoDimension;
  }

  // An input without lanes can be cut along any dimension.
  bool Agree(InstructionSpan inputs, Int64Span wanted) const {
    return std::ranges::equal(inputs, wanted, [&](const Instruction* input, int64_t dimension) {
      return LanesOf(input) == kNoDimension || LanesOf(input) == dimension;
    });
  }

  bool TryToAdd(Instruction& instruction) {
    if (IsPinned(instruction) || instruction.HasSideEffect()) return false;
    if (instruction.is(Opcode::kGetTupleElement)) return TryToAddElement(instruction);
    const InstructionSpan inputs = InputsOf(instruction);
    const auto is_array = [](const Instruction* input) {
      return input->shape().element_count() > 0;
    };
    if (!std::ranges::all_of(inputs, is_array)) return false;
    const auto with_lanes = std::ranges::find_if(
        inputs, [&](const Instruction* input) { return LanesOf(input) != kNoDimension; });
    if (with_lanes == inputs.end()) {
      if (!IsLight(instruction) && !instruction.is(Opcode::kBroadcast)) return false;
      Add(instruction, Int64s(instruction.shape().leaf_count(), kNoDimension));
      return true;
    }
    const int64_t input = with_lanes - inputs.begin();
    if (instruction.is(Opcode::kWhile)) {
      if (!CanStartRegion(instruction)) return false;
      std::optional<LoopLanes> lanes = LaneAnalysis(instruction).Along(input, LanesOf(*with_lanes));
      if (!lanes || !Agree(inputs, lanes->carries)) return false;
      AddLoop(instruction, *std::move(lanes));
      return true;
    }
    const std::optional<Axis> axis = AxisOfOperand(instruction, input, LanesOf(*with_lanes));
    if (!axis || axis->is_reduced() || !Agree(inputs, axis->operands)) return false;
    Add(instruction, Int64s(instruction.shape().leaf_count(), axis->result));
    return true;
  }

  bool TryToAddElement(Instruction& element) {
    const int32_t tuple = element.operand(0)->id();
    const auto loop = region_.loops.find(tuple);
    if (loop != region_.loops.end() && loop->second.awaits_sums.carries[element.tuple_index()]) {
      return false;
    }
    Add(element, {region_.dimensions[tuple][element.tuple_index()]});
    return true;
  }

  // Heavy work after the last loop is better split by its own kernels.
  void DropWhatNoLoopNeeds() {
    std::vector<bool> stays(region_.dimensions.size());
    for (const Instruction* member : std::views::reverse(region_.members)) {
      if (!member->is(Opcode::kWhile) && !stays[member->id()]) continue;
      stays[member->id()] = true;
      for (const Instruction* input : InputsOf(*member)) {
        if (region_.Contains(*input)) stays[input->id()] = true;
      }
    }
    const auto is_at_hand = [&](const Instruction* input) {
      return stays[input->id()] || SplatValue(*input) != nullptr;
    };
    for (const Instruction* member : region_.members) {
      if (stays[member->id()]) continue;
      stays[member->id()] = IsLight(*member) && std::ranges::all_of(member->operands(), is_at_hand);
      if (!stays[member->id()]) region_.dimensions[member->id()].clear();
    }
    std::erase_if(region_.members, [&](const Instruction* member) { return !stays[member->id()]; });
  }

  LaneRegion region_;
  std::vector<bool> comes_after_;  // By id: it is no member, and depends on one.
};

}  // namespace

bool LaneRegion::ContainsUser(const Instruction& user) const {
  return Contains(IsStartOfLoop(user) ? *user.uses()[0].user : user);
}

bool LaneRegion::IsResult(const Instruction& member, int64_t leaf) const {
  return member.is_root() || std::ranges::any_of(member.uses(), [&](const Use& use) {
           const Instruction& user = *use.user;
           return !ContainsUser(user) &&
                  (!user.is(Opcode::kGetTupleElement) || user.tuple_index() == leaf);
         });
}

bool CanStartRegion(const Instruction& loop) {
  return IsStartOfLoop(*loop.operand(0)) && !IsPinned(*loop.operand(0)) && !IsPinned(loop);
}

LaneRegion GrowRegion(Instruction& loop, LoopLanes lanes) {
  return RegionGrower(loop, std::move(lanes)).Grow();
}

}  // namespace hilo
