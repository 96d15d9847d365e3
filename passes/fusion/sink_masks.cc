#include "passes/fusion/sink_masks.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/stage_walk.h"
#include "ir/status.h"
#include "passes/fusion/fuse_stages.h"
#include "passes/rewritable.h"
#include "passes/simplify/loop.h"
#include "passes/simplify/tuple_editing.h"
#include "passes/simplify/while_simplifier.h"

namespace hilo {
namespace {

using enum Opcode;

constexpr int64_t kLeastElements = FuseStagesOptions().least_elements;
// Of one mask, with its broadcasts and constants. A causal window with two lengths has about 30.
constexpr size_t kMostInstructions = 48;

struct Recipe {
  Instructions sources;  // The small arrays.
  Instructions formula;  // In post order. The mask is the last.
};

bool IsCheap(const Instruction& value) {
  const bool is_arithmetic = IsElementwise(value.opcode()) && !IsExpensive(value.opcode());
  return (is_arithmetic || OnlyMoves(value)) && !IsPinned(value);
}

std::optional<Recipe> RecipeOf(Instruction* mask) {
  Recipe recipe;
  absl::flat_hash_set<const Instruction*> seen;
  std::vector<std::pair<Instruction*, bool>> stack = {{mask, false}};  // True once it is expanded.
  while (!stack.empty()) {
    const auto [value, expanded] = stack.back();
    stack.pop_back();
    if (expanded) recipe.formula.push_back(value);
    if (expanded || !seen.insert(value).second) continue;
    if (seen.size() > kMostInstructions) return std::nullopt;
    const int64_t count = value->shape().element_count();
    if (value->is(kIota) || (value->is(kConstant) && count == 1)) {
      recipe.formula.push_back(value);
    } else if (count < kLeastElements) {
      recipe.sources.push_back(value);
    } else if (IsCheap(*value)) {
      stack.emplace_back(value, true);
      for (Instruction* operand : value->operands()) stack.emplace_back(operand, false);
    } else {
      return std::nullopt;
    }
  }
  if (!recipe.sources.empty() && mask->shape().type() != ElementType::kPred) return std::nullopt;
  return recipe;
}

// Adds unchanged carries, and gives what reads them in the body.
Instructions AddCarries(Loop& loop, InstructionSpan values) {
  const int64_t old_size = loop.size();
  Instructions first = loop.AllFirst();
  Instructions next = loop.AllNext();
  for (Instruction* value : values) {
    first.push_back(value);
    next.push_back(
        Builder(loop.body(), *value).Zeros(value->shape()));  // Until there is the carry.
  }
  ReturnTuple(loop.body(), next);
  loop.SetCarries(first, Unpack);
  Instructions reads;
  for (int64_t carry = old_size; carry < loop.size(); ++carry) {
    Builder b(loop.body(), *first[carry]);
    reads.push_back(Unpack(b, loop.body().parameter(0), carry));
    loop.body().root()->SetOperand(carry, reads.back());
  }
  return reads;
}

// The old carry is still passed along, so that SimplifyLoops sees that nothing needs it.
void Sink(Loop& loop, int64_t carry, const Recipe& recipe) {
  absl::flat_hash_map<const Instruction*, Instruction*> copies;
  if (!recipe.sources.empty()) {
    const Instructions reads = AddCarries(loop, recipe.sources);
    for (size_t i = 0; i < reads.size(); ++i) copies[recipe.sources[i]] = reads[i];
  }
  for (const Instruction* model : recipe.formula) {
    Instructions operands;
    for (const Instruction* operand : model->operands()) operands.push_back(copies.at(operand));
    copies[model] = loop.body().AddClone(*model, operands);
  }
  Instruction* state = loop.body().parameter(0);
  RedirectReads(*state, [&](Builder&, int64_t read) {
    return read == carry ? copies.at(recipe.formula.back()) : nullptr;
  });
  Builder b(*loop.body().root());
  loop.body().root()->SetOperand(carry, Unpack(b, state, carry));
}

// Such as a triangle of ones, or the matrix of a finite difference. A matmul reads that from memory
// faster than it can be made.
bool IsMultiplied(const Loop& loop, int64_t carry) {
  const auto is_dot = [](const Use& use) { return use.user->is(kDot); };
  return std::ranges::any_of(loop.body().parameter(0)->uses(), [&](const Use& read) {
    return loop.Reads(read.user, carry) && std::ranges::any_of(read.user->uses(), is_dot);
  });
}

bool SinkMasks(Loop& loop) {
  bool changed = false;
  for (int64_t carry = 0; carry < loop.size(); ++carry) {
    Instruction* first = loop.First(carry);
    if (!first || first->shape().element_count() < kLeastElements || !loop.Next(carry) ||
        !loop.IsUnchanged(carry) || IsMultiplied(loop, carry)) {
      continue;
    }
    const std::optional<Recipe> recipe = RecipeOf(first);
    if (!recipe) continue;
    loop.Unshare();
    Sink(loop, carry, *recipe);
    changed = true;
  }
  return changed;
}

}  // namespace

absl::StatusOr<bool> SinkMasksIntoLoops(Module& module) {
  // Each round takes a mask one loop further in.
  constexpr int kMostRounds = 4;
  bool changed = false;
  for (int round = 0; round < kMostRounds && EditLoops(module, SinkMasks); ++round) {
    HILO_RETURN_IF_ERROR(SimplifyLoops(module, {.remove_trivial = false}).status());
    changed = true;
  }
  return changed;
}

}  // namespace hilo
