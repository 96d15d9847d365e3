// hilo-debug determinism: which command first gave different outputs for equal inputs?
#include <algorithm>
#include <filesystem>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/status.h"
#include "runtime/commands/command_origin.h"
#include "runtime/commands/program.h"
#include "tools/debugger/commands/commands.h"
#include "tools/debugger/commands/compare_logs.h"
#include "tools/debugger/commands/json.h"
#include "tools/debugger/commands/log_file.h"
#include "tools/debugger/commands/take_apart.h"
#include "tools/run/compiler.h"
#include "tools/run/session.h"

namespace hilo::debug {
namespace {

constexpr size_t kOutputsShown = 6;

struct DeterminismRequest {
  std::vector<std::string> paths;
  run::Request run;
  int64_t runs = 3;
};

struct NamedLog {
  std::string name;  // "run 2", or a path.
  CheckLog log;
};

// Two logs that differ.
struct Discord {
  NamedLog a;
  NamedLog b;
  LogComparison comparison;

  // Where the runs take different paths, one log may have ended.
  const CheckLog& log() const { return place() < a.log.entries.size() ? a.log : b.log; }
  size_t place() const { return comparison.culprit.value_or(comparison.first.value_or(0)); }
  const CheckEntry& entry() const { return log().entries[place()]; }
  const CheckSite& site() const { return log().site(entry()); }
  auto precedence() const { return std::pair(!comparison.culprit, place()); }
};

struct Inquiry {
  std::string subject;  // "3 runs"
  int64_t checksums = 0;
  std::optional<Discord> discord;
  std::vector<std::string> dissenters;  // Logs that differ from the first where `discord` does.
  std::optional<Discord> inside;        // Within the culprit's fusion, once that is taken apart.
  bool arguments_agree = false;         // As is known of a module that is run here.
  bool results_differ = false;

