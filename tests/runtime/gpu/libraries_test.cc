// What a user is told, and what runs, where a vendor's library is missing or cannot work.
#include "runtime/gpu/sim/simulator.h"
#include "runtime/gpu/vendors/vendors.h"
#include "tests/runtime/gpu/rig.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::string Vendors(std::string_view folder = "") {
  return StrCat(TestDirectory(), "/vendors/", folder);
}

TEST(FirstContact, SaysThatRocmIsMissingOrTooOld) {
  const absl::Status missing = gpu::OpenHip(TestDirectory()).status();
  EXPECT_ERROR(missing, "there is no HIP runtime: cannot load libamdhip64.so.7 or");
  EXPECT_ERROR(missing, "note: install ROCm 6 or 7");
  const absl::Status old = gpu::OpenHip(Vendors("old")).status();
  EXPECT_ERROR(old, "ROCm 4 is too old");
  EXPECT_ERROR(old, "note: install ROCm 6 or 7");
}

TEST(FirstContact, SaysThatRocmFindsNoDevice) {
  const ScopedVariable hidden("HIP_VISIBLE_DEVICES", "-1");
  EXPECT_ERROR(gpu::OpenHip(Vendors()),
               "ROCm finds no device\n  note: HIP_VISIBLE_DEVICES is '-1'");
}

TEST(FirstContact, MentionsTheSimulator) {
  const ScopedVariable no_nvidia("CUDA_VISIBLE_DEVICES", "-1");
  const ScopedVariable no_amd("HIP_VISIBLE_DEVICES", "-1");
  for (const Platform platform : {Platform::kCuda, Platform::kRocm}) {
    EXPECT_ERROR(CreateGpuDevices({.platform = platform}), StrCat("--platform=", platform, "-sim"));
  }
}

TEST(FirstContact, SaysThatNvidiasDriverIsMissingOrTooOld) {
  if (!HILO_HAVE_CUDA) GTEST_SKIP() << "needs CUDA's headers";
  const std::pair<std::string, std::string> cases[] = {
      {TestDirectory(), "there is no NVIDIA driver: cannot load libcuda.so.1"},
      {Vendors("stub"), "there is no NVIDIA driver: the libcuda.so.1 that loads is the toolkit's"},
      {Vendors("old"), "the NVIDIA driver is too old: it supports CUDA 11.4"}};
  for (const auto& [folder, message] : cases) {
    EXPECT_ERROR(gpu::OpenCuda(folder), message);
    EXPECT_ERROR(gpu::OpenCuda(folder), "note: install NVIDIA's driver 580");
  }
}

TEST(FirstContact, SaysThatNvidiasDriverFindsNoDevice) {
  if (!HILO_HAVE_CUDA) GTEST_SKIP() << "needs CUDA's headers";
  const ScopedVariable hidden("CUDA_VISIBLE_DEVICES", "-1");
  EXPECT_ERROR(gpu::OpenCuda(Vendors()), "finds no device\n  note: CUDA_VISIBLE_DEVICES is '-1'");
}

TEST(FirstContact, SaysThatNvidiasDriverIsTooOldForTheCode) {
  if (!HILO_HAVE_CUDA) GTEST_SKIP() << "needs CUDA's headers";
  Rig rig({.platform = Platform::kCuda}, gpu::OpenCuda(Vendors()).value(), {});
  Program program = rig.program;
  program.images = {{"a cubin of a newer ptxas", "// PTX\n.version 8.7\n"}};
  const absl::Status status = rig.device.Load(program, {}).status();
  EXPECT_ERROR(status, "the NVIDIA driver supports CUDA 12.0");
  EXPECT_ERROR(status, "too old for it: install NVIDIA's driver 580");
}

// Loads and runs a product of zeros, whose stand-in for the generated kernel writes ones.
struct Product {
  Product(Platform platform, const std::shared_ptr<gpu::Driver>& driver,
          ElementType type = ElementType::kF32) {
    const auto matrix = [&](int row) {
      const Shape shape(type, {2, 2});
      return ShapedSlice{{0, Row(row).slice.offset, shape.byte_size()}, shape};
    };
    const MatmulCommand matmul = {.batch = 1,
                                  .m = 2,
                                  .n = 2,
                                  .k = 2,
                                  .lhs = {matrix(0), 4, 2, 1},
                                  .rhs = {matrix(0), 4, 2, 1},
                                  .out = matrix(1)};
    const Command product{matmul, {{MemsetCommand{matmul.out, 0xff}}}};
    testing::internal::CaptureStderr();
    Rig rig({.platform = platform}, driver, InOrder({product, product}));
    note = testing::internal::GetCapturedStderr();
    Ints memory(2 * kRow);
    memory[kRow] = 7;
    const int32_t first = rig.Run(memory).value()[kRow];
    EXPECT_NE(first, 7);
    used_library = first == 0;
    library = rig.device.blas_library();
  }

  std::string note;
  std::string library;
  bool used_library = false;
};

