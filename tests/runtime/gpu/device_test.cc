// The GPU device, over the simulator directly and through each vendor's loader and bindings.
#include "runtime/gpu/device.h"

#include <thread>

#include "runtime/commands/dependencies.h"
#include "runtime/gpu/sim/simulator.h"
#include "runtime/gpu/vendors/vendors.h"
#include "tests/runtime/gpu/rig.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class OnEveryDriver : public testing::TestWithParam<Platform> {
 protected:
  void SetUp() override {
    const std::string vendors = TestDirectory() + "/vendors";
    if (IsSimulator(GetParam())) {
      driver_ = std::make_shared<sim::Simulator>(
          sim::SimulatorOptions{.vendor = HardwareOf(GetParam()), .devices = 2});
    } else if (GetParam() == Platform::kRocm) {
      ASSERT_OK_AND_ASSIGN(driver_, gpu::OpenHip(vendors));
    } else if (HILO_HAVE_CUDA) {
      ASSERT_OK_AND_ASSIGN(driver_, gpu::OpenCuda(vendors));
    } else {
      GTEST_SKIP() << "needs the CUDA toolkit";
    }
  }

  void TearDown() override {
    if (IsSimulator(GetParam()))
      EXPECT_EQ(static_cast<sim::Simulator&>(*driver_).object_count(), 0);
  }

  // The rig uses the second device, where a thread that forgets to choose it goes wrong.
  ClientOptions options_{.platform = GetParam(), .devices = 2};
  std::shared_ptr<gpu::Driver> driver_;
};

INSTANTIATE_TEST_SUITE_P(Gpu, OnEveryDriver,
                         testing::Values(Platform::kCudaSim, Platform::kRocmSim, Platform::kCuda,
                                         Platform::kRocm),
                         [](const testing::TestParamInfo<Platform>& info) {
                           return StrCat(HardwareOf(info.param),
                                         IsSimulator(info.param) ? "_sim" : "");
                         });

TEST_P(OnEveryDriver, RunsLoopsAndAsyncWorkAtChangingAddresses) {
  ASSERT_OK(VerifyAsync(BusyProgram()));
  Rig rig(options_, driver_, BusyProgram());
  EXPECT_EQ(rig.device.arch(), HardwareOf(GetParam()) == Platform::kCuda ? "sm_90" : "gfx942");
  for (const int64_t rows : {12, 12, 40, 12}) {  // Another size is another block.
    EXPECT_EQ(rig.Run(TestRows(rows)).value(), Evaluate(BusyProgram(), TestRows(rows)));
  }
}

TEST_P(OnEveryDriver, ServesManyThreadsAtOnce) {
  Rig rig(options_, driver_, BusyProgram());
  const Ints expected = Evaluate(BusyProgram(), BusyInput());
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int run = 0; run < 4; ++run) EXPECT_EQ(rig.Run(BusyInput()).value(), expected);
    });
  }
}

TEST_P(OnEveryDriver, TransfersMoreThanItsStagingHolds) {
  Rig rig(options_, driver_, {});
  Ints memory(2'300'001);
  for (size_t i = 0; i < memory.size(); i += 997) memory[i] = static_cast<int32_t>(i);
  EXPECT_TRUE(rig.Run(memory).value() == memory);
}

TEST_P(OnEveryDriver, ReusesFreedMemoryAndSurvivesRunningOut) {
  Rig rig(options_, driver_, BusyProgram());
  ASSERT_OK_AND_ASSIGN(void* const first, rig.device.Allocate(1000));
  rig.device.Free(first, 1000);
  EXPECT_TRUE(absl::IsResourceExhausted(rig.device.Allocate(int64_t{1} << 52).status()));
  EXPECT_EQ(rig.device.Allocate(1001).value(), first);
  rig.device.Free(first, 1001);
  EXPECT_OK(rig.Run(BusyInput()));
}

