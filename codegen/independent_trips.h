// Confirms on a loop's commands what the analysis of its carries has found: that its trips are
// independent.
#ifndef HILO_CODEGEN_INDEPENDENT_TRIPS_H_
#define HILO_CODEGEN_INDEPENDENT_TRIPS_H_

#include <optional>
#include <span>

#include "passes/loops/carries.h"
#include "runtime/commands/command.h"

namespace hilo {

// `slices` has the place of each of `carries`. Nothing unless all of those are counters, stacks or
// unchanged, each stack is updated where it lies, and `body` holds only kernels, copies, loops and
// branches. A custom call need not be safe to run twice at once.
std::optional<IndependentTrips> FindIndependentTrips(std::span<const Carry> carries,
                                                     std::span<const ShapedSlice> slices,
                                                     const Command& body);

}  // namespace hilo

#endif  // HILO_CODEGEN_INDEPENDENT_TRIPS_H_
