// The simulator holds its callers to the vendors' rules.
#include "runtime/gpu/sim/simulator.h"

#include <elf.h>

#include <bit>
#include <set>
#include <thread>

#include "runtime/gpu/blas.h"
#include "tests/runtime/gpu/test_programs.h"
#include "tests/support/status_macros.h"

namespace hilo::sim {
namespace {

using enum gpu::ErrorCode;
using enum gpu::CopyKind;
using ::testing::Each;
using ::testing::ElementsAre;

#define EXPECT_CODE(result, code) \
  EXPECT_EQ(static_cast<int>(gpu::CodeOf(StatusOf(result))), static_cast<int>(code))

// A simulator with the test kernels loaded, two streams and an event.
struct Gpu : Simulator {
  explicit Gpu(const SimulatorOptions& options = {}) : Simulator(options) {
    EXPECT_OK(SetCurrent(0));
    const gpu::DeviceDescription description = Describe(0).value();
    module = LoadModule(TestImage(description.arch, description.wave_size)).value();
    first = CreateStream().value();
    second = CreateStream().value();
    event = CreateEvent(/*timed=*/false).value();
  }

  // Simulated memory can be read and written from the host, unseen by the simulator.
  gpu::Extent Array(const Ints& values) {
    const int64_t bytes = std::ssize(values) * 4;
    std::byte* data = Allocate(bytes).value();
    std::memcpy(data, values.data(), bytes);
    return {data, bytes, /*writable=*/true};
  }

  absl::Status Launch(const std::string& kernel, uint32_t blocks, uint32_t threads,
                      const std::vector<gpu::Extent>& buffers, const Int64s& immediates = {}) {
    std::vector<uint64_t> arguments;
    for (const gpu::Extent& b : buffers) arguments.push_back(reinterpret_cast<uintptr_t>(b.data));
    arguments.insert(arguments.end(), immediates.begin(), immediates.end());
    HILO_ASSIGN_OR_RETURN(const gpu::Function function, GetFunction(module, kernel));
    return LaunchKernel({function, blocks, threads, arguments, buffers}, first);
  }

  absl::Status Run(const std::string& kernel, uint32_t blocks, uint32_t threads,
                   const std::vector<gpu::Extent>& buffers, const Int64s& immediates = {}) {
    EXPECT_OK(Launch(kernel, blocks, threads, buffers, immediates));
    return SynchronizeStream(first);
  }

  absl::Status Fill(const gpu::Extent& array, uint8_t byte, gpu::Stream stream) {
    return EnqueueMemset(array.data, byte, array.size, stream);
  }

