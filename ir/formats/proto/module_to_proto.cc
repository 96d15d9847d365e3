#include <algorithm>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/formats/near_name.h"
#include "ir/formats/parser.h"
#include "ir/formats/proto/attribute_codec.h"
#include "ir/formats/proto/module_codec.h"
#include "ir/formats/proto/opaque_codec.h"
#include "ir/formats/proto/sharding_codec.h"
#include "ir/formats/proto/unique_names.h"
#include "ir/mesh.h"
#include "ir/partitioning.h"
#include "ir/status.h"

namespace hilo {
namespace {

// { {"old"} : {"new"}, "a module that recovers the one from the other" ... }
absl::Status ReadRecoveryTable(std::string_view text, hlo::RecoveryTable& proto) {
  Scanner in(text);
  in.Expect('{');
  while (in.ok() && !in.Accept('}')) {
    hlo::RecoveryTable::Entry& entry = *proto.add_entries();
    ReadOriginalArray(in, *entry.mutable_old_original_array());
    in.Expect(':');
    ReadOriginalArray(in, *entry.mutable_new_original_array());
    if (!in.Accept(',')) continue;
    HILO_ASSIGN_OR_RETURN(const std::unique_ptr<Module> module, ParseModule(in.String()));
    if (std::ranges::count(module->header().other, kRecoveryTableKey,
                           &StringPairs::value_type::first)) {
      return InvalidArgument("a module in it has a table of its own");
    }
    HILO_RETURN_IF_ERROR(ToProto(*module, *entry.mutable_recovery_module()));
  }
  return in.status();
}

absl::Status WriteProgramShape(const ProgramShape& shape, hlo::ProgramShape& proto) {
  for (const Shape& parameter : shape.parameters) {
    proto.add_parameter_names(StrCat("p", proto.parameters_size()));
    HILO_RETURN_IF_ERROR(ToProto(parameter, *proto.add_parameters()));
  }
  return ToProto(shape.result, *proto.mutable_result());
}

ProgramShape ProgramShapeOf(const Computation& computation) {
  ProgramShape shape{.result = computation.root()->shape()};
  for (const Instruction* parameter : computation.parameters()) {
    shape.parameters.push_back(parameter->shape());
  }
  return shape;
}

// XLA wants an id for each device. They are the ranks.
absl::Status WriteDeviceAssignment(Mesh mesh, hlo::DeviceAssignment& proto) {
  constexpr int64_t kMostDevices = 1 << 22;
  if (mesh.replicas > kMostDevices / mesh.partitions) {
    return InvalidArgument("cannot write ", mesh.replicas, " replicas of ", mesh.partitions,
                           " partitions as a proto, which lists each device");
  }
  proto.set_replica_count(static_cast<int32_t>(mesh.replicas));
  proto.set_computation_count(static_cast<int32_t>(mesh.partitions));
  for (int64_t partition = 0; partition < mesh.partitions; ++partition) {
    hlo::DeviceAssignment::Partition& devices = *proto.add_computation_devices();
    for (int64_t replica = 0; replica < mesh.replicas; ++replica) {
      devices.add_replica_device_ids(mesh.Rank(replica, partition));
    }
  }
  return absl::OkStatus();
}

// PJRT's callers learn from these how a partitioned module takes and gives its arrays.
absl::Status WriteEntryShardings(const Computation& entry, hlo::Module& proto) {
  if (!entry.root()->Has(attr::kSharding)) return absl::OkStatus();
  for (const Instruction* parameter : entry.parameters()) {
    HILO_RETURN_IF_ERROR(
        ToProto(parameter->Get(attr::kSharding), *proto.add_spmd_parameters_shardings()));
  }
  return ToProto(entry.root()->Get(attr::kSharding), *proto.mutable_spmd_output_sharding());
}

absl::Status WriteHeader(const Module& module, hlo::Module& proto) {
  const ModuleHeader& header = module.header();
  proto.set_name(header.name);
  if (header.replica_count > 1 || header.num_partitions > 1) {
    HILO_RETURN_IF_ERROR(WriteDeviceAssignment({header.replica_count, header.num_partitions},
                                               *proto.mutable_device_assignment()));
  }
  if (module.mesh().partitions > 1)
    HILO_RETURN_IF_ERROR(WriteEntryShardings(*module.entry(), proto));
  for (const Alias& alias : header.input_output_alias) {
    hlo::Aliases::Entry& to = *proto.mutable_input_output_alias()->add_entries();
    ToProto(alias.output_index, *to.mutable_output_shape_index());
    to.set_parameter_number(alias.operand);
    ToProto(alias.operand_index, *to.mutable_parameter_shape_index());
    to.set_kind(alias.must_alias ? hlo::Aliases::MUST_ALIAS : hlo::Aliases::MAY_ALIAS);
  }
  for (const BufferDonor& donor : header.buffer_donors) {
    hlo::Donors::Entry& to = *proto.mutable_buffer_donor()->add_entries();
    to.set_parameter_number(donor.parameter);
    ToProto(donor.index, *to.mutable_parameter_shape_index());
  }
  ToProto(FrontendAttributesToWrite(module), *proto.mutable_frontend_attributes());
  ToProto(header.stack_frames, *proto.mutable_stack_frame_index());
  if (proto.stack_frame_index().ByteSizeLong() == 0) proto.clear_stack_frame_index();
  for (const auto& [key, value] : header.other) {
    if (key != kRecoveryTableKey) continue;
    HILO_RETURN_IF_ERROR(
        WithContext(ReadRecoveryTable(value, *proto.mutable_original_value_recovery_table()), key));
  }
  return WriteProgramShape(
      header.entry_computation_layout.value_or(ProgramShapeOf(*module.entry())),
      *proto.mutable_host_program_shape());
}

class ProtoWriter {
 public:
  explicit ProtoWriter(hlo::Module& proto) : proto_(proto) {}

