// Writes the plan of a kernel that has one hero, or only sweeps, or neither.
#ifndef HILO_PASSES_FUSION_PLAN_KERNEL_H_
#define HILO_PASSES_FUSION_PLAN_KERNEL_H_

#include "ir/computation.h"
#include "ir/kernel_plan.h"

namespace hilo {

// For the pass that has made `body`, to store with SetPlan. Everybody else reads PlanOf.
KernelPlan PlanKernel(const Computation& body);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_PLAN_KERNEL_H_
