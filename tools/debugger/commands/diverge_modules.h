// hilo-debug diverge FILE REFERENCE: at which instruction do two modules part?
#ifndef HILO_TOOLS_DEBUGGER_COMMANDS_DIVERGE_MODULES_H_
#define HILO_TOOLS_DEBUGGER_COMMANDS_DIVERGE_MODULES_H_

#include <string>

#include "absl/status/statusor.h"
#include "tools/debugger/commands/commands.h"
#include "tools/run/request.h"

namespace hilo::debug {

// Runs request.file and `reference_file` on one platform. `output` may be empty; see SaveExcerpts.
absl::StatusOr<Answer> DivergeModules(run::Request request, const std::string& reference_file,
                                      const std::string& output, bool signed_zeros);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_COMMANDS_DIVERGE_MODULES_H_
