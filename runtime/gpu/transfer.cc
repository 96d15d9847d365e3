#include "runtime/gpu/transfer.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "ir/status.h"

namespace hilo::gpu {
namespace {

// A copy of this size should take far longer than the call that starts it. Not measured.
constexpr int64_t kMaxHalfBytes = 4 << 20;

// Pinned memory in two halves: the host fills or empties one while the device copies the other.
class Staging {
 public:
  Staging(StreamSet& streams, int slot, std::span<std::byte> pinned)
      : streams_(streams),
        lane_(slot),
        halves_{Half{pinned.first(pinned.size() / 2)}, Half{pinned.last(pinned.size() / 2)}} {}

  absl::Status Add(const Transfer& transfer, bool to_host) {
    HILO_ASSIGN_OR_RETURN(const Stream stream, streams_.stream(lane_));
    for (int64_t done = 0; done < transfer.bytes;) {
      if (halves_[0].used == std::ssize(halves_[0].memory)) HILO_RETURN_IF_ERROR(Swap());
      Half& half = halves_[0];
      const int64_t bytes = std::min(transfer.bytes - done, std::ssize(half.memory) - half.used);
      std::byte* const staged = half.memory.data() + half.used;
      std::byte* target = static_cast<std::byte*>(transfer.target) + done;
      const std::byte* source = static_cast<const std::byte*>(transfer.source) + done;
      if (to_host) {
        half.arriving.push_back({std::exchange(target, staged), staged, bytes});
      } else {
        std::memcpy(staged, std::exchange(source, staged), bytes);
      }
      const CopyKind kind = to_host ? CopyKind::kDeviceToHost : CopyKind::kHostToDevice;
      HILO_RETURN_IF_ERROR(streams_.driver().EnqueueCopy(kind, target, source, bytes, stream));
      half.used += bytes;
      done += bytes;
    }
    return absl::OkStatus();
  }

  absl::Status Finish() {
    HILO_RETURN_IF_ERROR(Swap());
    return Retire(halves_[1]);
  }

 private:
  struct Half {
    std::span<std::byte> memory;
    int64_t used = 0;
    Event copied{};
    std::vector<Transfer> arriving;  // From here to the caller's memory.
  };

  absl::Status Swap() {
    HILO_ASSIGN_OR_RETURN(halves_[0].copied, streams_.Record(lane_));
    std::swap(halves_[0], halves_[1]);
    return Retire(halves_[0]);
  }

  absl::Status Retire(Half& half) {
    if (half.copied == Event{}) return absl::OkStatus();
    HILO_RETURN_IF_ERROR(streams_.driver().SynchronizeEvent(half.copied));
    streams_.GiveBack(half.copied);
    for (const Transfer& piece : half.arriving)
      std::memcpy(piece.target, piece.source, piece.bytes);
    half = {half.memory};
    return absl::OkStatus();
  }

  StreamSet& streams_;
  const int lane_;
  std::array<Half, 2> halves_;  // The first is being filled.
};

}  // namespace

absl::Status RunTransfers(StreamSet& streams, int slot, CopyDirection direction,
                          std::span<const Transfer> transfers) {
  if (direction == CopyDirection::kWithinDevice) {
    HILO_ASSIGN_OR_RETURN(const Stream stream, streams.stream(slot));
    for (const Transfer& transfer : transfers) {
      HILO_RETURN_IF_ERROR(streams.driver().EnqueueCopy(
          CopyKind::kDeviceToDevice, static_cast<std::byte*>(transfer.target),
          static_cast<const std::byte*>(transfer.source), transfer.bytes, stream));
    }
    return absl::OkStatus();
  }
  int64_t total = 1;
  for (const Transfer& transfer : transfers) total += transfer.bytes;
  HILO_ASSIGN_OR_RETURN(const auto pinned, streams.Pinned(std::min(total, 2 * kMaxHalfBytes)));
  Staging staging(streams, slot, pinned);
  for (const Transfer& transfer : transfers) {
    HILO_RETURN_IF_ERROR(staging.Add(transfer, direction == CopyDirection::kToHost));
  }
  return staging.Finish();
}

}  // namespace hilo::gpu
