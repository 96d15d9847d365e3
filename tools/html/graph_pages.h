// Cuts a module's graph into pages, each small enough to lay out quickly and to take in at a
// glance.
//
// An instruction is a box. A *stub* is a box that stands for an operand on another page. An *inset*
// is a small called computation, drawn inside the box of its caller.
#ifndef HILO_TOOLS_HTML_GRAPH_PAGES_H_
#define HILO_TOOLS_HTML_GRAPH_PAGES_H_

#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/module.h"
#include "tools/html/graphviz.h"

namespace hilo::html {

// A computation, or a run of its instructions.
struct GraphPage {
  // The instruction of each box: first the page's own, then stubs for those on other pages that
  // they read.
  std::vector<const Instruction*> instructions;
  int own_count = 0;
  int graph = 0;  // Its index in GraphPages::graphs and GraphPages::drawings.
};

struct GraphPages {
  absl::flat_hash_map<const Computation*, std::vector<GraphPage>> pages;
  std::vector<Graph> graphs;
  std::vector<Drawing> drawings;
  // Where the computations that an instruction calls are drawn inside its box, if they are: the top
  // left corner of each, relative to the box. Such a computation has one page.
  absl::flat_hash_map<const Instruction*, std::vector<int>> insets;
};

absl::StatusOr<GraphPages> LayOutGraphPages(const Module& module);

// The second line of a box, after the name. A third names what it calls, and a stub has only the
// name. page.css sets the font that boxes are measured for.
std::string BoxSummary(const Instruction& instruction);

}  // namespace hilo::html

#endif  // HILO_TOOLS_HTML_GRAPH_PAGES_H_
