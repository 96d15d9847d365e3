#include "passes/fusion/pair_space.h"

#include <algorithm>
#include <vector>

#include "ir/stage_walk.h"

namespace hilo {
namespace {

using enum Opcode;

void AddDot(PairSpace& space, const Instruction& dot, int64_t given, const Int64s& known) {
  DotAxes labels = LabelDot(space.axes, dot, given, known);
  space.operand_labels[&dot] = std::move(labels.operands);
  space.labels[&dot] = std::move(labels.result);
}

// The dimension of `user` that is dimension `i` of its operand, position by position, if any.
std::optional<int64_t> DimensionInUser(const Instruction& user, const Instruction& operand,
                                       int64_t i) {
  const Int64s& dimensions = user.dimensions();
  int64_t place = i;
  switch (user.opcode()) {
    case kBroadcast: place = dimensions[i]; break;
    case kTranspose: place = std::ranges::find(dimensions, i) - dimensions.begin(); break;
    case kReduce:
      if (Contains(dimensions, i)) return std::nullopt;
      place -= std::ranges::count_if(dimensions, [&](int64_t reduced) { return reduced < i; });
      break;
    case kReverse:
      if (Contains(dimensions, i)) return std::nullopt;
      break;
    case kPad:
      if (user.Get(attr::kPadding)[i] != PaddingDimension()) return std::nullopt;
      break;
    default: break;
  }
  if (user.shape().dimension(place) != operand.shape().dimension(i)) return std::nullopt;
  return place;
}

// Gives `user` its labels, and unifies them with those of its operands that are members. A
// dimension below `least_size` stays an axis of its own.
bool LabelFromOperands(PairSpace& space, const Instruction& user, InstructionSpan operands,
                       int64_t least_size) {
  const Int64s own = space.axes.AddForDimensions(user.shape());
  for (const Instruction* operand : operands) {
    const auto found = space.labels.find(operand);
    if (found == space.labels.end()) continue;
    const Int64s& theirs = found->second;
    if (user.is(kReshape) && !space.axes.Unify(theirs, own)) return false;
    for (int64_t i = 0; !user.is(kReshape) && i < std::ssize(theirs); ++i) {
      const std::optional<int64_t> place = DimensionInUser(user, *operand, i);
      if (operand->shape().dimension(i) < least_size) continue;
      if (place && !space.axes.Unify({theirs[i]}, {own[*place]})) return false;
    }
  }
  space.labels[&user] = own;
  return true;
}

bool LabelRegion(PairSpace& space, const PairRegion& region, const PairArrays& arrays,
                 int64_t least_size) {
  for (const Instruction* member : region.members) {
    if (member->is(kDot)) {
      AddDot(space, *member, 0, space.axes.AddForDimensions(member->operand(0)->shape()));
    } else if (!LabelFromOperands(space, *member, member->operands(), least_size)) {
      return false;
    }
  }
  for (const Instruction* sink : region.sinks) {
    const int64_t summed = arrays.SummedOperand(*sink);
    if (sink->is(kDot)) {
      AddDot(space, *sink, summed, Int64s(space.labels.at(sink->operand(summed))));
    } else if (!LabelFromOperands(space, *sink, {sink->operand(0)}, /*least_size=*/0)) {
      return false;
    }
  }
  return true;
}

// The axes that all members have. None if a member has one axis twice.
Int64s CommonAxes(const PairSpace& space, const PairRegion& region) {
  Int64s common = space.AxesOf(*region.members[0]);
  for (const Instruction* member : region.members) {
    Int64s own = space.AxesOf(*member);
    std::ranges::sort(own);
    if (std::ranges::adjacent_find(own) != own.end()) return {};
    common = AxesIn(common, own);
  }
  return common;
}

// For each operand of `member`, the axes along which the array behind its broadcasts varies.
std::vector<Int64s> AxesOfSources(const PairSpace& space, const Instruction& member) {
  if (member.is(kDot)) return {space.AxesOfOperand(member, 0), space.AxesOfOperand(member, 1)};
  if (!IsElementwise(member.opcode())) return {};
  const Int64s axes = space.AxesOf(member);
  IndexContext context;
  Indices variables;
  for (int64_t size : space.axes.SizesOf(axes)) variables.push_back(context.Variable(size));
  const Index position = context.Linearize(variables, space.axes.SizesOf(axes));
  std::vector<Int64s> sources;
  for (const ElementRef& operand : OperandsOf(context, {&member, position})) {
    const Index index = BehindMoves(context, operand).index;
    Int64s& varying = sources.emplace_back();
    for (size_t i = 0; i < axes.size(); ++i) {
      if (Stride(index, variables[i]) != 0) varying.push_back(axes[i]);
    }
  }
  return sources;
}

// The first member that brings two arrays together says what is paired: each side is the axes that
// only one of the two has. `free` are the axes that may be part of a side.
bool FindSides(PairSpace& space, const PairRegion& region, const Int64s& free) {
  for (const Instruction* member : region.members) {
    const std::vector<Int64s> sources = AxesOfSources(space, *member);
    if (sources.size() != 2) continue;
    space.sides = {AxesIn(free, AxesNotIn(sources[0], sources[1])),
                   AxesIn(free, AxesNotIn(sources[1], sources[0]))};
    // An outer matmul may have one row, as in a decoding step.
    if (member->is(kDot) || (!space.sides[0].empty() && !space.sides[1].empty())) return true;
  }
  // Iotas have no array behind them, but two axes leave no choice.
  if (free.size() == 2) space.sides = {Int64s{free[0]}, Int64s{free[1]}};
  return free.size() == 2;
}

// Whether one operand of an outer matmul varies only along one side, and the other along the other.
bool SeparatesSides(const PairSpace& space, const Instruction& dot) {
  const auto avoids = [&](int64_t operand, int side) {
    return AxesIn(space.AxesOfOperand(dot, operand), space.sides[side]).empty();
  };
  return AxesNotIn(space.AxesOf(dot), space.All()).empty() &&
         ((avoids(0, 1) && avoids(1, 0)) || (avoids(0, 0) && avoids(1, 1)));
}

}  // namespace

Int64s PairSpace::AxesOf(const Instruction& instruction) const {
  return axes.Resolve(labels.at(&instruction));
}

Int64s PairSpace::AxesOfOperand(const Instruction& user, int64_t operand) const {
  return user.is(kDot) ? axes.Resolve(operand_labels.at(&user)[operand])
                       : AxesOf(*user.operand(operand));
}

Int64s PairSpace::SummedAxes(const Instruction& instruction) const {
  return AxesNotIn(AxesOfOperand(instruction, 0), AxesOf(instruction));
}

Int64s PairSpace::ExtraAxes(const Instruction& sink) const {
  return AxesNotIn(sink.is(kDot) ? AxesOf(sink) : AxesOfOperand(sink, 0), All());
}

std::optional<PairSpace> FindPairSpace(const PairRegion& region, const PairArrays& arrays) {
  PairSpace space;
  if (!LabelRegion(space, region, arrays, /*least_size=*/0)) return std::nullopt;
  if (CommonAxes(space, region).empty()) {
    // In d[i, j, a] * d[i, j, b] the coordinates appear twice. They need not be followed.
    constexpr int64_t kMoreThanCoordinates = 5;
    space = PairSpace();
    if (!LabelRegion(space, region, arrays, kMoreThanCoordinates)) return std::nullopt;
  }
  const Int64s common = CommonAxes(space, region);
  Int64s free = common;
  for (const auto& [dot, operands] : space.operand_labels)
    free = AxesNotIn(free, space.axes.Resolve(Select(operands[0], dot->Get(attr::kLhsBatchDims))));
  if (common.empty() || !FindSides(space, region, free)) return std::nullopt;
  space.batch = AxesNotIn(common, Concatenated(space.sides[0], space.sides[1]));
  for (const Instruction* member : region.members) {
    if (member->is(kDot) && !SeparatesSides(space, *member)) return std::nullopt;
  }
  return space;
}

}  // namespace hilo
