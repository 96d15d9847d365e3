#include "ir/bitcast.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <utility>

#include "ir/status.h"

namespace hilo {
namespace {

// These limits keep an array that is padded to its tiles within the limits of a shape.
constexpr size_t kMostTiledDimensions = 64;
constexpr double kMostTiledElements = 0x1p52;

Layout LayoutOf(const Shape& array) {
  return array.layout() ? *array.layout() : Layout::RowMajor(array.rank());
}

Storage WithoutTiles(const Shape& array) {
  Int64s major_to_minor = LayoutOf(array).minor_to_major;
  std::ranges::reverse(major_to_minor);
  return {major_to_minor, Select(array.dimensions(), major_to_minor)};
}

// `sizes`, after as many ones as give it at least `rank` dimensions.
Int64s OfLeastRank(Int64s sizes, size_t rank) {
  sizes.insert(sizes.begin(), rank - std::min(rank, sizes.size()), 1);
  return sizes;
}

// None for a tile with a `*`, or one that is absurdly large.
std::optional<Tiling> Tile(const Int64s& sizes, const Int64s& tile) {
  Tiling tiling = {.untiled = OfLeastRank(sizes, tile.size())};
  const size_t untouched = tiling.untiled.size() - tile.size();
  Int64s within_tile;
  double elements = 1;
  for (size_t d = 0; d < tiling.untiled.size(); ++d) {
    const int64_t width = d < untouched ? 1 : tile[d - untouched];
    if (width < 1 || static_cast<double>(width) > kMostTiledElements) return std::nullopt;
    tiling.padded.push_back(RoundUp(tiling.untiled[d], width));
    elements *= static_cast<double>(std::max<int64_t>(tiling.padded[d], 1));
    tiling.permutation.push_back(std::ssize(tiling.split));
    tiling.split.push_back(tiling.padded[d] / width);
    if (d < untouched) continue;
    within_tile.push_back(std::ssize(tiling.split));
    tiling.split.push_back(width);
  }
  if (elements > kMostTiledElements || tiling.split.size() > kMostTiledDimensions) {
    return std::nullopt;
  }
  tiling.permutation = Concatenated(tiling.permutation, within_tile);
  return tiling;
}

absl::Status AddTiles(const Shape& array, Storage& storage) {
  for (const Layout layout = LayoutOf(array); const Int64s& tile : layout.tiles) {
    std::optional<Tiling> tiling = Tile(storage.stored(), tile);
    if (!tiling) return Unimplemented("the tiles of ", array, " are not supported");
    storage.tilings.push_back(*std::move(tiling));
  }
  return absl::OkStatus();
}

// Whether loading undoes what storing did: the same tiles cut the same last dimensions.
bool TilesCancel(const Shape& operand, const Shape& result, const BitcastPlan& plan) {
  const std::vector<Int64s> tiles = LayoutOf(operand).tiles;
  if (tiles != LayoutOf(result).tiles ||
      StorageBits(operand.type()) != StorageBits(result.type())) {
    return false;
  }
  return std::ranges::all_of(tiles, [&](const Int64s& tile) {
    const Int64s from = OfLeastRank(plan.operand.transposed, tile.size());
    const Int64s to = OfLeastRank(plan.result.transposed, tile.size());
    return std::equal(from.rbegin(), from.rbegin() + std::ssize(tile), to.rbegin());
  });
}

}  // namespace

absl::StatusOr<BitcastPlan> PlanBitcast(const Shape& operand, const Shape& result) {
  if (!operand.is_static() || !result.is_static()) {
    return Unimplemented("a bitcast of a dynamic shape is not supported");
  }
  BitcastPlan plan = {WithoutTiles(operand), WithoutTiles(result)};
  if (!TilesCancel(operand, result, plan)) {
    HILO_RETURN_IF_ERROR(AddTiles(operand, plan.operand));
    HILO_RETURN_IF_ERROR(AddTiles(result, plan.result));
  }
  if (Product(plan.operand.stored()) * StorageBits(operand.type()) !=
      Product(plan.result.stored()) * StorageBits(result.type())) {
    const bool has_tiles = !plan.operand.tilings.empty() || !plan.result.tilings.empty();
    return Unimplemented("a bitcast from ", operand, " to ", result, ", which differ in size",
                         has_tiles ? " when padded to their tiles" : "", ", is not supported");
  }
  return plan;
}

}  // namespace hilo
