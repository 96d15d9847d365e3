// A loop fusion whose reads are strided or overlap, as in a stencil, a pooling, or a filter over
// interleaved channels. Read directly, each access of a warp would use only part of its sectors.
//
// A block takes a tile of the results. It first copies the box of each such array that the tile
// needs into shared memory, by whole aligned sectors, and then computes the results from there.
//
//   the array's line    |........|..######|########|###.....|........|      # is needed
//   in shared memory             |..######|########|###.....|
#include <algorithm>
#include <bit>
#include <map>
#include <numeric>
#include <optional>
#include <vector>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/emitters.h"
#include "codegen/gpu/footprint.h"

namespace hilo {
namespace {

// Below this a direct read wastes enough to pay for a barrier and a second load.
constexpr double kEfficientRead = 0.9;
constexpr int64_t kFewestPositions = 4096;
// An array this many times smaller than the results stays in the cache, however it is read.
constexpr int64_t kNegligibleRatio = 8;
// A box may be this many times larger than the elements that are read from it.
constexpr int64_t kSparsestBox = 4;
constexpr int64_t kLargestTile = int64_t{8} * kThreadsPerBlock;
constexpr int64_t kShortestLine = 128;        // Of a tile. Shorter ones have too much halo.
constexpr int64_t kMostBoxBytes = 24 << 10;   // So that several blocks share a multiprocessor.
constexpr int64_t kMostWholeBytes = 4 << 10;  // Of the small arrays that are copied whole.
constexpr int kCopiesInFlight = 4;
constexpr int kBanks = 32;

// An array that is read through shared memory.
struct Box {
  const Instruction* parameter;
  TileFootprint footprint;

  int element_bytes() const { return ByteWidth(parameter->shape().type()); }
  // What a thread copies at once. The array's size is a multiple, so none reaches past its end.
  int word_bytes() const {
    return static_cast<int>(
        std::max<int64_t>(element_bytes(), std::gcd<int64_t>(4, parameter->shape().byte_size())));
  }
  // In elements. A line may begin anywhere in its first sector.
  int64_t Pitch(Int64Span tile) const {
    const int64_t sector = kSectorBytes / element_bytes();
    return RoundUp(footprint.coordinates.back().SizeOverTile(tile) + sector - 1, sector);
  }
  int64_t Bytes(Int64Span tile) const {
    return Product({footprint.LinesOverTile(tile), Pitch(tile), element_bytes()});
  }
};

// The inner loops make a line of the tile, and the outer ones add lines up to `positions`.
Int64s ChooseTile(const Int64s& extents, int64_t positions, int warp_size) {
  Int64s tile(extents.size(), 1);
  int64_t size = 1;
  for (size_t loop = extents.size(); loop-- > 0;) {
    int64_t wanted = std::max<int64_t>(positions / size, 1);
    if (size < kShortestLine) {
      // A line of whole warps keeps each warp's stores together.
      const int64_t outer = Product(Int64Span(extents).first(loop));
      const int64_t line = std::max(kShortestLine, positions / std::min(outer, positions));
      wanted = RoundUp(CeilDiv(line, size), warp_size / std::gcd<int64_t>(size, warp_size));
    }
    tile[loop] = 2 * extents[loop] <= 3 * wanted ? extents[loop] : wanted;
    size *= tile[loop];
  }
  return tile;
}

class StencilEmitter {
 public:
  explicit StencilEmitter(FusionKernel& kernel)
      : kernel_(kernel),
        b_(kernel.builder()),
        context_(kernel.context()),
        size_(kernel.job().kernel_plan.results[0]->shape().element_count()) {}

  std::optional<Launch> Emit() {
    if (size_ < kFewestPositions || !Plan()) return std::nullopt;
    return kernel_.ForEachBlock(Blocks(), kThreadsPerBlock, [&](Value block) { EmitBlock(block); });
  }

 private:
  using Reads = std::map<int64_t, std::pair<const Instruction*, Indices>>;  // By parameter number.

  int64_t Blocks() const {
    int64_t blocks = 1;
    for (size_t loop = 0; loop < tile_.size(); ++loop)
      blocks *= CeilDiv(extents_[loop], tile_[loop]);
    return blocks;
  }

