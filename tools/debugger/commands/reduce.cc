// hilo-debug reduce: what is the smallest module that a script still accepts?
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_split.h"
#include "ir/formats/file.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "tools/cli/process.h"
#include "tools/debugger/commands/commands.h"
#include "tools/debugger/reduce/reducer.h"
#include "tools/debugger/reduce/script.h"
#include "tools/run/json.h"
#include "tools/run/session.h"
#include "tools/run/source.h"

namespace hilo::debug {
namespace {

constexpr double kLeastTimeout = 5;  // In seconds.
constexpr double kTimeoutOverFirstRun = 10;
constexpr int64_t kMostInstructionsShown = 30;
constexpr size_t kMostOutputShown = 2000;

struct ReduceRequest {
  run::Request run;
  std::string script;
  std::string output;
};

struct Reduction {
  Candidate best;
  int64_t tests = 0;
  std::vector<Chart::Point> sizes;  // The instructions after each test that was accepted.

  int64_t first_size() const { return static_cast<int64_t>(sizes[0].high); }
};

// Reduces a module with the user's script as the test, and keeps the best so far in the output.
class ScriptReducer {
 public:
  ScriptReducer(const ReduceRequest& request, const std::string& directory, Candidate whole)
      : request_(request),
        path_(directory + "/module.hlo"),
        script_output_(directory + "/output"),
        scratch_({path_, path_ + ".npz", script_output_, directory}),
        timeout_(request.run.timeout_seconds),
        result_{std::move(whole)} {}

  absl::StatusOr<Reduction> Run() && {
    HILO_RETURN_IF_ERROR(TestWhole());
    const ReduceCallbacks callbacks = {
        [&](const Candidate& candidate, const std::string& text) -> absl::StatusOr<bool> {
          HILO_ASSIGN_OR_RETURN(const int status, Test(candidate, text));
          return status == 0;
        },
        [&](const Candidate& candidate, const std::string& text) { return Keep(candidate, text); }};
    HILO_ASSIGN_OR_RETURN(result_.best, Reduce(std::move(result_.best), callbacks));
    return std::move(result_);
  }

 private:
  absl::StatusOr<int> Test(const Candidate& candidate, const std::string& text) {
    ++result_.tests;
    HILO_RETURN_IF_ERROR(SaveWithArguments(path_, text, candidate.arguments));
    return RunScript(request_.script, path_, script_output_, timeout_);
  }

  absl::Status TestWhole() {
    const std::string text = Print(*result_.best.module);
    const run::Stopwatch stopwatch;
    HILO_ASSIGN_OR_RETURN(const int status, Test(result_.best, text));
    if (timeout_ == 0) timeout_ = kLeastTimeout + kTimeoutOverFirstRun * stopwatch.Seconds();
    if (status == 0) return Keep(result_.best, text);
    HILO_ASSIGN_OR_RETURN(std::string output, ReadFile(script_output_));
    output.erase(0, output.size() - std::min(output.size(), kMostOutputShown));
    return FailedPrecondition("the script exits with ", status, " on the whole module, and must ",
                              "exit with 0 while the fault is there",
                              output.empty() ? "" : ". It printed:\n", output);
  }

  absl::Status Keep(const Candidate& candidate, const std::string& text) {
    const int64_t size = candidate.module->InstructionCount();
    result_.sizes.push_back({result_.tests, 0, static_cast<double>(size)});
    if (isatty(STDERR_FILENO)) {
      std::fputs(StrCat("test ", result_.tests, ": ", size, " instructions\n").c_str(), stderr);
    }
    if (request_.output == "-") return absl::OkStatus();
    return SaveWithArguments(request_.output, text, candidate.arguments);
  }

