#include "runtime/gpu/sim/peer_sockets.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <cstring>
#include <system_error>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "ir/status.h"

namespace hilo::sim {
namespace {

// The ranks have met just before they connect.
constexpr std::chrono::milliseconds kConnectTime(20'000);

struct Header {
  PeerSockets::Tag tag;
  uint64_t bytes;
};

class Address {
 public:
  Address(std::string_view name, int32_t rank) {
    // A leading zero puts it in Linux's abstract namespace, where nothing outlives a process.
    StrCat("hilo-sim-", name, "-", rank).copy(address_.sun_path + 1, sizeof(address_.sun_path) - 1);
  }
  int Bind(int socket) const { return bind(socket, Generic(), sizeof(address_)); }
  int Connect(int socket) const { return connect(socket, Generic(), sizeof(address_)); }

 private:
  const sockaddr* Generic() const { return reinterpret_cast<const sockaddr*>(&address_); }

  sockaddr_un address_ = {.sun_family = AF_UNIX};
};

int NewSocket() { return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0); }

absl::Status SystemError() {
  return Internal("cannot join the other simulated GPUs: ", std::generic_category().message(errno));
}

absl::Status NoAnswer() {
  return FailedPrecondition("a simulated GPU does not answer; all must be on one machine");
}

bool MayTryAgain(ssize_t result) { return result < 0 && (errno == EAGAIN || errno == EINTR); }

}  // namespace

absl::StatusOr<std::unique_ptr<PeerSockets>> PeerSockets::Connect(std::string_view name,
                                                                  int32_t ranks, int32_t rank) {
  const int listener = NewSocket();
  if (listener < 0) return SystemError();
  const absl::Cleanup closer = [listener] { close(listener); };
  if (Address(name, rank).Bind(listener) != 0 || listen(listener, ranks) != 0) return SystemError();
  std::unique_ptr<PeerSockets> sockets(new PeerSockets(ranks));
  for (int32_t peer = 0; peer < ranks; ++peer) {
    if (peer < rank) HILO_RETURN_IF_ERROR(sockets->Dial(name, rank, peer));
    if (peer > rank) HILO_RETURN_IF_ERROR(sockets->Answer(listener));
  }
  return sockets;
}

PeerSockets::~PeerSockets() {
  for (const Link& link : links_) {
    if (link.socket >= 0) close(link.socket);
  }
}

absl::Status PeerSockets::Dial(std::string_view name, int32_t rank, int32_t peer) {
  const int socket = links_[peer].socket = NewSocket();
  if (socket < 0) return SystemError();
  const auto give_up = std::chrono::steady_clock::now() + kConnectTime;
  while (Address(name, peer).Connect(socket) != 0) {
    if (std::chrono::steady_clock::now() > give_up) return NoAnswer();
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  const bool sent = send(socket, &rank, sizeof(rank), MSG_NOSIGNAL) == sizeof(rank);
  return sent ? absl::OkStatus() : SystemError();
}

absl::Status PeerSockets::Answer(int listener) {
  pollfd waiting = {.fd = listener, .events = POLLIN};
  if (TEMP_FAILURE_RETRY(poll(&waiting, 1, kConnectTime.count())) != 1) return NoAnswer();
  const int socket = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC);
  if (socket < 0) return SystemError();
  uint32_t peer = 0;
  if (recv(socket, &peer, sizeof(peer), MSG_WAITALL) != sizeof(peer) || peer >= links_.size() ||
      links_[peer].socket >= 0) {
    close(socket);
    return InvalidArgument("each rank needs a number of its own");
  }
  links_[peer].socket = socket;
  return absl::OkStatus();
}

void PeerSockets::Post(int32_t peer, const Tag& tag, std::string_view bytes) {
  const Header header = {tag, bytes.size()};
  links_[peer]
      .outgoing.append(reinterpret_cast<const char*>(&header), sizeof(header))
      .append(bytes);
}

bool PeerSockets::Flush() {
  bool is_all = true;
  for (int32_t peer = 0; peer < std::ssize(links_); ++peer) {
    Link& link = links_[peer];
    if (link.outgoing.empty()) continue;
    const ssize_t count = send(link.socket, link.outgoing.data() + link.sent,
                               link.outgoing.size() - link.sent, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && !MayTryAgain(count)) lost_peer_ = peer;
    if (count > 0) link.sent += count;
    if (link.sent == link.outgoing.size()) link.outgoing.erase(0, std::exchange(link.sent, 0));
    is_all &= link.outgoing.empty();
  }
  return is_all;
}

std::optional<std::string> PeerSockets::Take(int32_t peer, const Tag& tag) {
  Link& link = links_[peer];
  std::array<char, 1 << 16> buffer;
  ssize_t count = 0;
  while ((count = recv(link.socket, buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0) {
    link.incoming.append(buffer.data(), count);
  }
  const bool is_open = MayTryAgain(count);
  for (Header header; link.incoming.size() >= sizeof(header);) {
    std::memcpy(&header, link.incoming.data(), sizeof(header));
    if (link.incoming.size() - sizeof(header) < header.bytes) break;
    link.messages[header.tag] = link.incoming.substr(sizeof(header), header.bytes);
    link.incoming.erase(0, sizeof(header) + header.bytes);
  }
  if (auto found = link.messages.extract(tag)) return std::move(found.mapped());
  if (!is_open) lost_peer_ = peer;
  return std::nullopt;
}

absl::Status PeerSockets::error() const {
  const int32_t peer = lost_peer_;
  if (peer < 0) return absl::OkStatus();
  return absl::UnavailableError(StrCat("member ", peer, " of a communicator has gone"));
}

}  // namespace hilo::sim
