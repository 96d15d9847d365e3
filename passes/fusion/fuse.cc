#include "passes/fusion/fuse.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/builder.h"
#include "ir/str_cat.h"
#include "ir/worklist.h"
#include "passes/expand/expander.h"
#include "passes/fusion/clusters.h"
#include "passes/fusion/groups.h"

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

// The nearest of XLA's kinds of fusion, which only a reader of the text cares about.
std::string XlaKindOf(const Instruction& hero) {
  switch (KindOf(hero)) {
    case FusionKind::kLoop:
    case FusionKind::kUpdateSlice: return "kLoop";
    case FusionKind::kContraction: return "kOutput";
    default: return "kInput";
  }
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
    Attributes attributes = {{attr::kFusionKind, XlaKindOf(*kernel_.hero)}};
    if (!aliases_.empty()) attributes.Set({attr::kOutputToOperandAliasing, aliases_});
    Instruction* fusion = outer_.Make(Opcode::kFusion, body->root()->shape(), operands_,
                                      std::move(attributes), {body});
    fusion->set_name(fusion->module().FreshName(StrCat(kernel_.hero->opcode(), "_fusion")));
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

  Instruction* Copy(Instruction* result) {
    for (Instructions pending = {result}; !pending.empty();) {
      Instruction* next = pending.back();
      if (copies_.contains(next)) {
        pending.pop_back();
        continue;
      }
      if (!IsInside(next)) {
        copies_[next] = AddParameter(next);
        continue;
      }
      const int64_t tied = TiedOperandCount(*next);
      const size_t before = pending.size();
      for (int64_t i = next->operand_count() - 1; i >= tied; --i) {
        if (!copies_.contains(next->operand(i))) pending.push_back(next->operand(i));
      }
      if (pending.size() > before) continue;
      Instructions operands;
      for (int64_t i = 0; i < next->operand_count(); ++i) {
        if (i < tied)
          aliases_.push_back(
              {tied > 1 ? Int64s{i} : Int64s{}, static_cast<int64_t>(operands_.size())});
        operands.push_back(i < tied ? AddParameter(next->operand(i))
                                    : copies_.at(next->operand(i)));
      }
      copies_[next] = inner_.computation().AddClone(*next, operands, next->name());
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

// The kernels that have a result, in the order of their first groups.
std::vector<Kernel> CollectKernels(const Instructions& order, const Grouping& grouping,
                                   const std::vector<int32_t>& kernel_of) {
  std::vector<bool> is_result = grouping.is_needed_outside;
  for (size_t i = 0; i < grouping.groups.size(); ++i) {
    for (const GroupInput& input : grouping.groups[i].inputs) {
      const int32_t producer = grouping.group_of[input.value->id()];
      if (producer >= 0 && kernel_of[producer] != kernel_of[i]) is_result[input.value->id()] = true;
    }
  }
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
    // A sort, top-k, scatter or running sum writes all of its arrays.
    const bool writes_all = group.kind != FusionKind::kLoop && group.kind != FusionKind::kRow &&
                            group.root != instruction;
    if (!instruction->shape().is_tuple() && (is_result[instruction->id()] || writes_all))
      kernel.results.push_back(instruction);
  }
  std::erase_if(kernels, [](const Kernel& kernel) { return kernel.results.empty(); });
  // Array i of such an instruction is result i of its kernel, whichever of them is used first.
  for (Kernel& kernel : kernels) {
    const auto is_array_of_hero = [&](const Instruction* result) {
      return result->is(Opcode::kGetTupleElement) && result->operand(0) == kernel.hero;
    };
    if (std::ranges::all_of(kernel.results, is_array_of_hero))
      std::ranges::sort(kernel.results, {}, &Instruction::tuple_index);
  }
  return kernels;
}

bool FuseComputation(Computation& computation, const FusionOptions& options) {
  Prepare(computation);
  const Instructions order = computation.PostOrder();
  const Grouping grouping = GrowGroups(computation, order);
  const std::vector<int32_t> kernel_of = MergeGroups(computation, order, grouping, options);
  std::vector<Kernel> kernels = CollectKernels(order, grouping, kernel_of);
  for (Kernel& kernel : kernels) kernel.fusion = Outliner(grouping, kernel_of, kernel).Run();
  for (const Kernel& kernel : kernels) {
    for (int64_t i = 0; i < kernel.results.size(); ++i) {
      Instruction* result = kernel.results[i];
      Instruction* value = kernel.results.size() == 1
                               ? kernel.fusion
                               : Builder(*result).GetTupleElement(kernel.fusion, i);
      value->StandInFor(*result);
      result->ReplaceAllUsesWith(value);
    }
  }
  bool changed = !kernels.empty();
  for (auto old = order.rbegin(); old != order.rend(); ++old) {
    if ((IsFusible(**old) || grouping.group_of[(*old)->id()] >= 0) && (*old)->uses().empty() &&
        !(*old)->is_root()) {
      computation.Remove(*old);
      changed = true;
    }
  }
  return changed;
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
