#include "runtime/gpu/sim/simulator.h"

#include <elf.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstring>

#include "re2/re2.h"
#include "runtime/cpu/kernel_library.h"
#include "runtime/gpu/sim/blas.h"
#include "runtime/gpu/sim/collectives.h"
#include "runtime/gpu/sim/grid.h"

namespace hilo::sim {

using enum gpu::ErrorCode;

struct Simulator::Rules {
  std::string_view default_arch;
  bool needs_context;  // Otherwise a thread that has chosen no device silently gets the first.
  bool allocates_zero_bytes;
  uint64_t max_threads;           // Of one launch.
  uint32_t unasked_shared_bytes;  // More must be dynamic, and be allowed before the launch.
  gpu::ErrorCode block_exceeds_kernel;
  bool captures_many_streams;
  bool groups_aborts;  // The one simulator plays NCCL from 2.22 on, and the other an older RCCL.

  static const Rules& Of(Platform vendor) {
    static constexpr Rules kCuda = {.default_arch = "sm_90",
                                    .needs_context = true,
                                    .max_threads = UINT64_MAX,
                                    .unasked_shared_bytes = 48 << 10,
                                    .block_exceeds_kernel = kInvalidValue,
                                    .captures_many_streams = true,
                                    .groups_aborts = true};
    static constexpr Rules kHip = {.default_arch = "gfx942",
                                   .allocates_zero_bytes = true,
                                   .max_threads = UINT32_MAX,
                                   .unasked_shared_bytes = UINT32_MAX,
                                   .block_exceeds_kernel = kLaunchFailed};
    return vendor == Platform::kRocm ? kHip : kCuda;
  }
};

// A launch, with its own copy of all that it needs.
struct Simulator::QueuedKernel {
  ModuleState module;
  FunctionState function;
  uint32_t blocks = 0;
  uint32_t threads_per_block = 0;
  std::vector<uint64_t> arguments;
  std::vector<gpu::Extent> extents;
  uint32_t dynamic_shared_bytes = 0;
};

namespace {

constexpr uint32_t kMaxBlocks = INT32_MAX;
constexpr uint32_t kMaxThreadsPerBlock = 1024;
constexpr size_t kMaxParameterBytes = 4096;
// Nothing tells a waiting thread of what a peer in another process has done.
constexpr std::chrono::microseconds kPollInterval(500);

// A new thread may get the std::thread::id of one that has ended, but must not get its context.
int64_t ThreadNumber() {
  static std::atomic<int64_t> count = 0;
  thread_local const int64_t number = ++count;
  return number;
}

// Version 6 of AMD's code objects, which LLVM writes unless told otherwise, needs ROCm 6.3.
bool IsTooNewForRocm(std::string_view elf) {
  constexpr int kVersion5 = 3;
  Elf64_Ehdr header;
  std::memcpy(&header, elf.data(), sizeof(header));
  return header.e_machine == EM_AMDGPU && header.e_ident[EI_ABIVERSION] > kVersion5;
}

// The simulator plays the oldest driver that Hilo supports, which is that of CUDA 12.0.
bool IsTooNewForCuda(std::string_view ptx) {
  static const RE2 kVersion(R"(\.version (\d+)\.(\d+))");
  std::pair<int, int> version;
  // The text ends with a NUL, and the view may run on past that.
  return RE2::PartialMatch(ptx.substr(0, ptx.find('\0')), kVersion, &version.first,
                           &version.second) &&
         version > std::pair(8, 0);
}

gpu::DeviceDescription DescribeArch(std::string_view arch, int64_t memory_bytes,
                                    bool captures_many_streams) {
  // Poison touches every page, so the host must really have them.
  if (memory_bytes == 0) memory_bytes = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  return {.name = StrCat("simulated ", arch),
          .arch = std::string(arch),
          .wave_size = arch.starts_with("gfx9") ? 64 : 32,
          .memory_bytes = memory_bytes,
          .blas_workspace_bytes = 1024,
          .captures_many_streams = captures_many_streams};
}

}  // namespace

Simulator::Simulator(const SimulatorOptions& options)
    : options_(options),
      rules_(Rules::Of(options.vendor)),
      description_(DescribeArch(options.arch.empty() ? rules_.default_arch : options.arch,
                                options.memory_bytes, rules_.captures_many_streams)),
      devices_(options.devices),
      memory_(description_.memory_bytes),
      timeline_(memory_, options.seed, /*hip_captures=*/!rules_.captures_many_streams),
      blas_(MakeBlas(*this)),
      collectives_(MakeCollectives(*this, rules_.groups_aborts)) {}

Simulator::~Simulator() = default;

template <typename Body>
auto Simulator::Enter(Body body) -> decltype(body(0)) {
  const std::scoped_lock lock(mutex_);
  HILO_RETURN_IF_ERROR(timeline_.lost());
  const auto current = current_.find(ThreadNumber());
  if (current == current_.end() && rules_.needs_context) {
    return Refusal(kInvalidContext, "the thread has no current context");
  }
  changed_.notify_all();
  return body(current == current_.end() ? 0 : current->second);
}

// Devices.

absl::StatusOr<gpu::DeviceDescription> Simulator::Describe(int ordinal) {
  if (ordinal < 0 || ordinal >= options_.devices) {
    return Refusal(kInvalidDevice, "there is no device ", ordinal);
  }
  return description_;
}

absl::Status Simulator::SetCurrent(int ordinal) {
  if (ordinal < 0 || ordinal >= options_.devices) return Describe(ordinal).status();
  const std::scoped_lock lock(mutex_);
  current_[ThreadNumber()] = ordinal;
  return absl::OkStatus();
}

absl::StatusOr<int> Simulator::CurrentDevice() {
  return Enter([](int device) -> absl::StatusOr<int> { return device; });
}

std::optional<SimulatorCounters> Simulator::Counters(int ordinal) {
  const std::scoped_lock lock(mutex_);
  return devices_[ordinal].counters;
}

int64_t Simulator::object_count() {
  const std::scoped_lock lock(mutex_);
  return memory_.block_count() + timeline_.object_count() + std::ssize(modules_);
}

int64_t Simulator::allocated_bytes() {
  const std::scoped_lock lock(mutex_);
  return memory_.used_bytes();
}

// Memory.

absl::StatusOr<std::byte*> Simulator::AllocateOn(int device, int64_t bytes) {
  HILO_RETURN_IF_ERROR(timeline_.RefuseInCapture("an allocation"));
  if (bytes == 0 && rules_.allocates_zero_bytes) return nullptr;
  if (bytes <= 0) return Refusal(kInvalidValue, "cannot allocate ", bytes, " bytes");
  return memory_.Allocate(device, bytes);
}

absl::Status Simulator::FreeOn(int device, std::byte* data) {
  HILO_RETURN_IF_ERROR(timeline_.RefuseInCapture("freeing memory"));
  if (data == nullptr) return absl::OkStatus();
  const AddressSpace::Block* block = memory_.Find(data);
  if (block == nullptr || block->data != data || block->device != device) {
    return Refusal(kInvalidValue, "the address to free is not that of an allocation here");
  }
  HILO_RETURN_IF_ERROR(timeline_.Release(*block));
  memory_.Free(*block);
  return absl::OkStatus();
}

absl::StatusOr<std::byte*> Simulator::Allocate(int64_t bytes) {
  return Enter([&](int device) { return AllocateOn(device, bytes); });
}

absl::Status Simulator::Free(std::byte* data) {
  return Enter([&](int device) { return FreeOn(device, data); });
}

absl::StatusOr<std::byte*> Simulator::AllocatePinned(int64_t bytes) {
  return Enter([&](int) { return AllocateOn(AddressSpace::kPinned, bytes); });
}

absl::Status Simulator::FreePinned(std::byte* data) {
  return Enter([&](int) { return FreeOn(AddressSpace::kPinned, data); });
}

absl::Status Simulator::CheckDeviceMemory(const std::byte* data, int64_t bytes, int device) const {
  const AddressSpace::Block* block = memory_.Find(data, bytes);
  if (block != nullptr && block->device == device) return absl::OkStatus();
  return Refusal(kInvalidValue, "the ", bytes, " bytes are not in one allocation of device ",
                 device);
}

absl::Status Simulator::EnqueueCopy(gpu::CopyKind kind, std::byte* target, const std::byte* source,
                                    int64_t bytes, gpu::Stream stream) {
  return Enter([&](int device) {
    if (bytes == 0) return absl::OkStatus();
    if (kind != gpu::CopyKind::kDeviceToHost) {
      HILO_RETURN_IF_ERROR(CheckDeviceMemory(target, bytes, device));
    }
    if (kind != gpu::CopyKind::kHostToDevice) {
      HILO_RETURN_IF_ERROR(CheckDeviceMemory(source, bytes, device));
    }
    if (target < source + bytes && source < target + bytes) {
      return timeline_.LoseDevice(Undefined("the two ranges of a copy overlap"));
    }
    Work work{.kind = Work::Kind::kCopy, .name = "a copy", .run = [=] {
                std::memcpy(target, source, bytes);
                return absl::OkStatus();
              }};
    // Of pageable host memory the driver knows nothing.
    if (memory_.Find(source)) work.extents.push_back({const_cast<std::byte*>(source), bytes});
    if (memory_.Find(target)) work.extents.push_back({target, bytes, /*writable=*/true});
    return timeline_.Enqueue(std::move(work), stream, device);
  });
}

absl::Status Simulator::EnqueueMemset(std::byte* target, uint8_t byte, int64_t bytes,
                                      gpu::Stream stream) {
  return Enter([&](int device) {
    if (bytes == 0) return absl::OkStatus();
    HILO_RETURN_IF_ERROR(CheckDeviceMemory(target, bytes, device));
    const auto fill = [=] {
      std::memset(target, byte, bytes);
      return absl::OkStatus();
    };
    return timeline_.Enqueue(
        {Work::Kind::kMemset, "a memset", {{target, bytes, /*writable=*/true}}, fill}, stream,
        device);
  });
}

// Streams and events.

absl::StatusOr<gpu::Stream> Simulator::CreateStream() {
  return Enter(
      [&](int device) -> absl::StatusOr<gpu::Stream> { return timeline_.CreateStream(device); });
}

absl::Status Simulator::DestroyStream(gpu::Stream stream) {
  return Enter([&](int) { return timeline_.DestroyStream(stream); });
}

bool Simulator::IsCapturing(gpu::Stream stream) {
  const std::scoped_lock lock(mutex_);
  return timeline_.IsCapturing(stream);
}

absl::Status Simulator::Enqueue(Work work, gpu::Stream stream) {
  return Enter([&](int device) { return timeline_.Enqueue(std::move(work), stream, device); });
}

absl::Status Simulator::Await(const Clock& moment) {
  HILO_RETURN_IF_ERROR(timeline_.RefuseInCapture("a synchronization"));
  while (true) {
    const absl::StatusOr<bool> reached = timeline_.RunUntil(moment);
    if (!reached.ok() || *reached) {
      changed_.notify_all();
      return reached.status();
    }
    changed_.wait_for(mutex_, kPollInterval);
  }
}

absl::StatusOr<Clock> Simulator::EndOf(gpu::Stream stream) {
  return Enter([&](int) { return timeline_.EndOf(stream); });
}

absl::Status Simulator::Synchronize(const Clock& moment) {
  return Enter([&](int) { return Await(moment); });
}

absl::Status Simulator::SynchronizeStream(gpu::Stream stream) {
  return Enter([&](int) {
    const absl::StatusOr<Clock> end = timeline_.EndOf(stream);
    return end.ok() ? Await(*end) : end.status();
  });
}

absl::StatusOr<gpu::Event> Simulator::CreateEvent(bool timed) {
  return Enter([&](int device) -> absl::StatusOr<gpu::Event> {
    return timeline_.CreateEvent(timed, device);
  });
}

absl::Status Simulator::DestroyEvent(gpu::Event event) {
  return Enter([&](int) { return timeline_.DestroyEvent(event); });
}

absl::Status Simulator::RecordEvent(gpu::Event event, gpu::Stream stream) {
  return Enter([&](int) { return timeline_.RecordEvent(event, stream); });
}

absl::Status Simulator::WaitEvent(gpu::Stream stream, gpu::Event event) {
  return Enter([&](int) { return timeline_.WaitEvent(stream, event); });
}

absl::Status Simulator::SynchronizeEvent(gpu::Event event) {
  return Enter([&](int) {
    const absl::StatusOr<Clock> moment = timeline_.MomentOf(event);
    return moment.ok() ? Await(*moment) : moment.status();
  });
}

absl::StatusOr<bool> Simulator::QueryEvent(gpu::Event event) {
  return Enter([&](int) -> absl::StatusOr<bool> {
    HILO_RETURN_IF_ERROR(timeline_.RefuseInCapture("a query"));
    HILO_ASSIGN_OR_RETURN(const Clock moment, timeline_.MomentOf(event));
    // A host that polls must see progress, but no more than that.
    return timeline_.RunUntil(moment, /*steps=*/1);
  });
}

absl::StatusOr<float> Simulator::ElapsedMilliseconds(gpu::Event start, gpu::Event end) {
  return Enter([&](int) { return timeline_.ElapsedMilliseconds(start, end); });
}

// Code.

absl::StatusOr<gpu::CodeModule> Simulator::LoadImage(std::string_view image) {
  return Enter([&](int device) -> absl::StatusOr<gpu::CodeModule> {
    if (image.starts_with("//") || image.starts_with(".version")) {
      if (IsTooNewForCuda(image)) return Refusal(kPtxTooNew, "the PTX is after version 8.0");
      return Refusal(kInvalidPtx, "the simulator cannot compile PTX");
    }
    const absl::StatusOr<Trailer> trailer = SplitTrailer(image);
    if (!trailer.ok()) return Refusal(kInvalidImage, trailer.status().message());
    if (IsTooNewForRocm(image)) return Refusal(kInvalidImage, "the code object is after version 5");
    if (trailer->wave_size != description_.wave_size) {
      return Refusal(kNoBinaryForGpu, "the code is for waves of ", trailer->wave_size,
                     " lanes, and those of ", description_.arch, " have ", description_.wave_size);
    }
    if (trailer->arch != description_.arch) {
      return Refusal(kNoBinaryForGpu, "the code is for ", trailer->arch, ", and the device is ",
                     description_.arch);
    }
    absl::StatusOr<std::unique_ptr<KernelLibrary>> library = KernelLibrary::Load(trailer->library);
    if (!library.ok()) return Refusal(kInvalidImage, library.status().message());
    const auto module = static_cast<gpu::CodeModule>(next_handle_++);
    modules_[module] = {device, *std::move(library)};
    return module;
  });
}

absl::Status Simulator::UnloadModule(gpu::CodeModule module) {
  return Enter([&](int device) {
    if (!modules_.contains(module) || modules_[module].device != device) {
      return Refusal(kInvalidHandle, "the module is not loaded on the current device");
    }
    modules_.erase(module);
    std::erase_if(functions_, [&](const auto& entry) { return entry.second.module == module; });
    return absl::OkStatus();
  });
}

absl::StatusOr<gpu::Function> Simulator::GetFunction(gpu::CodeModule module,
                                                     const std::string& symbol) {
  return Enter([&](int) -> absl::StatusOr<gpu::Function> {
    if (!modules_.contains(module)) return Refusal(kInvalidHandle, "the module is not loaded");
    const absl::StatusOr<void*> kernel =
        modules_[module].library->Find(StrCat(kKernelPrefix, symbol));
    if (!kernel.ok()) return Refusal(kNotFound, "the module has no kernel ", symbol);
    const auto function = static_cast<gpu::Function>(next_handle_++);
    functions_[function] = {module, static_cast<const Kernel*>(*kernel), symbol};
    return function;
  });
}

absl::StatusOr<uint32_t> Simulator::ParameterCount(gpu::Function function) {
  return Enter([&](int) -> absl::StatusOr<uint32_t> {
    if (!functions_.contains(function)) return Refusal(kInvalidHandle, "the kernel is not loaded");
    return functions_[function].kernel->parameters;
  });
}

absl::Status Simulator::AllowDynamicSharedMemory(gpu::Function function, uint32_t bytes) {
  return Enter([&](int) {
    if (!functions_.contains(function)) return Refusal(kInvalidHandle, "the kernel is not loaded");
    if (uint64_t{bytes} + functions_[function].kernel->shared_bytes > architecture_.shared_kib
                                                                          << 10) {
      return Refusal(kInvalidValue, "a block of ", description_.arch, " may have ",
                     architecture_.shared_kib, " KiB of shared memory");
    }
    functions_[function].allowed_dynamic_bytes = bytes;
    return absl::OkStatus();
  });
}

absl::Status Simulator::CheckLaunch(const gpu::KernelCall& call,
                                    const FunctionState& function) const {
  const Kernel& kernel = *function.kernel;
  if (call.blocks == 0 || call.blocks > kMaxBlocks) {
    return Refusal(kInvalidValue, "a grid cannot have ", call.blocks, " blocks");
  }
  if (call.threads_per_block == 0 || call.threads_per_block > kMaxThreadsPerBlock) {
    return Refusal(kInvalidValue, "a block cannot have ", call.threads_per_block, " threads");
  }
  if (uint64_t{call.blocks} * call.threads_per_block > rules_.max_threads) {
    return Refusal(kInvalidConfiguration, "a grid may have ", rules_.max_threads, " threads");
  }
  if (kernel.max_threads != 0 && call.threads_per_block > kernel.max_threads) {
    return Refusal(rules_.block_exceeds_kernel, "the kernel allows ", kernel.max_threads,
                   " threads in a block");
  }
  if (call.arguments.size_bytes() > kMaxParameterBytes) {
    return Refusal(kInvalidValue, "the arguments take more than ", kMaxParameterBytes, " bytes");
  }
  const uint32_t shared_limit =
      std::min(architecture_.shared_kib << 10, rules_.unasked_shared_bytes);
  if (kernel.shared_bytes > shared_limit) {
    return Refusal(kLaunchOutOfResources, "the kernel has ", kernel.shared_bytes,
                   " bytes of shared memory, and may have ", shared_limit);
  }
  const uint32_t dynamic_limit =
      std::max(shared_limit - kernel.shared_bytes, function.allowed_dynamic_bytes);
  if (call.dynamic_shared_bytes > dynamic_limit) {
    return Refusal(kInvalidValue, "the launch has ", call.dynamic_shared_bytes,
                   " bytes of dynamic shared memory, and may have ", dynamic_limit);
  }
  return absl::OkStatus();
}

absl::Status Simulator::LaunchKernel(const gpu::KernelCall& call, gpu::Stream stream) {
  return Enter([&](int device) {
    const auto found = functions_.find(call.function);
    if (found == functions_.end() || modules_[found->second.module].device != device) {
      return Refusal(kInvalidHandle, "the kernel is not loaded on the current device");
    }
    const FunctionState& function = found->second;
    HILO_RETURN_IF_ERROR(CheckLaunch(call, function));
    if (call.arguments.size() != function.kernel->parameters) {
      return timeline_.LoseDevice(Undefined(function.symbol, " has ", function.kernel->parameters,
                                            " parameters, and gets ", call.arguments.size()));
    }
    if (++devices_[device].launch_calls == options_.refuse_launch) {
      return Refusal(kLaunchOutOfResources,
                     "too many resources requested for launch, by injection");
    }
    QueuedKernel queued{modules_[function.module],
                        function,
                        call.blocks,
                        call.threads_per_block,
                        {call.arguments.begin(), call.arguments.end()},
                        {call.extents.begin(), call.extents.end()},
                        call.dynamic_shared_bytes};
    Work work{Work::Kind::kKernel, StrCat("kernel ", function.symbol), queued.extents};
    work.run = [this, queued = std::move(queued)] { return RunKernel(queued); };
    return timeline_.Enqueue(std::move(work), stream, device);
  });
}

absl::Status Simulator::RunKernel(const QueuedKernel& queued) {
  DeviceState& device = devices_[queued.module.device];
  ++device.counters.launches;
  if (++device.kernels_run == options_.fault_kernel) {
    return Refusal(kIllegalAddress, "an illegal memory access was encountered, by injection");
  }
  std::vector<gpu::Extent> allocations;
  for (size_t i = 0; i < queued.arguments.size() && queued.extents.empty(); ++i) {
    const auto* block = memory_.Find(reinterpret_cast<const std::byte*>(queued.arguments[i]));
    if (block == nullptr || block->device != queued.module.device) continue;
    allocations.push_back({block->data, block->size, /*writable=*/true});
  }
  return RunGrid({.kernel = queued.function.kernel,
                  .name = queued.function.symbol,
                  .blocks = queued.blocks,
                  .threads_per_block = queued.threads_per_block,
                  .dynamic_shared_bytes = queued.dynamic_shared_bytes,
                  .wave_size = static_cast<uint32_t>(description_.wave_size),
                  .architecture = architecture_,
                  .arguments = queued.arguments,
                  .extents = queued.extents.empty() ? allocations : queued.extents,
                  .seed = options_.seed * 1000003 + device.kernels_run * 7919},
                 options_.count_traffic ? &device.counters : nullptr);
}

// Graphs.

absl::Status Simulator::BeginCapture(gpu::Stream stream) {
  return Enter([&](int) { return timeline_.BeginCapture(stream); });
}

absl::StatusOr<gpu::Graph> Simulator::EndCapture(gpu::Stream stream) {
  return Enter([&](int) { return timeline_.EndCapture(stream); });
}

absl::Status Simulator::DestroyGraph(gpu::Graph graph) {
  return Enter([&](int) { return timeline_.DestroyGraph(graph); });
}

absl::StatusOr<gpu::GraphExec> Simulator::InstantiateGraph(gpu::Graph graph) {
  return Enter([&](int) { return timeline_.InstantiateGraph(graph); });
}

absl::Status Simulator::LaunchGraph(gpu::GraphExec exec, gpu::Stream stream) {
  return Enter([&](int device) { return timeline_.LaunchGraph(exec, stream, device); });
}

absl::Status Simulator::DestroyGraphExec(gpu::GraphExec exec) {
  return Enter([&](int) { return timeline_.DestroyGraphExec(exec); });
}

gpu::BlasLibraries Simulator::ListBlas() {
  return options_.has_blas ? gpu::BlasLibraries{{"the simulated BLAS"}} : gpu::BlasLibraries{};
}

}  // namespace hilo::sim
