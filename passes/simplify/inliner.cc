#include "passes/simplify/inliner.h"

#include <algorithm>
#include <memory>
#include <ranges>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/origin_chain.h"
#include "ir/status.h"
#include "passes/rewritable.h"

namespace hilo {
namespace {

using OriginPointer = std::shared_ptr<const Origin>;

// `origin` with `caller` at the outer end of its chain. Inlining from the top down finds the chain
// empty, so this is O(1).
OriginPointer CalledFrom(const OriginPointer& origin, OriginPointer caller) {
  absl::InlinedVector<const Origin*, 1> chain;
  for (const Origin* link = origin.get(); link; link = link->caller.get()) chain.push_back(link);
  for (auto link = chain.rbegin(); link != chain.rend(); ++link) {
    caller = ShareOrigin(
        {(*link)->instruction, (*link)->computation, (*link)->metadata, std::move(caller)});
  }
  return caller;
}

// Like Computation::AddClone, which would make the model's origins only for us to replace them.
Instruction* AddInlined(Computation& target, const Instruction& model, InstructionSpan operands,
                        const OriginPointer& caller) {
  Instruction* clone =
      target.Add(model.opcode(), model.shape(), operands, model.attributes(),
                 model.called_computations(), target.parent().FreshName(model.name()));
  clone->set_metadata(model.metadata());
  clone->set_position(model.position());
  Origins origins = model.origins();
  OriginPointer equals = model.equals();
  if (caller) {
    const bool is_own = equals && equals->instruction == origins[0]->instruction &&
                        equals->caller == origins[0]->caller;
    for (OriginPointer& origin : origins) origin = CalledFrom(origin, caller);
    if (equals) equals = is_own ? origins[0] : CalledFrom(equals, caller);
  }
  clone->SetProvenance(std::move(origins), std::move(equals));
  return clone;
}

// `value`, fit to stand for `model`. A bitcast means something else on another layout, and the two
// sides of a call need not agree on layouts.
Instruction* StandIn(Instruction* value, const Instruction& model, Instructions* added) {
  const auto is_bitcast = [](const Use& use) { return use.user->is(Opcode::kBitcast); };
  if (std::ranges::none_of(model.uses(), is_bitcast)) return value;
  Instruction* fit = InLayoutOf(value, model.shape());
  if (added && fit != value) added->push_back(fit);
  return fit;
}

// Puts `added`, the body of `call`, between that call's control predecessors and successors.
void InheritControlEdges(const Instruction& call, InstructionSpan added) {
  if (!call.has_control_edges() || added.empty()) return;
  const auto is_added = [&](const Instruction* other) { return other->id() >= added[0]->id(); };
  for (Instruction* instruction : added) {
    if (instruction->is(Opcode::kConstant)) continue;
    const auto waits = [&](const Instruction* operand) {
      return is_added(operand) && !operand->is(Opcode::kConstant);
    };
    if (std::ranges::none_of(instruction->operands(), waits)) {
      for (Instruction* before : call.control_predecessors()) {
        instruction->AddControlPredecessor(before);
      }
    }
    if (instruction->uses().empty()) {
      for (Instruction* after : call.control_successors())
        after->AddControlPredecessor(instruction);
    }
  }
}

class Inliner {
 public:
  Inliner(Module& module, const InlineOptions& options) : options_(options) {
    const std::vector<Computation*> callees_first = module.PostOrder();
    absl::flat_hash_set<const Computation*> reached = {module.entry()};
    absl::flat_hash_set<const Computation*> kept = {module.entry()};
    for (Computation* computation : std::views::reverse(callees_first)) {
      if (!reached.contains(computation)) continue;
      if (kept.contains(computation)) survivors_.push_back(computation);
      for (Instruction* instruction : computation->PostOrder()) {
        if (instruction->called_computations().empty()) continue;
        if (instruction->is(Opcode::kAsyncStart)) NoteAsyncBody(*instruction->called_computation());
        const bool inlines = Inlines(*instruction);
        if (inlines) calls_[computation].push_back(instruction);
        for (const Computation* callee : instruction->called_computations()) {
          reached.insert(callee);
          if (!inlines) kept.insert(callee);
        }
      }
    }
    for (const Computation* computation : callees_first) CountGrowth(*computation);
  }

