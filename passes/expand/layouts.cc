#include "passes/expand/layouts.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/bitcast.h"
#include "ir/status.h"
#include "passes/expand/expander.h"
#include "passes/expand/operand_forms.h"

namespace hilo {
namespace {

Int64s MajorToMinor(const Shape& array) {
  if (!array.layout()) return Sequence(array.rank());
  return {array.layout()->minor_to_major.rbegin(), array.layout()->minor_to_major.rend()};
}

bool IsRowMajor(const Shape& shape) {
  return std::ranges::all_of(shape.Leaves(), [](const Shape& leaf) {
    return !leaf.layout() || leaf.layout()->IsRowMajor();
  });
}

// The row-major shape with the same bytes.
Shape Stored(const Shape& shape) {
  if (shape.is_array()) return {shape.type(), Select(shape.dimensions(), MajorToMinor(shape))};
  if (!shape.is_tuple()) return shape;
  Shapes elements;
  for (const Shape& element : shape.elements()) elements.push_back(Stored(element));
  return Shape::Tuple(std::move(elements));
}

// Transposes a value of `shape` into the order in which it is stored, or back.
Instruction* Reordered(Builder& b, Instruction* x, const Shape& shape, bool back) {
  if (IsRowMajor(shape)) return x;
  if (shape.is_array()) {
    return b.Transpose(x, back ? InversePermutation(MajorToMinor(shape)) : MajorToMinor(shape));
  }
  Instructions elements = Unpack(b, x);
  for (size_t i = 0; i < elements.size(); ++i)
    elements[i] = Reordered(b, elements[i], shape.element(i), back);
  return b.Tuple(elements);
}

Instruction* Store(Builder& b, Instruction* x, const Storage& storage) {
  x = b.Transpose(x, storage.permutation);
  for (const Tiling& tiling : storage.tilings) {
    x = b.Reshape(x, tiling.untiled);
    Padding padding;
    for (size_t d = 0; d < tiling.padded.size(); ++d) {
      padding.push_back({.high = tiling.padded[d] - tiling.untiled[d]});
    }
    if (tiling.padded != tiling.untiled) {
      x = b.Pad(x, b.Zeros(Shape(x->shape().type(), Int64s())), padding);
    }
    x = b.Transpose(b.Reshape(x, tiling.split), tiling.permutation);
  }
  return x;
}

Instruction* Load(Builder& b, Instruction* x, const Storage& storage) {
  for (const Tiling& tiling : std::views::reverse(storage.tilings)) {
    x = b.Transpose(b.Reshape(x, tiling.tiled()), InversePermutation(tiling.permutation));
    SliceRanges ranges;
    for (const int64_t size : tiling.untiled) ranges.push_back({0, size});
    x = b.Slice(b.Reshape(x, tiling.padded), ranges);
  }
  return b.Transpose(b.Reshape(x, storage.transposed), InversePermutation(storage.permutation));
}

// Without its layouts, a bitcast that cannot be spelled out might pass for one that can.
absl::Status CheckBitcast(const Instruction& bitcast) {
  if (!bitcast.is(Opcode::kBitcast) || !bitcast.shape().is_array()) return absl::OkStatus();
  return WithContext(PlanBitcast(bitcast.operand(0)->shape(), bitcast.shape()).status(),
                     bitcast.origins()[0]->instruction);
}

Instruction* ExpandBitcast(Builder& b, const Instruction& bitcast, const Shape& from) {
  if (!from.is_array()) return bitcast.operand(0);
  const BitcastPlan plan = *PlanBitcast(from, bitcast.shape());  // CheckBitcast has passed.
  const Shape stored(bitcast.shape().type(), plan.result.stored());
  return Load(b, Reinterpret(b, Store(b, bitcast.operand(0), plan.operand), stored), plan.result);
}

Instruction* ExpandCall(Builder& b, const Instruction& call, const Shapes& layouts) {
  if (IsRowMajor(call.shape()) && std::ranges::all_of(layouts, IsRowMajor)) return nullptr;
  Instructions operands;
  for (Instruction* operand : call.operands()) {
    operands.push_back(Reordered(b, operand, layouts[operands.size()], /*back=*/false));
  }
  Instruction* stored = b.computation().AddClone(call, operands);
  stored->set_shape(Stored(call.shape()));
  stored->SetProvenance(call.origins(), nullptr);
  stored->mutable_attributes().Erase(AttributeId::kOperandLayoutConstraints);
  return Reordered(b, stored, call.shape(), /*back=*/true);
}

bool DependsOnLayouts(const Instruction& instruction) {
  return instruction.is(Opcode::kBitcast) ||
         (instruction.is(Opcode::kCustomCall) && BuiltinCallOf(instruction) == BuiltinCall::kNone);
}

Shapes OperandLayouts(const Instruction& instruction) {
  Shapes shapes = instruction.Get(attr::kOperandLayoutConstraints);
  if (shapes.size() == instruction.operands().size()) return shapes;
  shapes.clear();
  for (const Instruction* operand : instruction.operands()) shapes.push_back(operand->shape());
  return shapes;
}

bool Strip(Instruction& instruction) {
  const bool was_constrained =
      instruction.Has(attr::kOperandLayoutConstraints) || instruction.Has(attr::kSharding);
  instruction.mutable_attributes().Erase(AttributeId::kSharding);
  instruction.mutable_attributes().Erase(AttributeId::kOperandLayoutConstraints);
  const Shape bare = instruction.shape().WithoutLayouts();
  if (bare.IdenticalTo(instruction.shape())) return was_constrained;
  instruction.set_shape(bare);
  if (instruction.is(Opcode::kConstant) && bare.is_array()) {
    instruction.Set(attr::kLiteral, instruction.literal().WithShape(bare));
  }
  return true;
}

}  // namespace

absl::StatusOr<bool> DropLayouts(Module& module) {
  // An expansion has no layout, so those of all operands are noted before any is replaced.
  absl::flat_hash_map<const Instruction*, Shapes> layouts;
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      HILO_RETURN_IF_ERROR(CheckBitcast(*instruction));
      if (DependsOnLayouts(*instruction)) layouts[instruction] = OperandLayouts(*instruction);
    }
  }
  bool changed =
      ExpandEach(module, DependsOnLayouts, [&](Builder& b, const Instruction& instruction) {
        const Shapes& operands = layouts.at(&instruction);
        return instruction.is(Opcode::kBitcast) ? ExpandBitcast(b, instruction, operands[0])
                                                : ExpandCall(b, instruction, operands);
      });
  for (const Computation* computation : module.PostOrder()) {
    for (Instruction* instruction : computation->PostOrder()) changed |= Strip(*instruction);
  }
  changed |= std::exchange(module.header().entry_computation_layout, std::nullopt).has_value();
  return changed;
}

}  // namespace hilo
