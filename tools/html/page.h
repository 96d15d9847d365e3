// A module as one self-contained web page: its graphs, a search box, and source lines.
#ifndef HILO_TOOLS_HTML_PAGE_H_
#define HILO_TOOLS_HTML_PAGE_H_

#include <string>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo::html {

// The document holds the module as JSON, with Graphviz's layout of each page of the graph
// (graph_pages.h). Its script shows one page at a time, and puts the module's text only in text
// nodes.
absl::StatusOr<std::string> MakePage(const Module& module);

}  // namespace hilo::html

#endif  // HILO_TOOLS_HTML_PAGE_H_
