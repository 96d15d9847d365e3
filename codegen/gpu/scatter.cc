// Scatter, in place, with the same result on every run.
//
// Updates that cannot meet go in parallel. So do those whose order cannot matter, by atomics. Of
// the rest, a few are applied one after another by the thread that owns their column. Many are
// first sorted by their destination, which then has one thread that applies its updates in order,
// and by blocks if they are floats to add.
#include "ir/scatter.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/bitonic.h"
#include "codegen/gpu/emitters.h"
#include "codegen/kernel/blocked_sum.h"

namespace hilo {
namespace {

// Beyond this many dependent trips to memory, a sort's two extra launches cost less.
constexpr int64_t kMostSerialUpdates = 64;
constexpr Type kU64 = Type::Unsigned(64);

// Positions in the updates as rows and columns. Two that differ in a column dimension never have
// the same destination.
class UpdateGrid {
 public:
  UpdateGrid(Int64s sizes, Int64s column_dimensions)
      : sizes_(std::move(sizes)),
        columns_(std::move(column_dimensions)),
        rows_(Complement(static_cast<int64_t>(sizes_.size()), columns_)) {
    std::ranges::sort(columns_);
  }

  int64_t rows() const { return Product(Select(sizes_, rows_)); }
  int64_t columns() const { return Product(Select(sizes_, columns_)); }

  Index At(IndexContext& context, Index row, Index column) const {
    Indices coordinates(sizes_.size());
    for (const auto& [dimensions, index] : {std::pair(rows_, row), std::pair(columns_, column)}) {
      const Indices own = context.Delinearize(index, Select(sizes_, dimensions));
      for (size_t i = 0; i < own.size(); ++i) coordinates[dimensions[i]] = own[i];
    }
    return context.Linearize(coordinates, sizes_);
  }

 private:
  Int64s sizes_;
  Int64s columns_;
  Int64s rows_;
};

std::optional<AtomicOperation> MatchAtomic(const Instruction& scatter, const Target& target) {
  const std::optional<Opcode> reducer = MatchBinaryReducer(*scatter.called_computation());
  const ElementType type = FirstArray(scatter).type();
  if (!reducer || BitWidth(type) < 32 || IsComplex(type)) return std::nullopt;
  if (IsFloat(type) && !(target.fast_math && reducer == Opcode::kAdd)) return std::nullopt;
  switch (*reducer) {
    case Opcode::kAdd: return AtomicOperation::kAdd;
    case Opcode::kMinimum: return AtomicOperation::kMin;
    case Opcode::kMaximum: return AtomicOperation::kMax;
    case Opcode::kOr: return AtomicOperation::kOr;
    case Opcode::kXor: return AtomicOperation::kXor;
    default: return std::nullopt;
  }
}

class ScatterEmitter {
 public:
  explicit ScatterEmitter(FusionJob& job)
      : job_(job),
        scatter_(job.hero()),
        count_(scatter_.operand_count() / 2),
        updates_(scatter_.operands().subspan(count_ + 1)),
        sizes_(updates_[0]->shape().dimensions()) {}

  void Emit() {
    if (Product(sizes_) == 0) return;
    const Int64s& all_window = scatter_.Get(attr::kUpdateWindowDims);
    const Int64s fixed = FixedOperandDimensions(scatter_);
    Int64s window, batch;  // The dimensions of the updates that no index moves.
    for (int64_t i = 0; i < std::ssize(fixed); ++i) {
      if (fixed[i] >= 0) (Contains(all_window, i) ? window : batch).push_back(i);
    }
    const bool has_one_window = UpdateGrid(sizes_, Concatenated(all_window, batch)).rows() == 1;
    if (has_one_window || scatter_.Get(attr::kUniqueIndices)) {
      return EmitByColumn({sizes_, Sequence(static_cast<int64_t>(sizes_.size()))});
    }
    if (const auto atomic = MatchAtomic(scatter_, job_.target())) return EmitAtomic(*atomic);
    const UpdateGrid serial(sizes_, Concatenated(window, batch));
    const UpdateGrid sorted(sizes_, window);
    const bool key_fits = BitsOf(sorted.rows()) + BitsOf(destinations()) <= 64;
    if (serial.rows() > kMostSerialUpdates && key_fits) return EmitSorted(sorted);
    EmitByColumn(serial);
  }

