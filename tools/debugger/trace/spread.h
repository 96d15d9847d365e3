// Where the values of given births go. Here a label is a set, with one bit for each birth, so
// unlike a stamp it forgets nothing when two NaNs meet.
#ifndef HILO_TOOLS_DEBUGGER_TRACE_SPREAD_H_
#define HILO_TOOLS_DEBUGGER_TRACE_SPREAD_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/debugger/trace/find_origin.h"
#include "tools/debugger/trace/sites.h"

namespace hilo::trace {

// All that is born at a site in a range of epochs.
struct Brood {
  SiteId site = kNoSite;
  uint64_t first_epoch = 0;
  uint64_t last_epoch = ~uint64_t{0};
};

struct Fate {
  bool reaches_result = false;
  std::vector<SiteId> vanishes_in;  // Sites that read some of it, and pass on none.
};

// One for each brood. Together they are all the births of the run, and none has two.
absl::StatusOr<std::vector<Fate>> FindFates(const Module& prepared, const ModuleRunner& run,
                                            Special special, absl::Span<const Brood> broods);

struct Stop {
  SiteId site = kNoSite;
  int64_t elements = 0;
};

// A shortest chain of sites that carry what was born with `origin` into the result. Those that only
// change a shape are left out.
absl::StatusOr<std::vector<Stop>> FindPath(const Module& prepared, const ModuleRunner& run,
                                           Special special, const Event& origin);

}  // namespace hilo::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_SPREAD_H_
