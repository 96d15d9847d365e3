// The simulator as libcuda and libcublas.
//
// It plays a driver of CUDA 12.0: functions come only from cuGetProcAddress, by their bare names
// and in their generation of 12.0. The header's macros and declarations give each definition below
// that generation's type.
#include <cublas_v2.h>
#include <cudaTypedefs.h>

#include <map>

#include "runtime/gpu/collectives.h"
#include "tests/runtime/gpu/libraries/fake_vendor.h"

#if __has_include(<nccl.h>)
#include <nccl.h>

// Hilo declares NCCL's interface by hand. Here is the real one.
namespace hilo::gpu {
using enum ElementType;
static_assert(sizeof(ncclUniqueId) == sizeof(CommId) && alignof(ncclUniqueId) == alignof(CommId));
static_assert(Reduction{ncclSum} == Reduction::kSum && Reduction{ncclProd} == Reduction::kProduct);
static_assert(Reduction{ncclMax} == Reduction::kMaximum &&
              Reduction{ncclMin} == Reduction::kMinimum);
static_assert(kExchangeTypes[ncclInt8] == kS8 && kExchangeTypes[ncclUint8] == kU8 &&
              kExchangeTypes[ncclInt32] == kS32 && kExchangeTypes[ncclUint32] == kU32 &&
              kExchangeTypes[ncclInt64] == kS64 && kExchangeTypes[ncclUint64] == kU64 &&
              kExchangeTypes[ncclFloat16] == kF16 && kExchangeTypes[ncclFloat32] == kF32 &&
              kExchangeTypes[ncclFloat64] == kF64 && kExchangeTypes[ncclBfloat16] == kBF16);
}  // namespace hilo::gpu
#endif

namespace hilo::sim {

Simulator& TheSimulator() {
  static Simulator* const simulator = NewSimulator(Platform::kCuda);
  return *simulator;
}

namespace {

using gpu::FromVendor;

CUresult Result(const absl::Status& status) { return ToResult<CUresult>(status); }
gpu::Stream Own(CUstream stream) { return FromVendor<gpu::Stream>(stream); }
gpu::Event Own(CUevent event) { return FromVendor<gpu::Event>(event); }
gpu::Graph Own(CUgraph graph) { return FromVendor<gpu::Graph>(graph); }
gpu::GraphExec Own(CUgraphExec exec) { return FromVendor<gpu::GraphExec>(exec); }
gpu::CodeModule Own(CUmodule module) { return FromVendor<gpu::CodeModule>(module); }
gpu::BlasHandle Own(cublasHandle_t handle) { return FromVendor<gpu::BlasHandle>(handle); }
std::byte* Own(CUdeviceptr data) { return reinterpret_cast<std::byte*>(data); }

absl::Status GetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  HILO_ASSIGN_OR_RETURN(const gpu::DeviceDescription description, TheSimulator().Describe(device));
  int capability = 0;
  HILO_RETURN_IF_ERROR(Require(absl::SimpleAtoi(description.arch.substr(3), &capability), "sm_N"));
  const std::map<CUdevice_attribute, int> known = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, capability / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, capability % 10},
      {CU_DEVICE_ATTRIBUTE_WARP_SIZE, description.wave_size}};
  HILO_RETURN_IF_ERROR(Require(known.contains(attribute), "an attribute that it knows"));
  *value = known.at(attribute);
  return absl::OkStatus();
}

using Functions = std::map<std::string_view, void*>;

