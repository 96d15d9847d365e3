// Removes annotations that only XLA needs, and other spellings of primitives.
#ifndef HILO_PASSES_EXPAND_MARKERS_H_
#define HILO_PASSES_EXPAND_MARKERS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Sharding and placement annotations, domain, add-dependency and async-update give their operand;
// copy-start and -done become a copy, get-dimension-size a constant, and AllocateBuffer zeros.
absl::StatusOr<bool> RemoveMarkers(Module& module);

// The custom call TopK is the opcode topk.
absl::StatusOr<bool> ExpandTopKCalls(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_MARKERS_H_
