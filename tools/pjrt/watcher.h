// Runs a program under the flags in HILO_FLAGS that look at each run: --detect_nan, --float_check,
// --reference_platform and their kin.
#ifndef HILO_TOOLS_PJRT_WATCHER_H_
#define HILO_TOOLS_PJRT_WATCHER_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/client.h"
#include "tools/debugger/nan/detector.h"
#include "tools/debugger/report.h"
#include "tools/pjrt/backend.h"
#include "tools/pjrt/suspect.h"

namespace hilo::pjrt {

struct RunResults {
  std::vector<Buffer> buffers;
  Suspects suspects;  // Of each, or empty.
};

// Safe to use from many threads.
class Watcher : public std::enable_shared_from_this<Watcher> {
 public:
  // Null if no flag asks for one.
  static absl::StatusOr<std::shared_ptr<const Watcher>> Create(Backend& backend,
                                                               const LoadedExecutable& loaded);
  Watcher(Backend& backend, LoadedExecutable loaded);

  // Call it on the thread that launches the run. It donates no argument. A check that fails is an
  // error, but a NaN or an infinity from JAX's own library only becomes a suspect.
  absl::StatusOr<RunResults> Run(absl::Span<const Buffer> arguments, const Suspects& of_arguments,
                                 ExecuteOptions options) const;

  // For its suspects.
  const std::string& name() const { return loaded_.executable().source().name(); }
  const debug::DetectOptions& options() const { return backend_.detect(); }
  const debug::Detector& detector() const { return *detector_; }
  bool has_one_source_line() const;
  bool TakeWarning() const { return !has_warned_.exchange(true); }  // A program has one.
  absl::Status WriteReport(debug::Report report) const;

 private:
  absl::StatusOr<std::vector<Buffer>> ExecuteAndLog(absl::Span<const Buffer> arguments,
                                                    ExecuteOptions options) const;
  absl::StatusOr<Suspects> Detect(debug::Detector::Run run, const Suspects& of_arguments,
                                  absl::Span<const Buffer> results) const;
  CallSite FindCallSite() const;
  absl::StatusOr<Suspects> Defer(Suspect::Evidence evidence,
                                 absl::Span<const Buffer> results) const;
  absl::Status Compare(absl::Span<const Buffer> arguments, absl::Span<const Buffer> results,
                       uint64_t rng_run) const;

  Backend& backend_;
  const LoadedExecutable loaded_;
  std::optional<debug::Detector> detector_;
  std::optional<Executable> reference_;
  mutable std::atomic<bool> has_run_ = false;
  mutable std::atomic<bool> is_jax_function_ = false;
  mutable std::atomic<bool> has_warned_ = false;
};

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_WATCHER_H_
