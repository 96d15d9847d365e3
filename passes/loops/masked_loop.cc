#include "passes/loops/masked_loop.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/computation.h"
#include "ir/fusion.h"
#include "passes/pattern.h"

namespace hilo {
namespace {

constexpr int kDeepestCondition = 64;  // Bounds the recursion.

Instruction* SkipReshapes(Instruction* value) {
  while (value->is(Opcode::kReshape)) value = value->operand(0);
  return value;
}

Instruction* SkipReshapesAndBroadcasts(Instruction* value) {
  while (value->is(Opcode::kReshape) || value->is(Opcode::kBroadcast)) value = value->operand(0);
  return value;
}

bool HaveSameReducer(const Instruction& a, const Instruction& b) {
  if (a.called_computations() == b.called_computations()) return true;
  if (!a.is(Opcode::kReduce)) return false;
  const std::optional<Opcode> opcode = MatchBinaryReducer(*a.called_computation());
  return opcode && opcode == MatchBinaryReducer(*b.called_computation());
}

// Compares values of the condition with values of the body, for one state.
class StateFunctions {
 public:
  explicit StateFunctions(const Instruction& loop) : loop_(loop) {}

  std::optional<int64_t> CarryRead(const Instruction* value) const {
    if (!value->is(Opcode::kGetTupleElement)) return std::nullopt;
    const bool is_state = value->operand(0) == loop_.while_body()->parameter(0) ||
                          value->operand(0) == loop_.while_condition()->parameter(0);
    return is_state ? std::optional(value->tuple_index()) : std::nullopt;
  }

  bool IsUnchanged(int64_t carry) const {
    return CarryRead(loop_.while_body()->root()->operand(carry)) == carry;
  }

  bool AreEqual(const Instruction* a, const Instruction* b, int depth = 0) {
    a = BeforeLoop(a);
    b = BeforeLoop(b);
    if (a == b) return true;
    if (CarryRead(a) || CarryRead(b)) return CarryRead(a) == CarryRead(b);
    if (const auto known = known_.find({a, b}); known != known_.end()) return known->second;
    const auto are_equal = [&](const Instruction* x, const Instruction* y) {
      return AreEqual(x, y, depth + 1);
    };
    const bool equal = depth < kDeepestCondition && DoTheSame(*a, *b) &&
                       std::ranges::equal(a->operands(), b->operands(), are_equal);
    return known_[{a, b}] = equal;
  }

 private:
  // Code motion may have moved a part of the body's copy of the condition out of the loop.
  const Instruction* BeforeLoop(const Instruction* value) const {
    const std::optional<int64_t> carry = CarryRead(value);
    const bool is_known = carry && IsUnchanged(*carry) && loop_.operand(0)->is(Opcode::kTuple);
    return is_known ? loop_.operand(0)->operand(*carry) : value;
  }

  static bool DoTheSame(const Instruction& a, const Instruction& b) {
    const bool is_opaque = a.is(Opcode::kParameter) || a.is(Opcode::kCustomCall) ||
                           a.HasSideEffect() || IsControlFlow(a.opcode()) ||
                           (a.is(Opcode::kConstant) && a.literal().is_elided());
    return !is_opaque && a.opcode() == b.opcode() && a.shape() == b.shape() &&
           a.attributes() == b.attributes() && HaveSameReducer(a, b);
  }

  const Instruction& loop_;
  absl::flat_hash_map<std::pair<const Instruction*, const Instruction*>, bool> known_;
};

bool IsAny(const Instruction& instruction) {
  return instruction.is(Opcode::kReduce) && instruction.operand_count() == 2 &&
         MatchBinaryReducer(*instruction.called_computation()) == Opcode::kOr &&
         IsSplatOf(*instruction.operand(1), 0);
}

}  // namespace

std::optional<Instructions> MatchMaskedLoop(const Instruction& loop) {
  const Instruction* any = loop.while_condition()->root();
  const Instruction* next_state = loop.while_body()->root();
  if (!IsAny(*any) || !next_state->is(Opcode::kTuple)) return std::nullopt;
  const Instruction* active = any->operand(0);
  StateFunctions functions(loop);
  Instructions masks;
  for (int64_t carry = 0; carry < next_state->operand_count(); ++carry) {
    if (functions.IsUnchanged(carry)) continue;
    const Instruction* select = SkipReshapes(next_state->operand(carry));
    if (!select->is(Opcode::kSelect)) return std::nullopt;
    const auto is_old = [&](int64_t choice) {
      return functions.CarryRead(SkipReshapes(select->operand(choice))) == carry;
    };
    Instruction* mask = SkipReshapesAndBroadcasts(select->operand(0));
    const bool keeps_inactive = is_old(2) && functions.AreEqual(active, mask);
    // The simplifier turns select(not(done), new, old) into select(done, old, new).
    const bool keeps_done =
        is_old(1) && active->is(Opcode::kNot) && functions.AreEqual(active->operand(0), mask);
    if (!keeps_inactive && !keeps_done) return std::nullopt;
    masks.push_back(mask);
  }
  return masks;
}

}  // namespace hilo
