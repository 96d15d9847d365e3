// The streams of one run or transfer, with their events, BLAS handles and pinned memory. Each is
// made at its first use. A call takes a whole set from the device's pool, so that calls on
// different threads share nothing and need no lock.
#ifndef HILO_RUNTIME_GPU_STREAM_SET_H_
#define HILO_RUNTIME_GPU_STREAM_SET_H_

#include <array>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/gpu/allocator.h"
#include "runtime/gpu/blas.h"
#include "runtime/gpu/context.h"

namespace hilo::gpu {

// A slot is the place of a stream in a set:
//
//   0 1 2 3     4 5 6 7       8
//   main line   async bodies  collectives
//
// Independent commands spread over this many streams. The number has not been measured.
inline constexpr int kStreamsPerBatch = 4;
inline constexpr int kMainSlot = 0;
inline constexpr int kAsyncSlot = kStreamsPerBatch;
// All collectives share one stream, since two that run at once may each keep the other waiting.
inline constexpr int kCollectiveSlot = 2 * kStreamsPerBatch;

// Adds to an out-of-memory error what the runtime wanted the memory for. The client explains only
// the failures of its own allocations.
absl::Status ExplainOutOfMemory(const absl::Status& status, int64_t bytes, std::string_view kind);

class StreamSet {
 public:
  StreamSet(const Context& context, CachingAllocator& allocator)
      : context_(context), allocator_(allocator) {}
  StreamSet(const StreamSet&) = delete;
  StreamSet& operator=(const StreamSet&) = delete;
  ~StreamSet();

  Driver& driver() const { return *context_.driver; }
  absl::StatusOr<Stream> stream(int slot);
  // Bound to the slot's stream, with a workspace of its own. The first call allocates. A set
  // serves one library.
  absl::StatusOr<BlasHandle> blas_handle(Blas& blas, int slot);
  // At least `bytes`. It may move, so no copy may be pending.
  absl::StatusOr<std::span<std::byte>> Pinned(int64_t bytes);

  // An event may be given back, and so recorded anew, as soon as the waits for it are enqueued.
  absl::StatusOr<Event> Record(int slot, bool timed = false);
  void GiveBack(Event event, bool timed = false) { free_events_[timed].push_back(event); }
  absl::Status Wait(int slot, Event event);
  // What comes later on `slot` waits for all that is on `other` now.
  absl::Status Follow(int slot, int other);

  // Waits for every stream, even if one reports an error, and takes back all events.
  absl::Status Drain();

 private:
  struct Slot {
    Stream stream{};
    BlasHandle blas{};
    std::byte* workspace = nullptr;
    bool blas_is_bound = false;
  };

  const Context& context_;
  CachingAllocator& allocator_;
  Blas* blas_ = nullptr;
  std::array<Slot, kCollectiveSlot + 1> slots_;
  std::array<std::vector<Event>, 2> events_;  // Untimed, and timed.
  std::array<std::vector<Event>, 2> free_events_;
  std::span<std::byte> pinned_;
};

class StreamPool {
 public:
  StreamPool(const Context& context, CachingAllocator& allocator)
      : context_(context), allocator_(allocator) {}

  // Makes the device current, lends `body` a set, and drains it whatever `body` returns. A set
  // lasts as long as the pool.
  absl::Status With(absl::FunctionRef<absl::Status(StreamSet&)> body);

 private:
  std::unique_ptr<StreamSet> Take();

  const Context& context_;
  CachingAllocator& allocator_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<StreamSet>> idle_;
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_STREAM_SET_H_
