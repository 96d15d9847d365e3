// Numbers every execution of every instruction of a prepared module.
//
// A site is an instruction, on one path of loops and branches. Sites are numbered in the order in
// which they run, so the number only falls when a loop starts its next trip. The epoch counts how
// often that has happened. So (epoch, site) names one execution, and orders them all, whatever the
// trip counts turn out to be:
//
//   a; while { b; c }; d    runs as    (0, a) (0, b) (0, c) (1, b) (1, c) (2, d)
#ifndef HILO_TOOLS_DEBUGGER_TRACE_SITES_H_
#define HILO_TOOLS_DEBUGGER_TRACE_SITES_H_

#include <cstdint>
#include <vector>

#include "ir/module.h"

namespace hilo::debug::trace {

using SiteId = int32_t;
inline constexpr SiteId kNoSite = -1;

struct Site {
  const Instruction* instruction = nullptr;
  SiteId enclosing = kNoSite;  // The while or conditional that runs it.
};

// One element of the result of one execution.
struct Event {
  uint64_t epoch = 0;
  SiteId site = kNoSite;
  int64_t rank = 0;
  int64_t leaf = 0;
  int64_t element = 0;  // Row-major.
};

// The entry's parameters come first. Other parameters, tuples and their elements are no sites, and
// nor is the condition of a loop, from which no float gets out.
std::vector<Site> ListSites(const Module& module);

// The while instructions around a site, outermost first.
std::vector<SiteId> LoopsAround(const std::vector<Site>& sites, SiteId site);

}  // namespace hilo::debug::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_SITES_H_
