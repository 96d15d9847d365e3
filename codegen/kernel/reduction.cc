#include "codegen/kernel/reduction.h"

#include <algorithm>
#include <utility>

#include "codegen/kernel/elementwise.h"
#include "codegen/kernel/loop_plan.h"
#include "ir/contraction.h"

namespace hilo {
namespace {

Element Widen(Element element, int lanes) {
  element.code = {};
  return SplatElement(element, lanes);
}

Elements LanesOf(Elements elements, int first, int count) {
  for (Element& element : elements) {
    element = MapRegisters(element, [&](Value x) { return ExtractLanes(x, first, count); });
  }
  return elements;
}

// Reduces for one lane at a time, with lanes along the steps, and collects the results in vectors.
Elements ReduceLaneByLane(ElementalEmitter& emitter, const Instruction& instruction, Index at,
                          Index variable) {
  KernelBuilder& b = emitter.builder();
  const IndexValue lanes = emitter.indices().Emit(variable);
  const int64_t extent = variable->max + 1;
  const Shape& shape = instruction.shape();
  std::vector<ElementType> types;
  Values collected;
  for (int64_t i = 0; i < shape.leaf_count(); ++i) {
    types.push_back((shape.is_tuple() ? shape.element(i) : shape).type());
    collected.push_back(b.AllocateStack(int64_t{lanes.lanes} * ByteWidth(types[i])));
  }
  b.For(0, lanes.lanes, 1, [&](Value lane) {
    const Index one = emitter.Bind(Min(lanes.base + lane, extent - 1), extent);
    const Elements results =
        emitter.GetAll(&instruction, emitter.context().Substitute(at, {variable}, {one}));
    for (size_t i = 0; i < results.size(); ++i) StoreElement(results[i], collected[i], lane);
  });
  Elements all;
  for (size_t i = 0; i < types.size(); ++i)
    all.push_back(LoadElement(types[i], lanes.lanes, collected[i], b.Index(0)));
  return all;
}

}  // namespace

Element MultiplyAdd(const Element& a, const Element& b, const Element& sum) {
  if (IsFloat(sum.type) && sum.real.builder().target().has_fma) {
    return {sum.type, Fma(a.real, b.real, sum.real)};
  }
  const bool is_pred = sum.type == ElementType::kPred;
  const Element product = EmitElementwise(is_pred ? Opcode::kAnd : Opcode::kMultiply, {a, b});
  return EmitElementwise(is_pred ? Opcode::kOr : Opcode::kAdd, {sum, product});
}

Reduction::Reduction(ElementalEmitter& emitter, const Instruction& instruction)
    : emitter_(emitter),
      instruction_(instruction),
      is_contraction_(instruction.called_computations().empty()),
      accumulator_type_(FirstArray(instruction).type()) {
  if (is_contraction_) {
    accumulator_type_ = AccumulatorType(instruction);
    binary_ = accumulator_type_ == ElementType::kPred ? Opcode::kOr : Opcode::kAdd;
    identity_ = 0;
    return;
  }
  binary_ = MatchBinaryReducer(*instruction.called_computation());
  if (binary_ == Opcode::kAdd || binary_ == Opcode::kXor) identity_ = -0.0;
  if (binary_ == Opcode::kMultiply) identity_ = 1;
  // Only a reduce is shared out, and a product of complex numbers has no exact identity.
  if (instruction.is(Opcode::kReduceWindow) ||
      (IsComplex(accumulator_type_) && binary_ != Opcode::kAdd) ||
      BitWidth(accumulator_type_) < 8 ||
      (IsFloat(accumulator_type_) && BitWidth(accumulator_type_) == 8)) {
    identity_.reset();
  }
  if (binary_ && IsFloat(accumulator_type_) && BitWidth(accumulator_type_) == 16) {
    accumulator_type_ = ElementType::kF32;
  }
}

Elements Reduction::InitialValues() const {
  const int64_t count = instruction_.operand_count() / 2;
  Elements values;
  for (const Instruction* initial : instruction_.operands().subspan(count)) {
    values.push_back(emitter_.Get(initial, emitter_.context().Constant(0)));
  }
  if (binary_) values[0] = EmitConvert(values[0], accumulator_type_);
  return values;
}

Elements Reduction::Start(int lanes) const {
  Elements start;
  if (identity_) {
    Literal identity = Literal::Scalar(accumulator_type_, *identity_);
    if (IsComplex(accumulator_type_)) identity.SetComplex(0, {*identity_, *identity_});
    start = {ConstantElement(emitter_.builder(), identity)};
  } else {
    start = InitialValues();
  }
  for (Element& element : start) element = Widen(element, lanes);
  return start;
}

Elements Reduction::Step(const Elements& accumulators, Index at, Index step, Value mask) const {
  const OperandReads reads = ReadsOf(emitter_.context(), instruction_, at, step);
  Elements inputs;
  for (const OperandRead& read : reads) {
    if (!read.at_each_step) continue;
    const Element input = emitter_.Get(instruction_.operand(read.operand), read.position.index);
    inputs.push_back(binary_ ? EmitConvert(input, accumulator_type_) : input);
  }
  // A convolution's padding is 0, and that of a reduce-window is skipped.
  const Value exists = emitter_.indices().Holds(reads[0].position.conditions);
  Elements next;
  if (is_contraction_) {
    if (exists) inputs[0] = SelectElement(exists, inputs[0], Start()[0]);
    next = {MultiplyAdd(inputs[0], inputs[1], accumulators[0])};
  } else {
    next = Combine(accumulators, inputs);
    mask = BothMasks(mask, exists);
  }
  for (size_t i = 0; i < next.size(); ++i) {
    if (mask) next[i] = SelectElement(mask, next[i], accumulators[i]);
    next[i] = Widen(next[i], std::max(next[i].lanes(), accumulators[i].lanes()));
  }
  return next;
}

Elements Reduction::Combine(const Elements& a, const Elements& b) const {
  Elements both = a;
  both.insert(both.end(), b.begin(), b.end());
  if (binary_) return {EmitElementwise(*binary_, both)};
  return EmitScalarComputation(emitter_.builder(), *instruction_.called_computation(), both);
}

Elements Reduction::CombineLanes(Elements accumulators) const {
  std::vector<Elements> odd_ones;
  for (int lanes = accumulators[0].lanes(); lanes > 1; lanes /= 2) {
    if (lanes % 2) odd_ones.push_back(LanesOf(accumulators, lanes - 1, 1));
    accumulators =
        Combine(LanesOf(accumulators, 0, lanes / 2), LanesOf(accumulators, lanes / 2, lanes / 2));
  }
  for (const Elements& odd : odd_ones) accumulators = Combine(accumulators, odd);
  return accumulators;
}

Elements Reduction::Finish(const Elements& accumulators) const {
  Elements result =
      identity_ && !is_contraction_ ? Combine(InitialValues(), accumulators) : accumulators;
  if (binary_) result[0] = EmitConvert(result[0], FirstArray(instruction_).type());
  return result;
}

Elements EmitReductionLoops(ElementalEmitter& emitter, const Instruction& instruction, Index at) {
  const Reduction reduction(emitter, instruction);
  const int outer_lanes = emitter.indices().Emit(at).lanes;
  const bool steps_allow_lanes =
      !emitter.builder().target().is_gpu() && !instruction.is(Opcode::kReduceWindow);
  if (outer_lanes > 1 && steps_allow_lanes) {
    const Index variable = emitter.indices().LaneVariable(at);
    if (variable && PrefersLanesAlongSteps(emitter, {&instruction, at}, variable))
      return ReduceLaneByLane(emitter, instruction, at, variable);
  }
  const auto demand = [&](Index step) {
    return DemandOfStep(emitter.context(), instruction, at, step);
  };
  // The builder hoists no loop, so a reduction that is the same at each step is done first.
  const Index any_step = emitter.context().Variable(StepCount(instruction));
  for (const Work& work : SurveyDemand(emitter, demand(any_step)).work) {
    if (HasSteps(*work.instruction) && work.steps == 1 && !any_step->is_constant() &&
        Stride(work.index, any_step) == 0) {
      emitter.GetAll(work.instruction, work.index);
    }
  }
  const LoopPlan plan = PlanLoops(emitter, StepCount(instruction), demand,
                                  {.use_lanes = outer_lanes == 1 && steps_allow_lanes,
                                   .accumulates = true,
                                   .unrolls_lanes = true});
  const Elements start = reduction.Start(std::max(outer_lanes, plan.lanes));
  Elements result = Unflatten(
      start,
      EmitLoops(emitter, plan, Flatten(start), [&](Index step, Value mask, ValueSpan carried) {
        return Flatten(reduction.Step(Unflatten(start, carried), at, step, mask));
      }));
  if (plan.lanes > 1) result = reduction.CombineLanes(std::move(result));
  return reduction.Finish(result);
}

}  // namespace hilo
