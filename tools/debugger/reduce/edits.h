// Ways to make a module smaller. None keeps its meaning, and some results are not even valid: the
// verifier and the test for the fault are the judges.
#ifndef HILO_TOOLS_DEBUGGER_REDUCE_EDITS_H_
#define HILO_TOOLS_DEBUGGER_REDUCE_EDITS_H_

#include <compare>
#include <cstddef>
#include <functional>
#include <vector>

#include "absl/status/status.h"
#include "tools/debugger/reduce/candidate.h"

namespace hilo::debug {

// An edit has a list of places, such as instructions or sizes, and changes any range of them at
// once.
struct Edit {
  std::function<size_t(const Module&)> count_places;
  std::function<absl::Status(Candidate&, size_t begin, size_t end)> apply;
};

// The edits that remove instructions. Those that tend to remove most come first.
std::vector<Edit> GraphEditsFor(const Module& module);
// The edits that shrink shapes and constants.
std::vector<Edit> ValueEdits();

// Applies `edit` to its places from `begin` to `end`, and removes what that leaves unused, but for
// the entry's parameters. Fails if the result is not valid, or if it may have made a loop endless.
absl::Status Apply(const Edit& edit, size_t begin, size_t end, Candidate& candidate);

// Only an edit that makes this less is kept, so a search ends. An earlier member counts for more.
struct ModuleSize {
  double instructions = 0;  // A parameter or a constant counts less than what computes.
  double elements = 0;
  double constants =
      0;  // Grows with each integer's magnitude, and with each float that is not round.
  auto operator<=>(const ModuleSize&) const = default;
};
ModuleSize SizeOf(const Module& module);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_REDUCE_EDITS_H_