  gpu::CodeModule module{};
  gpu::Stream first{};
  gpu::Stream second{};
  gpu::Event event{};
};

Ints Read(const gpu::Extent& array) {
  Ints values(array.size / 4);
  std::memcpy(values.data(), array.data, array.size);
  return values;
}

TEST(SimulatedMemory, IsAlignedAndPoisoned) {
  Gpu gpu;
  ASSERT_OK_AND_ASSIGN(std::byte * data, gpu.Allocate(40));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % 256, 0);
  EXPECT_THAT(Read({data, 40}), Each(-1));
  const gpu::Extent out = gpu.Array(Ints(64));
  ASSERT_OK(gpu.Run("read_shared", 1, 64, {out}));
  EXPECT_THAT(Read(out), Each(-1));
}

TEST(SimulatedMemory, FollowsEachVendorOnZeroBytes) {
  EXPECT_CODE(Gpu().Allocate(0), kInvalidValue);
  EXPECT_EQ(Gpu({.vendor = Platform::kRocm}).Allocate(0).value(), nullptr);
}

TEST(SimulatedMemory, RunsOutWithoutLosingTheDevice) {
  Gpu gpu;
  EXPECT_CODE(gpu.Allocate(int64_t{1} << 52), kOutOfMemory);
  EXPECT_OK(gpu.Allocate(16));
}

TEST(SimulatedMemory, CannotBeFreedWhileInUse) {
  Gpu gpu;
  const gpu::Extent done = gpu.Array({1});
  const gpu::Extent busy = gpu.Array({1});
  ASSERT_OK(gpu.Fill(done, 0, gpu.first));
  ASSERT_OK(gpu.SynchronizeStream(gpu.first));
  ASSERT_OK(gpu.Fill(busy, 0, gpu.first));
  EXPECT_OK(gpu.Free(done.data));
  EXPECT_ERROR(gpu.Free(busy.data), "freed while a memset may still use it");
}

TEST(SimulatedMemory, RefusesBadCopies) {
  Gpu gpu;
  const gpu::Extent a = gpu.Array(Ints(4));
  const gpu::Extent b = gpu.Array(Ints(8));
  EXPECT_CODE(gpu.EnqueueCopy(kDeviceToDevice, a.data, b.data, 32, gpu.first), kInvalidValue);
  EXPECT_ERROR(gpu.EnqueueCopy(kDeviceToDevice, b.data, b.data + 4, 8, gpu.first), "overlap");
}

TEST(SimulatedContext, IsPerThread) {
  Gpu cuda;
  std::thread([&] { EXPECT_CODE(cuda.Allocate(4), kInvalidContext); }).join();

  // HIP falls back on device 0, which shows only when the work meets another device's objects.
  Gpu hip({.vendor = Platform::kRocm, .devices = 2});
  ASSERT_OK(hip.SetCurrent(1));
  const gpu::Extent array = hip.Array({1});
  const gpu::Stream stream = hip.CreateStream().value();
  EXPECT_OK(hip.Fill(array, 0, stream));
  std::thread([&] { EXPECT_CODE(hip.Fill(array, 0, stream), kInvalidValue); }).join();
  EXPECT_CODE(hip.Launch("last_block", 1, 1, {array}), kInvalidHandle);
  EXPECT_CODE(hip.RecordEvent(hip.event, stream), kInvalidHandle);
}

TEST(SimulatedContext, EndsWithItsThread) {
  Gpu gpu;
  std::thread([&] { EXPECT_OK(gpu.SetCurrent(0)); }).join();
  std::thread([&] { EXPECT_CODE(gpu.Allocate(4), kInvalidContext); }).join();
}

TEST(SimulatedStreams, RunWorkAsLateAsTheyMay) {
  Gpu gpu;
  const gpu::Extent array = gpu.Array({0});
  int32_t host = 1;
  ASSERT_OK(gpu.EnqueueCopy(kHostToDevice, array.data, reinterpret_cast<std::byte*>(&host), 4,
                            gpu.first));
  ASSERT_OK(gpu.SynchronizeStream(gpu.second));
  EXPECT_THAT(Read(array), ElementsAre(0));
  host = 2;
  ASSERT_OK(gpu.SynchronizeStream(gpu.first));
  EXPECT_THAT(Read(array), ElementsAre(2));
}

TEST(SimulatedStreams, AreOrderedByAnEvent) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    Gpu gpu({.seed = seed});
    const gpu::Extent array = gpu.Array({7});
    ASSERT_OK(gpu.Fill(array, 0xff, gpu.first));
    ASSERT_OK(gpu.RecordEvent(gpu.event, gpu.first));
    ASSERT_OK(gpu.WaitEvent(gpu.second, gpu.event));
    ASSERT_OK(gpu.Fill(array, 0, gpu.second));
    ASSERT_OK(gpu.SynchronizeStream(gpu.second));
    EXPECT_THAT(Read(array), ElementsAre(0));
  }
}

TEST(SimulatedStreams, AreNotOrderedByAWaitBeforeItsRecord) {
  Gpu gpu;
  const gpu::Extent array = gpu.Array({7});
  ASSERT_OK(gpu.Fill(array, 1, gpu.first));
  ASSERT_OK(gpu.WaitEvent(gpu.second, gpu.event));
  ASSERT_OK(gpu.RecordEvent(gpu.event, gpu.first));
  EXPECT_ERROR(gpu.Fill(array, 0, gpu.second), "no event orders them");
}

