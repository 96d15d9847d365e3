#include "tools/debugger/nan/replay.h"

#include <utility>

#include "ir/status.h"

namespace hilo::debug {
namespace {

run::Options ForReplay(run::Options request, const Executable& executable) {
  const CompileOptions& options = executable.options();
  request.compile = {.platform = options.platform,
                     .arch = options.arch,
                     .fast_math = options.fast_math,
                     .num_replicas = executable.mesh().replicas};
  request.cache_directory = request.load.save_buffers_directory = request.report = "";
  request.client.inject = {};
  request.timeout_seconds = 0;  // A trace is slower than the run, which has ended in time.
  request.make_result_check = nullptr;
  return request;
}

}  // namespace

absl::StatusOr<Replay> ReplayOf(const run::Options& request, const Executable& executable,
                                const run::Arguments& arguments) {
  Replay replay = {executable, ForReplay(request, executable)};
  replay.run = [&arguments](const Executable& other,
                            const run::Options& how) -> absl::StatusOr<run::Outcome> {
    HILO_ASSIGN_OR_RETURN(const run::Session session, run::Session::Create(other, how));
    return session.Run(arguments);
  };
  // Each process knows its own arguments, and all must make the same trace.
  if (request.world != nullptr) return replay;
  for (const std::vector<Literal>& own : arguments) {
    const std::vector<Literal> leaves = Literal::Tuple(own).Leaves();
    replay.arguments.resize(leaves.size());
    for (size_t i = 0; i < leaves.size(); ++i) replay.arguments[i] |= FindSpecials(leaves[i]);
  }
  return replay;
}

absl::StatusOr<Replay> ReplayOf(const run::Options& request, const Executable& executable,
                                const Client& client, absl::Span<const Buffer> arguments,
                                uint64_t rng_run) {
  Replay replay = {executable, ForReplay(request, executable)};
  replay.run = [client, rng_run, buffers = std::vector(arguments.begin(), arguments.end())](
                   const Executable& other,
                   const run::Options& how) -> absl::StatusOr<run::Outcome> {
    HILO_ASSIGN_OR_RETURN(const LoadedExecutable loaded, client.Load(other, how.load));
    run::Outcome outcome;
    CheckLog* log = other.options().float_check ? &outcome.logs.emplace_back() : nullptr;
    HILO_ASSIGN_OR_RETURN(
        const std::vector<Buffer> results,
        client.Execute(loaded, buffers, {.donate = false, .rng_run = rng_run, .check_log = log}));
    HILO_ASSIGN_OR_RETURN(const std::vector<Literal> leaves, client.TransferFromDevice(results));
    const Shape shape = other.source().entry()->root()->shape().WithoutLayouts();
    outcome.results.push_back(Literal::FromLeaves(shape, leaves));
    return outcome;
  };
  for (const Buffer& argument : arguments) {
    Specials& held = replay.arguments.emplace_back();
    if (!CanHoldSpecials(argument.shape().type())) continue;
    HILO_ASSIGN_OR_RETURN(const std::vector<Literal> value, client.TransferFromDevice({argument}));
    held = FindSpecials(value[0]);
  }
  return replay;
}

}  // namespace hilo::debug
