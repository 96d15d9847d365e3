// Finds the first of XLA's dumps whose results have a fault.
#ifndef HILO_TOOLS_DEBUGGER_MISCOMPILE_BISECT_H_
#define HILO_TOOLS_DEBUGGER_MISCOMPILE_BISECT_H_

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/debugger/miscompile/module_comparer.h"
#include "tools/debugger/miscompile/xla_dumps.h"

namespace hilo::debug {

absl::StatusOr<std::unique_ptr<Module>> ReadDump(const Dump& dump, int64_t replicas);

// Its numbers are places among the dumps.
struct Bisection {
  size_t last_usable = 0;  // The last dump that can be run.
  ResultChange change;     // Of `first_bad` if there is one, and else of the last usable dump.
  size_t last_good = 0;
  std::optional<size_t> first_bad;  // Any dumps between these two cannot be run.
  size_t dumps_run = 0;
  std::map<size_t, std::string>
      unusable;  // Those that were tried and cannot be run, with the reason.
};

// The first dump is the comparer's reference. A change that a later pass undoes is not found.
Bisection Bisect(const std::vector<Dump>& dumps, ModuleComparer& comparer);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_MISCOMPILE_BISECT_H_
