// The reference interpreter as a device, so that it takes the same flags, limits and failures as
// the platforms that it judges.
#ifndef HILO_RUNTIME_CPU_INTERPRETER_DEVICE_H_
#define HILO_RUNTIME_CPU_INTERPRETER_DEVICE_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ir/instruction.h"
#include "runtime/device/device.h"

namespace hilo {

// They run the programs of Executable::ForInterpreter.
std::vector<std::unique_ptr<Device>> CreateInterpreterDevices(const ClientOptions& options);

// Runs a custom call on values of the interpreter. It gives nothing if `registry` lacks the target.
absl::StatusOr<std::optional<Literal>> CallRegistered(const CustomCallRegistry& registry,
                                                      const Instruction& call,
                                                      std::span<const Literal> operands);

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_INTERPRETER_DEVICE_H_
