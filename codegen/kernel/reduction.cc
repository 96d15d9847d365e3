#include "codegen/kernel/reduction.h"

#include <algorithm>
#include <utility>

#include "codegen/kernel/elementwise.h"
#include "codegen/kernel/loop_plan.h"
#include "codegen/kernel/narrow_float.h"
#include "ir/contraction.h"

namespace hilo {
namespace {

Values SplatAll(Values values, int lanes) {
  for (Value& value : values) value = Splat(value, lanes);
  return values;
}

int MostLanes(ValueSpan values) { return std::ranges::max(values, {}, &Value::lanes).lanes(); }

Values LanesOf(Values values, int first, int count, int step = 1) {
  for (Value& value : values) value = ExtractLanes(value, first, count, step);
  return values;
}

// Replaces each of `values` by its counterpart where `keeps` is off. Null keeps all.
void KeepIf(Value keeps, Values& values, ValueSpan otherwise) {
  for (size_t i = 0; keeps && i < values.size(); ++i)
    values[i] = Select(keeps, values[i], otherwise[i]);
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
      is_contraction_(instruction.called_computations().empty()) {
  if (is_contraction_) {
    const ElementType type = AccumulatorType(instruction);
    accumulators_ = {{type}};
    binary_ = type == ElementType::kPred ? Opcode::kOr : Opcode::kAdd;
    facts_ = {.commutes = true, .rounds = IsFloat(type) || IsComplex(type)};
  } else {
    binary_ = MatchBinaryReducer(*instruction.called_computation());
    facts_ = AnalyzeReducer(*instruction.called_computation());
    // WidenAccumulators has seen to the narrow floats of all other reducers.
    for (const Shape& array : instruction.shape().Leaves()) {
      accumulators_.push_back(
          {binary_ && IsNarrowFloat(array.type()) ? ElementType::kF32 : array.type()});
    }
  }
  registers_ = Flatten(accumulators_).size();
}

Values Reduction::Read(InstructionSpan operands, Index position) const {
  Elements elements;
  for (size_t i = 0; i < operands.size(); ++i)
    elements.push_back(EmitConvert(emitter_.Get(operands[i], position), accumulators_[i].type));
  return Flatten(elements);
}

Values Reduction::Input(Index position) const {
  return Read(instruction_.operands().first(accumulators_.size()), position);
}

Values Reduction::Initial(int lanes) const {
  if (!is_contraction_) {
    const InstructionSpan initial = instruction_.operands().last(accumulators_.size());
    return SplatAll(Read(initial, emitter_.context().Constant(0)), lanes);
  }
  const Literal zero = Literal::Scalar(accumulators_[0].type, 0);
  return SplatAll(Flatten({ConstantElement(emitter_.builder(), zero)}), lanes);
}

Values Reduction::Start(int lanes) const {
  Elements start = Unflatten(accumulators_, Initial());
  for (int64_t i = 0; i < std::ssize(start); ++i) {
    if (const std::optional<Literal> identity = IdentityOf(facts_, i, start[i].type))
      start[i] = ConstantElement(emitter_.builder(), *identity);
  }
  Values sum = Flatten(start);
  if (!commutes()) sum.push_back(emitter_.builder().Bool(false));
  return SplatAll(sum, lanes);
}

Values Reduction::Step(ValueSpan sum, Index at, Index step, Value mask) const {
  const OperandReads reads = ReadsOf(emitter_.context(), instruction_, at, step);
  // A convolution's padding is 0, and that of a reduce-window is skipped.
  const Value exists = emitter_.indices().Holds(reads[0].position.conditions);
  Values next;
  if (is_contraction_) {
    Values input = Read({instruction_.operand(0)}, reads[0].position.index);
    KeepIf(exists, input, Initial());
    const Values weight = Read({instruction_.operand(1)}, reads[1].position.index);
    const auto element = [&](ValueSpan x) { return Unflatten(accumulators_, x)[0]; };
    next = Flatten({MultiplyAdd(element(input), element(weight), element(sum))});
  } else {
    Values input = Input(reads[0].position.index);
    mask = BothMasks(mask, exists);
    // Steps that must stay in order leave their lanes at once.
    if (const int lanes = emitter_.indices().Emit(step).lanes; lanes > LanesFor(lanes)) {
      if (mask) input.push_back(std::exchange(mask, {}));
      input = CombineLanes(SplatAll(input, lanes));
    }
    next = Extend(sum, input);
  }
  KeepIf(mask, next, sum);
  return SplatAll(next, std::max(MostLanes(next), MostLanes(sum)));
}

Values Reduction::Combine(ValueSpan earlier, ValueSpan later) const {
  Elements both = Unflatten(accumulators_, earlier);
  for (const Element& element : Unflatten(accumulators_, later)) both.push_back(element);
  KernelBuilder& b = emitter_.builder();
  Values sum =
      Flatten(binary_ ? Elements{EmitElementwise(*binary_, both)}
                      : EmitScalarComputation(b, *instruction_.called_computation(), both));
  const Value has_earlier = HasElements(earlier);
  const Value has_later = HasElements(later);
  KeepIf(has_later, sum, earlier);
  KeepIf(has_earlier, sum, later);
  if (has_earlier || has_later)
    sum.push_back(has_earlier && has_later ? has_earlier | has_later : b.Bool(true));
  return SplatAll(sum, std::max(MostLanes(earlier), MostLanes(later)));
}

Values Reduction::Extend(ValueSpan sum, ValueSpan later) const {
  Values both = Combine(sum, later);
  both.resize(sum.size());
  return both;
}

// Halves are cheaper to bring together than neighbours, but only neighbours keep the order.
Values Reduction::CombineLanes(Values sum) const {
  std::vector<Values> odd_ones;
  for (int lanes = sum[0].lanes(); lanes > 1; lanes /= 2) {
    const int half = lanes / 2;
    if (lanes % 2) odd_ones.insert(odd_ones.begin(), LanesOf(sum, lanes - 1, 1));
    sum = commutes() ? Combine(LanesOf(sum, 0, half), LanesOf(sum, half, half))
                     : Combine(LanesOf(sum, 0, half, 2), LanesOf(sum, 1, half, 2));
  }
  for (const Values& odd : odd_ones) sum = Combine(sum, odd);
  return sum;
}

PartialSums Reduction::partial_sums() const {
  if (!facts_.rounds) return {};
  return {[this](ValueSpan outer) { return Start(MostLanes(outer)); },
          [this](ValueSpan outer, ValueSpan inner) { return Extend(outer, inner); }};
}

Elements Reduction::Finish(ValueSpan sum) const {
  bool start_is_initial = commutes();
  for (int64_t i = 0; i < std::ssize(accumulators_); ++i)
    start_is_initial &= !IdentityOf(facts_, i, accumulators_[i].type);
  return start_is_initial ? Result(sum) : Result(Combine(Initial(), sum));
}

Elements Reduction::Result(ValueSpan sum) const {
  Elements result = Unflatten(accumulators_, sum);
  result[0] = EmitConvert(result[0], FirstArray(instruction_).type());
  return result;
}

Sweep::Sweep(ElementalEmitter& emitter, std::vector<ElementAt> elements, int step_lanes)
    : emitter_(emitter), elements_(std::move(elements)), step_lanes_(step_lanes) {
  for (const auto& [instruction, at] : elements_) {
    const Reduction& reduction = reductions_.emplace_back(emitter, *instruction);
    starts_.push_back(reduction.Start(
        std::max(reduction.LanesFor(step_lanes), emitter.indices().Emit(at).lanes)));
  }
}

Values Sweep::Join(absl::FunctionRef<Values(size_t)> part) const {
  Values all;
  for (size_t i = 0; i < reductions_.size(); ++i) {
    for (Value value : part(i)) all.push_back(value);
  }
  return all;
}

ValueSpan Sweep::Part(ValueSpan sums, size_t i) const {
  for (size_t before = 0; before < i; ++before) sums.remove_prefix(starts_[before].size());
  return sums.first(starts_[i].size());
}

bool Sweep::commutes() const { return std::ranges::all_of(reductions_, &Reduction::commutes); }

Values Sweep::Start() const {
  return Join([&](size_t i) { return starts_[i]; });
}

Values Sweep::Step(ValueSpan sums, Index step, Value mask) const {
  return Join(
      [&](size_t i) { return reductions_[i].Step(Part(sums, i), elements_[i].index, step, mask); });
}

Values Sweep::Combine(ValueSpan earlier, ValueSpan later) const {
  return Join([&](size_t i) { return reductions_[i].Combine(Part(earlier, i), Part(later, i)); });
}

Values Sweep::CombineStepLanes(ValueSpan sums) const {
  return Join([&](size_t i) {
    const Values sum(Part(sums, i).begin(), Part(sums, i).end());
    return step_lanes_ > 1 ? reductions_[i].CombineLanes(sum) : sum;
  });
}

PartialSums Sweep::partial_sums() const {
  const auto is_exact = [](const Reduction& reduction) { return !reduction.partial_sums().open; };
  if (std::ranges::all_of(reductions_, is_exact)) return {};
  return {[this](ValueSpan) { return Start(); },
          [this](ValueSpan outer, ValueSpan inner) { return Combine(outer, inner); }};
}

void Sweep::Finish(ValueSpan sums) const {
  for (size_t i = 0; i < elements_.size(); ++i) {
    emitter_.Define(elements_[i].instruction, elements_[i].index,
                    reductions_[i].Finish(Part(sums, i)));
  }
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
                                   .unrolls_lanes = true,
                                   .keeps_order = !reduction.commutes()});
  // One chain that begins with the initial value saves a step, unless lanes share the steps.
  const int shares = reduction.LanesFor(plan.lanes);
  const Values sum = EmitLoopsInBlocks(
      emitter, plan, shares > 1 ? reduction.Start(shares) : reduction.Initial(outer_lanes),
      reduction.partial_sums(), [&](Index step, Value mask, ValueSpan carried) {
        return reduction.Step(carried, at, step, mask);
      });
  return shares > 1 ? reduction.Finish(reduction.CombineLanes(sum)) : reduction.Result(sum);
}

}  // namespace hilo
