// The table of functions that a PJRT host calls. Each entry only unpacks its call.
#include <algorithm>
#include <array>
#include <cfenv>
#include <exception>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "ir/status.h"
#include "runtime/commands/program.h"
#include "tools/pjrt/abi.h"
#include "tools/pjrt/array.h"
#include "tools/pjrt/backend.h"
#include "tools/pjrt/compiled.h"
#include "tools/pjrt/host_array.h"
#include "tools/pjrt/refusals.h"

namespace hilo::pjrt {

// The host owns these, and destroys each through the table.
struct Error {
  absl::Status status;
};
struct EventHandle {
  std::shared_ptr<Event> event;
};
struct ExecutableHandle {
  std::shared_ptr<Compiled> compiled;
  bool deleted = false;
};

namespace {

using enum abi::Slot;
using abi::Ask;
using abi::Get;
using abi::List;
using abi::On;
using abi::Text;

Error* ToError(const absl::Status& status) { return status.ok() ? nullptr : new Error{status}; }
Text ToText(std::string_view text) { return Text(text); }
std::string_view FromText(Text text) { return {text.data, text.size}; }

// XLA compiles on threads that flush denormals. Folded constants must keep theirs, and so must the
// threads that we start, which inherit the setting.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

// Makes entries from lambdas, whose parameter gives the type of the call.
class Table {
 public:
  Table() {
    api_.header.size = offsetof(abi::Api, functions) + kKnownSlots * sizeof(void*);
    api_.version.size = sizeof(abi::Header) + 2 * sizeof(int);
    RefuseAll(std::make_integer_sequence<int, abi::Api::kSlots>());
  }

  const abi::Api& api() const { return api_; }

  // `Body` takes a reference to the call, and returns a status or nothing.
  template <typename Body>
  void Set(abi::Slot slot, Body) {
    api_.functions[slot] = [](void* call) -> Error* {
      try {
        return ToError(Invoke(&Body::operator(), call));
      } catch (const std::bad_alloc&) {
        return ToError(ResourceExhausted("Out of memory on the host"));
      } catch (const std::exception& error) {
        return ToError(Internal(error.what()));
      }
    };
  }

  // `Body` takes a reference to the object, and returns the result.
  template <typename Body>
  void SetGetter(abi::Slot slot, Body) {
    SetGetterOf(slot, &Body::operator());
  }

  template <auto kResult>
  void SetConstant(abi::Slot slot) {
    Set(slot, [](Get<void, decltype(kResult)>& call) { call.result = kResult; });
  }

  template <typename Object>
  void SetDestructor(abi::Slot slot) {
    Set(slot, [](On<Object>& call) { delete call.object; });
  }

 private:
  template <int kSlot>
  static Error* Refuse(void*) {
    return ToError(RefuseSlot(kSlot));
  }

  template <int... kSlots>
  void RefuseAll(std::integer_sequence<int, kSlots...>) {
    const std::array functions = {&Refuse<kSlots>...};
    std::ranges::copy(functions, api_.functions);
  }

  template <typename Result, typename Body, typename Call>
  static absl::Status Invoke(Result (Body::*)(Call&) const, void* call) {
    if constexpr (std::is_void_v<Result>) {
      Body()(*static_cast<Call*>(call));
      return absl::OkStatus();
    } else {
      return Body()(*static_cast<Call*>(call));
    }
  }

  template <typename Result, typename Body, typename Object>
  void SetGetterOf(abi::Slot slot, Result (Body::*)(Object&) const) {
    Set(slot, [](Get<Object, Result>& call) { call.result = Body()(*call.object); });
  }

