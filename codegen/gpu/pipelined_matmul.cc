// A dot or convolution on the matrix units, with whatever is fused before and after it.
//
//   global memory --TileLoader--> shared memory --BlockMatmul--> sums --TileUnloader--> global
//   memory
//
// A block computes one tile of the result. It walks along the steps one slab at a time, while the
// next slabs are on their way. The operands are read through their index maps, so a convolution or
// its gradient needs no copy of its patches.
//
// The tiling follows from the shapes and the target alone, since it decides how a sum is grouped.
#include <algorithm>
#include <utility>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/block_matmul.h"
#include "codegen/gpu/emitters.h"
#include "codegen/gpu/split_sums.h"
#include "codegen/gpu/tile_loader.h"
#include "codegen/gpu/tile_unloader.h"
#include "ir/contraction.h"

namespace hilo {
namespace {

// With less along any dimension, most of each instruction would multiply padding.
constexpr int64_t kShortestDimension = 8;
constexpr int kShortestSide = 16;
constexpr int kLongestSide = 128;
// 64 registers in each of 256 threads. A long sum takes as many again for its outer level, which
// leaves about 100 of the 255 for operands and addresses.
constexpr int kMostTileBytes = 64 << 10;
// With fewer, a thread loads more from shared memory than the matrix unit takes to multiply.
constexpr int kSumsOfThread = 32;
// A split writes its tile to memory, and the second launch reads it.
constexpr int64_t kFewestStepsOfSplit = 64;
// With this many steps for each split, it is better to split than to take smaller tiles.
constexpr int64_t kStepsThatPayForSplit = 1024;
// A slab's line is a whole cache line if it is copied. If it passes through registers it is half.
constexpr int kCopiedLineBytes = 128;
constexpr int kFetchedLineBytes = 64;
constexpr int kLongestSlab = 64;      // With 128 steps of f8, ptxas 13.0 spills.
constexpr int kMostRunsOfThread = 8;  // Of one operand, for one slab.
// Three stages of the largest slabs are 96 KiB, which every GPU with asynchronous copies has.
constexpr int kStages = 3;
// Blocks that run together cover this many rows of tiles, so that they share operands in the cache.
constexpr int64_t kRowsOfTileGroup = 8;

struct Side {
  int64_t extent = 0;
  int tile = 0;
  int warps = 1;

  int64_t tiles() const { return CeilDiv(extent, tile); }
  int64_t reach() const { return tiles() * tile; }
};

struct Tiling {
  int64_t batch = 0;
  Side rows;
  Side columns;
  int threads = 0;
  int64_t splits = 1;
  int64_t steps_of_split = 0;

