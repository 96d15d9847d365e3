// hilo-debug diverge: which instruction first makes two platforms disagree?
#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "ir/formats/file.h"
#include "ir/formats/npz.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "runtime/device/byte_size.h"
#include "tools/debugger/commands/commands.h"
#include "tools/debugger/commands/json.h"
#include "tools/debugger/commands/log_file.h"
#include "tools/debugger/commands/rerun.h"
#include "tools/run/compiler.h"

namespace hilo::debug {
namespace {

constexpr size_t kMostReruns = 24;
constexpr size_t kMostNodes = 12;

struct DivergeRequest {
  run::Request run;
  std::string output;
  int64_t window_bytes = int64_t{1} << 30;
};

struct Divergence {
  Contest contest;
  ValueComparison comparison;
  std::optional<Verdict> verdict;
  size_t not_rerun = 0;  // Of the large differences, if no fault was found.

  bool is_fault() const { return verdict && IsFault(verdict->cause); }
  bool fires() const { return is_fault() || comparison.result_mismatch; }
};

std::string NameOf(const run::Request& request) {
  return StrCat(request.compile.platform, request.compile.fast_math ? " with --fast_math" : "");
}

run::Finding FindingFor(const Instruction& instruction, Int64Span iterations) {
  run::Finding finding = run::FindingAt("divergence", *instruction.origins()[0],
                                        instruction.module().header().stack_frames);
  finding.iterations.assign(iterations.begin(), iterations.end());
  return finding;
}

run::Finding FindingFor(const Verdict& verdict) {
  return FindingFor(*verdict.culprit, verdict.difference.iterations);
}

// "log.3 = f32[8] log"
std::string Title(const Instruction& instruction) {
  return StrCat(instruction.origins()[0]->instruction, " = ", instruction.shape(), " ",
                instruction.opcode());
}

std::string Headline(const Divergence& d) {
  const std::string tested = NameOf(d.contest.tested);
  const std::string reference = NameOf(d.contest.reference);
  if (!d.fires()) {
    return StrCat(
        tested, " agrees with ", reference, " on the results",
        d.verdict ? "." : StrCat(", and on all ", d.comparison.values, " values compared."));
  }
  const std::string where = d.verdict ? " at " + NameAndPlace(FindingFor(*d.verdict)) : "";
  return StrCat(tested, " parts from ", reference, where,
                d.is_fault() ? ": a wrong kernel." : ": rounding.");
}

std::string Explanation(const Divergence& d, const Verdict& verdict) {
  const std::string fast_math =
      d.contest.tested.compile.fast_math ? " --fast_math allows flushed denormals and TF32." : "";
  switch (verdict.cause) {
    case Cause::kAccumulatedRounding:
      return "Rerun alone on equal inputs, it agrees. So its inputs differed, by rounding that has "
             "accumulated, and it magnifies that.";
    case Cause::kRounding:
      return "Rerun alone on equal inputs, it differs too, but by no more than rounding explains.";
    case Cause::kWrongKernel:
      return "Rerun alone on equal inputs, it differs by more than rounding explains." + fast_math;
    case Cause::kWrongFusion:
      return StrCat("Rerun on equal inputs, the ", verdict.rerun.size(),
                    " instructions that lead to it differ by more than rounding explains, although "
                    "each is right alone.",
                    fast_math);
    case Cause::kWrongInModule:
      return "Rerun alone on the same inputs, it is right, but in the module it wrote something "
             "else. Look for a race, or for memory that is overwritten.";
  }
  HILO_UNREACHABLE();
}

std::string Indented(const std::string& text) {
  return absl::StrReplaceAll(text, {{"\n", "\n  "}});
}

std::string Caveat(const Divergence& d) {
  return StrCat(d.not_rerun, " later instructions differ widely too, and were not rerun. Wider ",
                "bounds (--rel_error_bound) pass over the earlier ones.");
}

std::string Text(const Divergence& d, const DivergeRequest& request) {
  std::string text = Headline(d) + "\n";
  if (d.verdict) {
    const Verdict& verdict = *d.verdict;
    const Difference& seen = verdict.difference;
    if (!d.fires()) {
      StrAppend(text, "On the way they part by rounding, at ", NameAndPlace(FindingFor(verdict)),
                ".\n");
    }
    StrAppend(text, "  ", Title(*seen.instruction),
              seen.command.empty() ? "" : ", written by " + seen.command, ": ",
              Indented(seen.mismatch), "\n", Explanation(d, verdict), "\n");
    if (!verdict.mismatch.empty()) {
      StrAppend(text, "  ", Title(*verdict.culprit), ": ", Indented(verdict.mismatch), "\n");
    }
    if (!request.output.empty()) {
      StrAppend(text, "What was rerun is in ", request.output, ", and its inputs are in ",
                request.output, ".npz.\n");
    }
  }
  if (d.not_rerun > 0) StrAppend(text, Caveat(d), "\n");
  if (d.is_fault() && !d.comparison.result_mismatch) {
    text += "The results are still within the bounds.\n";
  }
  return text;
}

std::string Report(const Divergence& d) {
  constexpr std::string_view kCauses[] = {"accumulated_rounding", "rounding", "wrong_kernel",
                                          "wrong_fusion", "wrong_in_module"};
  Json json = FindingsJson(std::nullopt, {});
  if (d.verdict && d.fires()) {
    const Verdict& verdict = *d.verdict;
    json = FindingsJson(FindingFor(verdict),
                        {{"verdict", kCauses[static_cast<int>(verdict.cause)]},
                         {"command", verdict.difference.command},
                         {"seen_in", verdict.difference.instruction->origins()[0]->instruction},
                         {"mismatch", verdict.difference.mismatch}});
  }
  json["values_compared"] = d.comparison.values;
  if (d.comparison.result_mismatch) json["mismatch"] = *d.comparison.result_mismatch;
  return ToFile(json);
}

std::vector<std::string> Lines(std::string_view label, const std::string& text) {
  return absl::StrSplit(StrCat(label, text), '\n');
}

PathNode NodeOf(const Instruction& instruction, Int64Span iterations, Tone tone,
                std::vector<std::string> notes = {}) {
  const run::Finding at = FindingFor(instruction, iterations);
  return {Title(instruction), DescribePlace(at.source_file, at.source_line, iterations),
          std::move(notes), tone};
}

// From the culprit through its users to the value in which the difference was seen.
std::vector<PathNode> PathOf(const Verdict& verdict, Tone tone) {
  const Difference& seen = verdict.difference;
  std::vector<PathNode> path = {NodeOf(*verdict.culprit, seen.iterations, tone)};
  if (!verdict.mismatch.empty()) path[0].notes = Lines("on equal inputs: ", verdict.mismatch);
  absl::flat_hash_map<const Instruction*, const Instruction*> reached_from = {
      {verdict.culprit, nullptr}};
  for (const Instruction* member : verdict.rerun) {
    for (const Instruction* operand : member->operands()) {
      if (reached_from.contains(operand)) reached_from.emplace(member, operand);
    }
  }
  for (const Instruction* step = seen.instruction; step != nullptr && step != verdict.culprit;
       step = reached_from[step]) {
    path.insert(path.begin() + 1, NodeOf(*step, seen.iterations, Tone::kWarning));
  }
  if (path.size() > kMostNodes) {
    const size_t hidden = path.size() - kMostNodes + 1;
    path.erase(path.begin() + kMostNodes - 1, path.end() - 1);
    path[kMostNodes - 2] = {StrCat(hidden, " more")};
  }
  std::ranges::move(Lines("in the module: ", seen.mismatch), std::back_inserter(path.back().notes));
  return path;
}

Page Draw(const Divergence& d) {
  const Tone tone = d.is_fault() ? Tone::kBad : d.fires() ? Tone::kWarning : Tone::kGood;
  Page page("hilo-debug diverge " + d.contest.tested.file, Headline(d), tone);
  if (d.verdict) {
    if (!d.fires()) page.AddHeading("On the way they part by rounding");
    page.AddParagraph(Explanation(d, *d.verdict));
    page.AddPath(PathOf(*d.verdict, d.is_fault() ? Tone::kBad : Tone::kWarning));
    page.AddHeading("What was rerun");
    page.AddCode(Print(*d.verdict->module, {.metadata = false, .large_constants = false}));
  }
  if (d.not_rerun > 0) page.AddParagraph(Caveat(d));
  page.AddHeading("The results");
  page.AddCode(d.comparison.result_mismatch.value_or("All are within the bounds."));
  return page;
}

// Rounding may part the two long before a fault does, so the first difference is not enough.
absl::Status FindCause(Divergence& d) {
  const ValueComparison& comparison = d.comparison;
  std::vector<Difference> suspects = comparison.large;
  suspects.resize(std::min(suspects.size(), kMostReruns));
  const size_t passed_over = comparison.large.size() - suspects.size();
  Instruction* root = d.contest.flat.module().entry()->root();
  if (comparison.first) {
    suspects.push_back(*comparison.first);
  } else if (comparison.result_mismatch && !root->is(Opcode::kParameter) &&
             !IsAsyncDone(root->opcode())) {
    suspects.push_back(
        {.instruction = root, .outputs = {root}, .mismatch = *comparison.result_mismatch});
  }
  HILO_ASSIGN_OR_RETURN(const std::vector<Verdict> verdicts,
                        RerunAlone(d.contest, comparison, suspects));
  if (verdicts.empty()) return absl::OkStatus();
  d.verdict = verdicts.back();
  if (!d.is_fault()) d.not_rerun = passed_over;
  if (!d.fires() && !comparison.first) d.verdict.reset();
  return absl::OkStatus();
}

absl::StatusOr<Contest> Prepare(run::Request tested) {
  if (tested.compile.platform == Platform::kInterpreter) {
    return InvalidArgument("the interpreter has no kernels to test; make it the ",
                           "--reference_platform");
  }
  tested.compile.keep_loops = true;
  tested.cache_directory.clear();  // The text of a module, which is the key, lacks its origins.
  HILO_ASSIGN_OR_RETURN(const run::Source file, run::LoadSource(tested));
  if (file.saved) NoteRecompilation(tested, "diverge follows its instructions");
  HILO_ASSIGN_OR_RETURN(Executable executable, run::CompileFor(tested, *file.module));
  if (executable.mesh().size() > 1) {
    return Unimplemented("diverge follows one rank, and this module has ", executable.mesh().size(),
                         "; hilo-run --reference_platform compares the results of all");
  }
  HILO_ASSIGN_OR_RETURN(run::Arguments arguments,
                        run::LoadArguments(tested, *file.module, 1, file.arguments));
  HILO_ASSIGN_OR_RETURN(FlatModule flat, FlatModule::Create(*file.module));
  return Contest{std::move(flat), std::move(arguments), tested, std::move(executable),
                 run::ForReference(tested)};
}

absl::StatusOr<Answer> Run(const DivergeRequest& request) {
  HILO_ASSIGN_OR_RETURN(Contest contest, Prepare(request.run));
  const auto d = std::make_shared<Divergence>(std::move(contest));
  HILO_ASSIGN_OR_RETURN(d->comparison, CompareValues(d->contest, request.window_bytes));
  HILO_RETURN_IF_ERROR(FindCause(*d));
  if (d->verdict && !request.output.empty()) {
    const Literal arguments = Literal::Tuple(d->verdict->arguments);
    HILO_RETURN_IF_ERROR(WriteFile(request.output, Print(*d->verdict->module)));
    if (request.output != "-") HILO_RETURN_IF_ERROR(WriteNpz(request.output + ".npz", arguments));
  }
  return Answer{Text(*d, request), [d] { return Report(*d); }, [d] { return Draw(*d); },
                d->fires()};
}

}  // namespace

Subcommand AddDivergeCommand(cli::Flags& tool) {
  cli::Flags& flags = tool.AddCommand(
      "diverge", "Finds the instruction at which two platforms part, and tells why.",
      "  hilo-debug diverge model.hlo --platform=cuda --reference_platform=cpu\n"
      "  hilo-debug diverge model.hlo --fast_math --reference_platform=cpu -o alone.hlo\n");
  const auto request = std::make_shared<DivergeRequest>();
  flags.AddPositional("FILE", &request->run.file, "The module");
  run::AddInputFlags(flags, request->run);
  run::AddDeviceFlags(flags, request->run);
  run::AddCompileFlags(flags, request->run);
  run::AddModuleFlags(flags, request->run);
  run::AddReferenceFlags(flags, request->run);
  flags.Add("o", &request->output, "OUT", "Saves what was rerun, and its inputs as OUT.npz");
  flags.AddParsed("window", "BYTES", "Holds this much of the values at a time (1GiB)",
                  [request](std::string_view text) -> absl::Status {
                    HILO_ASSIGN_OR_RETURN(request->window_bytes, ParseBytes(text));
                    return absl::OkStatus();
                  });
  const auto files = [request] {
    cli::Files all = FilesOf(request->run);
    all.Writes("-o", request->output);
    if (!request->output.empty() && request->output != "-") {
      all.Writes("-o", request->output + ".npz");
    }
    return all;
  };
  return {&flags, files, [request] { return Run(*request); }};
}

}  // namespace hilo::debug
