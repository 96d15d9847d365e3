// A dot or convolution by plain multiply-adds, with whatever is fused before and after it. It
// serves the types and shapes that have no matrix instruction.
//
// A block computes a tile of the result, and each thread a few rows and columns of that in
// registers. The operands pass through shared memory one slab of steps at a time, and the next slab
// is fetched while this one is multiplied. They are read through their index maps, so a convolution
// needs no copy of its patches.
#include <algorithm>
#include <array>
#include <vector>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/emitters.h"
#include "codegen/gpu/split_sums.h"
#include "codegen/kernel/blocked_sum.h"
#include "codegen/kernel/elementwise.h"
#include "ir/computation.h"
#include "ir/contraction.h"

namespace hilo {
namespace {

constexpr int kLongestTileSide = 128;
constexpr int kMostAccumulatorBytes = 256;  // Of a thread: 8 by 8 in f32.
constexpr int kMostFetchedElements = 8;     // Of one operand, by a thread, for a slab.
// A split writes and reads its tile once more, so it takes this many steps for each row of a tile,
// up to the limit.
constexpr int64_t kStepsOfSplitForRow = 16;
constexpr int64_t kFewestStepsOfSplit = 128;
// Enough that larger tiles are worth splitting for.
constexpr int64_t kStepsThatPayForSplit = 1024;
constexpr int64_t kMostEpilogueInstructions = 2048;

// The rows or the columns of the result. A thread has `registers` of a tile's, in runs of `lanes`
// between which the other threads' runs lie.
struct Axis {
  int64_t extent = 0;
  int threads = 1;
  int registers = 1;
  int lanes = 1;

  int tile() const { return threads * registers; }
  int64_t tiles() const { return CeilDiv(extent, tile()); }
  int runs() const { return registers / lanes; }
};

struct MatmulPlan {
  Axis m;
  Axis n;
  int64_t batch = 0;
  int64_t k = 0;
  int slab = 0;
  int64_t splits = 1;
  int64_t slabs = 0;  // Of one split.

  int threads() const { return m.threads * n.threads; }
  int64_t tiles() const { return batch * m.tiles() * n.tiles(); }
};

int Fit(int64_t most, int64_t extent) {
  return static_cast<int>(std::min(most, CeilPowerOfTwo(extent)));
}

// More registers reuse each loaded value more often, for as long as blocks remain for all.
void GrowTile(MatmulPlan& plan, const FusionJob& job, int bytes) {
  const int64_t instructions = job.fusion.called_computation()->PostOrder().size();
  const int64_t most =
      std::min<int64_t>(kMostAccumulatorBytes / bytes, kMostEpilogueInstructions / instructions);
  const int64_t spare_splits = std::max<int64_t>(plan.k / kStepsThatPayForSplit, 1);
  const auto grow = [&](Axis& axis) {
    if (2 * plan.m.registers * plan.n.registers > most || axis.registers == kMostFetchedElements ||
        2 * axis.tile() > Fit(kLongestTileSide, axis.extent) ||
        plan.tiles() / 2 * spare_splits < job.target().multiprocessors) {
      return false;
    }
    axis.registers *= 2;
    return true;
  };
  for (bool grew = true; grew;) {
    grew = grow(plan.n);
    grew |= grow(plan.m);
  }
}

MatmulPlan PlanMatmul(const FusionJob& job, const Contraction& contraction) {
  const int bytes = ByteWidth(AccumulatorType(job.hero()));
  MatmulPlan plan = {.m = {contraction.m()},
                     .n = {contraction.n()},
                     .batch = contraction.batch(),
                     .k = contraction.k()};
  plan.m.threads = Fit(kThreadsPerBlock / Fit(16, plan.n.extent), plan.m.extent);
  plan.n.threads = Fit(std::min(kThreadsPerBlock / plan.m.threads, 64), plan.n.extent);
  GrowTile(plan, job, bytes);
  const int vector = job.target().vector_bytes / bytes;
  plan.m.lanes = std::min(plan.m.registers, vector);
  plan.n.lanes = static_cast<int>(std::gcd(std::min(plan.n.registers, vector), plan.n.extent));
  const int longer_side = std::max(plan.m.tile(), plan.n.tile());
  plan.slab = Fit(std::min(32, kMostFetchedElements * plan.threads() / longer_side), plan.k);

  const int64_t slabs = CeilDiv(plan.k, plan.slab);
  // A thin tile is bound by memory, and needs more threads to keep enough loads in flight.
  const int shorter_side = std::min(plan.m.tile(), plan.n.tile());
  const int64_t steps = std::min(kFewestStepsOfSplit, kStepsOfSplitForRow * shorter_side);
  const int64_t blocks_to_fill = ThreadsToFill(job.target()) / plan.threads();
  if (plan.tiles() < (shorter_side < 16 ? blocks_to_fill : job.target().multiprocessors)) {
    plan.splits = std::clamp<int64_t>(plan.k / steps, 1, CeilDiv(blocks_to_fill, plan.tiles()));
  }
  plan.slabs = CeilDiv(slabs, plan.splits);
  plan.splits = CeilDiv(slabs, plan.slabs);
  return plan;
}

// One operand's slab in shared memory, with a row for each step.
class Slab {
 public:
  Slab(FusionKernel& kernel, const Contraction& contraction, const MatmulPlan& plan, bool is_rows)
      : kernel_(kernel),
        b_(kernel.builder()),
        contraction_(contraction),
        plan_(plan),
        is_rows_(is_rows),
        axis_(is_rows ? plan.m : plan.n),
        operand_(kernel.job().hero().operand(is_rows ? contraction.row_operand()
                                                     : contraction.column_operand())),
        type_(AccumulatorType(kernel.job().hero())),
        pitch_(axis_.tile() + b_.target().vector_bytes / ByteWidth(type_)),
        shared_(b_, RegisterType(type_), pitch_ * plan.slab) {
    ChooseOrder();
  }

