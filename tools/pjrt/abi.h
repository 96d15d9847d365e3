// The part of the PJRT C ABI that the plugin uses. The reference is xla/pjrt/c/pjrt_c_api.h in
// openxla/xla; tests/python checks these layouts against real jaxlib.
//
// The ABI is a table of functions. Each takes a pointer to a struct of inputs and outputs, and
// returns an error or null. Most are getters, whose structs have one of two forms.
#ifndef HILO_TOOLS_PJRT_ABI_H_
#define HILO_TOOLS_PJRT_ABI_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace hilo::pjrt {

// The caller sees these as opaque pointers.
class Array;
class Backend;
struct Device;
struct Error;
struct EventHandle;
struct ExecutableHandle;
struct Memory;

namespace abi {

// The caller leaves out whatever came after this version.
inline constexpr int kMinorVersion = 70;

// The places in the table of the functions that the plugin has.
enum Slot : uint8_t {
  kErrorDestroy = 0,
  kErrorMessage,
  kErrorGetCode,
  kPluginInitialize,
  kPluginAttributes,
  kEventDestroy,
  kEventIsReady,
  kEventError,
  kEventAwait,
  kEventOnReady,
  kClientCreate,
  kClientDestroy,
  kClientPlatformName,
  kClientProcessIndex,
  kClientPlatformVersion,
  kClientDevices,
  kClientAddressableDevices,
  kClientLookupDevice,
  kClientLookupAddressableDevice,
  kClientAddressableMemories,
  kClientCompile,
  kClientDefaultDeviceAssignment,
  kClientBufferFromHostBuffer,
  kDescriptionId,
  kDescriptionProcessIndex,
  kDescriptionAttributes,
  kDescriptionKind,
  kDescriptionDebugString,
  kDescriptionToString,
  kDeviceGetDescription,
  kDeviceIsAddressable,
  kDeviceLocalHardwareId,
  kDeviceAddressableMemories,
  kDeviceDefaultMemory,
  kDeviceMemoryStats,
  kMemoryId,
  kMemoryKind,
  kMemoryDebugString,
  kMemoryToString,
  kMemoryAddressableByDevices,
  kExecutableDestroy,
  kExecutableName,
  kExecutableNumReplicas,
  kExecutableNumPartitions,
  kExecutableNumOutputs,
  kExecutableSizeOfGeneratedCode,
  kExecutableOutputMemoryKinds = 47,
  kExecutableOptimizedProgram,
  kLoadedDestroy = 50,
  kLoadedGetExecutable,
  kLoadedAddressableDevices,
  kLoadedDelete,
  kLoadedIsDeleted,
  kLoadedExecute,
  kBufferDestroy = 58,
  kBufferElementType,
  kBufferDimensions,
  kBufferUnpaddedDimensions,
  kBufferDynamicDimensionIndices,
  kBufferOnDeviceSize = 64,
  kBufferDevice,
  kBufferMemory,
  kBufferDelete,
  kBufferIsDeleted,
  kBufferCopyToDevice,
  kBufferToHostBuffer,
  kBufferIsOnCpu,
  kBufferReadyEvent,
  kBufferUnsafePointer,
  kExecutableOutputElementTypes = 90,
  kExecutableOutputDimensions,
  kBufferCopyToMemory,
  kExecutableFingerprint = 94,
  kExecutableGetCompiledMemoryStats = 96,
  kMemoryKindId,
  kClientUpdateGlobalProcessInfo = 113,
  kErrorForEachPayload = 132,
  kKnownSlots,
};

// Starts every struct. Later versions only add fields at the end, and `size` includes them.
struct Header {
  size_t size = 0;
  void* extensions = nullptr;
};

// Sets to zero all of a call from `field` on, the outputs that we do not know included.
inline void ClearFrom(Header& call, void* field) {
  std::memset(field, 0, reinterpret_cast<char*>(&call) + call.size - static_cast<char*>(field));
}

template <typename T>
struct List {
  const T* data = nullptr;
  size_t size = 0;

