#include "passes/read_back.h"

#include <algorithm>
#include <vector>

#include "ir/builder.h"
#include "ir/worklist.h"
#include "passes/fusion/plan_kernel.h"

namespace hilo {
namespace {

// A smaller array, or one of fewer slices, is checked whole. Neither bound was measured.
constexpr int64_t kLeastArrayBytes = 16 << 10;
constexpr int64_t kLeastSlicesInArray = 4;

// The dynamic-update-slice that is the root of `fusion`, if checking all of its result is a waste.
const Instruction* SmallUpdate(const Instruction& fusion) {
  if (!fusion.is(Opcode::kFusion)) return nullptr;
  const Instruction* root = fusion.called_computation()->root();
  const int64_t bytes = root->shape().byte_size();
  const auto is_small = [&](const Instruction* operand) {
    return operand->shape().byte_size() < bytes;
  };
  const bool matches =
      root->is(Opcode::kDynamicUpdateSlice) && bytes >= kLeastArrayBytes &&
      root->operand(1)->shape().byte_size() * kLeastSlicesInArray <= bytes &&
      std::ranges::count_if(fusion.operands(), is_small) + 1 == fusion.operand_count();
  return matches ? root : nullptr;
}

// The copy computes the start indices again. That is wrong if they depend on the array itself.
bool ReadBack(Instruction& fusion, const Instruction& update) {
  const Computation& fused = *fusion.called_computation();
  const InstructionSpan starts = update.operands().subspan(2);
  std::vector<bool> is_needed(fused.id_bound());
  UniqueWorklist<Instruction*> pending;
  pending.Push(starts);
  while (const Instruction* instruction = pending.Pop()) {
    if (instruction->shape().byte_size() >= update.shape().byte_size()) return false;
    is_needed[instruction->id()] = true;
    pending.Push(instruction->operands());
  }

  Builder b = Builder(update).NewComputation("read_back");
  Instruction* array = b.Parameter(update.shape());
  Instructions operands = {&fusion};
  Instructions copies(fused.id_bound());
  const auto copies_of = [&](InstructionSpan originals) {
    Instructions found;
    for (const Instruction* original : originals) found.push_back(copies[original->id()]);
    return found;
  };
  for (const Instruction* instruction : fused.PostOrder()) {
    if (!is_needed[instruction->id()]) continue;
    if (instruction->is(Opcode::kParameter)) {
      operands.push_back(fusion.operand(instruction->parameter_number()));
      copies[instruction->id()] = b.Parameter(instruction->shape());
    } else {
      copies[instruction->id()] =
          b.computation().AddClone(*instruction, copies_of(instruction->operands()));
    }
  }
  const Shape& slice = update.operand(1)->shape();
  Computation* body = b.Return(b.DynamicSlice(array, copies_of(starts), slice.dimensions()));
  Instruction* copy =
      Builder(fusion.parent(), update).Make(Opcode::kFusion, slice, operands, {}, {body});
  copy->Set(attr::kFusionKind, "kLoop");
  SetPlan(*copy, PlanKernel(*body));
  copy->set_name(fusion.module().FreshName("read-back"));
  // The array's readers rely on this check, so the log must have it ahead of their outputs.
  for (Instruction* user : fusion.Users()) {
    if (user != copy) user->AddControlPredecessor(copy);
  }
  return true;
}

}  // namespace

absl::StatusOr<bool> ReadBackUpdates(Module& module) {
  UniqueWorklist<Computation*> in_loops;
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      if (instruction->is(Opcode::kWhile)) in_loops.Push(instruction->while_body());
    }
  }
  bool changed = false;
  while (const Computation* computation = in_loops.Pop()) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (instruction->is(Opcode::kConditional)) in_loops.Push(instruction->called_computations());
      if (const Instruction* update = SmallUpdate(*instruction)) {
        changed |= ReadBack(*instruction, *update);
      }
    }
  }
  return changed;
}

// The module had no dead code before, so a fusion without users is one of ours.
absl::flat_hash_map<std::string, std::string> FindReadBacks(const Module& module) {
  absl::flat_hash_map<std::string, std::string> names;
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* copy : computation->PostOrder()) {
      if (copy->is(Opcode::kFusion) && copy->uses().empty() && !copy->is_root() &&
          copy->operand_count() > 0 && SmallUpdate(*copy->operand(0))) {
        names[copy->name()] = copy->operand(0)->name();
      }
    }
  }
  return names;
}

}  // namespace hilo
