#include "passes/fusion/split_reductions.h"

#include <algorithm>

#include "ir/builder.h"
#include "ir/fusion.h"
#include "ir/index_map.h"
#include "ir/reducer.h"
#include "ir/status.h"
#include "passes/expand/expander.h"

namespace hilo {
namespace {

// A smaller reduce is over before a second thread would have started. An estimate, not measured.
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

// `reducer` with one more array, which says whether the others hold an element. That gives it an
// identity: all for which that array is false.
Computation* WithPresence(const Builder& outer, const Computation& reducer) {
  Builder b = outer.NewComputation(reducer.name());
  const size_t count = reducer.parameters().size() / 2;
  Instructions arguments, is_present;
  for (const Instruction* parameter : reducer.parameters()) {
    arguments.push_back(b.Parameter(parameter->shape()));
    if (arguments.size() % count == 0)
      is_present.push_back(b.Parameter(Shape::Scalar(ElementType::kPred)));
  }
  Instructions results = Inlined(b, reducer, arguments);
  for (size_t i = 0; i < count; ++i) {
    results[i] = b.Select(is_present[0], b.Select(is_present[1], results[i], arguments[i]),
                          arguments[count + i]);
  }
  results.push_back(b.Or(is_present[0], is_present[1]));
  return b.Return(b.Tuple(results));
}

// A reduce whose parts leave out the initial value, unless it may be taken many times.
struct FirstStage {
  Instructions inputs;
  Instructions starts;
  Computation* reducer;
};

FirstStage PlanFirstStage(Builder& b, const Instruction& reduce, const ReducerFacts& facts) {
  const auto half = reduce.operands().begin() + reduce.operand_count() / 2;
  FirstStage stage = {{reduce.operands().begin(), half},
                      {half, reduce.operands().end()},
                      reduce.called_computation()};
  for (int64_t i = 0; i < std::ssize(stage.starts); ++i) {
    if (const auto identity = IdentityOf(facts, i, stage.starts[i]->shape().type()))
      stage.starts[i] = b.Constant(*identity);
  }
  if (facts.commutes) return stage;
  stage.inputs.push_back(b.Splat(stage.inputs[0]->shape().WithType(ElementType::kPred), 1));
  stage.starts.push_back(b.Scalar(ElementType::kPred, 0));
  stage.reducer = WithPresence(b, *stage.reducer);
  return stage;
}

// Makes two reduces of one. The first sums parts of about `steps` elements, and has many results
// for threads to share. The second sums those. Padding fills the last part:
//
//   f32[1000] -> pad f32[1024] -> reshape f32[4,256] -> reduce f32[4] -> reduce f32[]
Instruction* Split(const Instruction& reduce, int64_t steps, int64_t shortest_run) {
  const ReducerFacts facts = AnalyzeReducer(*reduce.called_computation());
  Runs runs = MergeDimensions(reduce);
  // Only the parts of the outermost run follow each other in the order of the elements.
  const int64_t split =
      facts.commutes ? std::ranges::max(runs.reduced, {}, [&](int64_t i) { return runs.sizes[i]; })
                     : runs.reduced[0];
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
  const FirstStage stage = PlanFirstStage(b, reduce, facts);
  Instructions first;
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    first.push_back(
        b.Reshape(b.Pad(b.Reshape(stage.inputs[i], runs.sizes), stage.starts[i], padding), sizes));
  }
  first.insert(first.end(), stage.starts.begin(), stage.starts.end());
  const auto element = [&](Instruction* all, int64_t i) {
    return all->shape().is_tuple() ? b.GetTupleElement(all, i) : all;
  };
  Instruction* parts =
      b.Make(Opcode::kReduce, first, {{attr::kDimensions, runs.reduced}}, {stage.reducer});
  Instructions second(reduce.operands().begin(), reduce.operands().end());
  for (int64_t i = 0; i < count; ++i) second[i] = element(parts, i);
  Instruction* whole = b.Make(Opcode::kReduce, second, {{attr::kDimensions, {parts_dimension}}},
                              reduce.called_computations());
  Instructions results;
  for (int64_t i = 0; i < count; ++i)
    results.push_back(b.Reshape(element(whole, i), FirstArray(reduce).dimensions()));
  return count == 1 ? results[0] : b.Tuple(results);
}

// A sum or product of narrow floats is taken in f32, so that its parts are not rounded on the way.
Instruction* WidenSum(const Instruction& reduce) {
  const ElementType type = reduce.shape().type();
  const std::optional<Opcode> opcode = MatchBinaryReducer(*reduce.called_computation());
  if (ComputeType(type) == type || (opcode != Opcode::kAdd && opcode != Opcode::kMultiply))
    return nullptr;
  Builder b(reduce);
  Instruction* input = b.Convert(reduce.operand(0), ElementType::kF32);
  Instruction* initial = b.Convert(reduce.operand(1), ElementType::kF32);
  return b.Convert(
      b.Reduce(input, initial, reduce.dimensions(), b.ScalarBinary(*opcode, ElementType::kF32)),
      type);
}

}  // namespace

absl::StatusOr<bool> SplitReductions(Module& module, const SplitReductionsOptions& options) {
  if (std::min({options.row_steps, options.column_steps, options.most_row_parts,
                options.most_column_parts}) < 1)
    return InvalidArgument("a reduction needs at least one part, of at least one step");
  bool changed = false;
  for (Computation* computation : module.PostOrder()) {
    if (computation->kernel_plan()) continue;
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
