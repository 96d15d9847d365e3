// Makes parallel work out of reductions with few results.
#ifndef HILO_PASSES_FUSION_SPLIT_REDUCTIONS_H_
#define HILO_PASSES_FUSION_SPLIT_REDUCTIONS_H_

#include <cstdint>
#include <limits>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

struct SplitReductionsOptions {
  // A reduce with fewer results than this is split, along rows or across them.
  int64_t enough_rows = 8;
  int64_t enough_columns = 512;
  // The steps that one result of the first stage should take.
  int64_t row_steps = 8192;
  int64_t column_steps = 128;
  // It takes more, if that stage would otherwise have more results than this.
  int64_t most_row_parts = std::numeric_limits<int64_t>::max();
  int64_t most_column_parts = std::numeric_limits<int64_t>::max();
  // A shorter row stays whole, so that it can share a kernel with what follows.
  int64_t shortest_row = 1 << 16;
  // Where the innermost dimension is cut, about this many neighbouring elements stay together.
  int64_t shortest_run = 1;
};

// Turns such a reduce into one that leaves partial results and one that combines them. The parts
// depend on the shape alone, so the bits do not depend on the threads. They keep the order of the
// elements unless the reducer commutes, and the initial value counts once.
absl::StatusOr<bool> SplitReductions(Module& module, const SplitReductionsOptions& options = {});

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_SPLIT_REDUCTIONS_H_
