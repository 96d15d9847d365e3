#include "codegen/cpu/matmul_partition.h"

#include "codegen/cpu/loop_nest.h"

namespace hilo {

MatmulPartition::MatmulPartition(ElementalEmitter& emitter, const MatmulProblem& problem,
                                 const MatmulBlocking& blocking)
    : emitter_(emitter),
      b_(emitter.builder()),
      problem_(problem),
      blocking_(blocking),
      slices_(CeilDiv(problem.k, blocking.depth)),
      blocks_(CeilDiv(problem.m, blocking.block_rows)),
      tasks_({problem.batch, CeilDiv(problem.n, blocking.strip_columns()),
              CeilDiv(problem.m, blocking.task_rows)}) {}

Index MatmulPartition::StartOf(Value number, int64_t count, int64_t size) const {
  return emitter_.context().Multiply(emitter_.Bind(number, count), size);
}

TaskRun MatmulPartition::RunFrom(Value task) const {
  const Values at = Coordinates(task, tasks_);
  const Value batch = at[0], strip = at[1], first = at[2];
  Value count = b_.Index(1);
  if (blocking_.most_merged_tasks > 1)
    count = Min(Min(b_.TaskEnd() - task, tasks_[2] - first), blocking_.most_merged_tasks);
  const Value end_row = blocking_.mirrors ? Min((strip + 1) * blocking_.strip_columns(), problem_.m)
                                          : b_.Index(problem_.m);
  const Value blocks = (end_row + (blocking_.block_rows - 1)) / blocking_.block_rows;
  return {.batch = emitter_.Bind(batch, tasks_[0]),
          .strip = strip,
          .first_column = StartOf(strip, tasks_[1], blocking_.strip_columns()),
          .end_row = end_row,
          .first_block = first * blocks_in_task(),
          .end_block = Min((first + count) * blocks_in_task(), blocks),
          .next_task = task + count};
}

Slice MatmulPartition::SliceOf(const TaskRun& run, Value number) const {
  return {.run = run,
          .number = number,
          .first_step = StartOf(number, slices_, blocking_.depth),
          .is_last = slices_ == 1 ? b_.Bool(true) : Equal(number, slices_ - 1)};
}

Value MatmulPartition::RowsIn(const TaskRun& run, Value block) const {
  if (!blocking_.mirrors && problem_.m % blocking_.block_rows == 0)
    return b_.Index(blocking_.block_rows);
  return Min(run.end_row - block * blocking_.block_rows, blocking_.block_rows);
}

Value MatmulPartition::PanelsIn(const TaskRun& run) const {
  const int64_t all = CeilDiv(problem_.n, blocking_.tile.columns());
  if (all % blocking_.panels == 0) return b_.Index(blocking_.panels);
  return Min(all - run.strip * blocking_.panels, blocking_.panels);
}

SliceOrigin MatmulPartition::OriginOfColumns(const Slice& slice) const {
  return {slice.run.batch, slice.first_step, slice.run.first_column};
}

SliceOrigin MatmulPartition::OriginOfRows(const Slice& slice, Value block) const {
  return {slice.run.batch, slice.first_step, StartOf(block, blocks_, blocking_.block_rows)};
}

SliceOrigin MatmulPartition::OriginOfNextColumns(const Slice& slice) const {
  const Value own_task = slice.run.next_task - 1;
  const Value task = Select(slice.is_last, Min(slice.run.next_task, tasks() - 1), own_task);
  const Values at = Coordinates(task, tasks_);
  return {emitter_.Bind(at[0], tasks_[0]),
          StartOf(Select(slice.is_last, 0, slice.number + 1), slices_, blocking_.depth),
          StartOf(at[1], tasks_[1], blocking_.strip_columns())};
}

Indices MatmulPartition::RowsOf(const Tile& tile) const {
  const int count = blocking_.tile.rows;
  const Value first = tile.block * blocking_.block_rows + tile.first_row;
  Indices rows;
  if (problem_.m % count == 0 && blocking_.block_rows % count == 0) {
    // Rows at known distances share one register for their addresses.
    const Value number = tiles_in_block() == 1 ? tile.block : first / count;
    const Index m = StartOf(number, problem_.m / count, count);
    for (int i = 0; i < count; ++i) rows.push_back(emitter_.context().Add(m, i));
  } else {
    for (int i = 0; i < count; ++i)
      rows.push_back(emitter_.Bind(Min(first + i, problem_.m - 1), problem_.m));
  }
  return rows;
}

Index MatmulPartition::FirstColumnInStrip(const Tile& tile) const {
  return StartOf(tile.panel, blocking_.panels, blocking_.tile.columns());
}

}  // namespace hilo
