// Runs over MPI in which a process has several ranks, as under jax.distributed.
//
// Each process has some devices, and the job numbers them all in the order of the processes. A run
// takes any of them as its ranks, in any order. A message between two ranks is one of MPI's between
// their processes, with a tag that tells the two devices:
//
//   process    0     1
//   device     0  1  2  3       device 1 to device 2: from process 0 to 1, with the tag of (1, 0)
//   on it      0  1  0  1
//
// MPI keeps the order of messages with one tag. So the processes need only launch the runs that
// they share in the same order, and runs on other devices go on beside them.
#ifndef HILO_RUNTIME_COLLECTIVES_MPI_DEVICE_LINKS_H_
#define HILO_RUNTIME_COLLECTIVES_MPI_DEVICE_LINKS_H_

#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/collectives/communicator.h"
#include "runtime/collectives/mpi/world.h"

namespace hilo {

struct DeviceAddress {
  int process = 0;  // Its rank in MPI.
  int index = 0;    // Among the devices of that process.
};

// Safe to use from many threads. It must outlive its links.
class DeviceLinks {
 public:
  static constexpr int kMostDevicesOfProcess = 128;  // MPI promises no tag over 32,767.

  explicit DeviceLinks(MpiWorld& world) : world_(world) {}

  // For one run of one rank. `ranks` has the device of each. After any link has failed, all do.
  std::shared_ptr<Communicator> Link(Mesh mesh, int64_t rank,
                                     std::shared_ptr<const std::vector<DeviceAddress>> ranks);

  // Waits until no link is left, that is, until the runs that other processes need have ended.
  void AwaitRuns();

 private:
  class RankLink;

  MpiWorld& world_;
  std::mutex mutex_;
  std::condition_variable link_ended_;
  int64_t links_ = 0;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_COLLECTIVES_MPI_DEVICE_LINKS_H_
