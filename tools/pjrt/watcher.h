// --detect_nan and --detect_inf for one program under JAX. It scans the results of each run, and
// decides when the user hears of a NaN or an infinity in them:
//
//   The results                                      The user hears
//   hold none                                        nothing
//   hold one that follows a warning                  nothing more
//   come from a jit of the user's                    now, from the line of the call
//   come from JAX's library, as those of jnp.log do  when the array is read; see pending_finding.h
#ifndef HILO_TOOLS_PJRT_WATCHER_H_
#define HILO_TOOLS_PJRT_WATCHER_H_

#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "runtime/client.h"
#include "tools/debugger/nan/detector.h"
#include "tools/pjrt/backend.h"
#include "tools/pjrt/pending_finding.h"

namespace hilo::pjrt {

// Safe to use from many threads.
class NanWatcher : public std::enable_shared_from_this<NanWatcher> {
 public:
  static absl::StatusOr<std::shared_ptr<NanWatcher>> Create(Backend& backend,
                                                            const LoadedRanks& ranks);
  NanWatcher(Backend& backend, const LoadedRanks& ranks, debug::Detector detector)
      : backend_(backend),
        executable_(ranks.executable()),
        devices_(ranks.devices()),
        detector_(std::move(detector)) {}

  // Call it on the thread that launched the run, after the run has ended. An error is a finding
  // that is raised now. Otherwise it gives the pending finding of each result, or an empty list.
  absl::StatusOr<PendingFindings> Inspect(debug::Detector::Run run,
                                          const PendingFindings& of_arguments,
                                          RunChecks::ByRank results);

  // For its pending findings.
  const Backend& backend() const { return backend_; }
  const Executable& executable() const { return executable_; }
  absl::StatusOr<debug::Diagnoses> Search(const debug::Detector::Run& run) const;
  bool TakeWarning() { return !has_warned_.exchange(true); }  // True once: a program has one.

 private:
  CallSite FindCallSite();
  bool NeedsNoSearch(debug::Specials seen, const PendingFindings& of_arguments) const;
  absl::StatusOr<PendingFindings> Defer(RecordedRun run, RunChecks::ByRank results) const;
  absl::StatusOr<debug::Specials> ScanOne(RunChecks::ByRank results, int64_t leaf) const;

  Backend& backend_;
  const Executable executable_;
  const std::vector<Device*> devices_;  // Of each rank.
  const debug::Detector detector_;
  std::atomic<bool> has_run_ = false;
  std::atomic<bool> is_jax_function_ = false;
  std::atomic<bool> has_warned_ = false;
};

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_WATCHER_H_