TEST_P(OnEveryDriver, TakesTheRightBranch) {
  const auto taken = [&](ElementType type, int32_t selector) {
    Command conditional{ConditionalCommand{Scalar(0, type)}};
    const uint8_t branches = type == ElementType::kPred ? 2 : 3;
    for (uint8_t branch = 0; branch < branches; ++branch) {
      conditional.children.push_back({MemsetCommand{Row(1), branch}});
    }
    Ints memory = TestRows(2);
    memory[0] = selector;
    return Rig(options_, driver_, conditional).Run(memory).value()[kRow] & 0xff;
  };
  EXPECT_EQ(taken(ElementType::kPred, 1), 0);
  EXPECT_EQ(taken(ElementType::kPred, 0x100), 1);
  EXPECT_EQ(taken(ElementType::kS32, 1), 1);
  EXPECT_EQ(taken(ElementType::kS32, -1), 2);
  EXPECT_EQ(taken(ElementType::kS32, 3), 2);
}

TEST_P(OnEveryDriver, RunsCustomCalls) {
  const auto negate = [](const CustomCallArguments& call) {
    if (call.backend_config == "fail") return InvalidArgument("as asked");
    for (int64_t i = 0; i < kRow; ++i) {
      static_cast<int32_t*>(call.results[0].data)[i] =
          -static_cast<int32_t*>(call.operands[0].data)[i];
    }
    return absl::OkStatus();
  };
  const auto copy = [&](const CustomCallArguments& call, void* stream) {
    return driver_->EnqueueCopy(gpu::CopyKind::kDeviceToDevice,
                                static_cast<std::byte*>(call.results[0].data),
                                static_cast<std::byte*>(call.operands[0].data), kRow * 4,
                                static_cast<gpu::Stream>(reinterpret_cast<uintptr_t>(stream)));
  };
  ASSERT_OK(options_.custom_calls.RegisterHostCall("negate", GetParam(), negate));
  ASSERT_OK(options_.custom_calls.RegisterStreamCall("copy", GetParam(), copy));
  const auto call = [](std::string target, std::string config, int in, int out) {
    return Command{CustomCallCommand{std::move(target), std::move(config), {Row(in)}, {Row(out)}}};
  };
  Rig rig(options_, driver_,
          InOrder({Reverse(0, 1), Start(0, call("copy", "", 1, 2)), Done(0),
                   call("negate", "", 2, 2), Reverse(2, 3)}));
  EXPECT_EQ(rig.Run(TestRows(4)).value()[3 * kRow + 4], -5);
  EXPECT_ERROR(Rig(options_, driver_, call("negate", "fail", 0, 1)).Run(TestRows(2)),
               "negate: as asked");
  const Program unknown = MakeProgram(rig.device, call("unknown", "", 0, 1));
  EXPECT_ERROR(rig.device.Load(unknown, options_.custom_calls), "unknown");
}

TEST_P(OnEveryDriver, ProfilesEachCommandOnItsStream) {
  Rig rig(options_, driver_, InOrder({Start(0, Reverse(0, 1)), Reverse(0, 2), Done(0)}));
  Profile profile;
  ASSERT_OK(RunOn(rig.device, *rig.loaded, TestRows(3), {.profile = &profile}));
  const std::vector<ProfileEvent> events = profile.events();
  ASSERT_EQ(events.size(), 2);
  EXPECT_EQ(events[0].name, "reverse.1");
  EXPECT_NE(events[0].row, events[1].row);
}

TEST_P(OnEveryDriver, RefusesCodeForAnotherArchitecture) {
  Rig rig(options_, driver_, {});
  Program program = MakeProgram(rig.device, {});
  program.options.arch = "other";
  program.images = {{TestImage("other", 32), "// PTX"}};
  EXPECT_ERROR(rig.device.Load(program, {}), "loading code for other on");
}

