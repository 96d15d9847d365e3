// The processes of a job that has called jax.distributed.initialize. JAX numbers them, and leaves
// the rest to the plugin: MPI tells each what devices the others have, and carries their data.
#ifndef HILO_TOOLS_PJRT_PROCESSES_H_
#define HILO_TOOLS_PJRT_PROCESSES_H_

#include <memory>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/collectives/mpi/device_links.h"
#include "tools/pjrt/python.h"
#include "tools/pjrt/topology.h"

namespace hilo::pjrt {

class Processes {
 public:
  // Starts MPI, which a process can do only once, so the result lasts until the process exits. It
  // then finishes the runs that the others take part in, and ends MPI.
  static absl::StatusOr<Processes*> Join(int count, const Python& python);

  explicit Processes(std::unique_ptr<MpiWorld> world) : world_(std::move(world)), links_(*world_) {}

  const MpiWorld& world() const { return *world_; }
  DeviceLinks& links() { return links_; }

  // All processes call it together, each with its number in JAX. The result is in that order.
  absl::StatusOr<std::vector<ProcessDevices>> ShareDevices(int process, int device_count);

 private:
  static void LeaveAtExit();

  const std::unique_ptr<MpiWorld> world_;
  DeviceLinks links_;
};

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_PROCESSES_H_
