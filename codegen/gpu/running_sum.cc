// Running sums, with any reducer, in linear work.
//
// A team of threads walks along a line in chunks and carries the sum so far. Within a chunk each
// thread sums its own lanes, a warp sums its threads by shuffles, and warps meet in shared memory.
// Where lines lie side by side, a team is one thread. If lines are too few to fill the device they
// are cut into segments, and a first launch finds the total of each.
//
// A warp's sums take log2(lanes) shuffles. At distance d, each thread adds the sum of the thread d
// places before it:
//
//   inputs       a   b    c     d
//   distance 1   a   ab   bc    cd
//   distance 2   a   ab   abc   abcd
#include <algorithm>
#include <optional>
#include <vector>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/emitters.h"
#include "codegen/gpu/records.h"
#include "codegen/kernel/reduction.h"

namespace hilo {
namespace {

constexpr int64_t kFewestNeighbours = 8;  // Lines side by side that make whole sectors.
constexpr int64_t kFewestChunks = 4;      // Of a segment, to be worth reading the input twice.
constexpr int64_t kMostSegments = 256;    // Each team adds up the totals of those before it.
constexpr int kMostScanLanes = 4;

struct ScanPlan {
  int64_t lines = 0;
  int64_t length = 0;
  int64_t stride = 0;  // Between the elements of a line.
  bool backwards = false;
  int lanes = 1;
  int width = 1;  // Of a team.
  int threads = 0;
  int64_t segments = 1;
  int64_t chunks = 0;  // Of a segment.
};

ScanPlan PlanScan(const FusionJob& job) {
  const Shape& shape = FirstArray(job.hero());
  const RunningSum match = *MatchRunningSum(job.hero());
  ScanPlan plan = {.length = shape.dimension(match.dimension),
                   .stride = RowMajorStrides(shape.dimensions())[match.dimension],
                   .backwards = match.backwards};
  plan.lines = shape.element_count() / plan.length;
  if (plan.stride == 1 && plan.length > job.target().warp_size) {
    const int fitting = job.target().vector_bytes / ByteWidth(shape.type());
    plan.lanes = static_cast<int>(std::gcd(plan.length, std::min(kMostScanLanes, fitting)));
  }
  const int64_t runs = plan.length / plan.lanes;
  if (plan.stride < kFewestNeighbours) {
    plan.width = static_cast<int>(std::min<int64_t>(CeilPowerOfTwo(runs), kThreadsPerBlock));
  }
  const int64_t chunks = CeilDiv(runs, plan.width);
  const int64_t wanted = CeilDiv(ThreadsToStart(job.target()) * 2, plan.lines * plan.width);
  plan.chunks = CeilDiv(
      chunks, std::clamp<int64_t>(std::min(wanted, chunks / kFewestChunks), 1, kMostSegments));
  plan.segments = CeilDiv(chunks, plan.chunks);
  plan.threads =
      std::max(plan.width, BlockSizeFor(job.target(), plan.lines * plan.segments * plan.width));
  return plan;
}

Values SelectAll(Value condition, ValueSpan on_true, ValueSpan on_false) {
  Values chosen;
  for (size_t i = 0; i < on_true.size(); ++i) {
    chosen.push_back(Select(condition, on_true[i], on_false[i]));
  }
  return chosen;
}

Values ShuffleAll(ValueSpan values, Value lane) {
  Values moved;
  for (Value value : values) moved.push_back(ShuffleFrom(value, lane));
  return moved;
}

// A "sum" here is the accumulators of a Reduction, whatever its reducer is. The initial value is
// combined with each result as that is written.
class ScanEmitter {
 public:
  ScanEmitter(FusionKernel& kernel, const ScanPlan& plan)
      : kernel_(kernel),
        b_(kernel.builder()),
        plan_(plan),
        hero_(kernel.job().hero()),
        reduction_(kernel.emitter(), hero_),
        start_(reduction_.Start()),
        member_(Remainder(ThreadId(b_), plan.width)) {}

  Launch EmitTotals(const ScratchRecords& totals) {
    return ForEachSegment([&](const Segment& segment) {
      const Values total = Walk(segment, start_, /*writes=*/false);
      b_.If(segment.exists & Equal(member_, 0),
            [&] { totals.Store(kernel_, total, segment.unit); });
    });
  }

