// The emitter for each kind of fusion. Each adds its launches to the job.
#ifndef HILO_CODEGEN_GPU_EMITTERS_H_
#define HILO_CODEGEN_GPU_EMITTERS_H_

#include <optional>

#include "codegen/gpu/fusion_kernel.h"

namespace hilo {

// A loop fusion gets the first of these four shapes that suits it. One that does not suit leaves
// the kernel as it was.
std::optional<Launch> TryEmitSharedSteps(FusionKernel& kernel);  // Long reductions inside.
std::optional<Launch> TryEmitTranspose(FusionKernel& kernel);    // Reads that are transposed.
std::optional<Launch> TryEmitStencil(FusionKernel& kernel);  // Reads that are strided or overlap.
Launch EmitPlainLoop(FusionKernel& kernel);

void EmitGpuLoop(FusionJob& job);
void EmitGpuRows(FusionJob& job);
void EmitGpuAttention(FusionJob& job);  // Any staged fusion.
void EmitGpuFft(FusionJob& job);
void EmitGpuSmallMatrices(FusionJob& job);
void EmitGpuContraction(FusionJob& job);  // On the matrix units if it can, and else by the next.
void EmitPlainMatmul(FusionJob& job);
void EmitGpuUpdateSlice(FusionJob& job);
void EmitGpuConcatenate(FusionJob& job);
void EmitGpuScatter(FusionJob& job);
void EmitGpuSort(FusionJob& job);
void EmitGpuTopK(FusionJob& job);
void EmitGpuRunningSum(FusionJob& job);

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_EMITTERS_H_
