#include "codegen/gpu/sorting.h"

#include "codegen/gpu/bitonic.h"
#include "codegen/gpu/radix_sort.h"

namespace hilo {

// Each launch of either makes one pass over the records in global memory.
void EmitSorting(FusionJob& job, const Sorting& sorting) {
  const std::optional<int64_t> by_radix = LaunchesOfRadixSort(job.target(), sorting);
  if (by_radix && *by_radix < LaunchesOfBitonicSort(job.target(), sorting))
    return EmitRadixSort(job, sorting);
  EmitBitonicSort(job, sorting);
}

}  // namespace hilo