// A matmul of small integers, which every type holds exactly, in the memory of rows 0, 8 and 16.
struct MatmulCase {
  MatmulCase(ElementType in, ElementType out, int64_t m, int64_t n, int64_t k, int transposed)
      : lhs(Values(in, 2 * m * k)), rhs(Values(in, 2 * k * n)), memory(24 * kRow) {
    const auto place = [](int row, const Shape& shape) {
      return ShapedSlice{{0, Row(row).slice.offset, shape.byte_size()}, shape};
    };
    matmul = {.batch = 2,
              .m = m,
              .n = n,
              .k = k,
              .lhs = {place(0, lhs.shape()), m * k, transposed & 1 ? 1 : k, transposed & 1 ? m : 1},
              .rhs = {place(8, rhs.shape()), k * n, transposed & 2 ? 1 : n, transposed & 2 ? k : 1},
              .out = place(16, Shape(out, {2, m, n}))};
    std::memcpy(&memory[0], lhs.bytes().data(), lhs.bytes().size());
    std::memcpy(&memory[8 * kRow], rhs.bytes().data(), rhs.bytes().size());
  }

  static Literal Values(ElementType type, int64_t count) {
    Literal values = Literal::Create(Shape(type, {count})).value();
    for (int64_t i = 0; i < count; ++i) {
      values.SetComplex(i, {i * 5 % 7 - 3.0, IsComplex(type) ? i % 3 : 0.0});
    }
    return values;
  }

  void Check(const Ints& result) const {
    const auto bytes = std::as_bytes(std::span(result));
    const BufferSlice& slice = matmul.out.slice;
    const Literal out =
        Literal::FromBytes(matmul.out.shape, bytes.subspan(slice.offset, slice.size)).value();
    for (int64_t i = 0; i < out.shape().element_count(); ++i) {
      const int64_t batch = i / (matmul.m * matmul.n);
      const auto at = [&](const MatmulCommand::Matrix& x, int64_t row, int64_t column) {
        return batch * x.batch_stride + row * x.row_stride + column * x.column_stride;
      };
      std::complex<double> sum = 0;
      for (int64_t p = 0; p < matmul.k; ++p) {
        sum += lhs.GetComplex(at(matmul.lhs, i / matmul.n % matmul.m, p)) *
               rhs.GetComplex(at(matmul.rhs, p, i % matmul.n));
      }
      ASSERT_EQ(out.GetComplex(i), sum) << "element " << i;
    }
  }

  Literal lhs;
  Literal rhs;
  MatmulCommand matmul;
  Ints memory;
};

TEST_P(OnEveryDriver, MultipliesRowMajorMatricesByTheColumnMajorLibrary) {
  using enum ElementType;
  const std::pair<ElementType, ElementType> types[] = {{kF32, kF32},  {kF64, kF64}, {kF16, kF16},
                                                       {kBF16, kF32}, {kC64, kC64}, {kC128, kC128}};
  Rig rig(options_, driver_, {});
  for (const auto& [in, out] : types) {
    for (const auto& [m, n, k] : {std::array{3, 5, 4}, {1, 5, 4}, {3, 1, 4}, {3, 5, 1}}) {
      for (int transposed = 0; transposed < 4; ++transposed) {
        SCOPED_TRACE(StrCat(in, " ", m, "x", n, "x", k, " ", transposed));
        const MatmulCase test(in, out, m, n, k, transposed);
        // The second trip is a graph. In the first, the products are on the second stream.
        const Command product{test.matmul, {InOrder({})}};
        const Program program =
            MakeProgram(rig.device, Repeat(2, InOrder({Reverse(22, 23), product, product})));
        ASSERT_OK_AND_ASSIGN(const auto loaded, rig.device.Load(program, {}));
        ASSERT_OK_AND_ASSIGN(const Ints result, RunOn(rig.device, *loaded, test.memory));
        test.Check(result);
      }
    }
  }
}

// From here on, simulators that are set up or bent for one test.

const ClientOptions kSimulated{.platform = Platform::kCudaSim};

std::shared_ptr<sim::Simulator> Simulate(const sim::SimulatorOptions& options = {}) {
  return std::make_shared<sim::Simulator>(options);
}

