// A staged fusion, such as an attention or its gradient, whose matrix of scores never reaches
// memory.
//
// A block has a tile of rows. It makes one pass along them for each sweep, and a last one for the
// row matmuls. Each pass computes the scores anew, one tile at a time, so every element is rounded
// exactly as the module says. For o = softmax(q k') v:
//
//   pass 1   for each tile of keys:  s = q k'   m = max(m, s)
//   pass 2   for each tile of keys:  s = q k'   l += exp(s - m)
//   pass 3   for each tile of keys:  s = q k'   o += (exp(s - m) / l) v
//
// q stays in shared memory, while k and v stream through it. The scores stay in the registers in
// which the matrix instruction leaves them. Masks, biases and the like are elemental instructions
// between the stages, so nothing here knows of them.
//
// If the tiles of rows are too few to fill the device, blocks also divide the keys. Each pass is
// then a launch, which leaves partial results in the scratch buffer for the next.
#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/attention_tiling.h"
#include "codegen/gpu/emitters.h"
#include "codegen/gpu/records.h"
#include "codegen/gpu/split_sums.h"
#include "codegen/gpu/tile_loader.h"
#include "codegen/gpu/tile_unloader.h"
#include "codegen/kernel/elementwise.h"
#include "codegen/kernel/reduction.h"
#include "ir/contraction.h"

namespace hilo {
namespace {

using Matmul = AttentionTiling::Matmul;
using Pass = AttentionTiling::Pass;

constexpr Type kByte = Type::Unsigned(8);

Int64s ResultsThatAre(const KernelPlan& plan, const Instruction* instruction) {
  Int64s numbers;
  for (int64_t i = 0; i < std::ssize(plan.results); ++i) {
    if (plan.results[i] == instruction) numbers.push_back(i);
  }
  return numbers;
}

// What the launches of one fusion hand to each other, and where the row matmuls' sums go.
struct Outputs {
  Outputs(FusionJob& job, const AttentionTiling& tiling) {
    const KernelPlan& plan = job.kernel_plan;
    for (const Pass& pass : tiling.passes) {
      for (const Matmul& matmul : pass.row_matmuls) {
        row_matmuls.try_emplace(matmul.dot->id(), job, *matmul.dot, tiling.splits,
                                ResultsThatAre(plan, matmul.dot));
      }
      if (tiling.splits == 1) continue;
      RecordType record;
      for (const Instruction* reduce : pass.reduces) AddFields(record, reduce->shape().type());
      partial_sweeps.emplace_back(job, record, tiling.splits * plan.batch * plan.rows);
    }
    for (const Matmul& matmul : tiling.outer_matmuls) {
      if (tiling.saves_scores())
        saved_scores.push_back(job.ReserveScratch(matmul.dot->shape().byte_size()));
    }
  }

  std::map<int64_t, SplitSums> row_matmuls;    // By the instruction's id.
  std::vector<ScratchRecords> partial_sweeps;  // For each pass.
  Int64s saved_scores;                         // An offset for each outer matmul.
};

// The scores of one tile that a thread has: a few rows, and in each the same runs of columns.
class ThreadScores {
 public:
  ThreadScores(FragmentLayout layout, int64_t row_length) : layout_(std::move(layout)) {
    while (row_length % (2 * int64_t{lanes_}) == 0 &&
           std::ranges::count(layout_.element_bits, MatrixOffset{0, lanes_}) > 0 && lanes_ < 4) {
      lanes_ *= 2;
    }
    for (int element = 0; element < layout_.size(); ++element) {
      const auto [row, column] = layout_.OffsetOf(element);
      elements_[{row, column}] = element;
      rows_.insert(row);
      if (column % lanes_ == 0) runs_.insert(column);
    }
  }

  const FragmentLayout& layout() const { return layout_; }
  int lanes() const { return lanes_; }
  // Both count from the thread's first element.
  const std::set<int>& rows() const { return rows_; }
  const std::set<int>& runs() const { return runs_; }
  int ElementAt(MatrixOffset offset) const { return elements_.at({offset.row, offset.column}); }

