#include "tools/cli/module_input.h"

#include <utility>

#include "ir/formats/file.h"
#include "ir/formats/limits.h"
#include "ir/partitioning.h"
#include "ir/status.h"

namespace hilo::cli {

void AddModuleFlags(Flags& flags, ModuleFlags& target, int64_t most_partitions) {
  flags.Add("num_partitions", &target.num_partitions, "N", "Replaces the module's own number", 1,
            most_partitions);
  flags.AddSwitch("partitioned", "Whether the module is partitioned already; else inferred",
                  [&target](bool value) { target.partitioned = value; });
  flags.ReceiveConversions(&target.conversions);
}

absl::StatusOr<ModuleBytes> ReadModuleBytes(const std::string& path, const ModuleFlags& flags) {
  const auto conversion = flags.conversions.find(path);
  const bool is_converted = conversion != flags.conversions.end();
  HILO_ASSIGN_OR_RETURN(std::string bytes,
                        ReadFile(is_converted ? conversion->second : path, kMostModuleBytes));
  // The lines of a conversion are not those of the user's file.
  return ModuleBytes{std::move(bytes),
                     StrCat(path == "-" ? "<stdin>" : path, is_converted ? " (as HLO)" : "")};
}

std::optional<std::string> SettlePartitions(const ModuleFlags& flags, Module& module) {
  ModuleHeader& header = module.header();
  if (flags.num_partitions > 0) header.num_partitions = flags.num_partitions;
  if (flags.partitioned) {
    header.is_partitioned = flags.partitioned;
    header.partitioning_evidence.clear();
  }
  SettlePartitioning(module);
  const int64_t partitions = header.num_partitions;
  const std::string& reason = header.partitioning_evidence;
  if (partitions == 1 || reason.empty()) return std::nullopt;
  if (*header.is_partitioned) {
    return StrCat(module.name(), " is taken to be already partitioned, since ", reason,
                  ", and runs on ", partitions,
                  " partitions; --partitioned=false runs it whole, on one");
  }
  return StrCat(module.name(), " is taken to be not yet partitioned, since ", reason,
                ", and runs whole, on one partition; --partitioned runs it on all ", partitions);
}

}  // namespace hilo::cli
