// Which instruction of the input module to name for a command, and how users pick commands.
#ifndef HILO_RUNTIME_COMMANDS_COMMAND_ORIGIN_H_
#define HILO_RUNTIME_COMMANDS_COMMAND_ORIGIN_H_

#include <cstddef>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "runtime/commands/command.h"

namespace hilo {

// Whether the command reads values and makes new ones, as a kernel or a library call does. The
// others only move values, check them or decide what runs.
bool Computes(const Command& command);

// Several launches for one instruction have its name and its uses, and count as one command.
bool AreOneCommand(const Command& first, const Command& second);

// The instruction whose value the command's `output` is, or else the first that it works for. Null
// if it works for none.
const Origin* OriginOfOutput(const Command& command, size_t output);

// The name of the first instruction that it works for, or else its own.
const std::string& NameForUser(const Command& command);

// Accepts a command if `pattern`, a regular expression, is found in its name, or in the name, op
// name or source file of an instruction that it works for. An empty pattern accepts all. `frames`
// outlives the result.
using CommandFilter = std::function<bool(const Command&)>;
absl::StatusOr<CommandFilter> MakeCommandFilter(const std::string& pattern,
                                                const StackFrameIndex& frames);

}  // namespace hilo

#endif  // HILO_RUNTIME_COMMANDS_COMMAND_ORIGIN_H_
