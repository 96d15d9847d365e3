#include "codegen/cpu/emit_fusion.h"

#include "codegen/cpu/depthwise.h"
#include "codegen/cpu/fft.h"
#include "codegen/cpu/loop.h"
#include "codegen/cpu/matmul.h"
#include "codegen/cpu/row.h"
#include "codegen/cpu/running_sum.h"
#include "codegen/cpu/scatter.h"
#include "codegen/cpu/small_matrices.h"
#include "codegen/cpu/sort.h"
#include "codegen/cpu/staged.h"
#include "codegen/cpu/top_k.h"
#include "ir/status.h"

namespace hilo {

absl::StatusOr<FusionCode> EmitCpuFusion(KernelModule& module, const Instruction& fusion) {
  switch (PlanOf(fusion).kind) {
    case FusionKind::kSort: return EmitSort(module, fusion);
    case FusionKind::kStaged: return EmitStagedFusion(module, fusion);
    case FusionKind::kTopK: return EmitTopK(module, fusion);
    case FusionKind::kRunningSum: return EmitRunningSum(module, fusion);
    default: {
      KernelBuilder b(module, fusion.name(), SignatureOf(fusion, module.target()));
      return EmitCpuFusion(b, fusion);
    }
  }
}

bool CanBeInlined(const Instruction& fusion) {
  const FusionKind kind = PlanOf(fusion).kind;
  return kind != FusionKind::kSort && kind != FusionKind::kStaged && kind != FusionKind::kTopK &&
         kind != FusionKind::kRunningSum;
}

FusionCode EmitCpuFusion(KernelBuilder& b, const Instruction& fusion) {
  const KernelPlan& kernel_plan = PlanOf(fusion);
  ElementalEmitter emitter(b, fusion);
  switch (kernel_plan.kind) {
    case FusionKind::kLoop:
      if (std::optional<FusionCode> code = TryEmitDepthwise(emitter, kernel_plan)) return *code;
      return EmitLoopFusion(emitter, fusion);
    case FusionKind::kRow: return EmitRowFusion(emitter, kernel_plan);
    case FusionKind::kContraction: return EmitMatmul(emitter, kernel_plan);
    case FusionKind::kFft: return EmitFft(emitter, kernel_plan);
    case FusionKind::kSmallMatrices: return EmitSmallMatrices(emitter, kernel_plan);
    case FusionKind::kUpdateSlice: return EmitUpdateSlice(emitter, *kernel_plan.hero);
    case FusionKind::kConcatenate: return EmitConcatenate(emitter, *kernel_plan.hero);
    case FusionKind::kScatter: return EmitScatter(emitter, *kernel_plan.hero);
    default: HILO_UNREACHABLE();
  }
}

}  // namespace hilo
