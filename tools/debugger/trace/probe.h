// Copies of a module that read what happened at given events.
#ifndef HILO_TOOLS_DEBUGGER_TRACE_PROBE_H_
#define HILO_TOOLS_DEBUGGER_TRACE_PROBE_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/debugger/trace/find_origin.h"
#include "tools/debugger/trace/sites.h"

namespace hilo::debug::trace {

struct ProbedValues {
  struct Operand {
    int64_t number = 0;
    Literal values;  // The part of it that the element is computed from, or more.
  };

  Literal value;  // The element, as a scalar.
  Int64s trips;   // Of the loops around the site.
  std::vector<Operand> operands;
};

// One for each event, from the last execution of its site up to its epoch. The compiler drops all
// that comes after the last.
absl::StatusOr<std::vector<ProbedValues>> Probe(const Module& prepared, const ModuleRunner& run,
                                                absl::Span<const Event> events);

// A prepared module whose result is the one element of `event`, to be traced in its turn.
std::unique_ptr<Module> EndAt(const Module& prepared, const Event& event);
// Likewise, whose results are the parts of the operands that the element is computed from.
std::unique_ptr<Module> EndBefore(const Module& prepared, const Event& event);

struct Ranges {
  int64_t trips_per_point = 1;
  // For each operand. Empty for those that are no floats.
  std::vector<std::vector<Series::Point>> arrays;
};

// The ranges at the event's site in each trip of `loop`, up to the event, which is in trip `trip`.
absl::StatusOr<Ranges> RangesByTrip(const Module& prepared, const ModuleRunner& run,
                                    const Event& event, SiteId loop, int64_t trip);

}  // namespace hilo::debug::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_PROBE_H_
