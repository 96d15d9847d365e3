// Tells which rank a collective is waiting for.
//
// Two ranks make the calls that they share in the same order, so each can number them alike. A peer
// whose count is behind has not come to this call; one that finishes behind never will.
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
  struct Turn {
    int64_t peer = 0;
    int64_t number = 0;  // Among the calls shared with that peer, from 1.
  };

  std::string_view what;
  std::vector<Turn> turns;
  std::chrono::steady_clock::time_point since;
};

// One rank's record. It is not for several threads at once.
class Attendance {
 public:
  using Clock = std::chrono::steady_clock;

  // How long news of a peer may take. No call is blamed for a shorter wait.
  static constexpr std::chrono::milliseconds kPatience{100};

  explicit Attendance(int64_t rank) : rank_(rank) { StartClock(0); }

  // Time is up after that long from now. 0 means never.
  void StartClock(double timeout_seconds);
  Clock::time_point deadline() const { return deadline_; }

  // `peers` may hold repeats and this rank. Fails if time is up.
  absl::StatusOr<Rendezvous> Enter(std::string_view what, Int64Span peers);
  int64_t calls_with(int64_t peer) { return peers_[peer].own_calls; }

  void Hear(int64_t peer, int64_t calls) { peers_[peer].calls = calls; }
  int64_t heard_from(int64_t peer) { return peers_[peer].calls; }
  void SetFinished(int64_t peer, bool finished) { peers_[peer].finished = finished; }
  bool has_finished(int64_t peer) { return peers_[peer].finished; }

  // Of a call that is still waiting: fails if a peer will never come, or at GivesUpAt.
  absl::Status Judge(const Rendezvous& call);
  Clock::time_point GivesUpAt(const Rendezvous& call) const;
  // The error for a wait of `what` that has run out of time. `missing` may be empty.
  absl::Status TimedOut(std::string_view what, Int64Span missing) const;

 private:
  struct Peer {
    int64_t own_calls = 0;
    int64_t calls = 0;
    bool finished = false;
  };

  int64_t rank_;
  std::map<int64_t, Peer> peers_;
  double timeout_seconds_ = 0;
  Clock::time_point deadline_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_COLLECTIVES_PEER_PROGRESS_H_
