#include "ir/kernel_plan.h"

#include <memory>
#include <utility>

#include "ir/computation.h"
#include "ir/status.h"

namespace hilo {

bool HasPlan(const Instruction& instruction) {
  return instruction.is(Opcode::kFusion) && instruction.called_computation()->kernel_plan();
}

const KernelPlan& PlanOf(const Instruction& fusion) {
  HILO_CHECK(HasPlan(fusion), fusion.name(), " has no kernel plan, or its body has changed since");
  return *fusion.called_computation()->kernel_plan();
}

void SetPlan(Instruction& fusion, KernelPlan plan) {
  fusion.called_computation()->set_kernel_plan(std::make_shared<const KernelPlan>(std::move(plan)));
}

KernelPlan CopyPlan(const KernelPlan& plan,
                    absl::FunctionRef<const Instruction*(const Instruction*)> copy_of) {
  KernelPlan copy = plan;
  for (const Instruction*& result : copy.results) result = copy_of(result);
  if (copy.hero) copy.hero = copy_of(copy.hero);
  for (KernelStage& stage : copy.stages) {
    for (const Instruction*& instruction : stage.instructions) instruction = copy_of(instruction);
  }
  return copy;
}

}  // namespace hilo