  int64_t tiles() const { return batch * rows.tiles() * columns.tiles(); }
  Side& longer_side() { return rows.tile >= columns.tile ? rows : columns; }
};

// The longest side that pads `extent` by at most a third.
Side LongestSide(int64_t extent) {
  Side side = {extent, kLongestSide};
  while (side.tile > kShortestSide && 3 * side.reach() > 4 * extent) side.tile /= 2;
  return side;
}

// Large tiles reuse each loaded element more often, for as long as there is a block for each
// multiprocessor.
void ChooseTile(Tiling& tiling, const Target& target, const MatrixInstruction& instruction,
                int64_t steps) {
  // On gfx11 two threads hold each input, which leaves no room for the largest long sums.
  const bool repeats_inputs = std::ranges::count(instruction.a.thread_bits, MatrixOffset()) > 0;
  const int most_sums = kMostTileBytes / ByteWidth(instruction.sum) /
                        (repeats_inputs && steps > kLongestChain ? 2 : 1);
  const int64_t spare_splits = std::max<int64_t>(steps / kStepsThatPayForSplit, 1);
  const auto is_too_large = [&] {
    return tiling.rows.tile * tiling.columns.tile > most_sums ||
           tiling.tiles() * spare_splits < target.multiprocessors;
  };
  while (tiling.longer_side().tile > kShortestSide && is_too_large())
    tiling.longer_side().tile /= 2;
}

// Each warp gets a rectangle that is as square as can be. A long thin tile needs threads to load
// it.
void ChooseWarps(Tiling& tiling, const Target& target) {
  const int area = tiling.rows.tile * tiling.columns.tile;
  const int wanted = std::max(area / kSumsOfThread, 2 * tiling.longer_side().tile);
  const int most =
      std::min(kThreadsPerBlock, area / (kShortestSide * kShortestSide) * target.warp_size);
  tiling.threads = std::clamp(wanted, target.warp_size, most);
  for (int warps = 1; warps < tiling.threads / target.warp_size; warps *= 2) {
    const bool is_tall =
        tiling.rows.tile / tiling.rows.warps >= tiling.columns.tile / tiling.columns.warps;
    (is_tall ? tiling.rows : tiling.columns).warps *= 2;
  }
}

void ChooseSplits(Tiling& tiling, const Target& target, const MatrixInstruction& instruction,
                  int64_t steps) {
  int64_t splits = 1;
  if (tiling.tiles() < target.multiprocessors) {
    splits = std::clamp<int64_t>(steps / kFewestStepsOfSplit, 1,
                                 CeilDiv(2 * int64_t{target.multiprocessors}, tiling.tiles()));
  }
  // A third level of sums would not fit in the registers.
  if (IsFloat(instruction.sum))
    splits = std::max(splits, CeilDiv(steps, kLongestChain * kLongestChain));
  tiling.steps_of_split =
      RoundUp(CeilDiv(steps, splits), kCopiedLineBytes / ByteWidth(instruction.input));
  tiling.splits = CeilDiv(steps, tiling.steps_of_split);
  if (tiling.splits == 1) tiling.steps_of_split = steps;
}

Tiling ChooseTiling(const Contraction& contraction, const MatrixInstruction& instruction,
                    const Target& target) {
  Tiling tiling = {contraction.batch(), LongestSide(contraction.m()), LongestSide(contraction.n())};
  ChooseTile(tiling, target, instruction, contraction.k());
  ChooseWarps(tiling, target);
  ChooseSplits(tiling, target, instruction, contraction.k());
  return tiling;
}

// One operand, and how it is read.
struct Input {
  MatrixOperand operand;
  OperandAccess access;
};

Input PlanInput(FusionKernel& kernel, const Contraction& contraction, bool is_left,
                ElementType type) {
  IndexContext& context = kernel.context();
  MatrixOperand operand = {
      .instruction = kernel.job().hero().operand(is_left ? contraction.row_operand()
                                                         : contraction.column_operand()),
      .batch = contraction.batch(),
      .lines = is_left ? contraction.m() : contraction.n(),
      .steps = contraction.k(),
      .position = [&context, &contraction, is_left](Index batch, Index line, Index step) {
        return is_left ? contraction.RowPosition(context, batch, line, step)
                       : contraction.ColumnPosition(context, batch, step, line);
      }};
  const OperandAccess access = PlanAccess(kernel, operand, type);
  return {std::move(operand), access};
}

int ChooseSlab(const Tiling& tiling, const Target& target, const MatrixInstruction& instruction,
               const OperandAccess& left, const OperandAccess& right) {
  const int bytes = ByteWidth(instruction.input);
  const int shortest =
      std::max({BlockMatmul::PreferredSteps(instruction, target), left.lanes, right.lanes});
  const auto is_too_long = [&](int slab) {
    const int most_runs = kMostRunsOfThread * tiling.threads;
    return slab / 2 >= tiling.steps_of_split || tiling.rows.tile * slab / left.lanes > most_runs ||
           tiling.columns.tile * slab / right.lanes > most_runs;
  };
  int slab = (left.is_async && right.is_async ? kCopiedLineBytes : kFetchedLineBytes) / bytes;
  slab = std::min(slab, kLongestSlab);
  while (slab > shortest && is_too_long(slab)) slab /= 2;
  return slab;
}

class MatmulEmitter {
 public:
  MatmulEmitter(FusionKernel& kernel, const Contraction& contraction,
                const MatrixInstruction& instruction, const Tiling& tiling, const SplitSums& output)
      : kernel_(kernel),
        b_(kernel.builder()),
        contraction_(contraction),
        tiling_(tiling),
        output_(output),
        left_(PlanInput(kernel, contraction, /*is_left=*/true, instruction.input)),
        right_(PlanInput(kernel, contraction, /*is_left=*/false, instruction.input)),
        slab_(ChooseSlab(tiling, kernel.target(), instruction, left_.access, right_.access)),
        slabs_(CeilDiv(tiling.steps_of_split, slab_)),
        matmul_(instruction, kernel.target(),
                {tiling.rows.tile, tiling.rows.warps, left_.access.is_along_steps},
                {tiling.columns.tile, tiling.columns.warps, right_.access.is_along_steps}, slab_),
        left_loader_(MakeLoader(left_, tiling.rows, matmul_.left_layout())),
        right_loader_(MakeLoader(right_, tiling.columns, matmul_.right_layout())),
        pipeline_({&left_loader_, &right_loader_}, slabs_, kStages),
        result_lanes_(ChooseResultLanes()),
        unloader_(b_, matmul_, result_lanes_, pipeline_.bytes()),
        memory_(kernel.AllocateAllShared(std::max(pipeline_.bytes(), unloader_.bytes()))) {}

  void Emit(Value block) {
    const Place place = PlaceOf(block);
    const Values sums = Accumulate(place);
    unloader_.Unload(sums, memory_,
                     [&](absl::Span<const TileUnloader::Run> runs) { Write(place, runs); });
  }

 private:
  struct Place {
    Index batch;
    Value row;
    Value column;
    Value split;
  };

  TileLoader MakeLoader(const Input& input, const Side& side, const FragmentLayout& use) const {
    return {kernel_,
            input.operand,
            input.access,
            {side.tile, slab_, tiling_.threads, side.reach(), tiling_.splits * slabs_ * slab_},
            use};
  }

