// One execution: from the arguments, through the memory of a run, to the results.
#include <array>
#include <atomic>
#include <utility>

#include "ir/rng_state.h"
#include "ir/status.h"
#include "runtime/checks/check_log.h"
#include "runtime/client/client_state.h"
#include "runtime/collectives/communicator.h"

namespace hilo {
namespace {

// Generated code reads the flag as one byte.
static_assert(sizeof(std::atomic<bool>) == 1 && std::atomic<bool>::is_always_lock_free);
constexpr std::atomic<bool> kNeverCancelled = false;

absl::Status AlreadyDonated(const Buffer::State& buffer) {
  return FailedPrecondition("the buffer ", buffer.shape,
                            " has been donated to an execution, and cannot be used again");
}

class Run {
 public:
  Run(const LoadedExecutable::State& loaded, absl::Span<const Buffer> arguments,
      const ExecuteOptions& options)
      : loaded_(loaded),
        program_(loaded.executable.program()),
        arguments_(arguments),
        options_(options),
        addresses_(loaded.addresses.begin(), loaded.addresses.end()),
        owned_(addresses_.size()) {}

  // An error here leaves every argument as it was.
  absl::Status AcceptArguments() {
    if (arguments_.size() != loaded_.parameter_shapes.size()) {
      return InvalidArgument(program_.source->name(), " takes ", loaded_.parameter_shapes.size(),
                             " buffers, one for each leaf of its parameters, but got ",
                             arguments_.size());
    }
    const int64_t ranks = options_.communicator ? options_.communicator->mesh().size() : 1;
    if (ranks != loaded_.mesh.size()) {
      return InvalidArgument(program_.source->name(), " runs on ", loaded_.mesh.size(),
                             " ranks, but this execution has ", ranks,
                             "; hilo-run and hilo-exec run several");
    }
    for (const int32_t i : loaded_.variable) {
      const Allocation& allocation = program_.allocations[i];
      if (allocation.kind != Allocation::Kind::kParameter) continue;
      if (const absl::Status status = AcceptArgument(allocation); !status.ok()) {
        return WithContext(
            status, StrCat("argument ", allocation.parameter_leaf, " (", allocation.name, ")"));
      }
    }
    return absl::OkStatus();
  }

  absl::Status Perform() {
    holds_.KeepDonations();
    rng_run_ = options_.rng_run ? *options_.rng_run : loaded_.TakeRngRun();
    for (const int32_t i : loaded_.variable) {
      const Allocation& allocation = program_.allocations[i];
      if (IsDonated(allocation)) owned_[i] = std::move(ArgumentOf(allocation).memory);
    }
    for (const int32_t i : loaded_.variable) HILO_RETURN_IF_ERROR(Provide(i));
    HILO_RETURN_IF_ERROR(loaded_.program->Run({.allocations = addresses_,
                                               .profile = options_.profile,
                                               .communicator = options_.communicator,
                                               .cancel = options_.cancel,
                                               .device = loaded_.device.get(),
                                               .seed = loaded_.seed,
                                               .rng_run = rng_run_}));
    return options_.check_log != nullptr ? ReadLog() : absl::OkStatus();
  }

  std::vector<Buffer> TakeResults(const absl::Status& status) {
    std::vector<Buffer> results;
    results.reserve(program_.results.size());
    for (const int32_t allocation : program_.results) {
      results.emplace_back(std::make_shared<Buffer::State>(
          loaded_.device, loaded_.result_shapes[results.size()],
          status.ok() ? std::move(owned_[allocation]) : DeviceMemory(), status));
    }
    return results;
  }

 private:
  bool IsDonated(const Allocation& allocation) const {
    return allocation.donated && options_.donate;
  }
  Buffer::State& ArgumentOf(const Allocation& parameter) const {
    return arguments_[parameter.parameter_leaf].state();
  }

  absl::Status AcceptArgument(const Allocation& parameter) {
    Buffer::State& buffer = ArgumentOf(parameter);
    const Shape& shape = loaded_.parameter_shapes[parameter.parameter_leaf];
    if (buffer.shape != shape) {
      return InvalidArgument("the parameter is ", shape, " but the buffer is ", buffer.shape);
    }
    if (buffer.device != loaded_.device) {
      return InvalidArgument("the buffer is on another device or client than the executable, ",
                             "which is on ", loaded_.device->device().name());
    }
    return IsDonated(parameter) ? holds_.HoldToDonate(buffer) : holds_.HoldToRead(buffer);
  }

  // Gives allocation `i` its address, and the contents that the program expects there.
  absl::Status Provide(int32_t i) {
    switch (program_.allocations[i].kind) {
      case Allocation::Kind::kParameter: return ProvideArgument(i);
      case Allocation::Kind::kRngState: return ProvideRngState(i);
      case Allocation::Kind::kCancelFlag:
        addresses_[i] =
            const_cast<std::atomic<bool>*>(options_.cancel ? options_.cancel : &kNeverCancelled);
        return absl::OkStatus();
      default: return Allocate(i);
    }
  }

