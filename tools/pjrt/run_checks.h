// Runs a program under the flags in HILO_FLAGS that look at each run: --detect_nan, --float_check,
// --profile, --reference_platform and their kin.
#ifndef HILO_TOOLS_PJRT_RUN_CHECKS_H_
#define HILO_TOOLS_PJRT_RUN_CHECKS_H_

#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/client.h"
#include "tools/pjrt/backend.h"

namespace hilo::pjrt {

class NanWatcher;
class PendingFinding;

// One for each argument or result. Null for most.
using PendingFindings = std::vector<std::shared_ptr<PendingFinding>>;

struct RunResults {
  std::vector<Buffer> buffers;
  PendingFindings findings;  // Of each, or empty.
};

// Safe to use from many threads.
class RunChecks {
 public:
  // Null if no flag asks for any.
  static absl::StatusOr<std::unique_ptr<RunChecks>> Create(Backend& backend,
                                                           const LoadedExecutable& loaded);
  RunChecks(Backend& backend, LoadedExecutable loaded)
      : backend_(backend), loaded_(std::move(loaded)) {}

  // Call it on the thread that launches the run. It waits for the run, and donates no argument. A
  // check that fails is an error, but a NaN from JAX's own library only becomes a pending finding.
  absl::StatusOr<RunResults> Run(absl::Span<const Buffer> arguments,
                                 const PendingFindings& of_arguments, ExecuteOptions options) const;

 private:
  absl::StatusOr<std::vector<Buffer>> ExecuteAndRecord(absl::Span<const Buffer> arguments,
                                                       ExecuteOptions options) const;
  absl::Status CompareWithReference(absl::Span<const Buffer> arguments,
                                    absl::Span<const Buffer> results, uint64_t rng_run) const;

  Backend& backend_;
  const LoadedExecutable loaded_;
  std::shared_ptr<NanWatcher> watcher_;  // May be null.
  std::optional<Executable> reference_;
};

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_RUN_CHECKS_H_
