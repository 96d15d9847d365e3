#include "passes/partition/shardy_import.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "ir/formats/near_name.h"
#include "ir/formats/text/device_list.h"
#include "ir/formats/text/sharding_text.h"
#include "ir/status.h"
#include "passes/partition/placement.h"

namespace hilo::partition {
namespace {

using Kind = Sharding::Kind;
using Meshes = std::map<std::string, NamedMesh, std::less<>>;

std::optional<std::string> Take(StringPairs& attributes, std::string_view key) {
  const auto found = std::ranges::find(attributes, key, &StringPairs::value_type::first);
  if (found == attributes.end()) return std::nullopt;
  std::string value = std::move(found->second);
  attributes.erase(found);
  return value;
}

std::optional<std::string> Take(Instruction& instruction, std::string_view key) {
  StringPairs attributes = instruction.Get(attr::kFrontendAttributes);
  std::optional<std::string> value = Take(attributes, key);
  if (value) instruction.mutable_attributes().Erase(AttributeId::kFrontendAttributes);
  if (value && !attributes.empty()) instruction.Set(attr::kFrontendAttributes, attributes);
  return value;
}

// <["x"=2, "y"=2], device_ids=[3, 2, 1, 0]>
NamedMesh ReadShardyMesh(Scanner& in) {
  NamedMesh mesh;
  in.Expect('<');
  in.List('[', ']', [&] {
    std::string name = in.String();
    in.Expect('=');
    mesh.axes.push_back({std::move(name), in.Integer()});
  });
  if (in.Accept(',')) {
    in.Expect("device_ids=");
    mesh.device_ids = in.Integers('[', ']');
  }
  in.Expect('>');
  return mesh;
}

// {mesh = #sdy.mesh<...>, other = #sdy.mesh<...>}
absl::StatusOr<Meshes> ReadMeshes(std::string_view text) {
  Meshes meshes;
  Scanner in(text);
  in.List('{', '}', [&] {
    const std::string name(in.Key());
    in.Expect("#sdy.mesh");
    meshes[name] = ReadShardyMesh(in);
  });
  HILO_RETURN_IF_ERROR(WithContext(in.status(), "in xla.sdy.meshes"));
  return meshes;
}

// <@mesh, [{"x", ?}p1, {}], replicated={"y"}>. A priority such as p1 only advises, and is dropped.
Sharding ReadShardySharding(Scanner& in, const Meshes& meshes) {
  NamedSharding named;
  in.Expect('<');
  if (in.AcceptWord("mesh")) {
    named.mesh = ReadShardyMesh(in);
  } else {
    in.Expect('@');
    const std::string_view name = in.Word("the name of a mesh");
    const auto found = meshes.find(name);
    if (found == meshes.end()) in.Fail(0, "xla.sdy.meshes has no mesh ", Quoted(name));
    if (found != meshes.end()) named.mesh = found->second;
  }
  in.Expect(',');
  in.List('[', ']', [&] {
    named.dimensions.push_back(ReadDimensionAxes(in, named.mesh));
    if (in.AcceptAdjacent('p')) in.Integer();
  });
  while (in.Accept(',')) {
    const std::string_view key = in.Key();
    if (key != "replicated" && key != "unreduced") in.Fail(0, "unknown field ", Quoted(key));
    NamedMesh::Parts& parts = key == "replicated" ? named.replicated : named.unreduced;
    parts = ReadDimensionAxes(in, named.mesh).axes;
  }
  in.Expect('>');
  return {.kind = Kind::kNamed, .named = std::move(named)};
}

// #sdy.sharding<...> or #sdy.sharding_per_value<[<...>, <...>]>
absl::StatusOr<std::vector<Sharding>> ReadShardings(std::string_view text, const Meshes& meshes) {
  std::vector<Sharding> shardings;
  Scanner in(text);
  if (in.Accept("#sdy.sharding_per_value<")) {
    in.List('[', ']', [&] { shardings.push_back(ReadShardySharding(in, meshes)); });
  } else {
    in.Expect("#sdy.sharding");
    shardings.push_back(ReadShardySharding(in, meshes));
  }
  HILO_RETURN_IF_ERROR(in.status());
  return shardings;
}

// The sharding just inside a shard_map, from `#sdy<manual_axes{"x"}>`. It leaves the other axes
// open.
absl::StatusOr<Sharding> ReadInnerSharding(std::string_view manual_axes, const Sharding& outer) {
  Sharding inner = {.kind = Kind::kNamed, .named = {.mesh = outer.named.mesh}};
  inner.named.dimensions.resize(outer.named.dimensions.size(), {.is_open = true});
  Scanner in(manual_axes);
  in.Expect("#sdy<manual_axes");
  inner.named.manual = ReadDimensionAxes(in, inner.named.mesh).axes;
  HILO_RETURN_IF_ERROR(in.status());
  return inner;
}

Instruction* MakeCall(Builder& b, std::string_view target, const Shape& shape, Instruction* x,
                      Sharding sharding) {
  return b.Make(
      Opcode::kCustomCall, shape, {x},
      {{attr::kCustomCallTarget, std::string(target)}, {attr::kSharding, std::move(sharding)}});
}

// Unlike Computation::Replace, this also removes a call that claims a side effect.
void ReplaceCall(Instruction& call, Instruction* replacement) {
  call.mutable_attributes().Erase(AttributeId::kCustomCallHasSideEffect);
  call.parent().Replace(&call, replacement);
}

absl::Status ImportManualEdge(Instruction& edge, const Meshes& meshes, bool enters) {
  const std::string text =
      Take(edge, enters ? "xla.sdy.in_shardings" : "xla.sdy.out_shardings").value_or("");
  const std::string manual_axes = Take(edge, "xla.sdy.manual_axes").value_or("");
  HILO_ASSIGN_OR_RETURN(const std::vector<Sharding> outer, ReadShardings(text, meshes));
  const Shapes shapes = edge.shape().Leaves();
  if (outer.size() != shapes.size() || shapes.size() != edge.operands().size()) {
    return InvalidArgument("it needs one sharding and one result for each operand");
  }
  Builder b(edge);
  Instructions results;
  for (size_t i = 0; i < outer.size(); ++i) {
    HILO_ASSIGN_OR_RETURN(const Sharding inner, ReadInnerSharding(manual_axes, outer[i]));
    Instruction* x = Constrained(b, edge.operand(i), enters ? outer[i] : inner);
    results.push_back(MakeCall(b, enters ? kEnterManualTarget : kLeaveManualTarget, shapes[i], x,
                               enters ? inner : outer[i]));
  }
  ReplaceCall(edge, edge.shape().is_tuple() ? b.Tuple(results) : results[0]);
  return absl::OkStatus();
}

absl::Status ImportShardingGroup(Instruction& call) {
  const std::string text = Take(call, "xla.sdy.sharding_group_id").value_or("");
  Scanner in(text);
  const Sharding sharding = {.kind = Kind::kUnknown, .group = {{in.Integer()}}};
  HILO_RETURN_IF_ERROR(in.status());
  Builder b(call);
  for (Instruction* member : call.operands()) Constrained(b, member, sharding);
  ReplaceCall(call, b.Zeros(call.shape()));
  return absl::OkStatus();
}

// Returns whether it changed anything.
absl::StatusOr<bool> ImportInstruction(Instruction& instruction, const Meshes& meshes) {
  const std::optional<std::string> text = Take(instruction, "xla.sdy.sharding");
  if (text) {
    HILO_ASSIGN_OR_RETURN(std::vector<Sharding> leaves, ReadShardings(*text, meshes));
    const bool is_single = leaves.size() == 1;
    instruction.Set(attr::kSharding, is_single ? std::move(leaves[0])
                                               : Sharding{.kind = Kind::kTuple, .leaves = leaves});
  }
  const bool enters = Calls(instruction, "xla.sdy.GlobalToLocalShape");
  if (enters || Calls(instruction, "xla.sdy.LocalToGlobalShape")) {
    HILO_RETURN_IF_ERROR(ImportManualEdge(instruction, meshes, enters));
  } else if (Calls(instruction, "xla.sdy.ShardingGroup")) {
    HILO_RETURN_IF_ERROR(ImportShardingGroup(instruction));
  } else if (Calls(instruction, "xla.sdy.FuncResultSharding")) {
    instruction.Set(attr::kCustomCallTarget, std::string(kConstraintTarget));
    instruction.mutable_attributes().Erase(AttributeId::kCustomCallHasSideEffect);
  } else {
    return text.has_value();
  }
  return true;
}

// Gives the call of a shard_map's body the manual axes of its results. It needs them where it has
// no operand to inherit them from.
bool MarkManualCall(const Instruction& leave) {
  if (leave.operand_count() != 1) return false;
  const Instruction& constraint = *leave.operand(0);
  if (!Calls(constraint, kConstraintTarget) || constraint.operand_count() != 1) return false;
  Instruction* call = constraint.operand(0);
  if (call->is(Opcode::kGetTupleElement)) call = call->operand(0);
  if (!call->is(Opcode::kCall) || call->Has(attr::kSharding)) return false;
  Sharding manual = constraint.Get(attr::kSharding);
  if (!IsManual(manual)) return false;
  manual.named.dimensions.clear();
  call->Set(attr::kSharding, std::move(manual));
  return true;
}

// With neither operands nor results, nothing but its name tells a shard_map from another call.
bool MarkBareManualCall(Instruction& call) {
  if (!call.is(Opcode::kCall) || call.operand_count() > 0 || call.shape().leaf_count() > 0 ||
      call.Has(attr::kSharding) ||
      !call.called_computation()->name().starts_with("xla.sdy.manual_computation_body")) {
    return false;
  }
  call.Set(attr::kSharding, {.kind = Kind::kManual});
  return true;
}

}  // namespace

Instruction* Constrained(Builder& b, Instruction* x, Sharding sharding) {
  return MakeCall(b, kConstraintTarget, x->shape(), x, std::move(sharding));
}

absl::StatusOr<bool> ImportShardy(Module& module) {
  const std::optional<std::string> text =
      Take(module.header().frontend_attributes, "xla.sdy.meshes");
  HILO_ASSIGN_OR_RETURN(const Meshes meshes, ReadMeshes(text.value_or("{}")));
  bool changed = text.has_value();
  for (Computation* computation : module.PostOrder()) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (instruction->is_removed()) continue;
      const absl::StatusOr<bool> imported = ImportInstruction(*instruction, meshes);
      HILO_RETURN_IF_ERROR(WithContext(
          imported.status(), StrCat("cannot read the Shardy attributes of ", instruction->name())));
      changed |= *imported;
    }
    for (Instruction* instruction : computation->PostOrder()) {
      changed |= Calls(*instruction, kLeaveManualTarget) ? MarkManualCall(*instruction)
                                                         : MarkBareManualCall(*instruction);
    }
  }
  return changed;
}

}  // namespace hilo::partition
