// Whether a module with several partitions is already partitioned.
//
// `num_partitions=4` stands both on the program of one partition and on a whole program that a
// partitioner has yet to split, and XLA's header does not tell them apart. The signs that do are
// not stable: a pass may schedule a module, or remove its last collective. So a tool infers the
// answer once, when it reads the module, and states it there:
//
//   HloModule m, num_partitions=4, frontend_attributes={hilo.partitioned="false"}
//
// XLA keeps such an attribute, and so do text, protos and saved executables.
#ifndef HILO_IR_PARTITIONING_H_
#define HILO_IR_PARTITIONING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "ir/module.h"

namespace hilo {

inline constexpr std::string_view kPartitionedKey = "hilo.partitioned";

std::optional<bool> StatedPartitioned(const Module& module);
void StatePartitioned(Module& module, std::optional<bool> is_partitioned);  // None removes it.

struct PartitioningGuess {
  bool is_partitioned = false;
  std::string reason;  // "it is scheduled"
};

// From the module's schedule and instructions alone.
PartitioningGuess InferPartitioned(const Module& module);

// The partitions on which the module runs: `num_partitions` if it is partitioned, as stated or else
// as inferred, and otherwise 1.
int64_t PartitionCount(const Module& module);

}  // namespace hilo

#endif  // HILO_IR_PARTITIONING_H_
