#include "codegen/cpu/matmul_tile.h"

#include <algorithm>
#include <cmath>

#include "ir/shape.h"

namespace hilo {
namespace {

constexpr int kMostRows = 12;    // Each may need a general register for its address.
constexpr int kMostVectors = 8;  // Wider tiles were not measured.
// Two FMA units with a latency of four. A tile with fewer sums waits for its own results.
constexpr int kSumsInFlight = 8;
// These only rank the tiles, in units of one FMA. They are set to give the order that f32 matmuls
// of 512 by 3072 by 768 showed on a Zen 5: 8 by 3 and 6 by 4 are level, and ahead of 4 by 6 and of
// 12 by 2. Columns come from the L2 cache, and rows from the L1 cache.
constexpr double kCostOfRow = 0.15;
constexpr double kCostOfVector = 0.5;
constexpr int kWaysOfL1 = 8;  // More rows than this may evict one another.
constexpr double kCostOfConflicts = 4;
constexpr double kCostOfLoop = 1;
constexpr double kCostOfMasks = 1.05;  // A factor, where the last tile hangs over the last column.

// Besides the sums, a step holds one broadcast element and the vectors of the columns. A single row
// needs those only one at a time.
bool FitsRegisters(const TileShape& tile, const Target& target) {
  return tile.sums() + (tile.rows == 1 ? 1 : tile.vectors) + 1 <= target.vector_registers;
}

double CostOfStep(const TileShape& tile, int64_t m, int64_t n) {
  const double one_tile = std::max(tile.sums(), kSumsInFlight) + kCostOfRow * tile.rows +
                          kCostOfVector * tile.vectors + kCostOfLoop +
                          (tile.rows > kWaysOfL1 ? kCostOfConflicts : 0);
  const auto tiles = static_cast<double>(CeilDiv(m, tile.rows) * CeilDiv(n, tile.columns()));
  return one_tile * tiles * (n % tile.columns() == 0 ? 1 : kCostOfMasks);
}

}  // namespace

TileShape ChooseTileShape(int64_t m, int64_t n, int element_bytes, const Target& target) {
  const auto lanes = static_cast<int>(std::min<int64_t>(target.vector_bytes / element_bytes, n));
  TileShape best = {.lanes = lanes};
  for (int vectors = 1; vectors <= kMostVectors; ++vectors) {
    for (int rows = 1; rows <= kMostRows; ++rows) {
      const TileShape tile = {rows, vectors, lanes};
      if (FitsRegisters(tile, target) && CostOfStep(tile, m, n) < CostOfStep(best, m, n))
        best = tile;
    }
  }
  return best;
}

Value AddProduct(Value a, Value b, Value sum) {
  return sum.type().is_float() && sum.builder().target().has_fma ? Fma(a, b, sum) : sum + a * b;
}

Values AddOuterProduct(const TileShape& tile, absl::FunctionRef<Value(int row)> row,
                       absl::FunctionRef<Value(int vector)> column, ValueSpan sums,
                       absl::FunctionRef<Value(Value row, Value column, Value sum)> add_product) {
  Values columns;
  for (int v = 0; v < tile.vectors; ++v) columns.push_back(column(v));
  Values next;
  for (int r = 0; r < tile.rows; ++r) {
    const Value factor = row(r);
    for (Value vector : columns) next.push_back(add_product(factor, vector, sums[next.size()]));
  }
  return next;
}

Values MultiplyTile(KernelBuilder& b, Type type, const TileShape& tile, Operand begin, Operand end,
                    absl::FunctionRef<Value(int row, Value step)> row,
                    absl::FunctionRef<Value(int vector, Value step)> column) {
  const Values zeros(tile.sums(), b.Integer(type.WithLanes(tile.lanes), 0));
  return b.For(begin, end, 1, zeros, [&](Value step, ValueSpan sums) {
    return AddOuterProduct(
        tile, [&](int r) { return row(r, step); }, [&](int v) { return column(v, step); }, sums);
  });
}

}  // namespace hilo
