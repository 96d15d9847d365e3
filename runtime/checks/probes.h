// Saving buffers and flipping a bit. Both are host calls that follow a command, so they need no
// compiler and work on every device.
#ifndef HILO_RUNTIME_CHECKS_PROBES_H_
#define HILO_RUNTIME_CHECKS_PROBES_H_

#include "absl/status/status.h"
#include "runtime/client.h"
#include "runtime/commands/program.h"

namespace hilo {

// Adds the commands that `options` ask for to `program`, and their functions to `custom_calls`.
absl::Status AddProbes(const LoadOptions& options, Program& program,
                       CustomCallRegistry& custom_calls);

}  // namespace hilo

#endif  // HILO_RUNTIME_CHECKS_PROBES_H_
