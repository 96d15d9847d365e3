#include "passes/simplify/while_simplifier.h"

#include <algorithm>
#include <ranges>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/status.h"
#include "passes/simplify/loop.h"
#include "passes/simplify/loop_unroller.h"
#include "passes/simplify/side_effects.h"
#include "passes/simplify/trip_count.h"
#include "passes/simplify/tuple_editing.h"

namespace hilo {
namespace {

Instructions LeavesOf(InstructionSpan values) {
  Instructions leaves;
  Instructions pending(values.rbegin(), values.rend());
  while (!pending.empty()) {
    Instruction* value = pending.back();
    pending.pop_back();
    if (!value->shape().is_tuple()) {
      leaves.push_back(value);
      continue;
    }
    Builder b(*value);
    for (size_t i = value->shape().elements().size(); i-- > 0;)
      pending.push_back(Unpack(b, value, i));
  }
  return leaves;
}

// A value of `shape`, from the elements of `flat` that start at `next`.
Instruction* Nest(Builder& b, const Shape& shape, Instruction* flat, int64_t& next) {
  if (!shape.is_tuple()) return Unpack(b, flat, next++);
  Instructions elements;
  for (const Shape& element : shape.elements()) elements.push_back(Nest(b, element, flat, next));
  return Pack(b, elements);
}

bool FlattenCarries(Loop& loop) {
  const Shape nested = loop.instruction().shape();
  if (std::ranges::none_of(nested.elements(), &Shape::is_tuple)) return false;
  loop.Unshare();
  Int64s starts = {0};
  for (const Shape& carry : nested.elements()) starts.push_back(starts.back() + carry.leaf_count());
  ReturnTuple(loop.body(), LeavesOf(loop.AllNext()));
  loop.SetCarries(LeavesOf(loop.AllFirst()), [&](Builder& b, Instruction* state, int64_t carry) {
    int64_t next = starts[carry];
    return Nest(b, nested.element(carry), state, next);
  });
  return true;
}

// A token orders side effects, so one that has passed through a loop is not the one that went in.
bool IsUnchangedArray(const Loop& loop, int64_t carry) {
  return loop.IsUnchanged(carry) && loop.instruction().shape().element(carry).is_array();
}

bool ForwardUnchangedResults(Loop& loop) {
  return RedirectReads(loop.instruction(), [&](Builder& b, int64_t carry) {
    return IsUnchangedArray(loop, carry) ? Unpack(b, loop.instruction().operand(0), carry)
                                         : nullptr;
  });
}

// For each carry, the first that always equals it: they start alike, and then stay unchanged, add
// the same step, or take the same value.
Int64s FindEqualCarries(const Loop& loop) {
  enum class Update : uint8_t { kUnchanged, kAdds, kTakes };
  // The first value, how it changes, and the value that it adds or takes.
  using History = std::tuple<const Instruction*, Update, const Instruction*>;
  absl::flat_hash_map<History, int64_t> first_carry_with;
  Int64s equal = Sequence(loop.size());
  for (int64_t carry = 0; carry < loop.size(); ++carry) {
    const Instruction* first = loop.First(carry);
    const Instruction* next = loop.Next(carry);
    if (!first || !next || !first->shape().is_array()) continue;
    History history = {first, Update::kTakes, next};
    if (loop.IsUnchanged(carry)) {
      history = {first, Update::kUnchanged, nullptr};
    } else if (next->is(Opcode::kAdd) && loop.Reads(next->operand(0), carry)) {
      history = {first, Update::kAdds, next->operand(1)};
    }
    equal[carry] = first_carry_with.try_emplace(history, carry).first->second;
  }
  return equal;
}

bool MergeEqualCarries(Loop& loop) {
  const Int64s equal = FindEqualCarries(loop);
  if (equal == Sequence(loop.size())) return false;
  loop.Unshare();
  Instructions first;
  Instructions next;
  Int64s position(loop.size());
  for (int64_t carry = 0; carry < loop.size(); ++carry) {
    position[carry] = equal[carry] == carry ? std::ssize(first) : position[equal[carry]];
    if (equal[carry] != carry) continue;
    first.push_back(loop.First(carry));
    next.push_back(loop.Next(carry));
  }
  ReturnTuple(loop.body(), next);
  loop.SetCarries(first, [&](Builder& b, Instruction* state, int64_t carry) {
    return Unpack(b, state, position[carry]);
  });
  return true;
}

// What the result, the condition and the side effects depend on, over any number of trips.
class Liveness {
 public:
  Liveness(const Loop& loop, SideEffects& effects)
      : loop_(loop), carries_(loop.size()), instructions_(loop.body().id_bound()) {
    const std::vector<bool> in_result = ReadElements(loop.instruction());
    const std::vector<bool> in_condition = ReadElements(*loop.condition().parameter(0));
    for (int64_t carry = 0; carry < loop.size(); ++carry) {
      if (in_result[carry] || in_condition[carry]) MarkCarry(carry);
    }
    for (const Instruction* instruction : loop.body().PostOrder()) {
      if (effects.MustRun(*instruction)) Mark(instruction);
    }
    while (!pending_.empty()) {
      const Instruction* instruction = pending_.back();
      pending_.pop_back();
      Follow(*instruction);
    }
  }

