#include "ir/interpreter/interpreter.h"

#include <algorithm>
#include <deque>
#include <utility>

#include "ir/interpreter/collectives.h"
#include "ir/interpreter/execution.h"
#include "ir/rng_state.h"
#include "ir/status.h"

namespace hilo {
namespace {

using interpreter::Device;
using interpreter::Execution;
using interpreter::Literals;

absl::Status CheckArguments(const Computation& entry, std::span<const Literal> arguments) {
  if (arguments.size() != entry.parameters().size()) {
    return InvalidArgument(entry.name(), " has ", entry.parameters().size(), " parameters, but ",
                           arguments.size(), " arguments came");
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Instruction& parameter = *entry.parameter(i);
    if (!parameter.shape().is_static()) continue;  // Refused when it runs.
    if (arguments[i].shape() != parameter.shape() || arguments[i].is_elided()) {
      return InvalidArgument("parameter ", i, " (", parameter.name(), ") wants ", parameter.shape(),
                             ", but ", arguments[i].is_elided() ? "an elided " : "",
                             arguments[i].shape(), " came");
    }
  }
  return absl::OkStatus();
}

// Ranks in different branches of a conditional may meet at different instructions.
bool Matches(const Instruction& collective, const Instruction* other) {
  return &collective == other ||
         (other && other->opcode() == collective.opcode() && other->shape() == collective.shape() &&
          other->attributes() == collective.attributes());
}

// Completes the collective at which `device` waits, if the rest of its group has arrived too.
absl::StatusOr<bool> TryToMeet(Device& device, std::deque<Execution>& executions) {
  const Instruction& collective = *executions[device.rank].pending_collective();
  HILO_ASSIGN_OR_RETURN(const Int64s ranks,
                        interpreter::Participants(collective, *device.mesh, device.rank));
  std::vector<Literals> operands;
  for (int64_t rank : ranks) {
    if (!Matches(collective, executions[rank].pending_collective())) return false;
    operands.push_back(executions[rank].pending_operands());
  }
  HILO_ASSIGN_OR_RETURN(
      Literals values,
      interpreter::Exchange(collective, *device.mesh, ranks, operands,
                            interpreter::EvaluatorOn(device), device.wide_reducers));
  for (size_t i = 0; i < ranks.size(); ++i) {
    HILO_RETURN_IF_ERROR(executions[ranks[i]].FinishCollective(std::move(values[i])));
  }
  return true;
}

absl::Status Deadlock(const std::deque<Execution>& executions) {
  std::vector<std::string> states;
  for (const Execution& execution : executions) {
    const Instruction* collective = execution.pending_collective();
    states.push_back(StrCat("device ", states.size(),
                            collective ? " waits at " + collective->name() : " has finished"));
  }
  return FailedPrecondition("the collectives deadlock: ", StrJoin(states, ", "));
}

}  // namespace

absl::StatusOr<Literal> Interpret(const Module& module, std::span<const Literal> arguments,
                                  const InterpreterOptions& options) {
  const Literals all[] = {Literals(arguments.begin(), arguments.end())};
  HILO_ASSIGN_OR_RETURN(Literals results, InterpretOnMesh(module, Mesh(), all, options));
  return std::move(results[0]);
}

absl::StatusOr<Literals> InterpretOnMesh(const Module& module, Mesh mesh,
                                         std::span<const Literals> arguments,
                                         const InterpreterOptions& options) {
  if (arguments.size() != mesh.size()) {
    return InvalidArgument("arguments came for ", arguments.size(), " of ", mesh.size(),
                           " devices");
  }
  std::deque<Device> devices;
  std::deque<Execution> executions;
  for (int64_t rank = 0; rank < mesh.size(); ++rank) {
    HILO_RETURN_IF_ERROR(CheckArguments(*module.entry(), arguments[rank]));
    const auto [low, high] = InitialRngState(options.seed, options.rng_run, rank);
    Device& device =
        devices.emplace_back(Device{options, mesh, rank, __uint128_t{high} << 64 | low});
    executions.emplace_back(device, /*is_observed=*/true).Start(*module.entry(), arguments[rank]);
  }
  for (bool met = true; met;) {
    met = false;
    for (Device& device : devices) {
      HILO_RETURN_IF_ERROR(executions[device.rank].Run());
      if (executions[device.rank].result()) continue;
      HILO_ASSIGN_OR_RETURN(const bool now, TryToMeet(device, executions));
      met |= now;
    }
  }
  Literals results;
  for (const Execution& execution : executions) {
    if (!execution.result()) return Deadlock(executions);
    results.push_back(*execution.result());
  }
  return results;
}

absl::StatusOr<Literal> InterpretInstruction(const Instruction& instruction,
                                             std::span<const Literal> operands,
                                             const InterpreterOptions& options) {
  const auto fits = [](const Literal& value, const Instruction* operand) {
    return value.shape() == operand->shape() && !value.is_elided();
  };
  if (instruction.is(Opcode::kParameter) ||
      !std::ranges::equal(operands, instruction.operands(), fits)) {
    return InvalidArgument("the values given are not those that ", instruction.name(), " needs");
  }
  Device device{options};
  Execution execution(device, /*is_observed=*/true);
  HILO_RETURN_IF_ERROR(execution.Start(instruction, Literals(operands.begin(), operands.end())));
  HILO_RETURN_IF_ERROR(execution.Run());
  return *execution.result();
}

}  // namespace hilo
