// Tells which rank a collective is waiting for.
//
// Two ranks make the calls that they share in the same order, so each can number them alike. A peer
// whose count is behind has not come to this call; one that finishes behind never will.
//
//   rank 0:  all-reduce (1)   all-gather (2)   all-reduce (3), waiting
//   rank 1:  all-reduce (1)   all-gather (2)   finished
//
// Rank 0 knows that rank 1 ended after two calls, so it fails at once and names rank 1.
#ifndef HILO_RUNTIME_COLLECTIVES_PEER_PROGRESS_H_
#define HILO_RUNTIME_COLLECTIVES_PEER_PROGRESS_H_

#include <chrono>
#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/shape.h"

namespace hilo {

// A call that a rank has entered.
struct Rendezvous {
  struct Peer {
    int64_t rank = 0;
    int64_t call_number = 0;  // Among the calls shared with that rank, from 1.
  };

  std::string_view what;
  std::vector<Peer> peers;
  std::chrono::steady_clock::time_point since;
};

// What one rank knows of how far the others have come. It is not for several threads at once.
class PeerProgress {
 public:
  using Clock = std::chrono::steady_clock;

  // How long it may take to learn what a peer has done. No call times out sooner. Not tuned.
  static constexpr std::chrono::milliseconds kGracePeriod{100};

  explicit PeerProgress(int64_t rank) : rank_(rank) { StartClock(0); }

  // Time is up after that long from now. 0 means never.
  void StartClock(double timeout_seconds);
  Clock::time_point deadline() const { return deadline_; }

  // `peers` may hold repeats and this rank. Fails if time is up.
  absl::StatusOr<Rendezvous> Enter(std::string_view what, Int64Span peers);
  int64_t own_calls_with(int64_t peer) { return peers_[peer].own_calls; }

  void RecordCalls(int64_t peer, int64_t calls) { peers_[peer].calls = calls; }
  int64_t calls_entered_by(int64_t peer) { return peers_[peer].calls; }
  void SetFinished(int64_t peer, bool finished) { peers_[peer].finished = finished; }
  bool has_finished(int64_t peer) { return peers_[peer].finished; }

  // Of a call that is still waiting: fails if a peer will never come, or at DeadlineOf.
  absl::Status CheckForHang(const Rendezvous& call);
  Clock::time_point DeadlineOf(const Rendezvous& call) const;
  // The error for a wait of `what` that has run out of time. `missing` may be empty.
  absl::Status TimedOut(std::string_view what, Int64Span missing) const;

 private:
  // Both count the calls that the two ranks share.
  struct Counts {
    int64_t own_calls = 0;  // That this rank has entered.
    int64_t calls = 0;      // That the peer is known to have entered.
    bool finished = false;
  };

  int64_t rank_;
  std::map<int64_t, Counts> peers_;
  double timeout_seconds_ = 0;
  Clock::time_point deadline_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_COLLECTIVES_PEER_PROGRESS_H_
