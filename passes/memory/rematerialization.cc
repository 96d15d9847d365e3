#include "passes/memory/rematerialization.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <ranges>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "ir/status.h"
#include "passes/memory/recomputation_plan.h"
#include "passes/memory/scheduler.h"

namespace hilo {
namespace {

using NodeId = ScheduleGraph::NodeId;

constexpr std::string_view kNoteKey = "hilo.rematerialization";
constexpr int kMostTrials = 10;

// A computation that runs as a sequence of commands.
struct ScheduledComputation {
  Computation* computation = nullptr;
  ScheduleGraph graph;
  int64_t peak_bytes = 0;
};

// With callees before their callers, and so with the entry last.
std::vector<ScheduledComputation> AnalyzeSchedules(const Module& module) {
  const auto sequences = FindSequences(module);
  CalleeSummaries summaries;
  std::vector<ScheduledComputation> all;
  for (Computation* computation : module.PostOrder()) {
    const auto slots = sequences.find(computation);
    if (slots == sequences.end()) continue;
    ScheduleGraph graph = BuildScheduleGraph(*computation, slots->second, summaries);
    // The module's results have their buffers from the start, whatever the plan.
    for (ScheduleGraph::Array& array : graph.arrays) {
      if (computation != module.entry() || !array.is_live_out || array.producer < 0 ||
          array.tied_to >= 0) {
        continue;
      }
      graph.nodes[array.producer].defined_bytes -= std::exchange(array.cost, 0);
    }
    const int64_t peak = std::ranges::max(LiveBytesByNode(graph));
    (summaries[computation] = graph.summary).peak_bytes = peak;
    all.push_back({computation, std::move(graph), peak});
  }
  return all;
}

// Gives a computation the order of a plan, with a copy of a fusion for each repeat.
class Rewriter {
 public:
  explicit Rewriter(const ScheduledComputation& scheduled)
      : computation_(*scheduled.computation),
        graph_(scheduled.graph),
        latest_(graph_.nodes.size()) {}

  void Apply(const RecomputationPlan& plan) && {
    for (const NodeId id : plan.order) Append(id);
    // A value that was evicted before its first use has only moved.
    for (Instruction* instruction : std::views::reverse(order_)) {
      if (instruction->uses().empty() && !instruction->is_root() &&
          (IsRepeatableView(*instruction) || replaced_.contains(instruction))) {
        computation_.Remove(instruction);
      }
    }
    std::erase_if(order_, [](const Instruction* instruction) { return instruction->is_removed(); });
    computation_.SetOrder(order_);
  }

 private:
  void Append(NodeId id) {
    const ScheduleGraph::Node& node = graph_.nodes[id];
    Instruction* instruction = node.instruction;
    if (!IsRepeatableView(*instruction)) {
      Instructions operands;
      for (int64_t i = 0; i < instruction->operand_count(); ++i) {
        operands.push_back(Latest(node.predecessors[i]));
      }
      if (latest_[id] == nullptr) {
        instruction->SetOperands(operands);
      } else {
        replaced_.insert(latest_[id]);
        instruction = computation_.AddClone(
            *instruction, operands,
            computation_.parent().FreshName(StrCat("remat_", instruction->name())));
      }
    }
    order_.push_back(latest_[id] = instruction);
  }

  // A view is made again when its operand has been.
  Instruction* Latest(NodeId id) {
    const ScheduleGraph::Node& node = graph_.nodes[id];
    if (!IsRepeatableView(*node.instruction)) return latest_[id];
    Instruction* operand = Latest(node.predecessors[0]);
    if (latest_[id]->operand(0) != operand) {
      order_.push_back(latest_[id] = computation_.AddClone(*node.instruction, {operand}));
    }
    return latest_[id];
  }

