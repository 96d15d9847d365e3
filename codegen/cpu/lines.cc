#include "codegen/cpu/lines.h"

#include "codegen/cpu/loop_nest.h"

namespace hilo {

Lines::Lines(const Shape& shape, int64_t dimension) : length(shape.dimension(dimension)) {
  for (int64_t d = 0; d < shape.rank(); ++d) {
    if (d != dimension) (d < dimension ? outer : inner) *= shape.dimension(d);
  }
}

Index Lines::Position(IndexContext& context, Index line, Index along) const {
  return Position(context, context.Divide(line, inner), along, context.Modulo(line, inner));
}

Index Lines::Position(IndexContext& context, Index before, Index along, Index after) const {
  return context.Linearize({before, along, after}, {outer, length, inner});
}

Elements GetOperands(ElementalEmitter& emitter, const Instruction& hero, int64_t count, Index at) {
  Elements elements;
  for (int64_t i = 0; i < count; ++i) elements.push_back(emitter.Get(hero.operand(i), at));
  return elements;
}

void StoreHeroResults(ElementalEmitter& emitter, const KernelPlan& kernel_plan, Index at,
                      const Elements& elements) {
  emitter.Define(kernel_plan.hero, at, elements);
  int64_t next = 0;
  for (const Instruction* result : kernel_plan.results) {
    for (const Element& element : emitter.GetAll(result, at)) {
      emitter.StoreResult(next++, at, element);
    }
  }
}

FusionCode EmitTasks(KernelModule& module, const Instruction& fusion, int64_t tasks, int64_t cost,
                     absl::FunctionRef<void(ElementalEmitter&, Value task)> task) {
  if (fusion.shape().byte_size() == 0) return {};
  KernelBuilder b(module, fusion.name(), SignatureOf(fusion, module.target()));
  ElementalEmitter emitter(b, fusion);
  b.For(b.TaskBegin(), b.TaskEnd(), 1, [&](Value number) { task(emitter, number); });
  return OneLaunch(b, tasks, static_cast<double>(cost));
}

}  // namespace hilo
