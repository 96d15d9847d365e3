#include "tools/pjrt/processes.h"

#include <array>
#include <cstring>
#include <mutex>
#include <string>

#include "ir/status.h"

namespace hilo::pjrt {
namespace {

// MPI belongs to the process, and a host may make one client after another.
std::mutex joining;
Processes* joined = nullptr;

}  // namespace

absl::StatusOr<Processes*> Processes::Join(int count, const Python& python) {
  const std::scoped_lock lock(joining);
  if (joined == nullptr) {
    HILO_ASSIGN_OR_RETURN(std::unique_ptr<MpiWorld> world, MpiWorld::Join());
    joined = new Processes(std::move(world));
    python.CallAtExit(LeaveAtExit);
  }
  const int64_t started = joined->world_->mesh().size();
  if (started == count) return joined;
  return FailedPrecondition("jax.distributed has ", count, " processes, but MPI has ", started,
                            "; Hilo moves data between processes with MPI, so start them with ",
                            "mpirun -n ", count, " or with srun");
}

// After a failure Leave does nothing, and the launcher ends the job for the lack of it.
void Processes::LeaveAtExit() {
  joined->links_.AwaitRuns();
  joined->world_->Leave().IgnoreError();
}

absl::StatusOr<std::vector<ProcessDevices>> Processes::ShareDevices(int process, int device_count) {
  using Entry = std::array<int, 2>;
  const Entry own = {process, device_count};
  links_.AwaitRuns();  // Those of an earlier client.
  HILO_ASSIGN_OR_RETURN(
      const std::vector<std::string> entries,
      world_->Gather("the listing of the devices",
                     std::string(reinterpret_cast<const char*>(own.data()), sizeof(own)),
                     /*to_all=*/true, /*timeout_seconds=*/0));
  std::vector<ProcessDevices> processes(entries.size());
  for (int rank = 0; rank < std::ssize(entries); ++rank) {
    Entry entry = {};
    if (entries[rank].size() != sizeof(entry)) return Internal("the processes are out of step");
    std::memcpy(entry.data(), entries[rank].data(), sizeof(entry));
    const auto [number, count] = entry;
    if (number < 0 || number >= std::ssize(processes) || processes[number].count > 0) {
      return InvalidArgument("the process_id ", number, " is out of range, or is given twice");
    }
    if (count > DeviceLinks::kMostDevicesOfProcess) {
      return InvalidArgument("process ", number, " has ", count, " devices, but one of several ",
                             "processes can have at most ", DeviceLinks::kMostDevicesOfProcess);
    }
    processes[number] = {rank, count};
  }
  return processes;
}

}  // namespace hilo::pjrt
