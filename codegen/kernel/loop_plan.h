// Chooses the loops over a range of positions, and which of them runs across the lanes.
//
// A plan starts as one flat loop. It is split wherever an index would otherwise need a division,
// so dimensions that everything reads contiguously stay merged, whatever the shapes say.
#ifndef HILO_CODEGEN_KERNEL_LOOP_PLAN_H_
#define HILO_CODEGEN_KERNEL_LOOP_PLAN_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

struct ElementAt {
  const Instruction* instruction;
  Index index;
};

// What the body of the loops does at one position.
struct Demand {
  std::vector<ElementAt> elements;  // That it gets.
  Indices stores;
};

using DemandAt = absl::FunctionRef<Demand(Index position)>;

// That of ElementalEmitter::StoreResults.
Demand DemandOfResults(absl::Span<const Instruction* const> results, int64_t count, Index at);
Demand DemandOfStep(IndexContext& context, const Instruction& instruction, Index at, Index step);

// An element that must be computed to meet a demand.
struct Work {
  const Instruction* instruction;
  Index index;
  int64_t steps;  // Of the reductions that it is inside, multiplied.
};

struct Survey {
  std::vector<Work> work;  // Each once. It stops at known elements, heroes and row reduces.
  Indices step_variables;  // Of those reductions: the innermost part of each one's steps.
};

Survey SurveyDemand(ElementalEmitter& emitter, const Demand& demand);

// The extents of loops, outermost first, whose product is `size`.
Int64s SplitLoops(ElementalEmitter& emitter, int64_t size, DemandAt demand);

struct LoopOptions {
  bool use_lanes = true;
  bool accumulates = false;    // Each trip waits for the last, so wider vectors hide latency.
  bool unrolls_lanes = false;  // If they take few trips.
  bool may_tile = false;       // The caller can load transposed tiles.
  // The lanes of a store must hit consecutive places, as where a scatter's updates may collide.
  bool contiguous_stores = false;
  bool keeps_order = false;  // Of the positions, so only the innermost loop may have the lanes.
};

struct LoopPlan {
  Int64s extents;
  int lane_loop = -1;  // None, if lanes do not pay or serve a reduction inside better.
  int lanes = 1;
  // A loop along which some loads are contiguous while they stride along the lanes, or none.
  int tile_loop = -1;
  bool is_unrolled = false;  // Whatever that costs. Light and short loops are unrolled anyway.
  double cost = 0;           // Roughly the cycles of all trips.
};

LoopPlan PlanLoops(ElementalEmitter& emitter, int64_t size, DemandAt demand,
                   const LoopOptions& options = {});

// Whether lanes serve the steps of the reduction `element` better than they serve `variable`.
bool PrefersLanesAlongSteps(ElementalEmitter& emitter, const ElementAt& element, Index variable);

// The body gets a position, the lanes that are in use (null for all), and the carried values.
using LoopBody = absl::FunctionRef<Values(Index position, Value mask, ValueSpan carried)>;

// Emits all loops of `plan` in their order.
Values EmitLoops(ElementalEmitter& emitter, const LoopPlan& plan, ValueSpan initial, LoopBody body);

// Emits those from `loop` inwards. `outer` is the position among the trips of the loops outside.
Values EmitLoopsFrom(ElementalEmitter& emitter, const LoopPlan& plan, size_t loop, Index outer,
                     Value mask, ValueSpan initial, LoopBody body);

// The mask of the first `count` of `lanes`.
Value LanesBelow(Value count, int lanes);

// Emits the part from `begin` to `end` of a loop of `extent` trips, `lanes` at a time. `begin` is a
// multiple of the lanes. The body's position is the loop's variable.
Values EmitLaneLoop(ElementalEmitter& emitter, Operand begin, Operand end, int64_t extent,
                    int lanes, ValueSpan initial, LoopBody body);

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_LOOP_PLAN_H_