  bool Plan() {
    const auto demand = [&](Index at) { return kernel_.DemandOfResults(size_, at); };
    // With lanes, every large read is aligned and contiguous.
    if (PlanMap(kernel_.emitter(), size_, demand).lanes > 1) return false;
    extents_ = SplitLoops(kernel_.emitter(), size_, demand);
    for (const int64_t extent : extents_) loops_.push_back(context_.Variable(extent));
    const Survey survey =
        SurveyDemand(kernel_.emitter(), demand(context_.Linearize(loops_, extents_)));
    if (std::ranges::any_of(survey.work, ReadsAtRuntimeIndex)) return false;

    const Reads reads = WastefulReads(survey);
    int64_t positions = kLargestTile;
    while (positions > kThreadsPerBlock && size_ / positions < b_.target().multiprocessors)
      positions /= 2;
    for (; !reads.empty() && positions >= kThreadsPerBlock; positions /= 2) {
      tile_ = ChooseTile(extents_, positions, b_.target().warp_size);
      const int64_t bytes = ChooseBoxes(reads, survey);
      const bool is_last = positions == kThreadsPerBlock;
      if (bytes > (is_last ? b_.target().shared_memory_bytes / 3 * 2 : kMostBoxBytes)) continue;
      if (Blocks() < b_.target().multiprocessors && !is_last) continue;
      if (boxes_.empty()) return false;
      AddSmallArrays(survey);
      return true;
    }
    return false;
  }

  // A warp that reads a filter's weights uses a word or a few of each sector.
  void AddSmallArrays(const Survey& survey) {
    int64_t bytes = 0;
    for (const Work& work : survey.work) {
      const Shape& shape = work.instruction->shape();
      if (!IsLoad(work) || IsComplex(shape.type()) || shape.element_count() < 2 ||
          std::ranges::count(boxes_, work.instruction, &Box::parameter) > 0) {
        continue;
      }
      const AffineRange everywhere = {Int64s(loops_.size()), 0, shape.element_count() - 1};
      const Box whole = {work.instruction, {{shape.element_count()}, {everywhere}}};
      if (bytes + whole.Bytes(tile_) > kMostWholeBytes) continue;
      bytes += whole.Bytes(tile_);
      boxes_.push_back(whole);
    }
  }

  // Such an index is read in a way that the survey may not show.
  static bool ReadsAtRuntimeIndex(const Work& work) {
    bool found = false;
    ForEachAtom(work.index, [&](const IndexAtom& atom) { found |= atom.source != nullptr; });
    return found;
  }

  Reads WastefulReads(const Survey& survey) const {
    Reads reads;
    for (const Work& work : survey.work) {
      const Shape& shape = work.instruction->shape();
      if (!IsLoad(work) || IsComplex(shape.type()) ||
          shape.element_count() * kNegligibleRatio < size_)
        continue;
      auto& [parameter, indices] = reads[work.instruction->parameter_number()];
      parameter = work.instruction;
      indices.push_back(work.index);
    }
    std::erase_if(reads, [&](const auto& entry) {
      const auto& [parameter, indices] = entry.second;
      double sum = 0;
      for (const Index read : indices) {
        sum += SectorEfficiency(read, ByteWidth(parameter->shape().type()), loops_,
                                b_.target().warp_size);
      }
      return sum >= kEfficientRead * static_cast<double>(indices.size());
    });
    return reads;
  }

  // Gives their bytes.
  int64_t ChooseBoxes(const Reads& reads, const Survey& survey) {
    boxes_.clear();
    int64_t bytes = 0;
    for (const auto& [number, entry] : reads) {
      const auto& [parameter, indices] = entry;
      int64_t loads = 0;
      for (const Work& work : survey.work) loads += work.instruction == parameter ? work.steps : 0;
      std::optional<Box> best;
      for (TileFootprint& footprint :
           FindFootprints(context_, parameter->shape().dimensions(), indices, loops_)) {
        const Box box = {parameter, std::move(footprint)};
        if (!best || box.Bytes(tile_) < best->Bytes(tile_)) best = box;
      }
      if (!best || best->Bytes(tile_) >
                       Product({kSparsestBox, loads, Product(tile_), best->element_bytes()}))
        continue;
      bytes += best->Bytes(tile_);
      boxes_.push_back(*best);
    }
    return bytes;
  }

