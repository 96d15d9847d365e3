#include "runtime/gpu/graph_cache.h"

#include <algorithm>

#include "ir/status.h"

namespace hilo::gpu {
namespace {

// Enough for a state that alternates between two places, with four batches of data in turn.
constexpr size_t kMaxEntries = 8;
// About how many replays win back the cost of a capture. It has not been measured.
constexpr int64_t kReplaysThatPay = 8;

}  // namespace

absl::StatusOr<GraphExec> GraphCache::Find(Driver& driver, std::span<void* const> addresses,
                                           absl::FunctionRef<absl::StatusOr<GraphExec>()> capture) {
  const auto found = std::ranges::find_if(
      entries_, [&](const Entry& entry) { return std::ranges::equal(entry.addresses, addresses); });
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
  } else {
    if (entries_.size() == kMaxEntries) HILO_RETURN_IF_ERROR(DropOldest(driver));
    entries_.push_front({.addresses = {addresses.begin(), addresses.end()}});
  }
  Entry& entry = entries_.front();
  if (entry.graph == GraphExec{}) {
    if (entry.issues++ < issues_before_capture_) return GraphExec{};
    HILO_ASSIGN_OR_RETURN(entry.graph, capture());
  }
  ++entry.replays;
  return entry.graph;
}

absl::Status GraphCache::DropOldest(Driver& driver) {
  const Entry oldest = std::move(entries_.back());
  entries_.pop_back();
  if (oldest.graph == GraphExec{}) return absl::OkStatus();
  // Addresses that come back only now and then would otherwise be captured without end.
  if (oldest.replays < kReplaysThatPay) {
    issues_before_capture_ = std::max(issues_before_capture_, 2 * oldest.issues);
  }
  return driver.DestroyGraphExec(oldest.graph);
}

absl::Status GraphCache::Clear(Driver& driver) {
  absl::Status status;
  while (!entries_.empty()) status.Update(DropOldest(driver));
  return status;
}

}  // namespace hilo::gpu
