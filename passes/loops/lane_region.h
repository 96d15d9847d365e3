// Gathers the loops that work on the same lanes, such as a scan and its gradient, so that one
// thread takes a chunk through all of them while its arrays are in that thread's cache.
#ifndef HILO_PASSES_LOOPS_LANE_REGION_H_
#define HILO_PASSES_LOOPS_LANE_REGION_H_

#include <cstdint>
#include <map>

#include "passes/loops/lanes.h"

namespace hilo {

// Instructions of one computation. No path leaves the region and comes back to it.
struct LaneRegion {
  int64_t lane_count = 0;
  Instructions members;            // In order. The tuple that a loop starts from is none of them.
  std::vector<Int64s> dimensions;  // As in ComputationLanes, and empty for all but the members.
  std::map<int32_t, LoopLanes> loops;  // By the id of a member.

  bool Contains(const Instruction& instruction) const {
    return instruction.id() < dimensions.size() && !dimensions[instruction.id()].empty();
  }
  // Whether `user` is a member, or the tuple that one starts from.
  bool ContainsUser(const Instruction& user) const;
  // Whether an instruction outside reads array `leaf` of `member`.
  bool IsResult(const Instruction& member, int64_t leaf) const;
};

// Whether `loop` starts from a tuple that is spelled out, and is its own.
bool CanStartRegion(const Instruction& loop);

// Starts from `loop`. Adds the later loops that take over its lanes, what lies between, and the
// light instructions after them, which can then read a chunk's results while those are in the
// cache.
LaneRegion GrowRegion(Instruction& loop, LoopLanes lanes);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_LANE_REGION_H_