  absl::StatusOr<bool> Run() {
    HILO_RETURN_IF_ERROR(CheckLimit());
    bool changed = false;
    for (Computation* computation : survivors_) {
      if (!calls_.contains(computation)) continue;
      InlineInto(*computation);
      changed = true;
    }
    for (Computation* computation : survivors_) {
      Instruction* root = computation->root();
      if (!options_.fusions || !wrapped_.contains(root) || !root->is(Opcode::kFusion)) continue;
      Instruction* call = computation->Add(Opcode::kCall, root->shape(), root->operands(), {},
                                           root->called_computations());
      call->set_metadata(root->metadata());
      call->SetProvenance(root->origins(), root->equals());
      computation->Replace(root, call);
      changed = true;
    }
    return changed;
  }

 private:
  void NoteAsyncBody(const Computation& body) {
    if (body.instruction_count() == body.parameters().size() + 1) wrapped_.insert(body.root());
  }

  bool Inlines(const Instruction& instruction) const {
    return (instruction.is(Opcode::kCall) ||
            (options_.fusions && instruction.is(Opcode::kFusion))) &&
           !wrapped_.contains(&instruction);
  }

  // Counts the nested calls too: a tree of them costs time even if its leaves are empty.
  void CountGrowth(const Computation& computation) {
    const auto calls = calls_.find(&computation);
    if (calls == calls_.end()) return;
    double growth = 0;
    for (const Instruction* call : calls->second) {
      const Computation* callee = call->called_computation();
      growth += static_cast<double>(callee->instruction_count() - callee->parameters().size()) +
                growth_[callee];
    }
    growth_[&computation] = growth;
  }

  absl::Status CheckLimit() {
    double total = 0;
    for (const Computation* computation : survivors_) {
      total += growth_[computation];
      if (total <= static_cast<double>(options_.most_instructions)) continue;
      return ResourceExhausted("inlining the calls of ", computation->name(), " would make ", total,
                               " instructions, and the limit is ", options_.most_instructions);
    }
    return absl::OkStatus();
  }

  // A nested call is copied like any other instruction, and then inlined in its turn. Each body
  // takes its call's place in the order.
  void InlineInto(Computation& computation) {
    Instructions pending = computation.PostOrder();
    std::ranges::reverse(pending);
    Instructions order;
    Instructions added;
    while (!pending.empty()) {
      Instruction* next = pending.back();
      pending.pop_back();
      if (!Inlines(*next)) {
        order.push_back(next);
        continue;
      }
      added.clear();
      Instruction* result =
          InlineComputation(*next->called_computation(), next->operands(), *next, &added);
      InheritControlEdges(*next, added);
      next->ReplaceAllUsesWith(result);
      computation.Remove(next);
      pending.insert(pending.end(), added.rbegin(), added.rend());
    }
    computation.SetOrder(order);
  }

  const InlineOptions& options_;
  std::vector<Computation*> survivors_;  // Those that will still be called, callers first.
  absl::flat_hash_set<const Instruction*> wrapped_;  // The roots of async bodies.
  absl::flat_hash_map<const Computation*, Instructions> calls_;
  absl::flat_hash_map<const Computation*, double> growth_;  // A double, which does not overflow.
};

}  // namespace

Instruction* InlineComputation(const Computation& callee, InstructionSpan arguments,
                               const Instruction& caller, Instructions* added) {
  // Only a call is a frame of the user's program.
  const OriginPointer frame = caller.is(Opcode::kCall) ? caller.origins()[0] : nullptr;
  Instructions clones(callee.id_bound());
  Instructions operands;
  for (const Instruction* model : callee.PostOrder()) {
    if (model->is(Opcode::kParameter)) {
      clones[model->id()] = StandIn(arguments[model->parameter_number()], *model, added);
      continue;
    }
    operands.clear();
    for (const Instruction* operand : model->operands()) operands.push_back(clones[operand->id()]);
    Instruction* clone = clones[model->id()] = AddInlined(caller.parent(), *model, operands, frame);
    for (const Instruction* before : model->control_predecessors()) {
      if (!before->is(Opcode::kParameter)) clone->AddControlPredecessor(clones[before->id()]);
    }
    if (added) added->push_back(clone);
  }
  return StandIn(clones[callee.root()->id()], caller, added);
}

absl::StatusOr<bool> InlineCalls(Module& module, const InlineOptions& options) {
  HILO_ASSIGN_OR_RETURN(const bool changed, Inliner(module, options).Run());
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

}  // namespace hilo
