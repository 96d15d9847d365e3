#include "passes/values/pairing.h"

#include <deque>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/status.h"
#include "passes/expand/layouts.h"
#include "passes/simplify/inliner.h"
#include "passes/simplify/tuple_simplifier.h"
#include "passes/values/perturb.h"

namespace hilo::values {
namespace {

using enum Opcode;
using Names = absl::flat_hash_set<std::string>;

absl::StatusOr<std::shared_ptr<Module>> Flatten(const Module& module) {
  std::shared_ptr<Module> copy = module.Clone();
  copy->header().is_scheduled = false;
  copy->RemoveUnreachableComputations();
  HILO_RETURN_IF_ERROR(DropLayouts(*copy).status());
  HILO_RETURN_IF_ERROR(InlineCalls(*copy, {.fusions = true}).status());
  HILO_RETURN_IF_ERROR(SimplifyTuples(*copy).status());
  return copy;
}

Names NamesIn(const Module& module) {
  Names names;
  for (const Instruction* instruction : ExecutedInstructions(module)) {
    names.insert(instruction->name());
  }
  return names;
}

// What an instruction is known by in both modules, or empty. The names that Flatten has made up are
// not among `given`, and mean nothing.
std::string KeyOf(const Instruction& instruction, const Names& given) {
  if (const std::shared_ptr<const Origin> origin = instruction.equals()) return origin->instruction;
  return given.contains(instruction.name()) ? instruction.name() : "";
}

// A key that several instructions have, as the copies of an inlined one do, maps to null.
absl::flat_hash_map<std::string, Instruction*> IndexByKey(const Computation& computation,
                                                          const Names& given) {
  absl::flat_hash_map<std::string, Instruction*> index;
  for (Instruction* instruction : computation.PostOrder()) {
    const auto [entry, is_new] = index.try_emplace(KeyOf(*instruction, given), instruction);
    if (!is_new) entry->second = nullptr;
  }
  index.erase("");
  return index;
}

class Matcher {
 public:
  Matcher(PairedModules& modules, Names before_names, Names after_names)
      : modules_(modules),
        before_names_(std::move(before_names)),
        after_names_(std::move(after_names)) {}

  void Run() {
    PairComputations(*modules_.before->entry(), *modules_.after->entry());
    for (; !pending_.empty(); pending_.pop_front()) {
      const Instruction& before = *pending_.front();
      const Instruction& after = *modules_.partners.at(&before);
      if (before.opcode() != after.opcode() || before.operand_count() != after.operand_count())
        continue;
      PairOperands(before, after);
      if (!IsControlFlow(before.opcode())) continue;
      for (int64_t i = 0; i < std::ssize(before.called_computations()); ++i) {
        PairComputations(*before.called_computation(i), *after.called_computation(i));
      }
    }
  }

 private:
  // The first partner that an instruction gets stays. A loop may have gained or lost carries.
  void Pair(const Instruction* before, Instruction* after) {
    const bool fits =
        before->shape() == after->shape() || (before->is(kWhile) && after->is(kWhile));
    if (fits && modules_.partners.try_emplace(before, after).second) pending_.push_back(before);
  }

  void PairComputations(const Computation& before, const Computation& after) {
    if (!paired_computations_.insert(&before).second) return;
    for (size_t i = 0; i < before.parameters().size() && i < after.parameters().size(); ++i) {
      Pair(before.parameters()[i], after.parameters()[i]);
    }
    const auto before_index = IndexByKey(before, before_names_);
    const auto after_index = IndexByKey(after, after_names_);
    for (const Instruction* instruction : before.PostOrder()) {
      const std::string key = KeyOf(*instruction, before_names_);
      const auto found = after_index.find(key);
      if (found != after_index.end() && found->second && before_index.at(key)) {
        Pair(instruction, found->second);
      }
    }
    Pair(before.root(), after.root());
  }

  // How much speaks for two operands being the same value.
  int Likeness(const Instruction* before, const Instruction* after) const {
    const auto known = modules_.partners.find(before);
    if (known != modules_.partners.end()) return known->second == after ? 4 : 0;
    return before->opcode() == after->opcode() ? 1 : 0;
  }

  void PairOperands(const Instruction& before, const Instruction& after) {
    const auto likeness = [&](int64_t first) {
      return Likeness(before.operand(0), after.operand(first)) +
             Likeness(before.operand(1), after.operand(1 - first));
    };
    const bool is_swapped = IsCommutative(before.opcode()) && likeness(1) > likeness(0);
    for (int64_t i = 0; i < before.operand_count(); ++i) {
      Pair(before.operand(i), after.operand(is_swapped ? 1 - i : i));
    }
  }

  PairedModules& modules_;
  const Names before_names_;
  const Names after_names_;
  std::deque<const Instruction*> pending_;  // Paired, but their operands are not yet.
  absl::flat_hash_set<const Computation*> paired_computations_;
};

}  // namespace

absl::StatusOr<PairedModules> PairInstructions(const Module& before, const Module& after) {
  PairedModules modules;
  HILO_ASSIGN_OR_RETURN(modules.before, Flatten(before));
  HILO_ASSIGN_OR_RETURN(modules.after, Flatten(after));
  Matcher(modules, NamesIn(before), NamesIn(after)).Run();
  return modules;
}

}  // namespace hilo::values
