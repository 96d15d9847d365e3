#include "tools/pjrt/watcher.h"

#include <cstdio>
#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "ir/formats/file.h"
#include "ir/status.h"
#include "runtime/program.h"
#include "tools/exec/checks.h"
#include "tools/exec/session.h"
#include "tools/run/compiler.h"

namespace hilo::pjrt {
namespace {

using Level = run::DetectOptions::Level;

// A process makes many runs, and each gets files of its own: trace.json => trace.000012.jit_f.json.
void AddRunToPaths(int64_t number, const std::string& module, run::Request& request) {
  const std::string run = absl::StrFormat("%06d.%s", number, module);
  for (std::string* file : {&request.float_check_log, &request.checksum_log, &request.profile}) {
    if (file->empty()) continue;
    const std::string extension = std::filesystem::path(*file).extension();
    file->insert(file->size() - extension.size(), "." + run);
  }
  std::string& directory = request.load.save_buffers_directory;
  if (!directory.empty()) StrAppend(directory, "/", run);
}

bool WritesFiles(const run::Request& request) {
  return !request.float_check_log.empty() || !request.checksum_log.empty() ||
         !request.profile.empty() || !request.load.save_buffers_directory.empty();
}

std::string_view WithoutLastNewline(std::string_view text) {
  return text.ends_with('\n') ? text.substr(0, text.size() - 1) : text;
}

}  // namespace

absl::StatusOr<std::optional<Watcher>> Watcher::Create(Backend& backend,
                                                       const LoadedExecutable& loaded) {
  const run::Request& request = backend.request();
  if (!backend.detect().any() && !request.reference_platform && !WritesFiles(request)) {
    return std::nullopt;
  }
  const Executable& executable = loaded.executable();
  Watcher watcher(backend, loaded);
  if (backend.detect().any()) {
    HILO_ASSIGN_OR_RETURN(watcher.detector_, run::Detector::Create(request, backend.detect(),
                                                                   backend.client(), executable));
  }
  if (request.reference_platform) {
    HILO_ASSIGN_OR_RETURN(watcher.reference_,
                          run::CompileFor(run::ForReference(request), executable.source()));
  }
  return watcher;
}

absl::StatusOr<RunResults> Watcher::Run(absl::Span<const Buffer> arguments,
                                        bool arguments_warned_of) {
  RunResults results;
  HILO_ASSIGN_OR_RETURN(results.buffers, ExecuteAndLog(arguments));
  if (detector_) {
    HILO_RETURN_IF_ERROR(Detect(arguments, has_warned_ || arguments_warned_of, results));
  }
  if (reference_) HILO_RETURN_IF_ERROR(Compare(arguments, results.buffers));
  return results;
}

absl::StatusOr<std::vector<Buffer>> Watcher::ExecuteAndLog(
    absl::Span<const Buffer> arguments) const {
  const Client& client = backend_->client();
  run::Request request = backend_->request();
  AddRunToPaths(backend_->NextRunNumber(), name(), request);
  LoadedExecutable loaded = loaded_;
  if (!request.load.save_buffers_directory.empty()) {
    HILO_ASSIGN_OR_RETURN(loaded, client.Load(loaded_.executable(), request.load));
  }
  CheckLog log;
  Profile profile;
  const ExecuteOptions options = {
      .donate = false,
      .profile = request.profile.empty() ? nullptr : &profile,
      .check_log = loaded.executable().program().check_sites.empty() ? nullptr : &log};
  HILO_ASSIGN_OR_RETURN(std::vector<Buffer> results, client.Execute(loaded, arguments, options));
  for (const Buffer& result : results) HILO_RETURN_IF_ERROR(result.Await());
  if (options.check_log) HILO_RETURN_IF_ERROR(run::WriteCheckLogs(request, {&log, 1}));
  if (options.profile) {
    HILO_RETURN_IF_ERROR(
        WriteFile(request.profile, run::ToTraceJson(profile, loaded.executable())));
  }
  return results;
}

// A NaN spreads to every later step. So a `quiet` run is traced only if that may fail it.
absl::Status Watcher::Detect(absl::Span<const Buffer> arguments, bool quiet, RunResults& results) {
  if (quiet) {
    if (!quiet_screen_) {
      HILO_ASSIGN_OR_RETURN(quiet_screen_,
                            run::Screen::Create(backend_->client(), loaded_.executable()));
    }
    HILO_ASSIGN_OR_RETURN(const Specials seen, quiet_screen_->Check(results.buffers));
    const auto asks = [&](Level level) {
      return (backend_->detect().nan == level && seen.CallsForSearch(Special::kNan)) ||
             (backend_->detect().inf == level && seen.CallsForSearch(Special::kInf));
    };
    results.warned_of = asks(Level::kWarning);
    if (!asks(Level::kFail)) return absl::OkStatus();
  }
  HILO_ASSIGN_OR_RETURN(run::Verdict verdict, detector_->Check(arguments, results.buffers));
  if (verdict.findings.empty()) return absl::OkStatus();
  HILO_RETURN_IF_ERROR(WriteReport({.findings = std::move(verdict.findings)}));
  const std::string text = StrCat("in ", name(), ": ", WithoutLastNewline(verdict.text));
  if (verdict.fails) return FailedPrecondition(text);
  if (!quiet) std::fputs(StrCat("warning: ", text, "\n").c_str(), stderr);
  has_warned_ = results.warned_of = true;
  return absl::OkStatus();
}

absl::Status Watcher::Compare(absl::Span<const Buffer> arguments,
                              absl::Span<const Buffer> results) const {
  const run::Request& request = backend_->request();
  const Client& client = backend_->client();
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> inputs, client.TransferFromDevice(arguments));
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> got, client.TransferFromDevice(results));
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> wanted,
                        run::RunOnce(*reference_, {inputs}, run::ForReference(request)));
  const std::optional<std::string> mismatch =
      FindMismatch(Literal::FromLeaves(wanted[0].shape(), got), wanted[0], request.bounds);
  if (!mismatch) return absl::OkStatus();
  HILO_RETURN_IF_ERROR(WriteReport({.mismatch = mismatch}));
  return FailedPrecondition("in ", name(), ": ", client.platform(), " differs from ",
                            reference_->options().platform, "\n", WithoutLastNewline(*mismatch));
}

absl::Status Watcher::WriteReport(run::Report report) const {
  if (backend_->request().report.empty()) return absl::OkStatus();
  const Executable& executable = loaded_.executable();
  report.platform = Name(backend_->client().platform());
  report.arch = executable.options().arch;
  report.temp_bytes = executable.temp_bytes();
  report.kernels = executable.kernel_count();
  return WriteFile(backend_->request().report, run::ToJson(report));
}

}  // namespace hilo::pjrt
