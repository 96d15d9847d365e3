#include "ir/module.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/kernel_plan.h"
#include "ir/partitioning.h"
#include "ir/status.h"
#include "ir/worklist.h"

namespace hilo {
namespace {

// Splits "add.17" into "add" and 17. A longer number than we could count to is no suffix.
std::pair<std::string_view, int64_t> SplitSuffix(std::string_view name) {
  constexpr size_t kMostDigits = 17;
  const size_t dot = name.find_last_not_of("0123456789");
  if (dot == std::string_view::npos || dot == 0 || name[dot] != '.' || dot + 1 == name.size() ||
      name.size() - dot - 1 > kMostDigits) {
    return {name, 0};
  }
  int64_t suffix = 0;
  std::from_chars(name.data() + dot + 1, name.data() + name.size(), suffix);
  return {name.substr(0, dot), suffix};
}

// Fills `copy`, and returns its instructions in the order of model.PostOrder().
Instructions CopyInstructions(const Computation& model, Computation& copy, bool keep_names) {
  Instructions clones(model.id_bound());
  Instructions order;
  Instructions operands;
  for (const Instruction* instruction : model.PostOrder()) {
    operands.clear();
    for (const Instruction* operand : instruction->operands())
      operands.push_back(clones[operand->id()]);
    Instruction* clone =
        copy.AddClone(*instruction, operands, keep_names ? instruction->name() : "");
    for (const Instruction* predecessor : instruction->control_predecessors()) {
      clone->AddControlPredecessor(clones[predecessor->id()]);
    }
    clones[instruction->id()] = order.emplace_back(clone);
  }
  if (model.root()) copy.set_root(clones[model.root()->id()]);
  if (const KernelPlan* plan = model.kernel_plan()) {
    const auto copy_of = [&](const Instruction* original) { return clones[original->id()]; };
    copy.set_kernel_plan(std::make_shared<const KernelPlan>(CopyPlan(*plan, copy_of)));
  }
  copy.set_execution_thread(model.execution_thread());
  return order;
}

}  // namespace

Module::Module(std::string name) { header_.name = std::move(name); }
Module::~Module() = default;

Mesh Module::mesh(int64_t replicas) const {
  return {replicas > 0 ? replicas : header_.replica_count,
          NeedsPartitioning(*this) ? 1 : header_.num_partitions};
}

Computation* Module::AddComputation(std::string name) {
  NoteName(name);
  return computations_.emplace_back(new Computation(this, std::move(name))).get();
}

Computation* Module::CloneComputation(const Computation& model) {
  Computation* copy = AddComputation(FreshName(model.name()));
  CopyInstructions(model, *copy, /*keep_names=*/false);
  return copy;
}

std::vector<Computation*> Module::PostOrder() const {
  std::vector<Computation*> order;
  absl::flat_hash_set<const Computation*> seen;
  std::vector<std::pair<Computation*, bool>> stack;  // True once its callees are above it.
  for (const std::unique_ptr<Computation>& start : computations_) {
    stack.emplace_back(start.get(), false);
    while (!stack.empty()) {
      const auto [computation, expanded] = stack.back();
      stack.pop_back();
      if (expanded) order.push_back(computation);
      if (expanded || !seen.insert(computation).second) continue;
      stack.emplace_back(computation, true);
      const size_t first = stack.size();
      for (const std::unique_ptr<Instruction>& instruction : computation->instructions_) {
        for (Computation* callee : instruction->called_computations()) {
          if (!seen.contains(callee)) stack.emplace_back(callee, false);
        }
      }
      std::reverse(stack.begin() + first, stack.end());
    }
  }
  return order;
}

int64_t Module::InstructionCount() const {
  int64_t count = 0;
  for (const auto& computation : computations_) count += computation->instruction_count();
  return count;
}

bool Module::RemoveUnreachableComputations() {
  UniqueWorklist<Computation*> reached(entry_);
  while (const Computation* computation = reached.Pop()) {
    for (const auto& instruction : computation->instructions_) {
      reached.Push(instruction->called_computations());
    }
  }
  return std::erase_if(computations_, [&](const std::unique_ptr<Computation>& computation) {
           return !reached.WasPushed(computation.get());
         }) > 0;
}

void Module::Compact() {
  for (const auto& computation : computations_) computation->Compact();
}

std::unique_ptr<Module> Module::Clone() const {
  auto copy = std::make_unique<Module>();
  copy->header_ = header_;
  copy->highest_suffix_ = highest_suffix_;
  absl::flat_hash_map<const Computation*, Computation*> copies;
  for (const Computation* model : PostOrder()) {
    Computation* computation = copies[model] = copy->AddComputation(model->name());
    for (Instruction* clone : CopyInstructions(*model, *computation, /*keep_names=*/true)) {
      for (int64_t i = 0; i < clone->called_computations().size(); ++i) {
        clone->SetCalledComputation(i, copies.at(clone->called_computation(i)));
      }
    }
  }
  if (entry_) copy->entry_ = copies.at(entry_);
  return copy;
}

std::string Module::FreshName(std::string_view base) {
  return StrCat(SplitSuffix(base).first, ".", ++highest_suffix_);
}

void Module::NoteName(std::string_view name) {
  highest_suffix_ = std::max(highest_suffix_, SplitSuffix(name).second);
}

}  // namespace hilo
