// Check logs, for the commands that read them.
#ifndef HILO_TOOLS_DEBUGGER_COMMANDS_LOG_FILE_H_
#define HILO_TOOLS_DEBUGGER_COMMANDS_LOG_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "runtime/checks/check_log.h"
#include "tools/debugger/commands/page.h"
#include "tools/run/report.h"

namespace hilo::debug {

absl::StatusOr<CheckLog> ReadLogFile(const std::string& path);

// "train.py:41, trip 37", or as much of that as there is.
std::string DescribePlace(const std::string& source_file, int64_t source_line,
                          Int64Span iterations);

// "log.3 (train.py:41, trip 37)"
std::string NameAndPlace(const run::Finding& finding);

// A box that says which buffer the entry is of, and what it held.
PathNode NodeFor(const CheckLog& log, const CheckEntry& entry, Tone tone);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_COMMANDS_LOG_FILE_H_
