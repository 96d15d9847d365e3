// What the GPU device needs of a vendor, as a table of functions. There are three tables: CUDA's
// driver API, HIP, and the simulator.
//
// A function here is one call of the vendor's and keeps that call's rules, so that the simulator
// can enforce them on the code above. All act on the calling thread's current device.
#ifndef HILO_RUNTIME_GPU_DRIVER_H_
#define HILO_RUNTIME_GPU_DRIVER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "runtime/simulator_counters.h"

namespace hilo::gpu {

class Blas;
class Collectives;

// The vendor's handles. Zero is no object, or the null stream, which Hilo never uses.
enum class Stream : uintptr_t {};
enum class Event : uintptr_t {};
enum class CodeModule : uintptr_t {};
enum class Function : uintptr_t {};
enum class Graph : uintptr_t {};
enum class GraphExec : uintptr_t {};

// The result codes that Hilo acts on or simulates. CUDA and HIP number them alike.
enum class ErrorCode : int32_t {
  kSuccess = 0,
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNotInitialized = 3,
  kProcessExiting = 4,
  kInvalidConfiguration = 9,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidImage = 200,
  kInvalidContext = 201,
  kNoBinaryForGpu = 209,
  kInvalidPtx = 218,
  kPtxTooNew = 222,
  kInvalidHandle = 400,
  kIllegalState = 401,
  kNotFound = 500,
  kNotReady = 600,
  kIllegalAddress = 700,
  kLaunchOutOfResources = 701,
  kMisalignedAddress = 716,
  kLaunchFailed = 719,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kCaptureMerge = 902,
  kCaptureUnmatched = 903,
  kCaptureUnjoined = 904,
  kCaptureIsolation = 905,
  kCapturedEvent = 907,
  kCaptureWrongThread = 908,
  kUnknown = 999,
};

// A status that remembers the vendor's code.
absl::Status DriverError(ErrorCode code, std::string_view text);
ErrorCode CodeOf(const absl::Status& status);  // kUnknown for an error that is not a driver's.
// `status` with more words around its message, and the same code. OK stays OK.
absl::Status Annotate(const absl::Status& status, std::string_view before,
                      std::string_view after = "");
// `status` with a note on what the user can do about it.
absl::Status Advise(const absl::Status& status, std::string_view advice);
// Whether this is a fault inside a kernel, after which every call fails until the process ends.
bool IsSticky(const absl::Status& status);
// Takes the result of a call in a destructor, which has nobody to return it to. Prints it, unless
// the process is exiting or the device was already lost.
void ReportTeardown(const absl::Status& status);

struct DeviceDescription {
  std::string name;  // "NVIDIA H100"
  std::string arch;  // "sm_90", "gfx942"
  int32_t wave_size = 0;
  int64_t memory_bytes = 0;
  int64_t blas_workspace_bytes = 0;  // For each stream.
  // Whether a capture may spread over streams, with events between them. On HIP it may not: two
  // side streams that wait for each other overflow the stack when the capture ends, and an event
  // can keep nodes of an earlier capture.
  bool captures_many_streams = false;
};

struct BlasLibraries {
  std::vector<std::string> names;  // The newest first.
  std::string advice;              // What to install if none of them works.
};

enum class CopyKind : uint8_t { kHostToDevice, kDeviceToHost, kDeviceToDevice };

// Memory that a kernel may touch.
struct Extent {
  std::byte* data = nullptr;
  int64_t size = 0;
  bool writable = false;
};

struct KernelCall {
  Function function{};
  uint32_t blocks = 0;
  uint32_t threads_per_block = 0;
  std::span<const uint64_t> arguments;  // The call copies them.
  // Only the simulator reads these. With none, a kernel may touch all of each allocation that an
  // argument points into.
  std::span<const Extent> extents;
  uint32_t dynamic_shared_bytes = 0;
};

// Safe to call from many threads.
class Driver {
 public:
  virtual ~Driver() = default;

  virtual int DeviceCount() = 0;
  virtual absl::StatusOr<DeviceDescription> Describe(int ordinal) = 0;
  virtual absl::Status SetCurrent(int ordinal) = 0;  // For the calling thread.

  // Memory is aligned to 256 bytes and is not cleared. The size must not be 0. Free it only once
  // the host has seen that its last user is done.
  virtual absl::StatusOr<std::byte*> Allocate(int64_t bytes) = 0;
  virtual absl::Status Free(std::byte* data) = 0;
  virtual absl::StatusOr<std::byte*> AllocatePinned(int64_t bytes) = 0;
  virtual absl::Status FreePinned(std::byte* data) = 0;

  virtual absl::StatusOr<Stream> CreateStream() = 0;  // Non-blocking.
  virtual absl::Status DestroyStream(Stream stream) = 0;
  virtual absl::Status SynchronizeStream(Stream stream) = 0;

  virtual absl::StatusOr<Event> CreateEvent(bool timed) = 0;
  virtual absl::Status DestroyEvent(Event event) = 0;
  virtual absl::Status RecordEvent(Event event, Stream stream) = 0;
  // Binds to the latest record at the time of the call. With none, it orders nothing.
  virtual absl::Status WaitEvent(Stream stream, Event event) = 0;
  virtual absl::Status SynchronizeEvent(Event event) = 0;
  virtual absl::StatusOr<bool> QueryEvent(Event event) = 0;  // Whether it is complete.
  virtual absl::StatusOr<float> ElapsedMilliseconds(Event start, Event end) = 0;

  // Host memory is touched later, so it must stay as it is until a synchronization.
  virtual absl::Status EnqueueCopy(CopyKind kind, std::byte* target, const std::byte* source,
                                   int64_t bytes, Stream stream) = 0;
  virtual absl::Status EnqueueMemset(std::byte* target, uint8_t byte, int64_t bytes,
                                     Stream stream) = 0;

  // `image` is a cubin, PTX or a code object, and outlives the module.
  virtual absl::StatusOr<CodeModule> LoadModule(const std::string& image) = 0;
  virtual absl::Status UnloadModule(CodeModule module) = 0;
  virtual absl::StatusOr<Function> GetFunction(CodeModule module, const std::string& symbol) = 0;
  // Must precede a launch with dynamic shared memory. Without it CUDA allows a block 48 KiB in all.
  virtual absl::Status AllowDynamicSharedMemory(Function function, uint32_t bytes) = 0;
  // Reports only what is wrong with the launch. A fault inside the kernel comes from a later call.
  virtual absl::Status LaunchKernel(const KernelCall& call, Stream stream) = 0;

  // Between these two, work on `stream`, and on streams that wait for its events, is recorded and
  // not run. The calling thread must neither allocate nor synchronize; other threads may.
  virtual absl::Status BeginCapture(Stream stream) = 0;
  virtual absl::StatusOr<Graph> EndCapture(Stream stream) = 0;
  virtual absl::Status DestroyGraph(Graph graph) = 0;
  virtual absl::StatusOr<GraphExec> InstantiateGraph(Graph graph) = 0;
  virtual absl::Status LaunchGraph(GraphExec exec, Stream stream) = 0;
  virtual absl::Status DestroyGraphExec(GraphExec exec) = 0;

  virtual BlasLibraries ListBlas() = 0;
  // The vendor's libraries, which last as long as the driver, or why they do not load.
  virtual absl::StatusOr<Blas*> OpenBlas(const std::string& name) = 0;
  virtual absl::StatusOr<Collectives*> OpenCollectives() = 0;

  // Only a simulator counts.
  virtual std::optional<SimulatorCounters> Counters(int ordinal) { return std::nullopt; }
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_DRIVER_H_
