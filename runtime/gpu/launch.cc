#include "runtime/gpu/launch.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "ir/status.h"

namespace hilo::gpu {
namespace {

absl::Status LaunchAndWait(const Context& context, const Launch& launch, Function function,
                           std::span<const Extent> buffers, Stream stream) {
  if (launch.tasks == 0) return absl::OkStatus();  // Both vendors refuse an empty grid.
  if (launch.tasks < 0 || launch.tasks > INT32_MAX) return InvalidArgument("too many blocks");
  absl::InlinedVector<uint64_t, 16> arguments;
  const auto pass = [&](const Extent& buffer) {
    arguments.push_back(reinterpret_cast<uintptr_t>(buffer.data));
  };
  if (launch.passed_buffers.empty()) std::ranges::for_each(buffers, pass);
  for (const int64_t i : launch.passed_buffers) pass(buffers[i]);
  arguments.insert(arguments.end(), launch.immediates.begin(), launch.immediates.end());
  const KernelCall call{function,
                        static_cast<uint32_t>(launch.tasks),
                        static_cast<uint32_t>(launch.threads_per_block),
                        arguments,
                        buffers,
                        static_cast<uint32_t>(launch.dynamic_shared_bytes)};
  HILO_RETURN_IF_ERROR(context.driver->LaunchKernel(call, stream));
  return context.launch_blocking ? context.driver->SynchronizeStream(stream) : absl::OkStatus();
}

}  // namespace

std::string DescribeCommand(const Program& program, const Command& command) {
  if (command.origins.empty() || !command.origins[0] || !program.source) return command.name;
  const Origin& origin = *command.origins[0];
  const std::vector<SourceLocation> stack =
      CallStack(origin, program.source->header().stack_frames);
  return stack.empty() ? origin.instruction : StrCat(origin.instruction, " (", stack[0], ")");
}

absl::Status CheckedLaunch(const Context& context, const Program& program, const Command& command,
                           Function function, std::span<const Extent> buffers, Stream stream) {
  const Launch& launch = *command.launch();
  const absl::Status status = LaunchAndWait(context, launch, function, buffers, stream);
  if (status.ok()) return status;
  return Annotate(status, StrCat("launching kernel ", program.kernels[launch.kernel].symbol, " (",
                                 launch.tasks, " blocks of ", launch.threads_per_block,
                                 " threads) for ", DescribeCommand(program, command), ": "));
}

absl::Status CheckedGraphLaunch(const Context& context, const Program& program,
                                const Command& first, const Command& last, GraphExec graph,
                                Stream stream) {
  const absl::Status status = context.driver->LaunchGraph(graph, stream);
  if (status.ok()) return status;
  return Annotate(status, StrCat("launching the graph from ", DescribeCommand(program, first),
                                 " to ", DescribeCommand(program, last), ": "));
}

absl::Status ExplainFault(const Context& context, const absl::Status& status) {
  if (status.ok()) return status;
  std::string notes;
  if (IsSticky(status) && !context.launch_blocking) {
    notes = "\n  note: the fault may be older than this call; --launch_blocking names its kernel";
  }
  return Annotate(status, StrCat(context.name, ": "), notes);
}

}  // namespace hilo::gpu
