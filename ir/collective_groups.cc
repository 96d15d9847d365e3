#include "ir/collective_groups.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "ir/schema.h"
#include "ir/status.h"

namespace hilo {
namespace {

// What the ids in an instruction's groups are.
enum class Mode : uint8_t {
  kCrossReplica,              // Replicas. Each partition has groups of its own.
  kCrossPartition,            // Partitions. Each replica has groups of its own.
  kCrossReplicaAndPartition,  // Replicas, each standing for all of its partitions.
  kFlattened,                 // Ranks.
};

Mode ModeOf(const Instruction& collective) {
  if (collective.Get(attr::kUseGlobalDeviceIds)) return Mode::kFlattened;
  if (collective.Get(attr::kChannelId) <= 0) return Mode::kCrossReplica;
  const bool may_be_global =
      std::ranges::count(OptionalAttributes(collective.opcode()), AttributeId::kUseGlobalDeviceIds);
  return may_be_global ? Mode::kCrossReplicaAndPartition : Mode::kCrossPartition;
}

int64_t IdCount(Mode mode, Mesh mesh) {
  if (mode == Mode::kFlattened) return mesh.size();
  return mode == Mode::kCrossPartition ? mesh.partitions : mesh.replicas;
}

std::string_view IdNoun(Mode mode) {
  if (mode == Mode::kFlattened) return "device";
  return mode == Mode::kCrossPartition ? "partition" : "replica";
}

absl::StatusOr<Int64Lists> ToRanks(const Instruction& collective, const Int64Lists& lists,
                                   Mesh mesh) {
  const Mode mode = ModeOf(collective);
  const int64_t copies = mode == Mode::kCrossReplica     ? mesh.partitions
                         : mode == Mode::kCrossPartition ? mesh.replicas
                                                         : 1;
  Int64Lists result;
  for (const Int64s& ids : lists) {
    for (int64_t copy = 0; copy < copies; ++copy) {
      Int64s& ranks = result.emplace_back();
      for (int64_t id : ids) {
        if (id < 0 || id >= IdCount(mode, mesh)) {
          return InvalidArgument(
              collective.name(), " names ", IdNoun(mode), " ", id, ", but the run has ",
              IdCount(mode, mesh), " ", IdNoun(mode), IdCount(mode, mesh) == 1 ? "" : "s",
              "; the HloModule line's replica_count and num_partitions say how many there are",
              " (the flags --num_replicas, --num_partitions and --partitioned override it)");
        }
        if (mode == Mode::kCrossReplica) ranks.push_back(mesh.Rank(id, copy));
        if (mode == Mode::kCrossPartition) ranks.push_back(mesh.Rank(copy, id));
        if (mode == Mode::kFlattened) ranks.push_back(id);
        if (mode != Mode::kCrossReplicaAndPartition) continue;
        for (int64_t p = 0; p < mesh.partitions; ++p) ranks.push_back(mesh.Rank(id, p));
      }
    }
  }
  return result;
}

}  // namespace

absl::StatusOr<Int64Lists> CollectiveGroups(const Instruction& collective, Mesh mesh) {
  Int64Lists lists = collective.Get(attr::kReplicaGroups).groups;
  std::erase(lists, Int64s());
  if (lists.empty()) lists = {Sequence(IdCount(ModeOf(collective), mesh))};
  HILO_ASSIGN_OR_RETURN(Int64Lists groups, ToRanks(collective, lists, mesh));
  std::vector<int> count(mesh.size());
  for (const Int64s& group : groups) {
    for (int64_t rank : group) ++count[rank];
  }
  for (int64_t rank = 0; rank < mesh.size(); ++rank) {
    if (count[rank] > 1 || (count[rank] == 0 && !collective.is(Opcode::kCollectiveBroadcast))) {
      return InvalidArgument(collective.name(), " has device ", rank, " of ", mesh.size(), " in ",
                             count[rank], " of its groups, and needs it in one");
    }
  }
  return groups;
}

absl::StatusOr<Int64Lists> PermutePairs(const Instruction& permute, Mesh mesh) {
  return ToRanks(permute, permute.Get(attr::kSourceTargetPairs), mesh);
}

}  // namespace hilo
