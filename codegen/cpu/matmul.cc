// The loops, in the words of matmul_blocking.h:
//
//   for each run of tasks in one strip
//     for each slice of k                     pack the columns
//       for each block of rows                pack the rows
//         for each tile of the block
//           for each chunk of steps           prefetch a little of what comes next
//             for each step                   multiply
//         after the last slice                run the epilogue on the block
#include "codegen/cpu/matmul.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "codegen/cpu/loop_nest.h"
#include "codegen/cpu/matmul_arrays.h"
#include "codegen/cpu/matmul_blocking.h"
#include "codegen/cpu/matmul_dot_product.h"
#include "codegen/cpu/matmul_inner_products.h"
#include "codegen/cpu/matmul_packing.h"
#include "codegen/cpu/matmul_partition.h"
#include "codegen/cpu/matmul_prefetch.h"
#include "codegen/kernel/blocked_sum.h"

namespace hilo {
namespace {

// Between two prefetches. On a Zen 5, 16 and 32 were level, and 64 was up to 5% slower.
constexpr int64_t kChunkWords = 32;

class TiledMatmulEmitter {
 public:
  TiledMatmulEmitter(const MatmulArrays& arrays, const MatmulProblem& problem, bool is_transposed)
      : arrays_(arrays),
        emitter_(arrays.emitter()),
        b_(emitter_.builder()),
        context_(emitter_.context()),
        problem_(problem),
        dot_(DotProduct::For(arrays, problem)),
        blocking_(ChooseBlocking(problem, {is_transposed, dot_ ? dot_->steps() : 1}, b_.target())),
        partition_(emitter_, problem, blocking_),
        prefetcher_(arrays, problem, blocking_, partition_),
        shape_(blocking_.tile),
        sum_type_(RegisterType(arrays.sum_type()).WithLanes(shape_.lanes)) {
    if (blocking_.packs_columns) packed_columns_.emplace(arrays_, blocking_, dot_);
    if (blocking_.row_packing != RowPacking::kNone) packed_rows_.emplace(arrays_, blocking_, dot_);
  }

  FusionCode Emit() {
    const auto has_tasks = [&](ValueSpan task) { return task[0] < b_.TaskEnd(); };
    b_.While({b_.TaskBegin()}, has_tasks, [&](ValueSpan task) -> Values {
      const TaskRun run = partition_.RunFrom(task[0]);
      const Value has_rows = blocking_.mirrors ? run.first_block < run.end_block : b_.Bool(true);
      b_.If(has_rows, [&] { EmitRun(run); });
      return {run.next_task};
    });
    return OneLaunch(b_, partition_.tasks(), LaunchCost(problem_, b_.target()));
  }

 private:
  // An array of sums is [block][row of the block][column of the strip]. With one slice, a block is
  // finished before the next begins, so the array holds only one.
  int64_t SumsInBlock() const {
    return partition_.tiles_in_block() * shape_.rows * blocking_.strip_columns();
  }
  int64_t SumsInRun() const {
    if (partition_.slices() == 1) return SumsInBlock();
    return SumsInBlock() * partition_.blocks_in_task() * blocking_.most_merged_tasks;
  }
  Value AllocateSums() { return b_.AllocateThreadScratch(SumsInRun() * problem_.element_bytes); }
  Value SumsOfBlock(Value sums, const TaskRun& run, Value block) {
    if (partition_.slices() == 1) return sums;
    return b_.Offset(sums, sum_type_, (block - run.first_block) * SumsInBlock());
  }

  // Each slice adds one term to a sum in memory, and docs/numerics.md bounds their number.
  bool SumsSlicesInGroups() const {
    return sum_type_.is_float() && partition_.slices() > kLongestChain;
  }

  void EmitRun(const TaskRun& run) {
    const Value sums = AllocateSums();
    if (!SumsSlicesInGroups())
      return EmitSlices(run, b_.Index(0), b_.Index(partition_.slices()), sums);
    EmitSlicesInGroups(run, sums);
    b_.For(run.first_block, run.end_block, 1,
           [&](Value block) { EmitEpilogue(run, block, SumsOfBlock(sums, run, block)); });
  }

