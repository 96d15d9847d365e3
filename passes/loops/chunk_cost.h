// Chooses how many lanes a chunk has, and where they lie. The choice follows from shapes alone,
// never from the machine's threads, so that the results have the same bits everywhere.
#ifndef HILO_PASSES_LOOPS_CHUNK_COST_H_
#define HILO_PASSES_LOOPS_CHUNK_COST_H_

#include <optional>

#include "passes/loops/chunk_layout.h"
#include "passes/loops/lane_region.h"

namespace hilo {

struct ChunkChoice {
  ChunkLayout layout;
  // The estimated speed-up over the region as it is: a geometric mean over machines of 1 to 64
  // cores.
  double gain = 0;
};

// Nothing if the region is better left whole.
std::optional<ChunkChoice> ChooseChunks(const LaneRegion& region);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_CHUNK_COST_H_