  Launch EmitSums(const std::optional<ScratchRecords>& totals) {
    return ForEachSegment([&](const Segment& segment) {
      Values carry = start_;
      if (totals) {
        carry = b_.For(0, segment.number, 1, carry, [&](Value earlier, ValueSpan sum) {
          return Add(sum, totals->Load(kernel_, earlier * plan_.lines + segment.line));
        });
      }
      Walk(segment, carry, /*writes=*/true);
    });
  }

 private:
  struct Segment {
    Value unit;
    Value line;
    Value number;
    Value exists;
  };

  Launch ForEachSegment(absl::FunctionRef<void(const Segment&)> body) {
    const int64_t units = plan_.lines * plan_.segments;
    const int per_block = plan_.threads / plan_.width;
    return kernel_.ForEachBlock(CeilDiv(units, per_block), plan_.threads, [&](Value block) {
      const Value wanted = block * per_block + Quotient(ThreadId(b_), plan_.width);
      const Value unit = Min(wanted, units - 1);
      body({unit, Remainder(unit, plan_.lines), Quotient(unit, plan_.lines),
            units % per_block == 0 ? b_.Bool(true) : wanted < units});
    });
  }

  // `first` comes before `second` in the direction of the walk.
  Values Add(ValueSpan first, ValueSpan second) const {
    if (plan_.backwards) std::swap(first, second);
    return reduction_.Combine(first, second);
  }

  int LaneAt(int turn) const { return plan_.backwards ? plan_.lanes - 1 - turn : turn; }

  MaskedIndex ItemOf(const Segment& segment, Value chunk) {
    const int64_t runs = plan_.length / plan_.lanes;
    const Value turn = (segment.number * plan_.chunks + chunk) * plan_.width + member_;
    const Value run = Min(turn, runs - 1);
    const Index outer =
        kernel_.emitter().Bind(Quotient(segment.line, plan_.stride), plan_.lines / plan_.stride);
    const Index inner = kernel_.emitter().Bind(Remainder(segment.line, plan_.stride), plan_.stride);
    const Index along =
        kernel_.Bind(plan_.backwards ? runs - 1 - run : run, runs, runs, plan_.lanes).at;
    const bool overruns = plan_.segments * plan_.chunks * plan_.width > runs;
    return {kernel_.context().Linearize({outer, along, inner},
                                        {plan_.lines / plan_.stride, plan_.length, plan_.stride}),
            overruns ? segment.exists & (turn < runs) : segment.exists};
  }

  // The running sums of a thread's own lanes, in the order of the walk.
  std::vector<Values> SumLanes(Index at) {
    const Values inputs = reduction_.Input(at);
    std::vector<Values> sums;
    for (int turn = 0; turn < plan_.lanes; ++turn) {
      Values input = inputs;
      for (Value& value : input) value = ExtractLane(value, LaneAt(turn));
      sums.push_back(turn == 0 ? input : Add(sums.back(), input));
    }
    return sums;
  }

  struct ChunkSums {
    Values before;  // The carry and all earlier threads.
    Values carry;   // For the next chunk.
  };

  ChunkSums SumThreads(Values sum, ValueSpan carry) {
    const int warp_size = b_.target().warp_size;
    const int lanes = std::min(plan_.width, warp_size);
    const Value within = Remainder(LaneId(b_), lanes);
    const auto lane_before = [&](int distance) {
      return (LaneId(b_) - distance) & (warp_size - 1);
    };
    for (int distance = 1; distance < lanes; distance *= 2) {
      sum = SelectAll(within >= distance, Add(ShuffleAll(sum, lane_before(distance)), sum), sum);
    }
    ChunkSums sums = {Values(carry.begin(), carry.end())};
    if (plan_.width <= warp_size) {
      sums.carry = Add(carry, lanes == 1 ? sum : ShuffleAll(sum, LaneId(b_) | (lanes - 1)));
    } else {
      sums = SumWarps(sum, carry);
    }
    if (lanes > 1) {
      const Values earlier = ShuffleAll(sum, lane_before(1));
      sums.before = SelectAll(within > 0, Add(sums.before, earlier), sums.before);
    }
    return sums;
  }

