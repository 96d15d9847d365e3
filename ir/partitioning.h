// Whether a module with several partitions is already partitioned.
//
// `num_partitions=4` stands both on the program of one partition and on a whole program that a
// partitioner has yet to split, and XLA's header does not tell them apart. The signs that do are
// not stable: a pass may schedule a module, or remove its last collective. So a reader infers the
// answer once, and keeps it in ModuleHeader::is_partitioned. Where the next reader could infer
// otherwise, a writer states it:
//
//   HloModule m, num_partitions=4, frontend_attributes={hilo.partitioned="false"}
//
// XLA keeps such an attribute, and so do text, protos and saved executables.
#ifndef HILO_IR_PARTITIONING_H_
#define HILO_IR_PARTITIONING_H_

#include <string_view>

#include "ir/module.h"

namespace hilo {

inline constexpr std::string_view kPartitionedKey = "hilo.partitioned";

// The custom calls by which arrays enter and leave a shard_map. A partitioner removes them.
bool IsEdgeOfShardMap(const Instruction& instruction);

// Whether the module has several partitions and is still the whole program.
bool NeedsPartitioning(const Module& module);

// Sets `is_partitioned`, if the module has several partitions and nobody has yet: from the frontend
// attribute, which it removes, or else by inference. Readers call it.
void SettlePartitioning(Module& module);

// The module's frontend attributes as a writer gives them: with kPartitionedKey where it is needed.
StringPairs FrontendAttributesToWrite(const Module& module);

}  // namespace hilo

#endif  // HILO_IR_PARTITIONING_H_