// `body` is a lambda that returns a status.
template <typename Pointer, auto body>
struct Wrapped;
template <typename... Parameters, auto body>
struct Wrapped<CUresult (*)(Parameters...), body> {
  static CUresult Call(Parameters... arguments) { return Result(body(arguments...)); }
};
#define FUNCTION(name, version, ...) \
  functions[#name] = reinterpret_cast<void*>(&Wrapped<PFN_##name##_v##version, __VA_ARGS__>::Call)

void AddDeviceFunctions(Functions& functions) {
  FUNCTION(cuInit, 2000, [](unsigned) {
    if (VisibleDevices("CUDA_VISIBLE_DEVICES") > 0) return absl::OkStatus();
    return Refusal(gpu::ErrorCode::kNoDevice, "no CUDA-capable device is detected");
  });
  FUNCTION(cuGetErrorString, 6000, [](CUresult, const char** text) {
    *text = LastMessage().c_str();
    return absl::OkStatus();
  });
  FUNCTION(cuDeviceGetCount, 2000, [](int* count) {
    *count = TheSimulator().DeviceCount();
    return absl::OkStatus();
  });
  FUNCTION(cuDeviceGet, 2000, [](CUdevice* device, int ordinal) {
    *device = ordinal;
    return TheSimulator().Describe(ordinal).status();
  });
  FUNCTION(cuDeviceGetName, 2000, [](char* name, int size, CUdevice device) {
    return CopyName(name, size, TheSimulator().Describe(device));
  });
  FUNCTION(cuDeviceGetAttribute, 2000, GetAttribute);
  FUNCTION(cuDeviceTotalMem, 3020, [](size_t* bytes, CUdevice device) {
    const auto description = TheSimulator().Describe(device);
    if (description.ok()) *bytes = description->memory_bytes;
    return description.status();
  });
  // A context is its device's ordinal plus one. Retaining it does not make it current.
  FUNCTION(cuDevicePrimaryCtxRetain, 7000, [](CUcontext* context, CUdevice device) {
    *context = reinterpret_cast<CUcontext>(intptr_t{device} + 1);
    return TheSimulator().Describe(device).status();
  });
  FUNCTION(cuDevicePrimaryCtxRelease, 11000,
           [](CUdevice device) { return TheSimulator().Describe(device).status(); });
  FUNCTION(cuCtxSetCurrent, 4000, [](CUcontext context) {
    return TheSimulator().SetCurrent(static_cast<int>(reinterpret_cast<intptr_t>(context)) - 1);
  });
}

void AddMemoryFunctions(Functions& functions) {
  using enum gpu::CopyKind;
  FUNCTION(cuMemAlloc, 3020, [](CUdeviceptr* data, size_t bytes) {
    return Give(data, TheSimulator().Allocate(bytes));
  });
  FUNCTION(cuMemFree, 3020, [](CUdeviceptr data) { return TheSimulator().Free(Own(data)); });
  FUNCTION(cuMemHostAlloc, 2020, [](void** data, size_t bytes, unsigned) {
    return Give(data, TheSimulator().AllocatePinned(bytes));
  });
  FUNCTION(cuMemFreeHost, 2000, [](void* data) { return TheSimulator().FreePinned(Bytes(data)); });
  FUNCTION(cuMemcpyHtoDAsync, 3020, [](CUdeviceptr to, const void* from, size_t n, CUstream on) {
    return TheSimulator().EnqueueCopy(kHostToDevice, Own(to), Bytes(from), n, Own(on));
  });
  FUNCTION(cuMemcpyDtoHAsync, 3020, [](void* to, CUdeviceptr from, size_t n, CUstream on) {
    return TheSimulator().EnqueueCopy(kDeviceToHost, Bytes(to), Own(from), n, Own(on));
  });
  FUNCTION(cuMemcpyDtoDAsync, 3020, [](CUdeviceptr to, CUdeviceptr from, size_t n, CUstream on) {
    return TheSimulator().EnqueueCopy(kDeviceToDevice, Own(to), Own(from), n, Own(on));
  });
  FUNCTION(cuMemsetD8Async, 3020, [](CUdeviceptr to, unsigned char byte, size_t n, CUstream on) {
    return TheSimulator().EnqueueMemset(Own(to), byte, n, Own(on));
  });
}

void AddStreamFunctions(Functions& functions) {
  FUNCTION(cuStreamCreate, 2000, [](CUstream* stream, unsigned flags) {
    HILO_RETURN_IF_ERROR(Require(flags == CU_STREAM_NON_BLOCKING, "non-blocking streams"));
    return Give(stream, TheSimulator().CreateStream());
  });
  FUNCTION(cuStreamDestroy, 4000, [](CUstream s) { return TheSimulator().DestroyStream(Own(s)); });
  FUNCTION(cuStreamSynchronize, 2000,
           [](CUstream s) { return TheSimulator().SynchronizeStream(Own(s)); });
  FUNCTION(cuStreamWaitEvent, 3020, [](CUstream s, CUevent e, unsigned) {
    return TheSimulator().WaitEvent(Own(s), Own(e));
  });
  FUNCTION(cuEventCreate, 2000, [](CUevent* event, unsigned flags) {
    return Give(event, TheSimulator().CreateEvent((flags & CU_EVENT_DISABLE_TIMING) == 0));
  });
  FUNCTION(cuEventDestroy, 4000, [](CUevent e) { return TheSimulator().DestroyEvent(Own(e)); });
  FUNCTION(cuEventRecord, 2000,
           [](CUevent e, CUstream s) { return TheSimulator().RecordEvent(Own(e), Own(s)); });
  FUNCTION(cuEventSynchronize, 2000,
           [](CUevent e) { return TheSimulator().SynchronizeEvent(Own(e)); });
  FUNCTION(cuEventQuery, 2000, [](CUevent e) { return QueryEvent(Own(e)); });
  FUNCTION(cuEventElapsedTime, 2000, [](float* milliseconds, CUevent start, CUevent end) {
    return Give(milliseconds, TheSimulator().ElapsedMilliseconds(Own(start), Own(end)));
  });
}

void AddLaunchFunctions(Functions& functions) {
  FUNCTION(cuModuleLoadData, 2000,
           [](CUmodule* module, const void* image) { return Give(module, LoadImage(image)); });
  FUNCTION(cuModuleUnload, 2000, [](CUmodule m) { return TheSimulator().UnloadModule(Own(m)); });
  FUNCTION(cuModuleGetFunction, 2000, [](CUfunction* function, CUmodule module, const char* name) {
    return Give(function, TheSimulator().GetFunction(Own(module), name));
  });
  FUNCTION(cuFuncSetAttribute, 9000, [](CUfunction function, CUfunction_attribute key, int value) {
    HILO_RETURN_IF_ERROR(Require(key == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                 "the attribute for dynamic shared memory"));
    return TheSimulator().AllowDynamicSharedMemory(gpu::FromVendor<gpu::Function>(function), value);
  });
  FUNCTION(cuLaunchKernel, 4000,
           [](CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
              unsigned bz, unsigned shared, CUstream stream, void** parameters, void** extra) {
             return Launch(function, gx, bx, uint64_t{gy} * gz * by * bz, shared, stream,
                           parameters, extra);
           });
  FUNCTION(cuStreamBeginCapture, 10010, [](CUstream stream, CUstreamCaptureMode mode) {
    HILO_RETURN_IF_ERROR(Require(mode == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, "a local capture"));
    return TheSimulator().BeginCapture(Own(stream));
  });
  FUNCTION(cuStreamEndCapture, 10000, [](CUstream stream, CUgraph* graph) {
    return Give(graph, TheSimulator().EndCapture(Own(stream)));
  });
  FUNCTION(cuGraphDestroy, 10000, [](CUgraph g) { return TheSimulator().DestroyGraph(Own(g)); });
  FUNCTION(cuGraphInstantiateWithFlags, 11040, [](CUgraphExec* exec, CUgraph graph, auto) {
    return Give(exec, TheSimulator().InstantiateGraph(Own(graph)));
  });
  FUNCTION(cuGraphLaunch, 10000, [](CUgraphExec exec, CUstream stream) {
    return TheSimulator().LaunchGraph(Own(exec), Own(stream));
  });
  FUNCTION(cuGraphExecDestroy, 10000,
           [](CUgraphExec exec) { return TheSimulator().DestroyGraphExec(Own(exec)); });
}

cublasStatus_t BlasResult(const absl::Status& status) {
  return Result(status) == CUDA_SUCCESS ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}

ElementType Own(cudaDataType type) {
  using enum ElementType;
  const std::map<cudaDataType, ElementType> types = {{CUDA_R_16F, kF16}, {CUDA_R_16BF, kBF16},
                                                     {CUDA_R_32F, kF32}, {CUDA_R_64F, kF64},
                                                     {CUDA_C_32F, kC64}, {CUDA_C_64F, kC128}};
  return types.contains(type) ? types.at(type) : kOpaque;
}

}  // namespace

