#include "runtime/collectives/peer_progress.h"

#include <algorithm>
#include <string>

#include "ir/status.h"

namespace hilo {
namespace {

constexpr double kLongestTimeoutSeconds = 1e9;  // More would overflow the clock.
constexpr size_t kRanksToName = 8;

std::string NameRanks(Int64Span ranks) {
  if (ranks.empty()) return "the other ranks";
  if (ranks.size() == 1) return StrCat("rank ", ranks[0]);
  const std::string first = StrCat("ranks ", hilo::StrJoin(ranks.subspan(0, kRanksToName), ", "));
  if (ranks.size() <= kRanksToName) return first;
  return StrCat(first, " and ", ranks.size() - kRanksToName, " more");
}

}  // namespace

void PeerProgress::StartClock(double timeout_seconds) {
  timeout_seconds_ = timeout_seconds > 0 ? std::min(timeout_seconds, kLongestTimeoutSeconds)
                                         : kLongestTimeoutSeconds;
  deadline_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                 std::chrono::duration<double>(timeout_seconds_));
}

absl::StatusOr<Rendezvous> PeerProgress::Enter(std::string_view what, Int64Span peers) {
  Rendezvous call = {.what = what, .since = Clock::now()};
  if (call.since >= deadline_) {
    return absl::DeadlineExceededError(
        StrCat("timed out after ", timeout_seconds_, " s, on reaching ", what));
  }
  Int64s others(peers.begin(), peers.end());
  std::ranges::sort(others);
  others.erase(std::ranges::unique(others).begin(), others.end());
  for (const int64_t peer : others) {
    if (peer != rank_) call.peers.push_back({peer, ++peers_[peer].own_calls});
  }
  return call;
}

absl::Status PeerProgress::CheckForHang(const Rendezvous& call) {
  Int64s missing;
  for (const auto& [peer, number] : call.peers) {
    if (calls_entered_by(peer) >= number) continue;
    if (has_finished(peer)) {
      return FailedPrecondition(call.what, " is waiting for rank ", peer, ", which has finished");
    }
    missing.push_back(peer);
  }
  return Clock::now() < DeadlineOf(call) ? absl::OkStatus() : TimedOut(call.what, missing);
}

PeerProgress::Clock::time_point PeerProgress::DeadlineOf(const Rendezvous& call) const {
  return std::max<Clock::time_point>(deadline_, call.since + kGracePeriod);
}

absl::Status PeerProgress::TimedOut(std::string_view what, Int64Span missing) const {
  return absl::DeadlineExceededError(StrCat("timed out after ", timeout_seconds_, " s: ", what,
                                            " is waiting for ", NameRanks(missing)));
}

}  // namespace hilo
