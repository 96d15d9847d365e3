// What the plugin answers to a function of the table that it does not have.
#ifndef HILO_TOOLS_PJRT_REFUSALS_H_
#define HILO_TOOLS_PJRT_REFUSALS_H_

#include "absl/status/status.h"

namespace hilo::pjrt {

// kUnimplemented, with the name of the function and, in a user's words, what it is for.
absl::Status RefuseSlot(int slot);

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_REFUSALS_H_
