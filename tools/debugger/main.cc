// hilo-debug: names the instruction that is at fault. See docs/debugging.md and docs/checkers.md.
#include "tools/cli/process.h"
#include "tools/debugger/commands/commands.h"
#include "tools/library/mains.h"

int hilo::DebugMain(int argc, char** argv) {
  return hilo::cli::RunTool([&] { return hilo::debug::RunCommandLine(argc, argv); });
}