  // Each group of slices has an array of sums of its own, which is then added to `total`.
  void EmitSlicesInGroups(const TaskRun& run, Value total) {
    Values levels = {total};
    const auto clear = [&] {
      b_.For(0, SumsInRun(), shape_.lanes,
             [&](Value i) { b_.Store(b_.Integer(sum_type_, 0), levels.back(), i); });
    };
    const auto open = [&](ValueSpan) {
      levels.push_back(AllocateSums());
      clear();
      return Values();
    };
    const auto close = [&](ValueSpan, ValueSpan) {
      const Value inner = levels.back();
      levels.pop_back();
      b_.For(0, SumsInRun(), shape_.lanes, [&](Value i) {
        const Value sum = b_.Load(sum_type_, levels.back(), i);
        b_.Store(sum + b_.Load(sum_type_, inner, i), levels.back(), i);
      });
      return Values();
    };
    clear();
    SumInBlocks(WholeRange(b_, partition_.slices()), kLongestChain, {}, {open, close},
                [&](Value begin, Value end, ValueSpan) {
                  EmitSlices(run, begin, end, levels.back());
                  return Values();
                });
  }

  // The first of the slices stores its sums, and the others add theirs.
  void EmitSlices(const TaskRun& run, Value begin, Value end, Value sums) {
    b_.For(begin, end, 1, [&](Value number) {
      const Slice slice = partition_.SliceOf(run, number);
      const Value adds = partition_.slices() == 1 ? b_.Bool(false) : number > begin;
      if (packed_columns_) {
        partition_.ForStrip(run, [&](Index first_column, int64_t) {
          packed_columns_->Copy({run.batch, slice.first_step, first_column});
        });
        if (dot_) packed_columns_->GatherStepsIntoWords();
      }
      b_.For(run.first_block, run.end_block, 1,
             [&](Value block) { EmitBlock(slice, block, SumsOfBlock(sums, run, block), adds); });
    });
  }

  void EmitBlock(const Slice& slice, Value block, Value sums, Value adds) {
    if (packed_rows_) packed_rows_->Pack(partition_.OriginOfRows(slice, block));
    const Value rows =
        partition_.tiles_in_block() == 1 ? b_.Index(1) : partition_.RowsIn(slice.run, block);
    b_.For(0, rows, shape_.rows, [&](Value row) {
      b_.For(0, partition_.PanelsIn(slice.run), 1, [&](Value panel) {
        const Value corner = row * blocking_.strip_columns() + panel * shape_.columns();
        StoreTile(SumTile({slice, block, row, panel}), b_.Offset(sums, sum_type_, corner), adds);
      });
    });
    if (!SumsSlicesInGroups()) b_.If(slice.is_last, [&] { EmitEpilogue(slice.run, block, sums); });
  }

  void StoreTile(const Values& tile_sums, Value corner, Value adds) {
    const auto place = [&](int i) {
      return i / shape_.vectors * blocking_.strip_columns() + i % shape_.vectors * shape_.lanes;
    };
    const auto add_stored = [&] {
      Values totals;
      for (int i = 0; i < shape_.sums(); ++i)
        totals.push_back(b_.Load(sum_type_, corner, place(i)) + tile_sums[i]);
      return totals;
    };
    const Values totals = b_.If(adds, add_stored, [&] { return tile_sums; });
    for (int i = 0; i < shape_.sums(); ++i) b_.Store(totals[i], corner, place(i));
  }

  // The sums of a tile over its slice.
  Values SumTile(const Tile& tile) {
    if (!dot_ || !dot_->must_check_for_denormals()) return TakeSteps(tile);
    const Value is_safe = DotProduct::CannotUnderflow(packed_rows_->least_exponent(),
                                                      packed_columns_->least_exponent());
    return b_.If(is_safe, [&] { return TakeSteps(tile); }, [&] { return TakeWidenedSteps(tile); });
  }

  // What the bf16 instruction would give if it kept denormals.
  Values TakeWidenedSteps(const Tile& tile) {
    const auto row = [&](int i, Value step) {
      return DotProduct::WidenHalf(packed_rows_->Load(tile.first_row, i, step >> 1), step & 1);
    };
    const auto column = [&](int v, Value step) {
      return DotProduct::WidenHalf(packed_columns_->Load(tile.panel, step >> 1, v), step & 1);
    };
    return MultiplyTile(b_, sum_type_.scalar(), shape_, 0, blocking_.depth, row, column);
  }

  // The m of each row of a tile and the n of each vector, for the operands that are not packed.
  struct TileIndices {
    Indices m;
    Indices n;
  };

  Values TakeSteps(const Tile& tile) {
    Values sums;
    for (int i = 0; i < shape_.sums(); ++i) {
      sums.push_back(packed_columns_ ? packed_columns_->InitialSums(tile.panel, i % shape_.vectors)
                                     : b_.Integer(sum_type_, 0));
    }
    const TileIndices indices = {partition_.RowsOf(tile), partition_.ColumnsOf(tile)};
    const Int64s loops = LoopsOverSlice(tile, indices);
    sums = loops.size() > 1 ? TakeStepsInNest(tile, indices, loops, sums)
                            : TakeStepsInLoop(tile, indices, sums);
    return packed_columns_ ? sums : partition_.RealignLastVector(tile, sums);
  }