  Value GetRun(ValueSpan fragment, MatrixOffset first) const {
    Value run = fragment[0].builder().Integer(fragment[0].type().WithLanes(lanes_), 0);
    for (int i = 0; i < lanes_; ++i)
      run = InsertLane(run, i, fragment[ElementAt(first + MatrixOffset{0, i})]);
    return run;
  }
  void SetRun(Values& fragment, MatrixOffset first, Value run) const {
    for (int i = 0; i < lanes_; ++i)
      fragment[ElementAt(first + MatrixOffset{0, i})] = ExtractLane(run, i);
  }

 private:
  FragmentLayout layout_;
  int lanes_ = 1;
  std::map<std::pair<int, int>, int> elements_;
  std::set<int> rows_;
  std::set<int> runs_;
};

// Emits the passes from `first_pass` up to `end_pass` as one kernel.
class AttentionEmitter {
 public:
  AttentionEmitter(FusionKernel& kernel, const AttentionTiling& tiling, const Outputs& outputs,
                   size_t first_pass, size_t end_pass)
      : kernel_(kernel),
        b_(kernel.builder()),
        emitter_(kernel.emitter()),
        plan_(kernel.job().kernel_plan),
        tiling_(tiling),
        outputs_(outputs),
        first_pass_(first_pass),
        end_pass_(end_pass),
        scores_(tiling.OuterMatmul(tiling.outer_matmuls[0], kernel.target()).sum_layout(),
                plan_.row_length) {
    for (size_t i = first_pass; i < end_pass; ++i) {
      working_bytes_ =
          std::max(working_bytes_, tiling.WorkingBytes(tiling.passes[i], kernel.target()));
    }
    const int resident_bytes = tiling.ResidentBytes(tiling.passes[first_pass]);
    memory_ = kernel.AllocateAllShared(std::max(resident_bytes + working_bytes_, 1));
    working_memory_ = b_.Offset(memory_, kByte, resident_bytes);
  }

  Launch Emit() {
    return kernel_.ForEachBlock(plan_.batch * row_tiles() * tiling_.splits, threads(),
                                [&](Value block) {
                                  BindBlock(block);
                                  if (!tiling_.passes[first_pass_].loads_scores)
                                    LoadResidentOperands();
                                  for (size_t i = 0; i < first_pass_; ++i) CombineSplitsOfSweep(i);
                                  for (size_t i = first_pass_; i < end_pass_; ++i) {
                                    if (!tiling_.passes[i].reduces.empty()) {
                                      EmitSweep(i);
                                    } else if (!tiling_.passes[i].scores.empty() ||
                                               !tiling_.passes[i].row_matmuls.empty()) {
                                      EmitRowMatmuls(i);
                                    }
                                  }
                                  if (end_pass_ == tiling_.passes.size()) WriteSweeps();
                                });
  }

 private:
  // An outer matmul, with its left operand in shared memory.
  struct Resident {
    BlockMatmul matmul;
    TileLoader loader;
    Value memory;
  };
  // A row matmul in its pass.
  struct Consumer {
    const Matmul& description;
    BlockMatmul matmul;
    TileLoader loader;
    std::optional<SharedTile> left;  // If the scores must pass through shared memory.
  };
  // One run of columns in the current tile.
  struct ColumnRun {
    int offset;
    MaskedIndex column;
  };
  // It gets the runs, at which the emitter knows the scores, and the tiles of the further loaders.
  using TileBody =
      absl::FunctionRef<Values(absl::Span<const ColumnRun>, ValueSpan tiles, ValueSpan carried)>;

  int threads() const { return tiling_.warps * b_.target().warp_size; }
  int64_t row_tiles() const { return CeilDiv(plan_.rows, tiling_.rows()); }
  int64_t row_reach() const { return row_tiles() * tiling_.rows(); }
  int64_t column_reach() const { return tiling_.splits * tiling_.tiles_of_split * tiling_.columns; }
  Value ToIndex(Value x) const { return Convert(x, b_.index_type()); }
  Index ScoreIndex(Index row, Index column) const {
    return kernel_.context().MultiplyAdd(row, plan_.row_length, column);
  }

  // The blocks of one batch are neighbours, since they read the same keys.
  void BindBlock(Value block) {
    const auto take = [&](int64_t count) {
      return Remainder(std::exchange(block, Quotient(block, count)), count);
    };
    first_row_ = take(row_tiles()) * tiling_.rows();
    split_ = take(tiling_.splits);
    batch_ = emitter_.Bind(take(plan_.batch), plan_.batch);
    const Value own = first_row_ + ToIndex(OffsetOfThread(b_, scores_.layout()).row);
    for (const int offset : scores_.rows()) rows_[offset] = BindRow(own + offset);
  }

