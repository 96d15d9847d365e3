// What the CPU and the interpreter have in common: their device memory is the host's.
#ifndef HILO_RUNTIME_CPU_HOST_DEVICE_H_
#define HILO_RUNTIME_CPU_HOST_DEVICE_H_

#include <cstring>
#include <memory>
#include <string>
#include <utility>

#include "runtime/cpu/host_allocator.h"
#include "runtime/device/device.h"

namespace hilo {

class HostDevice : public Device {
 public:
  // The devices of one client share `allocator`, as they share the memory.
  HostDevice(std::string name, std::shared_ptr<HostAllocator> allocator)
      : name_(std::move(name)), allocator_(std::move(allocator)) {}

  std::string name() const override { return name_; }
  std::string arch() const override { return ""; }

  absl::StatusOr<void*> Allocate(int64_t bytes) override { return allocator_->Allocate(bytes); }
  void Free(void* address, int64_t bytes) override { allocator_->Free(address, bytes); }

  bool has_host_memory() const override { return true; }

  absl::Status Copy(CopyDirection, std::span<const Transfer> transfers) override {
    for (const auto& [target, source, bytes] : transfers) std::memcpy(target, source, bytes);
    return absl::OkStatus();
  }

 private:
  std::string name_;
  std::shared_ptr<HostAllocator> allocator_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_HOST_DEVICE_H_
