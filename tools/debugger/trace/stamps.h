// The trace: a copy of a module that says which birth was the first to flow into each result.
//
// Every element that a site can give birth to has a position, in the order of the sites. Its label
// is a stamp, which falls as time passes, so that the greatest label is the earliest birth:
//
//   stamp = largest label - (epoch * positions + position)
//
// A stamp alone thus names the site, the rank and the element. Labels have 32 bits if the module
// has no loop and they suffice, and else 64.
#ifndef HILO_TOOLS_DEBUGGER_TRACE_STAMPS_H_
#define HILO_TOOLS_DEBUGGER_TRACE_STAMPS_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/debugger/trace/find_origin.h"
#include "tools/debugger/trace/sites.h"

namespace hilo::trace {

struct Traced {
  std::optional<Event> origin;
  Int64s results;             // The leaves in which it is the first.
  std::vector<Event> births;  // With `options.others`, the first at each site, earliest first.
};

absl::StatusOr<Traced> Trace(const Module& prepared, const ModuleRunner& run,
                             const SearchOptions& options);

// The first execution of one of `selects` that chose an element of `constant` which flows into the
// result. It is a trace in which only those selects give birth.
absl::StatusOr<std::optional<Event>> TraceFill(const Module& prepared, const ModuleRunner& run,
                                               const SearchOptions& options, SiteId constant,
                                               const std::vector<SiteId>& selects);

}  // namespace hilo::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_STAMPS_H_
