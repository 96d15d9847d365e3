#include "passes/simplify/loop.h"

#include <algorithm>

#include "passes/rewritable.h"
#include "passes/simplify/tuple_editing.h"

namespace hilo {
namespace {

Instruction* SpelledElement(const Instruction* tuple, int64_t index) {
  return tuple->is(Opcode::kTuple) ? tuple->operand(index) : nullptr;
}

Instructions AllElements(Instruction* tuple) {
  Builder b(*tuple);
  Instructions elements;
  for (int64_t i = 0; i < tuple->shape().elements().size(); ++i) {
    elements.push_back(Unpack(b, tuple, i));
  }
  return elements;
}

bool CanEdit(const Loop& loop) {
  const auto is_editable = [](const Instruction* state) { return CanEditTuple(*state); };
  return std::ranges::all_of(loop.states(), is_editable) && !IsPinned(*loop.body().root());
}

}  // namespace

Instruction* Loop::First(int64_t carry) const {
  return SpelledElement(instruction_.operand(0), carry);
}

Instruction* Loop::Next(int64_t carry) const { return SpelledElement(body().root(), carry); }

bool Loop::Reads(const Instruction* value, int64_t carry) const {
  return value && value->is(Opcode::kGetTupleElement) && value->operand(0) == body().parameter(0) &&
         value->tuple_index() == carry;
}

bool Loop::IsUnchanged(int64_t carry) const {
  return body().root() == body().parameter(0) || Reads(Next(carry), carry);
}

Instructions Loop::AllFirst() const { return AllElements(instruction_.operand(0)); }
Instructions Loop::AllNext() const { return AllElements(body().root()); }

void Loop::SetCarries(InstructionSpan first, CarryReader read) {
  Instruction* old_init = instruction_.operand(0);
  Builder outside(*old_init);
  instruction_.SetOperand(0, Pack(outside, first));
  if (old_init->is(Opcode::kTuple) && old_init->uses().empty() && !old_init->is_root()) {
    instruction_.parent().Remove(old_init);
  }
  const Shape shape = body().root()->shape();
  for (Instruction* state : states()) {
    Retype(*state, shape, [&](Builder& b, int64_t carry) { return read(b, state, carry); });
  }
}

bool EditLoops(Module& module, absl::FunctionRef<bool(Loop&)> edit) {
  Callers callers(module);
  bool changed = false;
  for (const Computation* computation : RewritableComputations(module)) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (!instruction->is(Opcode::kWhile)) continue;
      Loop loop(*instruction, callers);
      changed |= CanEdit(loop) && edit(loop);
    }
  }
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

}  // namespace hilo
