// Runs a module, and shows the host its values as they are made.
#ifndef HILO_TOOLS_DEBUGGER_VALUES_WATCH_H_
#define HILO_TOOLS_DEBUGGER_VALUES_WATCH_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "runtime/custom_call.h"
#include "runtime/executable.h"
#include "tools/debugger/values/flat_module.h"
#include "tools/run/session.h"

namespace hilo::debug {

// One value of one instruction of a FlatModule.
struct WatchedValue {
  Instruction* instruction = nullptr;
  int64_t rank = 0;
  int64_t run = 0;  // How often its computation has run before on that rank.
  std::span<const ArrayView> leaves;

  // From WatchCommands alone.
  std::string_view command;
  InstructionSpan outputs;  // All that are seen of the command.
  Int64s iterations;

  absl::StatusOr<Literal> Copy() const;
};

// It is never called from two threads at once. An error ends the run.
using Watcher = absl::FunctionRef<absl::Status(const WatchedValue&)>;

// Shows whatever a command writes that is the exact value of an instruction. The kernels stay as
// they are, so a fault in one of them does too. Returns the result of each rank.
absl::StatusOr<std::vector<Literal>> WatchCommands(const FlatModule& flat,
                                                   const Executable& executable,
                                                   const run::Options& request,
                                                   const run::Arguments& arguments,
                                                   Watcher watcher);

// Shows the instructions that are asked for, on any platform, by compiling with taps.
absl::StatusOr<std::vector<Literal>> WatchInstructions(FlatModule& flat, InstructionSpan watched,
                                                       const run::Options& request,
                                                       const run::Arguments& arguments,
                                                       Watcher watcher);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_VALUES_WATCH_H_
