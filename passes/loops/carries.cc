#include "passes/loops/carries.h"

#include <algorithm>
#include <cstdlib>

#include "ir/computation.h"
#include "passes/simplify/source.h"
#include "passes/simplify/trip_count.h"
#include "passes/simplify/tuple_editing.h"

namespace hilo {
namespace {

// Of the arithmetic between a counter and an index. JAX's longest, for a reversed scan, has four.
constexpr int kDeepestIndex = 8;
// Leaves room to multiply by a trip count without overflow.
constexpr int64_t kLargestTerm = int64_t{1} << 62;

// The one use of `value`, or null.
const Use* OnlyUse(const Instruction& value) {
  return value.uses().size() == 1 && !value.is_root() ? &value.uses()[0] : nullptr;
}

// For each element of `state`, the get-tuple-elements that read it and are used.
std::vector<Instructions> ReadsByCarry(const Instruction& state) {
  std::vector<Instructions> reads(state.shape().elements().size());
  for (const Use& use : state.uses()) {
    if (!use.user->uses().empty() || use.user->is_root()) {
      reads[use.user->tuple_index()].push_back(use.user);
    }
  }
  return reads;
}

class Classifier {
 public:
  Classifier(const Instruction& loop, int64_t trips)
      : loop_(loop),
        trips_(trips),
        reads_in_body_(ReadsByCarry(*loop.while_body()->parameter(0))),
        reads_in_condition_(ReadsByCarry(*loop.while_condition()->parameter(0))) {}

  Carry Classify(int64_t carry) const {
    const Instruction* next = loop_.while_body()->root()->operand(carry);
    if (std::ranges::count(reads_in_body_[carry], next) > 0) return {Carry::Kind::kUnchanged};
    if (const std::optional<Progression> counter = CounterProgression(carry)) {
      return {Carry::Kind::kCounter, *counter};
    }
    const Source update = OnlyUpdateOf(carry);
    return update ? ClassifyUpdate(update) : Carry();
  }

 private:
  // Nothing if a value up to the one after the last trip does not fit `type`.
  std::optional<Progression> Checked(WideInteger first, WideInteger step, ElementType type) const {
    const auto is_small = [](WideInteger x) { return x > -kLargestTerm && x < kLargestTerm; };
    if (!IsInteger(type) || !is_small(first) || !is_small(step)) return std::nullopt;
    const WideInteger last = first + step * (trips_ - 1);
    if (!is_small(last) || !Fits(first, type) || !Fits(last, type)) return std::nullopt;
    return Progression{static_cast<int64_t>(first), static_cast<int64_t>(step)};
  }

  int64_t Least(Progression p) const { return std::min(p.first, p.first + p.step * (trips_ - 1)); }
  int64_t Most(Progression p) const { return std::max(p.first, p.first + p.step * (trips_ - 1)); }

  std::optional<Progression> CounterProgression(int64_t carry) const {
    const std::optional<WideInteger> first = IntegerConstant(FirstValue(loop_, carry));
    const std::optional<WideInteger> step = Increment(loop_, carry);
    if (!first || !step) return std::nullopt;
    return Checked(*first, *step, loop_.shape().element(carry).type());
  }

  std::optional<Progression> ProgressionOf(Source value, int depth = 0) const {
    const ElementType type = value->shape().type();
    if (depth > kDeepestIndex || !value->shape().is_scalar()) return std::nullopt;
    if (const std::optional<WideInteger> constant = InvariantInteger(loop_, value)) {
      return Checked(*constant, 0, type);
    }
    if (const std::optional<int64_t> carry = CarryRead(value)) return CounterProgression(*carry);
    if (value->is(Opcode::kSelect)) return ProgressionOfWrappedIndex(value, depth);
    if (value->operand_count() == 0 || !IsElementwise(value->opcode())) return std::nullopt;
    const std::optional<Progression> x = ProgressionOf(value.operand(0), depth + 1);
    if (!x) return std::nullopt;
    if (value->is(Opcode::kConvert)) return Checked(x->first, x->step, type);
    if (value->operand_count() != 2) return std::nullopt;
    const std::optional<Progression> y = ProgressionOf(value.operand(1), depth + 1);
    if (!y) return std::nullopt;
    const WideInteger first = x->first;
    const WideInteger step = x->step;
    switch (value->opcode()) {
      case Opcode::kAdd: return Checked(first + y->first, step + y->step, type);
      case Opcode::kSubtract: return Checked(first - y->first, step - y->step, type);
      case Opcode::kMultiply:
        if (x->step != 0 && y->step != 0) return std::nullopt;
        return Checked(first * y->first, step * y->first + first * y->step, type);
      default: return std::nullopt;
    }
  }

