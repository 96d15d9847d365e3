// Overlaps a matmul's traffic with memory and its arithmetic.
//
// A processor's own prefetcher follows the rows of a tile, which are long runs. It does not follow
// a strip of the columns or of the result, which is a short piece of each of many rows. So while a
// thread multiplies by one slice of the columns, it asks for the next, a few lines at a time.
#ifndef HILO_CODEGEN_CPU_MATMUL_PREFETCH_H_
#define HILO_CODEGEN_CPU_MATMUL_PREFETCH_H_

#include <cstdint>

#include "codegen/cpu/matmul_arrays.h"
#include "codegen/cpu/matmul_partition.h"

namespace hilo {

class MatmulPrefetcher {
 public:
  MatmulPrefetcher(const MatmulArrays& arrays, const MatmulProblem& problem,
                   const MatmulBlocking& blocking, const MatmulPartition& partition);

  // If so, a tile's loop over a slice should be cut into chunks, with BeforeChunk between them.
  bool wants_chunks() const { return prefetches_slices_ || prefetches_results_; }
  void BeforeChunk(const Tile& tile, Value chunk, int64_t chunks) const;

  // A tile calls this at each step of a slice.
  void BeforeStep(const Tile& tile, Value step) const;

 private:
  void PrefetchShareOfNextSlice(const Tile& tile, Value chunk, int64_t chunks) const;
  void PrefetchShareOfResults(const Tile& tile, Value chunk, int64_t chunks) const;

  const MatmulArrays& arrays_;
  const MatmulProblem& problem_;
  const MatmulBlocking& blocking_;
  const MatmulPartition& partition_;
  ElementalEmitter& emitter_;
  bool prefetches_stream_ = false;
  bool prefetches_slices_ = false;
  bool prefetches_results_ = false;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_PREFETCH_H_