  abi::Api api_;
};

void AddErrorsAndEvents(Table& table) {
  table.SetDestructor<Error>(kErrorDestroy);
  table.SetGetter(kErrorMessage, [](Error& e) { return Text(e.status.message()); });
  table.SetGetter(kErrorGetCode, [](Error& e) { return e.status.raw_code(); });
  table.Set(kErrorForEachPayload, [](On<Error>&) {});  // There are none.

  table.SetDestructor<EventHandle>(kEventDestroy);
  table.SetGetter(kEventIsReady, [](EventHandle& handle) { return handle.event->is_ready(); });
  for (const abi::Slot slot : {kEventError, kEventAwait}) {
    table.Set(slot, [](On<EventHandle>& call) { return call.object->event->Await(); });
  }
  table.Set(kEventOnReady, [](abi::EventOnReady& call) {
    // The callback may destroy the handle.
    const std::shared_ptr<Event> event = call.object->event;
    event->OnReady([callback = call.callback, context = call.context](const absl::Status& status) {
      callback(ToError(status), context);
    });
  });
}

void AddPlugin(Table& table) {
  table.Set(kPluginInitialize, [](abi::Header&) {});
  table.Set(kPluginAttributes, [](abi::PluginAttributes& call) {
    // JAX writes the older of this version and its own. Its own converter does the reading.
    static constexpr std::array<int64_t, 3> kAnyVersion = {1000, 0, 0};
    static const abi::NamedValue kAttribute = {{sizeof(abi::NamedValue)},
                                               ToText("stablehlo_current_version"),
                                               abi::NamedValue::kInt64List,
                                               {.integers = kAnyVersion.data()},
                                               kAnyVersion.size()};
    call.result = {&kAttribute, 1};
  });
}

void AddClient(Table& table) {
  table.Set(kClientCreate, [](abi::ClientCreate& call) -> absl::Status {
    const DefaultFloatingPoint floating_point;
    HILO_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, Backend::Create(call.options));
    call.result = backend.release();
    return absl::OkStatus();
  });
  table.SetDestructor<Backend>(kClientDestroy);
  table.SetGetter(kClientPlatformName, [](Backend&) { return ToText("hilo"); });
  table.SetGetter(kClientPlatformVersion, [](Backend&) { return ToText("Hilo " HILO_VERSION); });
  table.SetConstant<0>(kClientProcessIndex);
  for (const abi::Slot slot : {kClientDevices, kClientAddressableDevices}) {
    table.SetGetter(slot, [](Backend& backend) { return backend.devices(); });
  }
  table.SetGetter(kClientAddressableMemories, [](Backend& backend) { return backend.memories(); });
  for (const abi::Slot slot : {kClientLookupDevice, kClientLookupAddressableDevice}) {
    table.Set(slot, [](Ask<Backend, int, Device*>& call) {
      call.result = call.object->device();
      if (call.input == 0) return absl::OkStatus();
      return InvalidArgument("Hilo's PJRT plugin has one device, so there is none of id ",
                             call.input);
    });
  }
  table.Set(kClientDefaultDeviceAssignment, [](abi::DefaultDeviceAssignment& call) {
    if (call.capacity > 0) call.result[0] = 0;
    return RequireOneDevice(int64_t{call.replicas} * call.partitions, "replicas and partitions");
  });
}

void AddDeviceAndMemory(Table& table) {
  for (const abi::Slot slot : {kDescriptionId, kDescriptionProcessIndex, kDeviceLocalHardwareId,
                               kMemoryId, kMemoryKindId}) {
    table.SetConstant<0>(slot);
  }
  table.SetGetter(kDescriptionAttributes, [](Device&) { return abi::Attributes{}; });
  table.SetGetter(kDescriptionKind,
                  [](Device& device) { return ToText(Name(device.backend->client().platform())); });
  for (const abi::Slot slot : {kDescriptionDebugString, kDescriptionToString}) {
    table.SetGetter(slot, [](Device& device) { return Text(device.backend->device_name()); });
  }
  table.SetGetter(kDeviceGetDescription, [](Device& device) { return &device; });
  table.SetConstant<true>(kDeviceIsAddressable);
  table.SetGetter(kDeviceAddressableMemories, [](Device& d) { return d.backend->memories(); });
  table.SetGetter(kDeviceDefaultMemory, [](Device& d) { return d.backend->memory(); });
  table.Set(kDeviceMemoryStats, [](abi::MemoryStats& call) {
    const Backend& backend = *call.object->backend;
    const int64_t limit = backend.options().client.memory_limit;
    abi::ClearFrom(call, &call.bytes_in_use);
    call.bytes_in_use = backend.client().bytes_in_use();
    call.peak_bytes_in_use = {backend.client().peak_bytes_in_use(), true};
    call.bytes_limit = {limit, limit > 0};
  });

  for (const abi::Slot slot : {kMemoryKind, kMemoryDebugString, kMemoryToString}) {
    table.SetGetter(slot, [](Memory&) { return ToText(kDeviceMemory); });
  }
  table.SetGetter(kMemoryAddressableByDevices, [](Memory& m) { return m.backend->devices(); });
}

absl::Status BufferFromHost(abi::BufferFromHost& call) {
  HILO_ASSIGN_OR_RETURN(const ElementType type, TypeOfCode(call.type));
  const Shape shape = type == ElementType::kToken
                          ? Shape::Token()
                          : Shape(type, {call.dimensions.data, call.dimensions.size});
  if (call.device_layout != nullptr) {
    HILO_ASSIGN_OR_RETURN(const Int64s wanted, StridesOf(shape, call.device_layout));
    if (!IsDense(shape, wanted)) {
      return Unimplemented("the layout with the strides {", StrJoin(wanted), "} was asked for ",
                           shape, ", but arrays on Hilo's devices are row-major");
    }
  }
  Int64s strides(call.byte_strides.begin(), call.byte_strides.end());
  if (strides.empty()) strides = DenseStrides(shape);
  if (std::ssize(strides) != shape.rank()) {
    return InvalidArgument("the strides {", StrJoin(strides), "} do not fit ", shape);
  }
  HILO_ASSIGN_OR_RETURN(call.result, Array::FromHost(*call.object, shape, call.data, strides));
  call.done_with_data = new EventHandle{SucceededEvent()};
  return absl::OkStatus();
}

absl::Status BufferToHost(abi::BufferToHost& call) {
  const Shape& shape = call.object->shape();
  const auto size = static_cast<size_t>(shape.byte_size());
  if (call.target == nullptr) {
    call.target_size = size;
    // An empty array may come with no target, and its reader still waits for the event.
    call.done = nullptr;
    if (size > 0) return absl::OkStatus();
  }
  if (call.target_size < size) {
    return InvalidArgument(shape, " does not fit into ", call.target_size, " bytes");
  }
  HILO_ASSIGN_OR_RETURN(Int64s strides, StridesOf(shape, call.layout));
  HILO_ASSIGN_OR_RETURN(std::shared_ptr<Event> done,
                        call.object->ToHost(call.target, std::move(strides)));
  call.done = new EventHandle{std::move(done)};
  return absl::OkStatus();
}

void AddBuffers(Table& table) {
  table.Set(kClientBufferFromHostBuffer,
            [](abi::BufferFromHost& call) { return BufferFromHost(call); });
  table.Set(kBufferToHostBuffer, [](abi::BufferToHost& call) { return BufferToHost(call); });
  table.SetDestructor<Array>(kBufferDestroy);
  table.SetGetter(kBufferElementType, [](Array& a) { return CodeOfType(a.shape().type()); });
  for (const abi::Slot slot : {kBufferDimensions, kBufferUnpaddedDimensions}) {
    table.SetGetter(slot, [](Array& a) { return List<int64_t>(a.shape().dimensions()); });
  }
  table.SetGetter(kBufferDynamicDimensionIndices, [](Array&) { return List<size_t>(); });
  table.SetGetter(kBufferOnDeviceSize, [](Array& a) { return a.shape().byte_size(); });
  table.SetGetter(kBufferDevice, [](Array& a) { return a.backend().device(); });
  table.SetGetter(kBufferMemory, [](Array& a) { return a.backend().memory(); });
  table.Set(kBufferDelete, [](On<Array>& call) { call.object->Delete(); });
  table.SetGetter(kBufferIsDeleted, [](Array& a) { return a.is_deleted(); });
  table.SetConstant<false>(kBufferIsOnCpu);  // Or else the host would keep views of our memory.
  for (const abi::Slot slot : {kBufferCopyToDevice, kBufferCopyToMemory}) {
    table.Set(slot, [](Ask<Array, void*, Array*>& call) -> absl::Status {
      HILO_ASSIGN_OR_RETURN(call.result, call.object->Copy());
      return absl::OkStatus();
    });
  }
  table.SetGetter(kBufferReadyEvent, [](Array& a) { return new EventHandle{a.ReadyEvent()}; });
  table.Set(kBufferUnsafePointer, [](Get<Array, void*>& call) -> absl::Status {
    HILO_ASSIGN_OR_RETURN(const Buffer buffer, call.object->buffer());
    HILO_RETURN_IF_ERROR(buffer.Await());
    call.result = buffer.address();
    return absl::OkStatus();
  });
}

int64_t CodeBytes(const Executable& executable) {
  int64_t bytes = 0;
  for (const KernelImage& image : executable.program().images) bytes += std::ssize(image.binary);
  return bytes;
}

void FillMemoryStats(abi::CompiledMemoryStats& call) {
  const Compiled& compiled = *call.object->compiled;
  abi::ClearFrom(call, &call.code_bytes);
  call.code_bytes = CodeBytes(compiled.executable());
  call.temp_bytes = compiled.executable().temp_bytes() + compiled.scratch_bytes();
  for (const Shape& shape : compiled.outputs().shapes) call.output_bytes += shape.byte_size();
  int64_t all_bytes = 0;  // A run holds each allocation from its start to its end.
  for (const Allocation& allocation : compiled.executable().program().allocations) {
    all_bytes += allocation.size;
    if (allocation.kind == Allocation::Kind::kParameter) call.argument_bytes += allocation.size;
    if (allocation.donated) call.alias_bytes += allocation.size;
  }
  if (call.size >= sizeof(call)) call.peak_bytes = all_bytes + compiled.scratch_bytes();
}

void AddExecutables(Table& table) {
  using Handle = ExecutableHandle;
  table.Set(kClientCompile, [](abi::ClientCompile& call) -> absl::Status {
    const DefaultFloatingPoint floating_point;
    HILO_ASSIGN_OR_RETURN(std::shared_ptr<Compiled> compiled,
                          Compiled::Create(*call.object, FromText(call.code->format),
                                           FromText(call.code->bytes), FromText(call.options)));
    call.result = new Handle{std::move(compiled)};
    return absl::OkStatus();
  });
  table.SetDestructor<Handle>(kExecutableDestroy);
  table.SetGetter(kExecutableName,
                  [](Handle& h) { return Text(h.compiled->executable().source().name()); });
  table.SetGetter(kExecutableFingerprint,
                  [](Handle& h) { return Text(h.compiled->fingerprint()); });
  table.SetConstant<size_t{1}>(kExecutableNumReplicas);
  table.SetConstant<size_t{1}>(kExecutableNumPartitions);
  table.SetGetter(kExecutableSizeOfGeneratedCode,
                  [](Handle& h) { return CodeBytes(h.compiled->executable()); });
  table.Set(kExecutableGetCompiledMemoryStats,
            [](abi::CompiledMemoryStats& call) { FillMemoryStats(call); });
  table.SetGetter(kExecutableNumOutputs,
                  [](Handle& h) { return h.compiled->outputs().shapes.size(); });
  table.SetGetter(kExecutableOutputElementTypes,
                  [](Handle& h) { return List<int32_t>(h.compiled->outputs().type_codes); });
  table.SetGetter(kExecutableOutputDimensions, [](Handle& h) {
    const Outputs& all = h.compiled->outputs();
    return abi::PerOutput<int64_t>{all.shapes.size(), all.dimensions.data(), all.ranks.data()};
  });
  table.SetGetter(kExecutableOutputMemoryKinds, [](Handle& h) {
    const Outputs& all = h.compiled->outputs();
    return abi::PerOutput<const char*>{all.shapes.size(), all.memory_kinds.data(),
                                       all.memory_kind_sizes.data()};
  });
}

absl::Status Execute(abi::Execute& call) {
  if (call.object->deleted) return FailedPrecondition("the executable has been deleted");
  HILO_RETURN_IF_ERROR(RequireOneDevice(call.devices, "lists of arguments"));
  const abi::ExecuteOptions& options = *call.options;
  if (options.sends + options.receives > 0) {
    return Unimplemented("Hilo's PJRT plugin lacks send and recv with the host");
  }
  HILO_ASSIGN_OR_RETURN(
      std::shared_ptr<Event> done,
      call.object->compiled->Launch({call.arguments[0], call.argument_count},
                                    {options.not_to_donate.data, options.not_to_donate.size},
                                    call.results[0]));
  if (call.done != nullptr) call.done[0] = new EventHandle{std::move(done)};
  return absl::OkStatus();
}

void AddLoadedExecutables(Table& table) {
  using Handle = ExecutableHandle;
  table.SetDestructor<Handle>(kLoadedDestroy);
  table.SetGetter(kLoadedGetExecutable, [](Handle& h) { return new Handle{h.compiled}; });
  table.SetGetter(kLoadedAddressableDevices,
                  [](Handle& h) { return h.compiled->backend().devices(); });
  table.Set(kLoadedDelete, [](On<Handle>& call) { call.object->deleted = true; });
  table.SetGetter(kLoadedIsDeleted, [](Handle& h) { return h.deleted; });
  table.Set(kLoadedExecute, [](abi::Execute& call) { return Execute(call); });
}

Table MakeTable() {
  Table table;
  AddErrorsAndEvents(table);
  AddPlugin(table);
  AddClient(table);
  AddDeviceAndMemory(table);
  AddBuffers(table);
  AddExecutables(table);
  AddLoadedExecutables(table);
  return table;
}

}  // namespace
}  // namespace hilo::pjrt

// The plugin's GetPjrtApi, in tools/library, calls this.
extern "C" const void* HiloPjrtApi() {
  static const hilo::pjrt::Table table = hilo::pjrt::MakeTable();
  return &table.api();
}
