#include "tools/debugger/values/flat_module.h"

#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/builder.h"
#include "ir/status.h"
#include "ir/worklist.h"
#include "passes/simplify/inliner.h"

namespace hilo::debug {
namespace {

// Tells apart the places that one instruction was inlined into.
std::string Spell(const Origin& origin) {
  std::string text;
  for (const Origin* link = &origin; link != nullptr; link = link->caller.get()) {
    StrAppend(text, link->instruction, " in ", link->computation, "\n");
  }
  return text;
}

Instructions AddRankIds(Builder& b) {
  const Mesh mesh = b.module().mesh();
  const auto id = [&](Opcode opcode, int64_t count) {
    return count > 1 ? b.Make(opcode, Shape::Scalar(ElementType::kU32), {})
                     : b.Integer(ElementType::kU32, 0);
  };
  return {id(Opcode::kReplicaId, mesh.replicas), id(Opcode::kPartitionId, mesh.partitions)};
}

}  // namespace

absl::StatusOr<FlatModule> FlatModule::Create(const Module& module) {
  FlatModule flat;
  flat.module_ = module.Clone();
  HILO_RETURN_IF_ERROR(InlineCalls(*flat.module_, {.fusions = true}).status());
  UniqueWorklist<Computation*> pending(flat.module_->entry());
  while (const Computation* computation = pending.Pop()) {
    for (Instruction* instruction : computation->PostOrder()) {
      flat.instructions_.push_back(instruction);
      if (const std::shared_ptr<const Origin> origin = instruction->equals()) {
        flat.by_origin_[{computation, Spell(*origin)}] = instruction;
      }
      if (!IsControlFlow(instruction->opcode())) continue;
      for (int64_t i = 0; i < std::ssize(instruction->called_computations()); ++i) {
        Computation* callee = instruction->called_computation(i);
        if (pending.WasPushed(callee)) callee = flat.module_->CloneComputation(*callee);
        instruction->SetCalledComputation(i, callee);
        pending.Push(callee);
      }
    }
  }
  return flat;
}

Instruction* FlatModule::Find(const Computation& scope, const Origin& origin) const {
  const auto found = by_origin_.find({&scope, Spell(origin)});
  return found == by_origin_.end() ? nullptr : found->second;
}

std::unique_ptr<Module> FlatModule::WithTaps(InstructionSpan watched) {
  Instructions taps;
  UniqueWorklist<Computation*> changed;
  absl::flat_hash_map<const Computation*, Instructions> ids;
  for (Instruction* instruction : watched) {
    Builder b(*instruction);
    Instructions operands = {instruction};
    if (module_->mesh().size() > 1) {
      Instructions& own = ids[&instruction->parent()];
      if (own.empty()) own = AddRankIds(b);
      operands.insert(operands.begin(), own.begin(), own.end());
    }
    taps.push_back(b.Make(Opcode::kCustomCall, Shape(), operands,
                          {{attr::kCustomCallTarget, std::string(kTapTarget)},
                           {attr::kCustomCallHasSideEffect, true},
                           {attr::kBackendConfig, StrCat(taps.size())}}));
    changed.Push(&instruction->parent());
  }
  // Side effects keep their order, so taps at the end would keep every value alive.
  const absl::flat_hash_set<const Instruction*> is_tap(taps.begin(), taps.end());
  while (Computation* computation = changed.Pop()) {
    const Instructions& own_ids = ids[computation];
    Instructions order = own_ids;
    for (Instruction* instruction : computation->PostOrder()) {
      if (is_tap.contains(instruction) || std::ranges::count(own_ids, instruction) > 0) continue;
      order.push_back(instruction);
      for (const Use& use : instruction->uses()) {
        if (is_tap.contains(use.user)) order.push_back(use.user);
      }
    }
    computation->SetOrder(order);
  }
  std::unique_ptr<Module> copy = module_->Clone();
  for (Instruction* tap : taps) tap->parent().Remove(tap);
  for (const auto& [computation, own] : ids) {
    for (Instruction* id : own) id->parent().Remove(id);
  }
  return copy;
}

Excerpt FlatModule::Extract(InstructionSpan members, InstructionSpan outputs, bool apart) {
  Computation& computation = *module_->AddComputation(module_->FreshName("alone"));
  Builder b = Builder::ForInput(computation);
  Excerpt excerpt;
  absl::flat_hash_map<const Instruction*, Instruction*> copies;
  for (Instruction* member : members) {
    Instructions operands;
    for (Instruction* operand : member->operands()) {
      if (!apart && copies.contains(operand)) {
        operands.push_back(copies[operand]);
        continue;
      }
      excerpt.inputs.push_back(operand);
      operands.push_back(b.Parameter(operand->shape()));
      if (!apart) copies[operand] = operands.back();
    }
    copies[member] = computation.AddClone(*member, operands);
  }
  Instructions results;
  for (const Instruction* output : outputs) results.push_back(copies.at(output));

  Computation* entry = module_->entry();
  module_->set_entry(b.Return(b.Tuple(results)));
  excerpt.module = module_->Clone();
  module_->set_entry(entry);
  module_->RemoveUnreachableComputations();
  excerpt.module->RemoveUnreachableComputations();
  const ModuleHeader& header = module_->header();
  excerpt.module->header() = {.name = "alone",
                              .replica_count = header.replica_count,
                              .num_partitions = header.num_partitions,
                              .is_partitioned = header.is_partitioned,
                              .stack_frames = header.stack_frames};
  RestoreNames(*excerpt.module);
  return excerpt;
}

void RestoreNames(Module& module) {
  absl::flat_hash_set<std::string> taken;
  Instructions all;
  for (const Computation* computation : module.PostOrder()) {
    taken.insert(computation->name());
    for (Instruction* instruction : computation->PostOrder()) {
      taken.insert(instruction->name());
      all.push_back(instruction);
    }
  }
  for (Instruction* instruction : all) {
    const std::shared_ptr<const Origin> origin = instruction->equals();
    if (origin && taken.insert(origin->instruction).second) {
      instruction->set_name(origin->instruction);
    }
  }
}

}  // namespace hilo::debug
