// The smallest parts of two modules that still show a change, for a pass that cannot be run again.
//
// Each is the changed instruction with what leads to it, back to values that the two modules share.
// Those become the parameters of both. A little of what is shared stays too, since a rewrite such
// as abs(x * x) => x * x depends on it.
#ifndef HILO_TOOLS_DEBUGGER_MISCOMPILE_EXCERPT_H_
#define HILO_TOOLS_DEBUGGER_MISCOMPILE_EXCERPT_H_

#include <string>

#include "absl/status/status.h"
#include "passes/values/first_change.h"
#include "tools/debugger/reduce/candidate.h"

namespace hilo::debug {

// The two have the same arguments.
struct ExcerptPair {
  Candidate before;
  Candidate after;
};

// Writes `before` to `path`, below the comments of `header`. `after` goes to `path`.after.hlo, and
// the arguments go to `path`.npz.
absl::Status SaveExcerpts(const std::string& path, const std::string& header,
                          const ExcerptPair& pair);

// The excerpts, with shapes as small as still differ. If the change does not show apart from the
// rest, as that of a collective does not, this gives the two whole modules.
ExcerptPair SmallestPair(values::FirstChange& change, const Module& before, const Module& after,
                         const values::Arguments& arguments);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_MISCOMPILE_EXCERPT_H_
