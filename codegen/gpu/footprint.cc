#include "codegen/gpu/footprint.h"

#include <algorithm>
#include <cstdlib>
#include <set>

namespace hilo {
namespace {

using Kind = IndexAtom::Kind;

constexpr int64_t kMostDimensions = 6;  // Each way to merge them is tried.

// The loop whose variable is `atom`, or the number of loops.
size_t LoopOf(const IndexAtom* atom, absl::Span<const Index> loops) {
  return std::ranges::find(loops, atom, [](Index loop) { return loop->terms[0].atom; }) -
         loops.begin();
}

// Adds `factor` times `index`. False if that is not affine in the loops. A guard is looked through,
// so the range may reach beyond the array.
bool AddTo(AffineRange& range, Index index, int64_t factor, absl::Span<const Index> loops) {
  const auto add_offsets = [&](int64_t first, int64_t second) {
    range.least += std::min(first, second);
    range.most += std::max(first, second);
  };
  add_offsets(factor * index->constant, factor * index->constant);
  for (const auto& [atom, coefficient] : index->terms) {
    const int64_t scale = factor * coefficient;
    const auto depends_on = [of = atom->of](Index loop) { return Stride(of, loop) != 0; };
    if (const size_t loop = LoopOf(atom, loops); loop < loops.size()) {
      range.strides[loop] += scale;
    } else if (atom->kind == Kind::kGuard) {
      if (!AddTo(range, atom->of, scale, loops)) return false;
    } else if (atom->of != nullptr && std::ranges::any_of(loops, depends_on)) {
      return false;
    } else {
      add_offsets(scale * atom->min, scale * atom->max);
    }
  }
  return true;
}

std::optional<TileFootprint> FootprintIn(IndexContext& context, const Int64s& dimensions,
                                         absl::Span<const Index> reads,
                                         absl::Span<const Index> loops) {
  TileFootprint footprint = {dimensions};
  for (const Index read : reads) {
    const Indices coordinates = context.Delinearize(read, dimensions);
    for (size_t i = 0; i < coordinates.size(); ++i) {
      AffineRange own = {Int64s(loops.size())};
      if (!AddTo(own, coordinates[i], 1, loops)) return std::nullopt;
      if (i == footprint.coordinates.size()) footprint.coordinates.push_back(own);
      AffineRange& all = footprint.coordinates[i];
      if (all.strides != own.strides) return std::nullopt;
      all.least = std::min(all.least, own.least);
      all.most = std::max(all.most, own.most);
    }
  }
  return footprint;
}

// With the loops at `values` and all other variables at their last. Nothing where a guard fails.
std::optional<int64_t> Evaluate(Index index, absl::Span<const Index> loops, Int64Span values) {
  int64_t sum = index->constant;
  for (const auto& [atom, coefficient] : index->terms) {
    const size_t loop = LoopOf(atom, loops);
    std::optional<int64_t> value = loop < loops.size() ? values[loop] : atom->max;
    if (atom->kind == Kind::kGuard || atom->kind == Kind::kDigit)
      value = Evaluate(atom->of, loops, values);
    if (!value || (atom->kind == Kind::kGuard && (*value < 0 || *value > atom->max)))
      return std::nullopt;
    if (atom->kind == Kind::kDigit) *value /= atom->divisor;
    if (atom->modulus != 0) *value %= atom->modulus;
    sum += coefficient * *value;
  }
  return sum;
}

}  // namespace

int64_t AffineRange::SizeOverTile(Int64Span tile) const {
  int64_t size = most - least + 1;
  for (size_t loop = 0; loop < tile.size(); ++loop)
    size += std::abs(strides[loop]) * (tile[loop] - 1);
  return size;
}

int64_t TileFootprint::LinesOverTile(Int64Span tile) const {
  Int64s sizes;
  for (size_t i = 0; i + 1 < coordinates.size(); ++i)
    sizes.push_back(coordinates[i].SizeOverTile(tile));
  return Product(sizes);
}

std::vector<TileFootprint> FindFootprints(IndexContext& context, Int64Span dimensions,
                                          absl::Span<const Index> reads,
                                          absl::Span<const Index> loops) {
  Int64s sizes;
  for (const int64_t size : dimensions) {
    if (size > 1) sizes.push_back(size);
  }
  std::vector<TileFootprint> footprints;
  if (sizes.empty() || std::ssize(sizes) > kMostDimensions) return footprints;
  // Bit i of `merges` joins dimension i + 1 to the one before.
  for (int merges = 0; merges < 1 << (sizes.size() - 1); ++merges) {
    Int64s merged = {sizes[0]};
    for (size_t i = 1; i < sizes.size(); ++i) {
      if ((merges >> (i - 1) & 1) == 0) merged.push_back(1);
      merged.back() *= sizes[i];
    }
    if (auto footprint = FootprintIn(context, merged, reads, loops))
      footprints.push_back(*std::move(footprint));
  }
  return footprints;
}

double SectorEfficiency(Index read, int element_bytes, absl::Span<const Index> loops,
                        int warp_size) {
  constexpr int64_t kSamples = 7;
  int64_t positions = 1;
  for (const Index loop : loops) positions *= loop->max + 1;
  int64_t requested = 0;
  int64_t touched = 0;
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const int64_t warp = positions / warp_size * (2 * sample + 1) / (2 * kSamples);
    std::set<int64_t> elements;
    std::set<int64_t> sectors;
    for (int lane = 0; lane < warp_size; ++lane) {
      Int64s values(loops.size());
      int64_t rest = warp * warp_size + lane;
      for (size_t loop = loops.size(); loop-- > 0; rest /= loops[loop]->max + 1) {
        values[loop] = rest % (loops[loop]->max + 1);
      }
      if (const std::optional<int64_t> element = Evaluate(read, loops, values)) {
        elements.insert(*element);
        sectors.insert(*element * element_bytes / kSectorBytes);
      }
    }
    requested += std::ssize(elements) * element_bytes;
    touched += std::ssize(sectors) * kSectorBytes;
  }
  return touched == 0 ? 1 : static_cast<double>(requested) / static_cast<double>(touched);
}

}  // namespace hilo
