// Divides a staged kernel into passes over the columns, and decides what one keeps for the next.
// Each sweep is a pass, and all row and column matmuls share the last one. For attention:
//
//   pass   makes by chunks   computes             keeps for the whole row
//   0      s = q k'          max of x = mask(s)   x
//   1                        sum of e = exp(..)   e, in the place of x
//   2                        (e / sum) v
#ifndef HILO_CODEGEN_CPU_STAGE_PASSES_H_
#define HILO_CODEGEN_CPU_STAGE_PASSES_H_

#include <cstddef>
#include <vector>

#include "ir/stage_walk.h"

namespace hilo {

struct KeptElement {
  ElementRef element;
  size_t tile = 0;
};

struct StagePass {
  std::vector<const Instruction*> consumers;  // Reduces, or else dots.
  // Those that no earlier pass needs of the outer matmuls, and of the operands that lie along the
  // columns, such as a bias, and must be transposed.
  ElementRefs sources;
  std::vector<KeptElement> loads;
  std::vector<KeptElement> stores;
  double operations = 0;  // Roughly the cycles of the elemental work, for one register.

  bool is_sweep() const { return consumers[0]->is(Opcode::kReduce); }
};

struct StagePasses {
  std::vector<StagePass> passes;
  std::vector<ElementType>
      tiles;  // Each has a line for each column. Narrow floats are kept as f32.
};

// The indices are in terms of `any`, which is from AnyPoint.
StagePasses PlanPasses(IndexContext& context, const KernelPlan& plan, const StagePoint& any);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_STAGE_PASSES_H_
