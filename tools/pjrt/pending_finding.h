// A NaN or an infinity in an array, of which the user has not been told yet.
//
// JAX's library makes NaNs on purpose, and selects them away in its next operation. Outside jit
// each of those is a program. So a finding travels with its array, and is raised only if the user
// reads the array, waits for it, or gets its NaN back from a jit of their own:
//
//   a = jnp.log(x)            a has the finding A
//   b = jnp.where(ok, a, 0)   b is clean, and A is dropped with a
//   c = jnp.where(no, a, 0)   c has a finding, whose search ends at argument 1 and so leads to A
//
// The search for an origin compiles and runs, and most findings are never raised. So one keeps the
// arguments of its run, and searches when it is raised. If that would keep too much memory alive,
// it searches at once.
#ifndef HILO_TOOLS_PJRT_PENDING_FINDING_H_
#define HILO_TOOLS_PJRT_PENDING_FINDING_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "tools/debugger/nan/detector.h"
#include "tools/pjrt/python.h"
#include "tools/pjrt/run_checks.h"

namespace hilo::pjrt {

// All that a search needs of a run that has ended.
struct RecordedRun {
  std::shared_ptr<NanWatcher> watcher;  // Of the program that ran.
  debug::Detector::Run run;
  PendingFindings of_arguments;
  CallSite call_site;
};

// Safe to use from many threads.
class PendingFinding {
 public:
  // Keeps the run, unless that takes over `most_bytes` with those that its arguments' findings
  // keep.
  PendingFinding(RecordedRun recorded, int64_t most_bytes);
  // For values that are only known to come after a warning. Raising it does nothing.
  static std::shared_ptr<PendingFinding> AlreadyRaised();

  // An error if the flags say so. Otherwise it warns, once.
  absl::Status Raise();
  bool was_raised() const { return was_raised_; }

 private:
  // Where a search ended, which may be in an earlier run than the finding's own.
  struct Source {
    bool was_found() const { return watcher != nullptr; }

    debug::Diagnosis diagnosis;
    std::shared_ptr<NanWatcher> watcher;  // Of the program that has the origin.
    std::string caller;  // A line that says where the user made the call. May be empty.
  };
  struct Sources {
    Source nan;
    Source inf;
  };

  PendingFinding() : was_raised_(true) {}

  // Searches once, and lets go of the run.
  const absl::StatusOr<Sources>& Resolve();
  static absl::StatusOr<Sources> Search(const RecordedRun& recorded);
  static absl::StatusOr<Source> FollowIntoEarlierRuns(const RecordedRun& recorded,
                                                      debug::Diagnosis diagnosis,
                                                      debug::Special special);
  static absl::StatusOr<Source> InfinityBehindNanArgument(const RecordedRun& recorded);
  static absl::StatusOr<Source> SourceOfArgument(const RecordedRun& recorded,
                                                 std::optional<int64_t> argument,
                                                 debug::Special special);

  const bool holds_nan_ = false;
  std::mutex mutex_;
  std::optional<RecordedRun> recorded_;
  absl::StatusOr<Sources> sources_ = Sources();  // Constant once the run has been let go.
  std::atomic<int64_t> kept_bytes_ = 0;
  std::atomic<bool> was_raised_ = false;
};

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_PENDING_FINDING_H_