  List() = default;
  List(const T* first, size_t count) : data(first), size(count) {}
  template <typename Range>
  explicit List(const Range& range) : data(range.data()), size(range.size()) {}
  const T* begin() const { return data; }
  const T* end() const { return data + size; }
};
using Text = List<char>;

template <typename Object>
struct On : Header {
  Object* object;
};
template <typename Object, typename Result>
struct Get : Header {
  Object* object;
  Result result;
};
template <typename Object, typename Input, typename Result>
struct Ask : Header {
  Object* object;
  Input input;
  Result result;
};

struct Api {
  // A caller that is newer than kKnownSlots and does not look at the size finds refusals there too.
  static constexpr int kSlots = 256;

  Header header;
  Header version;
  int major_version = 0;
  int minor_version = kMinorVersion;
  Error* (*functions[kSlots])(void* call) = {};
};

struct NamedValue : Header {
  enum Type : int32_t { kString, kInt64, kInt64List };

  Text name;
  Type type;
  union {
    const char* string;
    int64_t integer;
    const int64_t* integers;
  };
  size_t count;
};

struct PluginAttributes : Header {
  List<NamedValue> result;
};

struct EventOnReady : On<EventHandle> {
  void (*callback)(Error* error, void* context);  // It takes the error over.
  void* context;
};

struct ClientCreate : Header {
  List<NamedValue> options;
  void* key_value_store[4];
  Backend* result;
};

struct DefaultDeviceAssignment : On<Backend> {
  int replicas;
  int partitions;
  size_t capacity;
  int* result;
};

struct Code : Header {
  Text bytes;
  Text format;
};

struct OptimizedProgram : On<ExecutableHandle> {
  struct Program : Header {
    char* bytes;  // Null asks for the size.
    size_t byte_count;
    Text format;
  };
  Program* program;
};

struct ClientCompile : On<Backend> {
  const Code* code;
  Text options;  // A CompileOptionsProto.
  ExecutableHandle* result;
};

struct Layout : Header {
  static constexpr int32_t kStrides = 1;

  Header inner;
  List<int64_t> order;  // The dimensions from minor to major, or the strides in bytes.
  const void* tile_lists[2];
  size_t tiles;
  int32_t type;
};

struct BufferFromHost : On<Backend> {
  const std::byte* data;
  int32_t type;
  List<int64_t> dimensions;
  List<int64_t> byte_strides;  // None means row-major.
  int32_t lifetime;
  Device* device;
  Memory* memory;
  const Layout* device_layout;
  EventHandle* done_with_data;
  Array* result;
};

struct BufferToHost : On<Array> {
  const Layout* layout;  // Null means row-major.
  std::byte* target;     // Null asks for the size.
  size_t target_size;
  EventHandle* done;
};

struct ExecuteOptions : Header {
  const void* host_callbacks[2];
  size_t sends;
  size_t receives;
  int launch_id;
  List<int64_t> not_to_donate;
};

// The outer arrays have an entry for each device.
struct Execute : On<ExecutableHandle> {
  const ExecuteOptions* options;
  Array* const* const* arguments;
  size_t devices;
  size_t argument_count;
  Array** const* results;
  EventHandle** done;  // May be null.
  Device* device;      // If not null, the one device to run on.
};

// The dimensions of all outputs in a row, with the rank of each; or a string for each, with sizes.
template <typename T>
struct PerOutput {
  size_t outputs;
  const T* values;
  const size_t* sizes;
};

struct Attributes {  // A list the other way round.
  size_t size;
  const NamedValue* data;
};

struct Statistic {
  int64_t value;
  bool known;
};

struct MemoryStats : On<Device> {
  int64_t bytes_in_use;
  Statistic peak_bytes_in_use;
  Statistic allocations;
  Statistic largest_allocation;
  Statistic bytes_limit;
};

struct CompiledMemoryStats : On<ExecutableHandle> {
  int64_t code_bytes;
  int64_t argument_bytes;
  int64_t output_bytes;
  int64_t alias_bytes;
  int64_t temp_bytes;
  int64_t on_host[5];  // The same five.
  int64_t peak_bytes;  // An older caller's struct ends before it.
};

}  // namespace abi
}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_ABI_H_