  // The nest in which no operand needs a division, such as that of a convolution's taps and
  // features. It is empty if the last slice is shorter than the others.
  Int64s LoopsOverSlice(const Tile& tile, const TileIndices& indices) {
    if (problem_.k % blocking_.depth != 0) return {};
    return SplitLoops(emitter_, blocking_.slice_words(), [&](Index step) {
      const Index batch = tile.slice.run.batch;
      const Index k = context_.Add(tile.slice.first_step, step);
      Demand reads;
      if (!packed_rows_) reads.elements.push_back(arrays_.Row(batch, indices.m[0], k));
      if (!packed_columns_) reads.elements.push_back(arrays_.Column(batch, k, indices.n[0]));
      return reads;
    });
  }

  Values TakeStepsInLoop(const Tile& tile, const TileIndices& indices, ValueSpan initial) {
    const int64_t slice_words = blocking_.slice_words();
    const int64_t all_words = CeilDiv(problem_.k, blocking_.steps_in_word);
    const Value first_word = tile.slice.number * slice_words;
    const bool is_even = all_words % slice_words == 0;
    const Value words = is_even ? b_.Index(slice_words) : Min(all_words - first_word, slice_words);
    const auto k_of = [&](Value word) {
      if (!is_even) return emitter_.Bind(first_word + word, problem_.k);
      return context_.Add(tile.slice.first_step, emitter_.Bind(word, slice_words));
    };

    const int64_t chunk_words =
        prefetcher_.wants_chunks() ? std::min(kChunkWords, slice_words) : slice_words;
    const int64_t chunks = CeilDiv(slice_words, chunk_words);
    const bool has_whole_chunks = is_even && slice_words % chunk_words == 0;
    return b_.For(0, chunks, 1, initial, [&](Value chunk, ValueSpan carried) {
      prefetcher_.BeforeChunk(tile, chunk, chunks);
      const Value first = chunk * chunk_words;
      const Value count =
          has_whole_chunks ? b_.Index(chunk_words) : Min(words - first, chunk_words);
      return b_.For(0, count, 1, carried, [&](Value i, ValueSpan sums) {
        return TakeStep(tile, indices, first + i, k_of(first + i), sums);
      });
    });
  }

  // A chunk is an even part of the innermost loop, or all of it.
  Values TakeStepsInNest(const Tile& tile, const TileIndices& indices, Int64s loops,
                         ValueSpan initial) {
    int64_t chunk_words = LargestDivisor(loops.back(), kChunkWords);
    if (!prefetcher_.wants_chunks() || 2 * chunk_words < kChunkWords) chunk_words = loops.back();
    loops.back() /= chunk_words;
    if (loops.back() == 1) loops.pop_back();
    const LoopPlan chunks = {.extents = loops, .cost = HUGE_VAL};  // Too costly to unroll.
    return EmitLoops(emitter_, chunks, initial, [&](Index chunk, Value, ValueSpan carried) {
      prefetcher_.BeforeChunk(tile, emitter_.indices().Emit(chunk).base, Product(loops));
      return b_.For(0, chunk_words, 1, carried, [&](Value i, ValueSpan sums) {
        const Index step = context_.MultiplyAdd(chunk, chunk_words, emitter_.Bind(i, chunk_words));
        return TakeStep(tile, indices, emitter_.indices().Emit(step).base,
                        context_.Add(tile.slice.first_step, step), sums);
      });
    });
  }

  // A packed operand is read at `word` of the slice, and any other at `k`.
  Values TakeStep(const Tile& tile, const TileIndices& indices, Value word, Index k,
                  ValueSpan sums) {
    const Index batch = tile.slice.run.batch;
    const auto row = [&](int i) {
      if (packed_rows_) return packed_rows_->Load(tile.first_row, i, word);
      return arrays_.Read(arrays_.Row(batch, indices.m[i], k), arrays_.sum_type()).real;
    };
    const auto column = [&](int v) {
      if (packed_columns_) return packed_columns_->Load(tile.panel, word, v);
      return arrays_.Read(arrays_.Column(batch, k, indices.n[v]), arrays_.sum_type()).real;
    };
    const auto add_product = [&](Value x, Value y, Value sum) {
      return dot_ ? dot_->Accumulate(x, y, sum) : AddProduct(x, y, sum);
    };
    prefetcher_.BeforeStep(tile, word);
    return AddOuterProduct(shape_, row, column, sums, add_product);
  }

