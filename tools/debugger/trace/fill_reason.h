// Why a NaN that is a constant got into a result.
//
// A library seldom fails. It computes an answer, tests it, and selects a NaN where the test fails:
//
//   ok   = reduce(and(compare(index, 0), compare(index, 9)))
//   rows = select(ok, gather(table, index), broadcast(constant(nan)))
//
// The constant is the origin, but it tells a person nothing. The select is the *fill*, as in
// JAX's mode="fill", and the
// comparison that decided it says why: here, that index 12 is not at most 9.
#ifndef HILO_TOOLS_DEBUGGER_TRACE_FILL_REASON_H_
#define HILO_TOOLS_DEBUGGER_TRACE_FILL_REASON_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/debugger/trace/probe.h"

namespace hilo::debug::trace {

// The selects that have the constant as an operand, in any shape or type, in increasing order.
std::vector<SiteId> SelectsOf(const std::vector<Site>& sites, SiteId constant);

// One execution of an instruction whose result is a predicate: a comparison, as a rule.
struct Decision {
  Event event;
  ProbedValues probed;
};

// What gave `value` to the predicate of `choice`, a select or a conditional of two branches.
// Nothing if the predicate was not computed beside it. Takes a run for each `and` and `or` it
// meets.
absl::StatusOr<std::optional<Decision>> FindDecision(const Module& prepared,
                                                     const ModuleRunner& run,
                                                     const std::vector<Site>& sites,
                                                     const Event& choice, bool value);

// The custom call whose status was compared, if that is what the decision is.
std::optional<Event> CallBehind(const std::vector<Site>& sites, const Decision& decision);

// The gather whose result `choice` replaces, or null.
const Instruction* GuardedGather(const Instruction& choice);

// For a person: "index 12 is out of range for dimension 0 of f32[10,4]". May be empty.
std::string ReasonFor(const std::vector<Site>& sites, SiteId choice,
                      const std::optional<Decision>& decision);

}  // namespace hilo::debug::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_FILL_REASON_H_
