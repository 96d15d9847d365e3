// The one place where kernels are launched, alone or as a graph. A test keeps it so.
#ifndef HILO_RUNTIME_GPU_LAUNCH_H_
#define HILO_RUNTIME_GPU_LAUNCH_H_

#include <span>
#include <string>

#include "runtime/commands/program.h"
#include "runtime/gpu/context.h"

namespace hilo::gpu {

// "dot.7 (model.py:88)": the instruction of the user's module that `command` works for.
std::string DescribeCommand(const Program& program, const Command& command);

// Launches `command`'s kernel on `buffers`, the memory of its uses. An error has the driver's text,
// the kernel, its dimensions and the instruction. With launch_blocking this waits for the kernel,
// so that a fault inside it is such an error too.
absl::Status CheckedLaunch(const Context& context, const Program& program, const Command& command,
                           Function function, std::span<const Extent> buffers, Stream stream);

// `first` and `last` are the commands that the graph begins and ends with.
absl::Status CheckedGraphLaunch(const Context& context, const Program& program,
                                const Command& first, const Command& last, GraphExec graph,
                                Stream stream);

// Adds to a fault that it may be older than the call that reported it, unless it cannot be.
absl::Status ExplainFault(const Context& context, const absl::Status& status);

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_LAUNCH_H_
