#include "passes/partition/placement.h"

#include <algorithm>
#include <utility>

#include "ir/status.h"

namespace hilo::partition {
namespace {

using Kind = Sharding::Kind;

void Append(Axes& axes, AxisSpan more) { axes.insert(axes.end(), more.begin(), more.end()); }

// Devices in a grid, as a tiled sharding or a mesh lists them.
class Grid {
 public:
  static absl::StatusOr<Grid> Create(AxisTable& axes, Int64s sizes, Int64Span devices) {
    if (devices.size() != axes.partitions()) {
      return InvalidArgument("is for ", devices.size(), " devices, but num_partitions is ",
                             axes.partitions());
    }
    Int64s sorted(devices.begin(), devices.end());
    std::ranges::sort(sorted);
    if (sorted != Sequence(axes.partitions())) {
      return InvalidArgument("must list each of the devices 0 to ", axes.partitions() - 1, " once");
    }
    return Grid(axes, std::move(sizes), InversePermutation(devices));
  }

  int64_t size(int64_t dimension) const { return sizes_[dimension]; }

  // The axes of the factor of `size` of a dimension that follows a factor of `before`.
  Axes AxesOf(int64_t dimension, int64_t before, int64_t size) const {
    const int64_t stride = RowMajorStrides(sizes_)[dimension] * (sizes_[dimension] / before / size);
    Int64s index = positions_;
    for (int64_t& place : index) place = place / stride % size;
    return axes_->Factorize(index, size);
  }
  Axes AxesOf(int64_t dimension) const { return AxesOf(dimension, 1, sizes_[dimension]); }

 private:
  Grid(AxisTable& axes, Int64s sizes, Int64s positions)
      : axes_(&axes), sizes_(std::move(sizes)), positions_(std::move(positions)) {}

