#include "passes/loops/stacks.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/loops/carries.h"
#include "passes/pattern.h"
#include "passes/rewritable.h"
#include "passes/simplify/loop.h"
#include "passes/simplify/tuple_editing.h"

namespace hilo {
namespace {

// A value is computed again if that takes no more than this many cheap operations. Writing a vector
// to memory and reading it back costs more than they do; the figure was not measured.
constexpr int kMostOperations = 4;

// A stack that the producing loop fills with one value on each trip, and that the consumer carries.
struct Stack {
  int64_t carry = 0;  // Of the consumer.
  Instruction* value = nullptr;
  Shape shape;
  Carry form;

  bool IsLaidOutAs(const Stack& other) const {
    return shape.dimensions() == other.shape.dimensions() &&
           form.dimension == other.form.dimension && form.progression == other.form.progression;
  }
};

// What a trip stores, in the shape that it was computed in.
Instruction* StoredValue(const Instruction& producer, int64_t carry) {
  Instruction* value = producer.while_body()->root()->operand(carry)->operand(1);
  while (value->is(Opcode::kReshape)) value = value->operand(0);
  return value;
}

// For each loop that `consumer` takes stacks from, by its id: those stacks, each after the stacks
// that its value is computed from.
std::map<int32_t, std::vector<Stack>> FindStacks(const Loop& consumer) {
  std::map<int32_t, std::vector<Stack>> stacks;
  std::map<int32_t, std::vector<Carry>> carries;
  for (int64_t carry = 0; carry < consumer.size(); ++carry) {
    const Instruction* first = consumer.First(carry);
    if (!first || !first->is(Opcode::kGetTupleElement) || !first->operand(0)->is(Opcode::kWhile) ||
        !consumer.IsUnchanged(carry)) {
      continue;
    }
    const Instruction& producer = *first->operand(0);
    if (!carries.contains(producer.id())) carries[producer.id()] = ClassifyCarries(producer);
    if (carries[producer.id()].empty()) continue;
    const Carry& form = carries[producer.id()][first->tuple_index()];
    const Instruction* next = producer.while_body()->root()->operand(first->tuple_index());
    if (!form.is_filled || !next->is(Opcode::kDynamicUpdateSlice)) continue;
    stacks[producer.id()].push_back(
        {carry, StoredValue(producer, first->tuple_index()), first->shape(), form});
  }
  for (auto& [producer, list] : stacks) {
    const Computation& body = list[0].value->parent();
    Int64s place(body.id_bound());
    int64_t count = 0;
    for (const Instruction* instruction : body.PostOrder()) place[instruction->id()] = count++;
    std::ranges::sort(list, {}, [&](const Stack& stack) {
      return std::pair(place[stack.value->id()], stack.carry);
    });
  }
  return stacks;
}

class Recomputer {
 public:
  explicit Recomputer(Loop& consumer) : consumer_(consumer) {}

  // Takes the stacks of one producer, in order.
  bool Run(const std::vector<Stack>& stacks) {
    bool changed = false;
    for (const Stack& stack : stacks) {
      int operations = 0;
      const Instructions slices = UsersOf(stack.carry);
      if (!CanRecompute(*stack.value, stack, operations) || !std::ranges::all_of(slices, IsSlice)) {
        kept_.try_emplace(stack.value, &stack);
        continue;
      }
      for (Instruction* slice : slices) {
        Builder b(*slice);
        Instruction* value = Recompute(b, *stack.value, stack, *slice);
        value->StandInFor(*slice);
        slice->ReplaceAllUsesWith(value);
        slice->parent().Remove(slice);
        changed = true;
      }
    }
    return changed;
  }

 private:
  const Stack* KeptStackOf(const Instruction& value, const Stack& like) const {
    const auto found = kept_.find(&value);
    return found != kept_.end() && found->second->IsLaidOutAs(like) ? found->second : nullptr;
  }

  static bool IsSplat(const Instruction& value) {
    return value.is(Opcode::kBroadcast) && value.operand(0)->shape().is_scalar() &&
           value.operand(0)->is(Opcode::kConstant) && SplatValue(value);
  }

  bool CanRecompute(const Instruction& value, const Stack& like, int& operations) const {
    if (KeptStackOf(value, like) || IsSplat(value)) return true;
    const bool is_cheap = IsElementwise(value.opcode()) && !IsExpensive(value.opcode());
    return is_cheap && ++operations <= kMostOperations &&
           std::ranges::all_of(value.operands(), [&](const Instruction* operand) {
             return operand->shape().dimensions() == value.shape().dimensions() &&
                    CanRecompute(*operand, like, operations);
           });
  }

  // The part that `slice` takes of the stack of `value`.
  Instruction* Recompute(Builder& b, const Instruction& value, const Stack& like,
                         const Instruction& slice) const {
    const Int64s& sizes = slice.shape().dimensions();
    if (const Stack* stack = KeptStackOf(value, like)) {
      Instruction* whole = Unpack(b, consumer_.body().parameter(0), stack->carry);
      return b.DynamicSlice(whole, slice.operands().subspan(1), sizes);
    }
    if (IsSplat(value)) return b.Broadcast(b.Constant(value.operand(0)->literal()), sizes);
    Instructions operands;
    for (const Instruction* operand : value.operands()) {
      operands.push_back(Recompute(b, *operand, like, slice));
    }
    return b.Make(value.opcode(), Shape(value.shape().type(), sizes), operands, value.attributes());
  }

  Instructions UsersOf(int64_t carry) const {
    Instructions users;
    for (const Use& read : consumer_.body().parameter(0)->uses()) {
      if (!consumer_.Reads(read.user, carry)) continue;
      for (const Use& use : read.user->uses()) {
        if (!use.user->is_root() || use.index != carry) users.push_back(use.user);
      }
    }
    return users;
  }

  static bool IsSlice(const Instruction* user) {
    return user->is(Opcode::kDynamicSlice) && !IsPinned(*user) &&
           user->operand_count() == 1 + user->shape().rank() &&
           user->operand(1)->shape().is_scalar();
  }

  Loop& consumer_;
  absl::flat_hash_map<const Instruction*, const Stack*> kept_;  // By their values.
};

bool RecomputeIn(Loop& consumer) {
  const std::map<int32_t, std::vector<Stack>> stacks = FindStacks(consumer);
  const auto has_several = [](const auto& entry) { return entry.second.size() > 1; };
  if (std::ranges::none_of(stacks, has_several)) return false;
  bool changed = consumer.Unshare();
  for (const auto& [producer, list] : stacks) changed |= Recomputer(consumer).Run(list);
  return changed;
}

}  // namespace

absl::StatusOr<bool> RecomputeCheapStacks(Module& module) { return EditLoops(module, RecomputeIn); }

}  // namespace hilo