TEST(SimulatedStreams, RefuseTheNullStreamAndADestroyedOne) {
  EXPECT_ERROR(Gpu().SynchronizeStream({}), "the null stream");
  Gpu gpu;
  ASSERT_OK(gpu.DestroyStream(gpu.first));
  EXPECT_ERROR(gpu.SynchronizeStream(gpu.first), "destroyed stream");
}

TEST(SimulatedEvents, TellTheTimeOnlyWhenTimedAndComplete) {
  Gpu gpu;
  const gpu::Event timed = gpu.CreateEvent(/*timed=*/true).value();
  EXPECT_TRUE(gpu.QueryEvent(timed).value());
  EXPECT_CODE(gpu.ElapsedMilliseconds(timed, timed), kInvalidHandle);
  ASSERT_OK(gpu.Fill(gpu.Array({0}), 0, gpu.first));
  ASSERT_OK(gpu.RecordEvent(timed, gpu.first));
  ASSERT_OK(gpu.RecordEvent(gpu.event, gpu.first));
  EXPECT_CODE(gpu.ElapsedMilliseconds(timed, timed), kNotReady);
  EXPECT_FALSE(gpu.QueryEvent(timed).value());
  ASSERT_OK(gpu.SynchronizeEvent(timed));
  EXPECT_OK(gpu.ElapsedMilliseconds(timed, timed));
  EXPECT_CODE(gpu.ElapsedMilliseconds(timed, gpu.event), kInvalidHandle);
}

TEST(SimulatedCapture, RunsNothingAndBakesAddressesIn) {
  Gpu gpu;
  const gpu::Extent a = gpu.Array({7});
  ASSERT_OK(gpu.BeginCapture(gpu.first));
  ASSERT_OK(gpu.Fill(a, 0, gpu.first));
  const gpu::GraphExec exec = gpu.InstantiateGraph(gpu.EndCapture(gpu.first).value()).value();
  ASSERT_OK(gpu.SynchronizeStream(gpu.first));
  EXPECT_THAT(Read(a), ElementsAre(7));

  ASSERT_OK(gpu.LaunchGraph(exec, gpu.first));
  ASSERT_OK(gpu.SynchronizeStream(gpu.first));
  EXPECT_THAT(Read(a), ElementsAre(0));

  ASSERT_OK(gpu.Free(a.data));
  ASSERT_OK(gpu.LaunchGraph(exec, gpu.first));
  EXPECT_CODE(gpu.SynchronizeStream(gpu.first), kIllegalAddress);
}

TEST(SimulatedCapture, IsSpoiledByASynchronizationOrAnAllocation) {
  Gpu gpu;
  ASSERT_OK(gpu.BeginCapture(gpu.first));
  EXPECT_CODE(gpu.SynchronizeStream(gpu.second), kCaptureUnsupported);
  EXPECT_CODE(gpu.EndCapture(gpu.first), kCaptureInvalidated);
  ASSERT_OK(gpu.BeginCapture(gpu.first));
  EXPECT_CODE(gpu.Allocate(4), kCaptureUnsupported);
  EXPECT_CODE(gpu.EndCapture(gpu.first), kCaptureInvalidated);
  EXPECT_CODE(gpu.BeginCapture({}), kCaptureUnsupported);
}

TEST(SimulatedCapture, EndsWhereItBeganWithAllForksJoined) {
  Gpu gpu;
  const gpu::Extent array = gpu.Array({7});
  ASSERT_OK(gpu.BeginCapture(gpu.first));
  ASSERT_OK(gpu.RecordEvent(gpu.event, gpu.first));
  ASSERT_OK(gpu.WaitEvent(gpu.second, gpu.event));
  ASSERT_OK(gpu.Fill(array, 0, gpu.second));
  std::thread([&] {
    EXPECT_OK(gpu.SetCurrent(0));
    EXPECT_OK(gpu.Allocate(4));
    EXPECT_CODE(gpu.EndCapture(gpu.first), kCaptureWrongThread);
  }).join();
  EXPECT_CODE(gpu.EndCapture(gpu.second), kCaptureUnmatched);
  EXPECT_CODE(gpu.EndCapture(gpu.first), kCaptureUnjoined);
}

