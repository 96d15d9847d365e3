#include "tools/pjrt/run_checks.h"

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/strings/str_format.h"
#include "ir/formats/file.h"
#include "ir/status.h"
#include "runtime/commands/program.h"
#include "tools/debugger/checks/log_files.h"
#include "tools/pjrt/watcher.h"
#include "tools/run/compiler.h"
#include "tools/run/profile_trace.h"
#include "tools/run/session.h"

namespace hilo::pjrt {
namespace {

// A process makes many runs, and each gets files of its own: trace.json => trace.000012.jit_f.json.
void AddRunToPaths(int64_t number, const std::string& module, run::Options& options) {
  const std::string run = absl::StrFormat("%06d.%s", number, module);
  for (std::string* file : {&options.float_check_log, &options.checksum_log, &options.profile}) {
    if (file->empty()) continue;
    const std::string extension = std::filesystem::path(*file).extension();
    file->insert(file->size() - extension.size(), "." + run);
  }
  std::string& directory = options.load.save_buffers_directory;
  if (!directory.empty()) StrAppend(directory, "/", run);
}

bool WritesFiles(const run::Options& options) {
  return !options.float_check_log.empty() || !options.checksum_log.empty() ||
         !options.profile.empty() || !options.load.save_buffers_directory.empty();
}

std::string_view WithoutLastNewline(std::string_view text) {
  return text.ends_with('\n') ? text.substr(0, text.size() - 1) : text;
}

}  // namespace

absl::StatusOr<std::unique_ptr<RunChecks>> RunChecks::Create(Backend& backend,
                                                             const LoadedExecutable& loaded) {
  const run::Options& options = backend.options();
  if (!backend.detect().any() && !options.reference_platform && !WritesFiles(options)) {
    return nullptr;
  }
  const Executable& executable = loaded.executable();
  auto checks = std::make_unique<RunChecks>(backend, loaded);
  if (backend.detect().any()) {
    HILO_ASSIGN_OR_RETURN(checks->watcher_, NanWatcher::Create(backend, executable));
  }
  if (options.reference_platform) {
    HILO_ASSIGN_OR_RETURN(checks->reference_,
                          run::CompileFor(run::ForReference(options), executable.source()));
  }
  return checks;
}

absl::StatusOr<RunResults> RunChecks::Run(absl::Span<const Buffer> arguments,
                                          const PendingFindings& of_arguments,
                                          ExecuteOptions options) const {
  const uint64_t rng_run = loaded_.TakeRngRun();  // A replay must draw the same numbers.
  options.rng_run = rng_run;
  options.donate = false;
  options.blocking = true;
  RunResults results;
  HILO_ASSIGN_OR_RETURN(results.buffers, ExecuteAndRecord(arguments, options));
  if (watcher_) {
    HILO_ASSIGN_OR_RETURN(results.findings,
                          watcher_->Inspect({{arguments.begin(), arguments.end()}, rng_run},
                                            of_arguments, results.buffers));
  }
  if (reference_) HILO_RETURN_IF_ERROR(CompareWithReference(arguments, results.buffers, rng_run));
  return results;
}

absl::StatusOr<std::vector<Buffer>> RunChecks::ExecuteAndRecord(absl::Span<const Buffer> arguments,
                                                                ExecuteOptions options) const {
  const Client& client = backend_.client();
  const Executable& executable = loaded_.executable();
  run::Options files = backend_.options();
  AddRunToPaths(backend_.NextRunNumber(), executable.source().name(), files);
  LoadedExecutable loaded = loaded_;
  if (!files.load.save_buffers_directory.empty()) {  // The directory is fixed by the load.
    HILO_ASSIGN_OR_RETURN(loaded, client.Load(executable, files.load));
  }
  CheckLog log;
  Profile profile;
  if (!files.profile.empty()) options.profile = &profile;
  if (!executable.program().check_sites.empty()) options.check_log = &log;
  HILO_ASSIGN_OR_RETURN(std::vector<Buffer> results, client.Execute(loaded, arguments, options));
  if (!results.empty()) HILO_RETURN_IF_ERROR(results[0].Await());
  if (options.check_log) HILO_RETURN_IF_ERROR(debug::WriteCheckLogs(files, {&log, 1}));
  if (options.profile) {
    HILO_RETURN_IF_ERROR(WriteFile(files.profile, run::ToTraceJson(profile, executable)));
  }
  return results;
}

absl::Status RunChecks::CompareWithReference(absl::Span<const Buffer> arguments,
                                             absl::Span<const Buffer> results,
                                             uint64_t rng_run) const {
  run::Options options = backend_.options();
  options.rng_run = rng_run;
  const Client& client = backend_.client();
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> inputs, client.TransferFromDevice(arguments));
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> got, client.TransferFromDevice(results));
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> wanted,
                        run::RunOnce(*reference_, {inputs}, run::ForReference(options)));
  const std::optional<std::string> mismatch =
      FindMismatch(Literal::FromLeaves(wanted[0].shape(), got), wanted[0], options.bounds);
  if (!mismatch) return absl::OkStatus();
  const Executable& executable = loaded_.executable();
  HILO_RETURN_IF_ERROR(backend_.WriteReport(executable, {.run = {.mismatch = mismatch}}));
  return FailedPrecondition("in ", executable.source().name(), ": ", client.platform(),
                            " differs from ", reference_->options().platform, "\n",
                            WithoutLastNewline(*mismatch));
}

}  // namespace hilo::pjrt
