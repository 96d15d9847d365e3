#include "runtime/gpu/stream_set.h"

#include <algorithm>
#include <bit>

#include "ir/status.h"

namespace hilo::gpu {

absl::Status ExplainOutOfMemory(const absl::Status& status, int64_t bytes, std::string_view kind) {
  if (!absl::IsResourceExhausted(status)) return status;
  return Annotate(status, StrCat("Out of memory allocating ", bytes, " bytes ", kind, ": "));
}

StreamSet::~StreamSet() {
  absl::Status status = context_.Enter();
  for (const Slot& slot : slots_) {
    if (slot.blas != BlasHandle{}) status.Update(blas_->DestroyHandle(slot.blas));
    if (slot.workspace) allocator_.Free(slot.workspace, context_.description.blas_workspace_bytes);
    if (slot.stream != Stream{}) status.Update(driver().DestroyStream(slot.stream));
  }
  for (const std::vector<Event>& events : events_) {
    for (const Event event : events) status.Update(driver().DestroyEvent(event));
  }
  if (!pinned_.empty()) status.Update(driver().FreePinned(pinned_.data()));
  ReportTeardown(status);
}

absl::StatusOr<Stream> StreamSet::stream(int slot) {
  if (slots_[slot].stream == Stream{}) {
    HILO_ASSIGN_OR_RETURN(slots_[slot].stream, driver().CreateStream());
  }
  return slots_[slot].stream;
}

absl::StatusOr<BlasHandle> StreamSet::blas_handle(Blas& blas, int index) {
  Slot& slot = slots_[index];
  if (slot.blas_is_bound) return slot.blas;
  const int64_t workspace_bytes = context_.description.blas_workspace_bytes;
  HILO_RETURN_IF_ERROR(stream(index).status());
  blas_ = &blas;
  if (slot.blas == BlasHandle{}) {
    HILO_ASSIGN_OR_RETURN(slot.blas, blas_->CreateHandle());
  }
  if (slot.workspace == nullptr) {
    const absl::StatusOr<std::byte*> workspace = allocator_.Allocate(workspace_bytes);
    HILO_RETURN_IF_ERROR(
        ExplainOutOfMemory(workspace.status(), workspace_bytes, "of BLAS workspace"));
    slot.workspace = *workspace;
  }
  // In this order: setting the stream resets the workspace.
  HILO_RETURN_IF_ERROR(blas_->SetStream(slot.blas, slot.stream));
  HILO_RETURN_IF_ERROR(blas_->SetWorkspace(slot.blas, slot.workspace, workspace_bytes));
  slot.blas_is_bound = true;
  return slot.blas;
}

absl::StatusOr<std::span<std::byte>> StreamSet::Pinned(int64_t bytes) {
  if (bytes <= std::ssize(pinned_)) return pinned_;
  if (!pinned_.empty())
    HILO_RETURN_IF_ERROR(driver().FreePinned(std::exchange(pinned_, {}).data()));
  const size_t size = std::bit_ceil(std::max<size_t>(bytes, 4096));
  const absl::StatusOr<std::byte*> data = driver().AllocatePinned(size);
  HILO_RETURN_IF_ERROR(ExplainOutOfMemory(data.status(), size, "of pinned host memory"));
  return pinned_ = {*data, size};
}

absl::StatusOr<Event> StreamSet::Record(int slot, bool timed) {
  HILO_ASSIGN_OR_RETURN(const Stream on, stream(slot));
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

absl::Status StreamSet::Wait(int slot, Event event) {
  HILO_ASSIGN_OR_RETURN(const Stream on, stream(slot));
  return driver().WaitEvent(on, event);
}

absl::Status StreamSet::Follow(int slot, int other) {
  HILO_ASSIGN_OR_RETURN(const Event event, Record(other));
  GiveBack(event);
  return Wait(slot, event);
}

absl::Status StreamSet::Drain() {
  absl::Status status;
  for (const Slot& slot : slots_) {
    if (slot.stream != Stream{}) status.Update(driver().SynchronizeStream(slot.stream));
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
