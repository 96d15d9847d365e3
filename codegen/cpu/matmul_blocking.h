// The sizes of the tiles, blocks and tasks of a matmul on a CPU. They follow from the shapes and
// the processor alone, since the depth decides how the terms of a sum are grouped.
#ifndef HILO_CODEGEN_CPU_MATMUL_BLOCKING_H_
#define HILO_CODEGEN_CPU_MATMUL_BLOCKING_H_

#include <cstdint>

#include "codegen/target.h"
#include "ir/shape.h"

namespace hilo {

struct MatmulProblem {
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  Int64s k_loops;  // The nest in which k needs no division.
  Int64s m_loops;  // The same for m.
  int element_bytes = 4;
  bool columns_are_contiguous = false;  // Along n.
  bool rows_are_contiguous = false;     // Along k.
  bool rows_need_work = false;          // Such as a conversion, before they can be multiplied.
  // 2 if a packed element holds the s16 of two steps. `k_loops` and the depth then count pairs.
  int steps_per_element = 1;
};

//          task_columns
//        +------+------+
//        | tile |      |  block_rows
//  task  +------+------+
//  rows  |      |      |
//        +------+------+
struct MatmulBlocking {
  int tile_rows = 1;
  int tile_vectors = 1;
  int lanes = 1;
  int64_t block_rows = 1;  // Summed over all of k before the epilogue sees them.
  int64_t task_rows = 1;
  int64_t task_columns = 1;
  int64_t depth = 1;  // The steps that a tile takes while it is in registers.
  // Otherwise the operand is read where it lies.
  bool packs_columns = true;
  bool packs_rows = false;

  int64_t tile_columns() const { return int64_t{tile_vectors} * lanes; }
};

// Whether to compute the transpose of the result, and transpose that on its way out.
bool IsBetterTransposed(const MatmulProblem& problem, const MatmulProblem& transposed,
                        const Target& target);

MatmulBlocking ChooseBlocking(const MatmulProblem& problem, bool is_transposed,
                              const Target& target);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_BLOCKING_H_
