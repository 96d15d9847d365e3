// Compares the checksums of two runs of one program.
#ifndef HILO_TOOLS_DEBUGGER_CHECKS_COMPARE_LOGS_H_
#define HILO_TOOLS_DEBUGGER_CHECKS_COMPARE_LOGS_H_

#include <cstddef>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/checks/check_log.h"

namespace hilo::debug {

// Each number is the index of an entry, which is the same in both logs.
struct LogComparison {
  std::optional<size_t> culprit;  // The first output that differs, of a command whose inputs agree.
  std::optional<size_t> first;    // The first entry that differs at all.
  std::vector<size_t> outputs;    // The first differing entry of each output that has one.
};

// Both logs have only checksums. Fails if they are not of the same commands. Where the runs take
// different branches or trips the comparison ends, and that counts as a difference.
absl::StatusOr<LogComparison> CompareLogs(const CheckLog& a, const CheckLog& b);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_CHECKS_COMPARE_LOGS_H_
