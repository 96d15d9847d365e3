// Estimates the time of a tree of commands on a pool of threads. The CPU decides by it which loops
// run their trips on several threads, and tests/bench/scaling predicts larger machines with it.
#ifndef HILO_RUNTIME_CPU_CYCLE_MODEL_H_
#define HILO_RUNTIME_CPU_CYCLE_MODEL_H_

#include "runtime/commands/command.h"
#include "runtime/cpu/thread_pool.h"

namespace hilo {

// From Launch::cost and the trip counts. It knows nothing of memory bandwidth, and takes a guess
// for a custom call and for a loop without a trip count.
double EstimateCycles(const Command& command, int threads);

// How to divide the trips of `loop` among threads. It has one thread if the trips are not
// independent, or if splitting each kernel of each trip is the faster.
Split SplitTrips(const Command& loop, int threads);

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_CYCLE_MODEL_H_
