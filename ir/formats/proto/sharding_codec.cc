#include "ir/formats/proto/sharding_codec.h"

#include <utility>
#include <vector>

#include "ir/status.h"

namespace hilo {
namespace {

using Kind = Sharding::Kind;
using PartProtos = ProtoList<hlo::MeshPart>;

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

absl::StatusOr<NamedMesh::Parts> PartsFromProto(const PartProtos& protos, const NamedMesh& mesh) {
  NamedMesh::Parts parts;
  for (const hlo::MeshPart& proto : protos) {
    const int64_t axis = proto.mesh_axis_index();
    if (axis < 0 || axis >= mesh.axes.size()) return InvalidArgument("the mesh has no axis ", axis);
    const hlo::MeshPart::Factor& factor = proto.sub_axis_info();
    parts.push_back({axis, factor.size() == 0 ? 1 : factor.pre_size(), factor.size()});
  }
  return parts;
}

void PartsToProto(const NamedMesh::Parts& parts, PartProtos& protos) {
  for (const NamedMesh::Part& part : parts) {
    hlo::MeshPart& proto = *protos.Add();
    proto.set_mesh_axis_index(part.axis);
    if (part.size == 0) continue;
    proto.mutable_sub_axis_info()->set_pre_size(part.before);
    proto.mutable_sub_axis_info()->set_size(part.size);
  }
}

absl::StatusOr<NamedSharding> NamedFromProto(const hlo::NamedSharding& proto) {
  NamedSharding named;
  HILO_ASSIGN_OR_RETURN(named.mesh, MeshFromProto(proto.mesh()));
  for (const hlo::NamedSharding::Dimension& from : proto.dim_shardings()) {
    HILO_ASSIGN_OR_RETURN(NamedMesh::Parts axes, PartsFromProto(from.axes(), named.mesh));
    named.dimensions.push_back({std::move(axes), !from.is_closed()});
  }
  HILO_ASSIGN_OR_RETURN(named.replicated, PartsFromProto(proto.replicated_axes(), named.mesh));
  HILO_ASSIGN_OR_RETURN(named.unreduced, PartsFromProto(proto.unreduced_axes(), named.mesh));
  HILO_ASSIGN_OR_RETURN(named.manual, PartsFromProto(proto.manual_axes(), named.mesh));
  return named;
}

void NamedToProto(const NamedSharding& named, hlo::NamedSharding& proto) {
  MeshToProto(named.mesh, *proto.mutable_mesh());
  for (const NamedSharding::Dimension& dimension : named.dimensions) {
    hlo::NamedSharding::Dimension& to = *proto.add_dim_shardings();
    PartsToProto(dimension.axes, *to.mutable_axes());
    to.set_is_closed(!dimension.is_open);
  }
  PartsToProto(named.replicated, *proto.mutable_replicated_axes());
  PartsToProto(named.unreduced, *proto.mutable_unreduced_axes());
  PartsToProto(named.manual, *proto.mutable_manual_axes());
}

// A kind that needs no further fields, as those of subgroups are.
absl::StatusOr<Kind> PlainKind(int type) {
  if (hlo::Sharding::Type_IsValid(type) && type != hlo::Sharding::TUPLE &&
      type != hlo::Sharding::OTHER) {
    return static_cast<Kind>(type);
  }
  return InvalidArgument("a sharding has the unknown or misplaced type ", type);
}

absl::StatusOr<Sharding> TilingFromProto(const hlo::Sharding& proto) {
  Sharding sharding{.kind = Kind::kTiled, .tiles = FromProto(proto.tile_assignment_dimensions())};
  if (proto.iota_reshape_dims().empty()) {
    sharding.devices = FromProto(proto.tile_assignment_devices());
    if (sharding.devices.empty()) return InvalidArgument("a tiled sharding has no devices");
  } else {
    sharding.iota = {FromProto(proto.iota_reshape_dims()), FromProto(proto.iota_transpose_perm())};
  }
  if (proto.replicate_on_last_tile_dim()) sharding.subgroups.push_back(Kind::kReplicated);
  for (int type : proto.last_tile_dims()) {
    HILO_ASSIGN_OR_RETURN(sharding.subgroups.emplace_back(), PlainKind(type));
  }
  return sharding;
}

absl::StatusOr<Sharding> LeafFromProto(const hlo::Sharding& proto, const Payloads& payloads) {
  Sharding sharding;
  const bool is_named = proto.has_named_sharding();
  if (is_named) {
    sharding.kind = Kind::kNamed;
    HILO_ASSIGN_OR_RETURN(sharding.named, NamedFromProto(proto.named_sharding()));
  } else if (proto.type() == hlo::Sharding::OTHER) {
    HILO_ASSIGN_OR_RETURN(sharding, TilingFromProto(proto));
  } else {
    HILO_ASSIGN_OR_RETURN(sharding.kind, PlainKind(proto.type()));
  }
  if (sharding.kind == Kind::kMaximal) {
    sharding.devices = FromProto(proto.tile_assignment_devices());
    if (sharding.devices.size() != 1) {
      return InvalidArgument("a maximal sharding must name one device");
    }
  }
  if (proto.is_shard_group() && !is_named) {
    sharding.group = {proto.shard_group_id(), proto.shard_group_type() != hlo::Sharding::AS};
  }
  for (const hlo::Metadata& from :
       is_named ? proto.named_sharding().metadata() : proto.metadata()) {
    HILO_ASSIGN_OR_RETURN(sharding.metadata.emplace_back(), FromProto(from, payloads));
  }
  return sharding;
}

void UnnamedToProto(const Sharding& sharding, hlo::Sharding& proto) {
  const auto type_of = [](Kind kind) { return static_cast<hlo::Sharding::Type>(kind); };
  proto.set_type(type_of(sharding.kind));
  ToProto(sharding.kind == Kind::kMaximal ? Int64s{1} : sharding.tiles,
          *proto.mutable_tile_assignment_dimensions());
  ToProto(sharding.devices, *proto.mutable_tile_assignment_devices());
  ToProto(sharding.iota.dimensions, *proto.mutable_iota_reshape_dims());
  ToProto(sharding.iota.permutation, *proto.mutable_iota_transpose_perm());
  if (sharding.subgroups == std::vector{Kind::kReplicated}) {
    proto.set_replicate_on_last_tile_dim(true);
  } else {
    for (Kind kind : sharding.subgroups) proto.add_last_tile_dims(type_of(kind));
  }
  if (!sharding.group) return;
  proto.set_is_shard_group(true);
  proto.set_shard_group_id(sharding.group->id);
  proto.set_shard_group_type(sharding.group->is_hint ? hlo::Sharding::LIKE : hlo::Sharding::AS);
}

}  // namespace

absl::StatusOr<Sharding> FromProto(const hlo::Sharding& proto, const Payloads& payloads) {
  if (proto.type() != hlo::Sharding::TUPLE) return LeafFromProto(proto, payloads);
  Sharding tuple{.kind = Kind::kTuple};
  for (const hlo::Sharding& leaf : proto.tuple_shardings()) {
    HILO_ASSIGN_OR_RETURN(tuple.leaves.emplace_back(), LeafFromProto(leaf, payloads));
  }
  return tuple;
}

absl::Status ToProto(const Sharding& sharding, hlo::Sharding& proto) {
  const bool is_named = sharding.kind == Kind::kNamed;
  if (is_named) {
    NamedToProto(sharding.named, *proto.mutable_named_sharding());
  } else {
    UnnamedToProto(sharding, proto);
  }
  for (const Sharding& leaf : sharding.leaves) {
    HILO_RETURN_IF_ERROR(ToProto(leaf, *proto.add_tuple_shardings()));
  }
  for (const Metadata& metadata : sharding.metadata) {
    HILO_RETURN_IF_ERROR(ToProto(metadata, is_named
                                               ? *proto.mutable_named_sharding()->add_metadata()
                                               : *proto.add_metadata()));
  }
  return absl::OkStatus();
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
    PartsToProto(mesh.parts, *to.mutable_axes());
  }
  HILO_CHECK(in.ok(), groups.spelling, ": ", in.failure());
}

}  // namespace hilo
