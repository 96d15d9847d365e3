// Runs sends and receives between devices as collective permutes.
#ifndef HILO_PASSES_EXPAND_SEND_RECV_H_
#define HILO_PASSES_EXPAND_SEND_RECV_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Joins each send with its recv into one collective-permute. All ranks run one program, so the two
// are the halves of one exchange, and the async wrapper lets it overlap with other work:
//
//   sending = send(x, token), pairs={{0,1}}
//   receiving = recv(token), pairs={{0,1}}      =>    y = collective-permute(x), pairs={{0,1}}
//   y = the data of recv-done(receiving)
//
// Within a computation, the nth send matches the nth recv with the same pairs and shape. A rank
// that is no target gets zeros. It refuses a half whose partner is in another computation, and a
// send of data that depends on its own recv. It leaves transfers to the host alone.
absl::StatusOr<bool> JoinSendsAndRecvs(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_SEND_RECV_H_
