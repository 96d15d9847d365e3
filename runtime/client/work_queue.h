// The runs and copies that wait for one device. One thread does them, in the order of submission.
//
// A job may wait for the events of its buffers. That cannot deadlock, since a buffer exists only
// once the job that computes it has been submitted: a job waits only for earlier ones. The ranks of
// a run also wait for each other, so they count as one job (Client::State::collective_launch).
#ifndef HILO_RUNTIME_CLIENT_WORK_QUEUE_H_
#define HILO_RUNTIME_CLIENT_WORK_QUEUE_H_

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

#include "absl/status/status.h"
#include "runtime/client/event.h"

namespace hilo {

// Safe to use from many threads.
class WorkQueue {
 public:
  ~WorkQueue();  // Finishes all jobs.

  // Starts the thread, unless that has been done. It must have succeeded before a Submit.
  absl::Status Start();

  // `done` gets the status of `job`, after the job has been destroyed with all that it holds. Waits
  // if the queue is full.
  void Submit(std::function<absl::Status()> job, std::shared_ptr<Event> done);

  bool is_idle() const { return unfinished_.load(std::memory_order_relaxed) == 0; }
  // Waits for the jobs that have been submitted so far.
  void Drain();

 private:
  struct Entry {
    std::function<absl::Status()> job;
    std::shared_ptr<Event> done;
  };

  void Work();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable job_finished_;
  std::list<Entry> waiting_;  // Unlike a deque, an empty list holds no memory.
  int64_t submitted_ = 0;
  std::atomic<int64_t> unfinished_ = 0;  // Written with the mutex held.
  bool is_closing_ = false;
  std::thread worker_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CLIENT_WORK_QUEUE_H_
