#include "passes/fusion/fuse.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/builder.h"
#include "ir/str_cat.h"
#include "ir/worklist.h"
#include "passes/expand/expander.h"
#include "passes/fusion/clusters.h"
#include "passes/fusion/groups.h"
#include "passes/fusion/plan_kernel.h"

namespace hilo {
namespace {

// A concatenate of more pieces becomes a tree, or its kernel would have too many arguments.
constexpr int64_t kMostPieces = 64;

void SplitWideConcatenate(Instruction& concatenate) {
  Builder b(concatenate);
  while (concatenate.operand_count() > kMostPieces) {
    Instructions joined;
    for (int64_t i = 0; i < concatenate.operand_count(); i += kMostPieces) {
      joined.push_back(b.Concatenate(concatenate.operands().subspan(i, kMostPieces),
                                     concatenate.dimensions()[0]));
    }
    concatenate.SetOperands(joined);
  }
}

// Leaves the instruction with one get-tuple-element for each array, and no other user.
void GiveEachArrayOneUser(Instruction& instruction) {
  Builder b(instruction);
  Instructions elements;
  const Instructions users = instruction.Users();
  for (int64_t i = 0; i < instruction.shape().leaf_count(); ++i)
    elements.push_back(b.GetTupleElement(&instruction, i));
  Instruction* whole = nullptr;
  const auto rebuilt = [&] { return whole ? whole : whole = b.Tuple(elements); };
  if (instruction.is_root()) instruction.parent().set_root(rebuilt());
  for (Instruction* user : users) {
    if (user->is(Opcode::kGetTupleElement)) {
      instruction.parent().Replace(user, elements[user->tuple_index()]);
      continue;
    }
    for (int64_t i = 0; i < user->operand_count(); ++i) {
      if (user->operand(i) == &instruction) user->SetOperand(i, rebuilt());
    }
  }
}

// No value depends on when a primitive runs, so its control edges only pass an order on.
void BypassControlEdges(Instruction& instruction) {
  for (Instruction* successor : instruction.control_successors()) {
    for (Instruction* predecessor : instruction.control_predecessors())
      successor->AddControlPredecessor(predecessor);
  }
  instruction.DropControlEdges();
}

void Prepare(Computation& computation) {
  for (Instruction* instruction : computation.PostOrder()) {
    if (instruction->is_removed() || !IsFusible(*instruction)) continue;
    if (instruction->is(Opcode::kConcatenate)) SplitWideConcatenate(*instruction);
    if (instruction->shape().is_tuple()) GiveEachArrayOneUser(*instruction);
    BypassControlEdges(*instruction);
    if (!instruction->shape().is_tuple()) continue;
    for (Instruction* element : instruction->Users()) BypassControlEdges(*element);
  }
}

// The opcode, or for a custom call the last part of its target, such as "dft".
std::string OperationName(const Instruction& hero) {
  if (!hero.is(Opcode::kCustomCall)) return StrCat(hero.opcode());
  const std::string& target = hero.Get(attr::kCustomCallTarget);
  return target.substr(target.rfind('.') + 1);
}

struct Kernel {
  int32_t number = 0;
  const Instruction* hero = nullptr;  // Or else the root of its first group.
  Instructions results;
  Instruction* fusion = nullptr;
};

// Copies the instructions of one kernel into a computation of its own. The order of the copies
// follows from the structure alone, so kernels that do the same come out the same.
class Outliner {
 public:
  Outliner(const Grouping& grouping, const std::vector<int32_t>& kernel_of, const Kernel& kernel)
      : grouping_(grouping),
        kernel_of_(kernel_of),
        kernel_(kernel),
        outer_(*kernel.hero),
        inner_(outer_.NewComputation("fused")) {}

