#include "runtime/client/work_queue.h"

#include <system_error>
#include <utility>

#include "ir/status.h"
#include "runtime/client/bad_alloc.h"

namespace hilo {
namespace {

// A waiting job holds its arguments, so a loop that feeds batches must not run far ahead. Not
// tuned.
constexpr int64_t kMostUnfinished = 32;

}  // namespace

WorkQueue::~WorkQueue() {
  {
    const std::scoped_lock lock(mutex_);
    is_closing_ = true;
  }
  has_work_.notify_one();
  if (worker_.joinable()) worker_.join();
}

absl::Status WorkQueue::Start() {
  const std::scoped_lock lock(mutex_);
  try {
    if (!worker_.joinable()) worker_ = std::thread(&WorkQueue::Work, this);
  } catch (const std::system_error& error) {
    return FailedPrecondition("cannot start a thread for a device: ", error.what());
  }
  return absl::OkStatus();
}

void WorkQueue::Submit(std::function<absl::Status()> job, std::shared_ptr<Event> done) {
  std::unique_lock lock(mutex_);
  job_finished_.wait(lock, [&] { return unfinished_ < kMostUnfinished; });
  waiting_.push_back({std::move(job), std::move(done)});
  ++submitted_;
  ++unfinished_;
  lock.unlock();
  has_work_.notify_one();
}

void WorkQueue::Drain() {
  std::unique_lock lock(mutex_);
  job_finished_.wait(lock, [&, target = submitted_] { return submitted_ - unfinished_ >= target; });
}

void WorkQueue::Work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return is_closing_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    Entry entry = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    absl::Status status = CatchingBadAlloc([&] { return entry.job(); });
    entry.job = nullptr;

    // Whoever has waited for the last job must find the queue idle, or its next short run would be
    // queued again.
    lock.lock();
    --unfinished_;
    lock.unlock();
    job_finished_.notify_all();
    std::exchange(entry.done, nullptr)->Set(std::move(status));
    lock.lock();
  }
}

}  // namespace hilo
