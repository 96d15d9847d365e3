// A loop fusion that reads some arrays along one dimension and writes along another.
//
// A block takes a square tile. It reads those arrays in their own order into shared memory, and
// then computes the results in theirs, so both sides of global memory are accessed in whole lines.
//
//   global memory       shared memory       global memory
//   0 1 2 3  ------->   0 1 2 3 .           0 4 8 c
//   4 5 6 7   by rows   4 5 6 7 .  ------>  1 5 9 d
//   8 9 a b             8 9 a b .  by       2 6 a e     The dots are padding.
//   c d e f             c d e f .  columns  3 7 b f
#include <algorithm>
#include <optional>
#include <vector>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/emitters.h"

namespace hilo {
namespace {

constexpr int kTile = 32;
// One word of padding puts the words of a column into different banks.
constexpr int kPitch = kTile + 1;
constexpr int64_t kShortestSide = 8;
// With more, the lanes of a warp would span so many rows of the tile that banks collide.
constexpr int kMostTileLanes = 4;
constexpr Type kWord = Type::Unsigned(32);

// A tile of elements in shared memory, as planes of words, so that any type has the same banks.
class Tile {
 public:
  Tile(KernelBuilder& b, ElementType type) : type_(type) {
    for (int i = 0; i < PlanesOf(type); ++i) planes_.emplace_back(b, kWord, kTile * kPitch);
  }

  static int PlanesOf(ElementType type) { return static_cast<int>(CeilDiv(ByteWidth(type), 4)); }

  // Lane i is at `first + i * step`.
  void Store(const Element& element, int lanes, Value first, int step) const {
    const Values parts = IsComplex(type_) ? Flatten({element}) : Values{ToMemory(element)};
    size_t plane = 0;
    for (Value part : parts) {
      const Value bits = Bitcast(part, Type::Unsigned(part.type().bits));
      for (int shift = 0; shift < part.type().bits; shift += 32, ++plane) {
        const Value word = Convert(bits >> shift, kWord);
        for (int i = 0; i < lanes; ++i)
          planes_[plane].Store(ExtractLane(word, i), first + i * step);
      }
    }
  }

  Element Load(int lanes, Value first, int step) const {
    KernelBuilder& b = first.builder();
    const Type type = MemoryType(type_);
    const Type raw = Type::Unsigned(type.bits).WithLanes(lanes);
    Values parts;
    for (size_t plane = 0; plane < planes_.size();) {
      Value bits = b.Integer(raw, 0);
      for (int shift = 0; shift < type.bits; shift += 32, ++plane) {
        Value word = b.Integer(kWord.WithLanes(lanes), 0);
        for (int i = 0; i < lanes; ++i) {
          word = InsertLane(word, i, planes_[plane].Load(first + i * step));
        }
        bits = bits | (Convert(word, raw) << shift);
      }
      parts.push_back(Bitcast(bits, type));
    }
    return IsComplex(type_) ? Element{type_, parts[0], parts[1]} : FromMemory(type_, parts[0]);
  }

 private:
  ElementType type_;
  std::vector<SharedArray> planes_;
};

// The results are written along the last loop, and the staged arrays are read along `read_loop`.
struct TransposePlan {
  Int64s extents;
  size_t read_loop = 0;
  int lanes = 1;

  size_t write_loop() const { return extents.size() - 1; }
  bool IsTiled(size_t loop) const { return loop == read_loop || loop == write_loop(); }
};

bool GainsFromTile(const Work& work, Index read_variable, Index write_variable) {
  if (!IsLoad(work) || work.steps != 1 || Stride(work.index, read_variable) != 1) return false;
  const std::optional<int64_t> stride = Stride(work.index, write_variable);
  return stride && std::abs(*stride) >= kShortestSide;
}

class TransposeEmitter {
 public:
  explicit TransposeEmitter(FusionKernel& kernel)
      : kernel_(kernel),
        b_(kernel.builder()),
        size_(kernel.job().kernel_plan.results[0]->shape().element_count()) {}

  std::optional<Launch> Emit() {
    if (size_ < kTile * kTile || !Plan()) return std::nullopt;
    ChooseStagedLoads();
    if (staged_.empty()) return std::nullopt;
    int64_t blocks = 1;
    for (size_t loop = 0; loop < plan_.extents.size(); ++loop) blocks *= BlocksAlong(loop);
    return kernel_.ForEachBlock(blocks, threads(), [&](Value block) { EmitBlock(block); });
  }

 private:
  // One access of a thread: where it is in the results and in the tile, and the work there.
  struct Visit {
    MaskedIndex item;
    Value slot;
    Survey survey;
  };

  int threads() const { return plan_.lanes == kMostTileLanes ? 128 : kThreadsPerBlock; }
  int64_t BlocksAlong(size_t loop) const {
    return CeilDiv(plan_.extents[loop], plan_.IsTiled(loop) ? kTile : 1);
  }
  Survey SurveyAt(Index at) {
    return SurveyDemand(kernel_.emitter(), kernel_.DemandOfResults(size_, at));
  }

