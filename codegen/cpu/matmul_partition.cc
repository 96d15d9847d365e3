#include "codegen/cpu/matmul_partition.h"

#include <algorithm>
#include <numeric>
#include <vector>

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

// Counted from the first column of the matmul.
Value MatmulPartition::FirstVectorOf(const Tile& tile) const {
  return (tile.slice.run.strip * blocking_.panels + tile.panel) * blocking_.tile.vectors;
}

Indices MatmulPartition::ColumnsOf(const Tile& tile) const {
  IndexContext& context = emitter_.context();
  const int lanes = blocking_.tile.lanes;
  const int64_t n = problem_.n;
  const auto start_of = [&](int v) {
    if (n % blocking_.strip_columns() == 0) {
      return context.Add(tile.slice.run.first_column,
                         context.Add(FirstColumnInStrip(tile), v * lanes));
    }
    const Value vector = FirstVectorOf(tile) + v;
    if (n % lanes == 0) return StartOf(Min(vector, n / lanes - 1), n / lanes, lanes);
    return emitter_.Bind(Min(vector * lanes, n - lanes), n - lanes + 1);
  };
  const Index lane = emitter_.Bind(b_.Index(0), lanes, lanes);
  Indices columns;
  for (int v = 0; v < blocking_.tile.vectors; ++v)
    columns.push_back(context.Add(start_of(v), lane));
  return columns;
}

Values MatmulPartition::RealignLastVector(const Tile& tile, Values sums) const {
  const TileShape& shape = blocking_.tile;
  const auto columns = static_cast<int>(problem_.n % shape.lanes);
  if (columns == 0) return sums;
  const int64_t last = problem_.n / shape.lanes;
  const auto v = static_cast<int>(last % shape.vectors);
  const Value is_last = Equal(FirstVectorOf(tile) + v, last);
  std::vector<int> from_own_columns(shape.lanes);
  std::iota(from_own_columns.begin(), from_own_columns.end(), shape.lanes - columns);
  for (int row = 0; row < shape.rows; ++row) {
    Value& sum = sums[row * shape.vectors + v];
    sum = Select(is_last, Shuffle(sum, sum, from_own_columns), sum);
  }
  return sums;
}

void MatmulPartition::ForStrip(
    const TaskRun& run, absl::FunctionRef<void(Index first_column, int64_t width)> body) const {
  const int64_t width = blocking_.strip_columns();
  const int64_t whole = problem_.n / width;
  if (whole == 0 || whole == tasks_[1] || b_.target().has_lane_masks)
    return body(run.first_column, std::min(width, problem_.n));
  const auto whole_strip = [&] {
    body(StartOf(run.strip, whole, width), width);
    return Values();
  };
  const auto last_strip = [&] {
    body(emitter_.context().Constant(whole * width), problem_.n % width);
    return Values();
  };
  b_.If(run.strip < whole, whole_strip, last_strip);
}

}  // namespace hilo
