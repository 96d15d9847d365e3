#include "tools/pjrt/watcher.h"

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "ir/formats/file.h"
#include "ir/status.h"
#include "ir/worklist.h"
#include "runtime/commands/program.h"
#include "tools/debugger/checks/log_files.h"
#include "tools/run/compiler.h"
#include "tools/run/profile_trace.h"
#include "tools/run/session.h"

namespace hilo::pjrt {
namespace {

using Level = debug::DetectOptions::Level;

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

// The most memory that the suspect of `result` may keep alive: enough for the operands of a select.
int64_t MostBytesOfEvidence(const Buffer& result) {
  return (1 << 20) + 3 * result.shape().byte_size();
}

// Whether a NaN anywhere in an operand is sure to be in the result.
bool KeepsEveryNan(const Instruction& x) {
  using enum Opcode;
  constexpr Opcode kKeepers[] = {kAbs,  kAdd,     kBroadcast, kConcatenate, kConvert,  kCos,
                                 kCopy, kDivide,  kDot,       kExp,         kLog,      kLogistic,
                                 kSin,  kMaximum, kMinimum,   kMultiply,    kNegate,   kReshape,
                                 kSqrt, kRsqrt,   kSubtract,  kTanh,        kTranspose};
  return std::ranges::count(kKeepers, x.opcode()) > 0 && x.shape().element_count() > 0 &&
         debug::CanHoldSpecials(x.shape().type());
}

// The suspect of an argument whose NaNs all reach the one result, or null. It then serves for the
// result too, so that arithmetic on a NaN costs no search.
std::shared_ptr<Suspect> PassedOn(const Module& module, const Suspects& of_arguments) {
  UniqueWorklist<const Instruction*> pending(module.entry()->root());
  while (const Instruction* x = pending.Pop()) {
    if (!KeepsEveryNan(*x)) continue;
    for (const Instruction* operand : x->operands()) pending.Push(operand);
  }
  for (const Instruction* parameter : module.entry()->parameters()) {
    const std::shared_ptr<Suspect>& suspect = of_arguments[parameter->parameter_number()];
    if (suspect && pending.WasPushed(parameter)) return suspect;
  }
  return nullptr;
}

}  // namespace

absl::StatusOr<std::shared_ptr<const Watcher>> Watcher::Create(Backend& backend,
                                                               const LoadedExecutable& loaded) {
  const run::Request& request = backend.request();
  if (!backend.detect().any() && !request.reference_platform && !WritesFiles(request)) {
    return nullptr;
  }
  const Executable& executable = loaded.executable();
  auto watcher = std::make_shared<Watcher>(backend, loaded);
  if (backend.detect().any()) {
    HILO_ASSIGN_OR_RETURN(
        watcher->detector_,
        debug::Detector::Create(request, backend.detect(), backend.client(), executable));
  }
  if (request.reference_platform) {
    HILO_ASSIGN_OR_RETURN(watcher->reference_,
                          run::CompileFor(run::ForReference(request), executable.source()));
  }
  return watcher;
}

Watcher::Watcher(Backend& backend, LoadedExecutable loaded)
    : backend_(backend), loaded_(std::move(loaded)) {}

absl::StatusOr<RunResults> Watcher::Run(absl::Span<const Buffer> arguments,
                                        const Suspects& of_arguments,
                                        ExecuteOptions options) const {
  const uint64_t rng_run = options.rng_run.value_or(0);
  RunResults results;
  HILO_ASSIGN_OR_RETURN(results.buffers, ExecuteAndLog(arguments, options));
  if (detector_) {
    HILO_ASSIGN_OR_RETURN(results.suspects, Detect({{arguments.begin(), arguments.end()}, rng_run},
                                                   of_arguments, results.buffers));
  }
  if (reference_) HILO_RETURN_IF_ERROR(Compare(arguments, results.buffers, rng_run));
  return results;
}

absl::StatusOr<std::vector<Buffer>> Watcher::ExecuteAndLog(absl::Span<const Buffer> arguments,
                                                           ExecuteOptions options) const {
  const Client& client = backend_.client();
  run::Request request = backend_.request();
  AddRunToPaths(backend_.NextRunNumber(), name(), request);
  LoadedExecutable loaded = loaded_;
  if (!request.load.save_buffers_directory.empty()) {
    HILO_ASSIGN_OR_RETURN(loaded, client.Load(loaded_.executable(), request.load));
  }
  CheckLog log;
  Profile profile;
  options.donate = false;
  if (!request.profile.empty()) options.profile = &profile;
  if (!loaded.executable().program().check_sites.empty()) options.check_log = &log;
  HILO_ASSIGN_OR_RETURN(std::vector<Buffer> results, client.Execute(loaded, arguments, options));
  for (const Buffer& result : results) HILO_RETURN_IF_ERROR(result.Await());
  if (options.check_log) HILO_RETURN_IF_ERROR(debug::WriteCheckLogs(request, {&log, 1}));
  if (options.profile) {
    HILO_RETURN_IF_ERROR(
        WriteFile(request.profile, run::ToTraceJson(profile, loaded.executable())));
  }
  return results;
}

absl::StatusOr<Suspects> Watcher::Detect(debug::Detector::Run run, const Suspects& of_arguments,
                                         absl::Span<const Buffer> results) const {
  if (!has_run_.exchange(true)) FindCallSite();
  HILO_ASSIGN_OR_RETURN(run.seen, detector_->Check(results));
  if (!options().Asks(run.seen)) return Suspects();

  // A NaN spreads to every later step. So after a warning, a run is searched only if it may fail.
  const auto was_raised = [](const std::shared_ptr<Suspect>& x) { return x && x->was_raised(); };
  const bool follows_warning = has_warned_ || std::ranges::any_of(of_arguments, was_raised);
  if (follows_warning && !options().Asks(Level::kFail, run.seen)) {
    return Suspects(results.size(), std::make_shared<Suspect>());
  }

  Suspect::Evidence evidence = {shared_from_this(), std::move(run), of_arguments, FindCallSite()};
  if (evidence.call_site.is_inside_jax || evidence.call_site.is_jax_function) {
    return Defer(std::move(evidence), results);
  }
  const auto suspect = std::make_shared<Suspect>(std::move(evidence), /*most_bytes=*/0);
  HILO_RETURN_IF_ERROR(suspect->Raise());
  return Suspects(results.size(), suspect->was_raised() ? suspect : nullptr);
}

CallSite Watcher::FindCallSite() const {
  CallSite site = backend_.python().FindCallSite();
  if (site.is_jax_function) is_jax_function_ = true;
  site.is_jax_function = is_jax_function_;
  return site;
}

// Gives each result that holds such a value a suspect of its own, since the user may read only one.
absl::StatusOr<Suspects> Watcher::Defer(Suspect::Evidence evidence,
                                        absl::Span<const Buffer> results) const {
  const Module& module = loaded_.executable().source();
  if (options().inf == Level::kOff) {
    if (auto passed_on = PassedOn(module, evidence.of_arguments)) return Suspects{passed_on};
  }
  // A later search would call back at a time that the user does not expect.
  const bool can_wait = !HasInstruction(module, IsCallback);
  Suspects suspects(results.size());
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    if (!debug::CanHoldSpecials(results[i].shape().type())) continue;
    if (results.size() > 1) {
      HILO_ASSIGN_OR_RETURN(const std::vector<Literal> value,
                            backend_.client().TransferFromDevice({results[i]}));
      evidence.run.seen = debug::FindSpecials(value[0]);
    }
    if (!options().Asks(evidence.run.seen)) continue;
    evidence.run.result = i;
    suspects[i] =
        std::make_shared<Suspect>(evidence, can_wait ? MostBytesOfEvidence(results[i]) : 0);
  }
  return suspects;
}

