// What joins simulated GPUs that are in different processes of one machine, in place of the links
// that NCCL makes: a socket between each two ranks, with a name that is no file.
#ifndef HILO_RUNTIME_GPU_SIM_PEER_SOCKETS_H_
#define HILO_RUNTIME_GPU_SIM_PEER_SOCKETS_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace hilo::sim {

// Only Connect waits. One thread at a time may call the rest, but any may ask for the error.
class PeerSockets {
 public:
  using Tag = std::array<int64_t, 3>;

  // Returns once all the ranks have called it with the same `name`.
  static absl::StatusOr<std::unique_ptr<PeerSockets>> Connect(std::string_view name, int32_t ranks,
                                                              int32_t rank);
  ~PeerSockets();

  void Post(int32_t peer, const Tag& tag, std::string_view bytes);
  // Sends as much as the sockets take, and tells whether that was all.
  bool Flush();
  // The message from `peer` with that tag, if it has come.
  std::optional<std::string> Take(int32_t peer, const Tag& tag);
  // Fails once a peer has gone that still had something to give or take.
  absl::Status error() const;

 private:
  struct Link {
    int socket = -1;
    std::string outgoing;
    size_t sent = 0;
    std::string incoming;
    std::map<Tag, std::string> messages;
  };

  explicit PeerSockets(int32_t ranks) : links_(ranks) {}
  absl::Status Dial(std::string_view name, int32_t rank, int32_t peer);
  absl::Status Answer(int listener);

  std::vector<Link> links_;  // By rank.
  std::atomic<int32_t> lost_peer_ = -1;
};

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_PEER_SOCKETS_H_
