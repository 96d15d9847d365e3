// What --float_check and --checksums leave behind.
#ifndef HILO_TOOLS_RUN_CHECKS_H_
#define HILO_TOOLS_RUN_CHECKS_H_

#include <span>

#include "absl/status/status.h"
#include "runtime/checks/check_log.h"
#include "runtime/executable.h"
#include "tools/run/request.h"

namespace hilo::run {

// Refuses an executable that cannot fill the logs that `request` asks for.
absl::Status RequireChecks(const Request& request, const Executable& executable);

// Saves the logs, of which there is one for each rank, and prints the first buffers that held a NaN
// or an infinity.
absl::Status WriteCheckLogs(const Request& request, std::span<const CheckLog> logs);

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_CHECKS_H_
