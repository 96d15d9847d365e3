// The standard containers report a lack of host memory by throwing. The client reports a status.
#ifndef HILO_RUNTIME_CLIENT_BAD_ALLOC_H_
#define HILO_RUNTIME_CLIENT_BAD_ALLOC_H_

#include <new>

#include "absl/status/status.h"

namespace hilo {

// `body` returns a Status or a StatusOr.
template <typename Body>
auto CatchingBadAlloc(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("Out of memory on the host");
  }
}

}  // namespace hilo

#endif  // HILO_RUNTIME_CLIENT_BAD_ALLOC_H_
