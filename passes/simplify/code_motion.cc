#include "passes/simplify/code_motion.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <vector>

#include "passes/rewritable.h"
#include "passes/simplify/loop.h"
#include "passes/simplify/side_effects.h"
#include "passes/simplify/trip_count.h"
#include "passes/simplify/tuple_editing.h"

namespace hilo {
namespace {

// An array of this size costs nothing to keep. The figure was not measured.
constexpr double kSmallBytes = 1024;

// Ordered, so that the cost of a value is the greatest among all that it depends on.
enum class Cost : uint8_t { kNone, kCheap, kHigh, kVariant };

// What is known of an instruction of the body.
struct HoistDecision {
  Cost cost = Cost::kVariant;
  double source_bytes = 0;  // The memory that it is made from, up to its own size.
  bool is_wanted = false;   // Something that stays in the body reads it.
  bool is_carried = false;  // It becomes a carry.
  bool is_hoisted = false;  // It is computed outside, as a carry or on the way to one.
};

// A kernel does these by indexing alone.
bool IsFree(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kBroadcast:
    case Opcode::kConstant:
    case Opcode::kCopy:
    case Opcode::kIota:
    case Opcode::kReshape:
    case Opcode::kSlice:
    case Opcode::kTuple: return true;
    default: return false;
  }
}

Cost OwnCost(const Instruction& instruction, bool loop_runs, SideEffects& effects) {
  const Opcode opcode = instruction.opcode();
  const bool stays = opcode == Opcode::kParameter || opcode == Opcode::kOptimizationBarrier ||
                     opcode == Opcode::kDomain || IsControlFlow(opcode) ||
                     (opcode == Opcode::kCustomCall && !loop_runs) ||
                     (opcode == Opcode::kConstant && instruction.literal().is_elided()) ||
                     instruction.shape().is_token();
  if (stays || IsPinned(instruction) || !effects.IsPure(instruction)) return Cost::kVariant;
  if (IsFree(instruction) || opcode == Opcode::kGetTupleElement) return Cost::kNone;
  const bool fuses =
      IsElementwise(opcode) || opcode == Opcode::kBitcastConvert || opcode == Opcode::kDynamicSlice;
  return fuses && !IsExpensive(opcode) ? Cost::kCheap : Cost::kHigh;
}

// A large array is worth it only if it is costly, and takes no more memory than its sources do.
bool IsWorthCarrying(const Instruction& instruction, const HoistDecision& decision) {
  if (!instruction.shape().is_array() || IsFree(instruction)) return false;
  const auto bytes = static_cast<double>(instruction.shape().byte_size());
  if (bytes <= kSmallBytes) return decision.cost >= Cost::kCheap;
  return decision.cost == Cost::kHigh && bytes <= decision.source_bytes;
}

// From the operands down, finds what is the same on every trip, and what it costs.
std::vector<HoistDecision> FindInvariants(const Loop& loop, InstructionSpan order, bool loop_runs,
                                          SideEffects& effects) {
  std::vector<HoistDecision> decisions(loop.body().id_bound());
  for (const Instruction* instruction : order) {
    HoistDecision& own = decisions[instruction->id()];
    const auto bytes = static_cast<double>(instruction->shape().byte_size());
    if (loop.Reads(instruction, instruction->tuple_index())) {
      const bool is_invariant =
          loop.IsUnchanged(instruction->tuple_index()) && !instruction->shape().is_token();
      if (is_invariant) own = {Cost::kNone, bytes};
      continue;
    }
    own.cost = OwnCost(*instruction, loop_runs, effects);
    own.source_bytes = instruction->is(Opcode::kConstant) ? bytes : 0;
    for (const Instruction* operand : instruction->operands()) {
      const HoistDecision& source = decisions[operand->id()];
      own.cost = std::max(own.cost, source.cost);
      own.source_bytes = std::min(own.source_bytes + source.source_bytes, bytes);
    }
  }
  return decisions;
}

// From the users up, carries the last invariant on each path that is worth it. In
// carry * broadcast(exp(x)) that is exp(x): the broadcast is free, and stays in the body.
void ChooseCarried(const Loop& loop, InstructionSpan order, std::vector<HoistDecision>& decisions) {
  decisions[loop.body().root()->id()].is_wanted = true;
  for (const Instruction* instruction : std::views::reverse(order)) {
    HoistDecision& own = decisions[instruction->id()];
    const bool is_variant = own.cost == Cost::kVariant;
    own.is_carried = !is_variant && own.is_wanted && IsWorthCarrying(*instruction, own);
    own.is_hoisted |= own.is_carried;
    const bool stays_in_body = is_variant || (own.is_wanted && !own.is_carried);
    for (const Instruction* operand : instruction->operands()) {
      decisions[operand->id()].is_wanted |= stays_in_body;
      decisions[operand->id()].is_hoisted |= own.is_hoisted;
    }
  }
}

// Copies the hoisted instructions out, and returns the copies by the ids of their models.
Instructions CopyOut(const Loop& loop, InstructionSpan order,
                     const std::vector<HoistDecision>& decisions, InstructionSpan first) {
  Instructions copies(decisions.size());
  for (const Instruction* model : order) {
    if (!decisions[model->id()].is_hoisted || model->is(Opcode::kParameter)) continue;
    if (loop.Reads(model, model->tuple_index())) {
      copies[model->id()] = first[model->tuple_index()];
      continue;
    }
    Instructions operands;
    for (const Instruction* operand : model->operands()) operands.push_back(copies[operand->id()]);
    if (model->is(Opcode::kBitcast))
      operands[0] = InLayoutOf(operands[0], model->operand(0)->shape());
    copies[model->id()] = loop.instruction().parent().AddClone(*model, operands);
    loop.callers().Note(*model);
  }
  return copies;
}

bool Hoist(Loop& loop, SideEffects& effects) {
  const std::optional<int64_t> trips = KnownTripCount(loop.instruction());
  if (trips && *trips <= 1) return false;
  const Instructions order = loop.body().PostOrder();
  std::vector<HoistDecision> decisions = FindInvariants(loop, order, trips.has_value(), effects);
  ChooseCarried(loop, order, decisions);
  Instructions carried;
  for (Instruction* instruction : order) {
    if (decisions[instruction->id()].is_carried) carried.push_back(instruction);
  }
  if (carried.empty()) return false;
  if (loop.Unshare()) return Hoist(loop, effects);

  const int64_t old_size = loop.size();
  Instructions first = loop.AllFirst();
  const Instructions copies = CopyOut(loop, order, decisions, first);
  Instructions next = loop.AllNext();
  for (Instruction* value : carried) {
    first.push_back(copies[value->id()]);
    next.push_back(value);
  }
  ReturnTuple(loop.body(), next);
  loop.SetCarries(first, Unpack);
  // Users first, so that each is still there when its turn comes.
  for (int64_t i = std::ssize(carried) - 1; i >= 0; --i) {
    Builder b(*carried[i]);
    loop.body().Replace(carried[i], Unpack(b, loop.body().parameter(0), old_size + i));
  }
  return true;
}

}  // namespace

absl::StatusOr<bool> HoistLoopInvariants(Module& module) {
  SideEffects effects;
  return EditLoops(module, [&](Loop& loop) { return Hoist(loop, effects); });
}

}  // namespace hilo
