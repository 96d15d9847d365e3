// The simulator as libamdhip64 and librocblas. The headers' declarations check each definition.
#include <dlfcn.h>

#include <filesystem>
#include <map>

#include "runtime/gpu/vendors/hip_api.h"
#include "runtime/gpu/vendors/rocblas_api.h"
#include "tests/runtime/gpu/libraries/fake_vendor.h"

namespace hilo::sim {

Simulator& TheSimulator() {
  static Simulator* const simulator = NewSimulator(Platform::kRocm);
  return *simulator;
}

namespace {

using gpu::FromVendor;
namespace hip = gpu::hip;
namespace rocblas = gpu::rocblas;

hip::Result Result(const absl::Status& status) { return ToResult<hip::Result>(status); }
gpu::Stream Own(hip::Stream stream) { return FromVendor<gpu::Stream>(stream); }
gpu::Event Own(hip::Event event) { return FromVendor<gpu::Event>(event); }
gpu::Graph Own(hip::Graph graph) { return FromVendor<gpu::Graph>(graph); }
gpu::GraphExec Own(hip::GraphExec exec) { return FromVendor<gpu::GraphExec>(exec); }
gpu::CodeModule Own(hip::Module module) { return FromVendor<gpu::CodeModule>(module); }
gpu::BlasHandle Own(rocblas::Handle handle) { return FromVendor<gpu::BlasHandle>(handle); }

ElementType Own(rocblas::Type type) {
  using enum ElementType;
  const std::map<int, ElementType> types = {{150, kF16}, {151, kF32},  {152, kF64},
                                            {154, kC64}, {155, kC128}, {168, kBF16}};
  const auto found = types.find(static_cast<int>(type));
  return found == types.end() ? kOpaque : found->second;
}

rocblas::Result BlasResult(const absl::Status& status) {
  return Result(status) == hip::Result::kSuccess ? rocblas::Result::kSuccess
                                                 : rocblas::Result::kInternalError;
}

absl::Status CheckForDevice() {
  if (VisibleDevices("HIP_VISIBLE_DEVICES") > 0) return absl::OkStatus();
  return Refusal(gpu::ErrorCode::kNoDevice, "no ROCm-capable device is detected");
}

// As rocBLAS does at its first product.
void AbortWithoutKernels() {
  Dl_info self = {};
  dladdr(reinterpret_cast<void*>(&AbortWithoutKernels), &self);
  const char* const chosen = std::getenv("ROCBLAS_TENSILE_LIBPATH");
  const std::filesystem::path folder =
      chosen ? chosen
             : std::filesystem::canonical(self.dli_fname).parent_path() / "rocblas/library";
  const std::string file = StrCat("TensileLibrary_lazy_", TheSimulator().Describe(0)->arch, ".dat");
  HILO_CHECK(std::filesystem::exists(folder / file), "rocBLAS cannot read ", file);
}

}  // namespace

extern "C" {

#define DECLARE(name, ...) hip::name##_t name;
HILO_HIP_FUNCTIONS(DECLARE)

const char* hipGetErrorString(hip::Result) { return LastMessage().c_str(); }
hip::Result hipInit(unsigned) { return Result(CheckForDevice()); }
hip::Result hipGetDeviceCount(int* count) {
  *count = TheSimulator().DeviceCount();
  return Result(CheckForDevice());
}
hip::Result hipDeviceGetName(char* name, int size, int device) {
  return Result(CopyName(name, size, TheSimulator().Describe(device)));
}
hip::Result hipDeviceGetAttribute(int* value, hip::Attribute attribute, int device) {
  const auto description = TheSimulator().Describe(device);
  if (!description.ok()) return Result(description.status());
  *value = description->wave_size;
  return Result(Require(attribute == hip::Attribute::kWarpSize, "an attribute that it knows"));
}
hip::Result hipDeviceTotalMem(size_t* bytes, int device) {
  const auto description = TheSimulator().Describe(device);
  if (description.ok()) *bytes = description->memory_bytes;
  return Result(description.status());
}
// All but the architecture is poison, since no other field can be trusted across versions.
hip::Result hipGetDeviceProperties(hip::Properties* properties, int device) {
  const auto description = TheSimulator().Describe(device);
  if (!description.ok()) return Result(description.status());
  std::memset(properties, kPoison, sizeof(*properties));
  std::snprintf(properties->architecture, sizeof(properties->architecture), "%s:sramecc+:xnack-",
                description->arch.c_str());
  return hip::Result::kSuccess;
}
hip::Result hipSetDevice(int device) { return Result(TheSimulator().SetCurrent(device)); }

hip::Result hipMalloc(void** data, size_t bytes) {
  return Result(Give(data, TheSimulator().Allocate(bytes)));
}
hip::Result hipFree(void* data) { return Result(TheSimulator().Free(Bytes(data))); }
hip::Result hipHostMalloc(void** data, size_t bytes, unsigned) {
  return Result(Give(data, TheSimulator().AllocatePinned(bytes)));
}
hip::Result hipHostFree(void* data) { return Result(TheSimulator().FreePinned(Bytes(data))); }
hip::Result hipMemcpyAsync(void* target, const void* source, size_t bytes, hip::Direction kind,
                           hip::Stream stream) {
  const std::map<hip::Direction, gpu::CopyKind> kinds = {
      {hip::Direction::kHostToDevice, gpu::CopyKind::kHostToDevice},
      {hip::Direction::kDeviceToHost, gpu::CopyKind::kDeviceToHost},
      {hip::Direction::kDeviceToDevice, gpu::CopyKind::kDeviceToDevice}};
  if (!kinds.contains(kind)) return hip::Result::kInvalidValue;
  return Result(
      TheSimulator().EnqueueCopy(kinds.at(kind), Bytes(target), Bytes(source), bytes, Own(stream)));
}
hip::Result hipMemsetAsync(void* target, int byte, size_t bytes, hip::Stream stream) {
  return Result(TheSimulator().EnqueueMemset(Bytes(target), byte, bytes, Own(stream)));
}

hip::Result hipStreamCreateWithFlags(hip::Stream* stream, unsigned flags) {
  if (flags != hip::kNonBlockingStream) return Result(Require(false, "non-blocking streams"));
  return Result(Give(stream, TheSimulator().CreateStream()));
}
hip::Result hipStreamDestroy(hip::Stream stream) {
  return Result(TheSimulator().DestroyStream(Own(stream)));
}
hip::Result hipStreamSynchronize(hip::Stream stream) {
  return Result(TheSimulator().SynchronizeStream(Own(stream)));
}
hip::Result hipStreamWaitEvent(hip::Stream stream, hip::Event event, unsigned) {
  return Result(TheSimulator().WaitEvent(Own(stream), Own(event)));
}
hip::Result hipEventCreateWithFlags(hip::Event* event, unsigned flags) {
  return Result(Give(event, TheSimulator().CreateEvent((flags & hip::kUntimedEvent) == 0)));
}
hip::Result hipEventDestroy(hip::Event event) {
  return Result(TheSimulator().DestroyEvent(Own(event)));
}
hip::Result hipEventRecord(hip::Event event, hip::Stream stream) {
  return Result(TheSimulator().RecordEvent(Own(event), Own(stream)));
}
hip::Result hipEventSynchronize(hip::Event event) {
  return Result(TheSimulator().SynchronizeEvent(Own(event)));
}
hip::Result hipEventQuery(hip::Event event) { return Result(QueryEvent(Own(event))); }
hip::Result hipEventElapsedTime(float* milliseconds, hip::Event start, hip::Event end) {
  return Result(Give(milliseconds, TheSimulator().ElapsedMilliseconds(Own(start), Own(end))));
}

hip::Result hipModuleLoadData(hip::Module* module, const void* image) {
  return Result(Give(module, LoadImage(image)));
}
hip::Result hipModuleUnload(hip::Module module) {
  return Result(TheSimulator().UnloadModule(Own(module)));
}
hip::Result hipModuleGetFunction(hip::Function* function, hip::Module module, const char* name) {
  return Result(Give(function, TheSimulator().GetFunction(Own(module), name)));
}
hip::Result hipModuleLaunchKernel(hip::Function function, unsigned gx, unsigned gy, unsigned gz,
                                  unsigned bx, unsigned by, unsigned bz, unsigned shared,
                                  hip::Stream stream, void** parameters, void** extra) {
  return Result(
      Launch(function, gx, bx, uint64_t{gy} * gz * by * bz, shared, stream, parameters, extra));
}

hip::Result hipStreamBeginCapture(hip::Stream stream, hip::CaptureMode mode) {
  if (mode != hip::CaptureMode::kThreadLocal) return Result(Require(false, "a local capture"));
  return Result(TheSimulator().BeginCapture(Own(stream)));
}
hip::Result hipStreamEndCapture(hip::Stream stream, hip::Graph* graph) {
  return Result(Give(graph, TheSimulator().EndCapture(Own(stream))));
}
hip::Result hipGraphDestroy(hip::Graph graph) {
  return Result(TheSimulator().DestroyGraph(Own(graph)));
}
hip::Result hipGraphInstantiate(hip::GraphExec* exec, hip::Graph graph, hip::GraphNode*, char*,
                                size_t) {
  return Result(Give(exec, TheSimulator().InstantiateGraph(Own(graph))));
}
hip::Result hipGraphLaunch(hip::GraphExec exec, hip::Stream stream) {
  return Result(TheSimulator().LaunchGraph(Own(exec), Own(stream)));
}
hip::Result hipGraphExecDestroy(hip::GraphExec exec) {
  return Result(TheSimulator().DestroyGraphExec(Own(exec)));
}

const char* rocblas_status_to_string(rocblas::Result) { return LastMessage().c_str(); }
rocblas::Result rocblas_create_handle(rocblas::Handle* handle) {
  return BlasResult(Give(handle, TheBlas().CreateHandle()));
}
rocblas::Result rocblas_destroy_handle(rocblas::Handle handle) {
  return BlasResult(TheBlas().DestroyHandle(Own(handle)));
}
rocblas::Result rocblas_set_atomics_mode(rocblas::Handle, rocblas::Atomics mode) {
  return BlasResult(Require(static_cast<int>(mode) == 0, "no atomics"));
}
rocblas::Result rocblas_set_stream(rocblas::Handle handle, void* stream) {
  return BlasResult(TheBlas().SetStream(Own(handle), FromVendor<gpu::Stream>(stream)));
}
rocblas::Result rocblas_set_workspace(rocblas::Handle handle, void* data, size_t bytes) {
  return BlasResult(TheBlas().SetWorkspace(Own(handle), Bytes(data), bytes));
}
rocblas::Result rocblas_gemm_strided_batched_ex(
    rocblas::Handle handle, rocblas::Operation op_a, rocblas::Operation op_b, int32_t m, int32_t n,
    int32_t k, const void* alpha, const void* a, rocblas::Type a_type, int32_t lda,
    int64_t stride_a, const void* b, rocblas::Type b_type, int32_t ldb, int64_t stride_b,
    const void* beta, const void* c, rocblas::Type c_type, int32_t ldc, int64_t stride_c, void* d,
    rocblas::Type d_type, int32_t ldd, int64_t stride_d, int32_t batch, rocblas::Type compute,
    rocblas::Algorithm, int32_t, uint32_t) {
  AbortWithoutKernels();
  if (a_type != b_type || c != d || c_type != d_type || ldc != ldd || stride_c != stride_d) {
    return BlasResult(Require(false, "operands of one type, and D in the place of C"));
  }
  const gpu::Gemm gemm{.m = m,
                       .n = n,
                       .k = k,
                       .batch = batch,
                       .a = {Bytes(a), lda, stride_a, static_cast<int>(op_a) == 112},
                       .b = {Bytes(b), ldb, stride_b, static_cast<int>(op_b) == 112},
                       .c = {Bytes(d), ldd, stride_d},
                       .input = Own(a_type),
                       .output = Own(d_type)};
  return BlasResult(EnqueueGemm(handle, gemm, Own(compute), alpha, beta));
}

}  // extern "C"
}  // namespace hilo::sim
