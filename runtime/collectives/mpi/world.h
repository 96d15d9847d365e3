// The processes that mpirun started, as the ranks of a module.
//
// No wait is inside MPI, where nothing could end it. Every transfer is a non-blocking call that is
// polled, with sleeps, beside the notices that the ranks send each other: that one has failed, has
// finished, or has come to a collective and waits there.
#ifndef HILO_RUNTIME_COLLECTIVES_MPI_WORLD_H_
#define HILO_RUNTIME_COLLECTIVES_MPI_WORLD_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/collectives/communicator.h"

namespace hilo {

struct TaggedMessage {
  int process = 0;
  int tag = 0;  // From 0 to 32,000.
  std::span<std::byte> bytes;
};

class MpiWorld : public Communicator {
 public:
  // Opens MPI and starts it, which a process can do once. Until a run, each rank is a replica.
  static absl::StatusOr<std::unique_ptr<MpiWorld>> Join();

  // This process's number among those on its machine, and how many they are.
  virtual int local_rank() const = 0;
  virtual int local_size() const = 0;

  // Exchange, for callers that tell their messages apart by tags. Several threads may call it at
  // once. It fails if a process that it waits for has failed, or has come to Leave.
  virtual absl::Status ExchangeTagged(std::string_view what, std::span<const TaggedMessage> sends,
                                      std::span<const TaggedMessage> receives) = 0;

  // All ranks make the calls below together. `timeout_seconds` of 0 means no limit.

  // Waits for the others. Finish ends the run, and waits for them too.
  virtual absl::Status BeginRun(Mesh mesh, double timeout_seconds) = 0;
  // What each rank gave, on every rank or else on rank 0 alone.
  virtual absl::StatusOr<std::vector<std::string>> Gather(std::string_view what, std::string bytes,
                                                          bool to_all, double timeout_seconds) = 0;
  // Waits for the others, and ends MPI. After a failure it does neither, since a rank may be gone:
  // the process should exit with an error, which makes the launcher end those that remain.
  virtual absl::Status Leave() = 0;

 protected:
  using Communicator::Communicator;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_COLLECTIVES_MPI_WORLD_H_