 private:
  static int BitsOf(int64_t x) { return std::bit_width(static_cast<uint64_t>(x)); }
  int64_t destinations() const { return FirstArray(scatter_).element_count(); }

  Demand DemandOfColumn(IndexContext& context, const UpdateGrid& grid, Index column) const {
    const Index at = grid.At(context, context.Variable(grid.rows()), column);
    Demand demand = {.stores = {UpdatePosition(context, scatter_, at).index}};
    for (const Instruction* update : updates_) demand.elements.push_back({update, at});
    return demand;
  }

  Elements LoadResults(ElementalEmitter& emitter, Index at) const {
    Elements current;
    for (int64_t i = 0; i < count_; ++i) {
      current.push_back(emitter.indices().Load(scatter_.operand(i)->shape().type(),
                                               emitter.ResultBuffer(i), at, /*invariant=*/false));
    }
    return current;
  }

  Elements Apply(ElementalEmitter& emitter, Elements current, Index at) const {
    for (const Instruction* update : updates_) current.push_back(emitter.Get(update, at));
    return EmitScalarComputation(emitter.builder(), *scatter_.called_computation(), current);
  }

  void Update(ElementalEmitter& emitter, Index at, Value mask) const {
    const Position to = UpdatePosition(emitter.context(), scatter_, at);
    mask = BothMasks(mask, emitter.indices().Holds(to.conditions));
    const Elements next = Apply(emitter, LoadResults(emitter, to.index), at);
    for (int64_t i = 0; i < count_; ++i) emitter.StoreResult(i, to.index, next[i], mask);
  }

  void EmitByColumn(const UpdateGrid& grid) {
    FusionKernel kernel(job_);
    IndexContext& context = kernel.context();
    const MapPlan plan = PlanMap(kernel.emitter(), grid.columns(), [&](Index column) {
      return DemandOfColumn(context, grid, column);
    });
    job_.Add(kernel.ForEachBlock(plan.blocks(), plan.threads, [&](Value block) {
      const MaskedIndices columns = ItemsOfThread(kernel, plan, block);
      kernel.builder().For(0, grid.rows(), 1, [&](Value i) {
        const Index row = kernel.emitter().Bind(i, grid.rows());
        for (const MaskedIndex& column : columns) {
          Update(kernel.emitter(), grid.At(context, row, column.at), column.mask);
        }
      });
    }));
  }

  void EmitAtomic(AtomicOperation operation) {
    FusionKernel kernel(job_);
    ElementalEmitter& emitter = kernel.emitter();
    KernelBuilder& b = kernel.builder();
    const MapPlan plan = PlanMap(
        emitter, Product(sizes_), [&](Index at) { return Demand{{{updates_[0], at}}}; },
        /*most_lanes=*/1);
    job_.Add(kernel.ForEachBlock(plan.blocks(), plan.threads, [&](Value block) {
      for (const MaskedIndex& item : ItemsOfThread(kernel, plan, block)) {
        const Position to = UpdatePosition(kernel.context(), scatter_, item.at);
        const Value update = emitter.Get(updates_[0], item.at).real;
        const Value index = emitter.indices().Emit(to.index).base;
        const Value mask = BothMasks(item.mask, emitter.indices().Holds(to.conditions));
        b.If(mask ? mask : b.Bool(true),
             [&] { b.Atomic(operation, emitter.ResultBuffer(0), index, update); });
      }
    }));
  }

