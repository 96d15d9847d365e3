// Copies between the host and a device, through pinned memory.
#ifndef HILO_RUNTIME_GPU_TRANSFER_H_
#define HILO_RUNTIME_GPU_TRANSFER_H_

#include <span>

#include "runtime/device/device.h"
#include "runtime/gpu/stream_set.h"

namespace hilo::gpu {

// The copies follow what is on `slot`. Those to or from the host are finished when this succeeds.
// Even when it fails, the device is left with no address of the caller's host memory.
absl::Status RunTransfers(StreamSet& streams, int slot, CopyDirection direction,
                          std::span<const Transfer> transfers);

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_TRANSFER_H_