  // JAX writes x[i] as x[i < 0 ? i + n : i].
  std::optional<Progression> ProgressionOfWrappedIndex(Source select, int depth) const {
    const Source test = select.operand(0);
    if (!test->is(Opcode::kCompare) || test->Get(attr::kDirection) != Direction::kLt ||
        test->Has(attr::kComparisonType) || InvariantInteger(loop_, test.operand(1)) != 0) {
      return std::nullopt;
    }
    const std::optional<Progression> tested = ProgressionOf(test.operand(0), depth + 1);
    if (!tested || Least(*tested) < 0) return std::nullopt;
    return ProgressionOf(select.operand(2), depth + 1);
  }

  // The dynamic-update-slice that makes the next value of `carry` from the present one, if nothing
  // else in the loop sees either.
  Source OnlyUpdateOf(int64_t carry) const {
    if (reads_in_body_[carry].size() != 1 || !reads_in_condition_[carry].empty()) return {};
    const Use* use = OnlyUse(*reads_in_body_[carry][0]);
    const Instruction* next = loop_.while_body()->root()->operand(carry);
    if (!use || use->user != next || !OnlyUse(*next)) return {};
    const Instruction* fusion = nullptr;
    if (next->is(Opcode::kFusion)) {
      fusion = next;
      use = OnlyUse(*fusion->called_computation()->parameter(use->index));
      if (!use || !use->user->is_root()) return {};
    }
    const bool is_updated = use->user->is(Opcode::kDynamicUpdateSlice) && use->index == 0;
    return is_updated ? Source(use->user, fusion) : Source();
  }

  Carry ClassifyUpdate(Source update) const {
    const Shape& whole = update->shape();
    const Shape& window = update->operand(1)->shape();
    if (update->operand_count() != 2 + whole.rank()) return {};
    for (int64_t i = 0; i < whole.rank(); ++i) {
      const std::optional<Progression> start = ProgressionOf(update.operand(2 + i));
      const int64_t size = window.dimension(i);
      if (!start || std::abs(start->step) < size) continue;
      const bool is_clamped = Least(*start) < 0 || Most(*start) > whole.dimension(i) - size;
      if (is_clamped) continue;
      const bool is_filled = WideInteger(window.element_count()) * trips_ == whole.element_count();
      return {Carry::Kind::kStack, *start, i, is_filled};
    }
    return {};
  }

  const Instruction& loop_;
  const int64_t trips_;
  const std::vector<Instructions> reads_in_body_;
  const std::vector<Instructions> reads_in_condition_;
};

}  // namespace

std::vector<Carry> ClassifyCarries(const Instruction& loop) {
  if (loop.shape().nesting() != 1 || !loop.while_body()->root()->is(Opcode::kTuple) ||
      IsReadWhole(*loop.while_body()->parameter(0)) ||
      IsReadWhole(*loop.while_condition()->parameter(0))) {
    return {};
  }
  const std::optional<int64_t> trips = KnownTripCount(loop);
  if (trips.value_or(0) == 0) return {};
  const Classifier classifier(loop, *trips);
  std::vector<Carry> carries;
  for (int64_t i = 0; i < loop.shape().leaf_count(); ++i) carries.push_back(classifier.Classify(i));
  return carries;
}

}  // namespace hilo