  Instruction* Run() {
    Instructions roots;
    for (Instruction* result : kernel_.results) roots.push_back(Copy(result));
    Computation* body = inner_.Return(roots.size() == 1 ? roots[0] : inner_.Tuple(roots));
    Attributes attributes = {
        {attr::kFusionKind, std::string(RulesOf(KindOf(*kernel_.hero)).xla_kind)}};
    if (!aliases_.empty()) attributes.Set({attr::kOutputToOperandAliasing, aliases_});
    Instruction* fusion = outer_.Make(Opcode::kFusion, body->root()->shape(), operands_,
                                      std::move(attributes), {body});
    fusion->set_name(fusion->module().FreshName(StrCat(OperationName(*kernel_.hero), "_fusion")));
    SetPlan(*fusion, PlanKernel(*body));
    return fusion;
  }

 private:
  bool IsInside(const Instruction* value) const {
    const int32_t group = grouping_.group_of[value->id()];
    return grouping_.is_fused[value->id()] || (group >= 0 && kernel_of_[group] == kernel_.number);
  }

  Instruction* AddParameter(Instruction* value) {
    operands_.push_back(value);
    return inner_.Parameter(value->shape());
  }

  // An operand that is updated in place gets a parameter of its own, which is tied to the result.
  Instruction* AddTiedParameter(const Instruction& user, int64_t i) {
    const Int64s result = TiedOperandCount(user) > 1 ? Int64s{i} : Int64s{};
    aliases_.push_back({result, std::ssize(operands_)});
    return AddParameter(user.operand(i));
  }

  Instruction* CloneOverCopies(const Instruction& model) {
    Instructions operands;
    for (int64_t i = 0; i < model.operand_count(); ++i) {
      operands.push_back(i < TiedOperandCount(model) ? AddTiedParameter(model, i)
                                                     : copies_.at(model.operand(i)));
    }
    return inner_.computation().AddClone(model, operands, model.name());
  }

  // Copies `result` and what it needs, depth first and from the left.
  Instruction* Copy(Instruction* result) {
    for (Instructions pending = {result}; !pending.empty();) {
      Instruction* next = pending.back();
      if (copies_.contains(next)) {
        pending.pop_back();
      } else if (!IsInside(next)) {
        copies_[next] = AddParameter(next);
      } else {
        const size_t before = pending.size();
        for (int64_t i = next->operand_count() - 1; i >= TiedOperandCount(*next); --i) {
          if (!copies_.contains(next->operand(i))) pending.push_back(next->operand(i));
        }
        if (pending.size() == before) copies_[next] = CloneOverCopies(*next);
      }
    }
    return copies_.at(result);
  }

