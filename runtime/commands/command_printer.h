// A program's commands as text, for `--stage=commands`.
#ifndef HILO_RUNTIME_COMMANDS_COMMAND_PRINTER_H_
#define HILO_RUNTIME_COMMANDS_COMMAND_PRINTER_H_

#include <string>

#include "runtime/commands/program.h"

namespace hilo {

// The allocations, and then the tree. Each command shows its place in its sequence, the places
// that it waits for, and its own uses:
//
//   #2 kernel add.3 add_3 tasks=4 after #0, #1
//       read f32[8] @1[0:32]
//       write f32[8] @3[64:96]
std::string PrintCommands(const Program& program);

}  // namespace hilo

#endif  // HILO_RUNTIME_COMMANDS_COMMAND_PRINTER_H_
