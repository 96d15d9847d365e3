// A result that holds a NaN or an infinity, and where that came from.
//
// JAX's library makes NaNs on purpose, and selects them away in its next operation. Outside jit
// each of those is a program. So a suspect travels with its array, and is raised only if the user
// reads the array, waits for it, or gets its NaN back from a jit of their own:
//
//   a = jnp.log(x)            a has the suspect A
//   b = jnp.where(ok, a, 0)   b is clean, and A ends with a
//   c = jnp.where(no, a, 0)   c has a suspect, whose search ends at argument 1 and so leads to A
//
// A search compiles and runs, and most suspects are harmless. So one keeps the arguments of its
// run, and searches when it is raised. If that would keep too much memory alive, it searches at
// once.
#ifndef HILO_TOOLS_PJRT_SUSPECT_H_
#define HILO_TOOLS_PJRT_SUSPECT_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/debugger/nan/detector.h"
#include "tools/pjrt/python.h"

namespace hilo::pjrt {

class Suspect;
class Watcher;

// One for each argument or result. Null for most.
using Suspects = std::vector<std::shared_ptr<Suspect>>;

// Safe to use from many threads.
class Suspect {
 public:
  struct Evidence {
    std::shared_ptr<const Watcher> watcher;  // Of the program that ran.
    debug::Detector::Run run;
    Suspects of_arguments;
    CallSite call_site;
  };

  // Keeps the evidence, unless that takes over `most_bytes` with that of the arguments' suspects.
  Suspect(Evidence evidence, int64_t most_bytes);
  // For values that are only known to come after a warning.
  Suspect() : was_raised_(true) {}

  // An error if the flags say so. Otherwise it warns, once.
  absl::Status Raise();
  bool was_raised() const { return was_raised_; }

 private:
  // Where a search ended, which may be in an earlier run than the suspect's own.
  struct Source {
    debug::Diagnosis diagnosis;
    std::shared_ptr<const Watcher> watcher;  // Null if the diagnosis has no origin.
    std::string caller;  // A line that says where the user made the call. May be empty.
  };
  struct Sources {
    Source nan;
    Source inf;
  };

  // Searches once, and lets go of the evidence.
  const absl::StatusOr<Sources>& Resolve();
  static absl::StatusOr<Sources> Search(const Evidence& evidence);
  static absl::StatusOr<Source> Follow(const Evidence& evidence, debug::Diagnosis diagnosis,
                                       debug::Special special);
  static absl::StatusOr<Source> SourceOfArgument(const Evidence& evidence,
                                                 std::optional<int64_t> argument,
                                                 debug::Special special);

  const bool holds_nan_ = false;
  std::mutex mutex_;
  std::optional<Evidence> evidence_;
  absl::StatusOr<Sources> sources_ = Sources();
  std::atomic<int64_t> kept_bytes_ = 0;
  std::atomic<bool> was_raised_ = false;
};

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_SUSPECT_H_
