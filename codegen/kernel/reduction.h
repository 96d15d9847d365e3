// The accumulation in a reduce, reduce-window, dot or convolution.
#ifndef HILO_CODEGEN_KERNEL_REDUCTION_H_
#define HILO_CODEGEN_KERNEL_REDUCTION_H_

#include <optional>
#include <vector>

#include "codegen/kernel/blocked_sum.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

// The steps of one element may be shared among lanes, threads and blocks: each share begins with
// Start, takes its Steps, the shares are Combined, and Finish gives the element. Unless the reducer
// commutes, a share is a run of consecutive steps, and shares are combined in their order.
//
// A "sum" is the registers of the accumulators, which may be wider than the result. A reducer that
// does not commute has no known identity either, so a sum from Start then ends with one more
// register, which says whether it has taken an element yet.
class Reduction {
 public:
  Reduction(ElementalEmitter& emitter, const Instruction& instruction);

  bool commutes() const { return facts_.commutes; }
  // The lanes of a sum whose steps come `step_lanes` at a time.
  int LanesFor(int step_lanes) const { return commutes() ? step_lanes : 1; }

  // The sum of nothing, and of the initial value alone.
  Values Start(int lanes = 1) const;
  Values Initial(int lanes = 1) const;
  // The sum of the one element at `position` of the inputs. Not for a dot or convolution.
  Values Input(Index position) const;

  // Lanes that are off in `mask` add nothing.
  Values Step(ValueSpan sum, Index at, Index step, Value mask = {}) const;
  Values Combine(ValueSpan earlier, ValueSpan later) const;
  Values CombineLanes(Values sum) const;
  PartialSums partial_sums() const;

  // The element, from a sum that began with Start, and from one that began with Initial.
  Elements Finish(ValueSpan sum) const;
  Elements Result(ValueSpan sum) const;

 private:
  Values Read(InstructionSpan operands, Index position) const;
  // Combine, with as many registers as `sum` has.
  Values Extend(ValueSpan sum, ValueSpan later) const;
  // Null for a sum that is never empty.
  Value HasElements(ValueSpan sum) const { return sum.size() > registers_ ? sum.back() : Value(); }

  ElementalEmitter& emitter_;
  const Instruction& instruction_;
  const bool is_contraction_;
  ReducerFacts facts_;
  std::optional<Opcode> binary_;  // If the reducer is one operation.
  Elements accumulators_;         // Only their types.
  size_t registers_ = 0;          // Of those.
};

// Several reductions over the same steps, whose sums travel as one list of registers.
class Sweep {
 public:
  // The steps come `step_lanes` at a time. If that is more than 1, the elements have no lanes.
  Sweep(ElementalEmitter& emitter, std::vector<ElementAt> elements, int step_lanes);

  bool commutes() const;
  Values Start() const;
  Values Step(ValueSpan sums, Index step, Value mask) const;
  Values Combine(ValueSpan earlier, ValueSpan later) const;
  Values CombineStepLanes(ValueSpan sums) const;
  PartialSums partial_sums() const;
  // Tells the emitter what the elements are.
  void Finish(ValueSpan sums) const;

 private:
  Values Join(absl::FunctionRef<Values(size_t)> part) const;
  ValueSpan Part(ValueSpan sums, size_t i) const;

  ElementalEmitter& emitter_;
  const std::vector<ElementAt> elements_;
  const int step_lanes_;
  std::vector<Reduction> reductions_;
  std::vector<Values> starts_;
};

// a * b + sum, in the accumulator type of a dot, with one rounding where the target can.
Element MultiplyAdd(const Element& a, const Element& b, const Element& sum);

// The element at `at`, by plain loops. On a CPU they use lanes if `at` has none.
Elements EmitReductionLoops(ElementalEmitter& emitter, const Instruction& instruction, Index at);

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_REDUCTION_H_
