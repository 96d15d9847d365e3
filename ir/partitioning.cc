#include "ir/partitioning.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/str_cat.h"

namespace hilo {
namespace {

struct Inference {
  bool is_partitioned = false;
  std::string evidence;
};

// XLA schedules a module after it has partitioned it. Without that sign, a partitioned module has
// ranks that tell each other apart, or exchange data. So does the body of a shard_map.
Inference InferPartitioned(const Module& module) {
  if (module.header().is_scheduled) return {true, "it is scheduled"};
  const Instruction* collective = nullptr;
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      if (IsEdgeOfShardMap(*instruction)) return {false, "it has a shard_map"};
      const Opcode opcode = instruction->opcode();
      if (!collective && (opcode == Opcode::kPartitionId || IsCollective(opcode))) {
        collective = instruction;
      }
    }
  }
  if (!collective) return {false, "it has no schedule, no collective and no partition-id"};
  return {true, StrCat("it has the ", collective->opcode(), " ", collective->name())};
}

// A value other than "true" and "false" is left for the verifier to refuse.
bool IsStatement(const std::pair<std::string, std::string>& attribute) {
  return attribute.first == kPartitionedKey &&
         (attribute.second == "true" || attribute.second == "false");
}

std::optional<bool> Stated(const ModuleHeader& header) {
  if (header.is_partitioned) return header.is_partitioned;
  const auto found = std::ranges::find_if(header.frontend_attributes, IsStatement);
  if (found == header.frontend_attributes.end()) return std::nullopt;
  return found->second == "true";
}

}  // namespace

bool IsEdgeOfShardMap(const Instruction& instruction) {
  const std::string& target = instruction.Get(attr::kCustomCallTarget);
  return target == "SPMDFullToShardShape" || target == "xla.sdy.GlobalToLocalShape" ||
         target == "SPMDShardToFullShape" || target == "xla.sdy.LocalToGlobalShape";
}

bool NeedsPartitioning(const Module& module) {
  if (module.header().num_partitions == 1) return false;
  // Only a module that a program has built, and not read, can lack the statement.
  const std::optional<bool> stated = Stated(module.header());
  return !(stated ? *stated : InferPartitioned(module).is_partitioned);
}

void SettlePartitioning(Module& module) {
  ModuleHeader& header = module.header();
  header.is_partitioned = Stated(header);
  std::erase_if(header.frontend_attributes, IsStatement);
  if (header.is_partitioned || header.num_partitions == 1) return;
  Inference inference = InferPartitioned(module);
  header.is_partitioned = inference.is_partitioned;
  header.partitioning_evidence = std::move(inference.evidence);
}

StringPairs FrontendAttributesToWrite(const Module& module) {
  const ModuleHeader& header = module.header();
  StringPairs attributes = header.frontend_attributes;
  if (!header.is_partitioned) return attributes;
  const bool was_inferred = !header.partitioning_evidence.empty();
  if (was_inferred && InferPartitioned(module).is_partitioned == *header.is_partitioned) {
    return attributes;
  }
  std::erase_if(attributes, IsStatement);
  attributes.emplace_back(kPartitionedKey, *header.is_partitioned ? "true" : "false");
  return attributes;
}

}  // namespace hilo
