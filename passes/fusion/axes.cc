#include "passes/fusion/axes.h"

#include <algorithm>
#include <utility>

namespace hilo {
namespace {

const Int64s& BatchDimensions(const Instruction& dot, int64_t operand) {
  return dot.Get(operand == 0 ? attr::kLhsBatchDims : attr::kRhsBatchDims);
}

// The dimensions of an operand that the other has too: the batch, then the contracted ones.
Int64s SharedDimensions(const Instruction& dot, int64_t operand) {
  return Concatenated(
      BatchDimensions(dot, operand),
      dot.Get(operand == 0 ? attr::kLhsContractingDims : attr::kRhsContractingDims));
}

}  // namespace

int64_t Axes::Add(int64_t size) {
  sizes_.push_back(size);
  parts_.emplace_back();
  return std::ssize(sizes_) - 1;
}

Int64s Axes::AddForDimensions(const Shape& shape) {
  Int64s list;
  for (int64_t size : shape.dimensions()) list.push_back(Add(size));
  return list;
}

Int64s Axes::Resolve(Int64Span list) const {
  Int64s resolved;
  for (Int64s pending(list.rbegin(), list.rend()); !pending.empty();) {
    const int64_t axis = pending.back();
    pending.pop_back();
    pending.insert(pending.end(), parts_[axis].rbegin(), parts_[axis].rend());
    if (parts_[axis].empty() && sizes_[axis] > 1) resolved.push_back(axis);
  }
  return resolved;
}

bool Axes::Unify(Int64Span first, Int64Span second) {
  while (true) {
    const Int64s a = Resolve(first);
    const Int64s b = Resolve(second);
    const auto [in_a, in_b] = std::ranges::mismatch(a, b);
    if (in_a == a.end() || in_b == b.end()) return a == b;
    // Of two equal axes the newer gives way, which keeps the chains short.
    const auto key = [&](int64_t axis) { return std::pair(sizes_[axis], axis); };
    const auto [part, whole] = std::ranges::minmax({*in_a, *in_b}, {}, key);
    if (sizes_[whole] % sizes_[part] != 0) return false;
    const int64_t rest = Add(sizes_[whole] / sizes_[part]);
    parts_[whole] = {part, rest};
  }
}

DotAxes LabelDot(Axes& axes, const Instruction& dot, int64_t given, const Int64s& known) {
  std::array<Int64s, 2> operands;
  operands[given] = known;
  Int64s& other = operands[1 - given] = axes.AddForDimensions(dot.operand(1 - given)->shape());
  const Int64s from = SharedDimensions(dot, given);
  const Int64s to = SharedDimensions(dot, 1 - given);
  for (size_t i = 0; i < from.size(); ++i) other[to[i]] = known[from[i]];
  const auto own = [&](int64_t i) {
    return Select(operands[i], Complement(std::ssize(operands[i]), SharedDimensions(dot, i)));
  };
  return {operands, Concatenated(Select(operands[0], BatchDimensions(dot, 0)), own(0), own(1))};
}

Int64s AxesIn(Int64Span list, Int64Span others) { return AxesNotIn(list, AxesNotIn(list, others)); }

Int64s AxesNotIn(Int64Span list, Int64Span others) {
  Int64s rest(list.begin(), list.end());
  std::erase_if(rest, [&](int64_t axis) { return Contains(others, axis); });
  return rest;
}

Instruction* Arrange(Builder& b, const Axes& axes, Instruction* x, Int64Span from,
                     const std::vector<Int64s>& to) {
  const Int64s present = axes.Resolve(from);
  Int64s wanted;
  Int64s dimensions;
  for (const Int64s& list : to) {
    wanted = Concatenated(wanted, axes.Resolve(list));
    dimensions.push_back(axes.SizeOf(list));
  }
  if (wanted == present) return b.Reshape(x, dimensions);
  Int64s permutation;
  Int64s places;
  for (int64_t i = 0; i < std::ssize(wanted); ++i) {
    const auto found = std::ranges::find(present, wanted[i]);
    if (found == present.end()) continue;
    permutation.push_back(found - present.begin());
    places.push_back(i);
  }
  x = b.Transpose(b.Reshape(x, axes.SizesOf(present)), permutation);
  return b.Reshape(b.Broadcast(x, axes.SizesOf(wanted), places), dimensions);
}

}  // namespace hilo
