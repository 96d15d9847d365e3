#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/formats/near_name.h"
#include "ir/formats/printer.h"
#include "ir/formats/proto/attribute_codec.h"
#include "ir/formats/proto/module_codec.h"
#include "ir/formats/proto/opaque_codec.h"
#include "ir/formats/proto/unique_names.h"
#include "ir/formats/text/other_releases.h"
#include "ir/partitioning.h"
#include "ir/status.h"

namespace hilo {
namespace {

// The high half of an instruction's id is that of its computation, which references may leave out.
using InstructionsById = absl::flat_hash_map<uint32_t, Instruction*>;

absl::StatusOr<Instructions> Resolve(const ProtoInt64s& ids, const InstructionsById& known,
                                     std::string_view role) {
  Instructions instructions;
  for (int64_t id : ids) {
    const auto found = known.find(static_cast<uint32_t>(id));
    if (found == known.end()) {
      return InvalidArgument("its ", role, " has the id ", id,
                             ", which no earlier instruction has");
    }
    instructions.push_back(found->second);
  }
  return instructions;
}

absl::StatusOr<std::string> SpellRecoveryTable(const hlo::RecoveryTable& proto) {
  std::string out = "{";
  for (const hlo::RecoveryTable::Entry& entry : proto.entries()) {
    out += ' ';
    AppendOriginalArray(out, entry.old_original_array());
    out += " : ";
    AppendOriginalArray(out, entry.new_original_array());
    if (!entry.has_recovery_module()) continue;
    // Tables within tables are refused, since each level would double the backslashes in the text.
    if (entry.recovery_module().original_value_recovery_table().entries_size() > 0) {
      return InvalidArgument("a module in the recovery table has a table of its own");
    }
    HILO_ASSIGN_OR_RETURN(const std::unique_ptr<Module> module, FromProto(entry.recovery_module()));
    out += ", ";
    AppendString(out, Print(*module));
  }
  return out + " }";
}

absl::Status ReadHeader(const hlo::Module& proto, ModuleHeader& header) {
  header.name = UniqueNames().Take(proto.name());
  header.is_scheduled = proto.has_schedule();
  header.replica_count = std::max(proto.device_assignment().replica_count(), 1);
  header.num_partitions = std::max(proto.device_assignment().computation_count(), 1);
  if (proto.host_program_shape().has_result()) {
    ProgramShape& shape = header.entry_computation_layout.emplace();
    HILO_ASSIGN_OR_RETURN(shape.parameters, FromProto(proto.host_program_shape().parameters()));
    HILO_ASSIGN_OR_RETURN(shape.result, FromProto(proto.host_program_shape().result()));
  }
  for (const hlo::Aliases::Entry& alias : proto.input_output_alias().entries()) {
    header.input_output_alias.push_back(
        {FromProto(alias.output_shape_index()), alias.parameter_number(),
         FromProto(alias.parameter_shape_index()), alias.kind() == hlo::Aliases::MUST_ALIAS});
  }
  for (const hlo::Donors::Entry& donor : proto.buffer_donor().entries()) {
    header.buffer_donors.push_back(
        {donor.parameter_number(), FromProto(donor.parameter_shape_index())});
  }
  header.frontend_attributes = FromProto(proto.frontend_attributes());
  if (proto.original_value_recovery_table().entries_size() > 0) {
    HILO_ASSIGN_OR_RETURN(std::string table,
                          SpellRecoveryTable(proto.original_value_recovery_table()));
    header.other.emplace_back(kRecoveryTableKey, std::move(table));
  }
  HILO_ASSIGN_OR_RETURN(header.stack_frames, FromProto(proto.stack_frame_index()));
  return absl::OkStatus();
}

class ProtoReader {
 public:
  explicit ProtoReader(const hlo::Module& proto) : proto_(proto) {}

  absl::StatusOr<std::unique_ptr<Module>> Read() {
    HILO_RETURN_IF_ERROR(WithContext(ReadHeader(proto_, module_->header()), "the proto's header"));
    for (const hlo::Schedule::Entry& entry : proto_.schedule().sequences()) {
      schedules_[entry.key()] = &entry.value().instruction_ids();
    }
    for (const hlo::Computation& computation : proto_.computations()) {
      HILO_RETURN_IF_ERROR(WithContext(ReadComputation(computation),
                                       StrCat("computation ", Quoted(computation.name()))));
    }
    const auto entry = computations_.find(proto_.entry_computation_id());
    if (entry == computations_.end()) {
      return InvalidArgument("the proto has no computation with its entry's id, ",
                             proto_.entry_computation_id());
    }
    module_->set_entry(entry->second);
    SettlePartitioning(*module_);
    return std::move(module_);
  }

 private:
  // The computation being read.
  struct Scope {
    Computation& computation;
    int64_t size;
    InstructionsById instructions;
    UniqueNames names;
  };

