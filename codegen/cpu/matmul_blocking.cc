#include "codegen/cpu/matmul_blocking.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace hilo {
namespace {

constexpr int kMostTileRows = 12;         // Each may need a register for its address.
constexpr int kAccumulatorsInFlight = 8;  // Two FMA units with a latency of four.
constexpr int64_t kEnoughTasks = 8;
constexpr int64_t kLeastTaskWork = 1 << 18;  // In multiply-adds.
// Packing a panel costs about as much as multiplying 8 rows by it.
constexpr int64_t kRowsForOnePacking = 256;
constexpr int64_t kLeastRowsForOnePacking = 96;
// A matrix that is read once streams this many rows at a time, which prefetchers can follow.
constexpr int64_t kStreamingDepth = 16;
// For each element.
constexpr double kCyclesToTranspose = 0.6;
constexpr double kCyclesToGather = 1.5;
constexpr double kClearGain = 1.1;
constexpr int64_t kLongestPackedRow = 512;

void ChooseTile(const MatmulProblem& problem, const Target& target, MatmulBlocking& blocking) {
  const int lanes = blocking.lanes =
      static_cast<int>(std::min<int64_t>(target.vector_bytes / problem.element_bytes, problem.n));
  double best = HUGE_VAL;
  for (int vectors = 1; vectors <= kAccumulatorsInFlight; ++vectors) {
    const int64_t columns = int64_t{vectors} * lanes;
    for (int rows = 1; rows <= kMostTileRows && rows * vectors + vectors < target.vector_registers;
         ++rows) {
      const double step =
          std::max(rows * vectors, kAccumulatorsInFlight) + 0.25 * (rows + vectors) + 1;
      // A partial panel costs masks, besides its idle lanes.
      const double cost =
          step * static_cast<double>(CeilDiv(problem.m, rows) * CeilDiv(problem.n, columns)) *
          (problem.n % columns ? 1.05 : 1);
      if (cost >= best) continue;
      best = cost;
      blocking.tile_rows = rows;
      blocking.tile_vectors = vectors;
    }
  }
}

int64_t LargestDivisor(int64_t value, int64_t limit) {
  int64_t divisor = std::clamp<int64_t>(limit, 1, value);
  while (value % divisor != 0) --divisor;
  return divisor;
}

// Whole inner loops and an even part of the next, if that comes near `limit`.
int64_t ChooseRun(const Int64s& loops, int64_t limit) {
  int64_t run = 1;
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    if (run * *loop > limit) {
      run *= LargestDivisor(*loop, limit / run);
      const int64_t all = Product(loops);
      return run * 8 >= limit ? run : CeilDiv(all, CeilDiv(all, limit));
    }
    run *= *loop;
  }
  return run;
}

// Roughly, for one of the batch.
double Cycles(const MatmulProblem& problem, const Target& target) {
  const int lanes = target.vector_bytes / problem.element_bytes;
  const auto k = static_cast<double>(Product(problem.k_loops));
  const auto m = static_cast<double>(problem.m);
  const auto n = static_cast<double>(problem.n);
  const double transposed =
      (problem.columns_are_contiguous ? 0 : n) + (problem.rows_are_contiguous ? 0 : m);
  return k * (m * static_cast<double>(CeilDiv(problem.n, lanes)) / 2 +
              kCyclesToTranspose * transposed * problem.steps_per_element);
}

}  // namespace

bool IsBetterTransposed(const MatmulProblem& problem, const MatmulProblem& transposed,
                        const Target& target) {
  const double gathering = kCyclesToGather * static_cast<double>(problem.m * problem.n);
  return (Cycles(transposed, target) + gathering) * kClearGain < Cycles(problem, target);
}

MatmulBlocking ChooseBlocking(const MatmulProblem& problem, bool is_transposed,
                              const Target& target) {
  MatmulBlocking blocking;
  ChooseTile(problem, target, blocking);
  const int64_t k = Product(problem.k_loops);
  const int64_t row_tiles = CeilDiv(problem.m, blocking.tile_rows);
  const int64_t all_panels = CeilDiv(problem.n, blocking.tile_columns());
  const int64_t panel_row_bytes = blocking.tile_columns() * problem.element_bytes;
  const int64_t matrix_bytes = Product({k, problem.n, problem.element_bytes});
  const int64_t panel_budget = target.l2_bytes / 4;
  const int64_t wanted_tasks = std::clamp<int64_t>(
      Product({problem.batch, std::max<int64_t>(problem.m, 4), problem.n, k}) / kLeastTaskWork, 1,
      kEnoughTasks);

  blocking.packs_columns =
      !problem.columns_are_contiguous || (row_tiles > 4 && matrix_bytes > target.l1_bytes / 2);
  // Rows that fit the first cache are read as well across as along.
  blocking.packs_rows = (problem.rows_need_work && problem.m > 1) ||
                        (!problem.rows_are_contiguous && problem.m > blocking.tile_rows &&
                         Product({problem.m, k, problem.element_bytes}) > target.l1_bytes);
  if (problem.steps_per_element > 1) blocking.packs_columns = blocking.packs_rows = true;
  const bool streams = !blocking.packs_columns && matrix_bytes > target.l1_bytes;
  int64_t most_depth = panel_budget / panel_row_bytes;
  if (blocking.packs_rows)
    most_depth = std::min(most_depth, k <= kLongestPackedRow ? k : kLongestPackedRow / 2);
  if (streams) most_depth = kStreamingDepth * (problem.m > 8 ? 4 : 1);
  blocking.depth = ChooseRun(problem.k_loops, most_depth);

  int64_t most_panels = panel_budget / (blocking.depth * panel_row_bytes);
  if (streams) most_panels = target.l1_bytes / (row_tiles * blocking.tile_rows * panel_row_bytes);
  int64_t row_tasks = std::max<int64_t>(problem.m / kRowsForOnePacking, 1);
  // A stream wants long rows more than it wants many tasks.
  const int64_t column_tasks = CeilDiv(streams ? std::min<int64_t>(wanted_tasks, 2) : wanted_tasks,
                                       problem.batch * row_tasks);
  const int64_t panels =
      LargestDivisor(all_panels, std::min(most_panels, all_panels / column_tasks));
  blocking.task_columns = panels * blocking.tile_columns();

  const int64_t other_tasks = problem.batch * (all_panels / panels);
  row_tasks = std::max(
      row_tasks, std::min(CeilDiv(wanted_tasks, other_tasks), problem.m / kLeastRowsForOnePacking));
  if (row_tasks > 1 && row_tasks * other_tasks % 2 != 0) ++row_tasks;
  // Rows that are transposed, on their way in or out, come in whole vectors.
  const bool transposes_rows =
      is_transposed || (blocking.packs_rows && !problem.rows_are_contiguous);
  const int64_t unit =
      transposes_rows ? std::lcm(blocking.tile_rows, target.vector_bytes / problem.element_bytes)
                      : blocking.tile_rows;
  const int64_t task_units = CeilDiv(CeilDiv(problem.m, unit), row_tasks);
  const int64_t units_in_l1 = target.l1_bytes / 2 / (unit * panels * panel_row_bytes);
  const int64_t block_units =
      blocking.depth < k ? task_units : LargestDivisor(task_units, units_in_l1);
  blocking.task_rows = task_units * unit;
  blocking.block_rows = block_units * unit;
  // A block that ends within a run of the rows would have to gather them.
  if (blocking.packs_rows && !problem.rows_are_contiguous && problem.m_loops.size() > 1)
    blocking.task_rows = blocking.block_rows = ChooseRun(problem.m_loops, blocking.task_rows);
  return blocking;
}

}  // namespace hilo
