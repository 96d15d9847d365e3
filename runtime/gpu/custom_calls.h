// Runs a user's function on arrays that are on a GPU.
#ifndef HILO_RUNTIME_GPU_CUSTOM_CALLS_H_
#define HILO_RUNTIME_GPU_CUSTOM_CALLS_H_

#include "runtime/custom_call.h"
#include "runtime/gpu/context.h"
#include "runtime/gpu/stream_set.h"

namespace hilo::gpu {

// A stream call gets the stream of `slot`. A host call gets copies of the arrays.
//
// On a simulator a stream call has no vendor's library to enqueue work with. There the stream is
// drained first, so that the call can work on the device's memory directly.
absl::Status RunCustomCall(const Context& context, StreamSet& streams, int slot,
                           const CustomCall& call, const CustomCallArguments& on_device);

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_CUSTOM_CALLS_H_
