#include "codegen/cpu/matmul_prefetch.h"

#include <algorithm>

#include "codegen/cpu/loop_nest.h"
#include "codegen/cpu/prefetch.h"

namespace hilo {
namespace {

// On a Zen 5, with the columns in main memory, prefetching them gained 27% at 64 rows, 9% at 256
// and 3% at 1,024. At 6,272 rows it lost 4%.
constexpr int64_t kMostRowsToPrefetchColumns = 1024;
// Prefetching the results gained 6% at 128 steps, and nothing at 1,024.
constexpr int64_t kMostStepsToPrefetchResults = 768;
constexpr int64_t kPieceBytes = 4 * kCacheLineBytes;  // For one computed address. Not tuned.

}  // namespace

MatmulPrefetcher::MatmulPrefetcher(const MatmulArrays& arrays, const MatmulProblem& problem,
                                   const MatmulBlocking& blocking, const MatmulPartition& partition)
    : arrays_(arrays),
      problem_(problem),
      blocking_(blocking),
      partition_(partition),
      emitter_(arrays.emitter()) {
  if (blocking.streams_columns) {
    // With one instruction for each line, the loads themselves run far enough ahead. On a Zen 5,
    // prefetching cost such a stream up to 13%. It gained 15% for bf16, and 100% for 8 rows of s8.
    prefetches_stream_ = problem.m > 1 || problem.columns.needs_work;
    return;
  }
  // An array of this size is likely to be in the core's own caches already. An estimate.
  const int64_t small = emitter_.builder().target().l2_bytes / 4;
  const MatmulOperand& columns = problem.columns;
  prefetches_slices_ = problem.m <= kMostRowsToPrefetchColumns && columns.array_bytes > small &&
                       (columns.is_contiguous_across_k || columns.is_contiguous_along_k);
  prefetches_results_ =
      problem.k <= kMostStepsToPrefetchResults && !blocking.is_transposed &&
      Product({problem.batch, problem.m, problem.n, problem.element_bytes}) > small;
}

void MatmulPrefetcher::BeforeChunk(const Tile& tile, Value chunk, int64_t chunks) const {
  if (prefetches_slices_) PrefetchShareOfNextSlice(tile, chunk, chunks);
  if (prefetches_results_)
    emitter_.builder().If(tile.slice.is_last, [&] { PrefetchShareOfResults(tile, chunk, chunks); });
}

// A stream has too little arithmetic to pause between chunks. Each step asks for the lines that the
// same step of the next slice will read.
void MatmulPrefetcher::BeforeStep(const Tile& tile, Value step) const {
  if (!prefetches_stream_) return;
  IndexContext& context = emitter_.context();
  const SliceOrigin next = partition_.OriginOfNextColumns(tile.slice);
  const Index k = context.Add(next.step, emitter_.Bind(step, blocking_.depth));
  const Index n = context.Add(next.row_or_column, partition_.FirstColumnInStrip(tile));
  arrays_.Prefetch(arrays_.Column(next.batch, k, n), blocking_.tile.columns());
}

// Each chunk of each tile of this slice is one turn.
void MatmulPrefetcher::PrefetchShareOfNextSlice(const Tile& tile, Value chunk,
                                                int64_t chunks) const {
  const TaskRun& run = tile.slice.run;
  const int64_t row_tiles = partition_.tiles_in_block();
  const Value row_tile =
      (tile.block - run.first_block) * row_tiles + tile.first_row / blocking_.tile.rows;
  const Value turn = (row_tile * blocking_.panels + tile.panel) * chunks + chunk;
  const Value turns = (run.end_block - run.first_block) * (row_tiles * blocking_.panels * chunks);

  // In memory the slice is a number of runs, each of some pieces.
  const bool runs_along_n = problem_.columns.is_contiguous_across_k;
  const int64_t runs = runs_along_n ? blocking_.depth : blocking_.strip_columns();
  const int64_t length = runs_along_n ? blocking_.strip_columns() : blocking_.depth;
  const int64_t piece = std::min(length, kPieceBytes / problem_.columns.element_bytes);
  const int64_t pieces = CeilDiv(length, piece);

  IndexContext& context = emitter_.context();
  const SliceOrigin next = partition_.OriginOfNextColumns(tile.slice);
  ForShare(runs * pieces, turn, turns, [&](Value item) {
    const Values at = Coordinates(item, {runs, pieces});
    const Index which = emitter_.Bind(at[0], runs);
    const Index offset = context.Multiply(emitter_.Bind(at[1], pieces), piece);
    const Index k = context.Add(next.step, runs_along_n ? which : offset);
    const Index n = context.Add(next.row_or_column, runs_along_n ? offset : which);
    arrays_.Prefetch(arrays_.Column(next.batch, k, n), piece);
  });
}

// The rows of this tile's own results, which the epilogue is about to write.
void MatmulPrefetcher::PrefetchShareOfResults(const Tile& tile, Value chunk, int64_t chunks) const {
  const TaskRun& run = tile.slice.run;
  const Index n = emitter_.context().Add(run.first_column, partition_.FirstColumnInStrip(tile));
  const Value first_row = tile.block * blocking_.block_rows + tile.first_row;
  ForShare(blocking_.tile.rows, chunk, emitter_.builder().Index(chunks), [&](Value row) {
    const Index m = emitter_.Bind(Min(first_row + row, problem_.m - 1), problem_.m);
    arrays_.PrefetchResults(arrays_.Result(run.batch, m, n), blocking_.tile.columns());
  });
}

}  // namespace hilo
