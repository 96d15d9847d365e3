// The last resort for a reducer or comparator that no kernel can hold.
#ifndef HILO_PASSES_EXPAND_SERIAL_LOOPS_H_
#define HILO_PASSES_EXPAND_SERIAL_LOOPS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// A map, reduce, reduce-window, scatter or sort whose computation is not flat, as when it holds a
// loop or an array, becomes a loop that applies the computation once on each trip. That is slow, so
// FlattenScalarComputations should run first. No array may be empty.
absl::StatusOr<bool> ExpandToSerialLoops(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_SERIAL_LOOPS_H_
