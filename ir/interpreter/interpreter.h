// The reference semantics of HLO: runs a verified module as it is written, on the host.
//
// It expands nothing and shares no formula with the code generators, so that it can judge them.
// docs/numerics.md says what it defines where XLA leaves a choice.
#ifndef HILO_IR_INTERPRETER_INTERPRETER_H_
#define HILO_IR_INTERPRETER_INTERPRETER_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/mesh.h"
#include "ir/module.h"

namespace hilo {

// An instruction that has just run.
struct Observation {
  const Instruction& instruction;
  Literal& value;        // Its users see any change.
  Int64Span iterations;  // The trip of each enclosing loop, outermost first.
  int64_t rank;
};

struct InterpreterOptions {
  // Bounds the bytes of all live values: arguments, constants, temporaries and results.
  std::optional<int64_t> memory_limit;
  // Bounds the scalar operations, roughly. Past it the run fails with kResourceExhausted.
  std::optional<int64_t> work_limit;
  // Asked first about each custom call. It gives nothing for a target that it does not know.
  std::function<absl::StatusOr<std::optional<Literal>>(const Instruction&,
                                                       std::span<const Literal> operands)>
      custom_call;
  // Gives the value of an elided constant, each time that it runs. Without it they are errors.
  std::function<absl::StatusOr<Literal>(const Instruction&)> elided_constant;
  // Sees every instruction outside reducers and comparators. An error from it ends the run.
  std::function<absl::Status(const Observation&)> observer;
  // Once another thread sets this, the run fails with kCancelled at its next instruction.
  const std::atomic<bool>* cancel = nullptr;
  // What `rng` draws follows from these two and the rank. See ExecuteOptions::rng_run.
  uint64_t seed = 0;
  uint64_t rng_run = 0;
};

// Runs the entry computation on one device. There is one argument for each parameter.
absl::StatusOr<Literal> Interpret(const Module& module, std::span<const Literal> arguments,
                                  const InterpreterOptions& options = {});

// Runs it on every rank of `mesh`, with `arguments[rank]`, and gives a result for each. The ranks
// take turns on the calling thread. The limits hold for each rank.
absl::StatusOr<std::vector<Literal>> InterpretOnMesh(
    const Module& module, Mesh mesh, std::span<const std::vector<Literal>> arguments,
    const InterpreterOptions& options = {});

// The value of one instruction, with all that it calls, for constant folding. It fails on what
// depends on more than the operands: collectives, device ids and the state of the generator.
absl::StatusOr<Literal> InterpretInstruction(const Instruction& instruction,
                                             std::span<const Literal> operands,
                                             const InterpreterOptions& options = {});

}  // namespace hilo

#endif  // HILO_IR_INTERPRETER_INTERPRETER_H_
