// Hilo declares HIP's interface by hand. These tests hold that to AMD's header, where there is one.
#include "runtime/gpu/vendors/hip_api.h"

#include <string>
#include <type_traits>

#include "tests/support/status_macros.h"

#if __has_include(<hip/hip_runtime_api.h>)
#define __HIP_PLATFORM_AMD__
#define __HIP_DISABLE_CPP_FUNCTIONS__  // Its templates overload some functions.
#include <hip/hip_runtime_api.h>
#endif

namespace hilo::gpu {
namespace {

TEST(HipApi, LaysOutPropertiesAsRocm5Does) {
  EXPECT_EQ(sizeof(hip::Properties), 792);
  EXPECT_EQ(offsetof(hip::Properties, architecture), 396);
#if defined(HIP_VERSION_MAJOR) && HIP_VERSION_MAJOR == 5
  EXPECT_EQ(sizeof(hip::Properties), sizeof(hipDeviceProp_t));
  EXPECT_EQ(alignof(hip::Properties), alignof(hipDeviceProp_t));
  EXPECT_EQ(offsetof(hip::Properties, architecture), offsetof(hipDeviceProp_t, gcnArchName));
  EXPECT_EQ(sizeof(hip::Properties::architecture), sizeof(hipDeviceProp_t::gcnArchName));
#endif
}

#ifdef HIP_VERSION_MAJOR

// What a call sees of a type: "int4*" for a pointer to an int or to an enum of that size.
template <typename T>
std::string Form() {
  if constexpr (std::is_pointer_v<T>) {
    return Form<std::remove_cv_t<std::remove_pointer_t<T>>>() + "*";
  } else if constexpr (std::is_void_v<T> || std::is_class_v<T>) {
    return std::is_void_v<T> ? "void" : "struct";
  } else {
    return StrCat(std::is_floating_point_v<T> ? "float" : "int", sizeof(T));
  }
}

template <typename Result, typename... Parameters>
std::vector<std::string> Signature(std::type_identity<Result(Parameters...)>) {
  return {Form<Result>(), Form<Parameters>()...};
}

TEST(HipApi, HasTheSignaturesOfAmdsHeader) {
#define COMPARE(name, ...)                                  \
  EXPECT_EQ(Signature(std::type_identity<hip::name##_t>()), \
            Signature(std::type_identity<decltype(::name)>()));
  HILO_HIP_FUNCTIONS(COMPARE)
  COMPARE(hipGetErrorString)
}

TEST(HipApi, HasTheValuesOfAmdsHeader) {
  EXPECT_EQ(hip::Attribute::kWarpSize, hip::Attribute{hipDeviceAttributeWarpSize});
  EXPECT_EQ(hip::Direction::kHostToDevice, hip::Direction{hipMemcpyHostToDevice});
  EXPECT_EQ(hip::Direction::kDeviceToHost, hip::Direction{hipMemcpyDeviceToHost});
  EXPECT_EQ(hip::Direction::kDeviceToDevice, hip::Direction{hipMemcpyDeviceToDevice});
  EXPECT_EQ(hip::CaptureMode::kThreadLocal, hip::CaptureMode{hipStreamCaptureModeThreadLocal});
  EXPECT_EQ(hip::kPortableMemory, hipHostMallocPortable);
  EXPECT_EQ(hip::kNonBlockingStream, hipStreamNonBlocking);
  EXPECT_EQ(hip::kTimedEvent, hipEventDefault);
  EXPECT_EQ(hip::kUntimedEvent, hipEventDisableTiming);
  EXPECT_EQ(hip::Result::kOutOfMemory, hip::Result{hipErrorOutOfMemory});
  EXPECT_EQ(hip::Result::kNoDevice, hip::Result{hipErrorNoDevice});
  EXPECT_EQ(hip::Result::kNotReady, hip::Result{hipErrorNotReady});
}

#endif

}  // namespace
}  // namespace hilo::gpu