extern "C" {

CUresult cuDriverGetVersion(int* version) {
  *version = 12000;
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress_v2(const char* symbol, void** address, int version, cuuint64_t,
                             CUdriverProcAddressQueryResult*) {
  if (version > 12000) return CUDA_ERROR_INVALID_VALUE;
  Functions functions;
  AddDeviceFunctions(functions);
  AddMemoryFunctions(functions);
  AddStreamFunctions(functions);
  AddLaunchFunctions(functions);
  *address = version == 12000 ? functions[symbol] : nullptr;  // An unknown name is no error.
  return CUDA_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t) { return LastMessage().c_str(); }
cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  return BlasResult(Give(handle, TheBlas().CreateHandle()));
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return BlasResult(TheBlas().DestroyHandle(Own(handle)));
}
cublasStatus_t cublasSetMathMode(cublasHandle_t, cublasMath_t mode) {
  return BlasResult(Require(mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION, "f32 sums"));
}
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
  return BlasResult(TheBlas().SetStream(Own(handle), Own(stream)));
}
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* data, size_t bytes) {
  return BlasResult(TheBlas().SetWorkspace(Own(handle), Bytes(data), bytes));
}
cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t op_a,
                                          cublasOperation_t op_b, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType a_type,
                                          int lda, long long stride_a, const void* b,
                                          cudaDataType b_type, int ldb, long long stride_b,
                                          const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long stride_c, int batch,
                                          cublasComputeType_t compute, cublasGemmAlgo_t) {
  const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
  const bool single = tf32 || compute == CUBLAS_COMPUTE_32F;
  if (a_type != b_type || op_a == CUBLAS_OP_C || op_b == CUBLAS_OP_C ||
      (!single && compute != CUBLAS_COMPUTE_64F)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const gpu::Gemm gemm{.m = m,
                       .n = n,
                       .k = k,
                       .batch = batch,
                       .a = {Bytes(a), lda, stride_a, op_a == CUBLAS_OP_T},
                       .b = {Bytes(b), ldb, stride_b, op_b == CUBLAS_OP_T},
                       .c = {Bytes(c), ldc, stride_c},
                       .input = Own(a_type),
                       .output = Own(c_type),
                       .allow_tf32 = tf32};
  const ElementType real = single ? ElementType::kF32 : ElementType::kF64;
  const ElementType scalar = IsComplex(gemm.output) ? ComplexType(real) : real;
  return BlasResult(EnqueueGemm(handle, gemm, scalar, alpha, beta));
}

}  // extern "C"
}  // namespace hilo::sim
