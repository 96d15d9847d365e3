#include "passes/loops/sparse_moves.h"

#include <algorithm>
#include <utility>

#include "absl/functional/function_ref.h"
#include "passes/loops/footprint.h"
#include "passes/pattern.h"

namespace hilo {
namespace {

int64_t UpdatesOperand(const Instruction& update) { return update.is(Opcode::kScatter) ? 2 : 1; }

// Applies `change` to each update in a sum of updates. The result has `shape`.
Instruction* ChangeUpdates(Builder& b, Instruction* sum, const Shape& shape,
                           absl::FunctionRef<Instruction*(const Instruction&)> change) {
  if (IsZeros(*sum)) return b.Zeros(shape);
  if (!sum->is(Opcode::kAdd)) return change(*sum);
  Instruction* first = ChangeUpdates(b, sum->operand(0), shape, change);
  return b.Add(first, ChangeUpdates(b, sum->operand(1), shape, change));
}

// `update`, but with zeros at the places where `predicate` is not `keeps`.
Instruction* Masked(Builder& b, const Instruction& update, Instruction* predicate, bool keeps) {
  Instructions operands(update.operands().begin(), update.operands().end());
  Instruction*& values = operands[UpdatesOperand(update)];
  Instruction* test = ReadPlaces(b, predicate, FootprintOf(update));
  Instruction* zeros = b.Zeros(values->shape());
  values = keeps ? b.Select(test, values, zeros) : b.Select(test, zeros, values);
  return b.Make(update.opcode(), update.shape(), operands, update.attributes(),
                update.called_computations());
}

Instruction* TransposedWindow(Builder& b, const Instruction& update, const Instruction& transpose) {
  Instructions starts;
  for (const int64_t i : transpose.dimensions()) starts.push_back(update.operand(2 + i));
  Instruction* zeros = b.Zeros(transpose.shape());
  return b.DynamicUpdateSlice(zeros, b.Transpose(update.operand(1), transpose.dimensions()),
                              starts);
}

Instruction* TransposedScatter(Builder& b, const Instruction& scatter,
                               const Instruction& transpose) {
  const Int64s new_place = InversePermutation(transpose.dimensions());
  Attributes attributes = scatter.attributes();
  for (const auto key :
       {attr::kInsertedWindowDims, attr::kScatterDimsToOperandDims, attr::kInputBatchingDims}) {
    if (!scatter.Has(key)) continue;
    Int64s moved = Select(new_place, scatter.Get(key));
    if (key.id == attr::kInsertedWindowDims.id) std::ranges::sort(moved);
    attributes.Set({key, std::move(moved)});
  }
  // The window's dimensions must stand in the updates in the order that they have in the array.
  const Int64s& window = scatter.Get(attr::kUpdateWindowDims);
  const Int64s windowed = Complement(
      scatter.shape().rank(),
      Concatenated(scatter.Get(attr::kInsertedWindowDims), scatter.Get(attr::kInputBatchingDims)));
  Int64s order = Sequence(std::ssize(window));
  std::ranges::sort(order, {}, [&](int64_t i) { return new_place[windowed[i]]; });
  Int64s permutation = Sequence(scatter.operand(2)->shape().rank());
  for (size_t i = 0; i < window.size(); ++i) permutation[window[i]] = window[order[i]];
  Instruction* zeros = b.Zeros(transpose.shape());
  return b.Make(Opcode::kScatter, transpose.shape(),
                {zeros, scatter.operand(1), b.Transpose(scatter.operand(2), permutation)},
                std::move(attributes), scatter.called_computations());
}

}  // namespace

bool IsZeros(const Instruction& value) {
  const Literal* splat = SplatValue(value);
  return splat &&
         std::ranges::all_of(splat->bytes(), [](std::byte x) { return x == std::byte{0}; });
}

bool IsMove(const Instruction& value) {
  return value.is(Opcode::kTranspose) ||
         (value.is(Opcode::kSelect) && value.operand(0)->is(Opcode::kBroadcast));
}

std::optional<double> ElementsWrittenUnderMoves(const Instruction& value, int& parts_left) {
  if (IsZeros(value)) return 0;
  if (--parts_left < 0) return std::nullopt;
  if (IsUpdate(value)) {
    if (!IsZeros(*value.operand(0))) return std::nullopt;
    return value.operand(UpdatesOperand(value))->shape().element_count();
  }
  if (!IsMove(value) && !value.is(Opcode::kAdd)) return std::nullopt;
  double count = 0;
  for (const Instruction* operand : value.operands().subspan(value.is(Opcode::kSelect) ? 1 : 0)) {
    const std::optional<double> more = ElementsWrittenUnderMoves(*operand, parts_left);
    if (!more) return std::nullopt;
    count += *more;
  }
  return count;
}

Instruction* WithoutMoves(Instruction* value) {
  if (IsZeros(*value) || IsUpdate(*value)) return value;
  Builder b(*value);
  const auto changed = [&](int64_t operand, auto change) {
    return ChangeUpdates(b, WithoutMoves(value->operand(operand)), value->shape(), change);
  };
  if (value->is(Opcode::kTranspose)) {
    return changed(0, [&](const Instruction& update) {
      return update.is(Opcode::kScatter) ? TransposedScatter(b, update, *value)
                                         : TransposedWindow(b, update, *value);
    });
  }
  if (value->is(Opcode::kAdd)) {
    Instruction* first = WithoutMoves(value->operand(0));
    return b.Add(first, WithoutMoves(value->operand(1)));
  }
  // At each place, one side of this sum is zero.
  Instruction* predicate = value->operand(0);
  Instruction* on_true =
      changed(1, [&](const Instruction& update) { return Masked(b, update, predicate, true); });
  return b.Add(on_true, changed(2, [&](const Instruction& update) {
                 return Masked(b, update, predicate, false);
               }));
}

}  // namespace hilo
