// The trace: a copy of a module that says which NaN or infinity was the first to reach each result.
//
// Every element that a site can turn into such a value has a *position*. Positions are numbered in
// the order of the sites. The label of a new NaN is a timestamp that counts down, so that merging
// labels by their maximum keeps the earliest:
//
//   timestamp = largest label - (epoch * number of positions + position)
//
// For example, with 8-bit labels and no loop:
//
//   a = f32[2] log(x)       positions 0, 1    labels 255, 254
//   b = f32[2] sqrt(y)      positions 2, 3    labels 253, 252
//   c = f32[2] add(a, b)    positions 4, 5    labels 251, 250
//
// If a[1] and b[1] are both NaN, then c[1] has the label max(254, 252), which decodes to a[1]. A
// timestamp alone thus names the epoch, the site, the rank and the element. Real labels have 32
// bits if the module has no loop and that is enough, and otherwise 64.
#ifndef HILO_TOOLS_DEBUGGER_TRACE_FIRST_ORIGIN_H_
#define HILO_TOOLS_DEBUGGER_TRACE_FIRST_ORIGIN_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/debugger/trace/find_origin.h"
#include "tools/debugger/trace/sites.h"

namespace hilo::debug::trace {

struct TraceResult {
  std::optional<Event> origin;
  Int64s results;              // The leaves of the result in which `origin` is the earliest.
  std::vector<Event> origins;  // With `options.others`, the first of each site, in time order.
};

absl::StatusOr<TraceResult> Trace(const Module& prepared, const ModuleRunner& run,
                                  const SearchOptions& options);

// The first execution of one of `selects` that chose an element of `constant` which flows into the
// result. It is a trace in which only those selects get timestamps.
absl::StatusOr<std::optional<Event>> TraceFill(const Module& prepared, const ModuleRunner& run,
                                               const SearchOptions& options, SiteId constant,
                                               const std::vector<SiteId>& selects);

}  // namespace hilo::debug::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_FIRST_ORIGIN_H_
