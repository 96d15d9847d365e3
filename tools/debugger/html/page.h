// A self-contained web page, built from top to bottom. It has no script, and all text is escaped.
#ifndef HILO_TOOLS_DEBUGGER_HTML_PAGE_H_
#define HILO_TOOLS_DEBUGGER_HTML_PAGE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/debugger/html/chart.h"

namespace hilo::debug {

enum class Tone : uint8_t { kPlain, kGood, kWarning, kBad };

// One instruction on a path through the graph.
struct PathNode {
  std::string title;               // "log.3 = f32[8] log(x)"
  std::string place;               // "train.py:41, trip 37"
  std::vector<std::string> notes;  // A line each.
  Tone tone = Tone::kPlain;
};

struct TableRow {
  std::vector<std::string> cells;
  Tone tone = Tone::kPlain;
};

class Page {
 public:
  // `title` says what was asked, as in "hilo-debug nan model.hlo", and `headline` is the answer.
  Page(std::string_view title, std::string_view headline, Tone tone);

  void AddHeading(std::string_view text);
  void AddParagraph(std::string_view text);
  void AddCode(std::string_view text);
  // Boxes from top to bottom, with an arrow from each to the next.
  void AddPath(const std::vector<PathNode>& nodes);
  // The first `numeric_columns` are aligned to the right.
  void AddTable(const std::vector<std::string>& header, const std::vector<TableRow>& rows,
                int numeric_columns = 0);
  void AddChart(const Chart& chart);

  std::string Html() const;

 private:
  std::string title_;
  std::string body_;
};

std::string EscapeHtml(std::string_view text);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_HTML_PAGE_H_
