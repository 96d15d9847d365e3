#include "tools/pjrt/interrupts.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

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

Interrupts::Scope::Scope(Interrupts& interrupts, int64_t presses, Grace grace)
    : interrupts_(interrupts), presses_(presses), grace_(grace) {
  const std::scoped_lock lock(interrupts_.mutex_);
  cancelled_ = interrupts_.closed_.load();
  interrupts_.running_.push_back(this);
  if (!interrupts_.is_polling_) interrupts_.changed_.notify_one();
}

Interrupts::Scope::~Scope() {
  const std::scoped_lock lock(interrupts_.mutex_);
  std::erase(interrupts_.running_, this);
}

void Interrupts::Scope::Poll() {
  const int64_t since_launch = Presses() - presses_;
  if (since_launch == 0) return;
  const Clock::time_point now = Clock::now();
  if (!pressed_at_) pressed_at_ = now;
  const bool is_overdue =
      now >= start_ + grace_.from_start && now >= *pressed_at_ + grace_.from_press;
  if (is_overdue || since_launch > 1) cancelled_ = true;
}

Interrupts::~Interrupts() {
  Close();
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

void Interrupts::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  for (Scope* run : running_) run->cancelled_ = true;
  changed_.notify_one();
}

void Interrupts::Monitor() {
  std::unique_lock lock(mutex_);
  while (!closed_) {
    for (Scope* run : running_) run->Poll();
    // Once woken it polls for a period, so that a stream of short runs does not wake it for each.
    if (running_.empty()) {
      is_polling_ = false;
      changed_.wait(lock);
      is_polling_ = true;
    }
    changed_.wait_for(lock, kPollingPeriod, [&] { return closed_.load(); });
  }
}

bool IsMainThread() { return syscall(SYS_gettid) == getpid(); }

}  // namespace hilo::pjrt