TEST(BlasChoice, IsSilentWhereTheLibraryWorks) {
  const Product product(Platform::kRocm, gpu::OpenHip(Vendors()).value());
  EXPECT_TRUE(product.used_library);
  EXPECT_THAT(product.note, IsEmpty());
  EXPECT_EQ(product.library, "librocblas.so.5");
}

TEST(BlasChoice, GoesOnFromACublasThatIsTooNewForTheDriver) {
  if (!HILO_HAVE_CUDA) GTEST_SKIP() << "needs CUDA's headers";
  const Product product(Platform::kCuda, gpu::OpenCuda(Vendors("mixed")).value());
  EXPECT_TRUE(product.used_library);
  EXPECT_EQ(product.note,
            "note: cuda:0 multiplies matrices with libcublas.so.12: libcublas.so.13 does not work: "
            "cublasCreate_v2: the library was not initialized (cuBLAS status 1)\n");
}

TEST(BlasChoice, NeverCallsARocblasThatWouldAbort) {
  const ScopedVariable no_kernels("ROCBLAS_TENSILE_LIBPATH", Vendors("old"));
  const Product product(Platform::kRocm, gpu::OpenHip(Vendors()).value());
  EXPECT_FALSE(product.used_library);
  EXPECT_THAT(product.note, AllOf(HasSubstr("rocm:0 multiplies matrices with generated kernels"),
                                  HasSubstr("no kernels for gfx942"),
                                  HasSubstr("install ROCm's package rocblas")));
}

TEST(BlasChoice, SaysWhatToInstallWhereNoLibraryLoads) {
  const Product product(Platform::kRocm, gpu::OpenHip(Vendors("mixed")).value());
  EXPECT_FALSE(product.used_library);
  EXPECT_THAT(product.note, AllOf(HasSubstr("generated kernels: cannot load librocblas.so.5"),
                                  HasSubstr("install ROCm's package rocblas")));
}

// Its library refuses bf16, and reports success for f64 without doing anything.
struct FlawedBlas : sim::Simulator, gpu::Blas {
  FlawedBlas() : Simulator({}), real(*Simulator::OpenBlas("").value()) {}

  absl::StatusOr<Blas*> OpenBlas(const std::string&) override { return this; }
  absl::StatusOr<gpu::BlasHandle> CreateHandle() override { return real.CreateHandle(); }
  absl::Status DestroyHandle(gpu::BlasHandle handle) override { return real.DestroyHandle(handle); }
  absl::Status SetStream(gpu::BlasHandle handle, gpu::Stream stream) override {
    return real.SetStream(handle, stream);
  }
  absl::Status SetWorkspace(gpu::BlasHandle handle, std::byte* data, int64_t bytes) override {
    return real.SetWorkspace(handle, data, bytes);
  }
  absl::Status EnqueueGemm(gpu::BlasHandle handle, const gpu::Gemm& gemm) override {
    if (gemm.input == ElementType::kBF16) return Internal("not supported");
    return gemm.input == ElementType::kF64 ? absl::OkStatus() : real.EnqueueGemm(handle, gemm);
  }

  Blas& real;
};

TEST(BlasChoice, TriesEachType) {
  const auto gpu = std::make_shared<FlawedBlas>();
  EXPECT_TRUE(Product(Platform::kCudaSim, gpu, ElementType::kF16).used_library);
  const Product refused(Platform::kCudaSim, gpu, ElementType::kBF16);
  EXPECT_FALSE(refused.used_library);
  EXPECT_THAT(refused.note, AllOf(HasSubstr("from bf16 to bf16"), HasSubstr("not supported")));
  const Product wrong(Platform::kCudaSim, gpu, ElementType::kF64);
  EXPECT_FALSE(wrong.used_library);
  EXPECT_THAT(wrong.note, HasSubstr("its product is wrong"));
  EXPECT_EQ(gpu->object_count(), 0);
}

TEST(BlasChoice, IsNotSwayedByALackOfMemory) {
  const sim::SimulatorOptions small = {.memory_bytes = 1 << 16};
  Rig rig({.platform = Platform::kCudaSim}, std::make_shared<sim::Simulator>(small), {});
  const MatmulCommand::Matrix one = {Scalar(0, ElementType::kF32), 1, 1, 1};
  const MatmulCommand matmul = {1, 1, 1, 1, one, one, Scalar(1, ElementType::kF32)};
  const Program program = MakeProgram(rig.device, {matmul, {InOrder({})}});
  void* const all = rig.device.Allocate(small.memory_bytes).value();
  EXPECT_ERROR(rig.device.Load(program, {}), "Out of memory");
  rig.device.Free(all, small.memory_bytes);
  ASSERT_OK_AND_ASSIGN(const auto loaded, rig.device.Load(program, {}));
  EXPECT_EQ(RunOn(rig.device, *loaded, Ints(2 * kRow, 1)).value()[kRow], 0);  // A denormal squared.
}

}  // namespace
}  // namespace hilo