  const Grouping& grouping_;
  const std::vector<int32_t>& kernel_of_;
  const Kernel& kernel_;
  Builder outer_;
  Builder inner_;
  absl::flat_hash_map<const Instruction*, Instruction*> copies_;
  Instructions operands_;
  Aliases aliases_;
};

// By id, whether a command, the caller or another kernel reads the instruction.
std::vector<bool> FindResults(const Grouping& grouping, const std::vector<int32_t>& kernel_of) {
  std::vector<bool> is_result = grouping.is_needed_outside;
  for (size_t i = 0; i < grouping.groups.size(); ++i) {
    for (const GroupInput& input : grouping.groups[i].inputs) {
      const int32_t producer = grouping.group_of[input.value->id()];
      if (producer >= 0 && kernel_of[producer] != kernel_of[i]) is_result[input.value->id()] = true;
    }
  }
  return is_result;
}

// Makes array i of a tuple-shaped hero result i of its kernel, whichever of them is used first.
void SortArraysOfHero(Kernel& kernel) {
  const auto is_array_of_hero = [&](const Instruction* result) {
    return result->is(Opcode::kGetTupleElement) && result->operand(0) == kernel.hero;
  };
  if (std::ranges::all_of(kernel.results, is_array_of_hero))
    std::ranges::sort(kernel.results, {}, &Instruction::tuple_index);
}

// The kernels that have a result, in the order of their first groups.
std::vector<Kernel> CollectKernels(const Instructions& order, const Grouping& grouping,
                                   const std::vector<int32_t>& kernel_of) {
  const std::vector<bool> is_result = FindResults(grouping, kernel_of);
  std::vector<Kernel> kernels;
  absl::flat_hash_map<int32_t, size_t> places;
  for (Instruction* instruction : order) {
    const int32_t number = grouping.group_of[instruction->id()];
    if (number < 0) continue;
    const Group& group = grouping.groups[number];
    const auto [place, is_new] = places.try_emplace(kernel_of[number], kernels.size());
    Kernel& kernel = is_new ? kernels.emplace_back(Kernel{kernel_of[number], group.root})
                            : kernels[place->second];
    if (group.kind != FusionKind::kLoop && KindOf(*kernel.hero) != group.kind)
      kernel.hero = group.root;
    // A tuple-shaped hero, such as a sort, writes all of its arrays, even those that nothing reads.
    const bool is_array_of_hero = RulesOf(group.kind).has_hero && group.root != instruction;
    if (!instruction->shape().is_tuple() && (is_result[instruction->id()] || is_array_of_hero))
      kernel.results.push_back(instruction);
  }
  std::erase_if(kernels, [](const Kernel& kernel) { return kernel.results.empty(); });
  for (Kernel& kernel : kernels) SortArraysOfHero(kernel);
  return kernels;
}

void ReplaceResults(const Kernel& kernel) {
  for (int64_t i = 0; i < kernel.results.size(); ++i) {
    Instruction* result = kernel.results[i];
    Instruction* value = kernel.results.size() == 1
                             ? kernel.fusion
                             : Builder(*result).GetTupleElement(kernel.fusion, i);
    value->StandInFor(*result);
    result->ReplaceAllUsesWith(value);
  }
}

bool RemoveOriginals(const Instructions& order, const Grouping& grouping) {
  bool removed = false;
  for (Instruction* old : std::views::reverse(order)) {
    const bool is_kernel_work = IsFusible(*old) || grouping.group_of[old->id()] >= 0;
    if (!is_kernel_work || !old->uses().empty() || old->is_root()) continue;
    old->parent().Remove(old);
    removed = true;
  }
  return removed;
}

bool FuseComputation(Computation& computation, const FusionOptions& options) {
  Prepare(computation);
  const Instructions order = computation.PostOrder();
  const Grouping grouping = GrowGroups(computation, order);
  const std::vector<int32_t> kernel_of = MergeGroups(computation, order, grouping, options);
  std::vector<Kernel> kernels = CollectKernels(order, grouping, kernel_of);
  for (Kernel& kernel : kernels) kernel.fusion = Outliner(grouping, kernel_of, kernel).Run();
  for (const Kernel& kernel : kernels) ReplaceResults(kernel);
  return RemoveOriginals(order, grouping) || !kernels.empty();
}

}  // namespace

absl::StatusOr<bool> Fuse(Module& module, const FusionOptions& options) {
  bool changed = false;
  // What is also the inside of a kernel, such as a reducer that is called as well, stays as it is.
  const auto kernel_side = ComputationsUnder(module, [](const Instruction& instruction) {
    return CallsKernelComputations(instruction.opcode());
  });
  UniqueWorklist<Computation*> pending(module.entry());
  absl::flat_hash_map<const Computation*, Computation*> clones;
  while (Computation* computation = pending.Pop()) {
    changed |= FuseComputation(*computation, options);
    for (Instruction* instruction : computation->PostOrder()) {
      // A fusion that the module came with.
      if (instruction->is(Opcode::kFusion) && !HasPlan(*instruction))
        SetPlan(*instruction, PlanKernel(*instruction->called_computation()));
      if (CallsKernelComputations(instruction->opcode())) continue;
      for (int64_t i = 0; i < instruction->called_computations().size(); ++i) {
        Computation* callee = instruction->called_computation(i);
        if (kernel_side.contains(callee)) {
          Computation*& clone = clones[callee];
          if (!clone) clone = module.CloneComputation(*callee);
          instruction->SetCalledComputation(i, callee = clone);
          changed = true;
        }
        pending.Push(callee);
      }
    }
  }
  return changed;
}

}  // namespace hilo
