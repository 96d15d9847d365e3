#include "passes/async_wrapper.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/builder.h"
#include "ir/status.h"
#include "ir/worklist.h"

namespace hilo {
namespace {

bool CanBeAsync(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kParameter:
    case Opcode::kConstant:
    case Opcode::kAsyncUpdate:
    case Opcode::kSend:
    case Opcode::kSendDone:
    case Opcode::kRecv:
    case Opcode::kRecvDone: return false;
    default: return !IsAsyncStart(instruction.opcode()) && !IsAsyncDone(instruction.opcode());
  }
}

// What the wrapper will do, decided before it changes anything.
struct Plan {
  UniqueWorklist<Computation*> entered;
  absl::flat_hash_set<const Instruction*> chosen;
  // Reached through a kernel or an async body, so they must stay as they are.
  UniqueWorklist<Computation*> sealed;

  bool Enters(const Instruction& instruction) const {
    return IsControlFlow(instruction.opcode()) && !chosen.contains(&instruction);
  }
};

Plan MakePlan(const Module& module, const InstructionPredicate& should_wrap) {
  Plan plan;
  plan.entered.Push(module.entry());
  while (const Computation* computation = plan.entered.Pop()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      if (CanBeAsync(*instruction) && should_wrap(*instruction)) plan.chosen.insert(instruction);
      auto& worklist = plan.Enters(*instruction) ? plan.entered : plan.sealed;
      worklist.Push(instruction->called_computations());
    }
  }
  while (const Computation* computation = plan.sealed.Pop()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      plan.sealed.Push(instruction->called_computations());
    }
  }
  return plan;
}

// A computation that does only what `instruction` does, under its name.
Computation* Outline(const Instruction& instruction) {
  Builder b = Builder(instruction).NewComputation("async_body");
  Instructions parameters;
  for (const Instruction* operand : instruction.operands()) {
    parameters.push_back(b.Parameter(operand->shape()));
    parameters.back()->set_metadata(nullptr);
  }
  return b.Return(b.computation().AddClone(instruction, parameters, instruction.name()));
}

// Returns the done.
Instruction* Wrap(Instruction& instruction) {
  Computation& computation = instruction.parent();
  Builder b(instruction);
  Instruction* start = b.AsyncStart(Outline(instruction), instruction.operands());
  if (!computation.execution_thread().empty()) {
    start->Set(attr::kAsyncExecutionThread, computation.execution_thread());
  }
  Instruction* done = b.Make(Opcode::kAsyncDone, instruction.shape(), {start});
  done->StandInFor(instruction);
  for (Instruction* before : instruction.control_predecessors()) {
    start->AddControlPredecessor(before);
  }
  for (Instruction* after : instruction.control_successors()) after->AddControlPredecessor(done);
  instruction.DropControlEdges();
  instruction.ReplaceAllUsesWith(done);
  computation.Remove(&instruction);
  return done;
}

using Clones = absl::flat_hash_map<const Computation*, Computation*>;

bool NeedsChange(const Instruction& instruction, const Plan& plan, const Clones& clones) {
  const auto was_cloned = [&](const Computation* callee) { return clones.contains(callee); };
  return plan.Enters(instruction)
             ? std::ranges::any_of(instruction.called_computations(), was_cloned)
             : plan.chosen.contains(&instruction);
}

// Does to `target` what the plan says of `planned`, which are its instructions or their models.
// Each pair takes its instruction's place in the order, so a schedule stays one.
void Apply(const Plan& plan, const Clones& clones, InstructionSpan planned, Computation& target) {
  const Instructions actual = target.PostOrder();
  Instructions order;
  for (size_t i = 0; i < actual.size(); ++i) {
    if (plan.chosen.contains(planned[i])) {
      Instruction* done = Wrap(*actual[i]);
      order.insert(order.end(), {done->operand(0), done});
      continue;
    }
    order.push_back(actual[i]);
    if (!plan.Enters(*planned[i])) continue;
    for (int64_t k = 0; k < actual[i]->called_computations().size(); ++k) {
      const auto clone = clones.find(actual[i]->called_computation(k));
      if (clone != clones.end()) actual[i]->SetCalledComputation(k, clone->second);
    }
  }
  target.SetOrder(order);
}

}  // namespace

absl::StatusOr<bool> WrapAsync(Module& module, const InstructionPredicate& should_wrap) {
  const Plan plan = MakePlan(module, should_wrap);
  if (plan.chosen.empty()) return false;
  Clones clones;
  for (Computation* computation : module.PostOrder()) {
    if (!plan.entered.WasPushed(computation)) continue;
    const Instructions planned = computation->PostOrder();
    const auto needs_change = [&](const Instruction* i) { return NeedsChange(*i, plan, clones); };
    if (std::ranges::none_of(planned, needs_change)) continue;
    Computation* target = computation;
    if (plan.sealed.WasPushed(computation)) {
      target = clones[computation] = module.CloneComputation(*computation);
    }
    Apply(plan, clones, planned, *target);
  }
  return true;
}

}  // namespace hilo
