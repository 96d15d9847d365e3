// The commands of hilo-debug. Each answers one question, for a person, a script and a browser.
//
// To add one, write a file beside log.cc, which is the simplest, and declare and list its function
// below.
#ifndef HILO_TOOLS_DEBUGGER_COMMANDS_COMMANDS_H_
#define HILO_TOOLS_DEBUGGER_COMMANDS_COMMANDS_H_

#include <array>
#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "tools/cli/files.h"
#include "tools/cli/flags.h"
#include "tools/debugger/html/page.h"

namespace hilo::debug {

struct Answer {
  std::string text;                     // For standard output.
  std::function<std::string()> report;  // For --report: JSON.
  std::function<Page()> page;           // For --html.
  bool check_fired = false;             // The tool exits with status 3.
};

struct Subcommand {
  cli::Flags* flags = nullptr;
  // These are called once the flags are parsed.
  std::function<cli::Files()> files;  // All that it reads and writes, but --report and --html.
  std::function<absl::StatusOr<Answer>()> run;
  std::function<std::string()> find_misuse;  // Of the flags together, or empty. Optional.
};

// Each adds a command to `tool`, with its flags but for --report and --html.
Subcommand AddNanCommand(cli::Flags& tool);
Subcommand AddDeterminismCommand(cli::Flags& tool);
Subcommand AddDivergeCommand(cli::Flags& tool);
Subcommand AddPassesCommand(cli::Flags& tool);
Subcommand AddMemoryCommand(cli::Flags& tool);
Subcommand AddReduceCommand(cli::Flags& tool);
Subcommand AddLogCommand(cli::Flags& tool);

// In the order of --help.
inline constexpr std::array kCommands = {
    AddNanCommand,    AddDeterminismCommand, AddDivergeCommand, AddPassesCommand,
    AddMemoryCommand, AddReduceCommand,      AddLogCommand,
};

// Runs the command that the arguments name, and writes its answer. Returns the exit status.
int RunCommandLine(int argc, char** argv);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_COMMANDS_COMMANDS_H_
