// hilo-debug passes: which of XLA's passes changed a value? See docs/miscompiles.md.
#include <algorithm>
#include <memory>
#include <utility>

#include "ir/formats/npz_ranks.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "passes/values/edge_values.h"
#include "passes/values/perturb.h"
#include "passes/values/trials.h"
#include "tools/debugger/commands/commands.h"
#include "tools/debugger/miscompile/bisect.h"
#include "tools/debugger/miscompile/excerpt.h"
#include "tools/run/json.h"
#include "tools/run/request.h"

namespace hilo::debug {
namespace {

constexpr char kExamples[] =
    R"(  XLA_FLAGS='--xla_dump_to=dumps --xla_dump_hlo_pass_re=.* --xla_dump_large_constants' \
    python model.py
  hilo-debug passes dumps --module=jit_step --inputs=in.npz -o small.hlo
)";
// The edge trials of a large module stop once they have had about this many elements of arguments.
constexpr int64_t kElementsOfEdgeTrials = 1 << 18;
constexpr int kLeastEdgeTrials = 3;
constexpr int64_t kMostInstructionsShown = 30;

struct PassesRequest {
  run::Request run;
  std::string directory;
  std::string module;
  std::string source;
  std::string results;
  std::string output;
  bool edge_values = false;
  bool signed_zeros = false;
};

// The answer, in the parts that the text, the report and the page share.
struct Conclusion {
  std::string headline;
  std::string details;
  std::vector<std::string> notes;
  std::vector<Finding> findings;
  std::optional<ExcerptPair> excerpts;
};

bool TakesArrays(const DumpedModule& dumped, const std::vector<NamedArray>& arrays,
                 int64_t replicas) {
  const absl::StatusOr<std::unique_ptr<Module>> module = ReadDump(dumped.dumps[0], replicas);
  return module.ok() &&
         MatchArguments(arrays, NamedParameters(*(*module)->entry()), (*module)->mesh().size())
             .ok();
}

// A JAX program compiles many small modules beside the one of interest.
absl::StatusOr<DumpedModule> ChooseModule(const PassesRequest& request) {
  HILO_ASSIGN_OR_RETURN(const std::vector<DumpedModule> all, ListXlaDumps(request.directory));
  std::vector<DumpedModule> chosen = all;
  std::erase_if(chosen, [&](const DumpedModule& x) {
    return x.name.find(request.module) == std::string::npos;
  });
  std::vector<DumpedModule> listed = chosen.empty() ? all : chosen;
  if (chosen.size() > 1 && !request.run.inputs.empty()) {
    HILO_ASSIGN_OR_RETURN(const std::vector<NamedArray> arrays, ReadArrays(request.run.inputs));
    std::erase_if(chosen, [&](const DumpedModule& x) {
      return !TakesArrays(x, arrays, request.run.compile.num_replicas);
    });
    if (!chosen.empty()) listed = chosen;
  }
  if (chosen.size() == 1) return chosen[0];
  std::vector<std::string> names;
  for (const DumpedModule& module : listed) names.push_back(module.name);
  return InvalidArgument(chosen.empty() ? "no" : "more than one", " module of ", request.directory,
                         " fits; choose with --module among ", StrJoin(names, ", "));
}

bool HasOpcode(const Module& module, std::initializer_list<Opcode> opcodes) {
  return std::ranges::any_of(values::ExecutedInstructions(module), [&](const Instruction* x) {
    return std::ranges::count(opcodes, x->opcode()) > 0;
  });
}

// Which bits a generator gives is up to the compiler. So the reference is the first dump in which
// XLA has spelled its generators out, and the dumps before that are dropped.
absl::StatusOr<std::shared_ptr<const Module>> ReadReference(std::vector<Dump>& dumps,
                                                            int64_t replicas) {
  for (auto dump = dumps.begin(); dump != dumps.end(); ++dump) {
    HILO_ASSIGN_OR_RETURN(std::shared_ptr<const Module> module, ReadDump(*dump, replicas));
    if (HasOpcode(*module, {Opcode::kRng, Opcode::kRngBitGenerator})) continue;
    dumps.erase(dumps.begin(), dump);
    return module;
  }
  return Unimplemented(
      "every dump has a random number generator, whose bits are up to the compiler");
}

absl::StatusOr<Literal> ReadResults(const std::string& path, const Module& module) {
  HILO_ASSIGN_OR_RETURN(const std::vector<NamedArray> arrays, ReadArrays(path));
  const std::vector<NamedShape> shapes = {
      {"result", module.entry()->root()->shape().WithoutLayouts()}};
  const auto ranks = MatchArguments(arrays, shapes, module.mesh().size());
  HILO_RETURN_IF_ERROR(WithContext(ranks.status(), StrCat("--results ", path)));
  std::vector<Literal> results;
  for (const std::vector<Literal>& rank : *ranks) results.push_back(rank[0]);
  return Literal::Tuple(std::move(results));
}

std::string LitHeader(const Dump& dump) {
  return StrCat("// RUN: hlo-opt %s --passes=", dump.pass, " -o %t.hlo\n",
                "// RUN: hilo-debug diverge %t.hlo %s --inputs=%s.npz\n",
                "// This test fails for as long as XLA's pass ", dump.pass,
                " changes a value here.\n");
}

absl::StatusOr<Conclusion> BlamePass(const PassesRequest& request, const std::vector<Dump>& dumps,
                                     const Bisection& bisection, const ModuleComparer& comparer,
                                     bool is_on_edge_values) {
  const Dump& good = dumps[bisection.last_good];
  const Dump& bad = dumps[*bisection.first_bad];
  const int64_t replicas = comparer.reference().mesh().replicas;
  HILO_ASSIGN_OR_RETURN(const std::unique_ptr<Module> before, ReadDump(good, replicas));
  HILO_ASSIGN_OR_RETURN(const std::unique_ptr<Module> after, ReadDump(bad, replicas));
  HILO_ASSIGN_OR_RETURN(values::FirstChange first, comparer.FindFirstChange(*before, *after));

  Finding finding = FindingOf("miscompile", first, bisection.change);
  finding.AddDetails({{"pass", bad.pass},
                      {"pipeline", bad.pipeline},
                      {"before", good.path},
                      {"after", bad.path},
                      {"edge_values", is_on_edge_values}});
  Conclusion conclusion = {
      .headline = StrCat(bad.pass == kConversion ? "The conversion to HLO, before XLA's passes,"
                                                 : "XLA's pass " + bad.pass,
                         " changed the value of ", NameAndSource(finding),
                         is_on_edge_values ? ", on edge values." : "."),
      .details = StrCat(values::DescribeFirstChange(first), "  ", bisection.change.description,
                        "\n", Explain(bisection.change.change), "\n  before: ", good.path,
                        "\n  after:  ", bad.path, "\n"),
      .findings = {finding}};
  for (size_t i = bisection.last_good + 1; i < *bisection.first_bad; ++i) {
    conclusion.notes.push_back(
        StrCat("The pass ", dumps[i].pass,
               " may be to blame instead, since its dump cannot run: ", bisection.unusable.at(i)));
  }
  conclusion.excerpts = SmallestPair(first, *before, *after, comparer.arguments());
  if (request.output.empty()) return conclusion;
  HILO_RETURN_IF_ERROR(SaveExcerpts(request.output, bad.pass == kConversion ? "" : LitHeader(bad),
                                    *conclusion.excerpts));
  conclusion.notes.push_back(StrCat(request.output, " shows it. What became of that module is in ",
                                    request.output, ".after.hlo, and its inputs are in ",
                                    request.output, ".npz."));
  return conclusion;
}

// The HLO passes that could be checked are innocent. XLA's own results may still be wrong.
absl::StatusOr<Conclusion> LookAfterPasses(const PassesRequest& request,
                                           const std::vector<Dump>& dumps,
                                           const Bisection& bisection, ModuleComparer& comparer) {
  const bool is_whole = bisection.last_usable + 1 == dumps.size();
  Conclusion conclusion = {
      StrCat("No HLO pass", is_whole ? "" : " up to " + dumps[bisection.last_usable].pass,
             " changes a result",
             bisection.change.change == Change::kRounding ? ", other than by rounding." : ".")};
  if (!is_whole) {
    conclusion.notes.push_back(StrCat(
        "The last ", dumps.size() - bisection.last_usable - 1,
        " dumps are unchecked, since they cannot run: ", bisection.unusable.begin()->second));
  }
  if (request.results.empty()) {
    conclusion.notes.emplace_back(
        "If XLA's results are wrong, the fault lies after these passes, which --results checks, or "
        "before them, which --source checks.");
    return conclusion;
  }
  if (HasOpcode(comparer.reference(), {Opcode::kRngGetAndUpdateState})) {
    conclusion.notes.emplace_back(
        "XLA's own results are unchecked, since they depend on its random state.");
    return conclusion;
  }
  HILO_ASSIGN_OR_RETURN(const Literal results, ReadResults(request.results, comparer.reference()));
  const ResultChange change = comparer.Compare(results);
  if (!IsFault(change.change)) {
    conclusion.notes.emplace_back("XLA's own results agree too.");
    return conclusion;
  }
  conclusion.headline +=
      " XLA's own results differ, so the fault lies after them, in code generation or a library.";
  conclusion.details = StrCat("  ", change.description, "\n",
                              "XLA's code fuses a multiply with an add, flushes denormals, and has "
                              "its own math functions.\n");
  Finding finding = {"miscompile", SourcePlaceOf(*comparer.reference().entry()->root())};
  conclusion.findings = {finding.AddDetails({{"verdict", Name(change.change)},
                                             {"mismatch", change.description},
                                             {"pass", nullptr},
                                             {"before", dumps[bisection.last_usable].path}})};
  return conclusion;
}

// Gives the conclusion of the first trial that shows a fault. Adds a note on those that cannot run.
absl::Status TryEdgeValues(const PassesRequest& request, const std::vector<Dump>& dumps,
                           const std::shared_ptr<const Module>& first,
                           const run::Arguments& arguments, Conclusion& conclusion) {
  int64_t elements = 1;
  for (const Literal& leaf : Literal::Tuple(arguments[0]).Leaves())
    elements += leaf.shape().element_count();
  const int64_t trials =
      std::clamp<int64_t>(kElementsOfEdgeTrials / elements, kLeastEdgeTrials, values::kEdgeTrials);
  std::vector<std::string> failures;
  for (int trial = 0; trial < trials; ++trial) {
    const auto comparer = ModuleComparer::Create(
        first, values::EdgeArguments(arguments, trial, request.run.load.seed),
        {request.run, request.signed_zeros, /*is_invented=*/true});
    if (!comparer.ok()) {
      failures.emplace_back(comparer.status().message());
      continue;
    }
    const Bisection bisection = Bisect(dumps, **comparer);
    if (!bisection.first_bad) continue;
    HILO_ASSIGN_OR_RETURN(
        conclusion, BlamePass(request, dumps, bisection, **comparer, /*is_on_edge_values=*/true));
    return absl::OkStatus();
  }
  conclusion.notes.push_back(
      StrCat("Nor does any on ", trials - std::ssize(failures), " sets of edge values."));
  if (!failures.empty())
    conclusion.notes.push_back(StrCat(failures.size(), " more are unchecked: ", failures[0]));
  return absl::OkStatus();
}

std::string Listing(const Candidate& candidate) {
  return Print(*candidate.module, {.metadata = false, .large_constants = false});
}

Page Draw(const std::string& directory, const Conclusion& conclusion) {
  Page page("hilo-debug passes " + directory, conclusion.headline,
            conclusion.findings.empty() ? Tone::kGood : Tone::kBad);
  if (!conclusion.details.empty()) page.AddCode(conclusion.details);
  for (const std::string& note : conclusion.notes) page.AddParagraph(note);
  if (conclusion.excerpts &&
      conclusion.excerpts->before.module->InstructionCount() <= kMostInstructionsShown) {
    page.AddHeading("Before the pass");
    page.AddCode(Listing(conclusion.excerpts->before));
    page.AddHeading("After it");
    page.AddCode(Listing(conclusion.excerpts->after));
  }
  return page;
}

absl::StatusOr<Answer> Run(PassesRequest request) {
  request.run.load.elided_constants = ElidedConstants::kError;  // XLA folds the real ones.
  HILO_ASSIGN_OR_RETURN(const DumpedModule dumped, ChooseModule(request));
  std::vector<Dump> dumps = dumped.dumps;
  if (!request.source.empty()) dumps.insert(dumps.begin(), {request.source});
  const size_t all_dumps = dumps.size();
  HILO_ASSIGN_OR_RETURN(const std::shared_ptr<const Module> first,
                        ReadReference(dumps, request.run.compile.num_replicas));
  HILO_ASSIGN_OR_RETURN(const run::Arguments arguments,
                        run::LoadArguments(request.run, *first, first->mesh().size()));
  const auto comparer =
      ModuleComparer::Create(first, arguments, {request.run, request.signed_zeros});
  HILO_RETURN_IF_ERROR(WithContext(comparer.status(), dumps[0].path));
  const Bisection bisection = Bisect(dumps, **comparer);
  if (bisection.last_usable == 0 && !bisection.unusable.empty()) {
    return FailedPrecondition("no dump after the first can run: ",
                              bisection.unusable.begin()->second);
  }

  const auto conclusion = std::make_shared<Conclusion>();
  HILO_ASSIGN_OR_RETURN(*conclusion, bisection.first_bad
                                         ? BlamePass(request, dumps, bisection, **comparer,
                                                     /*is_on_edge_values=*/false)
                                         : LookAfterPasses(request, dumps, bisection, **comparer));
  if (conclusion->findings.empty() && request.edge_values) {
    HILO_RETURN_IF_ERROR(TryEdgeValues(request, dumps, first, arguments, *conclusion));
  }
  if (dumps.size() < all_dumps) {
    conclusion->notes.push_back(StrCat("The passes up to ", dumps[0].pass,
                                       " are unchecked, since they choose the random bits."));
  }
  if (conclusion->findings.empty() && request.run.inputs.empty() && !arguments[0].empty()) {
    conclusion->notes.emplace_back("The arguments were random. --inputs=IN.npz gives your own.");
  }

  std::string text = StrCat(conclusion->headline, "\n", conclusion->details);
  for (const std::string& note : conclusion->notes) StrAppend(text, note, "\n");
  const Json report = {{"findings", ToJson(conclusion->findings)},
                       {"module", dumped.name},
                       {"dumps", all_dumps},
                       {"dumps_run", bisection.dumps_run},
                       {"dumps_unchecked", all_dumps - 1 - bisection.last_usable},
                       {"verdict", Name(bisection.change.change)}};
  return Answer{text, [report] { return run::ToFile(report); },
                [conclusion, request] { return Draw(request.directory, *conclusion); },
                !conclusion->findings.empty()};
}

cli::Files ListFiles(const PassesRequest& request) {
  cli::Files files = FilesOf(request.run);
  files.Reads("the source module", request.source);
  files.Reads("the file of results", request.results);
  for (const DumpedModule& module :
       ListXlaDumps(request.directory).value_or(std::vector<DumpedModule>())) {
    for (const Dump& dump : module.dumps) files.Reads("a dump", dump.path);
  }
  if (request.output.empty()) return files;
  for (const char* suffix : {"", ".after.hlo", ".npz"}) files.Writes("-o", request.output + suffix);
  return files;
}

}  // namespace