  // The number of values that Fetch gives, and one of their type.
  int trips() const { return std::max(runs() / plan_.threads(), 1); }
  Value Zero() const { return b_.Integer(RegisterType(type_).WithLanes(lanes_), 0); }

  // This thread's part of the slab that begins at `first_step`, from global memory.
  Values Fetch(Index batch, Value first_of_tile, Value first_step) {
    const int free_lanes = along_steps_ ? 1 : lanes_;
    const int step_lanes = along_steps_ ? lanes_ : 1;
    Values fetched;
    for (int trip = 0; trip < trips(); ++trip) {
      const auto [in_tile, in_slab] = PlaceOf(trip);
      const MaskedIndex free =
          kernel_.Bind(Quotient(first_of_tile + in_tile, free_lanes), axis_.extent / free_lanes,
                       axis_.tiles() * axis_.tile() / free_lanes, free_lanes);
      const MaskedIndex step =
          kernel_.Bind(Quotient(first_step + in_slab, step_lanes), plan_.k / step_lanes,
                       plan_.splits * plan_.slabs * plan_.slab / step_lanes, step_lanes);
      const Position from = PositionOf(batch, free.at, step.at);
      Value x = EmitConvert(kernel_.emitter().Get(operand_, from.index), type_).real;
      const Value exists = BothMasks(step.mask, kernel_.emitter().indices().Holds(from.conditions));
      fetched.push_back(Splat(exists ? Select(exists, x, 0) : x, lanes_));
    }
    return fetched;
  }

  void Put(ValueSpan fetched) {
    b_.If(runs() < plan_.threads() ? ThreadId(b_) < runs() : b_.Bool(true), [&] {
      for (int trip = 0; trip < trips(); ++trip) {
        const auto [in_tile, in_slab] = PlaceOf(trip);
        const Value first = in_slab * pitch_ + in_tile;
        if (!along_steps_) shared_.Store(fetched[trip], first);
        for (int lane = 0; along_steps_ && lane < lanes_; ++lane) {
          shared_.Store(ExtractLane(fetched[trip], lane), first + lane * pitch_);
        }
      }
    });
  }

  // The runs of the axis's `thread`-th thread, at one step.
  Values Read(Value thread, Value step) const {
    Values runs;
    for (int run = 0; run < axis_.runs(); ++run) {
      runs.push_back(shared_.Load(
          thread * axis_.lanes + step * pitch_ + run * axis_.threads * axis_.lanes, axis_.lanes));
    }
    return runs;
  }

 private:
  int runs() const { return axis_.tile() * plan_.slab / lanes_; }

