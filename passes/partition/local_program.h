// Rewrites a module, whose placements have been propagated, into the program of one partition.
#ifndef HILO_PASSES_PARTITION_LOCAL_PROGRAM_H_
#define HILO_PASSES_PARTITION_LOCAL_PROGRAM_H_

#include <string>
#include <vector>

#include "passes/partition/sharding_graph.h"

namespace hilo::partition {

// Each instruction keeps its name. Returns those of Partitioning::gathered. What nothing turns out
// to need is left for dead code elimination.
std::vector<std::string> EmitLocalProgram(Module& module, const ShardingGraph& graph,
                                          bool fast_math);

}  // namespace hilo::partition

#endif  // HILO_PASSES_PARTITION_LOCAL_PROGRAM_H_
