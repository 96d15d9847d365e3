#include "codegen/kernel/stage_mask.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

#include "codegen/kernel/elementwise.h"
#include "ir/contraction.h"

namespace hilo {
namespace {

using enum Opcode;
using StageKind = KernelStage::Kind;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
// A longer condition, such as that of dropout, is not worth evaluating once more. It counts moves.
constexpr size_t kLongestCondition = 64;

// The reduces and the row and column matmuls.
std::vector<const Instruction*> ConsumersOf(const KernelPlan& plan) {
  std::vector<const Instruction*> consumers;
  for (const KernelStage& stage : plan.stages) {
    if (stage.kind == StageKind::kOuterMatmul) continue;
    consumers.insert(consumers.end(), stage.instructions.begin(), stage.instructions.end());
  }
  return consumers;
}

ElementRefs AllTerms(IndexContext& context, const KernelPlan& plan, const StagePoint& point) {
  ElementRefs all;
  for (const Instruction* consumer : ConsumersOf(plan)) {
    for (const ElementRef& term : TermsAt(context, plan, *consumer, point)) all.push_back(term);
  }
  return all;
}

std::optional<double> FloatConstant(const Instruction& instruction) {
  if (!instruction.is(kConstant) || !IsFloat(instruction.shape().type())) return std::nullopt;
  return instruction.literal().GetDouble(0);
}

// A sum must start from +0, which then stays +0 whatever the signs of the zeros that it takes.
bool CanSkipTerms(const Instruction& consumer) {
  if (consumer.is(kDot)) return true;
  if (!IsFloat(consumer.shape().type())) return false;
  const Opcode opcode = *MatchBinaryReducer(*consumer.called_computation());
  const std::optional<double> initial = FloatConstant(*consumer.operand(1));
  return opcode == kMaximum || opcode == kMinimum ||
         (opcode == kAdd && initial == 0 && !std::signbit(*initial));
}

struct Candidate {
  ElementRef condition;
  bool hides_if = false;
  double filler = 0;  // What the select gives there.
  bool reads_memory = false;
  size_t number = 0;  // In the order of the body.
};

// The likeliest first: a large negative filler before a zero, and a causal mask, which is made of
// iotas, before a padding mask, which may hide nothing.
std::vector<Candidate> FindCandidates(IndexContext& context, const ElementRefs& terms,
                                      Index column) {
  std::vector<Candidate> candidates;
  for (const ElementRef& select : ElementsNeeded(context, terms)) {
    if (!select.instruction->is(kSelect)) continue;
    const ElementRefs operands = OperandsOf(context, select);
    const ElementRef condition = BehindMoves(context, operands[0]);
    const ElementRefs needed = ElementsNeeded(context, {condition});
    const auto has_steps = [](const ElementRef& x) { return HasSteps(*x.instruction); };
    const auto is_load = [](const ElementRef& x) { return x.instruction->is(kParameter); };
    if (Stride(condition.index, column) == 0 || needed.size() > kLongestCondition ||
        std::ranges::any_of(needed, has_steps)) {
      continue;
    }
    for (const int64_t branch : {1, 2}) {
      const std::optional<double> filler =
          FloatConstant(*BehindMoves(context, operands[branch]).instruction);
      if (filler && *filler <= 0)
        candidates.push_back({condition, branch == 1, *filler, std::ranges::any_of(needed, is_load),
                              candidates.size()});
    }
  }
  std::ranges::sort(candidates, {}, [](const Candidate& candidate) {
    return std::tuple(candidate.filler == 0, candidate.reads_memory, candidate.number);
  });
  return candidates;
}

Element Lower(const Element& a, const Element& b) { return EmitElementwise(kMinimum, {a, b}); }
Element Higher(const Element& a, const Element& b) { return EmitElementwise(kMaximum, {a, b}); }

Element NanIf(Value condition, const Element& x) {
  return {x.type, Select(condition, kNan, x.real)};
}

}  // namespace

std::optional<StageMask> StageMask::Find(IndexContext& context, const KernelPlan& plan,
                                         const StagePoint& any) {
  if (!std::ranges::all_of(ConsumersOf(plan),
                           [](const Instruction* x) { return CanSkipTerms(*x); }))
    return std::nullopt;
  const ElementRefs terms = AllTerms(context, plan, any);
  for (const Candidate& candidate : FindCandidates(context, terms, any.column)) {
    StageMask mask(context, plan, any, candidate.condition, candidate.hides_if);
    const auto is_known = [&](const ElementRef& term) {
      return mask.knowledge_.at(term) != Knowledge::kNone;
    };
    if (std::ranges::all_of(terms, is_known)) return mask;
  }
  return std::nullopt;
}

StageMask::StageMask(IndexContext& context, const KernelPlan& plan, const StagePoint& any,
                     ElementRef condition, bool hides_if)
    : context_(&context), plan_(&plan), any_(any), condition_(condition), hides_if_(hides_if) {
  needed_ = ElementsNeeded(context, AllTerms(context, plan, any), [&](const ElementRef& element) {
    return element == condition_ || IsSameInAllColumns(element);
  });
  for (const ElementRef& element : needed_) {
    const Knowledge knowledge = Classify(element);
    knowledge_[element] = knowledge;
  }
}

bool StageMask::IsSameInAllColumns(const ElementRef& element) const {
  return Stride(element.index, any_.column) == 0;
}

std::optional<ElementRef> StageMask::HiddenBranch(const ElementRef& element) const {
  if (!element.instruction->is(kSelect)) return std::nullopt;
  const ElementRefs operands = OperandsOf(*context_, element);
  if (BehindMoves(*context_, operands[0]) != condition_) return std::nullopt;
  return operands[hides_if_ ? 1 : 2];
}

StageMask::Knowledge StageMask::Classify(const ElementRef& element) const {
  using enum Knowledge;
  const Instruction& instruction = *element.instruction;
  if (element == condition_ || IsSameInAllColumns(element)) return kExact;
  if (instruction.is(kDot)) return kBounded;
  if (const std::optional<ElementRef> branch = HiddenBranch(element)) return knowledge_.at(*branch);
  if (!OnlyMoves(instruction) && !IsElementwise(instruction.opcode())) return kNone;

  std::vector<Knowledge> operands;
  for (const ElementRef& operand : OperandsOf(*context_, element))
    operands.push_back(knowledge_.at(operand));
  const Knowledge worst = std::ranges::max(operands);
  if (worst == kExact || OnlyMoves(instruction)) return worst;
  if (!IsFloat(instruction.shape().type()) || BitWidth(instruction.shape().type()) < 16)
    return kNone;
  switch (instruction.opcode()) {
    case kSelect: return std::max({kBounded, operands[1], operands[2]});
    case kDivide: return operands[1] == kExact ? worst : kNone;
    case kAdd:
    case kSubtract:
    case kMultiply:
    case kMaximum:
    case kMinimum:
    case kNegate:
    case kConvert:
    case kExp:
    case kTanh:
    case kLogistic: return worst;
    default: return kNone;
  }
}

StageMask::Bounds StageMask::EmitBounds(ElementalEmitter& emitter, const ElementRef& element,
                                        const StagePoint& point, const BoundsTable& known,
                                        Magnitude magnitude) const {
  const Instruction& instruction = *element.instruction;
  const auto exactly = [](const Element& x) { return Bounds{x, x}; };
  if (element == condition_)
    return exactly({ElementType::kPred, emitter.builder().Bool(hides_if_)});
  if (IsSameInAllColumns(element))
    return exactly(emitter.Get(&instruction, MoveIndex(*context_, element.index, any_, point)));
  if (instruction.is(kDot)) {
    // The factor of 2 covers the rounding of the sum. Partial sums that overflow can end in NaN.
    const Value largest = magnitude(instruction, 0) * magnitude(instruction, 1) *
                          (2.0 * static_cast<double>(StepCount(instruction)));
    const Element high =
        EmitConvert({AccumulatorType(instruction), largest}, instruction.shape().type());
    return {{high.type, -high.real}, NanIf(Equal(high.real, kInfinity), high)};
  }
  if (const std::optional<ElementRef> branch = HiddenBranch(element)) return known.at(*branch);
  const ElementRefs operands = OperandsOf(*context_, element);
  if (OnlyMoves(instruction)) return known.at(operands[0]);
  if (knowledge_.at(element) == Knowledge::kBounded) return EmitFormula(element, known);
  Elements values;
  for (const ElementRef& operand : operands) values.push_back(known.at(operand).low);
  return exactly(EmitElementwise(instruction, values));
}

StageMask::Bounds StageMask::EmitFormula(const ElementRef& element,
                                         const BoundsTable& known) const {
  const Instruction& instruction = *element.instruction;
  const ElementRefs operands = OperandsOf(*context_, element);
  const Bounds& last = known.at(operands.back());
  const auto constant = [&](double x) { return Element{last.low.type, Like(last.low.real, x)}; };
  const Value may_be_nan = IsNan(last.low.real) | IsNan(last.high.real);
  switch (instruction.opcode()) {
    case kSelect: {
      const Bounds& other = known.at(operands[1]);
      return {Lower(other.low, last.low), Higher(other.high, last.high)};
    }
    // The polynomials need not be monotonic in their last bit, so these bounds leave room.
    case kExp: {
      const Element above = EmitElementwise(kAdd, {last.high, constant(1)});
      return {constant(0), NanIf(may_be_nan, EmitElementwise(instruction, {above}))};
    }
    case kTanh:
    case kLogistic: return {constant(-2), NanIf(may_be_nan, constant(2))};
    default: break;
  }
  // The rest are monotonic in each operand, also after rounding, so the corners bound them.
  Elements corners;
  for (const Element& y : {last.low, last.high}) {
    if (operands.size() == 1) {
      corners.push_back(EmitElementwise(instruction, {y}));
      continue;
    }
    const Bounds& first = known.at(operands[0]);
    for (const Element& x : {first.low, first.high})
      corners.push_back(EmitElementwise(instruction, {x, y}));
  }
  Bounds bounds = {corners[0], corners[0]};
  for (const Element& corner : corners)
    bounds = {Lower(bounds.low, corner), Higher(bounds.high, corner)};
  // [-1, 1] * inf has no NaN in a corner, but one in its middle.
  const Value is_unbounded =
      Equal(bounds.low.real, -kInfinity) & Equal(bounds.high.real, kInfinity);
  return {bounds.low, NanIf(is_unbounded, bounds.high)};
}

Value StageMask::IsVisible(ElementalEmitter& emitter, const StagePoint& point) const {
  const Value holds =
      emitter.Get(condition_.instruction, MoveIndex(*context_, condition_.index, any_, point)).real;
  return hides_if_ ? ~holds : holds;
}

Value StageMask::HiddenAddNothing(ElementalEmitter& emitter, const StagePoint& point,
                                  Magnitude magnitude) const {
  BoundsTable known;
  for (const ElementRef& element : needed_) {
    if (knowledge_.at(element) == Knowledge::kNone) continue;
    const Bounds bounds = EmitBounds(emitter, element, point, known, magnitude);
    known[element] = bounds;
  }
  Value holds = emitter.builder().Bool(true);
  for (const Instruction* consumer : ConsumersOf(*plan_)) {
    const ElementRefs terms = TermsAt(*context_, *plan_, *consumer, any_);
    const Opcode opcode =
        consumer->is(kDot) ? kAdd : *MatchBinaryReducer(*consumer->called_computation());
    if (consumer->is(kDot)) holds = holds & (magnitude(*consumer, 1) < kInfinity);
    for (size_t i = 0; i < terms.size(); ++i) {
      const Value low = known.at(terms[i]).low.real;
      const Value high = known.at(terms[i]).high.real;
      if (opcode == kAdd) {
        holds = holds & Equal(low, 0) & Equal(high, 0);
        continue;
      }
      const Value extreme =
          emitter.Get(consumer, ResultsInRow(*context_, *plan_, *consumer, point)[i].index).real;
      holds = holds & (opcode == kMaximum ? (low < extreme) & (high < extreme)
                                          : (low > extreme) & (high > extreme));
    }
  }
  return holds;
}

}  // namespace hilo
