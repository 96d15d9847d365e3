#include "ir/formats/text/device_list.h"

#include <algorithm>
#include <utility>

#include "ir/formats/near_name.h"
#include "ir/status.h"

namespace hilo {
namespace {

absl::StatusOr<Int64Lists> GroupsOf(const NamedMesh& mesh,
                                    absl::Span<const NamedMesh::Part> parts) {
  HILO_ASSIGN_OR_RETURN(const Int64s ids, DeviceIdsOf(mesh));
  const absl::Status overlap =
      InvalidArgument("the axes of replica groups must be distinct parts of their mesh");
  const Int64s mesh_strides = RowMajorStrides(mesh.AxisSizes());
  Int64s sizes;
  Int64s strides;
  for (const NamedMesh::Part& part : parts) {
    const int64_t whole = mesh.axes[part.axis].size;
    const int64_t size = part.size == 0 ? whole : part.size;
    if (!AreGridSizes({size, part.before}) || whole % Product({part.before, size}) != 0)
      return overlap;
    sizes.push_back(size);
    strides.push_back(mesh_strides[part.axis] * (whole / part.before / size));
  }
  if (!AreGridSizes(sizes) || Product(sizes) > ids.size()) return overlap;
  const Int64s members = GridOffsets(sizes, strides);
  Int64Lists groups;
  std::vector<bool> taken(ids.size());
  for (int64_t first = 0; first < ids.size(); ++first) {
    if (taken[first]) continue;
    Int64s& group = groups.emplace_back();
    for (int64_t offset : members) {
      if (first + offset >= ids.size() || taken[first + offset]) return overlap;
      taken[first + offset] = true;
      group.push_back(ids[first + offset]);
    }
  }
  return groups;
}

std::string ReadAxisName(Scanner& in) {
  if (in.Peek() == '"') return in.String();
  if (!in.Accept('\'')) return std::string(in.RawValue());
  const std::string_view name = in.rest().substr(0, in.rest().find_first_of("'\n"));
  in.Seek(in.offset() + name.size());
  in.Expect('\'');
  return std::string(name);
}

std::string SpellAxisName(const std::string& name) {
  if (std::ranges::all_of(name, ContinuesWord)) return StrCat("'", name, "'");
  std::string quoted;
  AppendString(quoted, name);
  return quoted;
}

}  // namespace

IotaList ReadIotaList(Scanner& in) {
  IotaList list{.dimensions = in.Integers('[', ']')};
  const size_t end = in.offset();
  if (in.Accept('T') && in.Peek() == '(') {
    list.permutation = in.Integers('(', ')');
  } else {
    in.Seek(end);
    list.permutation = Sequence(list.dimensions.size());
  }
  return list;
}

void AppendIotaList(std::string& out, const IotaList& list) {
  AppendIntegers(out, list.dimensions, '[', ']');
  if (list.permutation == Sequence(1)) return;
  out += 'T';
  AppendIntegers(out, list.permutation, '(', ')');
}

IotaGroups ReadIotaGroups(Scanner& in) {
  const size_t start = in.Mark();
  const Int64s sizes = in.Integers('[', ']');
  if (sizes.size() != 2)
    in.Fail(start, "replica groups start with [number of groups, size of each]");
  in.Expect("<=");
  return in.ok() ? IotaGroups{sizes[0], sizes[1], ReadIotaList(in)} : IotaGroups();
}

std::string Spell(const IotaGroups& groups) {
  std::string out = StrCat("[", groups.count, ",", groups.size, "]<=");
  AppendIotaList(out, groups.ids);
  return out;
}

NamedMesh ReadMesh(Scanner& in) {
  NamedMesh mesh;
  if (in.AcceptWord("maximal_mesh")) {
    in.Expect('[');
    in.Expect("device_id=");
    mesh.device_ids = {in.Integer()};
    in.Expect(']');
    return mesh;
  }
  in.Expect("mesh");
  in.List('[', ']', [&] {
    if (mesh.axes.size() == kMostDimensions) in.Fail(in.Mark(), "this mesh has too many axes");
    std::string name = ReadAxisName(in);
    in.Expect('=');
    mesh.axes.push_back({std::move(name), in.Integer()});
  });
  const size_t end = in.offset();
  if (!in.Accept(',') || !in.Accept("device_ids=")) {
    in.Seek(end);
    return mesh;
  }
  in.List('(', ')', [&] {
    if (in.Peek() == '[') {
      mesh.iota = ReadIotaList(in);
    } else {
      mesh.device_ids.push_back(in.Integer());
    }
  });
  return mesh;
}

std::string Spell(const NamedMesh& mesh) {
  if (mesh.axes.empty() && mesh.device_ids.size() == 1) {
    return StrCat("maximal_mesh[device_id=", mesh.device_ids[0], "]");
  }
  std::string out = "mesh[";
  for (size_t i = 0; i < mesh.axes.size(); ++i) {
    StrAppend(out, i ? "," : "", SpellAxisName(mesh.axes[i].name), "=", mesh.axes[i].size);
  }
  out += ']';
  if (!mesh.device_ids.empty()) {
    StrAppend(out, ", device_ids=(", StrJoin(mesh.device_ids), ")");
  } else if (!mesh.iota.dimensions.empty()) {
    out += ", device_ids=(";
    AppendIotaList(out, mesh.iota);
    out += ')';
  }
  return out;
}

NamedMesh::Part ReadPart(Scanner& in, const NamedMesh& mesh) {
  const size_t start = in.Mark();
  const bool by_number = IsDigit(in.Peek());
  const std::string name = ReadAxisName(in);
  NamedMesh::Part part;
  while (part.axis < mesh.axes.size() && mesh.axes[part.axis].name != name &&
         !(by_number && StrCat(part.axis) == name)) {
    ++part.axis;
  }
  if (part.axis == mesh.axes.size()) in.Fail(start, "the mesh has no axis ", Quoted(name));
  if (in.Accept(':')) {
    in.Expect('(');
    part.before = in.Integer();
    in.Expect(')');
    part.size = in.Integer();
  }
  return part;
}

std::string Spell(const NamedMesh::Part& part, const NamedMesh& mesh) {
  const std::string name = SpellAxisName(mesh.axes[part.axis].name);
  return part.size == 0 ? name : StrCat(name, ":(", part.before, ")", part.size);
}

MeshGroups ReadMeshGroups(Scanner& in) {
  MeshGroups groups{.mesh = ReadMesh(in)};
  in.List('{', '}', [&] { groups.parts.push_back(ReadPart(in, groups.mesh)); });
  return groups;
}

std::string Spell(const MeshGroups& groups) {
  std::vector<std::string> parts;
  for (const NamedMesh::Part& part : groups.parts) parts.push_back(Spell(part, groups.mesh));
  return StrCat(Spell(groups.mesh), " {", StrJoin(parts), "}");
}

absl::StatusOr<Attribute> ReplicaGroupExpander::Expand(const IotaGroups& groups) {
  if (!AreGridSizes({groups.count, groups.size})) {
    return InvalidArgument("the number and size of replica groups must be positive");
  }
  const int64_t count = Product({groups.count, groups.size});
  return Remember(Spell(groups), count, [&]() -> absl::StatusOr<Int64Lists> {
    HILO_ASSIGN_OR_RETURN(const Int64s ids, DeviceIdsOf(groups.ids, count));
    Int64Lists lists;
    for (auto first = ids.begin(); first != ids.end(); first += groups.size) {
      lists.emplace_back(first, first + groups.size);
    }
    return lists;
  });
}

absl::StatusOr<Attribute> ReplicaGroupExpander::Expand(const MeshGroups& groups) {
  return Remember(Spell(groups), Product(groups.mesh.AxisSizes()),
                  [&] { return GroupsOf(groups.mesh, groups.parts); });
}

absl::StatusOr<Attribute> ReplicaGroupExpander::Remember(
    std::string spelling, int64_t ids, absl::FunctionRef<absl::StatusOr<Int64Lists>()> expand) {
  if (const auto found = known_.find(spelling); found != known_.end()) return found->second;
  if (ids > ids_left_) {
    return InvalidArgument("these replica groups are too large: the limit is ", kMostReplicaIds,
                           " ids over the distinct groups of a module");
  }
  HILO_ASSIGN_OR_RETURN(Int64Lists lists, expand());
  ids_left_ -= ids;
  const Attribute attribute(attr::kReplicaGroups, {std::move(lists), spelling});
  return known_.emplace(std::move(spelling), attribute).first->second;
}

}  // namespace hilo
