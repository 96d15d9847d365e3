#include "passes/loops/extension.h"

#include <utility>
#include <vector>

#include "passes/rewritable.h"
#include "passes/simplify/tuple_editing.h"

namespace hilo {
namespace {

// The arrays of `value`, which is an array or a flat tuple, and then `last`.
Instruction* Appended(Instruction* value, Instruction* last) {
  Builder b(*value);
  Instructions elements;
  for (int64_t i = 0; i < value->shape().leaf_count(); ++i) {
    elements.push_back(value->shape().is_tuple() ? Unpack(b, value, i) : value);
  }
  elements.push_back(last);
  return Pack(b, elements);
}

void AppendToRoot(Computation& computation, Instruction* value) {
  Instruction* old = computation.root();
  computation.set_root(Appended(old, value));
  if (old->is(Opcode::kTuple) && old->uses().empty()) computation.Remove(old);
}

// Gives `value` the longer `shape`. Whoever needs all of its old value gets that rebuilt.
void Lengthen(Instruction& value, Shape shape) {
  const Shape old = value.shape();
  const bool is_read_whole = !old.is_tuple() || IsReadWhole(value);
  const std::vector<Use> uses(value.uses().begin(), value.uses().end());
  value.set_shape(std::move(shape));
  value.SetProvenance(value.origins(), nullptr);
  value.mutable_attributes().Erase(AttributeId::kOriginalValue);
  if (!is_read_whole) return;
  Builder b(value);
  Instructions elements;
  for (int64_t i = 0; i < old.leaf_count(); ++i) elements.push_back(Unpack(b, &value, i));
  Instruction* rebuilt = old.is_tuple() ? Pack(b, elements) : elements[0];
  if (value.is_root()) value.parent().set_root(rebuilt);
  for (const Use& use : uses) {
    if (!use.user->is(Opcode::kGetTupleElement)) use.user->SetOperand(use.index, rebuilt);
  }
}

}  // namespace

void OwnCallees(Instruction& caller) {
  for (int64_t i = 0; i < std::ssize(caller.called_computations()); ++i) {
    caller.SetCalledComputation(i, caller.module().CloneComputation(*caller.called_computation(i)));
  }
}

bool CanAddCarries(const Instruction& loop) {
  return loop.shape().nesting() == 1 && !IsPinned(loop) &&
         loop.while_body()->root()->is(Opcode::kTuple) && !IsPinned(*loop.while_body()->root()) &&
         !IsReadWhole(*loop.while_body()->parameter(0)) &&
         !IsReadWhole(*loop.while_condition()->parameter(0));
}

Instruction* AddCarry(Instruction& loop, Instruction* first) {
  const int64_t carry = loop.shape().leaf_count();
  Instruction* old_init = loop.operand(0);
  loop.SetOperand(0, Appended(old_init, first));
  if (old_init->is(Opcode::kTuple) && old_init->uses().empty() && !old_init->is_root()) {
    loop.parent().Remove(old_init);
  }
  const Shape shape = loop.operand(0)->shape();
  Instruction* state = loop.while_body()->parameter(0);
  for (Instruction* value : {state, loop.while_condition()->parameter(0), &loop}) {
    Lengthen(*value, shape);
  }
  Builder b(*state);
  Instruction* read = Unpack(b, state, carry);
  AppendToRoot(*loop.while_body(), read);
  return read;
}

void SetNextValue(Instruction& loop, const Instruction& carry, Instruction* next) {
  loop.while_body()->root()->SetOperand(carry.tuple_index(), next);
}

Instruction* AddResult(Instruction& conditional, Instruction* value) {
  for (Computation* branch : conditional.called_computations()) {
    const bool computes_it = branch == &value->parent();
    AppendToRoot(*branch, computes_it ? value : Builder(*branch->root()).Zeros(value->shape()));
  }
  Lengthen(conditional, conditional.called_computation()->root()->shape());
  Builder b(conditional);
  return Unpack(b, &conditional, conditional.shape().leaf_count() - 1);
}

Instructions StartsAt(Builder& b, int64_t rank, int64_t dimension, Instruction* index) {
  Instructions starts(rank, b.Integer(index->shape().type(), 0));
  starts[dimension] = index;
  return starts;
}

Instruction* SetRow(Builder& b, Instruction* array, Instruction* index, Instruction* update) {
  Instruction* row = b.Reshape(update, Concatenated({1}, update->shape().dimensions()));
  return b.DynamicUpdateSlice(array, row, StartsAt(b, array->shape().rank(), 0, index));
}

Instruction* GetRow(Builder& b, Instruction* array, Instruction* index) {
  const Int64Span sizes = Int64Span(array->shape().dimensions()).subspan(1);
  const Instructions starts = StartsAt(b, array->shape().rank(), 0, index);
  return b.Reshape(b.DynamicSlice(array, starts, Concatenated({1}, sizes)), sizes);
}

}  // namespace hilo
