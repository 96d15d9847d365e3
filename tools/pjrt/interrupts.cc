#include "tools/pjrt/interrupts.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "runtime/client/client_state.h"

namespace hilo::pjrt {
namespace {

// Well under what a person notices. A signal handler can wake no condition variable.
constexpr std::chrono::milliseconds kPollingPeriod(20);

// A signal belongs to the process, and its handler takes no context.
std::atomic<int64_t> presses = 0;
std::atomic<bool> counts_presses = false;
std::atomic<void (*)(int)> python_handler = nullptr;

// Python hears first, so that KeyboardInterrupt is pending by the time that a cancelled call ends.
void OnInterrupt(int signal) {
  python_handler.load()(signal);
  if (counts_presses) ++presses;
}

}  // namespace

Interrupts::Interrupts(const Python& python)
    : python_(python),
      cancel_at_exit_(std::make_shared<RunControl>()),
      monitor_([this] { Monitor(); }) {}

Interrupts::~Interrupts() {
  cancel_at_exit_->is_cancelled = true;
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
    for (const WatchedRun& run : runs_) {
      if (const auto control = run.control.lock()) control->is_cancelled = true;
    }
  }
  changed_.notify_one();
  monitor_.join();
}

int64_t Interrupts::Listen() const {
  struct sigaction action = {};
  sigaction(SIGINT, nullptr, &action);
  // Another library's handler stays. It may have replaced ours, and call it.
  if (action.sa_handler != OnInterrupt && python_.OwnsHandler(action.sa_handler)) {
    counts_presses = python_.RaisesKeyboardInterrupt();
    python_handler = action.sa_handler;
    action.sa_handler = OnInterrupt;
    sigaction(SIGINT, &action, nullptr);
  }
  return Presses();
}

int64_t Interrupts::Presses() { return presses; }

std::shared_ptr<RunControl> Interrupts::CancelOnCtrlC(int64_t presses, GracePeriod grace) {
  auto control = std::make_shared<RunControl>();
  const std::scoped_lock lock(mutex_);
  if (!runs_.empty() && runs_.back().control.expired()) runs_.pop_back();
  runs_.push_back({control, presses, grace});
  if (!is_polling_) changed_.notify_one();
  return control;
}

void Interrupts::CancelIfOverdue(WatchedRun& run) {
  const std::shared_ptr<RunControl> control = run.control.lock();
  if (control == nullptr) return;
  const int64_t presses = Presses() - run.presses_at_launch;
  if (presses > 1) control->is_cancelled = true;
  if (!control->has_started) return;
  const Clock::time_point now = Clock::now();
  if (!run.started_at) run.started_at = now;
  if (presses == 0) return;
  if (!run.pressed_at) run.pressed_at = now;
  if (now >= *run.started_at + run.grace.from_start &&
      now >= *run.pressed_at + run.grace.from_press) {
    control->is_cancelled = true;
  }
}

void Interrupts::Monitor() {
  std::unique_lock lock(mutex_);
  while (!is_closing_) {
    std::erase_if(runs_, [](const WatchedRun& run) { return run.control.expired(); });
    for (WatchedRun& run : runs_) CancelIfOverdue(run);
    // Once woken it polls for a period, so that a stream of short runs does not wake it for each.
    if (runs_.empty()) {
      is_polling_ = false;
      changed_.wait(lock);
      is_polling_ = true;
    }
    changed_.wait_for(lock, kPollingPeriod, [&] { return is_closing_; });
  }
}

bool IsMainThread() { return syscall(SYS_gettid) == getpid(); }

}  // namespace hilo::pjrt
