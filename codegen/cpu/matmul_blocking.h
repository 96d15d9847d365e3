// The sizes of the tiles, blocks and tasks of a matmul on a CPU. They follow from the shapes and
// the processor alone, since the depth decides how the terms of a sum are grouped.
#ifndef HILO_CODEGEN_CPU_MATMUL_BLOCKING_H_
#define HILO_CODEGEN_CPU_MATMUL_BLOCKING_H_

#include <cstdint>

#include "codegen/cpu/matmul_tile.h"
#include "codegen/target.h"
#include "ir/shape.h"

namespace hilo {

// How an operand lies in memory.
struct MatmulOperand {
  bool is_contiguous_along_k = true;
  bool is_contiguous_across_k = true;  // Along m for the rows, and along n for the columns.
  bool needs_work = false;             // Such as a conversion, before it can be multiplied.
  // These three are of the largest array that the operand is computed from.
  int64_t array_bytes = 0;
  int element_bytes = 4;
  int64_t step_bytes = 0;  // From one k to the next.
};

struct MatmulProblem {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  Int64s k_loops;             // The nest of loops in which k needs no division.
  Int64s m_loops;             // The same for m.
  int element_bytes = 4;      // Of a sum.
  bool is_symmetric = false;  // It is the product of a matrix and its own transpose.
  MatmulOperand rows;
  MatmulOperand columns;
};

enum class RowPacking : uint8_t {
  kNone,     // The tile reads the rows where they lie.
  kAlongK,   // As [row][step].
  kAcrossK,  // As [step][row], which saves transposing rows that lie this way.
};

// The result is cut into strips of columns, and a strip into tasks, blocks and tiles:
//
//              strip_columns
//           panel 0   panel 1
//         +---------+---------+  -+-             -+-
//         |  tile   |  tile   |   | block_rows    |
//         +---------+---------+  -+-              | task_rows
//         |  tile   |  tile   |                   |
//         +---------+---------+                  -+-
//         |   the next task   |
//
// The sum over k is cut into slices of `depth` steps. One slice of a strip of the column operand
// stays in the L2 cache while the rows go by, and one slice of a tile's rows stays in the L1 cache
// while the panels go by.
struct MatmulBlocking {
  bool is_transposed = false;  // The result's innermost dimension is m.
  // A tile reads words. A word is one element of the sums' type or, with a dot-product instruction,
  // the narrow values of several consecutive steps. Both operands are then packed.
  int steps_in_word = 1;
  TileShape tile;
  int64_t depth = 1;
  int64_t panels = 1;      // In a strip.
  int64_t block_rows = 1;  // Packed together, and given to the epilogue together.
  int64_t task_rows = 1;
  // A thread that has consecutive tasks of one strip takes up to this many at once, and packs the
  // columns once for all of them. No sum depends on that.
  int64_t most_merged_tasks = 1;
  RowPacking row_packing = RowPacking::kNone;
  bool packs_columns = true;
  // The rows are so few that the time goes into reading the columns from memory.
  bool streams_columns = false;
  // Of a symmetric result, a strip computes only the rows down to its own last column. What lies
  // above its first column is also stored, transposed, below the diagonal:
  //
  //     D a b
  //     a D c
  //     b c D
  bool mirrors = false;

  int64_t strip_columns() const { return panels * tile.columns(); }
  int64_t slice_words() const { return depth / steps_in_word; }
};

// Whether to compute the transpose of the result, and transpose that on its way out.
bool IsBetterTransposed(const MatmulProblem& problem, const MatmulProblem& transposed,
                        const Target& target);

// `given` has the first two fields, and this fills in the others.
MatmulBlocking ChooseBlocking(const MatmulProblem& problem, const MatmulBlocking& given,
                              const Target& target);

// For Launch::cost.
double LaunchCost(const MatmulProblem& problem, const Target& target);

// The largest divisor of `value` that is at most `limit`, or 1.
int64_t LargestDivisor(int64_t value, int64_t limit);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_BLOCKING_H_
