#include "tools/html/graphviz.h"

#include <cmath>
#include <map>
#include <sstream>
#include <string>
#include <utility>

#include "ir/status.h"
#include "ir/system/subprocess.h"

namespace hilo::html {
namespace {

constexpr double kPixelsPerInch = 72;

// The limits on iterations cut the time for a dense graph, for a few more crossings.
constexpr char kPreamble[] =
    "digraph { ranksep=0.35; nodesep=0.2; nslimit=4; nslimit1=4; mclimit=0.3;\n"
    "node [shape=box, fixedsize=true, label=\"\"]; edge [arrowhead=none];\n";

void AppendDot(std::string& out, const Graph& graph) {
  out += kPreamble;
  for (size_t i = 0; i < graph.boxes.size(); ++i) {
    StrAppend(out, i, " [width=", graph.boxes[i].width / kPixelsPerInch,
              ", height=", graph.boxes[i].height / kPixelsPerInch, "];\n");
  }
  for (const Graph::Edge& edge : graph.edges) StrAppend(out, edge.from, " -> ", edge.to, ";\n");
  out += "}\n";
}

absl::StatusOr<std::string> RunDot(const std::string& source) {
  absl::StatusOr<SubprocessResult> dot = RunSubprocess({"dot", "-q", "-y", "-Tplain"}, source);
  if (!dot.ok()) {
    return FailedPrecondition("drawing needs Graphviz, but ", dot.status().message(),
                              "; install the package graphviz");
  }
  if (dot->exit_status != 0) return Internal("Graphviz's dot could not lay out the module");
  return std::move(dot->output);
}

int ReadLength(std::istream& in) {
  double inches = 0;
  in >> inches;
  return static_cast<int>(std::lround(inches * kPixelsPerInch));
}

// Reads the lines "graph SCALE W H", "node NAME X Y ...", "edge FROM TO N X Y ..." and "stop".
absl::StatusOr<Drawing> ReadDrawing(std::istream& in, const Graph& graph) {
  Drawing drawing = {.centers = std::vector<int>(2 * graph.boxes.size())};
  std::map<Graph::Edge, std::vector<int>> curves;
  for (std::string word, rest; in >> word; std::getline(in, rest)) {
    if (word == "graph" && in >> word) {
      drawing.size = {ReadLength(in), ReadLength(in)};
    } else if (size_t box = 0; word == "node" && in >> box && box < graph.boxes.size()) {
      for (int axis : {0, 1}) drawing.centers[2 * box + axis] = ReadLength(in);
    } else if (Graph::Edge edge = {}; word == "edge" && in >> edge.from >> edge.to) {
      int points = 0;
      in >> points;
      for (int i = 0; in && i < 2 * points; ++i) curves[edge].push_back(ReadLength(in));
    } else if (word == "stop") {
      for (const Graph::Edge& wanted : graph.edges) drawing.curves.push_back(curves[wanted]);
      return drawing;
    }
  }
  return Internal("cannot read what Graphviz's dot wrote");
}

}  // namespace

absl::StatusOr<std::vector<Drawing>> Draw(std::span<const Graph* const> graphs) {
  std::vector<Drawing> drawings;
  if (graphs.empty()) return drawings;
  std::string source;
  for (const Graph* graph : graphs) AppendDot(source, *graph);
  HILO_ASSIGN_OR_RETURN(std::string text, RunDot(source));
  std::istringstream in(std::move(text));
  for (const Graph* graph : graphs) {
    HILO_ASSIGN_OR_RETURN(drawings.emplace_back(), ReadDrawing(in, *graph));
  }
  return drawings;
}

}  // namespace hilo::html