  // Among the rows of all batches.
  MaskedIndex BindRow(Value in_batch) const {
    const MaskedIndex row = kernel_.Bind(in_batch, plan_.rows, row_reach());
    return {kernel_.context().MultiplyAdd(batch_, plan_.rows, row.at), row.mask};
  }

  // An operand of the shape [batch, lines, steps], or [batch, steps, lines] if it is transposed.
  MatrixOperand OperandOf(const Instruction* array, int64_t lines, int64_t steps,
                          bool is_transposed) const {
    return {array, plan_.batch, lines, steps, [=, this](Index batch, Index line, Index step) {
              IndexContext& context = kernel_.context();
              return Position{
                  is_transposed
                      ? context.Linearize({batch, step, line}, {plan_.batch, steps, lines})
                      : context.Linearize({batch, line, step}, {plan_.batch, lines, steps})};
            }};
  }

  TileLoader LoaderOfOuterOperand(const Matmul& outer, const BlockMatmul& matmul,
                                  bool is_left) const {
    const MatrixOperand operand =
        OperandOf(outer.dot->operand(is_left ? 0 : 1), is_left ? plan_.rows : plan_.row_length,
                  outer.features, /*is_transposed=*/false);
    return {kernel_,
            operand,
            PlanAccess(kernel_, operand, outer.input()),
            {is_left ? tiling_.rows() : tiling_.columns, outer.padded_features, threads(),
             is_left ? row_reach() : column_reach(), outer.padded_features},
            is_left ? matmul.left_layout() : matmul.right_layout()};
  }

  void LoadResidentOperands() {
    Value memory = memory_;
    bool has_copies = false;
    for (const Matmul& outer : tiling_.outer_matmuls) {
      const BlockMatmul matmul = tiling_.OuterMatmul(outer, b_.target());
      const Resident& resident = residents_.emplace_back(
          Resident{matmul, LoaderOfOuterOperand(outer, matmul, /*is_left=*/true), memory});
      resident.loader.Load({batch_, first_row_, b_.Index(0)}, memory);
      has_copies |= resident.loader.is_async();
      memory = b_.Offset(memory, kByte, resident.loader.tile().bytes());
    }
    if (!has_copies) return;  // In either case the first pass begins with a barrier.
    CommitAsyncCopies(b_);
    AwaitAsyncCopies(b_, /*pending_groups=*/0);
  }

  std::vector<ColumnRun> BindColumns(Value first_of_tile) const {
    const int lanes = scores_.lanes();
    const Value own = first_of_tile + ToIndex(OffsetOfThread(b_, scores_.layout()).column);
    std::vector<ColumnRun> runs;
    for (const int offset : scores_.runs()) {
      runs.push_back({offset, kernel_.Bind(Quotient(own + offset, lanes), plan_.row_length / lanes,
                                           column_reach() / lanes, lanes)});
    }
    return runs;
  }

  // Tells the emitter the thread's elements of an outer matmul. The first pass also stores them,
  // if they are a result or later launches read them.
  void DefineScores(size_t pass, int outer, ValueSpan sums,
                    absl::Span<const ColumnRun> runs) const {
    const Instruction* dot = tiling_.outer_matmuls[outer].dot;
    for (const auto& [row_offset, row] : rows_) {
      for (const ColumnRun& run : runs) {
        const Index at = ScoreIndex(row.at, run.column.at);
        const Element score =
            EmitConvert({AccumulatorType(*dot), scores_.GetRun(sums, {row_offset, run.offset})},
                        dot->shape().type());
        emitter_.Define(dot, at, {score});
        if (pass > 0) continue;
        const Value mask = BothMasks(row.mask, run.column.mask);
        for (const int64_t result : ResultsThatAre(plan_, dot))
          emitter_.StoreResult(result, at, score, mask);
        if (tiling_.saves_scores())
          emitter_.indices().Store(score, kernel_.Scratch(outputs_.saved_scores[outer]), at, mask);
      }
    }
  }

