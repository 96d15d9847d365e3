#include "passes/fusion/plan_kernel.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "ir/fusion.h"
#include "ir/index_map.h"

namespace hilo {
namespace {

std::vector<const Instruction*> ResultsOf(const Computation& body) {
  const Instruction* root = body.root();
  if (!root->is(Opcode::kTuple)) return {root};
  return {root->operands().begin(), root->operands().end()};
}

void FindHero(const Instructions& order, KernelPlan& plan) {
  for (const Instruction* instruction : order) {
    const FusionKind kind = KindOf(*instruction);
    if (kind == FusionKind::kLoop) continue;
    // A concatenate is elemental too, so it is the hero only as the root of a fusion with no other.
    const bool is_elemental = kind == FusionKind::kConcatenate &&
                              (!instruction->is_root() || plan.kind != FusionKind::kLoop);
    if (is_elemental) continue;
    plan.kind = kind;
    if (RulesOf(kind).has_hero) plan.hero = instruction;
  }
}

// Puts each row reduce into the first sweep after those that it needs. A layer norm that subtracts
// the mean before it squares has two sweeps. One that sums x and x * x has one, of two reduces.
void AssignSweeps(const Computation& body, const Instructions& order, KernelPlan& plan) {
  std::vector<size_t> sweeps_needed(body.id_bound());
  for (const Instruction* instruction : order) {
    size_t& needed = sweeps_needed[instruction->id()];
    for (const Instruction* operand : instruction->operands())
      needed = std::max(needed, sweeps_needed[operand->id()]);
    if (KindOf(*instruction) != FusionKind::kRow) continue;
    plan.rows = FirstArray(*instruction).element_count();
    plan.row_length = StepCount(*instruction);
    if (needed == plan.stages.size()) plan.stages.push_back({KernelStage::Kind::kSweep});
    plan.stages[needed++].instructions.push_back(instruction);
  }
}

bool KeepsPosition(const Instruction& instruction) {
  return IsElementwise(instruction.opcode()) || instruction.is(Opcode::kReshape) ||
         instruction.is(Opcode::kBitcastConvert) || instruction.is(Opcode::kCopy) ||
         instruction.is(Opcode::kTuple) || instruction.is(Opcode::kGetTupleElement);
}

void FindOverwritableOperands(const Computation& body, const Instructions& order,
                              KernelPlan& plan) {
  // Whether something reads the instruction at another position than the one being written. A row
  // reduce does not count: the kernel finishes all sweeps over a row before it writes any of it.
  std::vector<bool> is_read_elsewhere(body.id_bound());
  for (const Instruction* user : std::views::reverse(order)) {
    if (KindOf(*user) == FusionKind::kRow) continue;
    if (!is_read_elsewhere[user->id()] && KeepsPosition(*user)) continue;
    for (const Instruction* operand : user->operands()) is_read_elsewhere[operand->id()] = true;
  }
  // A row's own scalars are written before its elements, so operands of their size are left alone.
  const int64_t count = plan.kind == FusionKind::kRow ? plan.rows * plan.row_length
                                                      : plan.results[0]->shape().element_count();
  for (const Instruction* parameter : body.parameters()) {
    plan.overwritable_operands.push_back(!is_read_elsewhere[parameter->id()] &&
                                         parameter->shape().element_count() == count);
  }
}

}  // namespace

KernelPlan PlanKernel(const Computation& body) {
  const Instructions order = body.PostOrder();
  KernelPlan plan = {.results = ResultsOf(body)};
  FindHero(order, plan);
  if (plan.kind == FusionKind::kRow) AssignSweeps(body, order, plan);
  if (RulesOf(plan.kind).may_overwrite_operands) FindOverwritableOperands(body, order, plan);
  return plan;
}

}  // namespace hilo
