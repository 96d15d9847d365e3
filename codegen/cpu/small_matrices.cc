#include "codegen/cpu/small_matrices.h"

#include "codegen/cpu/item_loop.h"
#include "codegen/kernel/small_matrix.h"

namespace hilo {
namespace {

// A larger array lies in the thread's scratch memory, since a caller's stack may be small.
constexpr int64_t kMostStackBytes = 4096;

}  // namespace

FusionCode EmitSmallMatrices(ElementalEmitter& emitter, const KernelPlan& kernel_plan) {
  const Instruction& hero = *kernel_plan.hero;
  KernelBuilder& b = emitter.builder();
  const int lanes = ItemsPerBlock(b.target(), hero.operand(0)->shape().type());
  const ItemBatch batch = SmallMatrixBatch(kernel_plan, lanes);
  const auto allocate = [&](Type type, int64_t registers) -> RegisterArray {
    const int64_t bytes = registers * type.lanes * type.bits / 8;
    return {bytes <= kMostStackBytes ? b.AllocateStack(bytes) : b.AllocateThreadScratch(bytes),
            type.lanes};
  };
  return EmitItemLoop(emitter, kernel_plan, batch, [&](ItemBlock& block) {
    EmitSmallMatrixBlock(hero, batch, block, allocate);
  });
}

}  // namespace hilo
