#include "passes/simplify/tuple_editing.h"

#include <algorithm>
#include <utility>

#include "passes/rewritable.h"

namespace hilo {
namespace {

bool IsElement(const Instruction* user) { return user->is(Opcode::kGetTupleElement); }
bool IsUsed(const Instruction& value) { return !value.uses().empty() || value.is_root(); }

// Unlike Computation::Replace it sweeps nothing, since the caller is holding other instructions.
void ReplaceRead(Instruction& read, Instruction* value) {
  const auto is_bitcast = [](const Use& use) { return use.user->is(Opcode::kBitcast); };
  if (std::ranges::any_of(read.uses(), is_bitcast)) value = InLayoutOf(value, read.shape());
  value->StandInFor(read);
  read.ReplaceAllUsesWith(value);
  read.parent().Remove(&read);
}

}  // namespace

Instruction* Pack(Builder& b, InstructionSpan elements) {
  std::vector<Shape> shapes;
  for (const Instruction* element : elements) shapes.push_back(element->shape());
  return b.Make(Opcode::kTuple, Shape::Tuple(std::move(shapes)), elements);
}

Instruction* Unpack(Builder& b, Instruction* tuple, int64_t index) {
  if (tuple->is(Opcode::kTuple)) return tuple->operand(index);
  return b.Make(Opcode::kGetTupleElement, tuple->shape().element(index), {tuple},
                {{attr::kIndex, index}});
}

bool IsReadWhole(const Instruction& tuple) {
  return tuple.is_root() || !std::ranges::all_of(tuple.uses(), IsElement, &Use::user);
}

std::vector<bool> ReadElements(const Instruction& tuple) {
  const bool whole = IsReadWhole(tuple);
  std::vector<bool> read(tuple.shape().elements().size(), whole);
  for (const Use& use : tuple.uses()) {
    if (!whole && IsUsed(*use.user)) read[use.user->tuple_index()] = true;
  }
  return read;
}

bool CanEditTuple(const Instruction& tuple) {
  const auto is_pinned = [](const Use& use) { return IsElement(use.user) && IsPinned(*use.user); };
  return tuple.shape().is_tuple() && !IsPinned(tuple) &&
         std::ranges::none_of(tuple.uses(), is_pinned);
}

void Retype(Instruction& tuple, Shape shape, ElementReader read) {
  const std::vector<bool> is_read = ReadElements(tuple);
  const bool whole = IsReadWhole(tuple);
  const std::vector<Use> uses(tuple.uses().begin(), tuple.uses().end());
  tuple.set_shape(std::move(shape));
  // It is no longer the value that it was, and these attributes speak of the old elements.
  tuple.SetProvenance(tuple.origins(), nullptr);
  for (AttributeId id : {AttributeId::kOriginalValue, AttributeId::kBackendConfig,
                         AttributeId::kParameterReplication}) {
    tuple.mutable_attributes().Erase(id);
  }
  Builder b(tuple);
  Instructions elements(is_read.size());
  for (int64_t i = 0; i < elements.size(); ++i) {
    if (is_read[i]) elements[i] = read(b, i);
  }
  Instruction* packed = whole ? Pack(b, elements) : nullptr;
  if (tuple.is_root()) tuple.parent().set_root(packed);
  for (const Use& use : uses) {
    if (!IsElement(use.user)) {
      use.user->SetOperand(use.index, packed);
    } else if (IsUsed(*use.user)) {
      ReplaceRead(*use.user, elements[use.user->tuple_index()]);
    } else {
      tuple.parent().Remove(use.user);
    }
  }
}

bool RedirectReads(Instruction& tuple, ElementReader read) {
  bool changed = false;
  Builder b(tuple);
  for (Instruction* user : tuple.Users()) {
    if (!IsElement(user) || !IsUsed(*user)) continue;
    if (Instruction* value = read(b, user->tuple_index())) {
      ReplaceRead(*user, value);
      changed = true;
    }
  }
  return changed;
}

void ReturnTuple(Computation& computation, InstructionSpan elements) {
  Instruction* old = computation.root();
  Builder b(*old);
  computation.set_root(Pack(b, elements));
  if (old->is(Opcode::kTuple) && old->uses().empty()) computation.Remove(old);
}

}  // namespace hilo
