// What devices and the client take for granted of a program.
#ifndef HILO_RUNTIME_COMMANDS_PROGRAM_VERIFIER_H_
#define HILO_RUNTIME_COMMANDS_PROGRAM_VERIFIER_H_

#include "absl/status/status.h"
#include "runtime/commands/program.h"

namespace hilo {

// Confirms that the allocations fit the source's parameters and result, that each command has its
// children and stays within its allocations, that no constant or undonated parameter is written,
// and VerifyAsync. It cannot see into machine code.
absl::Status VerifyProgram(const Program& program);

}  // namespace hilo

#endif  // HILO_RUNTIME_COMMANDS_PROGRAM_VERIFIER_H_
