// Infeed, outfeed, and sends and receives with the host, as custom calls that the host registers.
//
//   infeed(token)        =>   custom-call(token), target="hilo.infeed"       gives (data, token)
//   outfeed(x, token)    =>   custom-call(x, token), target="hilo.outfeed"   gives a token
//   recv, recv-done      =>   as infeed, with "hilo.recv"
//   send, send-done      =>   as outfeed, with "hilo.send"
//
// The backend_config is the infeed_config or outfeed_config, or the channel's number. A transfer is
// finished when its first half is. The compiler and the interpreter's device both run this rewrite.
#ifndef HILO_IR_HOST_TRANSFERS_H_
#define HILO_IR_HOST_TRANSFERS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

inline constexpr char kInfeedTarget[] = "hilo.infeed";
inline constexpr char kOutfeedTarget[] = "hilo.outfeed";
inline constexpr char kHostRecvTarget[] = "hilo.recv";
inline constexpr char kHostSendTarget[] = "hilo.send";

bool HasHostTransfers(const Module& module);

// It leaves the sends and receives between devices alone. The host sees row-major arrays.
absl::StatusOr<bool> LowerHostTransfers(Module& module);

}  // namespace hilo

#endif  // HILO_IR_HOST_TRANSFERS_H_
