// Keeps a run with a flipped bit from looping for ever, so that its log can be read.
//
// A host call follows the condition of each loop whose trip count is not known. In the first run it
// counts the calls. In later runs it makes the predicate false once there have been more.
#ifndef HILO_TOOLS_DEBUGGER_VALUES_TRIP_LIMITER_H_
#define HILO_TOOLS_DEBUGGER_VALUES_TRIP_LIMITER_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "runtime/custom_call.h"
#include "runtime/executable.h"

namespace hilo::debug {

class TripLimiter {
 public:
  explicit TripLimiter(const Executable& executable);

  // The copy with the host calls.
  const Executable& executable() const { return executable_; }

  // Call it before each run, with the custom calls of that run's client. This must outlive the run.
  absl::Status StartRun(CustomCallRegistry& custom_calls);

 private:
  using Counts = std::map<std::pair<std::string, int64_t>, int64_t>;  // By the loop and the rank.

  absl::Status AfterCondition(const CustomCallArguments& call);

  const Executable executable_;
  std::mutex mutex_;
  int64_t runs_ = 0;
  Counts first_counts_;
  Counts counts_;
};

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_VALUES_TRIP_LIMITER_H_
