// Moves the making of a large mask into the loop that reads it.
#ifndef HILO_PASSES_FUSION_SINK_MASKS_H_
#define HILO_PASSES_FUSION_SINK_MASKS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// JAX computes before a scan over layers whatever no layer changes. An attention mask then has to
// be stored, with an element for each pair of tokens. Inside the loop it would only be a comparison
// in the kernel.
//
// A mask here is a large unchanged carry that a few cheap operations make: a pred from iotas and
// small arrays, or any type from iotas and scalar constants. The small arrays become carries in its
// place.
absl::StatusOr<bool> SinkMasksIntoLoops(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_SINK_MASKS_H_
