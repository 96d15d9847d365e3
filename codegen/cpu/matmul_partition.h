// Where the tasks, slices, blocks and tiles of a MatmulBlocking lie, as values in the kernel.
#ifndef HILO_CODEGEN_CPU_MATMUL_PARTITION_H_
#define HILO_CODEGEN_CPU_MATMUL_PARTITION_H_

#include <cstdint>

#include "codegen/cpu/matmul_blocking.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

// Consecutive tasks of one strip, which a thread takes at once.
struct TaskRun {
  Index batch;
  Value strip;
  Index first_column;
  Value end_row;      // Of the strip.
  Value first_block;  // Blocks are numbered from the first row of the matmul.
  Value end_block;    // The run is empty if it lies below the diagonal, and the blocking mirrors.
  Value next_task;    // The first that is not part of the run.
};

// `depth` steps of the sum, for one run.
struct Slice {
  TaskRun run;
  Value number;
  Index first_step;
  Value is_last;
};

// One tile, in one slice.
struct Tile {
  Slice slice;
  Value block;
  Value first_row;  // Within the block.
  Value panel;      // Within the strip.
};

// Where a slice of an operand starts: at a row of the row operand, or a column of the other.
struct SliceOrigin {
  Index batch;
  Index step;
  Index row_or_column;
};

class MatmulPartition {
 public:
  MatmulPartition(ElementalEmitter& emitter, const MatmulProblem& problem,
                  const MatmulBlocking& blocking);

  int64_t tasks() const { return Product(tasks_); }
  int64_t slices() const { return slices_; }
  int64_t blocks_in_task() const { return blocking_.task_rows / blocking_.block_rows; }
  int64_t tiles_in_block() const { return CeilDiv(blocking_.block_rows, blocking_.tile.rows); }

  // The longest run that starts at `task` and stays within this call's tasks.
  TaskRun RunFrom(Value task) const;
  Slice SliceOf(const TaskRun& run, Value number) const;
  // These two are less at the edges of the matmul.
  Value RowsIn(const TaskRun& run, Value block) const;
  Value PanelsIn(const TaskRun& run) const;

  SliceOrigin OriginOfRows(const Slice& slice, Value block) const;
  // Of the slice of the columns that the same thread will most likely take after this one.
  SliceOrigin OriginOfNextColumns(const Slice& slice) const;

  // The m of each row of the tile. A tile that hangs over the last row does that row again.
  Indices RowsOf(const Tile& tile) const;
  // The n of each vector of the tile, with lanes. A vector that would hang over the last column is
  // moved back to end there, so that its loads need no mask. With 4 lanes and 6 columns, the second
  // vector holds the columns 2 3 4 5.
  Indices ColumnsOf(const Tile& tile) const;
  // Makes the sums of such a vector those of the columns 4 5, as if it had not been moved.
  Values RealignLastVector(const Tile& tile, Values sums) const;
  Index FirstColumnInStrip(const Tile& tile) const;

  // Calls `body` with the run's first column and the width of its strip. Where masks are costly, a
  // narrower last strip gets code of its own, so that the others need none.
  void ForStrip(const TaskRun& run,
                absl::FunctionRef<void(Index first_column, int64_t width)> body) const;

 private:
  Value FirstVectorOf(const Tile& tile) const;
  // The start of part `number` of `count`, each of `size`.
  Index StartOf(Value number, int64_t count, int64_t size) const;

  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  const MatmulProblem& problem_;
  const MatmulBlocking& blocking_;
  const int64_t slices_;
  const int64_t blocks_;
  const Int64s tasks_;  // [batch][strip][task of the strip]
};

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_PARTITION_H_
