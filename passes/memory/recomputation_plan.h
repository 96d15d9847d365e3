// Decides which kernels of one scheduled computation run again, and when, to keep its live arrays
// within a budget.
//
// It walks the schedule as a register allocator does. Whenever the next step would pass the budget,
// it evicts an array, and plans its kernel again just before the array's next use:
//
//   a = f(x)   b = g(a)   c = h(b)   d = k(c)              e = m(a, d)     a is live throughout
//   a = f(x)   b = g(a)   c = h(b)   d = k(c)   a = f(x)   e = m(a, d)     a is dead after b
//
// The planned kernel is a new use of its operands. Those that are live stay so, and the others are
// planned in turn. The array that goes first frees the most bytes, over the most steps that are
// beyond the budget, for each cycle that it costs.
#ifndef HILO_PASSES_MEMORY_RECOMPUTATION_PLAN_H_
#define HILO_PASSES_MEMORY_RECOMPUTATION_PLAN_H_

#include <cstdint>
#include <vector>

#include "passes/memory/schedule_graph.h"

namespace hilo {

struct RecomputationPlan {
  // Every node in its order, with repeats. A node reads the latest run of each of its operands.
  std::vector<ScheduleGraph::NodeId> order;
  // For each node, what the budget leaves to the computations that it runs.
  Int64s inner_budgets;
};

// Comes as close to the budget as it can. It takes time O(n log n) for n nodes.
RecomputationPlan PlanRecomputation(const ScheduleGraph& graph, int64_t budget);

// The bytes that are live during each node, if none is repeated.
Int64s LiveBytesByNode(const ScheduleGraph& graph);

// A get-tuple-element or reshape, which can be repeated for a new run of its operand.
bool IsRepeatableView(const Instruction& instruction);

// A rough time for a fusion, in cycles of one core. Only the ratios of these matter.
double EstimateKernelCycles(const Instruction& fusion);

}  // namespace hilo

#endif  // HILO_PASSES_MEMORY_RECOMPUTATION_PLAN_H_