  // The last lane of each warp has that warp's `sum`.
  ChunkSums SumWarps(ValueSpan sum, ValueSpan carry) {
    const int warp_size = b_.target().warp_size;
    const int warps = plan_.width / warp_size;
    RecordType record;
    for (Value value : sum) record.push_back(value.type());
    const SharedRecords totals(b_, record, plan_.threads / warp_size);
    b_.If(Equal(LaneId(b_), warp_size - 1), [&] { totals.Store(sum, WarpId(b_)); });
    Barrier(b_);
    const Value own = Remainder(WarpId(b_), warps);
    ChunkSums sums = {Values(carry.begin(), carry.end())};
    for (int warp = 0; warp < warps; ++warp) {
      const Values total = totals.Load(WarpId(b_) - own + warp);
      sums.carry = Add(warp == 0 ? carry : sums.carry, total);
      sums.before = SelectAll(Equal(own, warp + 1), sums.carry, sums.before);
    }
    Barrier(b_);
    return sums;
  }

  void Write(const MaskedIndex& item, ValueSpan before, const std::vector<Values>& sums) {
    Values all;
    for (Value value : before) all.push_back(Splat(value, plan_.lanes));
    for (int turn = 0; turn < plan_.lanes; ++turn) {
      const Values sum = Add(before, sums[turn]);
      for (size_t i = 0; i < all.size(); ++i) all[i] = InsertLane(all[i], LaneAt(turn), sum[i]);
    }
    kernel_.emitter().Define(&hero_, item.at, reduction_.Finish(all));
    kernel_.WriteResults(plan_.lines * plan_.length, {item});
  }

  // Gives `start` plus the sum of the segment.
  Values Walk(const Segment& segment, ValueSpan start, bool writes) {
    Values before_block;  // The sum of all before the innermost block, if there are blocks.
    PartialSums blocks = reduction_.partial_sums();
    if (blocks.open) {
      blocks.open = [&](ValueSpan outer) {
        before_block =
            before_block.empty() ? Values(outer.begin(), outer.end()) : Add(before_block, outer);
        return start_;
      };
      blocks.close = [&](ValueSpan outer, ValueSpan inner) { return Add(outer, inner); };
    }
    const auto take_chunk = [&](Value chunk, ValueSpan carry) {
      const MaskedIndex item = ItemOf(segment, chunk);
      const std::vector<Values> own = SumLanes(item.at);
      const ChunkSums sums = SumThreads(own.back(), carry);
      if (writes)
        Write(item, before_block.empty() ? sums.before : Add(before_block, sums.before), own);
      return sums.carry;
    };
    // Each warp of a team adds a term to the carry.
    const int64_t block = kLongestChain / CeilDiv(plan_.width, b_.target().warp_size);
    return SumInBlocks(WholeRange(b_, plan_.chunks), block, start, blocks,
                       [&](Value begin, Value end, ValueSpan carry) {
                         return b_.For(begin, end, 1, carry, take_chunk);
                       });
  }

  FusionKernel& kernel_;
  KernelBuilder& b_;
  const ScanPlan& plan_;
  const Instruction& hero_;
  const Reduction reduction_;
  const Values start_;
  const Value member_;
};

}  // namespace

void EmitGpuRunningSum(FusionJob& job) {
  const ScanPlan plan = PlanScan(job);
  std::optional<ScratchRecords> totals;
  if (plan.segments > 1) {
    RecordType record;  // A wider accumulator has the registers of its narrow type.
    for (const Shape& array : job.hero().shape().Leaves()) AddFields(record, array.type());
    if (!AnalyzeReducer(*job.hero().called_computation()).commutes) record.push_back(Type::Bool());
    totals.emplace(job, record, plan.lines * plan.segments);
    FusionKernel kernel(job, {.suffix = "_totals"});
    job.Add(ScanEmitter(kernel, plan).EmitTotals(*totals));
  }
  FusionKernel kernel(job);
  job.Add(ScanEmitter(kernel, plan).EmitSums(totals));
}

}  // namespace hilo