  Computation& computation_;
  const ScheduleGraph& graph_;
  Instructions latest_;  // By node.
  Instructions order_;
  absl::flat_hash_set<const Instruction*> replaced_;
};

// A caller evicts what it can first, and its loops and branches get what is then left of `budget`.
void FitTemporaries(Module& module, int64_t budget) {
  absl::flat_hash_map<const Computation*, int64_t> budgets = {{module.entry(), budget}};
  const std::vector<ScheduledComputation> all = AnalyzeSchedules(module);
  for (const ScheduledComputation& scheduled : std::views::reverse(all)) {
    const auto own = budgets.find(scheduled.computation);
    if (own == budgets.end() || scheduled.peak_bytes <= own->second) continue;
    const RecomputationPlan plan = PlanRecomputation(scheduled.graph, own->second);
    for (size_t i = 0; i < scheduled.graph.nodes.size(); ++i) {
      const Instruction& caller = *scheduled.graph.nodes[i].instruction;
      if (!RunsComputations(caller)) continue;
      for (const Computation* callee : caller.called_computations()) {
        int64_t& least = budgets.try_emplace(callee, plan.inner_budgets[i]).first->second;
        least = std::min(least, plan.inner_budgets[i]);
      }
    }
    Rewriter(scheduled).Apply(plan);
  }
}

// If `done` ends an async body that is one fusion, puts that fusion in the place of the pair.
void UnwrapKernel(Instruction& done) {
  if (!done.is(Opcode::kAsyncDone) || !done.operand(0)->is(Opcode::kAsyncStart)) return;
  Instruction& start = *done.operand(0);
  const Computation& body = *start.called_computation();
  const Instruction& kernel = *body.root();
  if (!kernel.is(Opcode::kFusion) || start.has_control_edges() || done.has_control_edges() ||
      body.instruction_count() != std::ssize(body.parameters()) + 1) {
    return;
  }
  Instructions operands;
  for (const Instruction* parameter : kernel.operands()) {
    operands.push_back(start.operand(parameter->parameter_number()));
  }
  Computation& computation = done.parent();
  done.ReplaceAllUsesWith(computation.AddClone(kernel, operands));
  computation.Remove(&done);
  computation.Remove(&start);
}

// Work that overlaps takes memory, and a kernel in an async body could not be repeated.
absl::Status GiveUpOverlap(Module& module) {
  for (const Computation* computation : module.PostOrder()) {
    for (Instruction* instruction : computation->PostOrder()) UnwrapKernel(*instruction);
  }
  module.RemoveUnreachableComputations();
  return Schedule(module, {.hide_latency = false}).status();
}

struct Fit {
  int64_t budget = 0;
  int64_t bytes = 0;  // Of the whole run.
};

// A plan counts the arrays that are live, but a run also has gaps between them, and scratch. So
// this tries budgets on copies of the module. Each is lower by what the last one missed the limit
// by, and by no less than a step that doubles.
absl::StatusOr<std::optional<Fit>> FindBudget(const Module& module, int64_t limit,
                                              const MemoryMeasure& measure) {
  Fit fit = {.budget = AnalyzeSchedules(module).back().peak_bytes};
  HILO_ASSIGN_OR_RETURN(fit.bytes, measure(module));
  for (int trial = 1; trial <= kMostTrials && fit.bytes > limit && fit.budget > 0; ++trial) {
    const int64_t least_step = fit.budget >> std::max(8 - trial, 2);
    fit.budget -= std::clamp(fit.bytes - limit, least_step,
                             trial == 1 ? fit.budget : std::max(fit.budget / 2, least_step));
    const std::unique_ptr<Module> copy = module.Clone();
    FitTemporaries(*copy, fit.budget);
    HILO_ASSIGN_OR_RETURN(fit.bytes, measure(*copy));
  }
  return fit.bytes <= limit ? std::optional(fit) : std::nullopt;
}

struct Work {
  int64_t kernels = 0;
  double cycles = 0;
};

// The body of a loop counts once.
Work CountWork(const Module& module) {
  Work work;
  const auto sequences = FindSequences(module);
  for (const Computation* computation : module.PostOrder()) {
    if (!sequences.contains(computation)) continue;
    for (const Instruction* instruction : computation->PostOrder()) {
      if (!instruction->is(Opcode::kFusion)) continue;
      ++work.kernels;
      work.cycles += EstimateKernelCycles(*instruction);
    }
  }
  return work;
}

}  // namespace

absl::StatusOr<bool> Rematerialize(Module& module, int64_t memory_limit,
                                   const MemoryMeasure& measure) {
  if (memory_limit <= 0) return InvalidArgument("the memory limit must be positive");
  SetRematerializationNote(module, "");
  HILO_ASSIGN_OR_RETURN(const int64_t usual_bytes, measure(module));
  if (usual_bytes <= memory_limit) return false;

  const std::unique_ptr<Module> trial = module.Clone();
  HILO_RETURN_IF_ERROR(GiveUpOverlap(*trial));
  HILO_ASSIGN_OR_RETURN(const std::optional<Fit> fit, FindBudget(*trial, memory_limit, measure));
  if (!fit) return false;

  const Work before = CountWork(module);
  HILO_RETURN_IF_ERROR(GiveUpOverlap(module));
  FitTemporaries(module, fit->budget);
  const Work after = CountWork(module);
  SetRematerializationNote(
      module, absl::StrFormat(
                  "to fit the memory limit, the module runs %d kernels in place of %d, which is "
                  "about %.0f%% more work, and takes %d bytes in place of %d",
                  after.kernels, before.kernels,
                  100 * std::max(after.cycles / std::max(before.cycles, 1.0) - 1, 0.0), fit->bytes,
                  usual_bytes));
  return true;
}

std::string RematerializationNote(const Module& module) {
  for (const auto& [key, value] : module.header().frontend_attributes) {
    if (key == kNoteKey) return value;
  }
  return "";
}

void SetRematerializationNote(Module& module, std::string note) {
  StringPairs& attributes = module.header().frontend_attributes;
  std::erase_if(attributes, [](const auto& attribute) { return attribute.first == kNoteKey; });
  if (!note.empty()) attributes.emplace_back(kNoteKey, std::move(note));
}

}  // namespace hilo
