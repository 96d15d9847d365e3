// The compact ways to write a list of devices, in replica groups and in shardings.
#ifndef HILO_IR_FORMATS_TEXT_DEVICE_LIST_H_
#define HILO_IR_FORMATS_TEXT_DEVICE_LIST_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/attributes.h"
#include "ir/formats/limits.h"
#include "ir/formats/text/scanner.h"
#include "ir/sharding.h"

namespace hilo {

// `[4,2]T(1,0)`
IotaList ReadIotaList(Scanner& in);
void AppendIotaList(std::string& out, const IotaList& list);

// `[2,4]<=[4,2]T(1,0)`: two groups of four.
struct IotaGroups {
  int64_t count = 0;
  int64_t size = 0;
  IotaList ids;
};
IotaGroups ReadIotaGroups(Scanner& in);
std::string Spell(const IotaGroups& groups);

// `mesh['x'=2,'y'=4]`
NamedMesh ReadMesh(Scanner& in);
std::string Spell(const NamedMesh& mesh);
NamedMesh::Part ReadPart(Scanner& in, const NamedMesh& mesh);
std::string Spell(const NamedMesh::Part& part, const NamedMesh& mesh);

// `mesh['x'=2,'y'=4] {'y'}`: the devices of a group differ only along the listed axes.
struct MeshGroups {
  NamedMesh mesh;
  NamedMesh::Parts parts;
};
MeshGroups ReadMeshGroups(Scanner& in);
std::string Spell(const MeshGroups& groups);

// Spells out the compact replica groups of one module, within kMostReplicaIds for them all.
class ReplicaGroupExpander {
 public:
  absl::StatusOr<Attribute> Expand(const IotaGroups& groups);
  absl::StatusOr<Attribute> Expand(const MeshGroups& groups);

 private:
  absl::StatusOr<Attribute> Remember(std::string spelling, int64_t ids,
                                     absl::FunctionRef<absl::StatusOr<Int64Lists>()> expand);

  int64_t ids_left_ = kMostReplicaIds;
  absl::flat_hash_map<std::string, Attribute> known_;
};

}  // namespace hilo

#endif  // HILO_IR_FORMATS_TEXT_DEVICE_LIST_H_
