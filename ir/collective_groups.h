// Which devices take part in a collective. An instruction lists replicas, partitions or both,
// depending on its channel id and use_global_device_ids; this turns all the forms into ranks.
#ifndef HILO_IR_COLLECTIVE_GROUPS_H_
#define HILO_IR_COLLECTIVE_GROUPS_H_

#include "absl/status/statusor.h"
#include "ir/instruction.h"
#include "ir/mesh.h"

namespace hilo {

// The groups of a collective other than collective-permute, each in the order in which its members
// contribute. Fails on an id that the mesh lacks or that comes twice, and on a rank that is in no
// group, which only collective-broadcast allows.
absl::StatusOr<Int64Lists> CollectiveGroups(const Instruction& collective, Mesh mesh);

// The {source, target} ranks of a collective-permute or its start.
absl::StatusOr<Int64Lists> PermutePairs(const Instruction& permute, Mesh mesh);

}  // namespace hilo

#endif  // HILO_IR_COLLECTIVE_GROUPS_H_
