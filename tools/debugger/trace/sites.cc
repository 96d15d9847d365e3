#include "tools/debugger/trace/sites.h"

#include <algorithm>

namespace hilo::debug::trace {
namespace {

using enum Opcode;

void AddSites(const Computation& computation, SiteId enclosing, std::vector<Site>& sites) {
  for (const Instruction* instruction : computation.PostOrder()) {
    if (instruction->is(kParameter) || instruction->is(kTuple) || instruction->is(kGetTupleElement))
      continue;
    const auto id = static_cast<SiteId>(sites.size());
    sites.push_back({instruction, enclosing});
    if (instruction->is(kWhile)) AddSites(*instruction->while_body(), id, sites);
    if (!instruction->is(kConditional)) continue;
    for (const Computation* branch : instruction->called_computations()) {
      AddSites(*branch, id, sites);
    }
  }
}

}  // namespace

std::vector<Site> ListSites(const Module& module) {
  std::vector<Site> sites;
  for (const Instruction* parameter : module.entry()->parameters()) sites.push_back({parameter});
  AddSites(*module.entry(), kNoSite, sites);
  return sites;
}

std::vector<SiteId> LoopsAround(const std::vector<Site>& sites, SiteId site) {
  std::vector<SiteId> loops;
  while ((site = sites[site].enclosing) != kNoSite) {
    if (sites[site].instruction->is(kWhile)) loops.push_back(site);
  }
  std::ranges::reverse(loops);
  return loops;
}

}  // namespace hilo::debug::trace