  bool carry(int64_t i) const { return carries_[i]; }
  bool has_dead_carry() const { return std::ranges::count(carries_, false) > 0; }
  // One that was added since counts as live.
  bool IsLive(const Instruction& instruction) const {
    return instruction.id() >= instructions_.size() || instructions_[instruction.id()];
  }

 private:
  void Follow(const Instruction& instruction) {
    if (instruction.is(Opcode::kParameter)) {
      for (int64_t carry = 0; carry < loop_.size(); ++carry) MarkCarry(carry);
    } else if (loop_.Reads(&instruction, instruction.tuple_index())) {
      MarkCarry(instruction.tuple_index());
    } else {
      for (const Instruction* operand : instruction.operands()) Mark(operand);
    }
  }

  void Mark(const Instruction* instruction) {
    if (instructions_[instruction->id()]) return;
    instructions_[instruction->id()] = true;
    pending_.push_back(instruction);
  }

  void MarkCarry(int64_t carry) {
    carries_[carry] = true;
    if (loop_.IsUnchanged(carry) && !loop_.Next(carry)) return;
    Mark(loop_.Next(carry) ? loop_.Next(carry) : loop_.body().root());
  }

  const Loop& loop_;
  std::vector<bool> carries_;
  std::vector<bool> instructions_;
  std::vector<const Instruction*> pending_;
};

bool DropDeadCarries(Loop& loop, SideEffects& effects) {
  const Liveness live(loop, effects);
  if (!live.has_dead_carry()) return false;
  if (loop.Unshare()) return DropDeadCarries(loop, effects);
  Instructions first;
  Instructions next;
  Int64s position(loop.size());
  Builder outside(loop.instruction());
  Builder inside(*loop.body().root());
  for (int64_t carry = 0; carry < loop.size(); ++carry) {
    if (!live.carry(carry)) continue;
    position[carry] = std::ssize(first);
    first.push_back(Unpack(outside, loop.instruction().operand(0), carry));
    next.push_back(Unpack(inside, loop.body().root(), carry));
  }
  ReturnTuple(loop.body(), next);
  const Instructions order = loop.body().PostOrder();
  for (Instruction* instruction : std::views::reverse(order)) {
    if (!live.IsLive(*instruction) && !instruction->is(Opcode::kParameter)) {
      loop.body().Remove(instruction);
    }
  }
  loop.SetCarries(first, [&](Builder& b, Instruction* state, int64_t carry) {
    return Unpack(b, state, position[carry]);
  });
  return true;
}

// An elided constant gets its values when the module is loaded, and a copy might get others.
bool IsFreeToCopy(const Instruction* value) {
  if (value && value->is(Opcode::kBroadcast)) value = value->operand(0);
  return value && (value->is(Opcode::kIota) ||
                   (value->is(Opcode::kConstant) && !value->literal().is_elided()));
}

// For each carry, whether something uses it in `state`, other than to pass it on unchanged.
std::vector<bool> UsedCarries(const Instruction& state) {
  std::vector<bool> used(state.shape().elements().size());
  for (const Use& read : state.uses()) {
    if (!read.user->is(Opcode::kGetTupleElement)) continue;
    const int64_t carry = read.user->tuple_index();
    const auto does_work = [&](const Use& use) {
      return !use.user->is_root() || !use.user->is(Opcode::kTuple) || use.index != carry;
    };
    if (read.user->is_root() || std::ranges::any_of(read.user->uses(), does_work))
      used[carry] = true;
  }
  return used;
}

bool SinkConstants(Loop& loop) {
  const std::vector<bool> in_body = UsedCarries(*loop.body().parameter(0));
  const std::vector<bool> in_condition = UsedCarries(*loop.condition().parameter(0));
  std::vector<bool> sinks(loop.size());
  for (int64_t carry = 0; carry < loop.size(); ++carry) {
    sinks[carry] = (in_body[carry] || in_condition[carry]) && IsUnchangedArray(loop, carry) &&
                   IsFreeToCopy(loop.First(carry));
  }
  if (std::ranges::count(sinks, true) == 0) return false;
  loop.Unshare();
  for (Computation* target : {&loop.body(), &loop.condition()}) {
    RedirectReads(*target->parameter(0), [&](Builder&, int64_t carry) -> Instruction* {
      if (!sinks[carry]) return nullptr;
      const Instruction& value = *loop.First(carry);
      if (!value.is(Opcode::kBroadcast)) return target->AddClone(value, {});
      return target->AddClone(value, {target->AddClone(*value.operand(0), {})});
    });
  }
  // The carries go on being passed along, so that they are still seen to be unchanged.
  Instruction* root = loop.body().root();
  Builder b(*root);
  for (int64_t carry = 0; carry < loop.size(); ++carry) {
    if (sinks[carry] && root->is(Opcode::kTuple)) {
      root->SetOperand(carry, Unpack(b, loop.body().parameter(0), carry));
    }
  }
  return true;
}

}  // namespace

absl::StatusOr<bool> SimplifyLoops(Module& module, const SimplifyLoopsOptions& options) {
  HILO_ASSIGN_OR_RETURN(const bool removed,
                        options.remove_trivial ? UnrollLoops(module, {.most_trips = 1}) : false);
  SideEffects effects;
  const bool edited = EditLoops(module, [&](Loop& loop) {
    bool changed = FlattenCarries(loop);
    changed |= ForwardUnchangedResults(loop);
    changed |= DropDeadCarries(loop, effects);
    changed |= MergeEqualCarries(loop);
    return changed;
  });
  return removed || edited;
}

absl::StatusOr<bool> SinkConstantsIntoLoops(Module& module) {
  return EditLoops(module, SinkConstants);
}

absl::StatusOr<bool> AnnotateTripCounts(Module& module) {
  bool changed = false;
  for (const Computation* computation : module.PostOrder()) {
    for (Instruction* loop : computation->PostOrder()) {
      if (!loop->is(Opcode::kWhile) || !loop->Get(attr::kBackendConfig).empty()) continue;
      if (const std::optional<int64_t> trips = KnownTripCount(*loop)) {
        loop->Set(attr::kBackendConfig, StrCat(R"({"known_trip_count":{"n":")", *trips, R"("}})"));
        changed = true;
      }
    }
  }
  return changed;
}

}  // namespace hilo
