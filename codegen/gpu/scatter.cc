// Scatter, in place, with the same result on every run.
//
// Updates that cannot meet go in parallel. So do those whose order cannot matter, by atomics. Of
// the rest, a few are applied one after another by the thread that owns their column. Many are
// first sorted by their destination, which then has one thread that applies its run of updates.
//
// If most updates meet, that thread would do all the work. So where the reducer is associative,
// earlier launches combine each aligned group of 64 sorted updates that lies within one run, then
// each group of 64 such groups, and so on. With groups of 4, the run from 3 up to 38 takes these
// steps:
//
//   3   4..7   8..11   12..15   16..31   32..35   36   37
#include "ir/scatter.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/emitters.h"
#include "codegen/gpu/sorting.h"
#include "ir/computation.h"
#include "ir/reducer.h"

namespace hilo {
namespace {

// Beyond this many dependent trips to memory, a sort's two extra launches cost less.
constexpr int64_t kMostSerialUpdates = 64;
constexpr int64_t kGroupSize = 64;
// A level of groups is worth a launch if a run can hold this many of them.
constexpr int64_t kFewestGroups = 4;
constexpr Type kU64 = Type::Unsigned(64);

int BitsOf(int64_t x) { return std::bit_width(static_cast<uint64_t>(x)); }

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

// Whether the updates of one place may be grouped at will, as long as they keep their order. A sum
// of floats may by definition, and the rest are exact.
bool IsAssociative(const Instruction& scatter) {
  const Computation& reducer = *scatter.called_computation();
  const ReducerFacts facts = AnalyzeReducer(reducer);
  return AddsFloats(reducer) || reducer.root()->is(Opcode::kParameter) ||
         (!facts.operations.empty() && !facts.rounds);
}

// The rows of the updates in the order of their destinations.
//
// A key is the destination of a row's first column, and below that the row's number. A row that is
// dropped has a destination past the end.
class SortedRows {
 public:
  SortedRows(FusionJob& job, int64_t count) : count_(count), keys_(job, {kU64}, count) {}

  int64_t count() const { return count_; }
  int row_bits() const { return BitsOf(count_); }
  Value MakeKey(Value destination, Value row) const {
    return (destination << row_bits()) | Convert(row, kU64);
  }
  void Store(FusionKernel& kernel, Value key, Value i) const { keys_.Store(kernel, {key}, i); }

  Value Row(FusionKernel& kernel, Value i) const {
    return Key(kernel, i) & ((int64_t{1} << row_bits()) - 1);
  }
  Value Destination(FusionKernel& kernel, Value i) const { return Key(kernel, i) >> row_bits(); }
  // `other` may lie outside the rows.
  Value AreInOneRun(FusionKernel& kernel, Value i, Value other) const {
    return (other >= 0) & (other < count_) &
           Equal(Destination(kernel, i), Destination(kernel, other));
  }

  // The distance doubles until it leaves the run, and then halves.
  Value EndOfRun(FusionKernel& kernel, Value first) const {
    KernelBuilder& b = kernel.builder();
    const Value beyond = b.While(
        {b.Index(1)},
        [&](ValueSpan distance) { return AreInOneRun(kernel, first, first + distance[0]); },
        [](ValueSpan distance) { return Values{distance[0] * 2}; })[0];
    const Values last_and_step = b.While(
        {first + (beyond >> 1), beyond >> 2}, [](ValueSpan state) { return state[1] > 0; },
        [&](ValueSpan state) {
          const Value further = state[0] + state[1];
          return Values{Select(AreInOneRun(kernel, first, further), further, state[0]),
                        state[1] >> 1};
        });
    return last_and_step[0] + 1;
  }

 private:
  Value Key(FusionKernel& kernel, Value i) const {
    return keys_.Load(kernel, Min(Max(i, 0), count_ - 1))[0];
  }

  int64_t count_;
  ScratchRecords keys_;
};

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

  // What a kernel needs to walk along the sorted rows.
  struct Runs {
    const UpdateGrid& grid;
    SortedRows rows;
    // Level 0 is the updates themselves. Each further one has a scratch offset for each array.
    std::vector<Int64s> levels = {{}};
  };

  static int64_t RowsOfGroup(size_t level) {
    return level == 0 ? 1 : kGroupSize * RowsOfGroup(level - 1);
  }

  void SortRows(const Runs& runs) {
    const UpdateGrid& grid = runs.grid;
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
      return Values{runs.rows.MakeKey(destination, row)};
    };
    sorting.precedes = [](ValueSpan a, ValueSpan b) { return a[0] < b[0]; };
    sorting.keys = {
        {.field = 0, .bits = BitsOf(destinations()), .first_bit = runs.rows.row_bits()}};
    sorting.write = [&](FusionKernel& kernel, Value, Value position, ValueSpan key) {
      runs.rows.Store(kernel, key[0], position);
    };
    EmitSorting(job_, sorting);
  }

  Index UpdateAt(FusionKernel& kernel, const Runs& runs, Value i, Index column) const {
    const Index row = kernel.emitter().Bind(runs.rows.Row(kernel, i), runs.rows.count());
    return runs.grid.At(kernel.context(), row, column);
  }

  static Index PlaceOfGroup(FusionKernel& kernel, const Runs& runs, size_t level, Value first,
                            Index column) {
    const Index group = kernel.emitter().Bind(Quotient(first, RowsOfGroup(level)),
                                              runs.rows.count() / RowsOfGroup(level));
    return kernel.context().MultiplyAdd(group, runs.grid.columns(), column);
  }

