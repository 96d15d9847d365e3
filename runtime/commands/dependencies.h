// Which commands of a sequence must wait for which. Streams and events, the edges of graphs and
// concurrent commands on the CPU all follow from this, and this follows from the uses alone.
#ifndef HILO_RUNTIME_COMMANDS_DEPENDENCIES_H_
#define HILO_RUNTIME_COMMANDS_DEPENDENCIES_H_

#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "runtime/commands/command.h"

namespace hilo {

// For each child of a sequence, the earlier children that must be finished before it starts, in
// increasing order. Any order that respects them has the effect of the sequence's own.
using Dependencies = std::vector<std::vector<int32_t>>;

// A child counts with all that is nested in it. So an async start stands for its whole body, and
// whatever reads the body's results waits for the start. A done waits for its start alone, and
// nothing waits for a done. Takes near-linear time in the number of uses.
Dependencies FindDependencies(const Command& sequence);

// Confirms that every async start has one done later in its sequence, and that no command between
// the two conflicts with the body.
absl::Status VerifyAsync(const Command& root);

}  // namespace hilo

#endif  // HILO_RUNTIME_COMMANDS_DEPENDENCIES_H_
