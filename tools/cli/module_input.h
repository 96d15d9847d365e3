// What all tools do with the module on their command line: read it, and settle where it runs.
#ifndef HILO_TOOLS_CLI_MODULE_INPUT_H_
#define HILO_TOOLS_CLI_MODULE_INPUT_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tools/cli/flags.h"

namespace hilo {
class Module;
}

namespace hilo::cli {

struct ModuleFlags {
  int64_t num_partitions = 0;       // 0 takes the module's.
  std::optional<bool> partitioned;  // None takes the module's word, or else infers it.
  Conversions conversions;
};

// --num_partitions, of at most `most_partitions`, and --partitioned.
void AddModuleFlags(Flags& flags, ModuleFlags& target, int64_t most_partitions);

struct ModuleBytes {
  std::string bytes;
  std::string name;  // For messages.
};

// The file at `path`, or the HLO that it has been converted to.
absl::StatusOr<ModuleBytes> ReadModuleBytes(const std::string& path, const ModuleFlags& flags);

// Writes the flags into the module's header. If it had to be inferred whether the module is
// partitioned, this returns a note that tells the user.
std::optional<std::string> SettlePartitions(const ModuleFlags& flags, Module& module);

}  // namespace hilo::cli

#endif  // HILO_TOOLS_CLI_MODULE_INPUT_H_
