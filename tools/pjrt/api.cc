// The table of functions that a PJRT host calls. Each entry only unpacks its call.
#include <algorithm>
#include <array>
#include <exception>
#include <memory>
#include <new>
#include <numeric>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "ir/status.h"
#include "runtime/client/default_floating_point.h"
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
    HILO_ASSIGN_OR_RETURN(std::unique_ptr<Backend> backend, Backend::Create(call.options));
    call.result = backend.release();
    return absl::OkStatus();
  });
  table.SetDestructor<Backend>(kClientDestroy);
  table.SetGetter(kClientPlatformName, [](Backend&) { return ToText("hilo"); });
  table.SetGetter(kClientPlatformVersion, [](Backend&) { return ToText("Hilo " HILO_VERSION); });
  table.SetGetter(kClientProcessIndex, [](Backend& b) { return b.topology().this_process(); });
  // It tells which processes are alive. MPI's launcher ends the job when one is not.
  table.Set(kClientUpdateGlobalProcessInfo, [](On<Backend>&) {});
  table.SetGetter(kClientDevices, [](Backend& b) { return List<Device*>(b.topology().devices()); });
  table.SetGetter(kClientAddressableDevices,
                  [](Backend& b) { return List<Device*>(b.topology().addressable_devices()); });
  table.SetGetter(kClientAddressableMemories,
                  [](Backend& b) { return List<Memory*>(b.topology().addressable_memories()); });
  table.Set(kClientLookupDevice, [](Ask<Backend, int, Device*>& call) -> absl::Status {
    HILO_ASSIGN_OR_RETURN(call.result, call.object->topology().Find(call.input));
    return absl::OkStatus();
  });
  table.Set(kClientLookupAddressableDevice, [](Ask<Backend, int, Device*>& call) -> absl::Status {
    HILO_ASSIGN_OR_RETURN(call.result, call.object->topology().FindAddressable(call.input));
    return absl::OkStatus();
  });
  table.Set(kClientDefaultDeviceAssignment, [](abi::DefaultDeviceAssignment& call) {
    const int64_t ranks = int64_t{call.replicas} * call.partitions;
    HILO_RETURN_IF_ERROR(call.object->topology().Find(ranks - 1).status());
    if (call.capacity < ranks) return InvalidArgument("there is no room for ", ranks, " devices");
    std::iota(call.result, call.result + ranks, 0);
    return absl::OkStatus();
  });
}

absl::Status FillMemoryStats(abi::MemoryStats& call) {
  const Device& device = *call.object;
  if (!device.is_addressable()) return InvalidArgument(device.name, " is in another process");
  const Client& client = device.backend->client();
  const int64_t limit = device.backend->options().client.memory_limit;
  abi::ClearFrom(call, &call.bytes_in_use);
  call.bytes_in_use = client.bytes_in_use(device.ordinal);
  call.peak_bytes_in_use = {client.peak_bytes_in_use(device.ordinal), true};
  call.bytes_limit = {limit, limit > 0};
  return absl::OkStatus();
}

