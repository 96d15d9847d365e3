// Kernels in which each position is computed and stored on its own.
#include <algorithm>
#include <vector>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/emitters.h"
#include "codegen/gpu/footprint.h"

namespace hilo {
namespace {

// Copies an array that is part of the one result, to the places that `destination` gives.
class PieceCopier {
 public:
  PieceCopier(FusionKernel& kernel, const Instruction* source,
              std::function<Index(Index)> destination)
      : kernel_(kernel), source_(source), destination_(std::move(destination)) {
    plan = PlanMap(kernel.emitter(), source->shape().element_count(),
                   [&](Index at) { return Demand{{{source_, at}}, {destination_(at)}}; });
  }

  void Emit(Value block) const {
    ElementalEmitter& emitter = kernel_.emitter();
    const MaskedIndices items = ItemsOfThread(kernel_, plan, block);
    for (const MaskedIndex& item : items) emitter.Get(source_, item.at);
    for (const MaskedIndex& item : items) {
      emitter.StoreResult(0, destination_(item.at), emitter.Get(source_, item.at), item.mask);
    }
  }

  MapPlan plan;

 private:
  FusionKernel& kernel_;
  const Instruction* source_;
  std::function<Index(Index)> destination_;
};

// Whether the operands alternate within a sector, as the channels of an image do. Each would then
// write part of every sector. It is better that a thread computes them all and keeps one.
bool Interleaves(const Instruction& concatenate) {
  constexpr int64_t kMostOperands = 4;
  const Shape& shape = concatenate.shape();
  const int64_t dimension = concatenate.dimensions()[0];
  const int64_t period =
      shape.dimension(dimension) * RowMajorStrides(shape.dimensions())[dimension];
  return concatenate.operand_count() <= kMostOperands &&
         period * ByteWidth(shape.type()) <= kSectorBytes && period < shape.element_count();
}

}  // namespace

Launch EmitPlainLoop(FusionKernel& kernel) {
  const int64_t size = kernel.job().kernel_plan.results[0]->shape().element_count();
  const MapPlan plan =
      PlanMap(kernel.emitter(), size, [&](Index at) { return kernel.DemandOfResults(size, at); });
  return kernel.ForEachBlock(plan.blocks(), plan.threads, [&](Value block) {
    kernel.WriteResults(size, ItemsOfThread(kernel, plan, block));
  });
}

void EmitGpuLoop(FusionJob& job) {
  FusionKernel kernel(job);
  std::optional<Launch> launch = TryEmitSharedSteps(kernel);
  if (!launch) launch = TryEmitTranspose(kernel);
  if (!launch) launch = TryEmitStencil(kernel);
  job.Add(launch ? *launch : EmitPlainLoop(kernel));
}

void EmitGpuUpdateSlice(FusionJob& job) {
  const Instruction* update = job.hero().operand(1);
  if (update->shape().element_count() == 0) return;
  FusionKernel kernel(job);
  const PieceCopier piece(kernel, update, [&](Index at) {
    return UpdatePosition(kernel.context(), job.hero(), at).index;
  });
  job.Add(kernel.ForEachBlock(piece.plan.blocks(), piece.plan.threads,
                              [&](Value block) { piece.Emit(block); }));
}

// Each operand has its own range of blocks, so no warp diverges over which it belongs to.
void EmitGpuConcatenate(FusionJob& job) {
  if (Interleaves(job.hero())) return EmitGpuLoop(job);
  FusionKernel kernel(job);
  std::vector<PieceCopier> pieces;
  int threads = 0;
  for (int64_t i = 0; i < job.hero().operand_count(); ++i) {
    if (job.hero().operand(i)->shape().element_count() == 0) continue;
    pieces.emplace_back(kernel, job.hero().operand(i), [&, i](Index at) {
      return PiecePosition(kernel.context(), job.hero(), i, at);
    });
    threads = std::max(threads, pieces.back().plan.threads);
  }
  int64_t blocks = 0;
  for (PieceCopier& piece : pieces) {
    piece.plan.threads = threads;
    blocks += piece.plan.blocks();
  }
  job.Add(kernel.ForEachBlock(blocks, threads, [&](Value block) {
    int64_t first = 0;
    for (const PieceCopier& piece : pieces) {
      const int64_t end = first + piece.plan.blocks();
      kernel.builder().If((block >= first) & (block < end), [&] { piece.Emit(block - first); });
      first = end;
    }
  }));
}

}  // namespace hilo
