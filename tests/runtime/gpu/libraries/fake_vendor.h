// What the stand-ins for the vendors' libraries share: one simulator for the process, and the
// passage between its statuses and C's result codes.
//
// HILO_SIM_ARCH chooses the architecture, HILO_SIM_DEVICES the number of devices (default 4), and
// HILO_SIM_MEMORY the bytes that they have together.
#ifndef HILO_TESTS_RUNTIME_GPU_LIBRARIES_FAKE_VENDOR_H_
#define HILO_TESTS_RUNTIME_GPU_LIBRARIES_FAKE_VENDOR_H_

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "runtime/gpu/blas.h"
#include "runtime/gpu/sim/simulator.h"
#include "runtime/gpu/vendors/arguments.h"

namespace hilo::sim {

inline Simulator* NewSimulator(Platform vendor) {
  SimulatorOptions options{.vendor = vendor, .devices = 4};
  if (const char* arch = std::getenv("HILO_SIM_ARCH")) options.arch = arch;
  if (const char* devices = std::getenv("HILO_SIM_DEVICES")) {
    HILO_CHECK(absl::SimpleAtoi(devices, &options.devices), "HILO_SIM_DEVICES is no number");
  }
  if (const char* bytes = std::getenv("HILO_SIM_MEMORY")) {
    HILO_CHECK(absl::SimpleAtoi(bytes, &options.memory_bytes), "HILO_SIM_MEMORY is no number");
  }
  return new Simulator(options);
}

// Each library defines it. Like a real driver's state, the simulator is never destroyed.
__attribute__((visibility("hidden"))) Simulator& TheSimulator();

inline gpu::Blas& TheBlas() { return **TheSimulator().OpenBlas(""); }

// None while the vendor's variable that chooses devices is -1.
inline int VisibleDevices(const char* variable) {
  const char* const visible = std::getenv(variable);
  return visible != nullptr && std::string_view(visible) == "-1" ? 0 : TheSimulator().DeviceCount();
}

// The words of the thread's last failure, which stand in for the vendor's fixed text.
inline std::string& LastMessage() {
  thread_local std::string message;
  return message;
}

template <typename Result>
Result ToResult(const absl::Status& status) {
  if (!status.ok()) LastMessage() = std::string(status.message());
  return static_cast<Result>(gpu::CodeOf(status));
}

// Stores a value, a handle or an address in what the vendor's API has for it.
template <typename Out, typename Value>
absl::Status Give(Out* out, const absl::StatusOr<Value>& value) {
  static_assert(sizeof(Out) == sizeof(Value));
  if (value.ok()) std::memcpy(out, &*value, sizeof(Value));
  return value.status();
}

inline absl::Status Require(bool condition, std::string_view what) {
  return condition ? absl::OkStatus()
                   : Refusal(gpu::ErrorCode::kInvalidValue, "the simulator requires ", what);
}

inline absl::Status QueryEvent(gpu::Event event) {
  HILO_ASSIGN_OR_RETURN(const bool complete, TheSimulator().QueryEvent(event));
  return complete ? absl::OkStatus() : Refusal(gpu::ErrorCode::kNotReady, "not ready");
}

inline absl::StatusOr<gpu::CodeModule> LoadImage(const void* image) {
  return TheSimulator().LoadImage({static_cast<const char*>(image), size_t{1} << 40});
}

// `others` is the product of the sizes along y and z.
inline absl::Status Launch(void* function, unsigned blocks, unsigned threads, uint64_t others,
                           unsigned shared_bytes, void* stream, void** parameters, void** extra) {
  HILO_RETURN_IF_ERROR(
      Require(others == 1 && extra == nullptr, "a launch along x, with kernelParams"));
  const auto handle = gpu::FromVendor<gpu::Function>(function);
  HILO_ASSIGN_OR_RETURN(const uint32_t count, TheSimulator().ParameterCount(handle));
  std::vector<uint64_t> arguments(count);
  for (uint32_t i = 0; i < count; ++i) std::memcpy(&arguments[i], parameters[i], sizeof(uint64_t));
  return TheSimulator().LaunchKernel({handle, blocks, threads, arguments, {}, shared_bytes},
                                     gpu::FromVendor<gpu::Stream>(stream));
}

inline absl::Status CopyName(char* out, int size,
                             const absl::StatusOr<gpu::DeviceDescription>& of) {
  if (of.ok()) std::snprintf(out, size, "%s", of->name.c_str());
  return of.status();
}

// `scalar` is the type that the library reads `alpha` and `beta` as.
inline absl::Status EnqueueGemm(void* handle, const gpu::Gemm& gemm, ElementType scalar,
                                const void* alpha, const void* beta) {
  const auto equals = [&](const void* data, double value) {
    const auto part = [&](int i) -> double {
      if (ComponentType(scalar) == ElementType::kF64) return static_cast<const double*>(data)[i];
      return static_cast<const float*>(data)[i];
    };
    return part(0) == value && (!IsComplex(scalar) || part(1) == 0);
  };
  const ElementType sums = ByteWidth(gemm.input) == 2 ? ElementType::kF32 : gemm.input;
  HILO_RETURN_IF_ERROR(Require(scalar == sums && equals(alpha, 1) && equals(beta, 0),
                               "sums in the operands' precision or f32, alpha 1 and beta 0"));
  return TheBlas().EnqueueGemm(gpu::FromVendor<gpu::BlasHandle>(handle), gemm);
}

inline std::byte* Bytes(const void* data) {
  return static_cast<std::byte*>(const_cast<void*>(data));
}

}  // namespace hilo::sim

#endif  // HILO_TESTS_RUNTIME_GPU_LIBRARIES_FAKE_VENDOR_H_
