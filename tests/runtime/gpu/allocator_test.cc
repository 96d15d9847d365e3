// The GPU device gives back the memory that it has cached.
#include "runtime/gpu/sim/simulator.h"
#include "tests/runtime/gpu/rig.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

constexpr int64_t kMiB = 1 << 20;
constexpr int64_t kReserve = 32 * kMiB;  // What a simulated device may always cache.

class GpuCache : public testing::Test {
 protected:
  void Touch(Device& device, int64_t bytes) { device.Free(device.Allocate(bytes).value(), bytes); }

  const std::shared_ptr<sim::Simulator> gpu_ =
      std::make_shared<sim::Simulator>(sim::SimulatorOptions{});
};

TEST_F(GpuCache, ShrinksWithWhatIsInUse) {
  Rig rig({.platform = Platform::kCudaSim}, gpu_, {});
  std::vector<void*> arrays(12);
  for (void*& array : arrays) array = rig.device.Allocate(8 * kMiB).value();
  while (!arrays.empty()) {
    rig.device.Free(arrays.back(), 8 * kMiB);
    arrays.pop_back();
    EXPECT_LE(gpu_->allocated_bytes(), 2 * std::ssize(arrays) * 8 * kMiB + kReserve);
  }
  EXPECT_EQ(gpu_->allocated_bytes(), kReserve);
}

TEST_F(GpuCache, HoldsTheLargestArenaOnlyWhileItsProgramIsLoaded) {
  Rig rig({.platform = Platform::kCudaSim}, gpu_, {});
  std::vector<Program> programs(3, rig.program);
  std::vector<std::unique_ptr<LoadedProgram>> loaded;
  for (int i = 0; i < 3; ++i) {
    programs[i].allocations = {{.kind = Allocation::Kind::kTemporary, .size = (40 + 4 * i) * kMiB}};
    loaded.push_back(rig.device.Load(programs[i], {}).value());
    Touch(rig.device, programs[i].allocations[0].size);
  }
  EXPECT_EQ(gpu_->allocated_bytes(), 48 * kMiB);
  loaded.clear();
  EXPECT_EQ(gpu_->allocated_bytes(), 0);
}

TEST_F(GpuCache, StaysWithinTheMemoryLimit) {
  Rig rig({.platform = Platform::kCudaSim, .memory_limit = 5 * kMiB}, gpu_, {});
  for (int64_t size = 1; size <= 4; ++size) {
    void* const array = rig.device.Allocate(size * kMiB).value();
    EXPECT_LE(gpu_->allocated_bytes(), 5 * kMiB);
    rig.device.Free(array, size * kMiB);
  }
}

TEST_F(GpuCache, IsEmptiedBeforeAnAllocationFails) {
  const sim::SimulatorOptions small = {.memory_bytes = 4 * kMiB};
  Rig rig({.platform = Platform::kCudaSim}, std::make_shared<sim::Simulator>(small), {});
  Touch(rig.device, 2 * kMiB);
  ASSERT_OK(rig.device.Allocate(3 * kMiB));
  EXPECT_TRUE(absl::IsResourceExhausted(rig.device.Allocate(2 * kMiB).status()));
}

}  // namespace
}  // namespace hilo