  // Takes the loop along which the most bytes could be read in order.
  bool Plan() {
    const auto demand = [&](Index at) { return kernel_.DemandOfResults(size_, at); };
    plan_.extents = SplitLoops(kernel_.emitter(), size_, demand);
    if (plan_.extents.size() < 2 || plan_.extents.back() < kShortestSide) return false;
    Indices variables;
    for (int64_t extent : plan_.extents) variables.push_back(kernel_.context().Variable(extent));
    const Survey survey = SurveyAt(kernel_.context().Linearize(variables, plan_.extents));
    int64_t most_bytes = 0;
    for (size_t loop = 0; loop < plan_.write_loop(); ++loop) {
      int64_t bytes = 0;
      for (const Work& work : survey.work) {
        if (GainsFromTile(work, variables[loop], variables.back())) {
          bytes += work.instruction->shape().byte_size();
        }
      }
      if (plan_.extents[loop] < kShortestSide || bytes <= most_bytes) continue;
      most_bytes = bytes;
      plan_.read_loop = loop;
    }
    const int widest = MeasureWorkload(kernel_.emitter(), size_, demand).widest_bytes;
    plan_.lanes =
        static_cast<int>(std::gcd(std::min(kMostTileLanes, b_.target().vector_bytes / widest),
                                  std::gcd(plan_.extents[plan_.read_loop], plan_.extents.back())));
    return most_bytes > 0;
  }

  // Every position is built here, from new variables with the same ranges. So all surveys list the
  // same work in the same order, and a load can be named by its place in that list. `variable` gets
  // a loop, an extent, and whether this is the part of a tiled loop that lanes may cover.
  Index MakePosition(absl::FunctionRef<Index(size_t, int64_t, bool)> variable) {
    Indices coordinates;
    for (size_t loop = 0; loop < plan_.extents.size(); ++loop) {
      const int lanes = plan_.IsTiled(loop) ? plan_.lanes : 1;
      const Index run = variable(loop, plan_.extents[loop] / lanes, false);
      coordinates.push_back(kernel_.context().MultiplyAdd(run, lanes, variable(loop, lanes, true)));
    }
    return kernel_.context().Linearize(coordinates, plan_.extents);
  }

  void ChooseStagedLoads() {
    Indices finest(plan_.extents.size());
    const Survey survey = SurveyAt(MakePosition([&](size_t loop, int64_t extent, bool) {
      const Index variable = kernel_.context().Variable(extent);
      if (extent > 1) finest[loop] = variable;
      return variable;
    }));
    int64_t free_planes = b_.target().shared_memory_bytes / RoundUp(4 * kTile * kPitch, 16);
    for (size_t i = 0; i < survey.work.size(); ++i) {
      if (!GainsFromTile(survey.work[i], finest[plan_.read_loop], finest.back())) continue;
      const ElementType type = survey.work[i].instruction->shape().type();
      if ((free_planes -= Tile::PlanesOf(type)) < 0) break;
      staged_.emplace_back(i, Tile(b_, type));
    }
  }

  // A thread's accesses when neighbouring threads and lanes lie along `lane_loop`.
  std::vector<Visit> Visits(const Values& origin, size_t lane_loop) {
    const size_t other_loop = plan_.read_loop + plan_.write_loop() - lane_loop;
    const int runs = kTile / plan_.lanes;
    std::vector<Visit> visits;
    for (int first = 0; first < kTile * runs; first += threads()) {
      Values within(origin.size(), b_.Index(0));
      within[lane_loop] = Remainder(ThreadId(b_), runs) * plan_.lanes;
      within[other_loop] = Quotient(ThreadId(b_), runs) + first / runs;
      Visit& visit = visits.emplace_back();
      visit.slot = within[plan_.write_loop()] * kPitch + within[plan_.read_loop];
      visit.item.at = MakePosition([&](size_t loop, int64_t extent, bool is_lane) {
        const Value coordinate = origin[loop] + within[loop];
        const int lanes = plan_.IsTiled(loop) ? plan_.lanes : 1;
        if (is_lane && loop == lane_loop) return kernel_.emitter().Bind(b_.Index(0), lanes, lanes);
        if (is_lane) return kernel_.emitter().Bind(Remainder(coordinate, lanes), lanes);
        const int64_t reach = plan_.IsTiled(loop) ? BlocksAlong(loop) * runs : extent;
        const MaskedIndex run = kernel_.Bind(Quotient(coordinate, lanes), extent, reach);
        visit.item.mask = BothMasks(visit.item.mask, run.mask);
        return run.at;
      });
      visit.survey = SurveyAt(visit.item.at);
    }
    return visits;
  }

  void EmitBlock(Value block) {
    Values origin(plan_.extents.size());
    for (size_t loop = origin.size(); loop-- > 0;) {
      origin[loop] = Remainder(block, BlocksAlong(loop)) * (plan_.IsTiled(loop) ? kTile : 1);
      block = Quotient(block, BlocksAlong(loop));
    }
    const std::vector<Visit> reads = Visits(origin, plan_.read_loop);
    const std::vector<Visit> writes = Visits(origin, plan_.write_loop());
    ElementalEmitter& emitter = kernel_.emitter();
    for (const Visit& visit : reads) {
      for (const auto& [place, tile] : staged_) {
        const Work& load = visit.survey.work[place];
        tile.Store(emitter.Get(load.instruction, load.index), plan_.lanes, visit.slot, 1);
      }
    }
    Barrier(b_);
    MaskedIndices items;
    for (const Visit& visit : writes) {
      for (const auto& [place, tile] : staged_) {
        const Work& load = visit.survey.work[place];
        emitter.Define(load.instruction, load.index, {tile.Load(plan_.lanes, visit.slot, kPitch)});
      }
      items.push_back(visit.item);
    }
    kernel_.WriteResults(size_, items);
  }

  FusionKernel& kernel_;
  KernelBuilder& b_;
  const int64_t size_;
  TransposePlan plan_;
  std::vector<std::pair<size_t, Tile>> staged_;
};

}  // namespace

std::optional<Launch> TryEmitTranspose(FusionKernel& kernel) {
  return TransposeEmitter(kernel).Emit();
}

}  // namespace hilo
