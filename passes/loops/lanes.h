// Finds the dimensions along which a loop is many independent loops, as after a vmap.
//
// One position along such a dimension is a *lane*. The analysis joins the dimensions of all arrays
// in the loop into classes: two are in one class if an axis (axes.h) or a carry links them. A class
// holds the lanes if nothing in the loop mixes its positions, with two exceptions:
//
// - A *lane sum* adds over the lanes, as the gradient of shared weights does. No lane may depend on
//   it, so it can be finished after all lanes have run.
// - A loop may run while any lane wants to, if it leaves the other lanes as they are. That is how
//   JAX maps a while loop whose lanes take different numbers of trips.
#ifndef HILO_PASSES_LOOPS_LANES_H_
#define HILO_PASSES_LOOPS_LANES_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "ir/computation.h"
#include "passes/loops/axes.h"

namespace hilo {

// Where the lanes are in one computation, as one instruction calls it.
struct ComputationLanes {
  // By the id of an instruction: for each of its arrays, the dimension or kNoDimension. It is empty
  // for what IsRemadeForEachUse.
  std::vector<Int64s> dimensions;
  // By the id of a lane sum, or of the "any" of a condition: the axis of the lanes.
  std::map<int32_t, Axis> reductions;
  std::map<int32_t, std::vector<ComputationLanes>> callees;  // By the id of their caller.
};

// Some of the instructions of a loop's body, by id, and some of its carries.
struct LoopPart {
  std::vector<bool> instructions;
  std::vector<bool> carries;
};

struct ById {
  bool operator()(const Instruction* a, const Instruction* b) const { return a->id() < b->id(); }
};

struct LoopLanes {
  int64_t count = 0;
  Int64s carries;                         // The dimension of each, or kNoDimension.
  std::vector<ComputationLanes> callees;  // The condition and the body.

  // A loop with lane sums has a trip count. They are in its own body, or in those of inner loops.
  Instructions sums;
  std::map<const Instruction*, LoopLanes, ById> inner_loops;
  LoopPart awaits_sums;  // What depends on them. It has no lanes.
  LoopPart after_lanes;  // That, the condition, and all else that those need. It has none either.

  bool has_sums() const { return !sums.empty() || !inner_loops.empty(); }
};

// For each lane sum of `loop`, first its own and then those of each inner loop: the shape of that
// sum's values on all trips, with a first dimension for each loop around it.
Shapes StackedSumShapes(const Instruction& loop, const LoopLanes& lanes);

bool HasLanes(Int64Span dimensions);

// The axis along which `instruction` has the lanes. Without lanes, it has no dimension anywhere.
Axis LaneAxisOf(const Instruction& instruction, const ComputationLanes& lanes);
Axis LaneAxisOf(const Instruction& instruction, int64_t result_dimension);

// Broadcasts, iotas and constants are shared among unrelated users, so they link no dimensions of
// their own. Each user gets a copy with the lanes where it needs them.
bool IsRemadeForEachUse(const Instruction& instruction);

class LaneAnalysis {
 public:
  explicit LaneAnalysis(const Instruction& loop);
  ~LaneAnalysis();

  // The ways to divide the loop along its largest classes, among those that it changes.
  std::vector<LoopLanes> All();
  // The one that has the lanes in `dimension` of `carry`.
  std::optional<LoopLanes> Along(int64_t carry, int64_t dimension);

 private:
  class Classes;
  std::unique_ptr<Classes> classes_;  // Null if the loop holds something that cannot be repeated.
};

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_LANES_H_
