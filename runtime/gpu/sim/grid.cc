#include "runtime/gpu/sim/grid.h"

#include <algorithm>
#include <cstring>
#include <memory_resource>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

#include "ir/shape.h"
#include "runtime/gpu/sim/address_space.h"
#include "runtime/gpu/sim/matrix_models.h"
#include "runtime/gpu/sim/shared_races.h"
#include "runtime/gpu/sim/traffic.h"
#include "runtime/gpu/sim/work.h"

namespace hilo::sim {
namespace {

using enum gpu::ErrorCode;

// Visits the numbers below `size` in an order that takes no memory, however many they are.
class RandomOrder {
 public:
  RandomOrder(uint64_t size, std::minstd_rand& random)
      : size_(size), next_(random() % size), step_(random() % size) {
    while (std::gcd(step_, size_) != 1) ++step_;
  }
  uint32_t Next() { return next_ = (next_ + step_) % size_; }

 private:
  uint64_t size_;
  uint64_t next_;
  uint64_t step_;
};

// The addresses from `begin` to `begin + size`.
struct Range {
  uint64_t begin = 0;
  uint64_t size = 0;
  bool Holds(uint64_t address, uint32_t bytes) const {
    return address - begin < size && bytes <= size - (address - begin);
  }
};

Range RangeOf(const gpu::Extent& extent) {
  return {reinterpret_cast<uintptr_t>(extent.data), static_cast<uint64_t>(extent.size)};
}

class GridRun {
 public:
  GridRun(const Grid& grid, SimulatorCounters* counters);
  absl::Status Run();

 private:
  struct PendingCopy {
    std::byte* target;
    const void* source;
    uint32_t bytes;
    uint32_t source_bytes;
    uint32_t group;
  };
  struct Lane : Thread {
    GridRun* run = nullptr;
    void* handle = nullptr;
    bool started = false;
    bool finished = false;
    std::vector<PendingCopy> copies;  // The oldest first.
    uint32_t groups = 0;              // That it has committed.
  };

  void RunBlock(uint32_t block);
  // Until its lanes have finished, or wait at a barrier. Gives one that waits, or null.
  const Lane* RunWave(std::span<Lane> wave, uint32_t block);
  void RunTurn(Lane& lane, uint32_t block);
  bool Meet(const Lane*& first, const Lane& lane);
  // Does what all live lanes of `wave` wait for, as `first` does.
  void RunWaveInstruction(std::span<Lane> wave, const Lane& first);
  void Shuffle(std::span<Lane> wave) const;
  static void Ballot(std::span<Lane> wave);
  void MultiplyMatrices(std::span<Lane> wave);
  void LoadMatrices(std::span<Lane> wave);

  static void StartCopy(Thread* thread, void* target, void* source, uint32_t bytes,
                        uint32_t source_bytes, uint32_t site);
  static void CommitCopies(Thread* thread) { ++static_cast<Lane*>(thread)->groups; }
  static void AwaitCopies(Thread* thread, uint32_t pending_groups);

  static void* AllocateFrame(Thread* thread, uint64_t bytes);
  static void* Access(Thread* thread, void* pointer, uint32_t bytes, uint32_t alignment,
                      uint32_t flags, uint32_t site);
  // False, with a fault, if it races. `by` is the lane's thread, or SharedRaces::kSeveral.
  bool CheckForRace(const Lane& lane, uint32_t by, const void* pointer, uint32_t bytes,
                    uint32_t flags);
  bool FindExtent(uint64_t address, uint32_t bytes, uint32_t flags, uint32_t site);
  // Each records the fault, and gives the harmless place.
  void* OutOfBounds(const Lane& lane, uint64_t address, uint32_t bytes, uint32_t flags);
  void* BadAccess(gpu::ErrorCode code, const Lane& lane, uint32_t bytes, uint32_t flags,
                  std::string_view problem);
  void Fault(gpu::ErrorCode code, const Lane& lane, std::string_view problem);