  AxisTable* axes_;
  Int64s sizes_;
  Int64s positions_;  // Of each partition, in row-major order.
};

absl::Status WrongRank(int64_t given, int64_t rank) {
  return InvalidArgument("is for an array of ", given, " dimensions, not ", rank);
}

absl::Status ReadTiled(AxisTable& axes, const Sharding& sharding, Int64Span major_sizes,
                       Annotation& annotation) {
  const int64_t rank = std::ssize(annotation.is_open);
  const int64_t given = std::ssize(sharding.tiles) - std::ssize(sharding.subgroups);
  if (given != rank) return WrongRank(given, rank);
  const absl::StatusOr<Int64s> devices = DeviceIdsOf(sharding);
  if (!devices.ok()) return InvalidArgument("is invalid: ", devices.status().message());
  HILO_ASSIGN_OR_RETURN(const Grid grid, Grid::Create(axes, sharding.tiles, *devices));
  for (int64_t d = 0; d < rank; ++d) {
    const bool has_major = !major_sizes.empty() && grid.size(d) % major_sizes[d] == 0;
    const int64_t major = has_major ? major_sizes[d] : 1;
    annotation.placement.dimensions[d] = grid.AxesOf(d, 1, major);
    Append(annotation.placement.dimensions[d], grid.AxesOf(d, major, grid.size(d) / major));
  }
  for (int64_t i = 0; i < std::ssize(sharding.subgroups); ++i) {
    const Kind kind = sharding.subgroups[i];
    if (kind == Kind::kManual) annotation.manual = axes.Join(grid.AxesOf(rank + i));
    if (kind == Kind::kUnreduced) Append(annotation.placement.partial, grid.AxesOf(rank + i));
  }
  return absl::OkStatus();
}

absl::StatusOr<Axes> AxesOfParts(const Grid& mesh, const NamedMesh::Parts& parts) {
  Axes axes;
  for (const auto& [axis, before, size] : parts) {
    if (size != 0 &&
        (!AreGridSizes({before, size}) || mesh.size(axis) % Product({before, size}) != 0)) {
      return InvalidArgument("names a part that does not divide its axis");
    }
    Append(axes, size == 0 ? mesh.AxesOf(axis) : mesh.AxesOf(axis, before, size));
  }
  return axes;
}

absl::Status ReadNamed(AxisTable& axes, const NamedSharding& named, Annotation& annotation) {
  const int64_t rank = std::ssize(annotation.is_open);
  const int64_t given = std::ssize(named.dimensions);
  if (given != 0 && given != rank) return WrongRank(given, rank);
  for (int64_t d = 0; d < given; ++d) annotation.is_open[d] = named.dimensions[d].is_open;
  if (named.mesh.axes.empty()) {
    if (!named.mesh.device_ids.empty()) annotation.device = named.mesh.device_ids[0];
    return absl::OkStatus();
  }
  const absl::StatusOr<Int64s> devices = DeviceIdsOf(named.mesh);
  if (!devices.ok()) return InvalidArgument("is invalid: ", devices.status().message());
  HILO_ASSIGN_OR_RETURN(const Grid mesh, Grid::Create(axes, named.mesh.AxisSizes(), *devices));
  Placement& placement = annotation.placement;
  for (int64_t d = 0; d < given; ++d) {
    HILO_ASSIGN_OR_RETURN(placement.dimensions[d], AxesOfParts(mesh, named.dimensions[d].axes));
  }
  HILO_ASSIGN_OR_RETURN(placement.partial, AxesOfParts(mesh, named.unreduced));
  HILO_ASSIGN_OR_RETURN(annotation.forbidden, AxesOfParts(mesh, named.replicated));
  HILO_ASSIGN_OR_RETURN(const Axes manual, AxesOfParts(mesh, named.manual));
  annotation.manual = axes.Join(manual);
  return absl::OkStatus();
}

// The compact form of a list of devices, if it has one. From the minor end, each dimension of the
// transposed iota shows as a run of equal steps: 0,2,1,3 is two steps of 2 within two steps of 1.
std::optional<IotaList> AsIota(Int64Span devices) {
  const int64_t count = std::ssize(devices);
  Int64s sizes;
  Int64s steps;
  for (int64_t stride = 1; stride < count; stride *= sizes.front()) {
    int64_t size = 2;
    while (size * stride < count && devices[size * stride] == size * devices[stride]) ++size;
    sizes.insert(sizes.begin(), size);
    steps.insert(steps.begin(), devices[stride]);
  }
  Int64s by_step = Sequence(std::ssize(steps));
  std::ranges::sort(by_step, std::greater(), [&](int64_t i) { return steps[i]; });
  IotaList iota = {Select(sizes, by_step), InversePermutation(by_step)};
  const absl::StatusOr<Int64s> spelled_out = DeviceIdsOf(iota, count);
  return spelled_out.ok() && *spelled_out == devices ? std::optional(iota) : std::nullopt;
}

}  // namespace

Axes Placement::AllAxes() const {
  Axes all;
  for (const Axes& axes : dimensions) Append(all, axes);
  Append(all, partial);
  return all;
}

bool Placement::operator==(const Placement& other) const {
  return dimensions == other.dimensions && std::ranges::is_permutation(partial, other.partial) &&
         (partial.empty() || reduction == other.reduction);
}

Shape LocalShape(const AxisTable& axes, const Shape& global, const Placement& placement) {
  Int64s sizes = global.dimensions();
  for (int64_t d = 0; d < global.rank(); ++d) {
    sizes[d] = CeilDiv(sizes[d], axes.Size(placement.dimensions[d]));
  }
  if (sizes == global.dimensions()) return global;
  const Shape local(global.type(), sizes);
  return global.layout() ? local.WithLayout(*global.layout()) : local;
}

absl::StatusOr<Annotation> ReadAnnotation(AxisTable& axes, const Sharding& leaf, int64_t rank,
                                          Int64Span major_sizes) {
  Annotation annotation = {Placement::Whole(rank), std::vector(rank, leaf.kind == Kind::kUnknown)};
  const auto all_partitions = [&] {
    return axes.Factorize(Sequence(axes.partitions()), axes.partitions());
  };
  switch (leaf.kind) {
    case Kind::kReplicated:
    case Kind::kUnknown: break;
    case Kind::kMaximal: annotation.device = leaf.devices[0]; break;
    case Kind::kManual: annotation.manual = axes.Join(all_partitions()); break;
    case Kind::kUnreduced: annotation.placement.partial = all_partitions(); break;
    case Kind::kTiled: HILO_RETURN_IF_ERROR(ReadTiled(axes, leaf, major_sizes, annotation)); break;
    case Kind::kNamed: HILO_RETURN_IF_ERROR(ReadNamed(axes, leaf.named, annotation)); break;
    case Kind::kTuple: return InvalidArgument("is for a tuple");
  }
  if (annotation.device && (*annotation.device < 0 || *annotation.device >= axes.partitions())) {
    return InvalidArgument("names a device beyond the ", axes.partitions(), " partitions");
  }
  if (!axes.AreIndependent(annotation.placement.AllAxes())) {
    return InvalidArgument("uses an axis twice");
  }
  return annotation;
}

bool IsManual(const Sharding& leaf) {
  return leaf.kind == Kind::kManual || !leaf.named.manual.empty() ||
         std::ranges::count(leaf.subgroups, Kind::kManual) > 0;
}

Sharding ToSharding(const AxisTable& axes, const Placement& placement) {
  const Axes all = placement.AllAxes();
  if (all.empty()) return {};
  Sharding sharding = {.kind = Kind::kTiled};
  for (const Axes& dimension : placement.dimensions) sharding.tiles.push_back(axes.Size(dimension));
  for (const auto& [kind, size] :
       {std::pair(Kind::kUnreduced, axes.Size(placement.partial)),
        std::pair(Kind::kReplicated, axes.partitions() / axes.Size(all))}) {
    if (size == 1) continue;
    sharding.tiles.push_back(size);
    sharding.subgroups.push_back(kind);
  }
  const Int64s index = axes.Index(all);
  Int64s devices = Sequence(axes.partitions());
  std::ranges::sort(devices, {}, [&](int64_t p) { return std::pair(index[p], p); });
  if (std::optional<IotaList> iota = AsIota(devices)) {
    sharding.iota = *std::move(iota);
  } else {
    sharding.devices = std::move(devices);
  }
  return sharding;
}

}  // namespace hilo::partition