  const ReduceRequest& request_;
  const std::string path_;
  const std::string script_output_;
  const cli::RemovedOnInterrupt scratch_;
  double timeout_;
  Reduction result_;
};

cli::Files ListFiles(const ReduceRequest& request) {
  cli::Files files = FilesOf(request.run);
  for (const absl::string_view word : absl::StrSplit(request.script, ' ')) {
    if (word != "-") files.Reads("named by --script", std::string(word));
  }
  files.Writes("-o", request.output);
  if (request.output != "-") files.Writes("-o", request.output + ".npz");
  return files;
}

absl::StatusOr<Reduction> ReduceFile(ReduceRequest request) {
  HILO_ASSIGN_OR_RETURN(run::Source file, run::LoadSource(request.run));
  const Mesh mesh = Executable::ForInterpreter(*file.module).mesh();
  Candidate whole = {std::move(file.module), mesh, std::nullopt, request.run.load.seed};
  if (!request.run.inputs.empty() || file.arguments) {
    HILO_ASSIGN_OR_RETURN(whole.arguments, run::LoadArguments(request.run, *whole.module,
                                                              mesh.size(), file.arguments));
  }
  std::error_code error;
  std::string directory = std::filesystem::temp_directory_path(error) / "hilo-reduce-XXXXXX";
  if (error || mkdtemp(directory.data()) == nullptr) {
    return FailedPrecondition("cannot make a temporary directory: ",
                              error ? error.message() : std::strerror(errno));
  }
  const absl::Cleanup remove = [&] { std::filesystem::remove_all(directory, error); };
  return ScriptReducer(request, directory, std::move(whole)).Run();
}

std::string Headline(const Reduction& reduction) {
  return StrCat("Reduced from ", reduction.first_size(), " instructions to ",
                reduction.best.module->InstructionCount(), " in ", reduction.tests, " tests.");
}

std::string Listing(const Module& module) {
  return Print(module, {.metadata = false, .large_constants = false});
}

std::string Text(const ReduceRequest& request, const Reduction& reduction) {
  const Module& module = *reduction.best.module;
  if (request.output == "-") return Print(module);
  return StrCat(
      module.InstructionCount() <= kMostInstructionsShown ? Listing(module) : "",
      Headline(reduction), " The module is in ", request.output,
      reduction.best.arguments ? StrCat(", and its inputs are in ", request.output, ".npz") : "",
      ".\n",
      module.InstructionCount() == 1
          ? "It computes nothing. Does the script exit with 0 only while the fault is there?\n"
          : "");
}

std::string ReportOf(const Reduction& reduction) {
  return run::ToFile({{"instructions_before", reduction.first_size()},
                      {"instructions", reduction.best.module->InstructionCount()},
                      {"tests", reduction.tests}});
}

Page Draw(const ReduceRequest& request, const Reduction& reduction) {
  Page page("hilo-debug reduce " + request.run.file, Headline(reduction), Tone::kPlain);
  page.AddHeading("The smallest module that " + request.script + " accepts");
  page.AddCode(Listing(*reduction.best.module));
  page.AddHeading("Instructions that were left");
  Chart chart = {.x_label = "test", .points = reduction.sizes};
  chart.points.push_back({reduction.tests, 0, chart.points.back().high});
  page.AddChart(chart);
  return page;
}

absl::StatusOr<Answer> Run(const ReduceRequest& request) {
  HILO_ASSIGN_OR_RETURN(Reduction done, ReduceFile(request));
  const auto reduction = std::make_shared<const Reduction>(std::move(done));
  return Answer{Text(request, *reduction), [reduction] { return ReportOf(*reduction); },
                [request, reduction] { return Draw(request, *reduction); }};
}

}  // namespace

Subcommand AddReduceCommand(cli::Flags& tool) {
  cli::Flags& flags =
      tool.AddCommand("reduce", "Shrinks a module for as long as a script accepts it.",
                      "  hilo-debug reduce model.hlo --script=./still-fails -o small.hlo\n"
                      "  hilo-debug reduce model.hlo --script='! hilo-opt --stage=ptx "
                      "--platform=cuda' -o small.hlo\n");
  const auto request = std::make_shared<ReduceRequest>();
  flags.AddPositional("FILE", &request->run.file, "The module");
  flags.Add("script", &request->script, "COMMAND",
            "Gets a module's path, and exits with 0 if it has the fault");
  flags.Add("o", &request->output, "OUT", "Where the smallest module so far is kept");
  flags.Add("timeout", &request->run.timeout_seconds, "SECONDS",
            "Of one test; by default 5 more than ten times the first");
  run::AddInputFlags(flags, request->run);
  run::AddModuleFlags(flags, request->run);
  return {&flags, [request] { return ListFiles(*request); },
          [request, &flags] {
            flags.WarnIfGiven({"elided_constants"}, "here; give it to the tool in --script");
            return Run(*request);
          },
          [request]() -> std::string {
            return request->script.empty() || request->output.empty()
                       ? "reduce needs --script=COMMAND and -o OUT"
                       : "";
          }};
}

}  // namespace hilo::debug
