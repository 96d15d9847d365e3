// A band of values over time, as SVG for a Page.
#ifndef HILO_TOOLS_DEBUGGER_HTML_CHART_H_
#define HILO_TOOLS_DEBUGGER_HTML_CHART_H_

#include <cstdint>
#include <string>
#include <vector>

namespace hilo::debug {

struct Chart {
  struct Point {
    int64_t x = 0;
    double low = 0;  // Both are finite.
    double high = 0;
  };
  // A vertical line.
  struct Mark {
    int64_t x = 0;
    std::string label;
  };

  std::string x_label;
  // Bytes hold their value until the next point. Other values are samples, and get a logarithmic
  // axis on both sides of zero if they span many decades.
  bool is_bytes = false;
  std::vector<Point> points;  // By increasing x.
  std::vector<Mark> marks;
};

std::string DrawChart(const Chart& chart);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_HTML_CHART_H_
