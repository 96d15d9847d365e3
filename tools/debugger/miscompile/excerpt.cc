#include "tools/debugger/miscompile/excerpt.h"

#include <algorithm>
#include <deque>
#include <optional>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/builder.h"
#include "ir/formats/file.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "ir/verifier.h"
#include "passes/values/trials.h"
#include "tools/debugger/reduce/shrink_shapes.h"
#include "tools/debugger/values/flat_module.h"

namespace hilo::debug {
namespace {

using enum Opcode;
using InstructionSet = absl::flat_hash_set<const Instruction*>;
// The number of the parameter that stands for an instruction.
using ParameterNumbers = absl::flat_hash_map<const Instruction*, size_t>;

// How many shared instructions stay above the rewritten ones.
constexpr int kContextDepth = 2;
constexpr int64_t kMostTrips = 1 << 16;
constexpr int64_t kMostOperations = 2'000'000'000;

bool CanRunAlone(const Instruction& x) {
  return !x.is(kParameter) && !x.is(kReplicaId) && !x.is(kPartitionId) &&
         !IsCollective(x.opcode()) && !HasSideEffectWithin(x);
}

bool IsConstantLike(const Instruction* x) {
  while (x->is(kBroadcast)) x = x->operand(0);
  return x->is(kIota) || (x->is(kConstant) && x->shape().is_scalar());
}

class Extractor {
 public:
  Extractor(values::FirstChange& change, int context_depth)
      : change_(change), context_depth_(context_depth) {
    for (const Instruction* before : change.instruction->parent().PostOrder()) {
      if (before != change.instruction && change.values.contains(before)) {
        shared_by_partner_.try_emplace(change.modules.partners.at(before), before);
      }
    }
  }

  std::optional<ExcerptPair> Run() && {
    const Instruction* partner = change_.modules.partners.at(change_.instruction);
    InstructionSet before_members;
    InstructionSet after_members;
    if (!ChooseBefore(before_members) || !ChooseAfter(partner, after_members)) return std::nullopt;
    return ExcerptPair{Build(*change_.instruction, before_members, before_inputs_),
                       Build(*partner, after_members, after_inputs_)};
  }

 private:
  void AddInput(const Instruction* before) {
    before_inputs_.emplace(before, arguments_.size());
    after_inputs_.emplace(change_.modules.partners.at(before), arguments_.size());
    origins_.push_back(before->origins()[0]);
    arguments_.push_back(change_.values.at(before));
  }

  // A breadth-first walk up from the changed instruction. Each returns whether it succeeded.
  bool ChooseBefore(InstructionSet& members) {
    std::deque<std::pair<const Instruction*, int>> pending = {{change_.instruction, 0}};
    for (; !pending.empty(); pending.pop_front()) {
      const auto [x, depth] = pending.front();
      if (members.contains(x) || before_inputs_.contains(x)) continue;
      const bool is_shared = x != change_.instruction && change_.values.contains(x);
      const bool is_context = depth < context_depth_ && !x->is(kGetTupleElement) &&
                              !x->is(kConstant) && CanRunAlone(*x) && !IsControlFlow(x->opcode());
      if (is_shared && !is_context && !IsConstantLike(x)) {
        AddInput(x);
        continue;
      }
      if (!CanRunAlone(*x)) return false;
      members.insert(x);
      for (const Instruction* operand : x->operands())
        pending.emplace_back(operand, depth + is_shared);
    }
    return true;
  }

  // The same walk ends at the inputs, and adds a shared value to them where it cannot go on.
  bool ChooseAfter(const Instruction* root, InstructionSet& members) {
    for (std::vector<const Instruction*> pending = {root}; !pending.empty();) {
      const Instruction* x = pending.back();
      pending.pop_back();
      if (members.contains(x) || after_inputs_.contains(x)) continue;
      const auto shared = shared_by_partner_.find(x);
      if (shared != shared_by_partner_.end() && (!CanRunAlone(*x) || x->is(kGetTupleElement))) {
        AddInput(shared->second);
        continue;
      }
      if (!CanRunAlone(*x)) return false;
      members.insert(x);
      pending.insert(pending.end(), x->operands().begin(), x->operands().end());
    }
    return true;
  }

