// hilo-exec: runs a saved executable, with no compiler. See docs/tools.md.
#include <optional>
#include <string>
#include <utility>

#include "ir/formats/file.h"
#include "ir/formats/limits.h"
#include "ir/status.h"
#include "tools/cli/process.h"
#include "tools/debugger/checks/log_files.h"
#include "tools/library/mains.h"
#include "tools/run/job.h"
#include "tools/run/main/deliver.h"
#include "tools/run/main/feeds.h"
#include "tools/run/processes.h"

namespace hilo::run {
namespace {

constexpr char kSummary[] = "Runs an executable that hilo-opt --stage=executable saved.";

constexpr char kExamples[] = R"(  hilo-opt model.hlo --stage=executable -o model.hilo
  hilo-exec model.hilo --inputs=in.npz --outputs=out.npz
  hilo-exec model.hilo --num_repeats=100 --profile=trace.json
  hilo-exec model.hilo --reference_platform=interpreter
)";

absl::StatusOr<Executable> ReadExecutable(const std::string& path, double& decode_seconds) {
  HILO_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path, kMostModuleBytes));
  const Stopwatch stopwatch;
  absl::StatusOr<Executable> executable = Executable::Load(bytes);
  HILO_RETURN_IF_ERROR(WithContext(executable.status(), path == "-" ? "<stdin>" : path));
  decode_seconds = stopwatch.Seconds();
  return executable;
}

absl::StatusOr<Job> LoadAndRun(Request& request, const cli::Flags& flags, Feeds& feeds) {
  double decode_seconds = 0;
  HILO_ASSIGN_OR_RETURN(const Executable executable, ReadExecutable(request.file, decode_seconds));

  const Platform platform = request.compile.platform;
  request.compile = executable.options();
  if (flags.Given("platform")) request.compile.platform = platform;
  const Module& module = executable.source();
  HILO_RETURN_IF_ERROR(AgreeOnRun(request, module, /*may_replicate=*/false));
  HILO_RETURN_IF_ERROR(CheckFiles(request, executable.mesh().size()));
  HILO_RETURN_IF_ERROR(feeds.Connect(module, executable.mesh().size(),
                                     request.reference_platform.has_value(), request));
  WarnOfIdleFlags(flags, request);
  if (!request.reference_platform) {
    flags.WarnIfGiven({"abs_error_bound", "rel_error_bound"}, "without --reference_platform");
  }
  HILO_ASSIGN_OR_RETURN(Arguments arguments,
                        LoadArguments(request, module, executable.mesh().size()));
  const Arguments for_reference = request.reference_platform ? arguments : Arguments();
  HILO_RETURN_IF_ERROR(debug::RequireChecks(request, executable));
  HILO_ASSIGN_OR_RETURN(Job job, RunJob(request, executable, std::move(arguments)));
  job.statistics.compile_seconds += decode_seconds;
  if (request.reference_platform) {
    const Executable reference = Executable::ForInterpreter(module, ForReference(request).compile);
    HILO_RETURN_IF_ERROR(CompareWithReference(request, reference, for_reference, job));
  }
  HILO_RETURN_IF_ERROR(feeds.Finish());
  return job;
}

int Main(int argc, char** argv) {
  Request request;
  cli::Flags flags("hilo-exec", kSummary, kExamples);
  flags.AddPositional("FILE", &request.file, "A saved executable; - is standard input");
  AddInputFlags(flags, request);
  AddOutputFlags(flags, request);
  AddDeviceFlags(flags, request);
  AddMpiFlags(flags, request);
  AddReferenceFlags(flags, request);
  Feeds feeds;
  feeds.AddFlags(flags);
  if (const std::optional<int> status = flags.Parse(argc, argv)) return *status;
  if (request.reference_platform.value_or(Platform::kInterpreter) != Platform::kInterpreter) {
    return cli::UsageError(
        "hilo-exec has no compiler, so its one reference platform is interpreter");
  }
  request.keeps_arguments = request.reference_platform.has_value();
  return RunAndDeliver(
      request, [&](std::vector<debug::Finding>&) { return LoadAndRun(request, flags, feeds); });
}

}  // namespace
}  // namespace hilo::run

int hilo::ExecMain(int argc, char** argv) {
  return hilo::cli::RunTool([&] { return hilo::run::Main(argc, argv); });
}
