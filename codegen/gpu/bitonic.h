// Sorts rows of records with a bitonic network.
//
// A network only ever swaps two records, so the result is a permutation whatever a comparator
// answers. A row that fits in shared memory takes one launch. A longer one is sorted by tiles and
// then merged, with a launch for each step that reaches across tiles.
#ifndef HILO_CODEGEN_GPU_BITONIC_H_
#define HILO_CODEGEN_GPU_BITONIC_H_

#include <cstdint>

#include "codegen/gpu/sorting.h"

namespace hilo {

// The longest row that takes one launch. A power of two.
int64_t LongestTile(const Target& target, const RecordType& record);

int64_t LaunchesOfBitonicSort(const Target& target, const Sorting& sorting);
void EmitBitonicSort(FusionJob& job, const Sorting& sorting);

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_BITONIC_H_
