// Which part of an array each partition holds: the value of the attribute `sharding`.
//
//   f32[8,6], {devices=[2,1,2]0,1,2,3 last_tile_dim_replicate}
//
//   rows 0-3   partitions 0 and 1
//   rows 4-7   partitions 2 and 3
//
// These types hold all that text and protos can say, and check nothing against a shape or a number
// of devices. The partitioner does that (passes/partition).
#ifndef HILO_IR_SHARDING_H_
#define HILO_IR_SHARDING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/metadata.h"
#include "ir/shape.h"

namespace hilo {

// `[4,2]T(1,0)`: the ids 0, 1, ... reshaped to `dimensions`, transposed, and flattened again.
struct IotaList {
  Int64s dimensions;
  Int64s permutation;
  bool operator==(const IotaList&) const = default;
};

// `mesh['x'=2,'y'=4]`: devices in a grid with named axes.
struct NamedMesh {
  struct Axis {
    std::string name;
    int64_t size = 0;
    bool operator==(const Axis&) const = default;
  };
  // A whole axis if `size` is 0. Else `'y':(2)4`: the factor of that size, after one of `before`.
  struct Part {
    int64_t axis = 0;
    int64_t before = 1;
    int64_t size = 0;
    bool operator==(const Part&) const = default;
  };
  using Parts = std::vector<Part>;

  std::vector<Axis> axes;
  Int64s device_ids;  // In the order of the mesh. None means those of `iota`, or else 0, 1, ...
  IotaList iota;

  Int64s AxisSizes() const;
  bool operator==(const NamedMesh&) const = default;
};

// `mesh['x'=2,'y'=4], [{'x', ?}, {}], manual={'y'}`: the axes that split each dimension.
struct NamedSharding {
  struct Dimension {
    NamedMesh::Parts axes;  // The major one first.
    bool is_open = false;   // `?`: propagation may split it further.
    bool operator==(const Dimension&) const = default;
  };

  NamedMesh mesh;
  std::vector<Dimension> dimensions;  // None means that no dimension is split.
  NamedMesh::Parts replicated;        // Propagation may not use these.
  NamedMesh::Parts unreduced;         // The value is the sum of the shards along these.
  NamedMesh::Parts manual;            // The shape is already that of one shard along these.
  bool operator==(const NamedSharding&) const = default;
};

struct Sharding {
  // All but the last have the numbers of XLA's OpSharding::Type.
  enum class Kind : uint8_t {
    kReplicated,  // Each partition has the whole array.
    kMaximal,     // Only `devices[0]` has it.
    kTuple,       // See `leaves`.
    kTiled,       // See `tiles`.
    kManual,      // The shape is already that of one partition's own array.
    kUnknown,     // Left to propagation.
    kUnreduced,   // The value is the sum of the partitions' arrays.
    kNamed,       // See `named`.
  };
  // `shard_as 3` or `shard_like 3`: a tie between the shardings of several instructions.
  struct Group {
    int64_t id = 0;
    bool is_hint = false;  // shard_like
    bool operator==(const Group&) const = default;
  };

  Kind kind = Kind::kReplicated;
  // A grid of devices. It has one dimension for each of the array's, which it splits into that
  // many tiles, and then one for each of `subgroups`.
  Int64s tiles;
  std::vector<Kind> subgroups;  // kReplicated, kManual or kUnreduced.
  Int64s devices;               // The grid in row-major order, unless `iota` gives it.
  IotaList iota;
  NamedSharding named;
  std::vector<Sharding> leaves;  // One for each leaf of the tuple, depth first.
  std::optional<Group> group;
  std::vector<Metadata> metadata;

  std::string ToString() const;  // As in HLO text: "{devices=[2,2]<=[4]}"
  bool operator==(const Sharding&) const = default;
};

// These spell compact lists out. They fail unless the list is sound and has a bounded size.
absl::StatusOr<Int64s> DeviceIdsOf(const IotaList& list, int64_t count);
absl::StatusOr<Int64s> DeviceIdsOf(const NamedMesh& mesh);
absl::StatusOr<Int64s> DeviceIdsOf(const Sharding& tiled);

// Whether there are at most kMostDimensions, and all are positive.
bool AreGridSizes(Int64Span sizes);
// Every sum of index[i] * strides[i], in row-major order of an index into a grid of `sizes`.
Int64s GridOffsets(Int64Span sizes, Int64Span strides);

// Where the shard of `partition` starts in an array of the shape `global`. The sharding is one that
// the partitioner has given: replicated or tiled.
Int64s ShardOffsets(const Sharding& sharding, const Shape& global, int64_t partition);

}  // namespace hilo

#endif  // HILO_IR_SHARDING_H_
