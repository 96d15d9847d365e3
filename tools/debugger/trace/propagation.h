// Where given NaNs or infinities go: whether they reach the result, by which path, and where they
// vanish.
//
// Here a label is a set with one bit for each source, and merging is a union. So, unlike a
// timestamp, it forgets nothing when two NaNs meet.
#ifndef HILO_TOOLS_DEBUGGER_TRACE_PROPAGATION_H_
#define HILO_TOOLS_DEBUGGER_TRACE_PROPAGATION_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/debugger/trace/find_origin.h"
#include "tools/debugger/trace/sites.h"

namespace hilo::debug::trace {

// All the special values that one site creates in a range of epochs.
struct TaintSource {
  SiteId site = kNoSite;
  uint64_t first_epoch = 0;
  uint64_t last_epoch = ~uint64_t{0};
};

struct Reach {
  bool reaches_result = false;
  std::vector<SiteId> vanishes_in;  // Sites that read some of it, and pass on none.
};

// One for each of `sources`. Every special value that the run creates is in exactly one of them.
absl::StatusOr<std::vector<Reach>> FindReaches(const Module& prepared, const ModuleRunner& run,
                                               Special special,
                                               absl::Span<const TaintSource> sources);

struct PathSite {
  SiteId site = kNoSite;
  int64_t elements = 0;
};

// A shortest chain of sites that carry what was created with `origin` into the result. Those that
// only change a shape are left out.
absl::StatusOr<std::vector<PathSite>> FindPath(const Module& prepared, const ModuleRunner& run,
                                               Special special, const Event& origin);

}  // namespace hilo::debug::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_PROPAGATION_H_
