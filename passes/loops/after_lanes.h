// Builds the loop that uses the lane sums of a split loop, once all chunks have run.
//
//   for trip: x = f(x); total += sum(x)    leaves    for trip: total += sums[trip]
#ifndef HILO_PASSES_LOOPS_AFTER_LANES_H_
#define HILO_PASSES_LOOPS_AFTER_LANES_H_

#include "ir/builder.h"
#include "passes/loops/lanes.h"

namespace hilo {

// Runs LoopLanes::after_lanes of `loop`. `state` has the first values of that part's carries, and
// any array for each other carry. `sums` has the finished sums, as StackedSumShapes describes them.
// Gives a loop whose state begins with the same carries.
Instruction* RunPartAfterLanes(Builder& b, const Instruction& loop, const LoopLanes& lanes,
                               Instructions state, InstructionSpan sums);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_AFTER_LANES_H_
