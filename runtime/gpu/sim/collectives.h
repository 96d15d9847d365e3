// The simulator's stand-in for NCCL and RCCL.
//
// An exchange holds up its stream until all its parties have reached theirs, as on a GPU, so that
// a wrong order or a missing group is a wait that only an abort ends. Parties that disagree on the
// kind, count, type or reduction lose the device, and so do buffers that overlap other than in
// place. The ranks are threads on the devices of one simulator, or else processes of one machine,
// each with a simulator of one device.
//
// It blocks where the libraries do. An abort waits for the communicator's queued work, and among
// threads the end of a group waits for each peer that is used for the first time.
#ifndef HILO_RUNTIME_GPU_SIM_COLLECTIVES_H_
#define HILO_RUNTIME_GPU_SIM_COLLECTIVES_H_

#include <memory>

#include "runtime/gpu/collectives.h"

namespace hilo::sim {

class Simulator;

std::unique_ptr<gpu::Collectives> MakeCollectives(Simulator& simulator, bool groups_aborts);

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_COLLECTIVES_H_
