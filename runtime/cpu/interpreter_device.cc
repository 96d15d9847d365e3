#include "runtime/cpu/interpreter_device.h"

#include <algorithm>
#include <utility>

#include "ir/dynamic/padder.h"
#include "ir/host_transfers.h"
#include "ir/inference/checks.h"
#include "ir/interpreter/arrays.h"
#include "ir/interpreter/interpreter.h"
#include "ir/status.h"
#include "runtime/collectives/communicator.h"
#include "runtime/cpu/host_device.h"
#include "runtime/device/managed_device.h"

namespace hilo {
namespace {

using Addresses = std::vector<void*>;

using interpreter::MajorToMinor;
using interpreter::Transposed;

// The number of the leaves before the part at `index`.
int64_t LeavesBefore(const Shape& shape, Int64Span index) {
  int64_t count = 0;
  const Shape* part = &shape;
  for (const int64_t chosen : index) {
    for (int64_t i = 0; i < chosen; ++i) count += part->element(i).leaf_count();
    part = &part->element(chosen);
  }
  return count;
}

// The leaves of the operands, each transposed into the order that the call wants it stored in.
absl::StatusOr<std::vector<Literal>> StoredOperands(const Instruction& call,
                                                    const Literal& operands) {
  Shapes layouts = call.Get(attr::kOperandLayoutConstraints);
  if (layouts.size() != call.operands().size()) {
    layouts.clear();
    for (const Instruction* operand : call.operands()) layouts.push_back(operand->shape());
  }
  const Shapes shapes = Shape::Tuple(std::move(layouts)).Leaves();
  std::vector<Literal> leaves = operands.Leaves();
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!shapes[i].is_array()) continue;
    HILO_ASSIGN_OR_RETURN(leaves[i], Transposed(leaves[i], MajorToMinor(shapes[i])));
  }
  return leaves;
}

class InterpretedProgram final : public LoadedProgram {
 public:
  InterpretedProgram(const Program& program, std::shared_ptr<const Module> module,
                     std::string device, InterpreterOptions options)
      : program_(program),
        module_(std::move(module)),
        device_(std::move(device)),
        options_(std::move(options)) {}

  absl::Status Run(const Execution& execution) override {
    const double start = execution.profile != nullptr ? execution.profile->Now() : 0;
    Addresses own(execution.allocations.begin(), execution.allocations.end());
    const absl::Status status = execution.communicator != nullptr
                                    ? RunAsOneRank(execution, own)
                                    : RunAllRanks(execution, Mesh(), {&own, 1});
    if (absl::IsResourceExhausted(status)) {
      return ResourceExhausted(status.message(), NoteLargest(program_.peak));
    }
    HILO_RETURN_IF_ERROR(status);
    if (execution.profile != nullptr) {
      execution.profile->Add({program_.source->name(), device_, start, execution.profile->Now()});
    }
    return absl::OkStatus();
  }

 private:
  // The interpreter runs a whole mesh on one thread. So each rank sends its arguments to rank 0,
  // and waits for its results.
  absl::Status RunAsOneRank(const Execution& execution, const Addresses& own) const {
    Communicator& link = *execution.communicator;
    const std::string& name = program_.source->name();
    std::vector<Message> arguments;
    std::vector<Message> results;
    const auto add_messages = [&](int64_t peer, const Addresses& addresses) {
      for (size_t i = 0; i < addresses.size(); ++i) {
        const Allocation& allocation = program_.allocations[i];
        (allocation.kind == Allocation::Kind::kParameter ? arguments : results)
            .push_back({peer, std::span(static_cast<std::byte*>(addresses[i]), allocation.size)});
      }
    };
    if (link.rank() != 0) {
      add_messages(0, own);
      HILO_RETURN_IF_ERROR(link.Exchange(name, arguments, {}));
      return link.Exchange(name, {}, results);
    }
    std::vector<Literal> storage;
    std::vector<Addresses> ranks = {own};
    for (int64_t rank = 1; rank < link.mesh().size(); ++rank) {
      Addresses& addresses = ranks.emplace_back();
      for (const Allocation& allocation : program_.allocations) {
        HILO_ASSIGN_OR_RETURN(storage.emplace_back(),
                              Literal::Create(Shape(ElementType::kU8, {allocation.size})));
        addresses.push_back(storage.back().mutable_bytes().data());
      }
      add_messages(rank, addresses);
    }
    HILO_RETURN_IF_ERROR(link.Exchange(name, {}, arguments));
    HILO_RETURN_IF_ERROR(RunAllRanks(execution, link.mesh(), ranks));
    return link.Exchange(name, results, {});
  }

