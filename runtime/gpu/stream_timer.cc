#include "runtime/gpu/stream_timer.h"

#include "ir/status.h"

namespace hilo::gpu {
namespace {

constexpr size_t kMaxPendingSpans = 4096;  // A long loop must not hold an event for each trip.

}  // namespace

absl::Status StreamTimer::Time(std::string_view name, int slot,
                               absl::FunctionRef<absl::Status()> issue) {
  if (profile_ == nullptr) return issue();
  if (origin_ == Event{}) {
    HILO_ASSIGN_OR_RETURN(origin_, streams_.Record(slot, /*timed=*/true));
    HILO_RETURN_IF_ERROR(streams_.driver().SynchronizeEvent(origin_));
    origin_seconds_ = profile_->Now();
  }
  HILO_ASSIGN_OR_RETURN(const Event start, streams_.Record(slot, /*timed=*/true));
  HILO_RETURN_IF_ERROR(issue());
  HILO_ASSIGN_OR_RETURN(const Event end, streams_.Record(slot, /*timed=*/true));
  spans_.push_back({name, slot, start, end});
  return spans_.size() < kMaxPendingSpans ? absl::OkStatus() : Flush();
}

absl::StatusOr<double> StreamTimer::Retire(Event event) {
  HILO_RETURN_IF_ERROR(streams_.driver().SynchronizeEvent(event));
  HILO_ASSIGN_OR_RETURN(const float elapsed, streams_.driver().ElapsedMilliseconds(origin_, event));
  streams_.GiveBack(event, /*timed=*/true);
  return origin_seconds_ + elapsed * 1e-3;
}

absl::Status StreamTimer::Flush() {
  for (const Span& span : std::exchange(spans_, {})) {
    HILO_ASSIGN_OR_RETURN(const double start, Retire(span.start));
    HILO_ASSIGN_OR_RETURN(const double end, Retire(span.end));
    profile_->Add({std::string(span.name), StrCat(device_, " stream ", span.slot), start, end});
  }
  return absl::OkStatus();
}

}  // namespace hilo::gpu