  void LoadSavedScores(int outer, absl::Span<const ColumnRun> runs) const {
    const Instruction* dot = tiling_.outer_matmuls[outer].dot;
    for (const auto& [row_offset, row] : rows_) {
      for (const ColumnRun& run : runs) {
        const Index at = ScoreIndex(row.at, run.column.at);
        emitter_.Define(
            dot, at,
            {emitter_.indices().Load(dot->shape().type(),
                                     kernel_.Scratch(outputs_.saved_scores[outer]), at)});
      }
    }
  }

  // The loop of one pass. The lines of the `further` loaders are features, and their steps columns.
  Values WalkAlongRows(size_t number, std::vector<const TileLoader*> further, ValueSpan initial,
                       const PartialSums& partial, TileBody body) const {
    const Pass& pass = tiling_.passes[number];
    std::deque<TileLoader> keys;
    std::vector<const TileLoader*> loaders;
    for (const int i : pass.scores) {
      if (pass.loads_scores) break;
      loaders.push_back(&keys.emplace_back(
          LoaderOfOuterOperand(tiling_.outer_matmuls[i], residents_[i].matmul, /*is_left=*/false)));
    }
    loaders.insert(loaders.end(), further.begin(), further.end());
    const auto first_column = [&](Value tile) {
      return (split_ * tiling_.tiles_of_split + tile) * tiling_.columns;
    };
    const auto origin_of = [&](size_t loader, Value tile) {
      return loader < keys.size() ? TileOrigin{batch_, first_column(tile), b_.Index(0)}
                                  : TileOrigin{batch_, b_.Index(0), first_column(tile)};
    };
    const auto take_tile = [&](Value tile, ValueSpan tiles, ValueSpan carried) {
      const std::vector<ColumnRun> runs = BindColumns(first_column(tile));
      for (size_t i = 0; i < pass.scores.size(); ++i) {
        const int outer = pass.scores[i];
        if (pass.loads_scores) {
          LoadSavedScores(outer, runs);
          continue;
        }
        const auto& [matmul, left, memory] = residents_[outer];
        const Values sums = matmul.MultiplyTiles(
            left.tile(), memory, keys[i].tile(), tiles[i],
            static_cast<int>(tiling_.outer_matmuls[outer].features), matmul.Zeros(b_));
        DefineScores(number, outer, sums, runs);
      }
      return body(runs, tiles.subspan(keys.size()), carried);
    };
    return TilePipeline(loaders, tiling_.tiles_of_split, tiling_.stages)
        .Run(working_memory_, origin_of, initial, partial, kLongestChain / tiling_.columns,
             take_tile);
  }

  // Sweeps. Their sums are listed by row, and within a row by reduce.

  Sweep SweepOf(size_t pass, int lanes) const {
    std::vector<ElementAt> elements;
    for (const auto& [offset, row] : rows_) {
      for (const Instruction* reduce : tiling_.passes[pass].reduces)
        elements.push_back({reduce, row.at});
    }
    return {emitter_, std::move(elements), lanes};
  }

  // One thread of those that share a row.
  Value IsLeaderOf(const MaskedIndex& row) const {
    return BothMasks(row.mask, Equal(OffsetOfThread(b_, scores_.layout()).column, 0));
  }

  Value PlaceOfPartialSweep(Value split, const MaskedIndex& row) const {
    return emitter_.indices().Emit(row.at).base * tiling_.splits + split;
  }

  void EmitSweep(size_t pass) const {
    const Sweep sweep = SweepOf(pass, scores_.lanes());
    const auto take_tile = [&](absl::Span<const ColumnRun> runs, ValueSpan, ValueSpan carried) {
      Values sums(carried.begin(), carried.end());
      for (const ColumnRun& run : runs) sums = sweep.Step(sums, run.column.at, run.column.mask);
      return sums;
    };
    Values sums = sweep.CombineStepLanes(
        WalkAlongRows(pass, {}, sweep.Start(), sweep.partial_sums(), take_tile));
    const std::vector<MatrixOffset>& thread_bits = scores_.layout().thread_bits;
    for (size_t bit = 0; bit < thread_bits.size(); ++bit) {
      if (thread_bits[bit].column == 0) continue;
      Values other;
      for (Value sum : sums) other.push_back(ShuffleXor(sum, 1 << bit));
      sums = sweep.Combine(sums, other);
    }
    if (tiling_.splits == 1) return sweep.Finish(sums);
    ValueSpan rest = sums;
    for (const auto& [offset, row] : rows_) {
      b_.If(IsLeaderOf(row), [&] {
        outputs_.partial_sweeps[pass].Store(kernel_, rest, PlaceOfPartialSweep(split_, row));
      });
      rest.remove_prefix(sums.size() / rows_.size());
    }
  }

