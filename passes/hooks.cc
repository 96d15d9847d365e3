#include "passes/hooks.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "ir/verifier.h"

namespace hilo {
namespace {

using Lines = std::vector<absl::string_view>;

bool Has(const std::vector<std::string>& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

double Now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// For each line, whether `other` lacks it. A line that is repeated is matched as often as it can
// be.
std::vector<bool> MissingFrom(const Lines& lines, const Lines& other) {
  absl::flat_hash_map<absl::string_view, int64_t> counts;
  for (absl::string_view line : other) ++counts[line];
  std::vector<bool> missing;
  for (absl::string_view line : lines) missing.push_back(counts[line]-- <= 0);
  return missing;
}

// Names make the lines of a module unique, so no alignment is needed, and this is linear. Each run
// of changes comes under the header of its computation. Lines that only moved are not shown.
std::string Difference(const std::string& before, const std::string& after) {
  const Lines old_lines = absl::StrSplit(before, '\n');
  const Lines new_lines = absl::StrSplit(after, '\n');
  const std::vector<bool> removed = MissingFrom(old_lines, new_lines);
  const std::vector<bool> added = MissingFrom(new_lines, old_lines);
  std::string out;
  absl::string_view header;  // Empty once shown.
  const auto show = [&](char mark, absl::string_view line) {
    if (line.empty() || line == "}") return;
    if (!header.empty() && line[0] == ' ') StrAppend(out, ' ', header, '\n');
    header = {};
    StrAppend(out, mark, line, '\n');
  };
  for (size_t i = 0, k = 0; i < old_lines.size() || k < new_lines.size(); ++i, ++k) {
    for (; i < old_lines.size() && removed[i]; ++i) show('-', old_lines[i]);
    for (; k < new_lines.size() && added[k]; ++k) show('+', new_lines[k]);
    if (k < new_lines.size() && ToStd(new_lines[k]).ends_with('{')) header = new_lines[k];
  }
  return out.empty() ? " (only the order changed)\n" : out;
}

}  // namespace

PassHook VerifyAfterEachPass() {
  return {.after = [](const PassRun& pass, const Module& module, bool changed) {
    return WithContext(Verify(module), StrCat("the pass ", pass.name, " broke the module"));
  }};
}

PassHook PrintAfter(std::vector<std::string> names, TextSink out) {
  const auto print = [names = std::move(names), out = std::move(out)](
                         const PassRun& pass, const Module& module, bool changed) {
    if (names.empty() ? !pass.is_pipeline : Has(names, pass.name)) {
      out(StrCat("// After ", pass.name, changed ? "" : " (no change)", '\n', Print(module)));
    }
    return absl::OkStatus();
  };
  return {.after = print, .after_pipeline = print};
}

PassHook PrintChanges(TextSink out) {
  const auto before = std::make_shared<std::string>();
  PassHook hook;
  hook.before = [before](const PassRun&, const Module& module) {
    *before = Print(module);
    return absl::OkStatus();
  };
  hook.after = [before, out = std::move(out)](const PassRun& pass, const Module& module, bool) {
    const std::string after = Print(module);
    if (after != *before)
      out(StrCat("// Changed by ", pass.name, '\n', Difference(*before, after)));
    return absl::OkStatus();
  };
  return hook;
}

PassHook DisablePasses(std::vector<std::string> names) {
  return {.should_run = [names = std::move(names)](const PassRun& pass) {
    return !Has(names, pass.name);
  }};
}

PassHook LimitPasses(const PassLimit& limit, TextSink out) {
  const auto count = std::make_shared<int64_t>(0);
  return {.should_run = [=](const PassRun& pass) {
    if (pass.is_pipeline || (limit.only_optional && !pass.is_optional)) return true;
    const bool runs = ++*count <= limit.count;
    out(StrCat("pass ", *count, runs ? " runs: " : " is skipped: ", pass.name, '\n'));
    return runs;
  }};
}

PassHook PassTimer::Hook() {
  PassHook hook;
  hook.before = [this](const PassRun&, const Module&) {
    started_ = Now();
    return absl::OkStatus();
  };
  hook.after = [this](const PassRun& pass, const Module&, bool changed) {
    auto row = std::ranges::find(rows_, pass.name, &Row::name);
    if (row == rows_.end()) row = rows_.insert(row, {std::string(pass.name)});
    ++row->runs;
    row->changes += changed;
    row->seconds += Now() - started_;
    return absl::OkStatus();
  };
  return hook;
}

std::string PassTimer::Report() const {
  std::vector<Row> rows = rows_;
  std::ranges::sort(rows, std::greater(), &Row::seconds);
  Row total = {"total"};
  for (const Row& row : rows) {
    total.runs += row.runs;
    total.changes += row.changes;
    total.seconds += row.seconds;
  }
  rows.push_back(total);
  std::string report = "  seconds  runs  changed  pass\n";
  for (const Row& row : rows) {
    absl::StrAppendFormat(&report, "%9.4f %5d %8d  %s\n", row.seconds, row.runs, row.changes,
                          row.name);
  }
  return report;
}

}  // namespace hilo