  // The combined updates of the group that begins with the sorted row `first`.
  Elements LoadGroup(FusionKernel& kernel, const Runs& runs, size_t level, Value first,
                     Index column) const {
    const Index at = level == 0 ? UpdateAt(kernel, runs, first, column)
                                : PlaceOfGroup(kernel, runs, level, first, column);
    Elements group;
    for (int64_t i = 0; i < count_; ++i) {
      group.push_back(level == 0
                          ? kernel.emitter().Get(updates_[i], at)
                          : kernel.emitter().indices().Load(updates_[i]->shape().type(),
                                                            kernel.Scratch(runs.levels[level][i]),
                                                            at, /*invariant=*/false));
    }
    return group;
  }

  // Applies the groups of one level, from the sorted row `begin` up to `end`.
  Elements ApplyGroups(FusionKernel& kernel, const Runs& runs, size_t level, Value begin, Value end,
                       Index column, Elements start) const {
    const int lanes = kernel.emitter().indices().Emit(column).lanes;
    for (Element& element : start) element = SplatElement(element, lanes);
    const auto apply = [&](Value first, ValueSpan so_far) {
      Elements arguments = Unflatten(start, so_far);
      for (const Element& update : LoadGroup(kernel, runs, level, first, column))
        arguments.push_back(update);
      return Flatten(
          EmitScalarComputation(kernel.builder(), *scatter_.called_computation(), arguments));
    };
    return Unflatten(start,
                     kernel.builder().For(begin, end, RowsOfGroup(level), Flatten(start), apply));
  }

  // A launch with a thread for each run of columns in each of `count` things.
  void AddLaunch(const Runs& runs, std::string_view suffix, int64_t count,
                 absl::FunctionRef<void(FusionKernel&, Value i, Index column)> body) {
    FusionKernel kernel(job_, {.suffix = suffix});
    const int lanes = ChooseLanes(
        kernel.emitter(), runs.grid.columns(),
        [&](Index column) { return DemandOfColumn(kernel.context(), runs.grid, column); },
        LanesToSpare(job_.target(), count * runs.grid.columns()));
    const int64_t across = runs.grid.columns() / lanes;
    const int threads = BlockSizeFor(job_.target(), count * across);
    job_.Add(kernel.ForEachBlock(CeilDiv(count * across, threads), threads, [&](Value block) {
      const Value thread = block * threads + ThreadId(kernel.builder());
      const Index column = kernel.Bind(Remainder(thread, across), across, across, lanes).at;
      kernel.builder().If(thread < count * across,
                          [&] { body(kernel, Quotient(thread, across), column); });
    }));
  }

  // Does nothing for a group that spans several runs, since no run will ask for it.
  void CombineGroup(FusionKernel& kernel, const Runs& runs, size_t level, Value first,
                    Index column) const {
    const Value end = first + RowsOfGroup(level);
    kernel.builder().If(runs.rows.AreInOneRun(kernel, first, end - 1), [&] {
      const Elements total =
          ApplyGroups(kernel, runs, level - 1, first + RowsOfGroup(level - 1), end, column,
                      LoadGroup(kernel, runs, level - 1, first, column));
      for (int64_t i = 0; i < count_; ++i) {
        kernel.emitter().indices().Store(total[i], kernel.Scratch(runs.levels[level][i]),
                                         PlaceOfGroup(kernel, runs, level, first, column));
      }
    });
  }

  // If `first` begins a run, applies it: by ever larger groups as far as they align, and then by
  // ever smaller ones.
  void ApplyRun(FusionKernel& kernel, const Runs& runs, Value first, Index column) const {
    const Value begins_run = (runs.rows.Destination(kernel, first) < destinations()) &
                             ~runs.rows.AreInOneRun(kernel, first, first - 1);
    kernel.builder().If(begins_run, [&] {
      const Index to =
          UpdatePosition(kernel.context(), scatter_, UpdateAt(kernel, runs, first, column)).index;
      Elements total = LoadResults(kernel.emitter(), to);
      const Value end = runs.rows.EndOfRun(kernel, first);
      Value next = first;
      const auto apply_up_to = [&](size_t level, Value limit) {
        const Value stop = Max(next, limit & -RowsOfGroup(level));
        total = ApplyGroups(kernel, runs, level, next, stop, column, total);
        next = stop;
      };
      for (size_t level = 0; level + 1 < runs.levels.size(); ++level) {
        const int64_t larger = RowsOfGroup(level + 1);
        apply_up_to(level, Min((next + (larger - 1)) & -larger, end));
      }
      for (size_t level = runs.levels.size(); level-- > 0;) apply_up_to(level, end);
      for (int64_t i = 0; i < count_; ++i) kernel.emitter().StoreResult(i, to, total[i]);
    });
  }

  void EmitSorted(const UpdateGrid& grid) {
    Runs runs = {grid, SortedRows(job_, grid.rows())};
    while (IsAssociative(scatter_) &&
           RowsOfGroup(runs.levels.size()) * kFewestGroups <= grid.rows()) {
      const int64_t size = grid.rows() / RowsOfGroup(runs.levels.size()) * grid.columns();
      Int64s& offsets = runs.levels.emplace_back();
      for (const Instruction* update : updates_)
        offsets.push_back(job_.ReserveScratch(size * ByteWidth(update->shape().type())));
    }
    SortRows(runs);
    for (size_t level = 1; level < runs.levels.size(); ++level) {
      AddLaunch(runs, "_groups", grid.rows() / RowsOfGroup(level),
                [&](FusionKernel& kernel, Value group, Index column) {
                  CombineGroup(kernel, runs, level, group * RowsOfGroup(level), column);
                });
    }
    AddLaunch(runs, "", grid.rows(), [&](FusionKernel& kernel, Value first, Index column) {
      ApplyRun(kernel, runs, first, column);
    });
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
