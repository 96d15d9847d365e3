// Sorts long rows of records by integer keys, in work that grows linearly with their length.
#ifndef HILO_CODEGEN_GPU_RADIX_SORT_H_
#define HILO_CODEGEN_GPU_RADIX_SORT_H_

#include <cstdint>
#include <optional>

#include "codegen/gpu/sorting.h"

namespace hilo {

// The launches that it would take, if `sorting` has keys and its records fit in shared memory.
std::optional<int64_t> LaunchesOfRadixSort(const Target& target, const Sorting& sorting);

void EmitRadixSort(FusionJob& job, const Sorting& sorting);

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_RADIX_SORT_H_
