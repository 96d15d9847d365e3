// Which part of an array a tile of a loop nest reads.
//
// In y[i, j] = x[i - 1, 2 j] + x[i + 1, 2 j + 1], the tile of y that starts at (i0, j0) and has 8
// by 64 positions reads the box of x that starts at (i0 - 1, 2 j0) and has 10 by 128 elements.
#ifndef HILO_CODEGEN_GPU_FOOTPRINT_H_
#define HILO_CODEGEN_GPU_FOOTPRINT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/index.h"

namespace hilo {

inline constexpr int64_t kSectorBytes = 32;  // The least that a GPU reads from global memory.

// A coordinate that is the sum of strides[i] times the variable of loop i, plus an offset in a
// range.
struct AffineRange {
  Int64s strides;
  int64_t least = 0;
  int64_t most = 0;

  int64_t SizeOverTile(Int64Span tile) const;
};

struct TileFootprint {
  // The array's dimensions, some of them merged. The last one is contiguous: a box's line.
  Int64s dimensions;
  std::vector<AffineRange> coordinates;

  int64_t LinesOverTile(Int64Span tile) const;
};

// All views of an array of `dimensions` in which each of `reads` has the same affine coordinates,
// but for their offsets. `loops` are the variables of the nest; any others count as offsets.
std::vector<TileFootprint> FindFootprints(IndexContext& context, Int64Span dimensions,
                                          absl::Span<const Index> reads,
                                          absl::Span<const Index> loops);

// The bytes that a warp asks for, over those of the sectors that it touches, if its threads take
// neighbouring positions of the nest and each reads one element at `read`. It is a sample of a few
// warps.
double SectorEfficiency(Index read, int element_bytes, absl::Span<const Index> loops,
                        int warp_size);

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_FOOTPRINT_H_
