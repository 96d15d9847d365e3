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

namespace hilo {

// `[4,2]T(1,0)`: the ids 0, 1, ... reshaped to `dimensions`, transposed, and flattened again.
struct IotaList {
  Int64s dimensions;
  Int64s permutation;
};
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

// `mesh['x'=2,'y'=4]`: devices in a grid with named axes.
struct NamedMesh {
  struct Axis {
    std::string name;
    int64_t size = 0;
  };
  // A whole axis if `size` is 0. Else `'y':(2)4`: the factor of that size, after one of `before`.
  struct Part {
    int64_t axis = 0;
    int64_t before = 1;
    int64_t size = 0;
  };
  std::vector<Axis> axes;
  Int64s device_ids;  // In the order of the mesh. None means those of `iota`, or else 0, 1, ...
  IotaList iota;
};
NamedMesh ReadMesh(Scanner& in);
std::string Spell(const NamedMesh& mesh);
NamedMesh::Part ReadPart(Scanner& in, const NamedMesh& mesh);
std::string Spell(const NamedMesh::Part& part, const NamedMesh& mesh);

// `mesh['x'=2,'y'=4] {'y'}`: the devices of a group differ only along the listed axes.
struct MeshGroups {
  NamedMesh mesh;
  std::vector<NamedMesh::Part> parts;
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
