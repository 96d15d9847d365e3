// One rank's collectives during one run.
//
// A collective whose peer never comes would hold its stream for ever. So a thread watches for a
// failed peer, an error of the library and the timeout, and then aborts the communicators, which
// lets the streams drain.
#ifndef HILO_RUNTIME_GPU_COLLECTIVE_RUN_H_
#define HILO_RUNTIME_GPU_COLLECTIVE_RUN_H_

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "runtime/collectives/communicator.h"
#include "runtime/gpu/context.h"
#include "runtime/gpu/exchanges.h"

namespace hilo::gpu {

// A rank's ends of the communicators of a program. They take seconds to make, and outlive a run.
struct Comms {
  CommId generation = {};  // The same on all the ranks that made theirs together.
  int64_t rank = 0;
  std::map<Int64s, CommHandle> by_clique;
};

absl::Status DestroyComms(Collectives& library, Comms& comms);

class CollectiveRun {
 public:
  CollectiveRun(const Context& context, Collectives& library, Communicator& peers, Comms& comms)
      : context_(context), library_(library), peers_(peers), comms_(comms) {}

  // Meets the other ranks, and makes communicators unless all have theirs. Every rank must give the
  // same `cliques`.
  absl::Status Begin(const Int64Lists& cliques);
  // `name` is for a timeout's message, and outlives the run.
  absl::Status Enqueue(const std::string& name, const RankExchanges& work, Stream stream);
  // Why the collectives were aborted. Whatever the streams compute after that is garbage.
  absl::Status failure();
  // Ends this rank's collectives and tells its peers. It must precede the wait for the streams.
  void Abort(const absl::Status& reason);
  // After the streams have drained. Gives the first failure.
  absl::Status End();

 private:
  struct Pending {
    Rendezvous call;
    Event finished{};  // None while the call is being enqueued.
  };

  absl::Status Connect(const Int64Lists& cliques);
  absl::StatusOr<std::vector<CommId>> ShareId(const CommId& own);
  absl::StatusOr<Event> TakeEvent();
  void Watch();
  absl::Status Inspect();
  void AbortLocked(const absl::Status& reason, std::unique_lock<std::mutex>& lock);

  const Context& context_;
  Collectives& library_;
  Communicator& peers_;

  std::mutex mutex_;  // Never held across a call that can wait for a peer, but for the abort.
  Comms& comms_;
  absl::Status failure_;
  std::vector<Event> events_;
  std::vector<Event> free_events_;
  std::deque<Pending> pending_;
  bool enqueuing_ = false;  // The run's thread is in the library, without the lock.
  bool ending_ = false;
  std::condition_variable wake_;
  std::thread watchdog_;
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_COLLECTIVE_RUN_H_
