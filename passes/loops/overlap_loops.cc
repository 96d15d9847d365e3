#include "passes/loops/overlap_loops.h"

#include <algorithm>
#include <bitset>
#include <optional>
#include <vector>

#include "ir/builder.h"
#include "ir/builtin_calls.h"
#include "ir/index_map.h"
#include "ir/worklist.h"
#include "passes/loops/carries.h"
#include "passes/loops/lanes.h"
#include "passes/pattern.h"
#include "passes/rewritable.h"
#include "passes/simplify/side_effects.h"
#include "passes/simplify/trip_count.h"

namespace hilo {
namespace {

// In cycles of a core with 16 lanes in a vector. They are estimates, and were not measured.
constexpr double kLeastCycles = 200'000;
constexpr double kMostCyclesPerKernel = 25'000;  // A larger one is split over threads by itself.
constexpr double kCyclesPerExpensiveOperation = 12;
constexpr int64_t kVectorLanes = 16;
constexpr int64_t kTripsIfUnknown = 16;

constexpr int kDeepestNesting = 4;
constexpr size_t kMostLoops = 64;  // In one computation.

double CyclesOfKernel(const Instruction& instruction) {
  const bool is_free = instruction.is(Opcode::kParameter) || instruction.is(Opcode::kTuple) ||
                       instruction.is(Opcode::kGetTupleElement) ||
                       IsRemadeForEachUse(instruction) || instruction.is(Opcode::kReshape);
  if (is_free) return 0;
  const Instruction* values = &instruction;
  if (instruction.is(Opcode::kDynamicUpdateSlice)) values = instruction.operand(1);
  if (instruction.is(Opcode::kScatter)) values = instruction.operands().back();
  const auto vectors =
      static_cast<double>(CeilDiv(FirstArray(*values).element_count(), kVectorLanes));
  return vectors * (IsExpensive(instruction.opcode())
                        ? kCyclesPerExpensiveOperation
                        : static_cast<double>(StepCount(instruction)));
}

// Nothing if `instruction` holds something that is better not confined to one thread.
std::optional<double> CyclesOnOneThread(const Instruction& instruction, int depth) {
  if (instruction.is(Opcode::kCustomCall) && BuiltinCallOf(instruction) == BuiltinCall::kNone) {
    return std::nullopt;
  }
  if (!IsControlFlow(instruction.opcode())) {
    const double cycles = CyclesOfKernel(instruction);
    return cycles <= kMostCyclesPerKernel ? std::optional(cycles) : std::nullopt;
  }
  if (depth >= kDeepestNesting) return std::nullopt;
  double cycles = 0;
  for (const Computation* callee : instruction.called_computations()) {
    for (const Instruction* inner : callee->PostOrder()) {
      const std::optional<double> own = CyclesOnOneThread(*inner, depth + 1);
      if (!own) return std::nullopt;
      cycles += *own;
    }
  }
  if (!instruction.is(Opcode::kWhile)) return cycles;
  return cycles * static_cast<double>(KnownTripCount(instruction).value_or(kTripsIfUnknown));
}

bool HasIndependentTrips(const Instruction& loop) {
  const std::vector<Carry> carries = ClassifyCarries(loop);
  return !carries.empty() && std::ranges::count(carries, Carry::Kind::kOther, &Carry::kind) == 0;
}

// Those of `loops` for which there is another that neither needs it nor is needed by it.
Instructions FindUnordered(const Computation& computation, const Instructions& loops) {
  std::vector<std::bitset<kMostLoops>> needs(computation.id_bound());  // Itself too.
  for (size_t i = 0; i < loops.size(); ++i) needs[loops[i]->id()][i] = true;
  for (const Instruction* instruction : computation.PostOrder()) {
    for (const auto sources : {instruction->operands(), instruction->control_predecessors()}) {
      for (const Instruction* source : sources) needs[instruction->id()] |= needs[source->id()];
    }
  }
  Instructions unordered;
  for (size_t i = 0; i < loops.size(); ++i) {
    for (size_t j = 0; j < loops.size(); ++j) {
      if (needs[loops[i]->id()][j] || needs[loops[j]->id()][i]) continue;
      unordered.push_back(loops[i]);
      break;
    }
  }
  return unordered;
}

// The constants stay with the loop, since its trip count follows from them.
void MoveIntoAsyncPair(Instruction& loop) {
  Builder outside(loop);
  Builder inside = outside.NewComputation("loop");
  Instructions arguments;
  Instructions first_values;
  for (Instruction* first : loop.operand(0)->operands()) {
    Computation& target = inside.computation();
    if (first->is(Opcode::kConstant) && SplatValue(*first)) {
      first_values.push_back(target.AddClone(*first, {}));
    } else if (first->is(Opcode::kBroadcast) && first->operand(0)->is(Opcode::kConstant) &&
               SplatValue(*first)) {
      first_values.push_back(target.AddClone(*first, {target.AddClone(*first->operand(0), {})}));
    } else {
      arguments.push_back(first);
      first_values.push_back(inside.Parameter(first->shape()));
    }
  }
  Computation* callee =
      inside.Return(inside.computation().AddClone(loop, {inside.Tuple(first_values)}));
  Builder wrapper = outside.NewComputation("async_body");
  Instructions parameters;
  for (const Instruction* argument : arguments) {
    parameters.push_back(wrapper.Parameter(argument->shape()));
  }
  Instruction* start =
      outside.AsyncStart(wrapper.Return(wrapper.Call(callee, parameters)), arguments);
  loop.parent().Replace(&loop, outside.AsyncDone(start));
}

}  // namespace

absl::StatusOr<bool> OverlapLoops(Module& module) {
  bool changed = false;
  SideEffects effects;
  UniqueWorklist<Computation*> pending(module.entry());
  while (Computation* computation = pending.Pop()) {
    Instructions loops = computation->PostOrder();
    // A loop with independent trips has the threads already.
    std::erase_if(loops, [](const Instruction* instruction) {
      return !instruction->is(Opcode::kWhile) || HasIndependentTrips(*instruction);
    });
    Instructions light;
    for (Instruction* loop : loops) {
      if (loops.size() > 1 && light.size() < kMostLoops && loop->operand(0)->is(Opcode::kTuple) &&
          !IsPinned(*loop) && effects.IsPure(*loop) &&
          CyclesOnOneThread(*loop, 0).value_or(0) >= kLeastCycles) {
        light.push_back(loop);
      }
    }
    const Instructions unordered =
        light.size() > 1 ? FindUnordered(*computation, light) : Instructions();
    for (Instruction* loop : loops) {
      if (std::ranges::count(unordered, loop) == 0) pending.Push(loop->while_body());
    }
    for (Instruction* loop : unordered) MoveIntoAsyncPair(*loop);
    changed |= !unordered.empty();
  }
  return changed;
}

}  // namespace hilo