  Position PositionOf(Index batch, Index free, Index step) const {
    return is_rows_ ? contraction_.RowPosition(kernel_.context(), batch, free, step)
                    : contraction_.ColumnPosition(kernel_.context(), batch, step, free);
  }

  // Neighbouring threads fetch along whichever direction the operand is contiguous in.
  void ChooseOrder() {
    ElementalEmitter& emitter = kernel_.emitter();
    const Index batch = kernel_.context().Variable(plan_.batch);
    const Index any_free = kernel_.context().Variable(axis_.extent);
    const Index any_step = kernel_.context().Variable(plan_.k);
    const auto by_step = [&](Index step) {
      return Demand{{{operand_, PositionOf(batch, any_free, step).index}}};
    };
    const auto by_free = [&](Index free) {
      return Demand{{{operand_, PositionOf(batch, free, any_step).index}}};
    };
    along_steps_ = ContiguousElements(emitter, plan_.k, by_step) >
                   ContiguousElements(emitter, axis_.extent, by_free);
    const int each = std::max(axis_.tile() * plan_.slab / plan_.threads(), 1);
    lanes_ = along_steps_
                 ? ChooseLanes(emitter, plan_.k, by_step, std::min(each, plan_.slab))
                 : ChooseLanes(emitter, axis_.extent, by_free, std::min(each, axis_.tile()));
  }

  // Where in the tile and in the slab a thread's run begins.
  std::array<Value, 2> PlaceOf(int trip) const {
    const Value run = Remainder(ThreadId(b_), runs()) + trip * plan_.threads();
    const int in_line = (along_steps_ ? plan_.slab : axis_.tile()) / lanes_;
    const Value minor = Remainder(run, in_line) * lanes_;
    const Value major = Quotient(run, in_line);
    return along_steps_ ? std::array{major, minor} : std::array{minor, major};
  }

  FusionKernel& kernel_;
  KernelBuilder& b_;
  const Contraction& contraction_;
  const MatmulPlan& plan_;
  const bool is_rows_;
  const Axis& axis_;
  const Instruction* const operand_;
  const ElementType type_;
  const int pitch_;
  const SharedArray shared_;
  bool along_steps_ = false;
  int lanes_ = 1;
};

class TileEmitter {
 public:
  TileEmitter(FusionKernel& kernel, const Contraction& contraction, const MatmulPlan& plan,
              const SplitSums& output)
      : kernel_(kernel),
        b_(kernel.builder()),
        contraction_(contraction),
        plan_(plan),
        output_(output),
        hero_(kernel.job().hero()),
        rows_(kernel, contraction, plan, /*is_rows=*/true),
        columns_(kernel, contraction, plan, /*is_rows=*/false),
        row_thread_(Quotient(ThreadId(b_), plan.n.threads)),
        column_thread_(Remainder(ThreadId(b_), plan.n.threads)) {}

  void Emit(Value block) {
    const auto take = [&](int64_t count) {
      return Remainder(std::exchange(block, Quotient(block, count)), count);
    };
    first_column_ = take(plan_.n.tiles()) * plan_.n.tile();
    first_row_ = take(plan_.m.tiles()) * plan_.m.tile();
    batch_ = kernel_.emitter().Bind(take(plan_.batch), plan_.batch);
    split_ = take(plan_.splits);
    Write(Accumulate());
  }

 private:
  // One vector for each of the thread's rows and each of its runs of columns.
  Values Accumulate() {
    const Type type = RegisterType(AccumulatorType(hero_)).WithLanes(plan_.n.lanes);
    const size_t count = plan_.m.registers * plan_.n.runs();
    // The sums, then what has been fetched of the rows and of the columns.
    Values state(count, b_.Integer(type, 0));
    state.resize(count + rows_.trips(), rows_.Zero());
    state.resize(state.size() + columns_.trips(), columns_.Zero());
    // One trip more than there are slabs: the first only fetches, and the last only multiplies.
    const auto take_slab = [&](Value trip, ValueSpan now) {
      const Value first_step = (split_ * plan_.slabs + Min(trip, plan_.slabs - 1)) * plan_.slab;
      // Before the stores, or LLVM would sink the loads below the multiplies.
      const Values rows = rows_.Fetch(batch_, first_row_, first_step);
      const Values columns = columns_.Fetch(batch_, first_column_, first_step);
      Barrier(b_);
      rows_.Put(now.subspan(count));
      columns_.Put(now.subspan(count + rows_.trips()));
      Barrier(b_);
      const ValueSpan sums = now.first(count);
      Values next = b_.If(
          trip > 0, [&] { return MultiplySlabs(sums); },
          [&] { return Values(sums.begin(), sums.end()); });
      next.insert(next.end(), rows.begin(), rows.end());
      next.insert(next.end(), columns.begin(), columns.end());
      return next;
    };
    const bool is_long = type.is_float() && plan_.slabs * plan_.slab > kLongestChain;
    state = SumInBlocks(WholeRange(b_, plan_.slabs + 1), kLongestChain / plan_.slab, state,
                        is_long ? PartialSumsOfFirst(count) : PartialSums(),
                        [&](Value begin, Value end, ValueSpan start) {
                          return b_.For(begin, end, 1, start, take_slab);
                        });
    state.resize(count);
    return state;
  }

