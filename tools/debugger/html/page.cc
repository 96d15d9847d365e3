#include "tools/debugger/html/page.h"

#include "absl/strings/str_replace.h"
#include "ir/str_cat.h"

namespace hilo::debug {
namespace {

constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --ink: #1c2330; --faint: #5d6878; --line: #d5dae2; --paper: #fff;
  --plain: #2f66c4; --good: #1d7f4a; --warning: #a86400; --bad: #c22f3a; --tone: var(--plain); }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --faint: #9aa5b5; --line: #39414d;
  --paper: #15191f; --plain: #7aa7f5; --good: #5fc98c; --warning: #e5ad54; --bad: #f47c85; } }
.good { --tone: var(--good); } .warning { --tone: var(--warning); } .bad { --tone: var(--bad); }
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 960px; margin: 24px auto; padding: 0 16px; overflow-wrap: anywhere; }
header { color: var(--faint); }
header, pre, td, .node b, .node div { font-family: ui-monospace, "DejaVu Sans Mono", monospace;
  font-size: 13px; }
h1 { font-size: 21px; margin: 6px 0 16px; padding-left: 12px; border-left: 5px solid var(--tone); }
h2 { font-size: 16px; margin: 24px 0 8px; }
pre { padding: 10px 12px; border: 1px solid var(--line); border-radius: 6px; overflow-x: auto; }
table { border-collapse: collapse; width: 100%; }
th { color: var(--faint); font-size: 13px; white-space: nowrap; }
th, td { text-align: left; vertical-align: top; padding: 3px 8px;
  border-bottom: 1px solid var(--line); }
.number { text-align: right; white-space: nowrap; }
tr.good, tr.warning, tr.bad { color: var(--tone); }
.node { padding: 7px 12px; border: 1.5px solid var(--tone); border-radius: 6px; display: flow-root;
  background: color-mix(in srgb, var(--tone) 7%, transparent); }
.node span { float: right; margin-left: 16px; color: var(--tone); font-size: 13px; }
.node div { color: var(--faint); white-space: pre-wrap; }
.arrow { margin-left: 28px; color: var(--faint); line-height: 22px; }
svg { width: 100%; font-size: 12px; } svg text { fill: var(--faint); }
.grid { stroke: var(--line); }
.band { fill: var(--tone); fill-opacity: .18; stroke: var(--tone); stroke-width: 1.5; }
.dot { fill: var(--tone); }
.mark line { stroke: var(--bad); stroke-dasharray: 4 3; }
.mark text { fill: var(--bad); stroke: var(--paper); stroke-width: 4; paint-order: stroke; }
</style>
)";

std::string_view ClassOf(Tone tone) {
  constexpr std::string_view kNames[] = {"plain", "good", "warning", "bad"};
  return kNames[static_cast<int>(tone)];
}

std::string Element(std::string_view tag, std::string_view text, std::string_view css_class = "") {
  return StrCat("<", tag, css_class.empty() ? "" : StrCat(" class=\"", css_class, "\""), ">",
                EscapeHtml(text), "</", tag, ">");
}

}  // namespace

std::string EscapeHtml(std::string_view text) {
  return absl::StrReplaceAll(ToAbsl(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

Page::Page(std::string_view title, std::string_view headline, Tone tone)
    : title_(title), body_(Element("header", title) + Element("h1", headline, ClassOf(tone))) {}

void Page::AddHeading(std::string_view text) { StrAppend(body_, "\n", Element("h2", text)); }
void Page::AddParagraph(std::string_view text) { StrAppend(body_, "\n", Element("p", text)); }
void Page::AddCode(std::string_view text) { StrAppend(body_, "\n", Element("pre", text)); }
void Page::AddChart(const Chart& chart) { StrAppend(body_, "\n", DrawChart(chart)); }

void Page::AddPath(const std::vector<PathNode>& nodes) {
  for (const PathNode& node : nodes) {
    if (&node != &nodes.front()) body_ += "<div class=\"arrow\">&darr;</div>";
    StrAppend(body_, "\n<div class=\"node ", ClassOf(node.tone), "\">", Element("span", node.place),
              Element("b", node.title));
    for (const std::string& note : node.notes) body_ += Element("div", note);
    body_ += "</div>";
  }
}

void Page::AddTable(const std::vector<std::string>& header, const std::vector<TableRow>& rows,
                    int numeric_columns) {
  const auto add_row = [&](std::string_view tag, const std::vector<std::string>& cells, Tone tone) {
    StrAppend(body_, "\n<tr class=\"", ClassOf(tone), "\">");
    for (int i = 0; i < std::ssize(cells); ++i) {
      body_ += Element(tag, cells[i], i < numeric_columns ? "number" : "");
    }
    body_ += "</tr>";
  };
  body_ += "\n<table>";
  add_row("th", header, Tone::kPlain);
  for (const TableRow& row : rows) add_row("td", row.cells, row.tone);
  body_ += "</table>";
}

std::string Page::Html() const {
  return StrCat(kHead, Element("title", title_), "</head>\n<body>", body_, "\n</body></html>\n");
}

}  // namespace hilo::debug
