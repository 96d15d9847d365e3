#include "codegen/cpu/item_loop.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/loop_nest.h"

namespace hilo {
namespace {

// The batch as nested loops, one of which runs across the lanes.
struct BatchLoops {
  Int64s extents;
  size_t lane_loop = 0;
  int items_per_block = 1;
  double cycles = 0;

  Int64s TaskExtents() const {
    Int64s tasks = extents;
    tasks[lane_loop] = CeilDiv(extents[lane_loop], items_per_block);
    return tasks;
  }
};

class BatchPlanner {
 public:
  BatchPlanner(ElementalEmitter& emitter, const KernelPlan& kernel_plan, const ItemBatch& batch)
      : emitter_(emitter), kernel_plan_(kernel_plan), batch_(batch) {}

  // Compares one flat loop with each loop that is left when no index needs a division.
  BatchLoops Choose() const {
    BatchLoops best = Estimate({batch_.items}, 0);
    const Int64s split =
        SplitLoops(emitter_, batch_.items, [&](Index item) { return DemandOfItem(item); });
    for (size_t loop = 0; loop < split.size(); ++loop) {
      const BatchLoops candidate = Estimate(split, loop);
      if (candidate.cycles <= best.cycles) best = candidate;
    }
    return best;
  }

 private:
  Demand DemandOfItem(Index item) const {
    IndexContext& context = emitter_.context();
    Demand all;
    for (const ItemArray& array : batch_.arrays) {
      const Index position = array.PositionOf(context, item, context.Variable(array.length));
      const Demand one = DemandOfEntry(emitter_, kernel_plan_, array, position);
      all.elements.insert(all.elements.end(), one.elements.begin(), one.elements.end());
      all.stores.insert(all.stores.end(), one.stores.begin(), one.stores.end());
    }
    return all;
  }

  BatchLoops Estimate(const Int64s& extents, size_t lane_loop) const {
    const int most =
        ItemsPerBlock(emitter_.builder().target(), kernel_plan_.hero->operand(0)->shape().type());
    BatchLoops loops = {extents, lane_loop,
                        static_cast<int>(std::min<int64_t>(extents[lane_loop], most))};
    Indices variables;
    for (const int64_t extent : extents) variables.push_back(emitter_.context().Variable(extent));
    const Index item = emitter_.context().Linearize(variables, extents);
    const int lanes = static_cast<int>(std::bit_ceil<unsigned>(loops.items_per_block));
    double block_cycles = batch_.cycles;
    for (const ItemArray& array : batch_.arrays) {
      const ItemAccessCost cost =
          EstimateItemAccess(emitter_, kernel_plan_, array, item, variables[lane_loop], lanes);
      block_cycles += std::min(cost.direct, cost.transposed);
    }
    loops.cycles = block_cycles * static_cast<double>(Product(loops.TaskExtents()));
    return loops;
  }

  ElementalEmitter& emitter_;
  const KernelPlan& kernel_plan_;
  const ItemBatch& batch_;
};

// The last block of the lane loop overlaps the one before it, so that no access needs a mask. Both
// write the same bits to the items that they share, and no result has the buffer of an operand.
ItemRange ItemsOfTask(ElementalEmitter& emitter, const BatchLoops& loops, Value task) {
  const Int64s task_extents = loops.TaskExtents();
  const Values coordinates = Coordinates(task, task_extents);
  Indices outer;
  for (size_t i = 0; i < loops.extents.size(); ++i) {
    outer.push_back(i == loops.lane_loop ? emitter.context().Constant(0)
                                         : emitter.Bind(coordinates[i], loops.extents[i]));
  }
  const int64_t extent = loops.extents[loops.lane_loop];
  const int count = loops.items_per_block;
  return {.base = emitter.context().Linearize(outer, loops.extents),
          .step = RowMajorStrides(loops.extents)[loops.lane_loop],
          .extent = extent,
          .first = Min(coordinates[loops.lane_loop] * count, extent - count),
          .count = count};
}

}  // namespace

int ItemsPerBlock(const Target& target, ElementType type) {
  return target.vector_bytes / ByteWidth(ComponentType(type));
}

FusionCode EmitItemLoop(ElementalEmitter& emitter, const KernelPlan& kernel_plan,
                        const ItemBatch& batch, absl::FunctionRef<void(ItemBlock&)> body) {
  KernelBuilder& b = emitter.builder();
  const BatchLoops loops = BatchPlanner(emitter, kernel_plan, batch).Choose();
  const auto emit_task = [&](Value task) {
    ItemBlock block(emitter, kernel_plan, ItemsOfTask(emitter, loops, task));
    body(block);
  };
  const int64_t tasks = Product(loops.TaskExtents());
  if (tasks == 1) {
    emit_task(b.Index(0));
  } else {
    b.For(b.TaskBegin(), b.TaskEnd(), 1, emit_task);
  }
  return OneLaunch(b, tasks, loops.cycles);
}

}  // namespace hilo
