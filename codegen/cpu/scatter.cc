#include "codegen/cpu/scatter.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "codegen/cpu/loop_nest.h"
#include "codegen/cpu/scatter_sum.h"
#include "ir/computation.h"

namespace hilo {
namespace {

// The leading batching dimensions of the updates, multiplied. Two of those never meet in a place.
int64_t CountIndependentParts(const Instruction& scatter, const Shape& updates) {
  int64_t parts = 1;
  for (int64_t i = 0; i < std::min(updates.rank(), scatter.Get(attr::kIndexVectorDim)) &&
                      Contains(scatter.Get(attr::kScatterIndicesBatchingDims), i) &&
                      !Contains(scatter.Get(attr::kUpdateWindowDims), i);
       ++i) {
    parts *= updates.dimension(i);
  }
  return parts;
}

void EmitUpdate(ElementalEmitter& emitter, const Instruction& scatter, InstructionSpan updates,
                Index at) {
  const Position place = UpdatePosition(emitter.context(), scatter, at);
  Elements arguments;
  for (int64_t i = 0; i < updates.size(); ++i) {
    arguments.push_back(emitter.indices().Load(scatter.operand(i)->shape().type(),
                                               emitter.ResultBuffer(i), place.index,
                                               /*invariant=*/false));
  }
  for (const Instruction* update : updates) arguments.push_back(emitter.Get(update, at));
  const Elements combined =
      EmitScalarComputation(emitter.builder(), *scatter.called_computation(), arguments);
  const Value lands = emitter.indices().Holds(place.conditions);
  for (int64_t i = 0; i < updates.size(); ++i)
    emitter.StoreResult(i, place.index, combined[i], lands);
}

}  // namespace

FusionCode EmitScatter(ElementalEmitter& emitter, const Instruction& scatter) {
  if (std::optional<FusionCode> sum = TryEmitScatterSum(emitter, scatter)) return *std::move(sum);
  KernelBuilder& b = emitter.builder();
  const InstructionSpan updates = scatter.operands().subspan(scatter.operand_count() / 2 + 1);
  const int64_t parts = CountIndependentParts(scatter, updates[0]->shape());
  const int64_t size = updates[0]->shape().element_count() / parts;
  double cycles = 0;
  b.For(b.TaskBegin(), b.TaskEnd(), 1, [&](Value task) {
    const Index part = emitter.Bind(task, parts);
    const auto at = [&](Index within) { return emitter.context().MultiplyAdd(part, size, within); };
    const auto demand = [&](Index within) {
      Demand reads = {.stores = {UpdatePosition(emitter.context(), scatter, at(within)).index}};
      for (const Instruction* update : updates) reads.elements.push_back({update, at(within)});
      return reads;
    };
    const LoopPlan plan = PlanLoops(emitter, size, demand, {.contiguous_stores = true});
    cycles = plan.cost;
    EmitLoops(emitter, plan, {}, [&](Index within, Value, ValueSpan) {
      return EmitUpdate(emitter, scatter, updates, at(within)), Values();
    });
  });
  return OneLaunch(b, parts, cycles * static_cast<double>(parts));
}

}  // namespace hilo
