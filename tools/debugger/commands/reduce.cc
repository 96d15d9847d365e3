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
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_split.h"
#include "ir/formats/file.h"
#include "ir/formats/npz_ranks.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "tools/cli/process.h"
#include "tools/debugger/commands/commands.h"
#include "tools/debugger/reduce/edits.h"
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

absl::Status Save(const Candidate& candidate, const std::string& text, const std::string& path) {
  if (candidate.arguments && path != "-") {
    std::vector<Literal> ranks;
    for (const std::vector<Literal>& rank : *candidate.arguments) {
      ranks.push_back(Literal::Tuple(rank));
    }
    HILO_RETURN_IF_ERROR(WriteNpz(path + ".npz", ranks));
  }
  return WriteFile(path, text);
}

// Delta debugging, over several kinds of edit. Each is tried on all of its places, then on halves,
// on quarters and so on, but no kind gets finer while another can still remove more.
class Reducer {
 public:
  Reducer(const ReduceRequest& request, const std::string& directory, Candidate whole)
      : request_(request),
        path_(directory + "/module.hlo"),
        script_output_(directory + "/output"),
        scratch_({path_, path_ + ".npz", script_output_, directory}),
        edits_(EditsFor(*whole.module)),
        timeout_(request.run.timeout_seconds),
        result_{std::move(whole)} {}

  absl::StatusOr<Reduction> Run() && {
    HILO_RETURN_IF_ERROR(TestWhole());
    // Coarse edits that failed may succeed once the fine ones are done.
    for (size_t accepted = 0;
         std::exchange(accepted, result_.sizes.size()) < result_.sizes.size();) {
      for (size_t pieces = 1; pieces < 2 * result_.best.module->InstructionCount();) {
        HILO_ASSIGN_OR_RETURN(const bool shrank, TryEdits(pieces));
        if (!shrank) pieces *= 2;
      }
    }
    return std::move(result_);
  }

 private:
  absl::StatusOr<int> Test(const Candidate& candidate, const std::string& text) {
    ++result_.tests;
    HILO_RETURN_IF_ERROR(Save(candidate, text, path_));
    return RunScript(request_.script, path_, script_output_, timeout_);
  }

  absl::Status TestWhole() {
    const std::string text = Print(*result_.best.module);
    const run::Stopwatch stopwatch;
    HILO_ASSIGN_OR_RETURN(const int status, Test(result_.best, text));
    if (timeout_ == 0) timeout_ = kLeastTimeout + kTimeoutOverFirstRun * stopwatch.Seconds();
    if (status == 0) return Keep(text);
    HILO_ASSIGN_OR_RETURN(std::string output, ReadFile(script_output_));
    output.erase(0, output.size() - std::min(output.size(), kMostOutputShown));
    return FailedPrecondition("the script exits with ", status, " on the whole module, and must ",
                              "exit with 0 while the fault is there",
                              output.empty() ? "" : ". It printed:\n", output);
  }

  // The output always has the best so far, so the search can be interrupted.
  absl::Status Keep(const std::string& text) {
    best_score_ = SizeScore(*result_.best.module);
    const int64_t size = result_.best.module->InstructionCount();
    result_.sizes.push_back({result_.tests, 0, static_cast<double>(size)});
    if (isatty(STDERR_FILENO)) {
      std::fputs(StrCat("test ", result_.tests, ": ", size, " instructions\n").c_str(), stderr);
    }
    return request_.output == "-" ? absl::OkStatus() : Save(result_.best, text, request_.output);
  }

  absl::StatusOr<bool> Try(const Edit& edit, size_t begin, size_t end) {
    Candidate candidate = result_.best.Clone();
    if (!Apply(edit, begin, end, candidate).ok() || SizeScore(*candidate.module) >= best_score_) {
      return false;
    }
    const std::string text = Print(*candidate.module);
    if (!tested_.insert(std::hash<std::string>()(text)).second) return false;
    HILO_ASSIGN_OR_RETURN(const int status, Test(candidate, text));
    if (status != 0) return false;
    result_.best = std::move(candidate);
    HILO_RETURN_IF_ERROR(Keep(text));
    return true;
  }

  // Stops after the first kind of edit that succeeds. It goes backwards, so that a success leaves
  // the places that are still to come where they were.
  absl::StatusOr<bool> TryEdits(size_t pieces) {
    for (const Edit& edit : edits_) {
      size_t end = PlacesOf(edit, *result_.best.module).size();
      const auto length = static_cast<size_t>(CeilDiv(end, pieces));
      bool shrank = false;
      while (end > 0) {
        const size_t begin = end - std::min(length, end);
        HILO_ASSIGN_OR_RETURN(const bool accepted, Try(edit, begin, end));
        shrank |= accepted;
        end = accepted ? std::min(begin, PlacesOf(edit, *result_.best.module).size()) : begin;
      }
      if (shrank) return true;
    }
    return false;
  }

  const ReduceRequest& request_;
  const std::string path_;
  const std::string script_output_;
  const cli::RemovedOnInterrupt scratch_;
  const std::vector<Edit> edits_;
  double timeout_;
  Reduction result_;
  double best_score_ = 0;  // Of the best.
  absl::flat_hash_set<size_t> tested_;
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

absl::StatusOr<Reduction> Reduce(ReduceRequest request) {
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
  return Reducer(request, directory, std::move(whole)).Run();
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
  HILO_ASSIGN_OR_RETURN(Reduction done, Reduce(request));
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