TEST(SimulatedCapture, OnHipFailsWhereSideStreamsWaitForEachOther) {
  const auto capture = [](Platform vendor, bool both_ways) {
    Gpu gpu({.vendor = vendor});
    const gpu::Stream third = gpu.CreateStream().value();
    const gpu::Extent array = gpu.Array({7});
    const auto follow = [&](gpu::Stream stream, gpu::Stream other) {
      const gpu::Event event = gpu.CreateEvent(/*timed=*/false).value();
      HILO_RETURN_IF_ERROR(gpu.RecordEvent(event, other));
      HILO_RETURN_IF_ERROR(gpu.WaitEvent(stream, event));
      return gpu.Fill(array, 0, stream);
    };
    HILO_RETURN_IF_ERROR(gpu.BeginCapture(gpu.first));
    HILO_RETURN_IF_ERROR(follow(gpu.second, gpu.first));
    HILO_RETURN_IF_ERROR(follow(third, gpu.second));
    if (both_ways) HILO_RETURN_IF_ERROR(follow(gpu.second, third));
    HILO_RETURN_IF_ERROR(follow(gpu.first, both_ways ? gpu.second : third));
    return gpu.EndCapture(gpu.first).status();
  };
  EXPECT_OK(capture(Platform::kCuda, true));
  EXPECT_OK(capture(Platform::kRocm, false));
  EXPECT_ERROR(capture(Platform::kRocm, true), "wait for each other");
}

TEST(SimulatedCapture, OnHipFailsWhereAnEventKeepsNodesOfAnEarlierOne) {
  const auto fork_and_join = [](Gpu& gpu) {
    const gpu::Extent array = gpu.Array({7});
    HILO_RETURN_IF_ERROR(gpu.BeginCapture(gpu.first));
    HILO_RETURN_IF_ERROR(gpu.RecordEvent(gpu.event, gpu.first));
    HILO_RETURN_IF_ERROR(gpu.WaitEvent(gpu.second, gpu.event));
    HILO_RETURN_IF_ERROR(gpu.Fill(array, 0, gpu.second));
    HILO_RETURN_IF_ERROR(gpu.RecordEvent(gpu.event, gpu.second));
    HILO_RETURN_IF_ERROR(gpu.WaitEvent(gpu.first, gpu.event));
    return gpu.EndCapture(gpu.first).status();
  };
  Gpu cuda;
  Gpu hip({.vendor = Platform::kRocm});
  EXPECT_OK(fork_and_join(cuda));
  EXPECT_OK(fork_and_join(cuda));
  EXPECT_OK(fork_and_join(hip));
  EXPECT_ERROR(fork_and_join(hip), "keeps its old nodes");
}

TEST(SimulatedLaunch, IsRefusedBeyondTheVendorsLimitsAndLeavesTheDeviceUsable) {
  Gpu cuda;
  Gpu hip({.vendor = Platform::kRocm});
  for (Gpu* gpu : {&cuda, &hip}) {
    const gpu::Extent out = gpu->Array(Ints(64));
    EXPECT_CODE(gpu->Launch("last_block", 0, 1, {out}), kInvalidValue);
    EXPECT_CODE(gpu->Launch("last_block", 1U << 31, 1, {out}), kInvalidValue);
    EXPECT_CODE(gpu->Launch("last_block", 1, 1025, {out}), kInvalidValue);
    EXPECT_CODE(gpu->Launch("last_block", 1, 1, {out}, Int64s(512)), kInvalidValue);
    EXPECT_CODE(gpu->Launch("gather", 1, 512, {out, out}, {1}),
                gpu == &hip ? kLaunchFailed : kInvalidValue);
    EXPECT_CODE(gpu->Launch("greedy", 1, 1, {out}), gpu == &hip ? kSuccess : kLaunchOutOfResources);
    EXPECT_CODE(gpu->Launch("absent", 1, 1, {out}), kNotFound);
    EXPECT_OK(gpu->Run("last_block", 1, 1, {out}));
  }
  EXPECT_CODE(hip.Launch("last_block", 1 << 22, 1024, {hip.Array({0})}), kInvalidConfiguration);
}

