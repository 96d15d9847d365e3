// The memory of the simulated devices, and pinned host memory. Addresses are the host's.
#ifndef HILO_RUNTIME_GPU_SIM_ADDRESS_SPACE_H_
#define HILO_RUNTIME_GPU_SIM_ADDRESS_SPACE_H_

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "runtime/gpu/driver.h"

namespace hilo::sim {

// Memory that nothing has written reads as NaN in most float types, and as -1.
inline constexpr int kPoison = 0xff;

class AddressSpace {
 public:
  static constexpr int kPinned = -1;  // In place of a device.

  struct Block {
    std::byte* data = nullptr;
    int64_t size = 0;
    int device = 0;
  };

  explicit AddressSpace(int64_t capacity) : capacity_(capacity) {}
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;
  ~AddressSpace();

  absl::StatusOr<std::byte*> Allocate(int device, int64_t bytes);
  void Free(const Block& block);
  // The block that holds all of the range, or null.
  const Block* Find(const std::byte* data, int64_t bytes = 1) const;
  int64_t used_bytes() const { return used_; }
  int64_t block_count() const { return std::ssize(blocks_); }

 private:
  const int64_t capacity_;  // Of all devices together, since they share the host.
  int64_t used_ = 0;
  std::map<const std::byte*, Block> blocks_;
};

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_ADDRESS_SPACE_H_
