// The calls that Hilo makes to NCCL or RCCL, which have one interface.
#ifndef HILO_RUNTIME_GPU_COLLECTIVES_H_
#define HILO_RUNTIME_GPU_COLLECTIVES_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "ir/element_type.h"
#include "runtime/gpu/driver.h"

namespace hilo::gpu {

// One rank's end of a communicator. It belongs to the device that was current when it was made,
// and one thread at a time may use it. Another may still ask for its error, or abort it.
enum class CommHandle : uintptr_t {};
using CommId = std::array<std::byte, 128>;

// In the libraries' numbering.
enum class Reduction : int32_t { kSum, kProduct, kMaximum, kMinimum };

// Every member must make the same exchanges in the same order, or they hang. A send pairs with a
// receive of its peer's.
struct Exchange {
  enum class Kind : uint8_t { kAllReduce, kReduceScatter, kAllGather, kBroadcast, kSend, kReceive };

  Kind kind = Kind::kAllReduce;
  const std::byte* source = nullptr;
  std::byte* target = nullptr;
  int64_t count = 0;  // The elements of the smaller buffer.
  ElementType type = ElementType::kU8;
  Reduction reduction = Reduction::kSum;
  int32_t peer = 0;  // Or the root of a broadcast.
};

// The types that the libraries know, in their numbering.
inline constexpr ElementType kExchangeTypes[] = {
    ElementType::kS8,  ElementType::kU8,  ElementType::kS32, ElementType::kU32, ElementType::kS64,
    ElementType::kU64, ElementType::kF16, ElementType::kF32, ElementType::kF64, ElementType::kBF16};

class Collectives {
 public:
  virtual ~Collectives() = default;

  virtual absl::StatusOr<CommId> NewId() = 0;
  // Returns once all the ranks have called it, each on a thread of its own.
  virtual absl::StatusOr<CommHandle> InitRank(const CommId& id, int32_t ranks, int32_t rank) = 0;
  virtual absl::Status Destroy(CommHandle comm) = 0;
  // Destroys it too. Its work ends as soon as that runs, leaving the results undefined. The call
  // waits for that work, which may stand in a stream behind another communicator's.
  virtual absl::Status Abort(CommHandle comm) = 0;
  // Whether an abort in a group leaves its wait to the group's end, as from NCCL 2.22.
  virtual bool GroupsAborts() = 0;
  virtual absl::Status AsyncError(CommHandle comm) = 0;

  // What a thread enqueues between these two enters the stream at the end, and runs together. The
  // end can block: it waits for each peer that is used for the first time, and for room in the
  // stream.
  virtual absl::Status GroupStart() = 0;
  virtual absl::Status GroupEnd() = 0;
  virtual absl::Status Enqueue(CommHandle comm, const Exchange& exchange, Stream stream) = 0;
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_COLLECTIVES_H_