TEST(SimulatedCode, RunsOnlyOnItsOwnArchitectureAndWaveSize) {
  Gpu gpu({.vendor = Platform::kRocm, .arch = "gfx1100"});
  EXPECT_ERROR(gpu.LoadModule(TestImage("gfx1100", 64)), "for waves of 64 lanes");
  EXPECT_CODE(gpu.LoadModule(TestImage("gfx1200", 32)), kNoBinaryForGpu);
  EXPECT_ERROR(gpu.LoadModule(TestImage("gfx1100", 32).substr(0, 64)), "no code for the simulator");
  EXPECT_ERROR(gpu.LoadModule(TestImage("gfx1100", 32).substr(0, 200)), "cut short");
  EXPECT_CODE(gpu.LoadModule("garbage"), kInvalidImage);
}

TEST(SimulatedCode, IsOfACodeObjectVersionThatEveryRocmReads) {
  Gpu gpu({.vendor = Platform::kRocm});
  std::string image = TestImage("gfx942", 64);
  image[offsetof(Elf64_Ehdr, e_machine)] = static_cast<char>(EM_AMDGPU);
  image[EI_ABIVERSION] = 3;
  EXPECT_OK(gpu.LoadModule(image));
  image[EI_ABIVERSION] = 4;
  EXPECT_ERROR(gpu.LoadModule(image), "after version 5");
}

TEST(SimulatedCode, IsOfAPtxVersionThatEveryCuda12Reads) {
  Gpu gpu;
  EXPECT_CODE(gpu.LoadModule(".version 8.1"), kPtxTooNew);
  EXPECT_ERROR(gpu.LoadModule(".version 8.0"), "cannot compile PTX");
}

TEST(SimulatedKernel, ShufflesWithinTheDevicesWave) {
  const auto first_sum = [](const std::string& arch) {
    Gpu gpu({.vendor = Platform::kRocm, .arch = arch});
    const gpu::Extent array = gpu.Array(Ints(128, 1));
    std::fill_n(reinterpret_cast<int32_t*>(array.data) + 32, 32, 0);
    EXPECT_OK(gpu.Run("wave_sum", 1, 128, {array, array}, {64}));
    return Read(array)[0];
  };
  EXPECT_EQ(first_sum("gfx942"), 32);
  EXPECT_EQ(first_sum("gfx1100"), 64);  // Each lane has added itself.
}

TEST(SimulatedKernel, RunsItsBlocksInAnOrderOfTheSeed) {
  const auto last_block = [](uint64_t seed) {
    Gpu gpu({.seed = seed});
    const gpu::Extent out = gpu.Array({0});
    EXPECT_OK(gpu.Run("last_block", 12, 1, {out}));
    return Read(out)[0];
  };
  std::set<int32_t> seen;
  for (uint64_t seed = 0; seed < 20; ++seed) seen.insert(last_block(seed));
  EXPECT_GT(seen.size(), 4);
  EXPECT_EQ(last_block(3), last_block(3));
}

TEST(SimulatedKernel, FaultsOutOfBoundsLaterAndForGood) {
  Gpu gpu;
  const gpu::Extent in = gpu.Array(Ints(64));
  const gpu::Extent out = gpu.Array(Ints(64));
  ASSERT_OK(gpu.Launch("gather", 1, 64, {in, {out.data, 252, true}}, {1}));
  const absl::Status fault = gpu.SynchronizeStream(gpu.first);
  EXPECT_CODE(fault, kIllegalAddress);
  EXPECT_ERROR(fault,
               "thread 63 of block 0 of gather stores 4 bytes of global memory out of bounds, at "
               "offset 252 of buffer 1's 252 bytes");
  EXPECT_EQ(gpu.Allocate(4).status(), fault);
}

TEST(SimulatedKernel, FaultsOnAStoreToAnInput) {
  Gpu gpu;
  EXPECT_ERROR(gpu.Run("last_block", 1, 1, {{gpu.Array({0}).data, 4}}), "may only read");
}

