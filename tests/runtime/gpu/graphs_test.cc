// When the GPU device captures a graph, and how it keeps to HIP's rules for captures.
#include <random>

#include "runtime/gpu/sim/simulator.h"
#include "tests/runtime/gpu/rig.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

struct CountsGraphs : sim::Simulator {
  explicit CountsGraphs(Platform platform) : Simulator({.vendor = HardwareOf(platform)}) {}

  absl::Status BeginCapture(gpu::Stream stream) override {
    ++captures;
    return Simulator::BeginCapture(stream);
  }
  absl::Status LaunchGraph(gpu::GraphExec exec, gpu::Stream stream) override {
    ++replays;
    return Simulator::LaunchGraph(exec, stream);
  }

  int captures = 0;
  int replays = 0;
};

Command Diamond() {
  return InOrder({Reverse(0, 1), Reverse(0, 2), MultiplyAdd(1, 3, 2, 0), Reverse(2, 3)});
}

class Graphs : public testing::TestWithParam<Platform> {
 protected:
  static constexpr int64_t kRowBytes = kRow * 4;

  // Runs Diamond() once in each of the blocks that `order` names.
  void RunInBlocks(const Ints& order) {
    {
      Rig rig({.platform = GetParam()}, gpu_, Diamond());
      std::vector<void*> blocks(std::ranges::max(order) + 1);
      for (void*& block : blocks) block = rig.device.Allocate(4 * kRowBytes).value();
      const Ints input = TestRows(4);
      for (const int32_t i : order) {
        // The host can reach a simulator's memory.
        int32_t* const memory = static_cast<int32_t*>(blocks[i]);
        std::ranges::copy(input, memory);
        ASSERT_OK(rig.loaded->Run({.allocations = {&blocks[i], 1}}));
        ASSERT_EQ(Ints(memory, memory + input.size()), Evaluate(Diamond(), input));
      }
      for (void* block : blocks) rig.device.Free(block, 4 * kRowBytes);
    }
    EXPECT_EQ(gpu_->object_count(), 0);
  }

  const std::shared_ptr<CountsGraphs> gpu_ = std::make_shared<CountsGraphs>(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Gpu, Graphs, testing::Values(Platform::kCudaSim, Platform::kRocmSim),
                         [](const testing::TestParamInfo<Platform>& info) {
                           return StrCat(HardwareOf(info.param), "_sim");
                         });

TEST_P(Graphs, AreCapturedOnceForEachSetOfAddressesThatComesAgain) {
  RunInBlocks({0, 0, 0, 1, 0, 2, 1, 0, 1});
  EXPECT_EQ(gpu_->captures, 2);
  EXPECT_EQ(gpu_->replays, 6);
}

TEST_P(Graphs, AreNotCapturedForAddressesThatNeverComeAgain) {
  Ints order(30);
  std::iota(order.begin(), order.end(), 0);
  RunInBlocks(order);
  EXPECT_EQ(gpu_->captures, 0);
}

TEST_P(Graphs, StopBeingCapturedWhereTheyAreSeldomReplayed) {
  std::mt19937 random(1);
  Ints order(400);
  for (int32_t& block : order) block = static_cast<int32_t>(random() % 30);
  RunInBlocks(order);
  EXPECT_LE(gpu_->captures, 8);
}

// state = step(state), where the state is six arrays of one size that are freed in any order.
TEST_P(Graphs, AreCapturedTwiceWhereResultsFeedTheNextRun) {
  constexpr int kArrays = 6;
  const auto array = [](int32_t allocation) {
    ShapedSlice whole = Row(0);
    whole.slice.allocation = allocation;
    return whole;
  };
  Command step;
  for (int i = 0; i < kArrays; ++i) {
    step.children.push_back({CopyCommand{array(i), array(kArrays + (i + 1) % kArrays)}});
  }
  Rig rig({.platform = GetParam()}, gpu_, step);
  std::vector<void*> arrays;
  for (int i = 0; i < kArrays; ++i) {
    arrays.push_back(rig.device.Allocate(kRowBytes).value());
    *static_cast<int32_t*>(arrays[i]) = i;
  }
  std::mt19937 random(1);
  for (int run = 1; run <= 100; ++run) {
    for (int i = 0; i < kArrays; ++i) arrays.push_back(rig.device.Allocate(kRowBytes).value());
    ASSERT_OK(rig.loaded->Run({.allocations = arrays}));
    std::shuffle(arrays.begin(), arrays.begin() + kArrays, random);
    for (int i = 0; i < kArrays; ++i) rig.device.Free(arrays[i], kRowBytes);
    arrays.erase(arrays.begin(), arrays.begin() + kArrays);
    ASSERT_EQ(*static_cast<int32_t*>(arrays[run % kArrays]), 0);
  }
  EXPECT_EQ(gpu_->captures, 2);
  EXPECT_GE(gpu_->replays, 96);
}

// Two loops, each of one batch of random dependencies, on 4 + `seed` rows.
Command RandomLoops(uint64_t seed) {
  std::mt19937 random(seed);
  const auto row = [&] { return static_cast<int>(random() % (4 + seed)); };
  Command root;
  for (int loop = 0; loop < 2; ++loop) {
    Command body;
    for (int i = 0; i < 30; ++i) body.children.push_back(MultiplyAdd(row(), i + 2, row(), row()));
    root.children.push_back(Repeat(3, body));
  }
  return root;
}

TEST_P(Graphs, KeepTheOrderOfRandomSequences) {
  for (uint64_t seed = 0; seed < 30; ++seed) {
    const sim::SimulatorOptions options = {.vendor = HardwareOf(GetParam()), .seed = seed};
    Rig rig({.platform = GetParam()}, std::make_shared<sim::Simulator>(options), RandomLoops(seed));
    ASSERT_OK_AND_ASSIGN(const Ints result, rig.Run(TestRows(34)));
    ASSERT_EQ(result, Evaluate(rig.program.root, TestRows(34))) << seed;
  }
}

TEST(HipGraphs, WouldFailIfTheyWereCapturedAsOnCuda) {
  struct ClaimsManyStreams : sim::Simulator {
    ClaimsManyStreams() : Simulator({.vendor = Platform::kRocm}) {}
    absl::StatusOr<gpu::DeviceDescription> Describe(int ordinal) override {
      gpu::DeviceDescription description = Simulator::Describe(ordinal).value();
      description.captures_many_streams = true;
      return description;
    }
  };
  const auto run = [](Command root) {
    Rig rig({.platform = Platform::kRocmSim}, std::make_shared<ClaimsManyStreams>(),
            std::move(root));
    return rig.Run(TestRows(34));
  };
  EXPECT_ERROR(run(RandomLoops(20)), "wait for each other");
  EXPECT_ERROR(run(InOrder({Repeat(2, Diamond()), Repeat(2, Diamond())})), "keeps its old nodes");
}

}  // namespace
}  // namespace hilo
