#include "ir/sharding.h"

#include <algorithm>
#include <utility>

#include "ir/formats/limits.h"
#include "ir/formats/text/sharding_text.h"
#include "ir/status.h"

namespace hilo {

Int64s NamedMesh::AxisSizes() const {
  Int64s sizes;
  for (const Axis& axis : axes) sizes.push_back(axis.size);
  return sizes;
}

std::string Sharding::ToString() const {
  std::string out;
  AppendSharding(out, *this);
  return out;
}

bool AreGridSizes(Int64Span sizes) {
  return sizes.size() <= kMostDimensions &&
         std::ranges::all_of(sizes, [](int64_t size) { return size > 0; });
}

Int64s GridOffsets(Int64Span sizes, Int64Span strides) {
  Int64s offsets = {0};
  for (size_t i = 0; i < sizes.size(); ++i) {
    Int64s longer;
    for (int64_t offset : offsets) {
      for (int64_t j = 0; j < sizes[i]; ++j) longer.push_back(offset + j * strides[i]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

absl::StatusOr<Int64s> DeviceIdsOf(const IotaList& list, int64_t count) {
  if (!AreGridSizes(list.dimensions) || Product(list.dimensions) != count ||
      count > kMostReplicaIds) {
    return InvalidArgument("the sizes of a device list must multiply to its ", count, " devices");
  }
  if (list.permutation.size() != list.dimensions.size() ||
      !std::ranges::is_permutation(list.permutation, Sequence(list.dimensions.size()))) {
    return InvalidArgument("the T(...) of a device list must name each dimension once");
  }
  return GridOffsets(Select(list.dimensions, list.permutation),
                     Select(RowMajorStrides(list.dimensions), list.permutation));
}

absl::StatusOr<Int64s> DeviceIdsOf(const NamedMesh& mesh) {
  const Int64s sizes = mesh.AxisSizes();
  if (!AreGridSizes(sizes)) return InvalidArgument("the axes of a mesh must have positive sizes");
  const int64_t count = Product(sizes);
  if (mesh.device_ids.empty()) {
    return DeviceIdsOf(mesh.iota.dimensions.empty() ? IotaList{{count}, {0}} : mesh.iota, count);
  }
  if (mesh.device_ids.size() == count) return mesh.device_ids;
  return InvalidArgument("a mesh of ", count, " devices has ", mesh.device_ids.size(), " ids");
}

absl::StatusOr<Int64s> DeviceIdsOf(const Sharding& tiled) {
  if (!AreGridSizes(tiled.tiles)) return InvalidArgument("the numbers of tiles must be positive");
  const int64_t count = Product(tiled.tiles);
  if (tiled.devices.empty()) return DeviceIdsOf(tiled.iota, count);
  if (tiled.devices.size() == count) return tiled.devices;
  return InvalidArgument("a grid of ", count, " devices has ", tiled.devices.size(), " ids");
}

Int64s ShardOffsets(const Sharding& sharding, const Shape& global, int64_t partition) {
  Int64s offsets(global.rank());
  if (sharding.kind != Sharding::Kind::kTiled) return offsets;
  const absl::StatusOr<Int64s> devices = DeviceIdsOf(sharding);
  HILO_CHECK(devices.ok() && Contains(*devices, partition), sharding);
  const int64_t position = std::ranges::find(*devices, partition) - devices->begin();
  const Int64s strides = RowMajorStrides(sharding.tiles);
  for (int64_t d = 0; d < global.rank(); ++d) {
    const int64_t tiles = sharding.tiles[d];
    offsets[d] = position / strides[d] % tiles * CeilDiv(global.dimension(d), tiles);
  }
  return offsets;
}

}  // namespace hilo