TEST(SimulatedKernel, FaultsOnAMisalignedAccess) {
  Gpu gpu;
  EXPECT_CODE(gpu.Run("last_block", 1, 1, {{gpu.Array({0, 0}).data + 2, 4, true}}),
              kMisalignedAddress);
}

TEST(SimulatedKernel, FaultsOutOfSharedBounds) {
  Gpu gpu;
  EXPECT_ERROR(gpu.Run("read_shared", 1, 65, {gpu.Array(Ints(65))}), "shared memory out of bounds");
}

TEST(SimulatedKernel, NeedsItsBarrierOnEverySeed) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    for (const uint32_t threads : {2, 32, 96}) {
      const auto reverse = [&](int64_t barrier) {
        Gpu gpu({.seed = seed});
        const gpu::Extent array = gpu.Array(TestRows(1));
        HILO_RETURN_IF_ERROR(gpu.Run("reverse", 1, threads, {array, array}, {1, barrier}));
        EXPECT_EQ(Read(array)[0], threads);
        return absl::OkStatus();
      };
      EXPECT_OK(reverse(1));
      EXPECT_ERROR(reverse(0), "a barrier is missing");
      EXPECT_ERROR(reverse(2), "diverged");
    }
  }
}

TEST(SimulatedKernel, GetsAnAsynchronousCopyOnlyAfterAWaitAndABarrier) {
  const auto swap = [](int64_t order) -> absl::StatusOr<Ints> {
    Gpu gpu;
    const gpu::Extent out = gpu.Array({0, 0});
    HILO_RETURN_IF_ERROR(gpu.Run("swap_by_copy", 1, 2, {gpu.Array({5, 6}), out}, {order}));
    return Read(out);
  };
  EXPECT_THAT(swap(0).value(), ElementsAre(6, 5));
  EXPECT_ERROR(swap(1), "a barrier is missing");
  EXPECT_THAT(swap(2).value(), ElementsAre(-1, -1));
  EXPECT_ERROR(swap(3), "a barrier is missing");
}

TEST(SimulatedKernel, MustAskCudaForLargeSharedMemory) {
  Gpu gpu({.arch = "sm_86"});
  const gpu::Extent out = gpu.Array(Ints(128));
  const gpu::Function function = gpu.GetFunction(gpu.module, "read_shared").value();
  const uint64_t address = reinterpret_cast<uintptr_t>(out.data);
  const gpu::KernelCall call = {function, 1, 128, {&address, 1}, {&out, 1}, 64 << 10};
  EXPECT_CODE(gpu.LaunchKernel(call, gpu.first), kInvalidValue);
  EXPECT_CODE(gpu.AllowDynamicSharedMemory(function, 99 << 10), kInvalidValue);
  EXPECT_OK(gpu.AllowDynamicSharedMemory(function, 64 << 10));
  EXPECT_OK(gpu.LaunchKernel(call, gpu.first));
  EXPECT_OK(gpu.SynchronizeStream(gpu.first));  // It reads past the 256 bytes that it declares.
}

TEST(SimulatedCounters, CountWhatMissesTheCache) {
  constexpr int64_t kCacheBytes = 2 << 20;
  const auto fetched_in_two_sweeps = [](int64_t bytes) {
    Gpu gpu({.vendor = Platform::kRocm, .arch = "gfx1102", .count_traffic = true});
    EXPECT_OK(gpu.Run("sweep", 1, 1, {gpu.Array(Ints(bytes / 4))}, {bytes / 32, 2}));
    EXPECT_EQ(gpu.Counters(0)->bytes_read, bytes);
    return gpu.Counters(0)->bytes_fetched;
  };
  EXPECT_EQ(fetched_in_two_sweeps(4096), 4096);
  EXPECT_EQ(fetched_in_two_sweeps(kCacheBytes + 32), 2 * (kCacheBytes + 32));
}

