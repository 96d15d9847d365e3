// Runs jobs one at a time, in the order in which they come. This is all that makes the plugin
// asynchronous, and the order is all that it needs to track dependencies: an array exists only
// once the job that computes it has been submitted. A run that calls Python is no job, since
// it may wait for anything, and nor is one that is watched. Each ends before its results exist.
#ifndef HILO_TOOLS_PJRT_WORK_QUEUE_H_
#define HILO_TOOLS_PJRT_WORK_QUEUE_H_

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace hilo::pjrt {

class WorkQueue {
 public:
  WorkQueue() : worker_([this] { Work(); }) {}
  ~WorkQueue() {  // Finishes all jobs.
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    has_work_.notify_one();
    worker_.join();
  }

  // A `quick` job runs on the calling thread if nothing is ahead of it.
  template <typename Job>
  void Submit(bool quick, Job job) {
    std::unique_lock lock(mutex_);
    if (quick && !busy_ && jobs_.empty()) {
      RunUnlocked(lock, job);
      if (!jobs_.empty()) has_work_.notify_one();
      return;
    }
    has_room_.wait(lock, [&] { return jobs_.size() < kMostWaiting; });
    jobs_.emplace_back(std::move(job));
    lock.unlock();
    has_work_.notify_one();
  }

 private:
  // A waiting job holds its arguments, so a loop that feeds batches must not run far ahead.
  static constexpr size_t kMostWaiting = 32;

  template <typename Job>
  void RunUnlocked(std::unique_lock<std::mutex>& lock, Job& job) {
    busy_ = true;
    lock.unlock();
    Job(std::move(job))();  // And lets go of what it holds.
    lock.lock();
    busy_ = false;
  }

  void Work() {
    std::unique_lock lock(mutex_);
    while (true) {
      has_work_.wait(lock, [&] { return jobs_.empty() ? closing_ : !busy_; });
      if (jobs_.empty()) return;
      std::function<void()> job = std::move(jobs_.front());
      jobs_.pop_front();
      has_room_.notify_one();
      RunUnlocked(lock, job);
    }
  }

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_room_;
  std::deque<std::function<void()>> jobs_;
  bool busy_ = false;
  bool closing_ = false;
  std::thread worker_;
};

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_WORK_QUEUE_H_