TEST(GpuDevice, RunsTheMatmulsChildWhereTheLibraryCannot) {
  const auto child_ran = [](ElementType type, bool has_blas) {
    const MatmulCase test(type, type, 3, 5, 4, 0);
    Rig rig(kSimulated, Simulate({.has_blas = has_blas}),
            {test.matmul, {{MemsetCommand{test.matmul.out, 0x11}}}});
    return rig.Run(test.memory).value()[16 * kRow] == 0x11111111;
  };
  EXPECT_FALSE(child_ran(ElementType::kF32, true));
  EXPECT_TRUE(child_ran(ElementType::kF32, false));
  EXPECT_TRUE(child_ran(ElementType::kS32, true));
}

TEST(GpuDevice, GivesTheSameBitsOnFiftySeedsWithGraphsAndWithout) {
  const Ints expected = Evaluate(BusyProgram(), BusyInput());
  for (uint64_t seed = 0; seed < 50; ++seed) {
    for (const bool use_graphs : {false, true}) {
      const Platform platform = seed % 2 ? Platform::kCudaSim : Platform::kRocmSim;
      Rig rig({.platform = platform, .use_graphs = use_graphs},
              Simulate({.vendor = HardwareOf(platform), .seed = seed}), BusyProgram());
      for (int run = 0; run < 2; ++run) ASSERT_EQ(rig.Run(BusyInput()).value(), expected) << seed;
    }
  }
}

struct Spy : sim::Simulator {
  Spy() : Simulator({}) {}

  absl::Status WaitEvent(gpu::Stream stream, gpu::Event event) override {
    return ++waits == wait_to_drop ? absl::OkStatus() : Simulator::WaitEvent(stream, event);
  }
  absl::Status SynchronizeEvent(gpu::Event event) override {
    ++host_waits;
    return Simulator::SynchronizeEvent(event);
  }
  absl::Status SynchronizeStream(gpu::Stream stream) override {
    ++host_waits;
    return Simulator::SynchronizeStream(stream);
  }

  int wait_to_drop = 0;
  int waits = 0;
  int host_waits = 0;
};

Command Diamond() {
  return InOrder({Reverse(0, 1), Reverse(0, 2), MultiplyAdd(1, 3, 2, 0), Reverse(2, 3)});
}

TEST(GpuDevice, DoesNotWaitForEachTripOfAKnownLoop) {
  const auto host_waits = [](int64_t trips) {
    const auto spy = std::make_shared<Spy>();
    Rig rig(kSimulated, spy, Repeat(trips, Diamond()));
    EXPECT_EQ(rig.Run(TestRows(4)).value(), Evaluate(rig.program.root, TestRows(4)));
    return spy->host_waits;
  };
  EXPECT_EQ(host_waits(1500), host_waits(2));  // More than a queue holds.
}

TEST(GpuDevice, NeedsEveryEventWaitThatItMakes) {
  // A fork, an edge between streams and a join; then an async body's start and done.
  const Command root = InOrder({Repeat(1, Reverse(3, 0)), Diamond(),
                                Start(0, Repeat(1, Reverse(3, 1))), Done(0), Reverse(1, 2)});
  const auto counted = std::make_shared<Spy>();
  ASSERT_OK(Rig(kSimulated, counted, root).Run(TestRows(4)));
  ASSERT_GE(counted->waits, 5);
  int caught = 0;
  for (int wait = 1; wait <= counted->waits; ++wait) {
    const auto spy = std::make_shared<Spy>();
    spy->wait_to_drop = wait;
    const absl::StatusOr<Ints> result = Rig(kSimulated, spy, root).Run(TestRows(4));
    if (result.ok()) {
      EXPECT_EQ(*result, Evaluate(root, TestRows(4)));  // Other waits imply this one.
    } else {
      EXPECT_ERROR(result, "no event orders them");
      ++caught;
    }
  }
  EXPECT_GE(caught, 5);
}