  void EmitEpilogue(const TaskRun& run, Value block, Value sums) {
    const Value first_row = block * blocking_.block_rows;
    const Value rows = partition_.RowsIn(run, block);
    if (blocking_.is_transposed) return EmitEpilogueByColumns(run, first_row, rows, sums);
    partition_.ForStrip(run, [&](Index first_column, int64_t width) {
      b_.For(0, rows, 1, [&](Value row) {
        const Index m = emitter_.Bind(first_row + row, problem_.m);
        EmitEpilogueOfRow(run.batch, m, first_column, width,
                          b_.Offset(sums, sum_type_, row * blocking_.strip_columns()));
      });
    });
    if (!blocking_.mirrors) return;
    const Value rows_above_diagonal = run.strip * blocking_.strip_columns() - first_row;
    b_.If(rows_above_diagonal > 0,
          [&] { EmitEpilogueByColumns(run, first_row, Min(rows, rows_above_diagonal), sums); });
  }

  Element LoadSums(Value sums, Index at) {
    return emitter_.indices().Load(arrays_.sum_type(), sums, at, /*invariant=*/false);
  }

  void EmitEpilogueOfRow(Index batch, Index m, Index first_column, int64_t width, Value sums) {
    const auto result = [&](Index column) {
      return arrays_.Result(batch, m, context_.Add(first_column, column));
    };
    const LoopPlan plan = PlanLoops(
        emitter_, width, [&](Index column) { return arrays_.DemandOfResults(result(column)); });
    EmitLoops(emitter_, plan, {}, [&](Index column, Value, ValueSpan) {
      arrays_.StoreResults(result(column), LoadSums(sums, column));
      return Values();
    });
  }

  // The results, or their mirror images, lie along m. So each vector gathers its sums from a
  // column.
  void EmitEpilogueByColumns(const TaskRun& run, Value first_row, Value rows, Value sums) {
    const int lanes = b_.target().vector_bytes / problem_.element_bytes;
    const int64_t width = blocking_.strip_columns();
    b_.For(0, std::min(width, problem_.n), 1, [&](Value i) {
      const Index column = emitter_.Bind(i, width);
      b_.For(0, rows, lanes, [&](Value first) {
        const Value mask = LanesBelow(rows - first, lanes);
        const Index row = emitter_.Bind(first, blocking_.block_rows, lanes, mask);
        const Index m = emitter_.Bind(first_row + first, problem_.m, lanes, mask);
        const Index n = context_.Add(run.first_column, column);
        arrays_.StoreResults(
            blocking_.mirrors ? arrays_.Result(run.batch, n, m) : arrays_.Result(run.batch, m, n),
            LoadSums(sums, context_.MultiplyAdd(row, width, column)));
      });
    });
  }

  const MatmulArrays& arrays_;
  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  IndexContext& context_;
  const MatmulProblem& problem_;
  const std::optional<DotProduct> dot_;
  const MatmulBlocking blocking_;
  const MatmulPartition partition_;
  const MatmulPrefetcher prefetcher_;
  const TileShape shape_;
  const Type sum_type_;  // A vector.
  std::optional<PackedColumns> packed_columns_;
  std::optional<PackedRows> packed_rows_;
};

}  // namespace

FusionCode EmitMatmul(ElementalEmitter& emitter, const KernelPlan& kernel_plan) {
  const Target& target = emitter.builder().target();
  const MatmulArrays arrays(emitter, kernel_plan, Contraction(*kernel_plan.hero));
  const MatmulProblem problem = arrays.Describe();
  if (SuitsInnerProducts(problem, target) && !DotProduct::For(arrays, problem))
    return EmitInnerProducts(arrays, problem);
  if (const std::optional<MatmulArrays> renumbered = arrays.Renumbered(problem))
    return TiledMatmulEmitter(*renumbered, renumbered->Describe(), /*is_transposed=*/false).Emit();
  if (problem.m > 1) {
    const MatmulArrays transposed_arrays = arrays.Transposed();
    const MatmulProblem transposed = transposed_arrays.Describe();
    if (IsBetterTransposed(problem, transposed, target))
      return TiledMatmulEmitter(transposed_arrays, transposed, /*is_transposed=*/true).Emit();
  }
  return TiledMatmulEmitter(arrays, problem, /*is_transposed=*/false).Emit();
}

}  // namespace hilo