  const Grid& grid_;
  const Kernel& kernel_;
  std::minstd_rand random_;
  std::vector<Lane> lanes_;
  std::vector<uint8_t> lane_order_;
  std::vector<Range> last_extents_;  // By site. A site nearly always keeps to one buffer.
  std::pmr::monotonic_buffer_resource launch_memory_;
  std::pmr::monotonic_buffer_resource frames_;
  Range shared_;
  SharedRaces shared_races_;
  std::optional<Traffic> traffic_;
  absl::Status fault_;
  void* harmless_ = nullptr;
  uint32_t harmless_bytes_ = 0;
};

GridRun::GridRun(const Grid& grid, SimulatorCounters* counters)
    : grid_(grid),
      kernel_(*grid.kernel),
      random_(grid.seed),
      lanes_(grid.threads_per_block),
      lane_order_(grid.wave_size),
      last_extents_(kernel_.access_sites),
      shared_races_(kernel_.shared_bytes + grid.dynamic_shared_bytes) {
  if (counters != nullptr) {
    traffic_.emplace(kernel_.access_sites, grid.architecture.cache_mib << 20, *counters);
  }
  const uint32_t shared_bytes = kernel_.shared_bytes + grid.dynamic_shared_bytes;
  auto* shared = static_cast<char*>(launch_memory_.allocate(shared_bytes + 1, 256));
  shared_ = {reinterpret_cast<uintptr_t>(shared), shared_bytes};
  for (uint32_t i = 0; i < lanes_.size(); ++i) {
    static_cast<Thread&>(lanes_[i]) = {.thread_id = {i, 0, 0},
                                       .block_dim = {grid.threads_per_block, 1, 1},
                                       .grid_dim = {grid.blocks, 1, 1},
                                       .lane = i % grid.wave_size,
                                       .arguments = grid.arguments.data(),
                                       .shared = shared,
                                       .access = Access,
                                       .allocate_frame = AllocateFrame,
                                       .start_copy = StartCopy,
                                       .commit_copies = CommitCopies,
                                       .await_copies = AwaitCopies};
    lanes_[i].run = this;
  }
  RandomOrder order(grid.wave_size, random_);
  for (uint8_t& lane : lane_order_) lane = order.Next();
}

// A GPU runs blocks of neighbouring numbers at the same time, and kernels count on that to share
// its cache. So the order is random twice over: that of the runs of blocks, and that within each
// run.
absl::Status GridRun::Run() {
  constexpr uint32_t kResidentBlocks = 512;
  const uint32_t runs = CeilDiv(grid_.blocks, kResidentBlocks);
  RandomOrder order_of_runs(runs, random_);
  for (uint32_t run = 0; run < runs && fault_.ok(); ++run) {
    const uint32_t first = order_of_runs.Next() * kResidentBlocks;
    const uint32_t count = std::min(kResidentBlocks, grid_.blocks - first);
    RandomOrder order(count, random_);
    for (uint32_t i = 0; i < count && fault_.ok(); ++i) RunBlock(first + order.Next());
  }
  return fault_;
}

void GridRun::RunBlock(uint32_t block) {
  std::memset(lanes_[0].shared, kPoison, shared_.size);
  for (Lane& lane : lanes_) {
    lane.started = lane.finished = false;
    lane.copies.clear();
  }
  const uint32_t waves = CeilDiv(std::ssize(lanes_), grid_.wave_size);
  RandomOrder order(waves, random_);
  for (bool at_barrier = true; at_barrier && fault_.ok();) {
    shared_races_.PassBarrier();
    const Lane* first = nullptr;
    for (uint32_t i = 0; i < waves && fault_.ok(); ++i) {
      const std::span<Lane> rest =
          std::span(lanes_).subspan(order.Next() * size_t{grid_.wave_size});
      const Lane* waiting =
          RunWave(rest.first(std::min<size_t>(rest.size(), grid_.wave_size)), block);
      if (waiting != nullptr && !Meet(first, *waiting)) return;
    }
    at_barrier = first != nullptr;
  }
  frames_.release();
}

const GridRun::Lane* GridRun::RunWave(std::span<Lane> wave, uint32_t block) {
  while (true) {
    const Lane* first = nullptr;
    for (const uint8_t index : lane_order_) {
      if (index >= wave.size() || wave[index].finished) continue;
      Lane& lane = wave[index];
      RunTurn(lane, block);
      if (!fault_.ok() || (!lane.finished && !Meet(first, lane))) return nullptr;
    }
    if (traffic_) traffic_->Converge();
    if (first == nullptr || first->wait == Wait::kBarrier) return first;
    RunWaveInstruction(wave, *first);
    if (!fault_.ok()) return nullptr;
  }
}

void GridRun::RunTurn(Lane& lane, uint32_t block) {
  lane.wait = Wait::kNone;
  if (lane.started) {
    kernel_.resume(lane.handle);
  } else {
    lane.started = true;
    lane.block_id[0] = block;
    lane.handle = kernel_.start(&lane);
  }
  lane.finished = lane.wait == Wait::kNone;
  if (lane.wait == Wait::kTrap) Fault(kLaunchFailed, lane, "traps");
}

// Whether `lane` waits where those before it do.
bool GridRun::Meet(const Lane*& first, const Lane& lane) {
  if (first == nullptr) first = &lane;
  if (lane.wait == first->wait && lane.site == first->site) return true;
  Fault(kLaunchFailed, lane,
        StrCat("has diverged from thread ", first->thread_id[0],
               ": they wait at different barriers, shuffles or matrix instructions"));
  return false;
}

void GridRun::RunWaveInstruction(std::span<Lane> wave, const Lane& first) {
  if (first.wait == Wait::kShuffle) return Shuffle(wave);
  if (first.wait == Wait::kBallot) return Ballot(wave);
  if (wave.size() != grid_.wave_size || std::ranges::any_of(wave, &Lane::finished)) {
    return Fault(kLaunchFailed, first, "runs a matrix instruction without the whole of its wave");
  }
  first.wait == Wait::kMatrixMultiply ? MultiplyMatrices(wave) : LoadMatrices(wave);
}

void GridRun::Shuffle(std::span<Lane> wave) const {
  std::array<uint64_t, kMaxLanes> offers;
  offers.fill(~uint64_t{0});
  for (const Lane& lane : wave) {
    if (!lane.finished) offers[lane.lane] = lane.value;
  }
  for (Lane& lane : wave) lane.value = offers[lane.source_lane & (grid_.wave_size - 1)];
}

void GridRun::Ballot(std::span<Lane> wave) {
  uint64_t votes = 0;
  for (const Lane& lane : wave) votes |= lane.finished ? 0 : lane.value << lane.lane;
  for (Lane& lane : wave) lane.value = votes;
}

void GridRun::MultiplyMatrices(std::span<Lane> wave) {
  const MatrixModel& model = MatrixModels()[wave[0].value];
  if (model.lanes != std::ssize(wave)) {
    return Fault(kLaunchFailed, wave[0], StrCat("runs ", model.name, " in a wave of another size"));
  }
  std::array<std::byte*, kMaxLanes> registers;
  for (Lane& lane : wave) registers[lane.lane] = lane.registers;
  if (!RunMatrixModel(model, std::span(registers).first(wave.size()),
                      grid_.architecture.flushes_16_bit_denormals)) {
    Fault(kLaunchFailed, wave[0], StrCat("gives ", model.name, " lanes that disagree"));
  }
  if (traffic_) traffic_->CountMultiplyAdds(int64_t{model.m} * model.n * model.k);
}

// Lanes 0 to 7 give the rows of the first matrix, the next eight those of the second, and so on.
void GridRun::LoadMatrices(std::span<Lane> wave) {
  constexpr uint32_t kRowBytes = 16;
  const MatrixLoad load = wave[0].matrix_load;
  for (size_t matrix = 0; matrix < load.matrices; ++matrix) {
    std::array<const std::byte*, 8> rows;
    for (size_t row = 0; row < rows.size(); ++row) {
      Lane& lane = wave[matrix * rows.size() + row];
      rows[row] =
          static_cast<std::byte*>(Access(&lane, reinterpret_cast<void*>(lane.value), kRowBytes,
                                         kRowBytes, kShared | kLoad, load.access_site));
      if (!fault_.ok()) return;
      // Other lanes receive the row, so not even the lane that names it may have written it.
      if (!CheckForRace(lane, SharedRaces::kSeveral, rows[row], kRowBytes, kShared | kLoad)) return;
    }
    for (Lane& lane : wave) {
      const uint32_t word = WordOfLoadedMatrix(rows, static_cast<int>(lane.lane), load.transposes);
      std::memcpy(lane.registers + matrix * sizeof(word), &word, sizeof(word));
    }
  }
  if (traffic_) traffic_->Converge();
}

void GridRun::StartCopy(Thread* thread, void* target, void* source, uint32_t bytes,
                        uint32_t source_bytes, uint32_t site) {
  Lane& lane = *static_cast<Lane*>(thread);
  if (source_bytes > bytes) {
    return lane.run->Fault(kLaunchFailed, lane, "copies more bytes than the copy's size");
  }
  Access(thread, source, source_bytes, bytes, kGlobal | kLoad, site);
  Access(thread, target, bytes, bytes, kShared | kStore, site + 1);
  if (!lane.run->fault_.ok()) return;
  std::memset(target, kPoison, bytes);
  lane.copies.push_back(
      {static_cast<std::byte*>(target), source, bytes, source_bytes, lane.groups});
}

void GridRun::AwaitCopies(Thread* thread, uint32_t pending_groups) {
  Lane& lane = *static_cast<Lane*>(thread);
  auto copy = lane.copies.begin();
  for (; copy != lane.copies.end() && lane.groups - copy->group > pending_groups; ++copy) {
    // It counts as a store here too, so other threads see the data only after a further barrier.
    lane.run->CheckForRace(lane, lane.thread_id[0], copy->target, copy->bytes, kShared | kStore);
    std::memset(copy->target, 0, copy->bytes);
    std::memcpy(copy->target, copy->source, copy->source_bytes);
  }
  lane.copies.erase(lane.copies.begin(), copy);
}

void* GridRun::AllocateFrame(Thread* thread, uint64_t bytes) {
  return static_cast<Lane*>(thread)->run->frames_.allocate(std::max<uint64_t>(bytes, 1), 64);
}

void* GridRun::Access(Thread* thread, void* pointer, uint32_t bytes, uint32_t alignment,
                      uint32_t flags, uint32_t site) {
  const Lane& lane = *static_cast<Lane*>(thread);
  GridRun& run = *lane.run;
  uint64_t address = reinterpret_cast<uintptr_t>(pointer);
  if (bytes == 0) return pointer;
  if (flags & kGeneric) {
    const auto holds = [&](const gpu::Extent& extent) { return RangeOf(extent).Holds(address, 1); };
    const bool shared = run.shared_.Holds(address, 1);
    if (!shared && !run.last_extents_[site].Holds(address, 1) &&
        std::ranges::none_of(run.grid_.extents, holds)) {
      return pointer;
    }
    flags = (flags & ~kGeneric) | (shared ? kShared : kGlobal);
  }
  if ((address & (alignment - 1)) != 0) [[unlikely]] {
    return run.BadAccess(kMisalignedAddress, lane, bytes, flags,
                         StrCat("at a misaligned address: it is no multiple of ", alignment));
  }
  if (flags & kShared) {
    if (!run.shared_.Holds(address, bytes)) [[unlikely]] {
      return run.OutOfBounds(lane, address, bytes, flags);
    }
    address -= run.shared_.begin;
    if (!run.CheckForRace(lane, lane.thread_id[0], pointer, bytes, flags)) return run.harmless_;
  } else if (!run.last_extents_[site].Holds(address, bytes) &&
             !run.FindExtent(address, bytes, flags, site)) [[unlikely]] {
    return run.OutOfBounds(lane, address, bytes, flags);
  }
  if (run.traffic_) run.traffic_->Record(site, lane.lane, lane.iteration, address, bytes, flags);
  return pointer;
}

bool GridRun::CheckForRace(const Lane& lane, uint32_t by, const void* pointer, uint32_t bytes,
                           uint32_t flags) {
  const uint64_t offset = reinterpret_cast<uintptr_t>(pointer) - shared_.begin;
  // Atomics do not race with each other, so they count as reads.
  if (shared_races_.Access(by, offset, bytes, flags & kStore)) [[likely]] {
    return true;
  }
  BadAccess(kLaunchFailed, lane, bytes, flags,
            StrCat("at offset ", offset, ", and races with another thread: a barrier is missing"));
  return false;
}

bool GridRun::FindExtent(uint64_t address, uint32_t bytes, uint32_t flags, uint32_t site) {
  for (const gpu::Extent& extent : grid_.extents) {
    if (!RangeOf(extent).Holds(address, bytes)) continue;
    if (!extent.writable && (flags & (kStore | kAtomic))) continue;
    last_extents_[site] = RangeOf(extent);
    return true;
  }
  return false;
}

void* GridRun::OutOfBounds(const Lane& lane, uint64_t address, uint32_t bytes, uint32_t flags) {
  // The nearest buffer is most likely the one that was meant.
  Range nearest = shared_;
  std::string place = "the block's";
  uint64_t least_distance = UINT64_MAX;
  for (size_t i = 0; i < grid_.extents.size() && !(flags & kShared); ++i) {
    const Range range = RangeOf(grid_.extents[i]);
    if (range.Holds(address, bytes)) {
      return BadAccess(kIllegalAddress, lane, bytes, flags,
                       StrCat("in buffer ", i, ", which it may only read"));
    }
    const uint64_t distance = address < range.begin
                                  ? range.begin - address
                                  : address - std::min(address, range.begin + range.size - 1);
    if (distance >= least_distance) continue;
    least_distance = distance;
    nearest = range;
    place = StrCat("buffer ", i, "'s");
  }
  return BadAccess(
      kIllegalAddress, lane, bytes, flags,
      StrCat("out of bounds, at offset ", static_cast<int64_t>(address - nearest.begin), " of ",
             place, " ", nearest.size, " bytes"));
}

void* GridRun::BadAccess(gpu::ErrorCode code, const Lane& lane, uint32_t bytes, uint32_t flags,
                         std::string_view problem) {
  const std::string_view verb = flags & kAtomic ? "updates" : flags & kStore ? "stores" : "loads";
  Fault(code, lane,
        StrCat(verb, " ", bytes, " bytes of ", flags & kShared ? "shared" : "global", " memory ",
               problem));
  if (bytes > harmless_bytes_) {
    harmless_ = launch_memory_.allocate(bytes, 256);
    harmless_bytes_ = bytes;
  }
  return std::memset(harmless_, 0, bytes);
}

void GridRun::Fault(gpu::ErrorCode code, const Lane& lane, std::string_view problem) {
  if (!fault_.ok()) return;
  fault_ = Refusal(code, "thread ", lane.thread_id[0], " of block ", lane.block_id[0], " of ",
                   grid_.name, " ", problem);
}

}  // namespace

absl::Status RunGrid(const Grid& grid, SimulatorCounters* counters) {
  return GridRun(grid, counters).Run();
}

}  // namespace hilo::sim
