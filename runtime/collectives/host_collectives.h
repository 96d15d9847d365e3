// Collectives on the host: what to send where, and the arithmetic of a reduction.
#ifndef HILO_RUNTIME_COLLECTIVES_HOST_COLLECTIVES_H_
#define HILO_RUNTIME_COLLECTIVES_HOST_COLLECTIVES_H_

#include <span>

#include "absl/status/status.h"
#include "runtime/collectives/communicator.h"
#include "runtime/commands/command.h"
#include "runtime/custom_call.h"

namespace hilo {

// Runs a CollectiveCommand on arrays in host memory. A null `communicator` is the one rank of one.
// Every rank gets the same bits, since the members of a group always contribute in its order.
absl::Status RunCollectiveOnHost(Communicator* communicator, const Command& command,
                                 std::span<const ArrayView> operands,
                                 std::span<const ArrayView> results);

}  // namespace hilo

#endif  // HILO_RUNTIME_COLLECTIVES_HOST_COLLECTIVES_H_
