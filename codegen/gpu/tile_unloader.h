// Takes the sums of a BlockMatmul to global memory.
//
// A matrix instruction leaves each thread with short pieces of many rows. The sums therefore pass
// through shared memory, after which neighbouring threads have neighbouring runs of one row. What
// is fused after the matmul then runs in a short loop, with wide loads and stores.
#ifndef HILO_CODEGEN_GPU_TILE_UNLOADER_H_
#define HILO_CODEGEN_GPU_TILE_UNLOADER_H_

#include "codegen/gpu/block_matmul.h"

namespace hilo {

class TileUnloader {
 public:
  inline static constexpr int kMostLanes = 8;

  struct Run {
    Value row;  // Within the tile. Both have the kernel's index type.
    Value column;
    Value sums;
  };
  // It gets a few runs at a time, so that their loads can be in flight together.
  using Visit = absl::FunctionRef<void(absl::Span<const Run>)>;

  // A run has `lanes` columns. If the tile has more than `spare_bytes`, its rows go in parts.
  TileUnloader(KernelBuilder& b, const BlockMatmul& matmul, int lanes, int spare_bytes);

  // The least that it needs is the rows of one warp.
  int bytes() const { return tile_.bytes(); }

  // No thread may still use `memory` when this begins, and none does once it ends.
  void Unload(ValueSpan sums, Value memory, Visit visit) const;

 private:
  void VisitPart(Value memory, Value first_row, Visit visit) const;

  KernelBuilder& b_;
  const FragmentLayout& sum_layout_;
  Type type_;  // Of a run.
  int threads_;
  MatrixOffset size_;
  int rows_of_part_;
  FragmentLayout layout_in_part_;
  SharedTile tile_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_TILE_UNLOADER_H_
