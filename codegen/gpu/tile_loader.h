// Brings tiles of a matmul's operands from global to shared memory, ahead of their use.
#ifndef HILO_CODEGEN_GPU_TILE_LOADER_H_
#define HILO_CODEGEN_GPU_TILE_LOADER_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "codegen/gpu/fusion_kernel.h"
#include "codegen/gpu/shared_tile.h"
#include "codegen/kernel/blocked_sum.h"

namespace hilo {

// An operand seen as matrices, each with a line for each row or column of the product.
struct MatrixOperand {
  const Instruction* instruction = nullptr;
  int64_t batch = 1;
  int64_t lines = 0;
  int64_t steps = 0;
  // Where its conditions fail, as in the padding of a convolution, the element is 0.
  std::function<Position(Index batch, Index line, Index step)> position;
};

// How threads read an operand, so that neighbouring ones read neighbouring memory.
struct OperandAccess {
  ElementType type = ElementType::kF32;  // In shared memory.
  bool is_along_steps = true;
  int lanes = 1;
  // The elements lie in a parameter as they will in shared memory. Otherwise they are computed, by
  // whatever is fused before the matmul.
  bool is_copy = false;
  bool is_async = false;  // A copy that passes no register.
};
OperandAccess PlanAccess(FusionKernel& kernel, const MatrixOperand& operand, ElementType type);

struct TileOrigin {
  Index batch = nullptr;
  Value line;
  Value step;
};

class TileLoader {
 public:
  struct Tiling {
    int lines = 0;
    int steps = 0;
    int threads = 0;
    // The ends of the last tiles, which may lie beyond the operand. Steps there are loaded as
    // zeros, and lines as copies of the last.
    int64_t line_reach = 0;
    int64_t step_reach = 0;
  };

  // The tile's rows are lines, and its columns steps. It will be read in the layout `use`.
  TileLoader(FusionKernel& kernel, MatrixOperand operand, const OperandAccess& access,
             const Tiling& tiling, const FragmentLayout& use);

  const SharedTile& tile() const { return tile_; }
  bool is_async() const { return access_.is_async; }

  // An asynchronous operand takes one call. Where `wanted` is false it reads nothing.
  void StartCopy(const TileOrigin& origin, Value memory, Value wanted) const;

  // Any other takes two, between which the loads are in flight.
  struct Run {
    Value copied;  // One of these two is set.
    ElementAt computed = {};
    Value exists;  // Null for true.
  };
  std::vector<Run> Fetch(const TileOrigin& origin) const;
  void Put(absl::Span<const Run> runs, Value memory) const;

  // Either kind, from start to finish. The caller waits for the copies and for the other threads.
  void Load(const TileOrigin& origin, Value memory) const;

 private:
  struct Source {
    Index at;
    Value exists;
  };
  struct Address {
    Value pointer;
    Value exists;
  };

  int runs() const { return layout_.size() / access_.lanes; }
  MatrixOffset OffsetOfRun(int run) const { return layout_.OffsetOf(run * access_.lanes); }
  Source SourceOf(const TileOrigin& origin, int run) const;
  Address AddressOf(const Source& source) const;
  Value ContentsOf(const Run& run) const;
  void ByThreadsWithRuns(absl::FunctionRef<void()> body) const;

  FusionKernel& kernel_;
  KernelBuilder& b_;
  MatrixOperand operand_;
  OperandAccess access_;
  Tiling tiling_;
  FragmentLayout layout_;
  SharedTile tile_;
};

// A loop over tiles in which later ones are on their way while one is used. With three stages:
//
//   iteration      before  0      1      2      3
//   start to load  0 1     2      3
//   use                    0      1      2      3
//
// Each stage is a copy of the tile in shared memory, and each iteration has one barrier. An operand
// that passes through registers is only one tile ahead, and so has at most two stages.
class TilePipeline {
 public:
  using OriginOf = absl::FunctionRef<TileOrigin(size_t loader, Value iteration)>;
  // `tiles` has the memory of each loader's tile.
  using Body = absl::FunctionRef<Values(Value iteration, ValueSpan tiles, ValueSpan carried)>;

  TilePipeline(std::vector<const TileLoader*> loaders, int64_t iterations, int stages);

  int bytes() const { return offsets_.back(); }

  // The carried values are summed as SumInBlocks does, with `block` iterations to a chain. No
  // thread may still use `memory` when this begins, and none does once it ends.
  Values Run(Value memory, OriginOf origin_of, ValueSpan initial, const PartialSums& partial,
             int64_t block, Body body) const;

 private:
  int StagesOf(const TileLoader& loader) const;
  Value MemoryOf(Value memory, size_t loader, Value iteration) const;
  void StartCopies(Value memory, OriginOf origin_of, Value iteration) const;
  Values TilesOf(Value memory, Value iteration) const;
  Values IterateAhead(Value memory, OriginOf origin_of, Value iteration, ValueSpan carried,
                      Body body) const;
  Values IterateInPlace(Value memory, OriginOf origin_of, Value iteration, ValueSpan carried,
                        Body body) const;

  std::vector<const TileLoader*> loaders_;
  int64_t iterations_;
  int stages_;
  bool has_copies_ = false;
  std::vector<int> offsets_ = {0};
};

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_TILE_LOADER_H_
