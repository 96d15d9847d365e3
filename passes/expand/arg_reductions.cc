#include "passes/expand/arg_reductions.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "passes/expand/expander.h"
#include "passes/pattern.h"

namespace hilo {
namespace {

using enum Opcode;

// The dimension along which `x` counts from zero, if it is an iota or a broadcast of one.
std::optional<int64_t> CountingDimension(const Instruction& x) {
  if (x.is(kIota)) return x.Get(attr::kIotaDimension);
  if (!x.is(kBroadcast) || !x.operand(0)->is(kIota)) return std::nullopt;
  return x.Get(attr::kDimensions)[x.operand(0)->Get(attr::kIotaDimension)];
}

// Whether `reduce` takes floats and their indices along one dimension, from an infinite start.
bool ReducesWithIndices(const Instruction& reduce) {
  if (reduce.operand_count() != 4) return false;
  const Int64s& dimensions = reduce.Get(attr::kDimensions);
  return dimensions.size() == 1 && CountingDimension(*reduce.operand(1)) == dimensions[0] &&
         (IsSplatOf(*reduce.operand(2), INFINITY) || IsSplatOf(*reduce.operand(2), -INFINITY));
}

bool GivesOnlyIndices(const Instruction& reduce) {
  return !reduce.is_root() && std::ranges::all_of(reduce.Users(), [](const Instruction* user) {
    return user->is(kGetTupleElement) &&
           (user->tuple_index() == 1 || (user->uses().empty() && !user->is_root()));
  });
}

// GT for the reducer of JAX's argmax, LT for that of its argmin, and nothing for any other.
std::optional<Direction> DirectionOf(const Computation& reducer) {
  using pattern::Bind;
  using pattern::Op;
  using pattern::Same;
  Instruction* x = reducer.parameter(0);
  Instruction* i = reducer.parameter(1);
  Instruction* y = reducer.parameter(2);
  Instruction* j = reducer.parameter(3);
  const auto compare = [](Direction direction, Instruction* left, Instruction* right) {
    return [=](Instruction* candidate) {
      return candidate->is(kCompare) && candidate->Get(attr::kDirection) == direction &&
             !candidate->Has(attr::kComparisonType) && candidate->operand(0) == left &&
             candidate->operand(1) == right;
    };
  };
  for (const Direction direction : {Direction::kGt, Direction::kLt}) {
    Instruction* wins = nullptr;
    const auto beats = Op(kOr, compare(direction, x, y), compare(Direction::kNe, x, x));
    const auto ties = Op(kAnd, compare(Direction::kEq, x, y), compare(Direction::kLt, i, j));
    if (pattern::Matches(*reducer.root(),
                         Op(kTuple, Op(kSelect, Bind(wins, beats), Same(x), Same(y)),
                            Op(kSelect, Op(kOr, Same(wins), ties), Same(i), Same(j))))) {
      return direction;
    }
  }
  return std::nullopt;
}

Computation* CommutativeReducer(const Builder& outer, const Computation& model,
                                Direction direction) {
  Builder b = outer.NewComputation(model.name());
  Instruction* x = b.Parameter(model.parameter(0)->shape());
  Instruction* i = b.Parameter(model.parameter(1)->shape());
  Instruction* y = b.Parameter(model.parameter(2)->shape());
  Instruction* j = b.Parameter(model.parameter(3)->shape());
  Instruction* is_earlier = b.Compare(Direction::kLt, i, j);
  Instruction* is_nan = b.Compare(Direction::kNe, x, x);
  Instruction* is_first_nan = b.And(is_nan, b.Or(b.Compare(Direction::kEq, y, y), is_earlier));
  Instruction* wins = b.Or(b.Compare(direction, x, y), is_first_nan);
  Instruction* ties = b.And(b.Compare(Direction::kEq, x, y), is_earlier);
  Instruction* takes_left = b.Or(wins, ties);
  return b.Return(b.Tuple({b.Select(takes_left, x, y), b.Select(takes_left, i, j)}));
}

}  // namespace

absl::StatusOr<bool> MakeArgReductionsCommute(Module& module) {
  return ExpandEach(module, kReduce, [](Builder& b, const Instruction& reduce) -> Instruction* {
    if (!ReducesWithIndices(reduce) || !GivesOnlyIndices(reduce)) return nullptr;
    const std::optional<Direction> direction = DirectionOf(*reduce.called_computation());
    if (!direction) return nullptr;
    return b.Make(kReduce, reduce.shape(), reduce.operands(), reduce.attributes(),
                  {CommutativeReducer(b, *reduce.called_computation(), *direction)});
  });
}

}  // namespace hilo
