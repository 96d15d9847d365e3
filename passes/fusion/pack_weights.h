// Lays out the weights of a dot once, as a CPU's matmul kernel would at each run of it.
#ifndef HILO_PASSES_FUSION_PACK_WEIGHTS_H_
#define HILO_PASSES_FUSION_PACK_WEIGHTS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// The weights are a right operand that is a constant, or that a loop does not change. They become
// panels of 256 bytes of columns, which the kernel reads where they lie:
//
//   dot(f32[32,512], f32[1024,512])  =>  reshape(dot(f32[32,512], f32[16,512,64]))
//
// A constant is laid out here, and a loop's weights before the loop. That copy lives as long as the
// loop, so large weights stay as they are. So do those that the kernel would not copy anyway.
absl::StatusOr<bool> PackWeights(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_PACK_WEIGHTS_H_
