#include "passes/simplify/trip_count.h"

#include <utility>

#include "absl/numeric/int128.h"
#include "ir/computation.h"

namespace hilo {
namespace {

using Wide = absl::int128;  // Holds every s64 and u64, and their differences.

constexpr int64_t kWholeState = -1;  // The carry of a loop whose state is not a tuple.

// What computes a value, behind any copies and the bounds of fusions.
class Source {
 public:
  Source() = default;
  explicit Source(const Instruction* value, const Instruction* fusion = nullptr)
      : value_(value), fusion_(fusion) {
    while (LookThrough()) continue;
  }

  explicit operator bool() const { return value_ != nullptr; }
  const Instruction* operator->() const { return value_; }
  Source operand(int64_t i) const { return Source(value_->operand(i), fusion_); }

 private:
  bool LookThrough() {
    if (value_->is(Opcode::kCopy)) {
      value_ = value_->operand(0);
    } else if (fusion_ && value_->is(Opcode::kParameter)) {
      value_ = std::exchange(fusion_, nullptr)->operand(value_->parameter_number());
    } else if (!fusion_ && value_->is(Opcode::kFusion)) {
      fusion_ = value_;
      value_ = fusion_->called_computation()->root();
    } else if (!fusion_ && value_->is(Opcode::kGetTupleElement) &&
               value_->operand(0)->is(Opcode::kFusion) &&
               value_->operand(0)->called_computation()->root()->is(Opcode::kTuple)) {
      fusion_ = value_->operand(0);
      value_ = fusion_->called_computation()->root()->operand(value_->tuple_index());
    } else {
      return false;
    }
    return true;
  }

  const Instruction* value_ = nullptr;
  const Instruction* fusion_ = nullptr;  // That `value_` is inside.
};

// Which carry `value`, in the body or the condition, reads.
std::optional<int64_t> CarryRead(Source value) {
  if (value->is(Opcode::kParameter)) return kWholeState;
  if (value->is(Opcode::kGetTupleElement) && value.operand(0)->is(Opcode::kParameter)) {
    return value->tuple_index();
  }
  return std::nullopt;
}

// Nothing if `state` is not spelled out as a tuple.
Source CarryOf(Source state, int64_t carry) {
  if (carry == kWholeState) return state;
  return state->is(Opcode::kTuple) ? state.operand(carry) : Source();
}

std::optional<Wide> IntegerConstant(Source value) {
  if (!value || !value->is(Opcode::kConstant) || !value->shape().is_scalar() ||
      value->literal().is_elided()) {
    return std::nullopt;
  }
  const ElementType type = value->shape().type();
  if (IsSigned(type)) return value->literal().GetInteger(0);
  if (IsUnsigned(type) || type == ElementType::kPred) return value->literal().GetBits(0);
  return std::nullopt;
}

Source First(const Instruction& loop, int64_t carry) {
  return CarryOf(Source(loop.operand(0)), carry);
}

Source Next(const Instruction& loop, int64_t carry) {
  return CarryOf(Source(loop.while_body()->root()), carry);
}

// The value of `value`, in the body or the condition, if it is the same constant on every trip.
std::optional<Wide> Invariant(const Instruction& loop, Source value) {
  const std::optional<int64_t> carry = CarryRead(value);
  if (!carry) return IntegerConstant(value);
  const Source next = Next(loop, *carry);
  return next && CarryRead(next) == carry ? IntegerConstant(First(loop, *carry)) : std::nullopt;
}

std::optional<Wide> Increment(const Instruction& loop, int64_t carry) {
  const Source next = Next(loop, carry);
  if (!next || !(next->is(Opcode::kAdd) || next->is(Opcode::kSubtract))) return std::nullopt;
  if (CarryRead(next.operand(0)) == carry) {
    const std::optional<Wide> step = Invariant(loop, next.operand(1));
    return step && next->is(Opcode::kSubtract) ? -*step : step;
  }
  if (next->is(Opcode::kAdd) && CarryRead(next.operand(1)) == carry) {
    return Invariant(loop, next.operand(0));
  }
  return std::nullopt;
}

Direction Mirrored(Direction direction) {
  switch (direction) {
    case Direction::kLt: return Direction::kGt;
    case Direction::kLe: return Direction::kGe;
    case Direction::kGt: return Direction::kLt;
    case Direction::kGe: return Direction::kLe;
    default: return direction;
  }
}

// The trips of `for (i = 0; i DIRECTION gap; i += step)` over all the integers. Only the answer 0
// needs no step.
std::optional<Wide> CountTrips(Direction direction, Wide gap, std::optional<Wide> step) {
  if (direction == Direction::kGt || direction == Direction::kGe) {  // Count -i instead.
    return CountTrips(Mirrored(direction), -gap, step ? std::optional(-*step) : std::nullopt);
  }
  if (direction == Direction::kLe) return CountTrips(Direction::kLt, gap + 1, step);
  const bool enters = (direction == Direction::kLt && gap > 0) ||
                      (direction == Direction::kEq && gap == 0) ||
                      (direction == Direction::kNe && gap != 0);
  if (!enters) return 0;
  if (!step || *step == 0) return std::nullopt;
  if (direction == Direction::kEq) return 1;
  const bool moves_away = (gap > 0) != (*step > 0);
  if (moves_away) return std::nullopt;
  if (direction == Direction::kLt) return (gap + *step - 1) / *step;
  const bool hits_bound = gap % *step == 0;
  return hits_bound ? std::optional(gap / *step) : std::nullopt;
}

bool Fits(Wide value, ElementType type) {
  const Wide size = Wide(1) << BitWidth(type);
  return IsSigned(type) ? value >= -size / 2 && value < size / 2 : value >= 0 && value < size;
}

std::optional<int64_t> CounterTrips(const Instruction& loop, Source counter, Direction direction,
                                    Source limit) {
  const std::optional<int64_t> carry = CarryRead(counter);
  if (!carry || !IsInteger(counter->shape().type())) return std::nullopt;
  const std::optional<Wide> first = IntegerConstant(First(loop, *carry));
  const std::optional<Wide> bound = Invariant(loop, limit);
  if (!first || !bound) return std::nullopt;
  const std::optional<Wide> step = Increment(loop, *carry);
  const std::optional<Wide> trips = CountTrips(direction, *bound - *first, step);
  if (!trips || !Fits(*trips, ElementType::kS64) ||
      !Fits(*first + *trips * step.value_or(0), counter->shape().type())) {
    return std::nullopt;
  }
  return static_cast<int64_t>(*trips);
}

std::optional<int64_t> FlagTrips(const Instruction& loop, Source flag) {
  const std::optional<int64_t> carry = CarryRead(flag);
  const std::optional<Wide> first = IntegerConstant(carry ? First(loop, *carry) : flag);
  if (first == 0) return 0;
  if (first && carry && IntegerConstant(Next(loop, *carry)) == 0) return 1;
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> KnownTripCount(const Instruction& loop) {
  const Source test(loop.while_condition()->root());
  if (!test->is(Opcode::kCompare)) return FlagTrips(loop, test);
  const Direction direction = test->Get(attr::kDirection);
  if (const auto trips = CounterTrips(loop, test.operand(0), direction, test.operand(1))) {
    return trips;
  }
  return CounterTrips(loop, test.operand(1), Mirrored(direction), test.operand(0));
}

}  // namespace hilo