  // Builds the excerpt within the module of `root`, so that it can call that module's reducers.
  Candidate Build(const Instruction& root, const InstructionSet& members,
                  const ParameterNumbers& inputs) const {
    Module& module = root.module();
    Computation& computation = *module.AddComputation(module.FreshName("excerpt"));
    Builder b = Builder::ForInput(computation);
    Instructions parameters;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      parameters.push_back(b.Parameter(arguments_[i].shape()));
      parameters[i]->SetProvenance({origins_[i]}, origins_[i]);
    }
    absl::flat_hash_map<const Instruction*, Instruction*> copies;
    for (const Instruction* x : root.parent().PostOrder()) {
      if (inputs.contains(x)) {
        copies[x] = parameters[inputs.at(x)];
      } else if (members.contains(x)) {
        Instructions operands;
        for (const Instruction* operand : x->operands()) operands.push_back(copies.at(operand));
        copies[x] = computation.AddClone(*x, operands);
      }
    }
    Computation* entry = module.entry();
    module.set_entry(b.Return(copies.at(&root)));
    Candidate excerpt = {module.Clone(), Mesh(), values::Arguments{arguments_}};
    module.set_entry(entry);
    module.RemoveUnreachableComputations();
    excerpt.module->RemoveUnreachableComputations();
    excerpt.module->header() = {.name = "excerpt", .stack_frames = module.header().stack_frames};
    RestoreNames(*excerpt.module);
    return excerpt;
  }

  values::FirstChange& change_;
  const int context_depth_;
  absl::flat_hash_map<const Instruction*, const Instruction*> shared_by_partner_;
  ParameterNumbers before_inputs_;
  ParameterNumbers after_inputs_;
  std::vector<Literal> arguments_;
  Origins origins_;  // Of the arguments.
};

// Whether the two differ by more than rounding usually does, or in the sign of a zero.
bool Differ(const ExcerptPair& pair) {
  const Module& before = *pair.before.module;
  const Module& after = *pair.after.module;
  if (!Verify(before).ok() || !Verify(after).ok() || !values::HaveSameSignature(before, after))
    return false;
  const absl::StatusOr<Literal> a =
      values::RunTrial(before, *pair.before.arguments, {kMostTrips, kMostOperations});
  const absl::StatusOr<Literal> b =
      values::RunTrial(after, *pair.before.arguments, {kMostTrips, kMostOperations});
  if (!a.ok() || !b.ok()) return false;
  ErrorBounds bounds = values::RoundingBounds(a->elements()[0], {});
  bounds.signed_zeros = true;
  return FindMismatch(*b, *a, bounds).has_value();
}

bool TryToShrink(ExcerptPair& pair) {
  for (const int64_t size : DimensionSizes(*pair.before.module) | std::views::reverse) {
    for (const KeptPart part :
         {KeptPart::kFirstElement, KeptPart::kFirstHalf, KeptPart::kSecondHalf}) {
      ExcerptPair smaller = {pair.before.Clone(), pair.after.Clone()};
      if (ShrinkDimensions(smaller.before, size, part).ok() &&
          ShrinkDimensions(smaller.after, size, part).ok() &&
          !Contains(DimensionSizes(*smaller.before.module), size) && Differ(smaller)) {
        pair = std::move(smaller);
        return true;
      }
    }
  }
  return false;
}

}  // namespace

absl::Status SaveExcerpts(const std::string& path, const std::string& header,
                          const ExcerptPair& pair) {
  HILO_RETURN_IF_ERROR(WriteFile(path + ".after.hlo", Print(*pair.after.module)));
  return SaveWithArguments(path, header + Print(*pair.before.module), pair.before.arguments);
}

ExcerptPair SmallestPair(values::FirstChange& change, const Module& before, const Module& after,
                         const values::Arguments& arguments) {
  std::optional<ExcerptPair> pair;
  // The context may be too much work for the interpreter, as a large dot is.
  for (const int depth : {kContextDepth, 0}) {
    if (pair || !change.values.contains(change.instruction)) break;
    pair = Extractor(change, depth).Run();
    if (pair && !Differ(*pair)) pair.reset();
  }
  if (!pair) {
    return {{before.Clone(), before.mesh(), arguments}, {after.Clone(), after.mesh(), arguments}};
  }
  while (TryToShrink(*pair)) {
  }
  return *std::move(pair);
}

}  // namespace hilo::debug
