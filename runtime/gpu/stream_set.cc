#include "runtime/gpu/stream_set.h"

#include <algorithm>
#include <bit>

#include "ir/status.h"

namespace hilo::gpu {

absl::Status ExplainLack(const absl::Status& status, int64_t bytes, std::string_view kind) {
  if (!absl::IsResourceExhausted(status)) return status;
  return Annotate(status, StrCat("Out of memory allocating ", bytes, " bytes ", kind, ": "));
}

StreamSet::~StreamSet() {
  absl::Status status = context_.Enter();
  for (const Lane& lane : lanes_) {
    if (lane.blas != BlasHandle{}) status.Update(blas_->DestroyHandle(lane.blas));
    if (lane.workspace) allocator_.Free(lane.workspace, context_.description.blas_workspace_bytes);
    if (lane.stream != Stream{}) status.Update(driver().DestroyStream(lane.stream));
  }
  for (const std::vector<Event>& events : events_) {
    for (const Event event : events) status.Update(driver().DestroyEvent(event));
  }
  if (!pinned_.empty()) status.Update(driver().FreePinned(pinned_.data()));
  ReportTeardown(status);
}

absl::StatusOr<Stream> StreamSet::stream(int lane) {
  if (lanes_[lane].stream == Stream{}) {
    HILO_ASSIGN_OR_RETURN(lanes_[lane].stream, driver().CreateStream());
  }
  return lanes_[lane].stream;
}

absl::StatusOr<BlasHandle> StreamSet::blas_handle(Blas& blas, int index) {
  Lane& lane = lanes_[index];
  if (lane.blas_is_bound) return lane.blas;
  const int64_t workspace_bytes = context_.description.blas_workspace_bytes;
  HILO_RETURN_IF_ERROR(stream(index).status());
  blas_ = &blas;
  if (lane.blas == BlasHandle{}) {
    HILO_ASSIGN_OR_RETURN(lane.blas, blas_->CreateHandle());
  }
  if (lane.workspace == nullptr) {
    const absl::StatusOr<std::byte*> workspace = allocator_.Allocate(workspace_bytes);
    HILO_RETURN_IF_ERROR(ExplainLack(workspace.status(), workspace_bytes, "of BLAS workspace"));
    lane.workspace = *workspace;
  }
  // In this order: setting the stream resets the workspace.
  HILO_RETURN_IF_ERROR(blas_->SetStream(lane.blas, lane.stream));
  HILO_RETURN_IF_ERROR(blas_->SetWorkspace(lane.blas, lane.workspace, workspace_bytes));
  lane.blas_is_bound = true;
  return lane.blas;
}

absl::StatusOr<std::span<std::byte>> StreamSet::Pinned(int64_t bytes) {
  if (bytes <= std::ssize(pinned_)) return pinned_;
  if (!pinned_.empty())
    HILO_RETURN_IF_ERROR(driver().FreePinned(std::exchange(pinned_, {}).data()));
  const size_t size = std::bit_ceil(std::max<size_t>(bytes, 4096));
  const absl::StatusOr<std::byte*> data = driver().AllocatePinned(size);
  HILO_RETURN_IF_ERROR(ExplainLack(data.status(), size, "of pinned host memory"));
  return pinned_ = {*data, size};
}

absl::StatusOr<Event> StreamSet::Record(int lane, bool timed) {
  HILO_ASSIGN_OR_RETURN(const Stream on, stream(lane));
  if (free_events_[timed].empty()) {
    HILO_ASSIGN_OR_RETURN(const Event made, driver().CreateEvent(timed));
    events_[timed].push_back(made);
    free_events_[timed].push_back(made);
  }
  const Event event = free_events_[timed].back();
  free_events_[timed].pop_back();
  HILO_RETURN_IF_ERROR(driver().RecordEvent(event, on));
  return event;
}

absl::Status StreamSet::Wait(int lane, Event event) {
  HILO_ASSIGN_OR_RETURN(const Stream on, stream(lane));
  return driver().WaitEvent(on, event);
}

absl::Status StreamSet::Follow(int lane, int other) {
  HILO_ASSIGN_OR_RETURN(const Event event, Record(other));
  GiveBack(event);
  return Wait(lane, event);
}

absl::Status StreamSet::Drain() {
  absl::Status status;
  for (const Lane& lane : lanes_) {
    if (lane.stream != Stream{}) status.Update(driver().SynchronizeStream(lane.stream));
  }
  free_events_ = events_;
  return status;
}

std::unique_ptr<StreamSet> StreamPool::Take() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return std::make_unique<StreamSet>(context_, allocator_);
  std::unique_ptr<StreamSet> streams = std::move(idle_.back());
  idle_.pop_back();
  return streams;
}

absl::Status StreamPool::With(absl::FunctionRef<absl::Status(StreamSet&)> body) {
  HILO_RETURN_IF_ERROR(context_.Enter());
  std::unique_ptr<StreamSet> streams = Take();
  absl::Status status = body(*streams);
  status.Update(streams->Drain());
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(streams));
  return status;
}

}  // namespace hilo::gpu
