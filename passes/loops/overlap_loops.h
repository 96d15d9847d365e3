// Lets loops that do not depend on each other run side by side, as the two directions of a
// recurrent layer can, or chains that a program starts one by one.
//
// Each such loop moves into an async pair, with the constants that it starts from. The scheduler
// then puts the starts together, buffer assignment keeps the loops' memory apart, and the CPU gives
// each loop a thread. It takes only long loops whose trips are too light to be split over threads.
#ifndef HILO_PASSES_LOOPS_OVERLAP_LOOPS_H_
#define HILO_PASSES_LOOPS_OVERLAP_LOOPS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

absl::StatusOr<bool> OverlapLoops(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_OVERLAP_LOOPS_H_
