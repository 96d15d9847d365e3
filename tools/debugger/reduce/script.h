// The user's command, which says whether a module still shows the fault.
#ifndef HILO_TOOLS_DEBUGGER_REDUCE_SCRIPT_H_
#define HILO_TOOLS_DEBUGGER_REDUCE_SCRIPT_H_

#include <string>

#include "absl/status/statusor.h"

namespace hilo::debug {

// Runs `command` in a shell, with `path` as one more argument, no input, and both its outputs in
// the file `output`. Gives its exit status. After `seconds`, if that is not 0, it is killed with
// all that it started.
absl::StatusOr<int> RunScript(const std::string& command, const std::string& path,
                              const std::string& output, double seconds);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_REDUCE_SCRIPT_H_
