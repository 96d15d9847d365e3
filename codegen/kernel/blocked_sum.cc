#include "codegen/kernel/blocked_sum.h"

namespace hilo {
namespace {

class NestEmitter {
 public:
  NestEmitter(ElementalEmitter& emitter, const LoopPlan& plan, const PartialSums& partial,
              LoopBody body)
      : emitter_(emitter), plan_(plan), partial_(partial), body_(body) {}

  // As EmitLoopsFrom.
  Values Emit(int loop, Index outer, Value mask, ValueSpan start) const {
    if (!partial_.open || TermsFrom(loop) <= kLongestChain)
      return EmitLoopsFrom(emitter_, plan_, loop, outer, mask, start, body_);
    // Short trips share a chain. A long one is a block of its own, and so one term of this loop.
    const int64_t trips_in_chain = kLongestChain / TermsFrom(loop + 1);
    const bool trip_is_block = trips_in_chain < 2;
    const int64_t extent = plan_.extents[loop];
    const auto trip = [&](Index variable, Value own_mask, ValueSpan sum) {
      const Index position = emitter_.context().MultiplyAdd(outer, extent, variable);
      const Value both = BothMasks(mask, own_mask);
      if (!trip_is_block) return Emit(loop + 1, position, both, sum);
      return partial_.close(sum, Emit(loop + 1, position, both, partial_.open(sum)));
    };
    const int64_t block = (trip_is_block ? kLongestChain : trips_in_chain) * LanesOf(loop);
    return SumInBlocks(WholeRange(emitter_.builder(), extent), block, start, partial_,
                       [&](Value begin, Value end, ValueSpan sum) {
                         return EmitLaneLoop(emitter_, begin, end, extent, LanesOf(loop), sum,
                                             trip);
                       });
  }

 private:
  int LanesOf(int loop) const { return loop == plan_.lane_loop ? plan_.lanes : 1; }

  // What the loops from `loop` inwards add to one lane.
  int64_t TermsFrom(int loop) const {
    int64_t terms = 1;
    for (; loop < std::ssize(plan_.extents); ++loop)
      terms *= CeilDiv(plan_.extents[loop], LanesOf(loop));
    return terms;
  }

  ElementalEmitter& emitter_;
  const LoopPlan& plan_;
  const PartialSums& partial_;
  LoopBody body_;
};

}  // namespace

Values SumInBlocks(const SumRange& range, int64_t block, ValueSpan start,
                   const PartialSums& partial, Chain chain) {
  if (!partial.open || range.longest <= block) return chain(range.begin, range.end, start);
  int64_t span = block;
  while (CeilDiv(range.longest, span) > kLongestChain) span *= kLongestChain;
  // LLVM makes a tighter loop of one whose trips it knows.
  const bool is_even = range.is_full && range.longest % span == 0;
  return range.begin.builder().For(
      range.begin, range.end, span, start, [&](Value first, ValueSpan outer) {
        const SumRange part = {first, is_even ? first + span : Min(first + span, range.end), span,
                               is_even};
        return partial.close(outer, SumInBlocks(part, block, partial.open(outer), partial, chain));
      });
}

Values EmitLoopsInBlocks(ElementalEmitter& emitter, const LoopPlan& plan, ValueSpan start,
                         const PartialSums& partial, LoopBody body) {
  return NestEmitter(emitter, plan, partial, body)
      .Emit(0, emitter.context().Constant(0), {}, start);
}

PartialSums PlainPartialSums() {
  const auto zeros = [](ValueSpan outer) {
    Values start;
    for (Value sum : outer) start.push_back(sum.builder().Float(sum.type(), -0.0));
    return start;
  };
  const auto add = [](ValueSpan outer, ValueSpan inner) {
    Values sums;
    for (size_t i = 0; i < outer.size(); ++i) sums.push_back(outer[i] + inner[i]);
    return sums;
  };
  return {zeros, add};
}

}  // namespace hilo
