// Ctrl-C cancels the runs that may never end.
//
// Python's C handler for SIGINT only notes the signal, for the next bytecode. Ours stands in front
// of it and counts the presses, unless the user has set a handler that does not raise
// KeyboardInterrupt: whoever saves a checkpoint on Ctrl-C wants the step to finish.
//
// So does whoever catches the exception, since a step that has been given the only copy of the
// weights takes them along. A run therefore has a grace. A second press cancels it at once.
#ifndef HILO_TOOLS_PJRT_INTERRUPTS_H_
#define HILO_TOOLS_PJRT_INTERRUPTS_H_

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "tools/pjrt/python.h"

namespace hilo::pjrt {

// Safe to use from many threads.
class Interrupts {
 public:
  using Clock = std::chrono::steady_clock;

  // How long a run may go on once Ctrl-C has been pressed. Both must have passed.
  struct Grace {
    Clock::duration from_start = {};
    Clock::duration from_press = {};
  };

  // Covers one run, from its start to its end.
  class Scope {
   public:
    // `presses` is what Listen gave when the run was launched.
    Scope(Interrupts& interrupts, int64_t presses, Grace grace);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

    const std::atomic<bool>* cancelled() const { return &cancelled_; }

   private:
    friend class Interrupts;

    void Poll();

    Interrupts& interrupts_;
    const int64_t presses_;
    const Grace grace_;
    const Clock::time_point start_ = Clock::now();
    std::optional<Clock::time_point> pressed_at_;
    std::atomic<bool> cancelled_ = false;
  };

  explicit Interrupts(const Python& python) : python_(python), monitor_([this] { Monitor(); }) {}
  ~Interrupts();

  // Puts our handler in place again, since signal.signal removes it, and a notebook calls that for
  // each cell. Returns Presses().
  int64_t Listen() const;
  static int64_t Presses();  // So far, in this process.

  // Cancels all runs, now and to come, since nobody is left to read their results.
  void Close();
  const std::atomic<bool>* closed() const { return &closed_; }  // For a run without a scope.

 private:
  void Monitor();

  const Python& python_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Scope*> running_;
  bool is_polling_ = false;
  std::atomic<bool> closed_ = false;
  std::thread monitor_;
};

// Whether this is the thread in which Python raises KeyboardInterrupt.
bool IsMainThread();

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_INTERRUPTS_H_
