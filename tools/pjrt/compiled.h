// PJRT's executable, which here is always loaded.
#ifndef HILO_TOOLS_PJRT_COMPILED_H_
#define HILO_TOOLS_PJRT_COMPILED_H_

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/client.h"
#include "tools/pjrt/array.h"
#include "tools/pjrt/backend.h"
#include "tools/pjrt/event.h"
#include "tools/pjrt/watcher.h"

namespace hilo::pjrt {

inline constexpr std::string_view kDeviceMemory = "device";

// The leaves of the result, and the lists in which PJRT asks about them.
struct Outputs {
  std::vector<Shape> shapes;
  std::vector<int32_t> type_codes;
  std::vector<int64_t> dimensions;
  std::vector<size_t> ranks;
  std::vector<const char*> memory_kinds;
  std::vector<size_t> memory_kind_sizes;
};

// Safe to use from many threads.
class Compiled : public std::enable_shared_from_this<Compiled> {
 public:
  // `options` is a CompileOptionsProto.
  static absl::StatusOr<std::shared_ptr<Compiled>> Create(Backend& backend, std::string_view format,
                                                          std::string_view code,
                                                          std::string_view options);
  Compiled(Backend& backend, LoadedExecutable loaded, std::shared_ptr<const Watcher> watcher,
           std::string fingerprint);

  Backend& backend() const { return backend_; }
  const Executable& executable() const { return loaded_.executable(); }
  const std::string& fingerprint() const { return fingerprint_; }
  const Outputs& outputs() const { return outputs_; }
  int64_t scratch_bytes() const;  // Of the threads of one run.

  // Starts a run, puts a new array for each output at `results`, and deletes the arguments that the
  // module donates, except those in `kept`. A failure of the run is carried by the results.
  //
  // A run that is watched or calls Python takes the caller's thread, beside the queue. It has ended
  // on return, and its failure is returned, so that the exception comes from the line of the call.
  // A watched run that fails deletes no argument.
  absl::StatusOr<std::shared_ptr<Event>> Launch(std::span<Array* const> arguments, Int64Span kept,
                                                Array** results);

 private:
  using Values = std::vector<std::shared_ptr<Value>>;

  using Duration = Interrupts::Clock::duration;

  static constexpr Duration kNotRun = Duration(-1);

  // What the launch settles, since its run may start later.
  struct Ticket {
    uint64_t rng_run = 0;
    int64_t presses = 0;  // Of Ctrl-C, before the launch.
    Interrupts::Grace grace;
  };

  Ticket TakeTicket() const;
  void DeleteDonors(std::span<Array* const> arguments, Int64Span kept) const;
  absl::Status YieldToKeyboardInterrupt(const Ticket& ticket, const absl::Status& failure,
                                        const Values& results) const;
  absl::Status Run(const Ticket& ticket, Values arguments, Values results);
  absl::StatusOr<RunResults> Execute(const Ticket& ticket, const Values& arguments) const;

  Backend& backend_;
  const LoadedExecutable loaded_;
  const std::shared_ptr<const Watcher> watcher_;  // May be null.
  const std::string fingerprint_;
  const Outputs outputs_;
  const Shapes parameter_leaves_;
  const Int64s donors_;  // Among the leaves of the parameters.
  const bool is_synchronous_;
  const bool may_never_end_;
  std::atomic<Duration> last_run_ = kNotRun;
};

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_COMPILED_H_
