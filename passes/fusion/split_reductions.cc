#include "passes/fusion/split_reductions.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/fusion.h"
#include "ir/index_map.h"
#include "ir/status.h"

namespace hilo {
namespace {

constexpr int64_t kLeastElements = 1 << 16;

// A reduce's operand with neighbouring dimensions of one role merged.
struct Runs {
  Int64s sizes;
  Int64s reduced;
};

Runs MergeDimensions(const Instruction& reduce) {
  Runs runs;
  bool last_is_reduced = false;
  for (int64_t i = 0; i < reduce.operand(0)->shape().rank(); ++i) {
    const int64_t size = reduce.operand(0)->shape().dimension(i);
    const bool is_reduced = Contains(reduce.dimensions(), i);
    if (size == 1) continue;
    if (runs.sizes.empty() || is_reduced != last_is_reduced) {
      if (is_reduced) runs.reduced.push_back(static_cast<int64_t>(runs.sizes.size()));
      runs.sizes.push_back(1);
    }
    runs.sizes.back() *= size;
    last_is_reduced = is_reduced;
  }
  return runs;
}

// A divisor of `size` near `wanted`, or else `wanted`.
int64_t ChoosePart(int64_t size, int64_t wanted) {
  for (int64_t unit : {16, 1}) {
    for (int64_t part = 2 * wanted / unit * unit; part >= std::max(wanted / 4, unit);
         part -= unit) {
      if (size % part == 0 && part < size) return part;
    }
  }
  return wanted;
}

// What each part starts from. A sum takes its initial value once, in the second stage.
Instruction* StartOfPart(Builder& b, const Instruction& reduce, Instruction* initial) {
  const std::optional<Opcode> opcode = MatchBinaryReducer(*reduce.called_computation());
  const ElementType type = initial->shape().type();
  if (type == ElementType::kF8E8M0FNU) return initial;  // It has no zero.
  if (opcode == Opcode::kAdd || opcode == Opcode::kXor) return b.Scalar(type, -0.0);
  return opcode == Opcode::kMultiply ? b.Scalar(type, 1) : initial;
}

Instruction* Split(const Instruction& reduce, int64_t steps, int64_t shortest_run) {
  Runs runs = MergeDimensions(reduce);
  const int64_t split =
      std::ranges::max(runs.reduced, {}, [&](int64_t i) { return runs.sizes[i]; });
  const int64_t size = runs.sizes[split];
  const int64_t least = split + 1 == std::ssize(runs.sizes) ? shortest_run : 1;
  const int64_t part =
      ChoosePart(size, std::max({steps / (StepCount(reduce) / size), least, int64_t{1}}));
  if (part >= size) return nullptr;
  Padding padding(runs.sizes.size());
  padding[split].high = RoundUp(size, part) - size;
  Int64s sizes = runs.sizes;
  sizes[split] = part;
  sizes.insert(sizes.begin() + split, CeilDiv(size, part));
  int64_t parts_dimension = split;
  for (int64_t& dimension : runs.reduced) {
    parts_dimension -= dimension < split;
    dimension += dimension >= split;
  }

  Builder b(reduce);
  const int64_t count = reduce.operand_count() / 2;
  Instructions first(reduce.operands().begin(), reduce.operands().end());
  Instructions second = first;
  for (int64_t i = 0; i < count; ++i) {
    first[count + i] = StartOfPart(b, reduce, first[count + i]);
    first[i] = b.Reshape(b.Pad(b.Reshape(first[i], runs.sizes), first[count + i], padding), sizes);
  }
  const auto element = [&](Instruction* all, int64_t i) {
    return count == 1 ? all : b.GetTupleElement(all, i);
  };
  Instruction* parts = b.Make(Opcode::kReduce, first, {{attr::kDimensions, runs.reduced}},
                              reduce.called_computations());
  for (int64_t i = 0; i < count; ++i) second[i] = element(parts, i);
  Instruction* whole = b.Make(Opcode::kReduce, second, {{attr::kDimensions, {parts_dimension}}},
                              reduce.called_computations());
  Instructions results;
  for (int64_t i = 0; i < count; ++i)
    results.push_back(b.Reshape(element(whole, i), FirstArray(reduce).dimensions()));
  return count == 1 ? results[0] : b.Tuple(results);
}

// A sum of narrow floats is taken in f32, so that its parts are not rounded on the way.
Instruction* WidenSum(const Instruction& reduce) {
  const ElementType type = reduce.shape().type();
  if (!IsFloat(type) || BitWidth(type) != 16 ||
      MatchBinaryReducer(*reduce.called_computation()) != Opcode::kAdd)
    return nullptr;
  Builder b(reduce);
  Instruction* input = b.Convert(reduce.operand(0), ElementType::kF32);
  Instruction* initial = b.Convert(reduce.operand(1), ElementType::kF32);
  return b.Convert(b.Reduce(input, initial, reduce.dimensions(),
                            b.ScalarBinary(Opcode::kAdd, ElementType::kF32)),
                   type);
}

}  // namespace

absl::StatusOr<bool> SplitReductions(Module& module, const SplitReductionsOptions& options) {
  if (std::min({options.row_steps, options.column_steps, options.most_row_parts,
                options.most_column_parts}) < 1)
    return InvalidArgument("a reduction needs at least one part, of at least one step");
  bool changed = false;
  for (Computation* computation : module.PostOrder()) {
    for (Instruction* reduce : computation->PostOrder()) {
      if (reduce->is_removed() || !reduce->is(Opcode::kReduce) ||
          !reduce->operand(0)->shape().is_static() ||
          reduce->operand(0)->shape().element_count() < kLeastElements) {
        continue;
      }
      const bool is_row = KindOf(*reduce) == FusionKind::kRow;
      const int64_t steps =
          std::max(is_row ? options.row_steps : options.column_steps,
                   reduce->operand(0)->shape().element_count() /
                       (is_row ? options.most_row_parts : options.most_column_parts));
      if (FirstArray(*reduce).element_count() >=
              (is_row ? options.enough_rows : options.enough_columns) ||
          StepCount(*reduce) < (is_row ? options.shortest_row : 8 * options.column_steps)) {
        continue;
      }
      if (Instruction* wide = WidenSum(*reduce)) {
        computation->Replace(reduce, wide);
        reduce = wide->operand(0);
        changed = true;
      }
      if (Instruction* split = Split(*reduce, steps, options.shortest_run)) {
        computation->Replace(reduce, split);
        changed = true;
      }
    }
  }
  return changed;
}

}  // namespace hilo
