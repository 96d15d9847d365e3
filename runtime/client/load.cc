// Puts an executable on a device: its kernels, its constants and the probes that were asked for.
#include <set>
#include <utility>

#include "absl/functional/function_ref.h"
#include "ir/random_literal.h"
#include "ir/status.h"
#include "runtime/checks/probes.h"
#include "runtime/client/client_state.h"

namespace hilo {
namespace {

// Random values depend on the shape and the seed alone, since passes may rename a constant. The
// seed's bits are flipped, or the constant would equal a random argument of its shape.
absl::StatusOr<Literal> FillElided(const Shape& shape, std::string_view name,
                                   const LoadOptions& options) {
  if (options.elided_constants == ElidedConstants::kZeros) return Literal::Create(shape);
  if (options.elided_constants == ElidedConstants::kError) {
    return FailedPrecondition("the constant ", name, " ", shape, " is elided ({...}), so its ",
                              "values are unknown; pass --elided_constants=zeros or =random");
  }
  if (shape.is_array()) return RandomLiteral(shape, ~options.seed);
  std::vector<Literal> leaves;
  for (const Shape& leaf : shape.Leaves()) {
    HILO_ASSIGN_OR_RETURN(leaves.emplace_back(), RandomLiteral(leaf, ~options.seed));
  }
  return Literal::FromLeaves(shape, leaves);
}

// The interpreter reads constants from the module itself.
absl::Status FillElidedInSource(const LoadOptions& options, Program& program) {
  std::shared_ptr<Module> module = program.source->Clone();
  module->RemoveUnreachableComputations();
  for (const Computation* computation : module->PostOrder()) {
    for (Instruction* constant : computation->PostOrder()) {
      if (!constant->is(Opcode::kConstant) || !constant->literal().is_elided()) continue;
      HILO_ASSIGN_OR_RETURN(Literal value,
                            FillElided(constant->shape(), constant->name(), options));
      constant->Set(attr::kLiteral, std::move(value));
    }
  }
  program.source = std::move(module);
  return absl::OkStatus();
}

// In any computation that the entry reaches.
bool HasInstruction(const Module& module, absl::FunctionRef<bool(const Instruction&)> is_wanted) {
  std::vector<const Computation*> pending = {module.entry()};
  std::set<const Computation*> seen;  // Abseil's sets would not survive a failure to grow.
  while (!pending.empty()) {
    const Instructions instructions = pending.back()->PostOrder();
    pending.pop_back();
    for (const Instruction* instruction : instructions) {
      if (is_wanted(*instruction)) return true;
      for (const Computation* callee : instruction->called_computations()) {
        if (seen.insert(callee).second) pending.push_back(callee);
      }
    }
  }
  return false;
}

bool HasCommand(const Program& program, absl::FunctionRef<bool(const Command&)> is_wanted) {
  bool found = false;
  Walk(program.root, [&](const Command& command) {
    found = found || is_wanted(command);
    return absl::OkStatus();
  }).IgnoreError();
  return found;
}

// As written, so that every platform counts the same runs, whatever its passes remove.
bool UsesRng(const Module& module) {
  return HasInstruction(module, [](const Instruction& instruction) {
    return instruction.is(Opcode::kRng) || instruction.is(Opcode::kRngGetAndUpdateState);
  });
}

bool CallsAnyOf(const CustomCallRegistry& registry, const Program& program) {
  const Platform platform = program.options.platform;
  if (platform == Platform::kInterpreter) {
    return HasInstruction(*program.source, [&](const Instruction& instruction) {
      return instruction.is(Opcode::kCustomCall) &&
             registry.Find(instruction.Get(attr::kCustomCallTarget), platform).ok();
    });
  }
  return HasCommand(program, [&](const Command& command) {
    const auto* call = command.As<CustomCallCommand>();
    return call != nullptr && registry.Find(call->target, platform).ok();
  });
}

// The interpreter runs all the ranks on the first, so its ranks always exchange data.
bool Communicates(const Program& program) {
  if (program.options.platform == Platform::kInterpreter) return true;
  return HasCommand(program, [](const Command& command) {
    return command.As<CollectiveCommand>() != nullptr && !command.resource_uses().empty();
  });
}

// The leaves of the parameters that the module aliases or lists as donors. The program overwrites
// some of them, and the others are only freed early.
Int64s DonorsOf(const Program& program) {
  const Module& module = *program.source;
  Int64s first_leaves = {0};  // Of each parameter, among the leaves of all.
  for (const Instruction* parameter : module.entry()->parameters()) {
    first_leaves.push_back(first_leaves.back() + parameter->shape().leaf_count());
  }
  std::set<int64_t> donors;
  const auto add_leaves = [&](int64_t parameter, Int64Span index) {
    int64_t first = first_leaves[parameter];
    const Shape* part = &module.entry()->parameters()[parameter]->shape();
    for (const int64_t position : index) {
      for (int64_t i = 0; i < position; ++i) first += part->element(i).leaf_count();
      part = &part->element(position);
    }
    for (int64_t i = 0; i < part->leaf_count(); ++i) donors.insert(first + i);
  };
  for (const Alias& alias : module.header().input_output_alias) {
    add_leaves(alias.operand, alias.operand_index);
  }
  for (const BufferDonor& donor : module.header().buffer_donors) {
    add_leaves(donor.parameter, donor.index);
  }
  for (const Allocation& allocation : program.allocations) {
    if (allocation.donated) donors.insert(allocation.parameter_leaf);
  }
  return {donors.begin(), donors.end()};
}

absl::Status UploadConstants(const LoadOptions& options, LoadedExecutable::State& state) {
  const Program& program = state.executable.program();
  std::vector<Literal> values;
  std::vector<Transfer> transfers;
  for (const Allocation& allocation : program.allocations) {
    void*& address = state.addresses.emplace_back();
    if (allocation.kind != Allocation::Kind::kConstant) {
      state.variable.push_back(static_cast<int32_t>(state.addresses.size() - 1));
      continue;
    }
    HILO_ASSIGN_OR_RETURN(state.constants.emplace_back(),
                          state.device->Allocate(allocation.size, program.peak));
    address = state.constants.back().address();
    Literal& value = values.emplace_back(allocation.constant);
    if (value.is_elided()) {
      HILO_ASSIGN_OR_RETURN(value, FillElided(value.shape(), allocation.name, options));
    }
    const std::span<const std::byte> bytes = value.bytes();
    if (!bytes.empty()) transfers.push_back({address, bytes.data(), std::ssize(bytes)});
  }
  return state.device->Copy(CopyDirection::kToDevice, transfers);
}

}  // namespace

absl::Status LoadOnDevice(const Client::State& client, const LoadOptions& options,
                          LoadedExecutable::State& state) {
  const Program& program = state.executable.program();
  CustomCallRegistry custom_calls = client.all_custom_calls;
  state.mesh = state.executable.mesh();
  state.seed = options.seed;
  state.uses_rng = UsesRng(*program.source);
  state.communicates = state.mesh.size() > 1 && Communicates(program);
  state.has_outside_effects =
      CallsAnyOf(client.options.custom_calls, program) || !options.save_buffers_directory.empty();
  state.donors = DonorsOf(program);
  const bool interprets = program.options.platform == Platform::kInterpreter;
  const bool has_probes =
      !options.flip_instruction.empty() || !options.save_buffers_directory.empty();
  if (interprets && (has_probes || program.options.float_check || program.options.checksums)) {
    return Unimplemented("the interpreter has no commands, so it has no --float_check, ",
                         "--checksums, --save_buffers or --inject=flip; use --platform=cpu");
  }
  if (interprets) {
    HILO_RETURN_IF_ERROR(FillElidedInSource(options, state.altered.emplace(program)));
    state.altered->options.num_replicas = state.mesh.replicas;
  } else if (has_probes) {
    HILO_RETURN_IF_ERROR(AddProbes(options, state.altered.emplace(program), custom_calls));
  }
  HILO_ASSIGN_OR_RETURN(state.program, state.device->device().Load(
                                           state.altered ? *state.altered : program, custom_calls));
  const Computation& entry = *program.source->entry();
  for (const Instruction* parameter : entry.parameters()) {
    for (const Shape& leaf : parameter->shape().Leaves()) state.parameter_shapes.push_back(leaf);
  }
  state.result_shapes = entry.root()->shape().WithoutLayouts().Leaves();
  return UploadConstants(options, state);
}

}  // namespace hilo