Subcommand AddPassesCommand(cli::Flags& tool) {
  cli::Flags& flags = tool.AddCommand(
      "passes", "Names the pass of XLA that changed a value, from its dumps.", kExamples);
  const auto request = std::make_shared<PassesRequest>();
  flags.AddPositional("DIR", &request->directory, "What XLA wrote with --xla_dump_hlo_pass_re=.*");
  flags.Add("module", &request->module, "NAME",
            "Takes the module whose files have this in their names");
  flags.Add("source", &request->source, "FILE",
            "The module as it was written, to look for a fault before the passes");
  flags.Add("results", &request->results, "OUT.npz",
            "What XLA gave, to look for a fault after the passes");
  flags.Add("edge_values", &request->edge_values,
            "Also tries zeros, extremes, infinities and NaNs");
  flags.Add("signed_zeros", &request->signed_zeros,
            "Counts the sign of a zero even in a module with sums");
  flags.Add("abs_error_bound", &request->run.bounds.absolute, "X",
            "Rounding below this is harmless (0.001)");
  flags.Add("o", &request->output, "OUT",
            "Saves a minimal lit test, with OUT.after.hlo and OUT.npz");
  run::AddInputFlags(flags, request->run);
  run::AddDeviceFlags(flags, request->run);
  run::AddCompileFlags(flags, request->run);
  return {&flags, [request] { return ListFiles(*request); },
          [request, &flags] {
            flags.WarnIfGiven({"elided_constants"}, "here; dump with --xla_dump_large_constants");
            return Run(*request);
          },
          [request] { return request->output == "-" ? "-o needs the path of a file" : ""; }};
}

}  // namespace hilo::debug
