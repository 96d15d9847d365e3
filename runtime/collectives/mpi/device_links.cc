#include "runtime/collectives/mpi/device_links.h"

#include <utility>

#include "ir/status.h"

namespace hilo {

class DeviceLinks::RankLink final : public Communicator {
 public:
  RankLink(DeviceLinks& owner, Mesh mesh, int64_t rank,
           std::shared_ptr<const std::vector<DeviceAddress>> ranks)
      : Communicator(mesh, rank), owner_(owner), ranks_(std::move(ranks)) {
    const std::scoped_lock lock(owner_.mutex_);
    ++owner_.links_;
  }

  ~RankLink() override {
    const std::scoped_lock lock(owner_.mutex_);
    --owner_.links_;
    owner_.link_ended_.notify_all();
  }

  absl::Status Exchange(std::string_view what, std::span<const Message> sends,
                        std::span<const Message> receives) override {
    const DeviceAddress own = (*ranks_)[rank()];
    std::vector<TaggedMessage> outgoing;
    std::vector<TaggedMessage> incoming;
    for (const Message& message : sends) {
      const DeviceAddress peer = (*ranks_)[message.peer];
      outgoing.push_back({peer.process, TagOf(own, peer), message.bytes});
    }
    for (const Message& message : receives) {
      const DeviceAddress peer = (*ranks_)[message.peer];
      incoming.push_back({peer.process, TagOf(peer, own), message.bytes});
    }
    return owner_.world_.ExchangeTagged(what, outgoing, incoming);
  }

  // The ranks do not count each other's calls, so only a failure ends a wait in NCCL or RCCL.
  absl::StatusOr<Rendezvous> Enter(std::string_view what, Int64Span) override {
    HILO_RETURN_IF_ERROR(failure());
    return Rendezvous{.what = what};
  }
  absl::Status Check(const Rendezvous&) override { return failure(); }

  absl::Status Finish() override { return absl::OkStatus(); }
  void Abort(const absl::Status& cause) override { owner_.world_.Abort(cause); }
  absl::Status failure() override { return owner_.world_.failure(); }

 private:
  static int TagOf(DeviceAddress sender, DeviceAddress receiver) {
    return sender.index * kMostDevicesOfProcess + receiver.index;
  }

  DeviceLinks& owner_;
  const std::shared_ptr<const std::vector<DeviceAddress>> ranks_;
};

std::shared_ptr<Communicator> DeviceLinks::Link(
    Mesh mesh, int64_t rank, std::shared_ptr<const std::vector<DeviceAddress>> ranks) {
  return std::make_shared<RankLink>(*this, mesh, rank, std::move(ranks));
}

void DeviceLinks::AwaitRuns() {
  std::unique_lock lock(mutex_);
  link_ended_.wait(lock, [&] { return links_ == 0; });
}

}  // namespace hilo
