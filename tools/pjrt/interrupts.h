// Ctrl-C cancels the runs that may never end.
//
// Python's C handler for SIGINT only notes the signal, for the next bytecode. Ours stands in front
// of it and counts the presses, unless the user has set a handler that does not raise
// KeyboardInterrupt: whoever saves a checkpoint on Ctrl-C wants the step to finish.
//
// Whoever catches the exception wants that too, since cancelling a step destroys the weights that
// were donated to it. A run therefore has a grace period. A second press cancels it at once.
#ifndef HILO_TOOLS_PJRT_INTERRUPTS_H_
#define HILO_TOOLS_PJRT_INTERRUPTS_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "runtime/client.h"
#include "tools/pjrt/python.h"

namespace hilo::pjrt {

// Safe to use from many threads.
class Interrupts {
 public:
  using Clock = std::chrono::steady_clock;

  // How long a run may go on once Ctrl-C has been pressed. Both must have passed.
  struct GracePeriod {
    Clock::duration from_start = {};
    Clock::duration from_press = {};
  };

  explicit Interrupts(const Python& python);
  // Cancels all runs, since nobody is left to read their results.
  ~Interrupts();

  // Puts our handler in place again, since signal.signal removes it, and a notebook calls that for
  // each cell. Returns Presses().
  int64_t Listen() const;
  static int64_t Presses();  // So far, in this process.

  // For ExecuteOptions::control, of a run that is launched after that many presses.
  std::shared_ptr<RunControl> CancelOnCtrlC(int64_t presses, GracePeriod grace);
  // The same for a run that is sure to end, and that Ctrl-C therefore leaves alone.
  const std::shared_ptr<RunControl>& cancel_at_exit() const { return cancel_at_exit_; }

 private:
  struct WatchedRun {
    std::weak_ptr<RunControl> control;  // It expires when the run ends.
    int64_t presses_at_launch = 0;
    GracePeriod grace;
    // When the monitor first saw each.
    std::optional<Clock::time_point> started_at;
    std::optional<Clock::time_point> pressed_at;
  };

  static void CancelIfOverdue(WatchedRun& run);
  void Monitor();

  const Python& python_;
  const std::shared_ptr<RunControl> cancel_at_exit_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<WatchedRun> runs_;
  bool is_polling_ = false;
  bool is_closing_ = false;
  std::thread monitor_;
};

// Whether this is the thread in which Python raises KeyboardInterrupt.
bool IsMainThread();

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_INTERRUPTS_H_
