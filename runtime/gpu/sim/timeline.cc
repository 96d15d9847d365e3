#include "runtime/gpu/sim/timeline.h"

#include <algorithm>

namespace hilo::sim {
namespace {

using enum gpu::ErrorCode;

// A real driver also makes the host wait once a stream has about this much in it.
constexpr size_t kQueueDepth = 1024;

absl::Status BadHandle(std::string_view kind) {
  return Refusal(kInvalidHandle, "the handle is not that of a live ", kind);
}

absl::Status SpoiledCapture() {
  return Refusal(kCaptureInvalidated, "an earlier error has spoiled the capture");
}

}  // namespace

absl::Status Timeline::LoseDevice(absl::Status fault) {
  lost_.Update(std::move(fault));
  return lost_;
}

int64_t Timeline::object_count() const {
  return streams_.size() - std::ranges::count(streams_, gpu::Stream{}, &StreamState::handle) +
         events_.size() + graphs_.size() + execs_.size();
}

// Streams.

absl::StatusOr<Timeline::StreamState*> Timeline::Find(gpu::Stream stream) {
  if (stream == gpu::Stream{}) {
    return LoseDevice(Undefined("the null stream orders nothing against the others"));
  }
  const auto found = std::ranges::find(streams_, stream, &StreamState::handle);
  if (found == streams_.end()) return LoseDevice(Undefined("a destroyed stream is used"));
  return &*found;
}

gpu::Stream Timeline::CreateStream(int device) {
  // A destroyed stream that the host has seen finish gives up its place, so that clocks stay short.
  const auto is_vacant = [&](const StreamState& s) {
    return s.handle == gpu::Stream{} && !s.capture && host_[s.index] == s.clock[s.index];
  };
  const auto vacant = std::ranges::find_if(streams_, is_vacant);
  const int index = static_cast<int>(vacant - streams_.begin());
  StreamState& state = vacant == streams_.end() ? streams_.emplace_back() : *vacant;
  state.index = index;
  state.device = device;
  return state.handle = static_cast<gpu::Stream>(next_handle_++);
}

absl::Status Timeline::DestroyStream(gpu::Stream stream) {
  HILO_ASSIGN_OR_RETURN(StreamState * state, Find(stream));
  state->handle = {};  // Its work still runs.
  return absl::OkStatus();
}

bool Timeline::IsCapturing(gpu::Stream stream) {
  const absl::StatusOr<StreamState*> state = Find(stream);
  return state.ok() && (*state)->capture != nullptr;
}

absl::Status Timeline::Enqueue(Work work, gpu::Stream stream, int device) {
  HILO_ASSIGN_OR_RETURN(StreamState * state, Find(stream));
  if (state->device != device) {
    return Refusal(kInvalidHandle, "the stream is of device ", state->device, ", and device ",
                   device, " is current");
  }
  if (state->capture) return Record(std::move(work), *state);
  // Asking such work whether it is ready already touches its memory.
  if (work.is_ready) HILO_RETURN_IF_ERROR(LoseDevice(CheckExtents(work, device)));
  state->clock.Join(host_);
  state->clock.Tick(state->index);
  HILO_RETURN_IF_ERROR(LoseDevice(races_.Record(work, state->index, state->clock)));
  state->queue.push_back({.work = std::move(work)});
  if (state->queue.size() < kQueueDepth) return absl::OkStatus();
  return Advance(state->clock, kQueueDepth / 2).status();
}

absl::StatusOr<Clock> Timeline::EndOf(gpu::Stream stream) {
  HILO_ASSIGN_OR_RETURN(StreamState * state, Find(stream));
  if (!state->capture) return state->clock;
  state->capture->spoiled = true;
  return Refusal(kCaptureUnsupported, "a capturing stream cannot be synchronized");
}

bool Timeline::CanRun(const StreamState& stream) const {
  if (stream.queue.empty()) return false;
  const Entry& first = stream.queue.front();
  if (!first.work) return streams_[first.stream].completed >= first.count;
  return !first.work->is_ready || first.work->is_ready();
}

// Mostly a stream that `moment` needs, so that the rest is left for as late as possible.
Timeline::StreamState* Timeline::PickStream(const Clock& moment) {
  std::vector<StreamState*> needed;
  std::vector<StreamState*> others;
  for (StreamState& stream : streams_) {
    if (!CanRun(stream)) continue;
    (stream.completed < moment[stream.index] ? needed : others).push_back(&stream);
  }
  const bool stray = needed.empty() || (!others.empty() && random_() % 4 == 0);
  const std::vector<StreamState*>& choices = stray ? others : needed;
  return choices.empty() ? nullptr : choices[random_() % choices.size()];
}

absl::StatusOr<bool> Timeline::Advance(const Clock& moment, int64_t steps) {
  const auto is_behind = [&](const StreamState& s) { return s.completed < moment[s.index]; };
  while (lost_.ok() && std::ranges::any_of(streams_, is_behind)) {
    StreamState* stream = steps-- > 0 ? PickStream(moment) : nullptr;
    if (stream == nullptr) return false;
    const Entry entry = std::move(stream->queue.front());
    stream->queue.pop_front();
    ++stream->completed;
    if (!entry.work) continue;
    lost_ = CheckExtents(*entry.work, stream->device);
    if (lost_.ok()) lost_ = entry.work->run();
  }
  HILO_RETURN_IF_ERROR(lost_);
  return true;
}

absl::StatusOr<bool> Timeline::RunUntil(const Clock& moment, int64_t steps) {
  HILO_ASSIGN_OR_RETURN(const bool reached, Advance(moment, steps));
  if (reached) host_.Join(moment);
  return reached;
}

absl::Status Timeline::CheckExtents(const Work& work, int device) const {
  for (const gpu::Extent& extent : work.extents) {
    if (extent.size == 0) continue;
    const AddressSpace::Block* block = memory_.Find(extent.data, extent.size);
    if (block == nullptr || (block->device != device && block->device != AddressSpace::kPinned)) {
      return Refusal(kIllegalAddress, work.name, " was given ", extent.size,
                     " bytes that are not allocated on device ", device);
    }
  }
  return absl::OkStatus();
}

absl::Status Timeline::Release(const AddressSpace::Block& block) {
  return LoseDevice(races_.Release(block.data, block.size, host_));
}

// Events.

absl::StatusOr<Timeline::EventState*> Timeline::Find(gpu::Event event) {
  const auto found = events_.find(event);
  if (found == events_.end()) return BadHandle("event");
  return &found->second;
}

gpu::Event Timeline::CreateEvent(bool timed, int device) {
  const auto event = static_cast<gpu::Event>(next_handle_++);
  events_[event] = {.device = device, .timed = timed};
  return event;
}

absl::Status Timeline::DestroyEvent(gpu::Event event) {
  return events_.erase(event) == 1 ? absl::OkStatus() : BadHandle("event");
}

absl::Status Timeline::RecordEvent(gpu::Event event, gpu::Stream stream) {
  HILO_ASSIGN_OR_RETURN(EventState * record, Find(event));
  HILO_ASSIGN_OR_RETURN(StreamState * state, Find(stream));
  if (record->device != state->device) {
    return Refusal(kInvalidHandle, "the event and the stream are of different devices");
  }
  record->capture = state->capture;
  if (state->capture) {
    record->stream = state->index;
    record->time = nullptr;
    record->frontier = state->frontier;
    record->has_held_nodes |= !state->frontier.nodes.empty();
    return state->capture->spoiled ? SpoiledCapture() : absl::OkStatus();
  }
  if (record->timed) {
    record->time = std::make_shared<std::chrono::steady_clock::time_point>();
    const auto stamp = [time = record->time] {
      *time = std::chrono::steady_clock::now();
      return absl::OkStatus();
    };
    HILO_RETURN_IF_ERROR(
        Enqueue({.kind = Work::Kind::kTimestamp, .run = stamp}, stream, state->device));
  }
  record->stream = state->index;
  record->clock = state->clock;
  return absl::OkStatus();
}

absl::Status Timeline::WaitEvent(gpu::Stream stream, gpu::Event event) {
  HILO_ASSIGN_OR_RETURN(const EventState* record, Find(event));
  HILO_ASSIGN_OR_RETURN(StreamState * state, Find(stream));
  if (record->capture || state->capture) return WaitInCapture(*state, *record);
  if (record->stream < 0) return absl::OkStatus();
  state->clock.Join(record->clock);
  state->clock.Tick(state->index);
  state->queue.push_back({.stream = record->stream, .count = record->clock[record->stream]});
  return absl::OkStatus();
}

absl::StatusOr<Clock> Timeline::MomentOf(gpu::Event event) {
  HILO_ASSIGN_OR_RETURN(const EventState* record, Find(event));
  if (record->capture) return Refusal(kCapturedEvent, "the event was last recorded in a capture");
  return record->clock;
}

absl::StatusOr<float> Timeline::ElapsedMilliseconds(gpu::Event start, gpu::Event end) {
  HILO_ASSIGN_OR_RETURN(const EventState* first, Find(start));
  HILO_ASSIGN_OR_RETURN(const EventState* second, Find(end));
  for (const EventState* event : {first, second}) {
    if (!event->time) return Refusal(kInvalidHandle, "the event is not timed, or not recorded");
    if (streams_[event->stream].completed < event->clock[event->stream]) {
      return Refusal(kNotReady, "the event is not complete");
    }
  }
  return std::chrono::duration<float, std::milli>(*second->time - *first->time).count();
}

// Capture.

absl::Status Timeline::RefuseInCapture(std::string_view call) {
  for (StreamState& stream : streams_) {
    if (!stream.capture || stream.capture->thread != std::this_thread::get_id()) continue;
    stream.capture->spoiled = true;
    return Refusal(kCaptureUnsupported, call, " is not allowed while the thread captures");
  }
  return absl::OkStatus();
}

absl::Status Timeline::BeginCapture(gpu::Stream stream) {
  if (stream == gpu::Stream{})
    return Refusal(kCaptureUnsupported, "the null stream cannot capture");
  HILO_ASSIGN_OR_RETURN(StreamState * state, Find(stream));
  if (state->capture) return Refusal(kIllegalState, "the stream is capturing already");
  state->capture = std::make_shared<Capture>();
  state->capture->origin = state->index;
  state->capture->thread = std::this_thread::get_id();
  state->frontier = {};
  return absl::OkStatus();
}

absl::Status Timeline::Record(Work work, StreamState& stream) {
  Capture& capture = *stream.capture;
  if (capture.spoiled) return SpoiledCapture();
  if (work.is_ready || work.kind == Work::Kind::kGraph) {
    capture.spoiled = true;
    return Refusal(kCaptureUnsupported, work.name, " cannot be captured");
  }
  Frontier& frontier = stream.frontier;
  frontier.clock.Tick(stream.index);
  HILO_RETURN_IF_ERROR(LoseDevice(capture.races.Record(work, stream.index, frontier.clock)));
  capture.nodes.push_back({std::move(work), std::move(frontier.nodes)});
  frontier.nodes = {static_cast<int32_t>(capture.nodes.size() - 1)};
  return absl::OkStatus();
}

absl::Status Timeline::WaitInCapture(StreamState& stream, const EventState& event) {
  if (event.capture && event.capture->ended) {
    return Refusal(kCapturedEvent, "the event was last recorded in a capture that has ended");
  }
  if (stream.capture && stream.capture != event.capture) {
    stream.capture->spoiled = true;
    if (event.capture) return Refusal(kCaptureMerge, "the wait would merge two captures");
    return Refusal(kCaptureIsolation, "a capture cannot wait for work outside it");
  }
  if (hip_captures_) HILO_RETURN_IF_ERROR(LoseDevice(CheckHipWait(stream, event)));
  if (!stream.capture) {  // A fork.
    stream.capture = event.capture;
    stream.frontier = {};
  }
  Frontier& frontier = stream.frontier;
  frontier.clock.Join(event.frontier.clock);
  for (const int32_t node : event.frontier.nodes) {
    if (std::ranges::count(frontier.nodes, node) == 0) frontier.nodes.push_back(node);
  }
  return absl::OkStatus();
}

absl::Status Timeline::CheckHipWait(const StreamState& stream, const EventState& event) {
  // A record replaces the event's nodes only if the stream has some.
  if (event.has_held_nodes && event.frontier.nodes.empty()) {
    return Undefined("an event that is recorded before a capture's first node keeps its old nodes");
  }
  // The capture's end visits the followers of each stream recursively, with no check for cycles.
  Capture& capture = *event.capture;
  if (stream.index == capture.origin) return absl::OkStatus();
  std::vector<int> reached = {stream.index};
  for (size_t i = 0; i < reached.size(); ++i) {
    if (reached[i] == event.stream) {
      return Undefined("side streams of a capture wait for each other, which overflows the stack");
    }
    for (auto [it, end] = capture.followers.equal_range(reached[i]); it != end; ++it) {
      if (std::ranges::count(reached, it->second) == 0) reached.push_back(it->second);
    }
  }
  capture.followers.emplace(event.stream, stream.index);
  return absl::OkStatus();
}

absl::StatusOr<gpu::Graph> Timeline::EndCapture(gpu::Stream stream) {
  HILO_ASSIGN_OR_RETURN(const StreamState* origin, Find(stream));
  const std::shared_ptr<Capture> capture = origin->capture;
  if (!capture) return Refusal(kIllegalState, "the stream is not capturing");
  if (capture->origin != origin->index) {
    return Refusal(kCaptureUnmatched, "the capture began on another stream");
  }
  if (capture->thread != std::this_thread::get_id()) {
    return Refusal(kCaptureWrongThread, "the capture began on another thread");
  }
  bool joined = true;
  for (StreamState& member : streams_) {
    if (member.capture != capture) continue;
    joined &= member.frontier.clock[member.index] <= origin->frontier.clock[member.index];
    member.capture = nullptr;
  }
  capture->ended = true;
  capture->races = {};
  auto nodes = std::make_shared<const Nodes>(std::move(capture->nodes));
  if (capture->spoiled) return SpoiledCapture();
  if (!joined) return Refusal(kCaptureUnjoined, "a stream that the capture forked is not joined");
  const auto graph = static_cast<gpu::Graph>(next_handle_++);
  graphs_[graph] = std::move(nodes);
  return graph;
}

// Graphs.

absl::Status Timeline::DestroyGraph(gpu::Graph graph) {
  return graphs_.erase(graph) == 1 ? absl::OkStatus() : BadHandle("graph");
}

absl::Status Timeline::DestroyGraphExec(gpu::GraphExec exec) {
  return execs_.erase(exec) == 1 ? absl::OkStatus() : BadHandle("graph");
}

absl::StatusOr<gpu::GraphExec> Timeline::InstantiateGraph(gpu::Graph graph) {
  if (!graphs_.contains(graph)) return BadHandle("graph");
  const auto exec = static_cast<gpu::GraphExec>(next_handle_++);
  execs_[exec] = graphs_[graph];
  return exec;
}

absl::Status Timeline::LaunchGraph(gpu::GraphExec exec, gpu::Stream stream, int device) {
  if (!execs_.contains(exec)) return BadHandle("graph");
  const std::shared_ptr<const Nodes>& nodes = execs_[exec];
  Work work{.kind = Work::Kind::kGraph,
            .name = nodes->empty() ? "a graph" : StrCat("a graph from ", nodes->front().work.name),
            .run = [this, nodes] { return RunGraph(*nodes); }};
  for (const Node& node : *nodes) {
    work.extents.insert(work.extents.end(), node.work.extents.begin(), node.work.extents.end());
  }
  return Enqueue(std::move(work), stream, device);
}

absl::Status Timeline::RunGraph(const Nodes& nodes) {
  std::vector<std::vector<int32_t>> successors(nodes.size());
  std::vector<size_t> waiting(nodes.size());
  std::vector<int32_t> ready;
  for (int32_t i = 0; i < std::ssize(nodes); ++i) {
    waiting[i] = nodes[i].predecessors.size();
    if (waiting[i] == 0) ready.push_back(i);
    for (const int32_t predecessor : nodes[i].predecessors) successors[predecessor].push_back(i);
  }
  while (!ready.empty()) {
    std::swap(ready[random_() % ready.size()], ready.back());
    const int32_t node = ready.back();
    ready.pop_back();
    HILO_RETURN_IF_ERROR(nodes[node].work.run());
    for (const int32_t successor : successors[node]) {
      if (--waiting[successor] == 0) ready.push_back(successor);
    }
  }
  return absl::OkStatus();
}

}  // namespace hilo::sim