  int ChooseResultLanes() const {
    IndexContext& context = kernel_.context();
    const Index batch = context.Variable(tiling_.batch);
    const Index row = context.Variable(tiling_.rows.extent);
    const auto demand = [&](Index column) {
      return output_.DemandAt(kernel_, contraction_.ResultIndex(context, batch, row, column));
    };
    const int most = tiling_.splits == 1
                         ? TileUnloader::kMostLanes
                         : b_.target().vector_bytes / ByteWidth(matmul_.instruction().sum);
    return ChooseLanes(kernel_.emitter(), tiling_.columns.extent, demand, most);
  }

  // Blocks go down a group of rows of tiles before they go across. With groups of two:
  //
  //   0 2 4
  //   1 3 5
  //   6 7 8
  Place PlaceOf(Value block) const {
    const int64_t rows = tiling_.rows.tiles();
    const int64_t columns = tiling_.columns.tiles();
    const Value matrix = Quotient(block, rows * columns);
    const Value tile = Remainder(block, rows * columns);
    const int64_t group = std::min(kRowsOfTileGroup, rows);
    const Value first_row = Quotient(tile, group * columns) * group;
    const Value in_group = Remainder(tile, group * columns);
    Value row = Remainder(in_group, group);
    Value column = Quotient(in_group, group);
    if (const int64_t last_group = rows % group; last_group != 0) {
      const Value is_last = first_row >= rows - last_group;
      row = Select(is_last, Remainder(in_group, last_group), row);
      column = Select(is_last, Quotient(in_group, last_group), column);
    }
    return {kernel_.emitter().Bind(Remainder(matrix, tiling_.batch), tiling_.batch),
            (first_row + row) * tiling_.rows.tile, column * tiling_.columns.tile,
            Remainder(Quotient(matrix, tiling_.batch), tiling_.splits)};
  }

  Values Accumulate(const Place& place) const {
    const auto origin_of = [&](size_t operand, Value slab) {
      return TileOrigin{place.batch, operand == 0 ? place.row : place.column,
                        (place.split * slabs_ + slab) * slab_};
    };
    const auto multiply_slab = [&](Value, ValueSpan tiles, ValueSpan carried) {
      return matmul_.MultiplyTiles(left_loader_.tile(), tiles[0], right_loader_.tile(), tiles[1],
                                   slab_, carried);
    };
    return pipeline_.Run(memory_, origin_of, matmul_.Zeros(b_),
                         IsFloat(matmul_.instruction().sum) ? PlainPartialSums() : PartialSums(),
                         kLongestChain / slab_, multiply_slab);
  }

  void Write(const Place& place, absl::Span<const TileUnloader::Run> runs) const {
    const Side& rows = tiling_.rows;
    const Side& columns = tiling_.columns;
    const int lanes = result_lanes_;
    MaskedIndices places;
    Values sums;
    for (const TileUnloader::Run& run : runs) {
      const MaskedIndex row = kernel_.Bind(place.row + run.row, rows.extent, rows.reach());
      const MaskedIndex column =
          kernel_.Bind(Quotient(place.column + run.column, lanes), columns.extent / lanes,
                       columns.reach() / lanes, lanes);
      places.push_back({contraction_.ResultIndex(kernel_.context(), place.batch, row.at, column.at),
                        BothMasks(row.mask, column.mask)});
      sums.push_back(run.sums);
    }
    output_.Write(kernel_, place.split, places, sums);
  }

  FusionKernel& kernel_;
  KernelBuilder& b_;
  const Contraction& contraction_;
  const Tiling& tiling_;
  const SplitSums& output_;
  const Input left_;
  const Input right_;
  const int slab_;       // Its steps.
  const int64_t slabs_;  // Of one split.
  const BlockMatmul matmul_;
  const TileLoader left_loader_;
  const TileLoader right_loader_;
  const TilePipeline pipeline_;
  const int result_lanes_;
  const TileUnloader unloader_;
  const Value memory_;
};

}  // namespace

void EmitGpuContraction(FusionJob& job) {
  const Contraction contraction(job.hero());
  const MatrixInstruction* instruction = ChooseMatrixInstruction(job.hero(), job.target());
  if (instruction == nullptr ||
      std::min({contraction.m(), contraction.n(), contraction.k()}) < kShortestDimension) {
    return EmitPlainMatmul(job);
  }
  const Tiling tiling = ChooseTiling(contraction, *instruction, job.target());
  const SplitSums output(job, tiling.splits);
  {
    FusionKernel kernel(job, {.most_threads = tiling.threads});
    MatmulEmitter emitter(kernel, contraction, *instruction, tiling, output);
    job.Add(kernel.ForEachBlock(tiling.tiles() * tiling.splits, tiling.threads,
                                [&](Value block) { emitter.Emit(block); }));
  }
  output.Finish();
}

}  // namespace hilo
