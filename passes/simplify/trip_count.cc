#include "passes/simplify/trip_count.h"

#include "ir/computation.h"
#include "passes/simplify/source.h"

namespace hilo {
namespace {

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
std::optional<WideInteger> CountTrips(Direction direction, WideInteger gap,
                                      std::optional<WideInteger> step) {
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

std::optional<int64_t> CounterTrips(const Instruction& loop, Source counter, Direction direction,
                                    Source limit) {
  const std::optional<int64_t> carry = CarryRead(counter);
  if (!carry || !IsInteger(counter->shape().type())) return std::nullopt;
  const std::optional<WideInteger> first = IntegerConstant(FirstValue(loop, *carry));
  const std::optional<WideInteger> bound = InvariantInteger(loop, limit);
  if (!first || !bound) return std::nullopt;
  const std::optional<WideInteger> step = Increment(loop, *carry);
  const std::optional<WideInteger> trips = CountTrips(direction, *bound - *first, step);
  if (!trips || !Fits(*trips, ElementType::kS64) ||
      !Fits(*first + *trips * step.value_or(0), counter->shape().type())) {
    return std::nullopt;
  }
  return static_cast<int64_t>(*trips);
}

std::optional<int64_t> FlagTrips(const Instruction& loop, Source flag) {
  const std::optional<int64_t> carry = CarryRead(flag);
  const std::optional<WideInteger> first = IntegerConstant(carry ? FirstValue(loop, *carry) : flag);
  if (first == 0) return 0;
  if (first && carry && IntegerConstant(NextValue(loop, *carry)) == 0) return 1;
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