TEST(GpuDevice, ReportsEachRefusedLaunchAndThenRunsClean) {
  const Ints expected = Evaluate(BusyProgram(), BusyInput());
  for (int64_t n = 1;; ++n) {
    const auto simulator = Simulate({.refuse_launch = n});
    {
      Rig rig(kSimulated, simulator, BusyProgram());
      const absl::Status status = rig.Run(BusyInput()).status();
      if (status.ok()) {
        ASSERT_GT(n, 20);
        break;
      }
      EXPECT_THAT(status.ToString(),
                  testing::ContainsRegex("launching kernel .* \\([0-9]+ blocks of [0-9]+ "
                                         "threads\\) for .*: too many resources"));
      for (int run = 0; run < 2; ++run) ASSERT_EQ(rig.Run(BusyInput()).value(), expected) << n;
    }
    EXPECT_EQ(simulator->object_count(), 0);
  }
}

TEST(GpuDevice, ReportsEachFaultAndStaysLost) {
  for (int64_t n = 1;; ++n) {
    Rig rig(kSimulated, Simulate({.fault_kernel = n}), BusyProgram());
    const absl::Status status = rig.Run(BusyInput()).status();
    if (status.ok()) {
      ASSERT_GT(n, 30);
      break;
    }
    EXPECT_ERROR(status, "illegal memory access");
    EXPECT_ERROR(status, "the fault may be older");
    EXPECT_ERROR(rig.Run(BusyInput()), "illegal memory access");
  }
}

TEST(GpuDevice, NamesTheGuiltyKernelWithLaunchBlocking) {
  Rig rig({.platform = Platform::kCudaSim, .launch_blocking = true}, Simulate({.fault_kernel = 7}),
          Repeat(2, Diamond()));
  const absl::Status status = rig.Run(TestRows(4)).status();
  EXPECT_ERROR(status,
               "cuda-sim:0: launching kernel multiply_add (4 blocks of 32 threads) for "
               "fma.0: an illegal memory access");
  EXPECT_THAT(status.ToString(), Not(HasSubstr("older")));
}

TEST(GpuDevice, RunsAThousandNestedLoops) {
  Command nest = Reverse(0, 1);
  for (int depth = 0; depth < 1000; ++depth) nest = Repeat(1, std::move(nest));
  EXPECT_EQ(Rig(kSimulated, Simulate(), std::move(nest)).Run(TestRows(2)).value()[kRow], kRow);
}

TEST(GpuDevice, GivesTheDriverThePtxOfACubinThatDoesNotFit) {
  struct Compiler : sim::Simulator {
    Compiler() : Simulator({}) {}
    absl::StatusOr<gpu::CodeModule> LoadModule(const std::string& image) override {
      if (image == "of an unknown GPU") return gpu::DriverError(gpu::ErrorCode{300}, "invalid");
      return LoadImage(image == "// PTX" ? TestImage("sm_90", 32) : image);
    }
  };
  for (const std::string& cubin : {TestImage("sm_80", 32), std::string("of a newer toolkit"),
                                   std::string("of an unknown GPU")}) {
    Rig rig(kSimulated, std::make_shared<Compiler>(), {});
    Program program = MakeProgram(rig.device, Diamond());
    program.images = {{cubin, "// PTX"}};
    ASSERT_OK_AND_ASSIGN(const auto loaded, rig.device.Load(program, {}));
    EXPECT_EQ(RunOn(rig.device, *loaded, TestRows(4)).value(), Evaluate(Diamond(), TestRows(4)));
  }
}

TEST(GpuDevice, SaysWhichOfItsOwnMemoryRanOut) {
  const sim::SimulatorOptions small = {.memory_bytes = 4096};
  Rig rig(kSimulated, std::make_shared<sim::Simulator>(small), Diamond());
  EXPECT_ERROR(rig.Run(TestRows(4)), "Out of memory allocating 4096 bytes of pinned host memory");
}

TEST(GpuDevice, SaysWhenThereAreTooFewGpus) {
  EXPECT_ERROR(CreateGpuDevices({.platform = Platform::kCudaSim, .devices = 2}, Simulate()),
               "2 devices are needed");
}

}  // namespace
}  // namespace hilo