bool Watcher::has_one_source_line() const {
  const Module& module = loaded_.executable().source();
  std::string line;
  return !HasInstruction(module, [&](const Instruction& x) {
    if (!x.metadata()) return false;
    const std::vector<SourceLocation> stack =
        CallStack(*x.metadata(), module.header().stack_frames);
    if (stack.empty()) return false;
    if (line.empty()) line = stack[0].ToString();
    return line != stack[0].ToString();
  });
}

absl::Status Watcher::Compare(absl::Span<const Buffer> arguments, absl::Span<const Buffer> results,
                              uint64_t rng_run) const {
  run::Request request = backend_.request();
  request.rng_run = rng_run;
  const Client& client = backend_.client();
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> inputs, client.TransferFromDevice(arguments));
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> got, client.TransferFromDevice(results));
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> wanted,
                        run::RunOnce(*reference_, {inputs}, run::ForReference(request)));
  const std::optional<std::string> mismatch =
      FindMismatch(Literal::FromLeaves(wanted[0].shape(), got), wanted[0], request.bounds);
  if (!mismatch) return absl::OkStatus();
  HILO_RETURN_IF_ERROR(WriteReport({.run = {.mismatch = mismatch}}));
  return FailedPrecondition("in ", name(), ": ", client.platform(), " differs from ",
                            reference_->options().platform, "\n", WithoutLastNewline(*mismatch));
}

absl::Status Watcher::WriteReport(debug::Report report) const {
  if (backend_.request().report.empty()) return absl::OkStatus();
  const Executable& executable = loaded_.executable();
  report.run.platform = Name(backend_.client().platform());
  report.run.arch = executable.options().arch;
  report.run.temp_bytes = executable.temp_bytes();
  report.run.kernels = executable.kernel_count();
  return WriteFile(backend_.request().report, debug::ToJson(report));
}

}  // namespace hilo::pjrt
