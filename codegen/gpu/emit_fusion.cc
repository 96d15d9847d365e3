#include "codegen/gpu/emit_fusion.h"

#include <utility>

#include "codegen/gpu/buffer_table.h"
#include "codegen/gpu/emitters.h"
#include "codegen/gpu/library_matmul.h"

namespace hilo {

absl::StatusOr<FusionCode> EmitGpuFusion(KernelModule& module, const Instruction& fusion) {
  if (fusion.shape().byte_size() == 0) return FusionCode();
  FusionJob job = {module, fusion, PlanOf(fusion)};
  ReserveBufferTable(job);
  switch (job.kernel_plan.kind) {
    case FusionKind::kLoop: EmitGpuLoop(job); break;
    case FusionKind::kRow: EmitGpuRows(job); break;
    case FusionKind::kStaged: EmitGpuAttention(job); break;
    case FusionKind::kContraction: EmitGpuContraction(job); break;
    case FusionKind::kFft: EmitGpuFft(job); break;
    case FusionKind::kSmallMatrices: EmitGpuSmallMatrices(job); break;
    case FusionKind::kUpdateSlice: EmitGpuUpdateSlice(job); break;
    case FusionKind::kConcatenate: EmitGpuConcatenate(job); break;
    case FusionKind::kScatter: EmitGpuScatter(job); break;
    case FusionKind::kSort: EmitGpuSort(job); break;
    case FusionKind::kTopK: EmitGpuTopK(job); break;
    case FusionKind::kRunningSum: EmitGpuRunningSum(job); break;
  }
  FillBufferTable(job);
  if (job.kernel_plan.results.size() == 1) {
    job.code.library_matmul = MatchLibraryMatmul(*job.kernel_plan.results[0], job.target());
  }
  return std::move(job.code);
}

}  // namespace hilo
