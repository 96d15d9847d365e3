// hilo-debug log: what did the checker kernels record?
#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "ir/status.h"
#include "tools/debugger/checks/log_files.h"
#include "tools/debugger/commands/commands.h"
#include "tools/debugger/finding.h"
#include "tools/debugger/html/log_node.h"
#include "tools/run/json.h"

namespace hilo::debug {
namespace {

constexpr int64_t kBuffersShown = 8;
constexpr size_t kChartsShown = 3;
constexpr size_t kRowsShown = 2000;

using Entries = std::vector<const CheckEntry*>;

bool HasFloatChecks(const CheckLog& log) {
  return std::ranges::any_of(
      log.entries, [&](const CheckEntry& e) { return log.site(e).kind == CheckKind::kFloat; });
}

std::string Headline(const CheckLog& log) {
  const auto first = std::ranges::find_if(log.entries, &CheckEntry::has_non_finite);
  if (first == log.entries.end()) {
    return StrCat("The log has ", log.entries.size(),
                  log.entries.size() == 1 ? " entry" : " entries",
                  HasFloatChecks(log) ? ", and no NaN or infinity." : ".");
  }
  const CheckSite& site = log.site(*first);
  const std::string place = DescribeSource(site.place, first->iterations);
  return StrCat("The first ", first->nan_count > 0 ? "NaN" : "infinity", " is in an ", site.role,
                " of ", site.place.instruction, place.empty() ? "" : StrCat(" (", place, ")"), ".");
}

// The answer comes last, where it stays on the screen.
std::string Text(const CheckLog& log) {
  std::string text;
  for (const CheckEntry& entry : log.entries) StrAppend(text, Describe(log, entry), "\n");
  StrAppend(text, text.empty() ? "" : "\n", Headline(log), "\n");
  const std::string buffers = DescribeNonFinite(log, kBuffersShown);
  if (buffers.empty()) return text;
  return StrCat(text, buffers,
                "hilo-debug nan tells whether it reaches the result, and its cause.\n");
}

// Over the outermost loop.
Chart RangeByTrip(const Entries& entries) {
  Chart chart = {.x_label = "trip"};
  for (const CheckEntry* entry : entries) {
    if (!entry->min || !entry->max) continue;
    if (chart.points.empty() || chart.points.back().x != entry->iterations[0]) {
      chart.points.push_back({entry->iterations[0], *entry->min, *entry->max});
    }
    chart.points.back().low = std::min(chart.points.back().low, *entry->min);
    chart.points.back().high = std::max(chart.points.back().high, *entry->max);
  }
  for (const auto& [count, label] : {std::pair(&CheckEntry::inf_count, "first infinity"),
                                     std::pair(&CheckEntry::nan_count, "first NaN")}) {
    const auto first =
        std::ranges::find_if(entries, [&](const CheckEntry* e) { return e->*count > 0; });
    if (first == entries.end()) continue;
    const int64_t trip = (*first)->iterations[0];
    chart.marks.push_back({trip, StrCat(label, ", trip ", trip)});
  }
  return chart;
}

// The outputs in loops that go wrong first, and then those that grow largest.
void AddCharts(const CheckLog& log, Page& page) {
  std::vector<Entries> by_site(log.sites->size());
  for (const CheckEntry& entry : log.entries) {
    const CheckSite& site = log.site(entry);
    if (site.kind == CheckKind::kFloat && site.role == CheckRole::kOutput && !site.loops.empty()) {
      by_site[entry.site].push_back(&entry);
    }
  }
  std::erase_if(by_site, [](const Entries& entries) { return entries.size() < 2; });
  std::ranges::sort(by_site, {}, [&](const Entries& entries) {
    const auto bad = std::ranges::find_if(entries, &CheckEntry::has_non_finite);
    const CheckEntry& last = *entries.back();
    return std::tuple(bad == entries.end() ? log.entries.size() : *bad - log.entries.data(),
                      -std::max(std::abs(last.min.value_or(0)), std::abs(last.max.value_or(0))),
                      last.site);
  });
  by_site.resize(std::min(by_site.size(), kChartsShown));
  for (const Entries& entries : by_site) {
    const CheckSite& site = log.site(*entries[0]);
    const std::string place = DescribeSource(site.place);
    page.AddHeading(StrCat("The finite values of ", site.place.instruction, " = ", site.shape,
                           place.empty() ? "" : StrCat(" (", place, ")")));
    page.AddChart(RangeByTrip(entries));
  }
}

void AddFirstNonFinite(const CheckLog& log, Page& page) {
  std::vector<PathNode> path;
  std::vector<bool> is_shown(log.sites->size());
  for (const CheckEntry& entry : log.entries) {
    if (!entry.has_non_finite() || is_shown[entry.site] || path.size() == kBuffersShown) continue;
    if (!path.empty() && log.site(entry).role == CheckRole::kInput) continue;
    is_shown[entry.site] = true;
    path.push_back(NodeFor(log, entry, entry.nan_count > 0 ? Tone::kBad : Tone::kWarning));
  }
  if (path.empty()) return;
  page.AddHeading("The first buffers with a NaN or an infinity, in the order of the program");
  page.AddPath(path);
}

Page Draw(const std::string& path, const CheckLog& log) {
  const bool is_bad = std::ranges::any_of(log.entries, &CheckEntry::has_non_finite);
  Page page(StrCat("hilo-debug log ", path), Headline(log), is_bad ? Tone::kBad : Tone::kGood);
  AddCharts(log, page);
  AddFirstNonFinite(log, page);
  std::vector<TableRow> rows;
  for (const CheckEntry& entry : log.entries) {
    if (rows.size() == kRowsShown) break;
    const CheckSite& site = log.site(entry);
    rows.push_back({{StrJoin(entry.iterations), site.place.instruction,
                     StrCat(site.role, " ", site.buffer, ", ", site.shape),
                     DescribeValues(site.kind, entry), DescribeSource(site.place)},
                    entry.has_non_finite() ? Tone::kBad : Tone::kPlain});
  }
  page.AddHeading(rows.size() < log.entries.size()
                      ? StrCat("The first ", rows.size(), " of ", log.entries.size(), " entries")
                      : "All entries");
  page.AddTable({"Trip", "Instruction", "Buffer", "Values", "Source"}, rows, 1);
  return page;
}

Json Encode(const CheckSite& site, const CheckEntry& entry) {
  Json json = {{"kind", site.kind == CheckKind::kFloat ? "float_check" : "checksum"},
               {"command", site.command},
               {"role", Name(site.role)},
               {"buffer", site.buffer},
               {"type", Name(site.shape.type())},
               {"dimensions", site.shape.dimensions()}};
  json.update(ToJson(site.place));
  json["iterations"] = entry.iterations;
  if (site.kind == CheckKind::kChecksum) {
    json["xor"] = entry.folded_runs > 0 ? Json() : Json(entry.xor_word);
    json["hash"] = entry.hash;
    if (entry.folded_runs > 0) json["folded_runs"] = entry.folded_runs;
    return json;
  }
  json["nan_count"] = entry.nan_count;
  json["inf_count"] = entry.inf_count;
  json["zero_count"] = entry.zero_count;
  json["min"] = entry.min ? Json(*entry.min) : Json();
  json["max"] = entry.max ? Json(*entry.max) : Json();
  return json;
}

// One entry at a time, since a long loop makes millions.
std::string LogJson(const CheckLog& log) {
  std::string text = "{\"entries\": [";
  const char* separator = "\n";
  for (const CheckEntry& entry : log.entries) {
    StrAppend(text, std::exchange(separator, ",\n"), run::ToLine(Encode(log.site(entry), entry)));
  }
  return text + "\n]}\n";
}

struct LogRequest {
  std::string path;
  bool json = false;
};

absl::StatusOr<Answer> Run(const LogRequest& request) {
  HILO_ASSIGN_OR_RETURN(CheckLog loaded, ReadLogFile(request.path));
  const auto log = std::make_shared<const CheckLog>(std::move(loaded));
  return Answer{request.json ? LogJson(*log) : Text(*log), [log] { return LogJson(*log); },
                [log, request] { return Draw(request.path, *log); }};
}

}  // namespace

Subcommand AddLogCommand(cli::Flags& tool) {
  cli::Flags& flags = tool.AddCommand("log", "Prints what the checker kernels recorded.",
                                      "  hilo-run model.hlo --float_check=checks.log\n"
                                      "  hilo-debug log checks.log --html=checks.html\n");
  const auto request = std::make_shared<LogRequest>();
  flags.AddPositional("LOG", &request->path, "What --float_check or --checksums wrote");
  flags.Add("json", &request->json, "Prints the entries as JSON");
  const auto files = [request] {
    cli::Files all;
    all.Reads("the log", request->path);
    return all;
  };
  return {&flags, files, [request] { return Run(*request); }};
}

}  // namespace hilo::debug