  void CombineSplitsOfSweep(size_t pass) const {
    if (tiling_.passes[pass].reduces.empty()) return;
    const Sweep sweep = SweepOf(pass, /*lanes=*/1);
    sweep.Finish(b_.For(0, tiling_.splits, 1, sweep.Start(), [&](Value split, ValueSpan sums) {
      Values partial;
      for (const auto& [offset, row] : rows_) {
        for (Value field :
             outputs_.partial_sweeps[pass].Load(kernel_, PlaceOfPartialSweep(split, row))) {
          partial.push_back(field);
        }
      }
      return sweep.Combine(sums, partial);
    }));
  }

  void WriteSweeps() const {
    for (const Pass& pass : tiling_.passes) {
      for (const Instruction* reduce : pass.reduces) {
        for (const int64_t result : ResultsThatAre(plan_, reduce)) {
          for (const auto& [offset, row] : rows_) {
            emitter_.StoreResult(result, row.at, emitter_.Get(reduce, row.at),
                                 IsLeaderOf(row) & Equal(split_, 0));
          }
        }
      }
    }
  }

  // Row matmuls.

  Consumer MakeConsumer(const Matmul& description) const {
    const MatrixOperand operand = OperandOf(description.dot->operand(1), description.features,
                                            plan_.row_length, /*is_transposed=*/true);
    const OperandAccess access = PlanAccess(kernel_, operand, description.input());
    const BlockMatmul matmul = tiling_.RowMatmul(description, b_.target(), access.is_along_steps);
    const TileLoader::Tiling tiles = {description.padded_features, tiling_.columns, threads(),
                                      description.padded_features, column_reach()};
    Consumer consumer = {
        description, matmul, {kernel_, operand, access, tiles, matmul.right_layout()}};
    if (!tiling_.FeedsFromRegisters(matmul, b_.target())) {
      consumer.left.emplace(
          SharedTile(b_, {tiling_.rows(), tiling_.columns, ByteWidth(description.input())},
                     {matmul.left_layout()}, {scores_.layout()}));
    }
    return consumer;
  }

  // The thread's elements of a row matmul's left operand, in the layout of the scores.
  Values ComputeLeftOperand(const Matmul& matmul, absl::Span<const ColumnRun> runs) const {
    Values fragment(scores_.layout().size());
    for (const auto& [row_offset, row] : rows_) {
      for (const ColumnRun& run : runs) {
        const Element x = emitter_.Get(matmul.dot->operand(0), ScoreIndex(row.at, run.column.at));
        const Value stored = ToMemory(EmitConvert(x, matmul.input()));
        scores_.SetRun(fragment, {row_offset, run.offset},
                       run.column.mask ? Select(run.column.mask, stored, 0) : stored);
      }
    }
    return fragment;
  }

  Values MultiplyFromRegisters(const Consumer& consumer, ValueSpan left, Value right,
                               ValueSpan initial) const {
    const BlockMatmul& matmul = consumer.matmul;
    Values sums(initial.begin(), initial.end());
    for (int step = 0; step < tiling_.columns; step += matmul.steps()) {
      Values elements;
      for (int i = 0; i < matmul.left_layout().size(); ++i) {
        elements.push_back(
            left[scores_.ElementAt(matmul.left_layout().OffsetOf(i) + MatrixOffset{0, step})]);
      }
      sums = matmul.Multiply(
          Pack(elements), consumer.loader.tile().Load(right, matmul.right_layout(), b_.Index(step)),
          sums);
    }
    return sums;
  }