  absl::Status Allocate(int32_t i) {
    HILO_ASSIGN_OR_RETURN(owned_[i],
                          loaded_.device->Allocate(program_.allocations[i].size, program_.peak));
    addresses_[i] = owned_[i].address();
    return absl::OkStatus();
  }

  absl::Status AllocateCopy(int32_t i, CopyDirection direction, const void* source) {
    HILO_RETURN_IF_ERROR(Allocate(i));
    const Transfer copy = {addresses_[i], source, owned_[i].size()};
    return copy.bytes > 0 ? loaded_.device->Copy(direction, {&copy, 1}) : absl::OkStatus();
  }

  absl::Status ProvideArgument(int32_t i) {
    const Allocation& parameter = program_.allocations[i];
    const Buffer::State& argument = ArgumentOf(parameter);
    if (!argument.error.ok()) return argument.error;
    if (parameter.donated && !options_.donate) {
      return AllocateCopy(i, CopyDirection::kWithinDevice, argument.memory.address());
    }
    addresses_[i] = parameter.donated ? owned_[i].address() : argument.memory.address();
    return absl::OkStatus();
  }

  absl::Status ProvideRngState(int32_t i) {
    const int64_t rank = options_.communicator ? options_.communicator->rank() : 0;
    const std::array<uint64_t, 2> state = InitialRngState(loaded_.seed, rng_run_, rank);
    return AllocateCopy(i, CopyDirection::kToDevice, state.data());
  }

  absl::Status ReadLog() {
    const std::byte* base = nullptr;
    for (const int32_t i : loaded_.variable) {
      if (program_.allocations[i].kind != Allocation::Kind::kCheckLog) continue;
      base = static_cast<const std::byte*>(addresses_[i]);
    }
    const auto read = [&](std::span<const LogRange> ranges) {
      std::vector<Transfer> transfers;
      for (const auto& [offset, words] : ranges) {
        transfers.push_back({words.data(), base + offset, std::ssize(std::as_bytes(words))});
      }
      return loaded_.device->Copy(CopyDirection::kToHost, transfers);
    };
    // The log may outlive the executable, whose sites it shares.
    const auto owner = std::make_shared<Executable>(loaded_.executable);
    HILO_ASSIGN_OR_RETURN(*options_.check_log, ReadCheckLog({owner, &program_.check_sites}, read));
    return absl::OkStatus();
  }

  const LoadedExecutable::State& loaded_;
  const Program& program_;
  const absl::Span<const Buffer> arguments_;
  const ExecuteOptions& options_;
  BufferHolds holds_;
  uint64_t rng_run_ = 0;
  // Both by allocation.
  absl::InlinedVector<void*, 16> addresses_;
  absl::InlinedVector<DeviceMemory, 16> owned_;
};

}  // namespace

BufferHolds::~BufferHolds() {
  for (Buffer::State* buffer : read_) buffer->readers.fetch_sub(1, std::memory_order_release);
  for (Buffer::State* buffer : donated_) buffer->readers = 0;
}

absl::Status BufferHolds::HoldToRead(Buffer::State& buffer) {
  int readers = buffer.readers.load(std::memory_order_relaxed);
  do {
    if (readers == Buffer::State::kDonated) return AlreadyDonated(buffer);
  } while (!buffer.readers.compare_exchange_weak(readers, readers + 1));
  read_.push_back(&buffer);
  return absl::OkStatus();
}

absl::Status BufferHolds::HoldToDonate(Buffer::State& buffer) {
  int readers = 0;
  if (!buffer.readers.compare_exchange_strong(readers, Buffer::State::kDonated)) {
    if (readers == Buffer::State::kDonated) return AlreadyDonated(buffer);
    return FailedPrecondition("the buffer ", buffer.shape, " cannot be donated while another ",
                              "argument, execution or transfer is reading it");
  }
  donated_.push_back(&buffer);
  return absl::OkStatus();
}

absl::Status Buffer::Await() const {
  return state_->readers == State::kDonated ? AlreadyDonated(*state_) : state_->error;
}

absl::StatusOr<std::vector<Buffer>> ExecuteLoaded(const LoadedExecutable::State& loaded,
                                                  absl::Span<const Buffer> arguments,
                                                  const ExecuteOptions& options) {
  Run run(loaded, arguments, options);
  absl::Status status = run.AcceptArguments();
  const bool accepted = status.ok();
  if (accepted) status = run.Perform();
  if (!status.ok()) {
    if (options.communicator != nullptr) options.communicator->Abort(status);
    if (!accepted || loaded.result_shapes.empty()) return status;
  }
  return run.TakeResults(status);
}

}  // namespace hilo