  // The values after the first `count` pass from block to block, so that fetching never pauses.
  static PartialSums PartialSumsOfFirst(size_t count) {
    const auto with_rest = [count](Values sums, ValueSpan state) {
      sums.insert(sums.end(), state.begin() + count, state.end());
      return sums;
    };
    const PartialSums plain = PlainPartialSums();
    return {[=](ValueSpan outer) { return with_rest(plain.open(outer.first(count)), outer); },
            [=](ValueSpan outer, ValueSpan inner) {
              return with_rest(plain.close(outer.first(count), inner), inner);
            }};
  }

  Values MultiplySlabs(ValueSpan initial) {
    const int unroll = std::min(plan_.slab, 4);
    return b_.For(0, plan_.slab, unroll, initial, [&](Value first, ValueSpan carried) {
      Values sums(carried.begin(), carried.end());
      for (int step = 0; step < unroll; ++step) {
        const Values rows = rows_.Read(row_thread_, first + step);
        const Values columns = columns_.Read(column_thread_, first + step);
        auto sum = sums.begin();
        for (int row = 0; row < plan_.m.registers; ++row) {
          const Value x = ExtractLane(rows[row / plan_.m.lanes], row % plan_.m.lanes);
          for (Value y : columns) {
            *sum = x.type().is_float() ? Fma(x, y, *sum) : x * y + *sum;
            ++sum;
          }
        }
      }
      return sums;
    });
  }

  void Write(ValueSpan sums) {
    const Axis& m = plan_.m;
    const Axis& n = plan_.n;
    MaskedIndices columns;
    for (int run = 0; run < n.runs(); ++run) {
      columns.push_back(
          kernel_.Bind(Quotient(first_column_, n.lanes) + column_thread_ + run * n.threads,
                       n.extent / n.lanes, n.tiles() * n.tile() / n.lanes, n.lanes));
    }
    for (int i = 0; i < m.registers; ++i) {
      const int offset = i / m.lanes * m.threads * m.lanes + i % m.lanes;
      const MaskedIndex row =
          kernel_.Bind(first_row_ + row_thread_ * m.lanes + offset, m.extent, m.tiles() * m.tile());
      for (int run = 0; run < n.runs(); ++run) {
        const MaskedIndex place = {
            contraction_.ResultIndex(kernel_.context(), batch_, row.at, columns[run].at),
            BothMasks(row.mask, columns[run].mask)};
        output_.Write(kernel_, split_, {place}, {sums[i * n.runs() + run]});
      }
    }
  }

  FusionKernel& kernel_;
  KernelBuilder& b_;
  const Contraction& contraction_;
  const MatmulPlan& plan_;
  const SplitSums& output_;
  const Instruction& hero_;
  Slab rows_;
  Slab columns_;
  const Value row_thread_;
  const Value column_thread_;
  Value first_row_;
  Value first_column_;
  Value split_;
  Index batch_ = nullptr;
};

}  // namespace

void EmitPlainMatmul(FusionJob& job) {
  const Contraction contraction(job.hero());
  const MatmulPlan plan = PlanMatmul(job, contraction);
  const SplitSums output(job, plan.splits);
  {
    FusionKernel kernel(job);
    TileEmitter tiles(kernel, contraction, plan, output);
    job.Add(kernel.ForEachBlock(plan.tiles() * plan.splits, plan.threads(),
                                [&](Value block) { tiles.Emit(block); }));
  }
  output.Finish();
}

}  // namespace hilo
