// Divides a loop whose lanes are independent (lanes.h) into chunks of lanes, once, outside the
// loop:
//
//   for trip:                          for chunk:
//     x[0:256] = f(x[0:256])    =>       y = x[32 * chunk : 32 * (chunk + 1)]
//                                        for trip: y = f(y)
//                                        result[32 * chunk : 32 * (chunk + 1)] = y
//
// The new loop's trips are independent (carries.h), so the CPU runs them on all of its threads,
// which meet only at the end. A chunk's arrays also fit the caches, and small ones get their lanes
// last, where vectors can use them. If the lanes do not divide evenly, the last chunk overlaps the
// one before.
//
// A sum over the lanes is taken in one part for each chunk. The parts of each trip are added
// afterwards, and a second loop then does with the sums whatever the first did. So only the
// grouping of the terms within a dot or reduce changes, and the loop's own additions keep their
// order.
#ifndef HILO_PASSES_LOOPS_SPLIT_LANES_H_
#define HILO_PASSES_LOOPS_SPLIT_LANES_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

struct SplitLanesOptions {
  // If not 0, every loop that has more lanes is split into chunks of this many, whether or not that
  // pays. A loop with lane sums is left alone unless they divide its lanes.
  int64_t lanes = 0;
  std::string place = "unchanged";  // Of the lanes in those chunks, or else "first" or "last".
};

// Takes a module of primitives without layouts. If it splits a loop, it simplifies the module
// again.
absl::StatusOr<bool> SplitLanes(Module& module, const SplitLanesOptions& options = {});

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_SPLIT_LANES_H_