  // The coordinates at which a box begins, which may lie outside the array.
  Values OriginOf(const Box& box, ValueSpan first) const {
    Values origin;
    for (const AffineRange& range : box.footprint.coordinates) {
      Value coordinate = b_.Index(range.least);
      for (size_t loop = 0; loop < first.size(); ++loop) {
        const int64_t stride = range.strides[loop];
        coordinate =
            coordinate + (stride < 0 ? first[loop] + (tile_[loop] - 1) : first[loop]) * stride;
      }
      origin.push_back(coordinate);
    }
    return origin;
  }

  // Threads whose words lie 2, 4 or 8 apart would meet in few banks. So each run of 32 words has
  // its words permuted by the low bits of the run's number.
  Value Swizzle(const Box& box, Value word) const {
    const int64_t stride = std::abs(box.footprint.coordinates.back().strides.back()) *
                           box.element_bytes() / box.word_bytes();
    const int64_t apart = stride == 0 ? 1 : std::gcd<int64_t>(stride, kBanks);
    return word ^ (Quotient(word, kBanks) & (apart - 1));
  }

  void CopyBox(const Box& box, ValueSpan origin, Value memory) const {
    const TileFootprint& footprint = box.footprint;
    const Int64s strides = RowMajorStrides(footprint.dimensions);
    const int in_word = box.word_bytes() / box.element_bytes();
    const int64_t words_of_line = box.Pitch(tile_) / in_word;
    const int64_t words = box.Bytes(tile_) / box.word_bytes();
    const Type type = Type::Unsigned(8 * box.word_bytes());
    const Value array = b_.Buffer(static_cast<int>(box.parameter->parameter_number()));
    const auto load = [&](Value word) {
      Value line = Quotient(word, words_of_line);
      Value start = origin.back();
      for (size_t i = origin.size() - 1; i-- > 0;) {
        const int64_t size = footprint.coordinates[i].SizeOverTile(tile_);
        start = start + (origin[i] + Remainder(line, size)) * strides[i];
        line = Quotient(line, size);
      }
      const Value sector = start & -(kSectorBytes / box.element_bytes());
      const Value wanted =
          (sector >> std::countr_zero<unsigned>(in_word)) + Remainder(word, words_of_line);
      const Value exists = (word < words) & (wanted >= 0) &
                           (wanted < box.parameter->shape().element_count() / in_word);
      return b_.Load(type, array, wanted, {.mask = exists});
    };
    const int64_t at_once = std::min<int64_t>(kCopiesInFlight, CeilDiv(words, kThreadsPerBlock));
    b_.For(0, words, at_once * kThreadsPerBlock, [&](Value first) {
      Values loaded;
      const auto word = [&](int64_t i) { return first + ThreadId(b_) + i * kThreadsPerBlock; };
      for (int64_t i = 0; i < at_once; ++i) loaded.push_back(load(word(i)));
      for (int64_t i = 0; i < at_once; ++i) {
        b_.Store(loaded[i], memory, Swizzle(box, word(i)), {.mask = word(i) < words});
      }
    });
  }

  Element LoadFromBox(const Box& box, ValueSpan origin, Value memory, Index at) const {
    IndexEmitter& indices = kernel_.emitter().indices();
    const Indices coordinates = context_.Delinearize(at, box.footprint.dimensions);
    const auto within = [&](size_t i) { return indices.Emit(coordinates[i]).base - origin[i]; };
    Value line = b_.Index(0);
    for (size_t i = 0; i + 1 < coordinates.size(); ++i) {
      line = line * box.footprint.coordinates[i].SizeOverTile(tile_) + within(i);
    }
    const IndexValue flat = indices.Emit(at);
    const Value in_line = within(coordinates.size() - 1);
    const Value in_first_sector = (flat.base - in_line) & (kSectorBytes / box.element_bytes() - 1);
    Value element = line * box.Pitch(tile_) + in_first_sector + in_line;
    if (flat.mask) element = Min(Max(element, 0), box.Bytes(tile_) / box.element_bytes() - 1);
    const int in_word = box.word_bytes() / box.element_bytes();
    element = Swizzle(box, Quotient(element, in_word)) * in_word + Remainder(element, in_word);
    const ElementType type = box.parameter->shape().type();
    const Value stored = b_.Load(MemoryType(type), memory, element);
    return FromMemory(type, flat.mask ? Select(flat.mask, stored, 0) : stored);
  }

