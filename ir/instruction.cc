#include "ir/instruction.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/module.h"
#include "ir/status.h"

namespace hilo {
namespace {

// Merging stops here, or CSE of n equal instructions would be quadratic.
constexpr size_t kMostOrigins = 8;

}  // namespace

struct Instruction::Extras {
  Instructions control_predecessors;
  Instructions control_successors;
  Origins origins;  // Empty while the instruction is its own origin.
  std::shared_ptr<const Origin> equals;
};

Instruction::Instruction(Computation* parent, int32_t id, Opcode opcode, Shape shape)
    : parent_(parent), id_(id), opcode_(opcode), shape_(std::move(shape)) {}

Instruction::~Instruction() = default;

Instruction::Extras& Instruction::extras() {
  if (!extras_) extras_ = std::make_unique<Extras>();
  return *extras_;
}

void Instruction::set_name(std::string name) {
  if (!name_.empty()) SetProvenance(origins(), equals());
  module().NoteName(name);
  name_ = std::move(name);
}

Module& Instruction::module() const { return parent_->parent(); }
bool Instruction::is_root() const { return parent_->root() == this; }

void Instruction::Link(int32_t i) {
  auto& uses = operands_[i]->uses_;
  use_slots_[i] = static_cast<int32_t>(uses.size());
  uses.push_back({this, i});
}

void Instruction::Unlink(int32_t i) {
  auto& uses = operands_[i]->uses_;
  const Use moved = uses.back();
  uses[use_slots_[i]] = moved;
  moved.user->use_slots_[moved.index] = use_slots_[i];
  uses.pop_back();
}

void Instruction::SetOperand(int64_t i, Instruction* operand) {
  Unlink(static_cast<int32_t>(i));
  operands_[i] = operand;
  Link(static_cast<int32_t>(i));
}

void Instruction::SetOperands(InstructionSpan operands) {
  decltype(operands_) fresh(operands.begin(), operands.end());  // `operands` may be our own.
  for (int32_t i = 0; i < operands_.size(); ++i) Unlink(i);
  operands_ = std::move(fresh);
  use_slots_.resize(operands_.size());
  for (int32_t i = 0; i < operands_.size(); ++i) Link(i);
}

Instructions Instruction::Users() const {
  if (uses_.size() == 1) return {uses_[0].user};
  Instructions users;
  absl::flat_hash_set<const Instruction*> seen;
  for (const Use& use : uses_) {
    if (seen.insert(use.user).second) users.push_back(use.user);
  }
  return users;
}

void Instruction::ReplaceAllUsesWith(Instruction* replacement) {
  if (replacement == this) return;
  for (const Use& use : decltype(uses_)(uses_)) {
    if (use.user != replacement) use.user->SetOperand(use.index, replacement);
  }
  if (is_root()) parent_->set_root(replacement);
}

InstructionSpan Instruction::control_predecessors() const {
  return extras_ ? InstructionSpan(extras_->control_predecessors) : InstructionSpan();
}

InstructionSpan Instruction::control_successors() const {
  return extras_ ? InstructionSpan(extras_->control_successors) : InstructionSpan();
}

bool Instruction::has_control_edges() const {
  return !control_predecessors().empty() || !control_successors().empty();
}

void Instruction::AddControlPredecessor(Instruction* predecessor) {
  Instructions& predecessors = extras().control_predecessors;
  Instructions& successors = predecessor->extras().control_successors;
  const bool present = predecessors.size() < successors.size()
                           ? std::ranges::count(predecessors, predecessor)
                           : std::ranges::count(successors, this);
  if (present) return;
  predecessors.push_back(predecessor);
  successors.push_back(this);
}

void Instruction::DropControlEdges() {
  if (!extras_) return;
  for (Instruction* other : std::exchange(extras_->control_predecessors, {})) {
    std::erase(other->extras_->control_successors, this);
  }
  for (Instruction* other : std::exchange(extras_->control_successors, {})) {
    std::erase(other->extras_->control_predecessors, this);
  }
}

bool Instruction::HasSideEffect() const {
  return AlwaysHasSideEffect(opcode_) ||
         (is(Opcode::kCustomCall) && Get(attr::kCustomCallHasSideEffect));
}

Origins Instruction::origins() const {
  if (extras_ && !extras_->origins.empty()) return extras_->origins;
  return {equals()};
}

std::shared_ptr<const Origin> Instruction::equals() const {
  if (extras_ && !extras_->origins.empty()) return extras_->equals;
  return std::make_shared<const Origin>(Origin{name_, parent_->name(), metadata_, nullptr});
}

void Instruction::SetProvenance(Origins origins, std::shared_ptr<const Origin> equals) {
  HILO_CHECK(!origins.empty());
  extras().origins = std::move(origins);
  extras().equals = std::move(equals);
}

void Instruction::StandInFor(const Instruction& other) {
  Origins merged = origins();
  for (std::shared_ptr<const Origin>& origin : other.origins()) {
    const auto same = [&](const std::shared_ptr<const Origin>& known) {
      return known->instruction == origin->instruction &&
             known->computation == origin->computation && known->caller == origin->caller;
    };
    if (merged.size() < kMostOrigins && std::ranges::none_of(merged, same)) {
      merged.push_back(std::move(origin));
    }
  }
  std::shared_ptr<const Origin> own = equals();
  SetProvenance(std::move(merged), own ? std::move(own) : other.equals());
}

}  // namespace hilo
