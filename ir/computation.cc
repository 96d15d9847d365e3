#include "ir/computation.h"

#include <algorithm>
#include <utility>

#include "ir/module.h"
#include "ir/status.h"
#include "ir/worklist.h"

namespace hilo {
namespace {

bool IsDead(const Instruction& instruction) {
  return !instruction.is_removed() && instruction.uses().empty() && !instruction.is_root() &&
         !instruction.is(Opcode::kParameter);
}

}  // namespace

Computation::Computation(Module* parent, std::string name)
    : parent_(parent), name_(std::move(name)) {}

Computation::~Computation() = default;

Instructions Computation::PostOrder() const {
  Instructions order;
  order.reserve(instruction_count_);
  std::vector<bool> seen(id_bound_);
  std::vector<std::pair<Instruction*, size_t>> stack;  // With the next predecessor to visit.
  for (const std::unique_ptr<Instruction>& start : instructions_) {
    if (start->removed_ || seen[start->id()]) continue;
    seen[start->id()] = true;
    stack.emplace_back(start.get(), 0);
    while (!stack.empty()) {
      Instruction* instruction = stack.back().first;
      const size_t next = stack.back().second++;
      const InstructionSpan operands = instruction->operands();
      const InstructionSpan control = instruction->control_predecessors();
      if (next == operands.size() + control.size()) {
        order.push_back(instruction);
        stack.pop_back();
        continue;
      }
      Instruction* before =
          next < operands.size() ? operands[next] : control[next - operands.size()];
      // An operand from another computation is for the verifier to report.
      if (before->parent_ != this || seen[before->id()]) continue;
      seen[before->id()] = true;
      stack.emplace_back(before, 0);
    }
  }
  return order;
}

void Computation::SetOrder(InstructionSpan order) {
  HILO_CHECK(order.size() == instruction_count_, "an order of ", name_, " must hold all of it");
  std::vector<std::unique_ptr<Instruction>> by_id(id_bound_);
  for (std::unique_ptr<Instruction>& owner : instructions_) by_id[owner->id()] = std::move(owner);
  instructions_.clear();
  for (Instruction* instruction : order) {
    HILO_CHECK(by_id[instruction->id()], instruction->name(), " is in the order twice");
    instructions_.push_back(std::move(by_id[instruction->id()]));
  }
  for (std::unique_ptr<Instruction>& removed : by_id) {
    if (removed) instructions_.push_back(std::move(removed));
  }
}

Instruction* Computation::Add(Opcode opcode, Shape shape, InstructionSpan operands,
                              Attributes attributes, absl::Span<Computation* const> called,
                              std::string name) {
  Instruction* instruction =
      instructions_.emplace_back(new Instruction(this, id_bound_++, opcode, std::move(shape)))
          .get();
  ++instruction_count_;
  kernel_plan_ = nullptr;
  instruction->set_name(name.empty() ? parent_->FreshName(Name(opcode)) : std::move(name));
  instruction->SetOperands(operands);
  instruction->attributes_ = std::move(attributes);
  instruction->called_.assign(called.begin(), called.end());
  if (opcode == Opcode::kParameter) {
    const int64_t number = instruction->parameter_number();
    HILO_CHECK(number >= 0);
    if (number >= parameters_.size()) parameters_.resize(number + 1);
    parameters_[number] = instruction;
  }
  return instruction;
}

Instruction* Computation::AddClone(const Instruction& model, InstructionSpan operands,
                                   std::string name) {
  Instruction* clone =
      Add(model.opcode(), model.shape(), operands, model.attributes(), model.called_computations(),
          name.empty() ? parent_->FreshName(model.name()) : std::move(name));
  clone->set_metadata(model.metadata());
  clone->set_position(model.position());
  clone->SetProvenance(model.origins(), model.equals());
  return clone;
}

void Computation::Remove(Instruction* instruction) {
  HILO_CHECK(instruction->parent_ == this && !instruction->removed_ &&
                 instruction->uses().empty() && instruction != root_,
             "cannot remove ", instruction->name());
  for (Instruction* successor : instruction->control_successors()) {
    for (Instruction* predecessor : instruction->control_predecessors()) {
      successor->AddControlPredecessor(predecessor);
    }
  }
  instruction->DropControlEdges();
  instruction->SetOperands({});
  instruction->called_.clear();
  instruction->removed_ = true;
  --instruction_count_;
  kernel_plan_ = nullptr;
  if (instruction->is(Opcode::kParameter)) {
    const int64_t number = instruction->parameter_number();
    if (number < parameters_.size() && parameters_[number] == instruction)
      parameters_[number] = nullptr;
  }
}

void Computation::Replace(Instruction* old, Instruction* replacement) {
  if (old == replacement) return;
  replacement->StandInFor(*old);
  old->ReplaceAllUsesWith(replacement);
  if (!IsDead(*old)) return;
  for (Instruction* predecessor : old->control_predecessors()) {
    if (predecessor != replacement) replacement->AddControlPredecessor(predecessor);
  }
  for (Instruction* successor : old->control_successors()) {
    if (successor != replacement) successor->AddControlPredecessor(replacement);
  }
  Instructions pending(old->operands().begin(), old->operands().end());
  Remove(old);
  while (!pending.empty()) {
    Instruction* candidate = pending.back();
    pending.pop_back();
    if (candidate == replacement || !IsDead(*candidate) || candidate->has_control_edges() ||
        HasSideEffectWithin(*candidate)) {
      continue;
    }
    pending.insert(pending.end(), candidate->operands().begin(), candidate->operands().end());
    Remove(candidate);
  }
}

void Computation::RenumberParameters(InstructionSpan parameters) {
  parameters_ = Instructions(parameters.begin(), parameters.end());
  for (int64_t i = 0; i < parameters_.size(); ++i) parameters_[i]->Set(attr::kParameterNumber, i);
}

void Computation::Compact() {
  std::erase_if(instructions_, [](const auto& instruction) { return instruction->removed_; });
  id_bound_ = 0;
  for (const std::unique_ptr<Instruction>& instruction : instructions_)
    instruction->id_ = id_bound_++;
}

bool HasSideEffectWithin(const Instruction& instruction) {
  const Instruction* start = &instruction;
  while (start->is(Opcode::kAsyncDone) || start->is(Opcode::kAsyncUpdate))
    start = start->operand(0);
  if (start->HasSideEffect()) return true;
  if (start->called_computations().empty()) return false;
  UniqueWorklist<Computation*> pending;
  pending.Push(start->called_computations());
  while (const Computation* computation = pending.Pop()) {
    for (const Instruction* inner : computation->PostOrder()) {
      if (inner->HasSideEffect()) return true;
      pending.Push(inner->called_computations());
    }
  }
  return false;
}

}  // namespace hilo