  void EmitBlock(Value block) {
    Values first(tile_.size());
    for (size_t loop = tile_.size(); loop-- > 0;) {
      const int64_t tiles = CeilDiv(extents_[loop], tile_[loop]);
      first[loop] = Remainder(block, tiles) * tile_[loop];
      block = Quotient(block, tiles);
    }
    for (const Box& box : boxes_) {
      const Values origin = OriginOf(box, first);
      const Value memory =
          b_.AllocateShared(RoundUp(box.Bytes(tile_), int64_t{kBanks} * box.word_bytes()));
      CopyBox(box, origin, memory);
      kernel_.emitter().Redirect(box.parameter, [=, this, &box](Index at) {
        return LoadFromBox(box, origin, memory, at);
      });
    }
    Barrier(b_);
    WriteTile(first);
  }

  // A line of the tile is its inner loops, as far as they are contiguous in the results. If a line
  // may begin within a sector, the threads are shifted so that each warp's stores begin with one.
  void WriteTile(ValueSpan first) const {
    const Int64s strides = RowMajorStrides(extents_);
    size_t line_loop = tile_.size() - 1;
    while (line_loop > 0 && tile_[line_loop] == extents_[line_loop] &&
           strides[line_loop - 1] < kShortestLine) {
      --line_loop;
    }
    const int64_t line = tile_[line_loop] * strides[line_loop];
    const int64_t lines = Product(tile_) / line;
    const int64_t sector =
        kSectorBytes / ByteWidth(kernel_.job().kernel_plan.results[0]->shape().type());
    const bool is_aligned =
        line % sector == 0 && (line_loop == 0 || strides[line_loop - 1] % sector == 0);
    const int64_t slots = RoundUp(line + (is_aligned ? 0 : sector - 1),
                                  std::min<int64_t>(b_.target().warp_size, CeilPowerOfTwo(line)));
    b_.For(ThreadId(b_), lines * slots, kThreadsPerBlock, [&](Value slot) {
      const Value number = Quotient(slot, slots);
      Value in_line = Remainder(slot, slots);
      if (!is_aligned)
        in_line =
            in_line -
            (kernel_.emitter().indices().Emit(BindPosition(first, number * line, {}).at).base &
             (sector - 1));
      const Value exists = slots == line ? Value() : (in_line >= 0) & (in_line < line);
      if (exists) in_line = Min(Max(in_line, 0), line - 1);
      kernel_.WriteResults(size_, {BindPosition(first, number * line + in_line, exists)});
    });
  }

  MaskedIndex BindPosition(ValueSpan first, Value in_tile, Value mask) const {
    Indices coordinates(tile_.size());
    for (size_t loop = tile_.size(); loop-- > 0;) {
      const MaskedIndex coordinate =
          kernel_.Bind(first[loop] + Remainder(in_tile, tile_[loop]), extents_[loop],
                       RoundUp(extents_[loop], tile_[loop]));
      coordinates[loop] = coordinate.at;
      mask = BothMasks(mask, coordinate.mask);
      in_tile = Quotient(in_tile, tile_[loop]);
    }
    return {context_.Linearize(coordinates, extents_), mask};
  }

  FusionKernel& kernel_;
  KernelBuilder& b_;
  IndexContext& context_;
  const int64_t size_;
  Int64s extents_;
  Indices loops_;
  Int64s tile_;
  std::vector<Box> boxes_;
};

}  // namespace

std::optional<Launch> TryEmitStencil(FusionKernel& kernel) { return StencilEmitter(kernel).Emit(); }

}  // namespace hilo