  // Logs that differ first in an input may just be those of other arguments.
  bool fires() const {
    if (!discord) return results_differ;
    return discord->comparison.culprit || arguments_agree || discord->entry().folded_runs > 0 ||
           discord->site().role == CheckRole::kOutput;
  }
};

// Keeps the earliest culprit of all the pairs.
absl::Status Compare(const NamedLog& a, NamedLog b, Inquiry& inquiry) {
  HILO_ASSIGN_OR_RETURN(LogComparison comparison, CompareLogs(a.log, b.log));
  if (!comparison.first) return absl::OkStatus();
  Discord discord = {a, std::move(b), std::move(comparison)};
  if (!inquiry.discord || discord.precedence() < inquiry.discord->precedence()) {
    inquiry.dissenters = {discord.b.name};
    inquiry.discord = std::move(discord);
  } else if (discord.precedence() == inquiry.discord->precedence()) {
    inquiry.dissenters.push_back(discord.b.name);
  }
  return absl::OkStatus();
}

absl::StatusOr<Inquiry> CompareFiles(const std::vector<std::string>& paths) {
  Inquiry inquiry = {.subject = StrCat(paths.size(), " logs")};
  std::optional<NamedLog> first;
  for (const std::string& path : paths) {
    HILO_ASSIGN_OR_RETURN(const CheckLog loaded, ReadLogFile(path));
    NamedLog log = {path, loaded.Only(CheckKind::kChecksum)};
    if (log.log.entries.empty()) {
      return InvalidArgument(path, " has no checksums; hilo-run --checksums=LOG records them");
    }
    if (first) {
      HILO_RETURN_IF_ERROR(
          WithContext(Compare(*first, std::move(log), inquiry), StrCat(paths[0], " and ", path)));
    } else {
      inquiry.checksums = std::ssize(log.log.entries);
      first = std::move(log);
    }
  }
  return inquiry;
}

// Each run has a new client, and on a simulator another order of streams and blocks.
absl::StatusOr<Inquiry> CompareRuns(const DeterminismRequest& request, const Executable& executable,
                                    const run::Arguments& arguments) {
  Inquiry inquiry = {.subject = StrCat(request.runs, " runs"), .arguments_agree = true};
  const auto name = [&](int64_t run, size_t rank) {
    return StrCat("run ", run + 1, arguments.size() > 1 ? StrCat(" of rank ", rank) : "");
  };
  run::Outcome first;
  for (int64_t run = 0; run < request.runs && !inquiry.discord; ++run) {
    run::Request once = request.run;
    once.client.sim_seed += run;
    if (run != 1) once.load.flip_instruction.clear();
    HILO_ASSIGN_OR_RETURN(const run::Session session, run::Session::Create(executable, once));
    HILO_ASSIGN_OR_RETURN(run::Outcome outcome, session.Run(arguments));
    if (run == 0) {
      first = std::move(outcome);
      for (const CheckLog& log : first.logs) inquiry.checksums += std::ssize(log.entries);
      continue;
    }
    inquiry.results_differ |= outcome.results != first.results;
    for (size_t rank = 0; rank < first.logs.size(); ++rank) {
      HILO_RETURN_IF_ERROR(Compare({name(0, rank), first.logs[rank]},
                                   {name(run, rank), std::move(outcome.logs[rank])}, inquiry));
    }
  }
  if (inquiry.discord) inquiry.dissenters = {inquiry.discord->b.name};
  return inquiry;
}

using Names = absl::flat_hash_set<std::pair<std::string, std::string>>;  // With the computation.

// The instructions of the input module that the command of `site` works for.
absl::StatusOr<Names> SuspectsAt(const CheckSite& site, const Executable& executable) {
  Names suspects;
  HILO_RETURN_IF_ERROR(Walk(executable.program().root, [&](const Command& command) {
    if (command.name != site.command || !Computes(command)) return absl::OkStatus();
    for (const Origins* origins : {&command.origins, &command.equals}) {
      for (const std::shared_ptr<const Origin>& origin : *origins) {
        if (origin) suspects.emplace(origin->computation, origin->instruction);
      }
    }
    return absl::OkStatus();
  }));
  return suspects;
}

// A fused kernel works for many instructions. This runs again with a command for each of them, and
// keeps the first answer unless another of those fails.
absl::Status LookInsideFusion(DeterminismRequest request, const Executable& executable,
                              const run::Arguments& arguments, Inquiry& inquiry) {
  const CheckSite& first = inquiry.discord->site();
  HILO_ASSIGN_OR_RETURN(const Names suspects, SuspectsAt(first, executable));
  if (suspects.size() < 2) return absl::OkStatus();
  // The update in place that is a kernel's output is apart already, and a relay would copy its
  // whole array in each trip.
  const auto is_chosen = [&](const Instruction& instruction) {
    const std::shared_ptr<const Origin> origin = instruction.equals();
    return origin && suspects.contains({origin->computation, origin->instruction}) &&
           !(instruction.is(Opcode::kDynamicUpdateSlice) &&
             origin->instruction == first.instruction);
  };
  HILO_ASSIGN_OR_RETURN(const std::unique_ptr<Module> module,
                        TakeApart(executable.source(), is_chosen));
  // The text of a module, which is the cache's key, lacks its origins.
  request.run.cache_directory.clear();
  HILO_RETURN_IF_ERROR(
      RegisterRelay(request.run.compile.platform, request.run.client.custom_calls));
  HILO_ASSIGN_OR_RETURN(const Executable apart, run::CompileFor(request.run, *module));
  // Taken apart, it may need more memory than there is, or have no command left to flip.
  absl::StatusOr<Inquiry> finer = CompareRuns(request, apart, arguments);
  if (!finer.ok() || !finer->discord || !finer->discord->comparison.culprit) {
    return absl::OkStatus();
  }
  const CheckSite& site = finer->discord->site();
  if (suspects.contains({site.computation, site.instruction}) &&
      site.instruction != first.instruction) {
    inquiry.inside = std::move(finer->discord);
  }
  return absl::OkStatus();
}

absl::StatusOr<Inquiry> Inquire(DeterminismRequest request) {
  if (request.paths.size() > 1) return CompareFiles(request.paths);
  const std::string& path = request.run.file = request.paths[0];
  std::error_code error;
  absl::StatusOr<run::Source> loaded = run::LoadSource(request.run);
  if (!loaded.ok() && std::filesystem::is_regular_file(path, error) && ReadLogFile(path).ok()) {
    return InvalidArgument(path, " is a check log, and there is no other to compare it with");
  }
  HILO_ASSIGN_OR_RETURN(const run::Source file, std::move(loaded));
  if (request.run.compile.platform == Platform::kInterpreter) {
    return InvalidArgument("the interpreter has no commands to compare; use --platform=cpu");
  }
  request.run.compile.checksums = true;
  HILO_ASSIGN_OR_RETURN(const Executable executable, run::ExecutableFor(request.run, file));
  const std::string& filter = request.run.compile.check_filter;
  if (executable.program().check_sites.empty() && !filter.empty()) {
    return InvalidArgument("no command with an array to check matches '", filter, "'");
  }
  HILO_ASSIGN_OR_RETURN(
      const run::Arguments arguments,
      run::LoadArguments(request.run, *file.module, executable.mesh().size(), file.arguments));
  HILO_ASSIGN_OR_RETURN(Inquiry inquiry, CompareRuns(request, executable, arguments));
  if (inquiry.discord && inquiry.discord->comparison.culprit) {
    HILO_RETURN_IF_ERROR(LookInsideFusion(request, executable, arguments, inquiry));
  }
  return inquiry;
}

run::Finding FindingFor(const Inquiry& inquiry) {
  const Discord& discord = inquiry.inside ? *inquiry.inside : *inquiry.discord;
  const CheckSite& site = discord.site();
  return {"nondeterminism", site.instruction, site.computation,          site.op_name,
          site.source_file, site.source_line, discord.entry().iterations};
}

std::string Headline(const Inquiry& inquiry) {
  if (!inquiry.discord) {
    return inquiry.results_differ
               ? "The results differ between runs, but nothing that was checked does."
               : StrCat(inquiry.subject, " agree on all ", inquiry.checksums, " checksums.");
  }
  const std::string where = NameAndPlace(FindingFor(inquiry));
  if (inquiry.discord->comparison.culprit) {
    return where + " gave different outputs for equal inputs.";
  }
  return StrCat("No checked command gave different outputs for equal inputs, but the runs differ ",
                "from ", where, " on.");
}

// What to do about it. May be empty.
std::string Advice(const Inquiry& inquiry) {
  if (!inquiry.discord) return inquiry.results_differ ? "Widen --check_filter." : "";
  const Discord& discord = *inquiry.discord;
  if (discord.entry().folded_runs > 0) {
    return "The log had no room for the later trips, which share one checksum. Narrow "
           "--check_filter to find the trip.";
  }
  if (inquiry.inside) {
    return StrCat("It is fused into ", discord.site().command,
                  ", and was found by running that kernel's instructions apart.");
  }
  if (discord.comparison.culprit) return "";
  return StrCat(inquiry.arguments_agree ? "The" : "The arguments differ, or the",
                " cause is a command that --check_filter left out, or memory that is overwritten.");
}

// A line for each of the two logs.
std::vector<std::string> Checksums(const Inquiry& inquiry) {
  const Discord& discord = *inquiry.discord;
  const auto describe = [&](const CheckLog& log) -> std::string {
    const bool has_entry = discord.place() < log.entries.size() &&
                           log.site(log.entries[discord.place()]).command == discord.site().command;
    return has_entry ? DescribeValues(CheckKind::kChecksum, log.entries[discord.place()])
                     : "takes another path";
  };
  std::vector<std::string> lines = {StrCat(discord.a.name, ": ", describe(discord.a.log)),
                                    StrCat(discord.b.name, ": ", describe(discord.b.log))};
  if (inquiry.dissenters.size() > 1) {
    lines.push_back(
        StrCat(StrJoin(inquiry.dissenters, ", "), " all differ from ", discord.a.name, " here"));
  }
  return lines;
}

std::string Text(const Inquiry& inquiry) {
  std::string text = Headline(inquiry) + "\n";
  if (inquiry.discord) {
    const CheckSite& site = inquiry.discord->site();
    StrAppend(text, "  ", site.role, " ", site.buffer, " of ", site.command, " (", site.instruction,
              ") ", site.shape, "\n    ", StrJoin(Checksums(inquiry), "\n    "), "\n");
  }
  const std::string advice = Advice(inquiry);
  return advice.empty() ? text : StrCat(text, advice, "\n");
}

std::string Report(const Inquiry& inquiry) {
  Json json = FindingsJson(std::nullopt, {});
  if (inquiry.discord && inquiry.fires()) {
    const Discord& discord = *inquiry.discord;
    json = FindingsJson(FindingFor(inquiry),
                        {{"command", discord.site().command},
                         {"inputs_agree", discord.comparison.culprit.has_value()},
                         {"runs", Json::array({discord.a.name, discord.b.name})}});
  }
  json["checksums"] = inquiry.checksums;
  json["identical"] = !inquiry.discord && !inquiry.results_differ;
  return ToFile(json);
}

Page Draw(const DeterminismRequest& request, const Inquiry& inquiry) {
  const Tone tone = inquiry.fires() ? Tone::kBad : inquiry.discord ? Tone::kWarning : Tone::kGood;
  Page page("hilo-debug determinism " + StrJoin(request.paths, " "), Headline(inquiry), tone);
  if (const std::string advice = Advice(inquiry); !advice.empty()) page.AddParagraph(advice);
  if (!inquiry.discord) return page;
  const Discord& discord = *inquiry.discord;
  std::vector<PathNode> path = {NodeFor(discord.log(), discord.entry(), tone)};
  path[0].notes = Checksums(inquiry);
  if (inquiry.inside) {
    path.insert(path.begin(), NodeFor(inquiry.inside->log(), inquiry.inside->entry(), tone));
    path[0].notes = {"inside " + discord.site().command};
  }
  const std::vector<size_t>& outputs = discord.comparison.outputs;
  const auto later = std::ranges::upper_bound(outputs, discord.place());
  for (auto it = later; it != outputs.end() && path.size() <= kOutputsShown; ++it) {
    path.push_back(NodeFor(discord.a.log, discord.a.log.entries[*it], Tone::kWarning));
    path.back().notes.clear();
  }
  page.AddHeading(StrCat("Where it starts, and the first of the ", outputs.end() - later,
                         " later outputs that differ"));
  page.AddPath(path);
  return page;
}

absl::StatusOr<Answer> Run(const DeterminismRequest& request) {
  HILO_ASSIGN_OR_RETURN(Inquiry found, Inquire(request));
  const auto inquiry = std::make_shared<const Inquiry>(std::move(found));
  return Answer{Text(*inquiry), [inquiry] { return Report(*inquiry); },
                [inquiry, request] { return Draw(request, *inquiry); }, inquiry->fires()};
}

}  // namespace

Subcommand AddDeterminismCommand(cli::Flags& tool) {
  cli::Flags& flags = tool.AddCommand(
      "determinism", "Finds the first command that gives different outputs for equal inputs.",
      "  hilo-debug determinism model.hlo --platform=cuda --runs=10\n"
      "  hilo-debug determinism host1.log host2.log host3.log\n");
  const auto request = std::make_shared<DeterminismRequest>();
  flags.AddPositionals("FILE", &request->paths, "A module, or several logs from --checksums");
  flags.Add("runs", &request->runs, "N", "How often to run the module (3)", 2);
  flags.Add("check_filter", &request->run.compile.check_filter, "REGEX",
            "Checks only the commands that match");
  run::AddInputFlags(flags, request->run);
  run::AddDeviceFlags(flags, request->run);
  run::AddCompileFlags(flags, request->run);
  run::AddModuleFlags(flags, request->run);
  const auto find_misuse = [request, &flags]() -> std::string {
    for (const std::string& flag : flags.AllGiven()) {
      if (request->paths.size() > 1 && flag != "--report" && flag != "--html") {
        return StrCat(flag, " is for a module, and several files are logs");
      }
    }
    return "";
  };
  const auto files = [request] {
    cli::Files all = FilesOf(request->run);
    for (const std::string& path : request->paths) {
      all.Reads(request->paths.size() > 1 ? "a log" : "the module", path);
    }
    return all;
  };
  return {&flags, files, [request] { return Run(*request); }, find_misuse};
}

}  // namespace hilo::debug
