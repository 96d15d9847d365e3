// The devices that run a module: each is one partition of one replica, and has a rank.
#ifndef HILO_IR_MESH_H_
#define HILO_IR_MESH_H_

#include <cstdint>

namespace hilo {

struct Mesh {
  int64_t replicas = 1;
  int64_t partitions = 1;

  int64_t size() const { return replicas * partitions; }
  int64_t Rank(int64_t replica, int64_t partition) const {
    return replica * partitions + partition;
  }
  int64_t ReplicaOf(int64_t rank) const { return rank / partitions; }
  int64_t PartitionOf(int64_t rank) const { return rank % partitions; }
  bool operator==(const Mesh&) const = default;
};

}  // namespace hilo

#endif  // HILO_IR_MESH_H_