void AddDeviceAndMemory(Table& table) {
  table.SetGetter(kDescriptionId, [](Device& device) { return device.id; });
  table.SetGetter(kDescriptionProcessIndex, [](Device& device) { return device.process; });
  table.SetGetter(kDescriptionAttributes, [](Device&) { return abi::Attributes{}; });
  table.SetGetter(kDescriptionKind,
                  [](Device& device) { return ToText(Name(device.backend->client().platform())); });
  for (const abi::Slot slot : {kDescriptionDebugString, kDescriptionToString}) {
    table.SetGetter(slot, [](Device& device) { return Text(device.name); });
  }
  table.SetGetter(kDeviceGetDescription, [](Device& device) { return &device; });
  table.SetGetter(kDeviceIsAddressable, [](Device& device) { return device.is_addressable(); });
  table.SetGetter(kDeviceLocalHardwareId, [](Device& device) { return device.ordinal; });
  table.SetGetter(kDeviceAddressableMemories, [](Device& device) {
    return List<Memory*>(&device.memory, device.is_addressable() ? 1 : 0);
  });
  table.SetGetter(kDeviceDefaultMemory, [](Device& device) { return device.memory; });
  table.Set(kDeviceMemoryStats, [](abi::MemoryStats& call) { return FillMemoryStats(call); });

  table.SetGetter(kMemoryId, [](Memory& memory) { return memory.device->id; });
  table.SetConstant<0>(kMemoryKindId);
  for (const abi::Slot slot : {kMemoryKind, kMemoryDebugString, kMemoryToString}) {
    table.SetGetter(slot, [](Memory&) { return ToText(kDeviceMemory); });
  }
  table.SetGetter(kMemoryAddressableByDevices,
                  [](Memory& memory) { return List<Device*>(&memory.device, 1); });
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
  Device* device = call.memory != nullptr ? call.memory->device : call.device;
  if (device == nullptr) device = call.object->topology().addressable_devices()[0];
  HILO_ASSIGN_OR_RETURN(call.result, Array::FromHost(*device, shape, call.data, strides));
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
  table.SetGetter(kBufferDevice, [](Array& a) { return &a.device(); });
  table.SetGetter(kBufferMemory, [](Array& a) { return a.device().memory; });
  table.Set(kBufferDelete, [](On<Array>& call) { call.object->Delete(); });
  table.SetGetter(kBufferIsDeleted, [](Array& a) { return a.is_deleted(); });
  table.SetConstant<false>(kBufferIsOnCpu);  // Or else the host would keep views of our memory.
  table.Set(kBufferCopyToDevice, [](Ask<Array, Device*, Array*>& call) -> absl::Status {
    HILO_ASSIGN_OR_RETURN(call.result, call.object->CopyTo(*call.input));
    return absl::OkStatus();
  });
  table.Set(kBufferCopyToMemory, [](Ask<Array, Memory*, Array*>& call) -> absl::Status {
    HILO_ASSIGN_OR_RETURN(call.result, call.object->CopyTo(*call.input->device));
    return absl::OkStatus();
  });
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

// JAX asks for it only to learn the shardings, or to print it. So it is the partitioned program,
// which Hilo's passes have not optimized yet, and a program for one device has none.
absl::Status FillOptimizedProgram(abi::OptimizedProgram& call) {
  const Compiled& compiled = *call.object->compiled;
  if (compiled.executable().mesh().size() == 1) {
    return Unimplemented("Hilo's PJRT plugin has PJRT_Executable_OptimizedProgram only for a ",
                         "program on several devices; give a hilo.dump to hilo-opt");
  }
  const absl::StatusOr<std::string>& bytes = compiled.module_with_config();
  HILO_RETURN_IF_ERROR(bytes.status());
  abi::OptimizedProgram::Program& program = *call.program;
  program.format = ToText("hlo_with_config");
  if (program.bytes != nullptr) {
    if (program.byte_count < bytes->size()) return InvalidArgument("the program does not fit");
    std::ranges::copy(*bytes, program.bytes);
  }
  program.byte_count = bytes->size();
  return absl::OkStatus();
}

void AddExecutables(Table& table) {
  using Handle = ExecutableHandle;
  table.Set(kClientCompile, [](abi::ClientCompile& call) -> absl::Status {
    const DefaultFloatingPoint floating_point;  // For constant folding.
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
  table.SetGetter(kExecutableNumReplicas,
                  [](Handle& h) { return h.compiled->executable().mesh().replicas; });
  table.SetGetter(kExecutableNumPartitions,
                  [](Handle& h) { return h.compiled->executable().mesh().partitions; });
  table.Set(kExecutableOptimizedProgram,
            [](abi::OptimizedProgram& call) { return FillOptimizedProgram(call); });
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
  const Compiled& compiled = *call.object->compiled;
  if (call.device != nullptr &&
      (compiled.executable().mesh().size() > 1 || compiled.devices() != std::vector{call.device})) {
    return Unimplemented("an executable runs on all the devices that it was compiled for, and not ",
                         "on ", call.device->name, " alone");
  }
  const abi::ExecuteOptions& options = *call.options;
  if (options.sends + options.receives > 0) {
    return Unimplemented("Hilo's PJRT plugin lacks send and recv with the host");
  }
  HILO_ASSIGN_OR_RETURN(
      PerRank<std::shared_ptr<Event>> done,
      compiled.Launch({.arguments = {call.arguments, call.devices},
                       .argument_count = call.argument_count,
                       .kept = {options.not_to_donate.data, options.not_to_donate.size},
                       .results = call.results}));
  for (size_t i = 0; call.done != nullptr && i < done.size(); ++i) {
    call.done[i] = new EventHandle{std::move(done[i])};
  }
  return absl::OkStatus();
}

void AddLoadedExecutables(Table& table) {
  using Handle = ExecutableHandle;
  table.SetDestructor<Handle>(kLoadedDestroy);
  table.SetGetter(kLoadedGetExecutable, [](Handle& h) { return new Handle{h.compiled}; });
  table.SetGetter(kLoadedAddressableDevices,
                  [](Handle& h) { return List<Device*>(h.compiled->devices()); });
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
