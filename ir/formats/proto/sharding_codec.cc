#include "ir/formats/proto/sharding_codec.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "ir/formats/near_name.h"
#include "ir/formats/text/metadata_text.h"
#include "ir/formats/text/shape_text.h"
#include "ir/status.h"

namespace hilo {
namespace {

using Parts = ProtoList<hlo::MeshPart>;

// By hlo::Sharding::Type. A tuple and a tiling have no word.
constexpr std::string_view kTypes[] = {"replicated", "maximal", "",         "",
                                       "manual",     "unknown", "unreduced"};

absl::StatusOr<NamedMesh> MeshFromProto(const hlo::Mesh& proto) {
  if (proto.axes_size() > kMostDimensions) return InvalidArgument("a mesh has too many axes");
  NamedMesh mesh{.device_ids = FromProto(proto.device_ids()),
                 .iota = {FromProto(proto.iota_transform().reshape_dims()),
                          FromProto(proto.iota_transform().transpose_perm())}};
  for (const hlo::Mesh::Axis& axis : proto.axes()) mesh.axes.push_back({axis.name(), axis.size()});
  return mesh;
}

void MeshToProto(const NamedMesh& mesh, hlo::Mesh& proto) {
  for (const NamedMesh::Axis& axis : mesh.axes) {
    hlo::Mesh::Axis& to = *proto.add_axes();
    to.set_name(axis.name);
    to.set_size(axis.size);
  }
  ToProto(mesh.device_ids, *proto.mutable_device_ids());
  if (mesh.iota.dimensions.empty()) return;
  ToProto(mesh.iota.dimensions, *proto.mutable_iota_transform()->mutable_reshape_dims());
  ToProto(mesh.iota.permutation, *proto.mutable_iota_transform()->mutable_transpose_perm());
}

absl::StatusOr<std::vector<NamedMesh::Part>> PartsFromProto(const Parts& protos,
                                                            const NamedMesh& mesh) {
  std::vector<NamedMesh::Part> parts;
  for (const hlo::MeshPart& proto : protos) {
    const int64_t axis = proto.mesh_axis_index();
    if (axis < 0 || axis >= mesh.axes.size()) return InvalidArgument("the mesh has no axis ", axis);
    const hlo::MeshPart::Factor& factor = proto.sub_axis_info();
    parts.push_back({axis, factor.size() == 0 ? 1 : factor.pre_size(), factor.size()});
  }
  return parts;
}

void PartToProto(const NamedMesh::Part& part, hlo::MeshPart& proto) {
  proto.set_mesh_axis_index(part.axis);
  if (part.size == 0) return;
  proto.mutable_sub_axis_info()->set_pre_size(part.before);
  proto.mutable_sub_axis_info()->set_size(part.size);
}

// `{op_name="a"}`, or a list of those in braces.
void ReadMetadataList(Scanner& in, ProtoList<hlo::Metadata>& protos) {
  const auto read_one = [&] {
    const std::shared_ptr<const Metadata> metadata = MetadataReader(in).Read();
    const absl::Status status = ToProto(metadata ? *metadata : Metadata(), *protos.Add());
    if (!status.ok()) in.Fail(0, status.message());
  };
  Scanner ahead(in.rest());
  ahead.Accept('{') && ahead.Accept('{') ? in.List('{', '}', read_one) : read_one();
}

absl::StatusOr<std::string> SpellMetadata(const ProtoList<hlo::Metadata>& protos,
                                          const Payloads& payloads) {
  std::string out;
  for (const hlo::Metadata& proto : protos) {
    HILO_ASSIGN_OR_RETURN(const Metadata metadata, FromProto(proto, payloads));
    if (!out.empty()) out += ", ";
    AppendMetadata(out, metadata);
  }
  return out;
}

// mesh['a'=2,'b'=2], [{'a', ?}, {}], replicated={'b'}
void ReadNamedSharding(Scanner& in, hlo::NamedSharding& proto) {
  const NamedMesh mesh = ReadMesh(in);
  MeshToProto(mesh, *proto.mutable_mesh());
  while (in.Accept(',')) {
    if (in.Peek() == '[') {
      in.List('[', ']', [&] {
        hlo::NamedSharding::Dimension& dimension = *proto.add_dim_shardings();
        dimension.set_is_closed(true);
        in.List('{', '}', [&] {
          in.Accept('?') ? dimension.set_is_closed(false)
                         : PartToProto(ReadPart(in, mesh), *dimension.add_axes());
        });
      });
      continue;
    }
    const std::string_view word = in.Word("a part of a sharding");
    Parts* parts = word == "replicated"  ? proto.mutable_replicated_axes()
                   : word == "unreduced" ? proto.mutable_unreduced_axes()
                   : word == "manual"    ? proto.mutable_manual_axes()
                                         : nullptr;
    if (word == "metadata" && in.Accept('=')) {
      ReadMetadataList(in, *proto.mutable_metadata());
    } else if (!parts) {
      in.Fail(0, "a sharding has no ", Quoted(word));
    } else if (in.Accept('=')) {
      in.List('{', '}', [&] { PartToProto(ReadPart(in, mesh), *parts->Add()); });
    } else if (word != "replicated") {
      for (int64_t axis = 0; axis < mesh.axes.size(); ++axis)
        parts->Add()->set_mesh_axis_index(axis);
    }
  }
}

absl::StatusOr<std::string> SpellNamedSharding(const hlo::NamedSharding& proto,
                                               const Payloads& payloads) {
  HILO_ASSIGN_OR_RETURN(const NamedMesh mesh, MeshFromProto(proto.mesh()));
  const auto spell = [&](const Parts& protos, bool is_closed) -> absl::StatusOr<std::string> {
    HILO_ASSIGN_OR_RETURN(const std::vector<NamedMesh::Part> parts, PartsFromProto(protos, mesh));
    std::vector<std::string> words;
    for (const NamedMesh::Part& part : parts) words.push_back(Spell(part, mesh));
    if (!is_closed) words.emplace_back("?");
    return StrCat("{", StrJoin(words, ", "), "}");
  };
  std::vector<std::string> dimensions;
  for (const auto& dimension : proto.dim_shardings()) {
    HILO_ASSIGN_OR_RETURN(dimensions.emplace_back(),
                          spell(dimension.axes(), dimension.is_closed()));
  }
  std::string lists;
  for (const auto [word, parts] : {std::pair("replicated", &proto.replicated_axes()),
                                   std::pair("unreduced", &proto.unreduced_axes()),
                                   std::pair("manual", &proto.manual_axes())}) {
    HILO_ASSIGN_OR_RETURN(const std::string list, spell(*parts, /*is_closed=*/true));
    if (!parts->empty()) StrAppend(lists, ", ", word, "=", list);
  }
  std::string out = Spell(mesh);
  if (!dimensions.empty() || !lists.empty()) {
    StrAppend(out, ", [", StrJoin(dimensions, ", "), "]", lists);
  } else if (!out.starts_with("maximal")) {
    out += ", replicated";
  }
  HILO_ASSIGN_OR_RETURN(const std::string metadata, SpellMetadata(proto.metadata(), payloads));
  return metadata.empty() ? out : StrCat(out, ", metadata={", metadata, "}");
}

hlo::Sharding::Type TypeNamed(Scanner& in, std::string_view word) {
  const auto* found = std::ranges::find(kTypes, word);
  if (found != std::end(kTypes)) return static_cast<hlo::Sharding::Type>(found - kTypes);
  in.Fail(0, "a sharding has no ", Quoted(word), DidYouMean(word, kTypes));
  return hlo::Sharding::REPLICATED;
}

absl::StatusOr<std::string_view> NameOfType(int type) {
  if (type >= 0 && type < std::size(kTypes) && !kTypes[type].empty()) return kTypes[type];
  return InvalidArgument("a sharding has the unknown or misplaced type ", type);
}

// [2,2]0,1,2,3 or [2,2]<=[4]
void ReadTiling(Scanner& in, hlo::Sharding& proto) {
  proto.set_type(hlo::Sharding::OTHER);
  ToProto(in.Integers('[', ']'), *proto.mutable_tile_assignment_dimensions());
  if (in.Accept("<=")) {
    const IotaList iota = ReadIotaList(in);
    ToProto(iota.dimensions, *proto.mutable_iota_reshape_dims());
    return ToProto(iota.permutation, *proto.mutable_iota_transpose_perm());
  }
  do {
    proto.add_tile_assignment_devices(in.Integer());
  } while (in.Accept(','));
}

void ReadLeaf(Scanner& in, hlo::Sharding& proto) {
  in.Expect('{');
  if (in.PeekWord().ends_with("mesh")) ReadNamedSharding(in, *proto.mutable_named_sharding());
  while (in.ok() && !in.Accept('}')) {
    const std::string_view word = in.Word("a part of a sharding");
    in.Accept('=');
    if (word == "devices") {
      ReadTiling(in, proto);
    } else if (word == "device") {
      proto.add_tile_assignment_dimensions(1);
      proto.add_tile_assignment_devices(in.Integer());
    } else if (word == "last_tile_dim_replicate") {
      proto.set_replicate_on_last_tile_dim(true);
    } else if (word == "last_tile_dims") {
      in.List('{', '}', [&] { proto.add_last_tile_dims(TypeNamed(in, in.Word("a type"))); });
    } else if (word == "shard_as" || word == "shard_like") {
      proto.set_is_shard_group(true);
      proto.set_shard_group_id(in.Integer());
      proto.set_shard_group_type(word == "shard_as" ? hlo::Sharding::AS : hlo::Sharding::LIKE);
    } else if (word == "metadata") {
      ReadMetadataList(in, *proto.mutable_metadata());
    } else {
      proto.set_type(TypeNamed(in, word));
    }
  }
}

absl::StatusOr<std::string> SpellTiling(const hlo::Sharding& proto) {
  std::string out = StrCat("devices=[", StrJoin(proto.tile_assignment_dimensions()), "]");
  if (proto.iota_reshape_dims().empty()) {
    out += StrJoin(proto.tile_assignment_devices());
  } else {
    out += "<=";
    AppendIotaList(out,
                   {FromProto(proto.iota_reshape_dims()), FromProto(proto.iota_transpose_perm())});
  }
  if (proto.replicate_on_last_tile_dim()) out += " last_tile_dim_replicate";
  std::vector<std::string_view> last;
  for (int type : proto.last_tile_dims()) {
    HILO_ASSIGN_OR_RETURN(last.emplace_back(), NameOfType(type));
  }
  return last.empty() ? out : StrCat(out, " last_tile_dims={", StrJoin(last, ", "), "}");
}

absl::StatusOr<std::string> SpellLeaf(const hlo::Sharding& proto, const Payloads& payloads) {
  if (proto.has_named_sharding()) return SpellNamedSharding(proto.named_sharding(), payloads);
  std::string out;
  if (proto.type() == hlo::Sharding::OTHER) {
    HILO_ASSIGN_OR_RETURN(out, SpellTiling(proto));
  } else {
    HILO_ASSIGN_OR_RETURN(out, NameOfType(proto.type()));
  }
  if (proto.type() == hlo::Sharding::MAXIMAL) {
    if (proto.tile_assignment_devices_size() != 1) {
      return InvalidArgument("a maximal sharding must name one device");
    }
    StrAppend(out, " device=", proto.tile_assignment_devices(0));
  }
  if (proto.is_shard_group()) {
    StrAppend(out, proto.shard_group_type() == hlo::Sharding::AS ? " shard_as " : " shard_like ",
              proto.shard_group_id());
  }
  HILO_ASSIGN_OR_RETURN(const std::string metadata, SpellMetadata(proto.metadata(), payloads));
  if (proto.metadata_size() == 1) StrAppend(out, " metadata=", metadata);
  if (proto.metadata_size() > 1) StrAppend(out, " metadata={", metadata, "}");
  return out;
}

}  // namespace

void ReadSharding(Scanner& in, hlo::Sharding& proto) {
  Scanner ahead(in.rest());
  if (ahead.Accept('{') && StartsWord(ahead.Peek())) return ReadLeaf(in, proto);
  proto.set_type(hlo::Sharding::TUPLE);
  in.List('{', '}', [&] { ReadLeaf(in, *proto.add_tuple_shardings()); });
}

absl::StatusOr<std::string> SpellSharding(const hlo::Sharding& proto, const Payloads& payloads) {
  if (proto.type() != hlo::Sharding::TUPLE) {
    HILO_ASSIGN_OR_RETURN(const std::string leaf, SpellLeaf(proto, payloads));
    return StrCat("{", leaf, "}");
  }
  std::string out = "{";
  for (int i = 0; i < proto.tuple_shardings_size(); ++i) {
    HILO_ASSIGN_OR_RETURN(const std::string leaf, SpellLeaf(proto.tuple_shardings(i), payloads));
    AppendSeparator(out, i);
    StrAppend(out, "{", leaf, "}");
  }
  return out + '}';
}

absl::StatusOr<Attribute> ReplicaGroupsFromProto(const hlo::Instruction& proto,
                                                 ReplicaGroupExpander& expander) {
  if (proto.has_iota_collective_device_list()) {
    const hlo::IotaGroups& iota = proto.iota_collective_device_list();
    return expander.Expand(
        IotaGroups{iota.num_replica_groups(),
                   iota.num_devices_per_group(),
                   {FromProto(iota.iota_reshape_dims()), FromProto(iota.iota_transpose_perm())}});
  }
  if (proto.has_mesh_axes_replica_group_list()) {
    const hlo::MeshGroups& from = proto.mesh_axes_replica_group_list();
    MeshGroups groups;
    HILO_ASSIGN_OR_RETURN(groups.mesh, MeshFromProto(from.mesh()));
    HILO_ASSIGN_OR_RETURN(groups.parts, PartsFromProto(from.axes(), groups.mesh));
    return expander.Expand(groups);
  }
  ReplicaGroups listed;
  for (const hlo::ReplicaGroup& group : proto.replica_groups().empty()
                                            ? proto.collective_device_list().replica_groups()
                                            : proto.replica_groups()) {
    listed.groups.push_back(FromProto(group.replica_ids()));
  }
  // In older versions of XLA, the iota form is a field of the list.
  if (listed.groups.empty() && proto.collective_device_list().has_iota_replica_group_list()) {
    hlo::Instruction newer;
    *newer.mutable_iota_collective_device_list() =
        proto.collective_device_list().iota_replica_group_list();
    return ReplicaGroupsFromProto(newer, expander);
  }
  return Attribute(attr::kReplicaGroups, std::move(listed));
}

void ToProto(const ReplicaGroups& groups, hlo::Instruction& proto) {
  Scanner in(groups.spelling);
  if (in.AtEnd()) {
    hlo::ListedGroups& to = *proto.mutable_collective_device_list();
    for (const Int64s& group : groups.groups) {
      ToProto(group, *to.add_replica_groups()->mutable_replica_ids());
    }
  } else if (in.Peek() == '[') {
    const IotaGroups iota = ReadIotaGroups(in);
    hlo::IotaGroups& to = *proto.mutable_iota_collective_device_list();
    to.set_num_replica_groups(iota.count);
    to.set_num_devices_per_group(iota.size);
    ToProto(iota.ids.dimensions, *to.mutable_iota_reshape_dims());
    ToProto(iota.ids.permutation, *to.mutable_iota_transpose_perm());
  } else {
    const MeshGroups mesh = ReadMeshGroups(in);
    hlo::MeshGroups& to = *proto.mutable_mesh_axes_replica_group_list();
    MeshToProto(mesh.mesh, *to.mutable_mesh());
    for (const NamedMesh::Part& part : mesh.parts) PartToProto(part, *to.add_axes());
  }
  HILO_CHECK(in.ok(), groups.spelling, ": ", in.failure());
}

}  // namespace hilo