  absl::Status RunAllRanks(const Execution& execution, Mesh mesh,
                           std::span<const Addresses> ranks) const {
    std::vector<std::vector<Literal>> arguments;
    for (const Addresses& addresses : ranks) {
      HILO_ASSIGN_OR_RETURN(arguments.emplace_back(), ReadArguments(addresses));
    }
    InterpreterOptions options = options_;
    options.cancel = execution.cancel;
    options.seed = execution.seed;
    options.rng_run = execution.rng_run;
    HILO_ASSIGN_OR_RETURN(const std::vector<Literal> results,
                          InterpretOnMesh(*module_, mesh, arguments, options));
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      const std::vector<Literal> leaves = results[rank].Leaves();
      for (size_t i = 0; i < leaves.size(); ++i) {
        HILO_CHECK(leaves[i].bytes().size() == program_.allocations[program_.results[i]].size);
        std::ranges::copy(leaves[i].bytes(),
                          static_cast<std::byte*>(ranks[rank][program_.results[i]]));
      }
    }
    return absl::OkStatus();
  }

  // The first allocations are the leaves of the parameters, in order.
  absl::StatusOr<std::vector<Literal>> ReadArguments(const Addresses& addresses) const {
    std::vector<Literal> arguments;
    auto address = addresses.begin();
    for (const Instruction* parameter : program_.source->entry()->parameters()) {
      std::vector<Literal> leaves;
      for (const Shape& shape : parameter->shape().Leaves()) {
        HILO_ASSIGN_OR_RETURN(leaves.emplace_back(), Literal::Create(shape));
        const std::span<std::byte> bytes = leaves.back().mutable_bytes();
        std::copy_n(static_cast<const std::byte*>(*address++), bytes.size(), bytes.begin());
      }
      arguments.push_back(Literal::FromLeaves(parameter->shape(), leaves));
    }
    return arguments;
  }

  const Program& program_;
  const std::shared_ptr<const Module>
      module_;  // Its source, without dynamic shapes and host transfers.
  const std::string device_;
  const InterpreterOptions options_;
};

class InterpreterDevice final : public HostDevice {
 public:
  InterpreterDevice(int ordinal, std::shared_ptr<HostAllocator> allocator, int64_t memory_limit)
      : HostDevice(StrCat("interpreter:", ordinal), std::move(allocator)),
        memory_limit_(memory_limit) {}

  absl::StatusOr<std::unique_ptr<LoadedProgram>> Load(
      const Program& program, const CustomCallRegistry& custom_calls) override {
    InterpreterOptions options;
    if (memory_limit_ > 0) options.memory_limit = memory_limit_;
    // Shared, as each run copies the options.
    const auto registry = std::make_shared<const CustomCallRegistry>(custom_calls);
    options.custom_call = [registry](const Instruction& call, std::span<const Literal> operands) {
      return CallRegistered(*registry, call, operands);
    };
    std::shared_ptr<const Module> module = program.source;
    if (HasDynamicShapes(*module) || HasHostTransfers(*module)) {
      std::unique_ptr<Module> lowered = module->Clone();
      HILO_RETURN_IF_ERROR(PadDynamicShapes(*lowered).status());
      HILO_RETURN_IF_ERROR(LowerHostTransfers(*lowered).status());
      module = std::move(lowered);
    }
    return std::make_unique<InterpretedProgram>(program, std::move(module), name(),
                                                std::move(options));
  }

 private:
  int64_t memory_limit_;
};

}  // namespace

// Gives the function what compiled code would: arrays in the order of their layouts, and an aliased
// result in the place of its operand.
absl::StatusOr<std::optional<Literal>> CallRegistered(const CustomCallRegistry& registry,
                                                      const Instruction& call,
                                                      std::span<const Literal> operands) {
  const absl::StatusOr<CustomCall> target =
      registry.Find(call.Get(attr::kCustomCallTarget), Platform::kInterpreter);
  if (!target.ok()) return std::nullopt;
  const Literal all = Literal::Tuple({operands.begin(), operands.end()});
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> stored, StoredOperands(call, all));
  std::vector<ArrayView> inputs;
  for (const Literal& leaf : stored) {
    inputs.push_back({const_cast<std::byte*>(leaf.bytes().data()), leaf.shape()});
  }
  const Shapes shapes = call.shape().Leaves();
  std::vector<Literal> leaves;
  std::vector<ArrayView> outputs;
  for (Shape shape : shapes) {
    if (shape.is_array()) shape = {shape.type(), Select(shape.dimensions(), MajorToMinor(shape))};
    HILO_ASSIGN_OR_RETURN(leaves.emplace_back(), Literal::Create(shape));
    outputs.push_back({leaves.back().mutable_bytes().data(), shape});
  }
  for (const Alias& alias : call.Get(attr::kOutputToOperandAliasing)) {
    const int64_t from =
        LeavesBefore(all.shape(), Concatenated({alias.operand}, alias.operand_index));
    const int64_t to = LeavesBefore(call.shape(), alias.output_index);
    const Shape& aliased = *inference::FindSubshape(call.shape(), alias.output_index);
    for (int64_t i = 0; i < aliased.leaf_count(); ++i) {
      std::ranges::copy(stored[from + i].bytes(), static_cast<std::byte*>(outputs[to + i].data));
      inputs[from + i].data = outputs[to + i].data;
    }
  }
  HILO_RETURN_IF_ERROR(target->host({inputs, outputs, call.Get(attr::kBackendConfig)}));
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!shapes[i].is_array()) continue;
    HILO_ASSIGN_OR_RETURN(leaves[i],
                          Transposed(leaves[i], InversePermutation(MajorToMinor(shapes[i]))));
  }
  return Literal::FromLeaves(call.shape(), leaves);
}

std::vector<std::unique_ptr<Device>> CreateInterpreterDevices(const ClientOptions& options) {
  const auto allocator = std::make_shared<HostAllocator>(options);
  std::vector<std::unique_ptr<Device>> devices;
  for (int i = 0; i < options.devices; ++i) {
    devices.push_back(std::make_unique<InterpreterDevice>(i, allocator, options.memory_limit));
  }
  return devices;
}

}  // namespace hilo