  absl::Status ReadComputation(const hlo::Computation& proto) {
    Scope scope{*module_->AddComputation(names_.Take(proto.name())), proto.instructions_size()};
    Computation& computation = scope.computation;
    if (proto.execution_thread() != "main")
      computation.set_execution_thread(proto.execution_thread());
    for (const hlo::Instruction& instruction : proto.instructions()) {
      if (const absl::Status status = ReadInstruction(instruction, scope); !status.ok()) {
        return WithContext(status, StrCat("instruction ", Quoted(instruction.name())));
      }
    }
    const auto root = scope.instructions.find(static_cast<uint32_t>(proto.root_id()));
    if (root == scope.instructions.end()) {
      return InvalidArgument("no instruction has its root's id, ", proto.root_id());
    }
    computation.set_root(root->second);
    if (std::ranges::count(computation.parameters(), nullptr)) {
      return InvalidArgument("its parameters are not numbered 0, 1, 2 and so on");
    }
    if (!computations_.emplace(proto.id(), &computation).second) {
      return InvalidArgument("another computation has its id, ", proto.id());
    }
    const auto schedule = schedules_.find(proto.id());
    return schedule == schedules_.end() ? absl::OkStatus()
                                        : ApplySchedule(*schedule->second, scope);
  }

  static absl::Status ApplySchedule(const ProtoInt64s& ids, const Scope& scope) {
    HILO_ASSIGN_OR_RETURN(const Instructions order, Resolve(ids, scope.instructions, "schedule"));
    if (order.size() != scope.size ||
        absl::flat_hash_set<Instruction*>(order.begin(), order.end()).size() != scope.size) {
      return InvalidArgument("its schedule does not list each instruction once");
    }
    scope.computation.SetOrder(order);
    if (scope.computation.PostOrder() == order) return absl::OkStatus();
    return InvalidArgument("its schedule puts an instruction before one that it needs");
  }

  absl::StatusOr<std::vector<Computation*>> ReadCallees(const hlo::Instruction& proto,
                                                        Opcode opcode) {
    std::vector<Computation*> called;
    if (opcode == Opcode::kAsyncUpdate || opcode == Opcode::kAsyncDone) return called;
    for (int64_t id : proto.called_computation_ids()) {
      const auto found = computations_.find(id);
      if (found == computations_.end()) {
        return InvalidArgument("it calls the id ", id, ", which no earlier computation has");
      }
      called.push_back(found->second);
    }
    if (opcode == Opcode::kWhile) std::ranges::reverse(called);  // XLA has the body first.
    return called;
  }

  absl::Status ReadInstruction(const hlo::Instruction& proto, Scope& scope) {
    const std::optional<Opcode> opcode = ParseOpcode(proto.opcode());
    if (!opcode) return InvalidArgument(UnknownOpcodeMessage(proto.opcode()));
    if (const int64_t number = proto.parameter_number(); opcode == Opcode::kParameter) {
      const InstructionSpan known = scope.computation.parameters();
      if (number < 0 || number >= scope.size || (number < known.size() && known[number])) {
        return InvalidArgument("the parameter number ", number, " repeats or is out of range");
      }
    }
    HILO_ASSIGN_OR_RETURN(const Shape shape, FromProto(proto.shape()));
    HILO_ASSIGN_OR_RETURN(const Instructions operands,
                          Resolve(proto.operand_ids(), scope.instructions, "operand"));
    HILO_ASSIGN_OR_RETURN(
        const Instructions predecessors,
        Resolve(proto.control_predecessor_ids(), scope.instructions, "control predecessor"));
    HILO_ASSIGN_OR_RETURN(const std::vector<Computation*> called, ReadCallees(proto, *opcode));
    HILO_ASSIGN_OR_RETURN(Metadata metadata, FromProto(proto.metadata(), proto_.payloads()));
    HILO_ASSIGN_OR_RETURN(
        Attributes attributes,
        AttributesFromProto({proto, *opcode, shape, operands, proto_.payloads(), replica_groups_}));
    Instruction* instruction = scope.computation.Add(
        *opcode, shape, operands, std::move(attributes), called, scope.names.Take(proto.name()));
    if (metadata != Metadata())
      instruction->set_metadata(std::make_shared<Metadata>(std::move(metadata)));
    for (Instruction* predecessor : predecessors) instruction->AddControlPredecessor(predecessor);
    if (scope.instructions.emplace(static_cast<uint32_t>(proto.id()), instruction).second) {
      return absl::OkStatus();
    }
    return InvalidArgument("another instruction has its id, ", proto.id());
  }

  const hlo::Module& proto_;
  std::unique_ptr<Module> module_ = std::make_unique<Module>();
  absl::flat_hash_map<int64_t, Computation*> computations_;
  absl::flat_hash_map<int64_t, const ProtoInt64s*> schedules_;
  UniqueNames names_;
  ReplicaGroupExpander replica_groups_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> FromProto(const hlo::Module& proto) {
  return ProtoReader(proto).Read();
}

}  // namespace hilo
