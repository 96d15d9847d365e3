// Simulated streams, events and graphs.
//
// Work runs as late as it may: only when the host waits for it, or a queue is full. Of the streams
// that could go next, the seed picks one, and likewise of the nodes of a graph.
#ifndef HILO_RUNTIME_GPU_SIM_TIMELINE_H_
#define HILO_RUNTIME_GPU_SIM_TIMELINE_H_

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <thread>
#include <vector>

#include "runtime/gpu/driver.h"
#include "runtime/gpu/sim/address_space.h"
#include "runtime/gpu/sim/stream_races.h"
#include "runtime/gpu/sim/work.h"

namespace hilo::sim {

// Not for several threads at once. `device` is always the calling thread's current one.
class Timeline {
 public:
  // `hip_captures` adds the two ways in which HIP fails where a capture spreads over streams.
  Timeline(const AddressSpace& memory, uint64_t seed, bool hip_captures)
      : memory_(memory), hip_captures_(hip_captures), random_(seed) {}

  // The first fault. Nothing runs after it.
  const absl::Status& lost() const { return lost_; }
  absl::Status LoseDevice(absl::Status fault);

  gpu::Stream CreateStream(int device);
  absl::Status DestroyStream(gpu::Stream stream);
  absl::Status Enqueue(Work work, gpu::Stream stream, int device);
  bool IsCapturing(gpu::Stream stream);

  gpu::Event CreateEvent(bool timed, int device);
  absl::Status DestroyEvent(gpu::Event event);
  absl::Status RecordEvent(gpu::Event event, gpu::Stream stream);
  absl::Status WaitEvent(gpu::Stream stream, gpu::Event event);
  absl::StatusOr<float> ElapsedMilliseconds(gpu::Event start, gpu::Event end);

  // The moments that the host can wait for.
  absl::StatusOr<Clock> EndOf(gpu::Stream stream);
  absl::StatusOr<Clock> MomentOf(gpu::Event event);
  // Runs at most `steps` pieces of work, and tells whether the host has now seen `moment` pass. It
  // stops early where all streams wait for what another thread has yet to enqueue.
  absl::StatusOr<bool> RunUntil(const Clock& moment, int64_t steps = INT64_MAX);

  // Spoils the calling thread's capture, if it has one, and then says that `call` did.
  absl::Status RefuseInCapture(std::string_view call);
  absl::Status Release(const AddressSpace::Block& block);

  absl::Status BeginCapture(gpu::Stream stream);
  absl::StatusOr<gpu::Graph> EndCapture(gpu::Stream stream);
  absl::Status DestroyGraph(gpu::Graph graph);
  absl::StatusOr<gpu::GraphExec> InstantiateGraph(gpu::Graph graph);
  absl::Status LaunchGraph(gpu::GraphExec exec, gpu::Stream stream, int device);
  absl::Status DestroyGraphExec(gpu::GraphExec exec);

  int64_t object_count() const;  // Made and not destroyed.

 private:
  struct Node {
    Work work;
    std::vector<int32_t> predecessors;
  };
  using Nodes = std::vector<Node>;

  // A place in a capture: the nodes that the next would follow, and all that comes before.
  struct Frontier {
    std::vector<int32_t> nodes;
    Clock clock;
  };
  struct Capture {
    int origin = 0;
    std::thread::id thread;
    bool spoiled = false;
    bool ended = false;
    Nodes nodes;
    std::multimap<int, int> followers;  // Of each stream, the side streams that have waited for it.
    StreamRaces races;
  };

  // Work, or else a wait until `stream` has completed `count` entries.
  struct Entry {
    std::optional<Work> work;
    int stream = 0;
    uint64_t count = 0;
  };
  struct StreamState {
    int index = 0;
    int device = 0;
    gpu::Stream handle{};  // Null once it is destroyed.
    std::deque<Entry> queue;
    uint64_t completed = 0;
    Clock clock;
    std::shared_ptr<Capture> capture;
    Frontier frontier;
  };
  struct EventState {
    int device = 0;
    bool timed = false;
    int stream = -1;  // Of the latest record.
    Clock clock;
    std::shared_ptr<std::chrono::steady_clock::time_point> time;
    std::shared_ptr<Capture> capture;
    Frontier frontier;
    bool has_held_nodes = false;  // Of any capture.
  };

  absl::StatusOr<StreamState*> Find(gpu::Stream stream);
  absl::StatusOr<EventState*> Find(gpu::Event event);
  absl::Status Record(Work work, StreamState& stream);
  absl::Status WaitInCapture(StreamState& stream, const EventState& event);
  absl::Status CheckHipWait(const StreamState& stream, const EventState& event);
  bool CanRun(const StreamState& stream) const;
  StreamState* PickStream(const Clock& moment);
  absl::StatusOr<bool> Advance(const Clock& moment, int64_t steps);
  absl::Status CheckExtents(const Work& work, int device) const;
  absl::Status RunGraph(const Nodes& nodes);

  const AddressSpace& memory_;
  const bool hip_captures_;
  std::mt19937_64 random_;
  absl::Status lost_;
  Clock host_;  // What the host has waited for.
  StreamRaces races_;

  std::deque<StreamState> streams_;
  uintptr_t next_handle_ = 1;
  std::map<gpu::Event, EventState> events_;
  std::map<gpu::Graph, std::shared_ptr<const Nodes>> graphs_;
  std::map<gpu::GraphExec, std::shared_ptr<const Nodes>> execs_;
};

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_TIMELINE_H_
