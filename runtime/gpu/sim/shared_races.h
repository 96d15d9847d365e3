// Finds two threads of a block that touch the same shared memory, one of them writing, with no
// barrier between them. Nothing else orders them: a shuffle or a matrix instruction makes the lanes
// of a wave wait for each other, but promises nothing about memory.
#ifndef HILO_RUNTIME_GPU_SIM_SHARED_RACES_H_
#define HILO_RUNTIME_GPU_SIM_SHARED_RACES_H_

#include <bit>
#include <cstdint>
#include <vector>

namespace hilo::sim {

class SharedRaces {
 public:
  // In place of a thread, for an access that several threads make together.
  static constexpr uint32_t kSeveral = 2047;

  explicit SharedRaces(uint32_t bytes) : cells_(bytes / 4 + 1) {}

  void PassBarrier() { interval_ += kSeveral + 1; }  // Also between blocks.

  // False if it races.
  bool Access(uint32_t thread, uint32_t offset, uint32_t bytes, bool writing) {
    if (((offset | bytes) & ((1U << shift_) - 1)) != 0) Refine(std::countr_zero(offset | bytes));
    const uint64_t stamp = interval_ + thread;
    const auto is_concurrent = [&](uint64_t other) { return other >= interval_ && other != stamp; };
    for (uint32_t i = offset >> shift_; i < (offset + bytes) >> shift_; ++i) {
      Cell& cell = cells_[i];
      if (is_concurrent(cell.write) || (writing && is_concurrent(cell.read))) return false;
      if (writing) {
        cell.write = stamp;
      } else {
        cell.read = is_concurrent(cell.read) ? interval_ + kSeveral : stamp;
      }
    }
    return true;
  }

 private:
  // The last accesses, each as the interval between barriers in which it came, plus its thread.
  struct Cell {
    uint64_t write = 0;
    uint64_t read = 0;
  };

  // Cells stand for words until a kernel makes a narrower access.
  void Refine(int shift) {
    std::vector<Cell> finer(cells_.size() << (shift_ - shift));
    for (size_t i = 0; i < finer.size(); ++i) finer[i] = cells_[i >> (shift_ - shift)];
    cells_ = std::move(finer);
    shift_ = shift;
  }

  std::vector<Cell> cells_;
  int shift_ = 2;
  uint64_t interval_ = 0;
};

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_SHARED_RACES_H_
