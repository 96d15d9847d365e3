// The files that --float_check and --checksums write, and what a run says about them.
#ifndef HILO_TOOLS_DEBUGGER_CHECKS_LOG_FILES_H_
#define HILO_TOOLS_DEBUGGER_CHECKS_LOG_FILES_H_

#include <span>

#include "absl/status/status.h"
#include "runtime/checks/check_log.h"
#include "runtime/executable.h"
#include "tools/run/options.h"

namespace hilo::debug {

// Refuses an executable that cannot fill the logs that `request` asks for.
absl::Status RequireChecks(const run::Options& request, const Executable& executable);

// Saves the logs, of which there is one for each rank, and prints the first buffers that held a NaN
// or an infinity.
absl::Status WriteCheckLogs(const run::Options& request, std::span<const CheckLog> logs);

absl::StatusOr<CheckLog> ReadLogFile(const std::string& path);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_CHECKS_LOG_FILES_H_