  absl::Status Write(const Module& module) {
    HILO_RETURN_IF_ERROR(WriteHeader(module, proto_));
    const std::vector<Computation*> computations = module.PostOrder();
    for (const Computation* computation : computations) {
      HILO_RETURN_IF_ERROR(WriteComputation(*computation, *proto_.add_computations()));
    }
    const hlo::Computation& entry = *written_.at(module.entry());
    proto_.set_entry_computation_name(entry.name());
    proto_.set_entry_computation_id(entry.id());
    if (!module.header().is_scheduled) return absl::OkStatus();
    for (const hlo::Computation& computation : proto_.computations()) {
      if (computation.is_fusion_computation()) continue;
      hlo::Schedule::Entry& sequence = *proto_.mutable_schedule()->add_sequences();
      sequence.set_key(computation.id());
      for (const hlo::Instruction& instruction : computation.instructions()) {
        sequence.mutable_value()->add_instruction_ids(instruction.id());
      }
    }
    return absl::OkStatus();
  }

 private:
  absl::Status WriteComputation(const Computation& computation, hlo::Computation& proto) {
    written_[&computation] = &proto;
    proto.set_name(computation_names_.Take(computation.name()));
    proto.set_id(proto_.computations_size());
    proto.set_execution_thread(
        computation.execution_thread().empty() ? "main" : computation.execution_thread());
    ids_.assign(computation.id_bound(), 0);
    for (const Instruction* instruction : computation.PostOrder()) {
      ids_[instruction->id()] = proto.id() << 32 | proto.instructions_size();
      const absl::Status status = WriteInstruction(*instruction, *proto.add_instructions());
      if (!status.ok()) {
        return WithContext(status,
                           StrCat("cannot write ", Quoted(instruction->name()), " as a proto"));
      }
    }
    proto.set_root_id(ids_[computation.root()->id()]);
    return WriteProgramShape(ProgramShapeOf(computation), *proto.mutable_program_shape());
  }

  absl::Status WriteInstruction(const Instruction& instruction, hlo::Instruction& proto) {
    proto.set_name(instruction_names_.Take(instruction.name()));
    proto.set_opcode(std::string(Name(instruction.opcode())));
    proto.set_id(ids_[instruction.id()]);
    for (const Instruction* operand : instruction.operands())
      proto.add_operand_ids(ids_[operand->id()]);
    for (const Instruction* predecessor : instruction.control_predecessors()) {
      proto.add_control_predecessor_ids(ids_[predecessor->id()]);
    }
    for (const Computation* callee : instruction.called_computations()) {
      hlo::Computation& called = *written_.at(callee);
      proto.add_called_computation_ids(called.id());
      if (instruction.is(Opcode::kFusion)) called.set_is_fusion_computation(true);
    }
    // A proto lists a loop's body before its condition.
    if (instruction.is(Opcode::kWhile))
      std::ranges::reverse(*proto.mutable_called_computation_ids());
    if (instruction.metadata()) {
      HILO_RETURN_IF_ERROR(ToProto(*instruction.metadata(), *proto.mutable_metadata()));
    }
    HILO_RETURN_IF_ERROR(ToProto(instruction.shape(), *proto.mutable_shape()));
    return AttributesToProto(instruction, proto);
  }

  hlo::Module& proto_;
  absl::flat_hash_map<const Computation*, hlo::Computation*> written_;
  Int64s ids_;  // In the proto, by Instruction::id(), for the computation being written.
  UniqueNames computation_names_;
  UniqueNames instruction_names_;
};

}  // namespace

absl::Status ToProto(const Module& module, hlo::Module& proto) {
  return ProtoWriter(proto).Write(module);
}

}  // namespace hilo