  void EmitRowMatmuls(size_t pass) const {
    std::deque<Consumer> consumers;
    std::vector<const TileLoader*> loaders;
    Values zeros;
    for (const Matmul& matmul : tiling_.passes[pass].row_matmuls) {
      loaders.push_back(&consumers.emplace_back(MakeConsumer(matmul)).loader);
      for (Value zero : consumers.back().matmul.Zeros(b_)) zeros.push_back(zero);
    }
    const auto take_tile = [&](absl::Span<const ColumnRun> runs, ValueSpan tiles,
                               ValueSpan carried) {
      Values next;
      int free_end = working_bytes_;  // The pipeline has the start of the working memory.
      for (size_t i = 0; i < consumers.size(); ++i) {
        const Consumer& consumer = consumers[i];
        const Values left = ComputeLeftOperand(consumer.description, runs);
        const ValueSpan before = carried.subspan(next.size(), consumer.matmul.sum_layout().size());
        Values after;
        if (consumer.left) {
          free_end -= consumer.left->bytes();
          const Value memory = b_.Offset(working_memory_, kByte, free_end);
          consumer.left->Store(left, memory, scores_.layout());
          Barrier(b_);
          after = consumer.matmul.MultiplyTiles(*consumer.left, memory, consumer.loader.tile(),
                                                tiles[i], tiling_.columns, before);
        } else {
          after = MultiplyFromRegisters(consumer, left, tiles[i], before);
        }
        next.insert(next.end(), after.begin(), after.end());
      }
      return next;
    };
    const Values sums = WalkAlongRows(pass, loaders, zeros, PlainPartialSums(), take_tile);
    ValueSpan rest = sums;
    for (const Consumer& consumer : consumers) {
      WriteRowMatmul(consumer, rest.first(consumer.matmul.sum_layout().size()));
      rest.remove_prefix(consumer.matmul.sum_layout().size());
    }
  }

  void WriteRowMatmul(const Consumer& consumer, ValueSpan sums) const {
    const Matmul& matmul = consumer.description;
    const ElementType written =
        tiling_.splits == 1 ? matmul.dot->shape().type() : AccumulatorType(*matmul.dot);
    const int lanes =
        static_cast<int>(std::gcd(matmul.features, b_.target().vector_bytes / ByteWidth(written)));
    const TileUnloader unloader(b_, consumer.matmul, std::min(lanes, TileUnloader::kMostLanes),
                                working_bytes_);
    unloader.Unload(sums, working_memory_, [&](absl::Span<const TileUnloader::Run> runs) {
      MaskedIndices places;
      Values totals;
      for (const TileUnloader::Run& run : runs) {
        const int count = run.sums.lanes();
        const MaskedIndex row = BindRow(first_row_ + run.row);
        const MaskedIndex feature =
            kernel_.Bind(Quotient(run.column, count), matmul.features / count,
                         matmul.padded_features / count, count);
        places.push_back({kernel_.context().MultiplyAdd(row.at, matmul.features, feature.at),
                          BothMasks(row.mask, feature.mask)});
        totals.push_back(run.sums);
      }
      outputs_.row_matmuls.at(matmul.dot->id()).Write(kernel_, split_, places, totals);
    });
  }

  FusionKernel& kernel_;
  KernelBuilder& b_;
  ElementalEmitter& emitter_;
  const KernelPlan& plan_;
  const AttentionTiling& tiling_;
  const Outputs& outputs_;
  const size_t first_pass_;
  const size_t end_pass_;
  const ThreadScores scores_;
  int working_bytes_ = 0;
  Value memory_;
  Value working_memory_;

  Index batch_ = nullptr;
  Value first_row_;
  Value split_;
  std::map<int, MaskedIndex> rows_;  // The thread's, by their offset.
  std::deque<Resident> residents_;   // For each outer matmul.
};

}  // namespace

void EmitGpuAttention(FusionJob& job) {
  const AttentionTiling tiling = ChooseAttentionTiling(job.kernel_plan, job.target());
  const Outputs outputs(job, tiling);
  const size_t passes_in_launch = tiling.splits == 1 ? tiling.passes.size() : 1;
  for (size_t first = 0; first < tiling.passes.size(); first += passes_in_launch) {
    FusionKernel kernel(job, {.most_threads = tiling.warps * job.target().warp_size});
    job.Add(AttentionEmitter(kernel, tiling, outputs, first, first + passes_in_launch).Emit());
  }
  for (const auto& [id, sums] : outputs.row_matmuls) sums.Finish();
}

}  // namespace hilo
