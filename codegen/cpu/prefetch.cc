#include "codegen/cpu/prefetch.h"

namespace hilo {
namespace {

void PrefetchArray(ElementalEmitter& emitter, Value buffer, const Shape& shape, Index first,
                   int64_t count) {
  KernelBuilder& b = emitter.builder();
  if (shape.byte_size() <= b.target().l1_bytes) return;
  const Value position = emitter.indices().Emit(first).base;
  if (position.type().is_vector()) return;  // A gather.
  const int bytes = ByteWidth(shape.type());
  const Type byte = Type::Unsigned(8);
  const Value start = b.Offset(buffer, byte, position * bytes);
  for (int64_t offset = 0; offset < count * bytes; offset += kCacheLineBytes)
    b.Prefetch(b.Offset(start, byte, offset), CacheLevel::kL2);
}

void PrefetchReads(ElementalEmitter& emitter, const Demand& demand, int64_t count) {
  for (const auto& [instruction, index, steps] : SurveyDemand(emitter, demand).work) {
    // What a reduction reads in its own loop has no one address.
    if (!instruction->is(Opcode::kParameter) || steps > 1) continue;
    const auto number = static_cast<int>(instruction->parameter_number());
    PrefetchArray(emitter, emitter.builder().Buffer(number), instruction->shape(), index, count);
  }
}

}  // namespace

void PrefetchForElement(ElementalEmitter& emitter, const ElementAt& first, int64_t count) {
  PrefetchReads(emitter, {{first}}, count);
}

void PrefetchForResults(ElementalEmitter& emitter, const KernelPlan& kernel_plan, Index first,
                        int64_t count) {
  const std::vector<const Instruction*>& results = kernel_plan.results;
  PrefetchReads(emitter, DemandOfResults(results, results[0]->shape().element_count(), first),
                count);
  for (int64_t i = 0; i < std::ssize(results); ++i)
    PrefetchArray(emitter, emitter.ResultBuffer(i), results[i]->shape(), first, count);
}

void ForShare(int64_t items, Value turn, Value turns, absl::FunctionRef<void(Value item)> body) {
  const Value share = (turns + (items - 1)) / turns;
  const Value end = items - (turns - 1 - turn) * share;
  turn.builder().For(Max(end - share, 0), end, 1, body);
}

}  // namespace hilo
