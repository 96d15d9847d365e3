// Sorts rows of records, for sort, top-k and scatter.
#ifndef HILO_CODEGEN_GPU_SORTING_H_
#define HILO_CODEGEN_GPU_SORTING_H_

#include <cstdint>
#include <functional>
#include <vector>

#include "codegen/gpu/records.h"

namespace hilo {

struct Sorting {
  // Some bits of an unsigned field. The rest of their last byte must be zeros.
  struct Key {
    int field = 0;
    int bits = 0;
    int first_bit = 0;
  };

  int64_t rows = 0;
  int64_t length = 0;
  int64_t kept = 0;  // How many records at the front of each row are written.
  RecordType record;
  std::function<Values(FusionKernel&, Value row, Value position)> read;
  std::function<Value(ValueSpan a, ValueSpan b)> precedes;  // No two records may tie.
  std::function<void(FusionKernel&, Value row, Value position, ValueSpan record)> write;
  // If there are any, a stable sort by these, the most significant first, agrees with `precedes`.
  std::vector<Key> keys;
};

// By a bitonic network or by a radix sort, whichever takes fewer launches.
void EmitSorting(FusionJob& job, const Sorting& sorting);

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_SORTING_H_