TEST(SimulatedCounters, CountSectors) {
  const auto count = [](int64_t stride) {
    Gpu gpu({.count_traffic = true});
    EXPECT_OK(gpu.Run("gather", 2, 64, {gpu.Array(TestRows(8)), gpu.Array(TestRows(1))}, {stride}));
    const SimulatorCounters c = *gpu.Counters(0);
    return Int64s{c.launches, c.bytes_read, c.bytes_written, c.bytes_requested,
                  c.bytes_in_touched_sectors};
  };
  EXPECT_THAT(count(1), ElementsAre(1, 512, 512, 1024, 1024));
  EXPECT_THAT(count(8), ElementsAre(1, 4096, 512, 1024, 4096 + 512));
  // Each of the four warps asks for one word, and all for the same.
  EXPECT_THAT(count(0), ElementsAre(1, 32, 512, 16 + 512, 128 + 512));
}

TEST(SimulatedCounters, CountBankConflicts) {
  const auto conflicts = [](int64_t stride) {
    Gpu gpu({.count_traffic = true});
    const gpu::Extent array = gpu.Array(Ints(32));
    EXPECT_OK(gpu.Run("reverse", 1, 32, {array, array}, {stride, 1}));
    return gpu.Counters(0)->bank_conflicts;
  };
  // One store and one load.
  EXPECT_EQ(conflicts(1), 0);
  EXPECT_EQ(conflicts(2), 2);
  EXPECT_EQ(conflicts(32), 62);
  EXPECT_EQ(conflicts(33), 0);
}

TEST(SimulatedBlas, IsColumnMajorAndKeepsTheLibrariesRules) {
  Gpu gpu;
  gpu::Blas& blas = *gpu.OpenBlas("").value();
  const auto floats = [&](const std::vector<float>& values) {
    const gpu::Extent array = gpu.Array(Ints(values.size()));
    std::memcpy(array.data, values.data(), array.size);
    return array.data;
  };
  gpu::Gemm gemm{.m = 2,
                 .n = 1,
                 .k = 2,
                 .a = {floats({1, 2, 3, 4}), 2},
                 .b = {floats({1, 10}), 2},
                 .c = {floats({0, 0}), 2}};
  const gpu::BlasHandle handle = blas.CreateHandle().value();
  ASSERT_OK(blas.SetWorkspace(handle, floats({0}), 4));
  ASSERT_OK(blas.SetStream(handle, gpu.first));
  ASSERT_OK(blas.EnqueueGemm(handle, gemm));
  ASSERT_OK(gpu.SynchronizeStream(gpu.first));
  EXPECT_THAT(std::span(reinterpret_cast<float*>(gemm.c.data), 2), ElementsAre(31, 42));

  ASSERT_OK(gpu.BeginCapture(gpu.first));
  EXPECT_ERROR(blas.EnqueueGemm(handle, gemm), "no workspace");
  ASSERT_OK(gpu.EndCapture(gpu.first));
  gemm.a.leading = 1;
  EXPECT_ERROR(blas.EnqueueGemm(handle, gemm), "leading dimension of A");
}

TEST(SimulatedBlas, DoesNotDriftInALongSum) {
  constexpr int32_t kSteps = 1'000'000;
  constexpr float kTenth = 0.1F;
  Gpu gpu;
  gpu::Blas& blas = *gpu.OpenBlas("").value();
  std::byte* const tenths = gpu.Array(Ints(kSteps, std::bit_cast<int32_t>(kTenth))).data;
  const gpu::Extent sum = gpu.Array({0});
  const gpu::BlasHandle handle = blas.CreateHandle().value();
  ASSERT_OK(blas.SetStream(handle, gpu.first));
  ASSERT_OK(blas.EnqueueGemm(
      handle,
      {.m = 1, .n = 1, .k = kSteps, .a = {tenths, 1}, .b = {tenths, kSteps}, .c = {sum.data, 1}}));
  ASSERT_OK(gpu.SynchronizeStream(gpu.first));
  EXPECT_NEAR(std::bit_cast<float>(Read(sum)[0]) / (double{kTenth} * kTenth * kSteps), 1, 1e-5);
}

}  // namespace
}  // namespace hilo::sim