  // A key is the destination of a row's first column, and below that the row's number. A row that
  // is dropped has a destination past the end.
  void SortRows(const UpdateGrid& grid, const ScratchRecords& keys) {
    Sorting sorting = {.rows = 1, .length = grid.rows(), .kept = grid.rows(), .record = {kU64}};
    sorting.read = [&](FusionKernel& kernel, Value, Value row) {
      IndexContext& context = kernel.context();
      const Index at =
          grid.At(context, kernel.emitter().Bind(row, grid.rows()), context.Constant(0));
      const Position to = UpdatePosition(context, scatter_, at);
      Value destination = Convert(kernel.emitter().indices().Emit(to.index).base, kU64);
      if (const Value exists = kernel.emitter().indices().Holds(to.conditions)) {
        destination = Select(exists, destination, destinations());
      }
      return Values{(destination << BitsOf(grid.rows())) | Convert(row, kU64)};
    };
    sorting.precedes = [](ValueSpan a, ValueSpan b) { return a[0] < b[0]; };
    sorting.write = [&](FusionKernel& kernel, Value, Value position, ValueSpan key) {
      keys.Store(kernel, key, position);
    };
    EmitSorting(job_, sorting);
  }

  // If `first` begins a run of sorted rows with one destination, applies them all.
  void ApplyRun(FusionKernel& kernel, const UpdateGrid& grid, const ScratchRecords& keys,
                Value first, Index column) const {
    KernelBuilder& b = kernel.builder();
    ElementalEmitter& emitter = kernel.emitter();
    const int row_bits = BitsOf(grid.rows());
    const auto key = [&](Value i) { return keys.Load(kernel, Min(Max(i, 0), grid.rows() - 1))[0]; };
    const auto update_at = [&](Value i) {
      const Value row = key(i) & ((int64_t{1} << row_bits) - 1);
      return grid.At(kernel.context(), emitter.Bind(row, grid.rows()), column);
    };
    const Value destination = key(first) >> row_bits;
    const auto is_in_run = [&](Value i) {
      return (i >= 0) & (i < grid.rows()) & Equal(key(i) >> row_bits, destination);
    };
    b.If((first < grid.rows()) & (destination < destinations()) & ~is_in_run(first - 1), [&] {
      const Index to = UpdatePosition(kernel.context(), scatter_, update_at(first)).index;
      const Elements start = LoadResults(emitter, to);
      const Value end = b.While(
          {first + 1}, [&](ValueSpan i) { return is_in_run(i[0]); },
          [&](ValueSpan i) { return Values{i[0] + 1}; })[0];
      const auto apply = [&](Value i, ValueSpan sum) {
        return Flatten(Apply(emitter, Unflatten(start, sum), update_at(i)));
      };
      const Values sum = SumInBlocks(
          {first, end, grid.rows()}, kLongestChain, Flatten(start),
          AddsFloats(*scatter_.called_computation()) ? PlainPartialSums() : PartialSums(),
          [&](Value from, Value until, ValueSpan so_far) {
            return b.For(from, until, 1, so_far, apply);
          });
      const Elements total = Unflatten(start, sum);
      for (int64_t i = 0; i < count_; ++i) emitter.StoreResult(i, to, total[i]);
    });
  }

  void EmitSorted(const UpdateGrid& grid) {
    const ScratchRecords keys(job_, {kU64}, grid.rows());
    SortRows(grid, keys);
    FusionKernel kernel(job_);
    const int lanes = ChooseLanes(
        kernel.emitter(), grid.columns(),
        [&](Index column) { return DemandOfColumn(kernel.context(), grid, column); },
        LanesToSpare(job_.target(), Product(sizes_)));
    const int64_t runs = grid.columns() / lanes;
    const int threads = BlockSizeFor(job_.target(), grid.rows() * runs);
    job_.Add(kernel.ForEachBlock(CeilDiv(grid.rows() * runs, threads), threads, [&](Value block) {
      const Value thread = block * threads + ThreadId(kernel.builder());
      const Index column = kernel.Bind(Remainder(thread, runs), runs, runs, lanes).at;
      ApplyRun(kernel, grid, keys, Quotient(thread, runs), column);
    }));
  }

  FusionJob& job_;
  const Instruction& scatter_;
  const int64_t count_;  // Of its arrays.
  const InstructionSpan updates_;
  const Int64s& sizes_;  // Of the updates.
};

}  // namespace

void EmitGpuScatter(FusionJob& job) { ScatterEmitter(job).Emit(); }

}  // namespace hilo
