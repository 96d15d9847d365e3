#include "ir/partitioning.h"

#include <vector>

#include "ir/str_cat.h"

namespace hilo {

std::optional<bool> StatedPartitioned(const Module& module) {
  for (const auto& [key, value] : module.header().frontend_attributes) {
    if (key == kPartitionedKey) return value == "true";
  }
  return std::nullopt;
}

void StatePartitioned(Module& module, std::optional<bool> is_partitioned) {
  StringPairs& attributes = module.header().frontend_attributes;
  std::erase_if(attributes, [](const auto& pair) { return pair.first == kPartitionedKey; });
  if (is_partitioned) attributes.emplace_back(kPartitionedKey, *is_partitioned ? "true" : "false");
}

// XLA schedules a module after it has partitioned it. Without that sign, a partitioned module has
// ranks that tell each other apart, or exchange data.
PartitioningGuess InferPartitioned(const Module& module) {
  if (module.header().is_scheduled) return {true, "it is scheduled"};
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      if (instruction->is(Opcode::kPartitionId) || IsCollective(instruction->opcode())) {
        return {true, StrCat("it has the ", instruction->opcode(), " ", instruction->name())};
      }
    }
  }
  return {false, "it has no schedule, no collective and no partition-id"};
}

int64_t PartitionCount(const Module& module) {
  const int64_t partitions = module.header().num_partitions;
  if (partitions == 1) return 1;
  const std::optional<bool> stated = StatedPartitioned(module);
  return (stated ? *stated : InferPartitioned(module).is_partitioned) ? partitions : 1;
}

}  // namespace hilo
