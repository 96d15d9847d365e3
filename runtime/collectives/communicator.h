// One rank's link to the others. It moves bytes between host memories, and never computes with
// them, so a collective gives the same bits on threads and on MPI.
#ifndef HILO_RUNTIME_COLLECTIVES_COMMUNICATOR_H_
#define HILO_RUNTIME_COLLECTIVES_COMMUNICATOR_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/collective_groups.h"
#include "runtime/collectives/peer_progress.h"

namespace hilo {

struct Message {
  int64_t peer = 0;  // It may be this rank itself.
  std::span<std::byte> bytes;
};

// Bytes that pass among all the members of a group. A buffer has an equal piece for each member.
// Nothing passes from a member to itself.
struct GroupMove {
  enum class Kind : uint8_t {
    kAllGather,  // Each member has filled its own piece of `target`, and gets the rest.
    kAllToAll,   // Piece i of `source` goes to member i, whose own becomes piece i of `target`.
    kBroadcast,  // All get the first member's `target`.
  };

  Kind kind = Kind::kAllGather;
  std::span<std::byte> target;
  std::span<std::byte> source;
};

// Errors name `what`. One thread at a time exchanges or enters; any may call the rest. After an
// error, every call of every rank fails with it.
class Communicator {
 public:
  Communicator(Mesh mesh, int64_t rank) : mesh_(mesh), rank_(rank) {}
  virtual ~Communicator() = default;

  Mesh mesh() const { return mesh_; }
  int64_t rank() const { return rank_; }
  // Whether all ranks are threads of this process, so that an exchange is work for its cores.
  virtual bool is_within_process() const { return false; }

  // Returns when all of these have been sent and received. Each peer makes one matching call, and
  // the two ends of a message must agree on its size.
  virtual absl::Status Exchange(std::string_view what, std::span<const Message> sends,
                                std::span<const Message> receives) = 0;
  // Every member of `group`, which has this rank, makes the same moves. By default, as messages.
  virtual absl::Status Move(std::string_view what, Int64Span group,
                            std::span<const GroupMove> moves);

  // For a call whose data travels by other means: notes that this rank has come to it. While it
  // waits, Check fails if it would wait in vain. `what` outlives the result.
  virtual absl::StatusOr<Rendezvous> Enter(std::string_view what, Int64Span peers) = 0;
  virtual absl::Status Check(const Rendezvous& call) = 0;

  // Ends this rank's run. A rank that waits for a further call of its is told so.
  virtual absl::Status Finish() = 0;
  // The first cause is kept, with the number of its rank.
  virtual void Abort(const absl::Status& cause) = 0;
  virtual absl::Status failure() = 0;

 protected:
  void set_mesh(Mesh mesh) { mesh_ = mesh; }
  static Int64s PeersOf(std::span<const Message> sends, std::span<const Message> receives);

 private:
  Mesh mesh_;
  int64_t rank_;
};

// For ranks that are threads of this process. No wait outlasts `timeout_seconds` from now; 0 means
// no limit.
std::vector<std::shared_ptr<Communicator>> CreateLocalCommunicators(Mesh mesh,
                                                                    double timeout_seconds);

}  // namespace hilo

#endif  // HILO_RUNTIME_COLLECTIVES_COMMUNICATOR_H_
