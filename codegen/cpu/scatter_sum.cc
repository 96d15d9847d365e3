#include "codegen/cpu/scatter_sum.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "codegen/cpu/loop_nest.h"
#include "codegen/kernel/elementwise.h"
#include "ir/reducer.h"
#include "ir/scatter.h"

namespace hilo {
namespace {

// A tally is a byte, which is full when it wraps to 0.
constexpr Type kTally = Type::Unsigned(8);
static_assert(kLongestChain == std::numeric_limits<uint8_t>::max() + 1);
// Clearing the tally of one update takes about as long as clearing this many in a row. Not
// measured.
constexpr int64_t kTalliesClearedPerUpdate = 64;

// Tried on 200,000 rows of 32 floats that are added to 20,000.
constexpr int64_t kRowsAhead = 16;
constexpr int64_t kCacheLine = 64;
constexpr int64_t kMostPrefetchedBytes = 4 * kCacheLine;

// The updates as [parts, rows, columns]. Only those that differ in their row alone can meet, and a
// row's columns share one index vector. So a row has one place, and a part is a task.
struct UpdateLayout {
  int64_t parts = 1;
  int64_t rows = 1;
  int64_t columns = 1;
  Int64s place_dimensions;  // Those of the operand that tell the places of one part apart.
};

UpdateLayout LayOut(const Instruction& scatter) {
  const Int64s& sizes = scatter.operands().back()->shape().dimensions();
  const Int64s fixed = FixedOperandDimensions(scatter);
  UpdateLayout layout;
  Int64s outside_rows;
  int64_t begin = 0;
  int64_t end = std::ssize(sizes);
  const auto is_window = [&](int64_t i) {
    return Contains(scatter.Get(attr::kUpdateWindowDims), i);
  };
  for (; begin < end && (sizes[begin] == 1 || fixed[begin] >= 0); ++begin) {
    layout.parts *= sizes[begin];
    outside_rows.push_back(fixed[begin]);
  }
  for (; begin < end && (sizes[end - 1] == 1 || (fixed[end - 1] >= 0 && is_window(end - 1)));
       --end) {
    layout.columns *= sizes[end - 1];
    outside_rows.push_back(fixed[end - 1]);
  }
  std::erase(outside_rows, -1);
  layout.rows = Product(sizes) / layout.parts / layout.columns;
  layout.place_dimensions = Complement(FirstArray(scatter).rank(), outside_rows);
  return layout;
}

class ScatterSum {
 public:
  ScatterSum(ElementalEmitter& emitter, const Instruction& scatter, UpdateLayout layout, Index part)
      : emitter_(emitter),
        b_(emitter.builder()),
        context_(emitter.context()),
        scatter_(scatter),
        updates_(scatter.operands().last(scatter.operand_count() / 2)),
        layout_(std::move(layout)),
        part_(part),
        places_(Product(Select(FirstArray(scatter).dimensions(), layout_.place_dimensions))),
        tallies_(b_.AllocateThreadScratch(places_)) {
    const int64_t most_blocks = layout_.rows / kLongestChain;
    block_rows_ = b_.AllocateThreadScratch(most_blocks * b_.index_type().bits / 8);
    for (int64_t i = 0; i < std::ssize(updates_); ++i)
      block_sums_.push_back(b_.AllocateThreadScratch(most_blocks * RowBytes(i)));
  }

  // Returns the cycles for one part.
  double Emit() {
    const auto demand = [&](Index row) { return DemandAt(row, context_.Constant(0)); };
    const LoopPlan plan = PlanLoops(emitter_, layout_.rows, demand, {.use_lanes = false});
    if (places_ <= layout_.rows * kTalliesClearedPerUpdate) {
      b_.EffectfulIntrinsic("llvm.memset", nullptr,
                            {tallies_, b_.Integer(kTally, 0), b_.Index(places_), b_.Bool(false)});
    } else {
      EmitLoops(emitter_, plan, {}, [&](Index row, Value, ValueSpan) {
        return b_.If(Lands(row), [&] { ClearTally(row); }), Values();
      });
    }
    const auto add_update = [&](Index row, Value, ValueSpan listed) {
      const auto update = [&](int64_t i, Index column) {
        return emitter_.Get(updates_[i], At(row, column));
      };
      PrefetchAfter(row);
      return b_.If(
          Lands(row), [&] { return Values{AddRow(row, update, listed[0])}; },
          [&] { return Values{listed[0]}; });
    };
    b_.While(
        EmitLoops(emitter_, plan, {b_.Index(0)}, add_update),
        [](ValueSpan listed) { return listed[0] > 0; },
        [&](ValueSpan listed) { return ScatterList(listed[0]); });
    return plan.cost * static_cast<double>(CeilDiv(layout_.columns, kColumnsPerTrip));
  }

 private:
  static constexpr int64_t kColumnsPerTrip = 8;  // Roughly, for the cost.

  ElementType TypeOf(int64_t i) const { return updates_[i]->shape().type(); }
  int64_t RowBytes(int64_t i) const { return layout_.columns * ByteWidth(TypeOf(i)); }
  Value BlockSums(int64_t i, Value block) const {
    return b_.Offset(block_sums_[i], Type::Unsigned(8), block * RowBytes(i));
  }

  // The blocks that fill up in turn overwrite the start of the list. Gives their number.
  Values ScatterList(Value size) {
    const auto row_of = [&](Value block) {
      return emitter_.Bind(b_.Load(b_.index_type(), block_rows_, block), layout_.rows);
    };
    b_.For(0, size, 1, [&](Value block) { ClearTally(row_of(block)); });
    return b_.For(0, size, 1, {b_.Index(0)}, [&](Value block, ValueSpan listed) -> Values {
      const auto sum = [&](int64_t i, Index column) {
        return emitter_.indices().Load(TypeOf(i), BlockSums(i, block), column, /*invariant=*/false);
      };
      return {AddRow(row_of(block), sum, listed[0])};
    });
  }

  Index At(Index row, Index column) const {
    return context_.Linearize({part_, row, column}, {layout_.parts, layout_.rows, layout_.columns});
  }
  Position Destination(Index row, Index column) const {
    return UpdatePosition(context_, scatter_, At(row, column));
  }
  Demand DemandAt(Index row, Index column) const {
    Demand demand = {.stores = {Destination(row, column).index}};
    for (const Instruction* update : updates_) demand.elements.push_back({update, At(row, column)});
    return demand;
  }

  // A row whose index is out of range is dropped.
  Value Lands(Index row) const {
    const Value lands = emitter_.indices().Holds(Destination(row, context_.Constant(0)).conditions);
    return lands ? lands : b_.Bool(true);
  }

  // The number of the row's tally.
  Value PlaceOf(Index row) const {
    const Int64s& sizes = FirstArray(scatter_).dimensions();
    const Indices coordinates =
        context_.Delinearize(Destination(row, context_.Constant(0)).index, sizes);
    Index place = context_.Constant(0);
    for (int64_t d : layout_.place_dimensions)
      place = context_.MultiplyAdd(place, sizes[d], coordinates[d]);
    return emitter_.indices().Emit(place).base;
  }

  // A large operand is not in the cache, and the processor cannot guess which row comes next.
  void PrefetchAfter(Index row) {
    if (RowBytes(0) < kCacheLine || places_ * RowBytes(0) < b_.target().l2_bytes) return;
    const Value ahead = Min(emitter_.indices().Emit(row).base + kRowsAhead, layout_.rows - 1);
    const Index to = Destination(emitter_.Bind(ahead, layout_.rows), context_.Constant(0)).index;
    const Value first = emitter_.indices().Emit(to).base * ByteWidth(TypeOf(0));
    const auto word = [&](int value) { return b_.Integer(Type::Signed(32), value); };
    for (int64_t byte = 0; byte < std::min(RowBytes(0), kMostPrefetchedBytes); byte += kCacheLine) {
      const Value line = b_.Offset(emitter_.ResultBuffer(0), Type::Unsigned(8), first + byte);
      b_.EffectfulIntrinsic("llvm.prefetch", nullptr,
                            {line, /*writes=*/word(1), /*locality=*/word(3), /*is_data=*/word(1)});
    }
  }

  void ClearTally(Index row) { b_.Store(b_.Integer(kTally, 0), tallies_, PlaceOf(row)); }

  // Replaces what the result holds at the row's place, in each array and column.
  void UpdateRow(Index row, absl::FunctionRef<Element(int64_t, Index, const Element& old)> next) {
    const LoopPlan plan =
        PlanLoops(emitter_, layout_.columns, [&](Index column) { return DemandAt(row, column); },
                  {.unrolls_lanes = true, .contiguous_stores = true});
    EmitLoops(emitter_, plan, {}, [&](Index column, Value, ValueSpan) {
      const Index to = Destination(row, column).index;
      for (int64_t i = 0; i < std::ssize(updates_); ++i) {
        const Element old =
            emitter_.indices().Load(TypeOf(i), emitter_.ResultBuffer(i), to, /*invariant=*/false);
        emitter_.StoreResult(i, to, next(i, column, old));
      }
      return Values();
    });
  }

  // Adds terms to the row's place. If that fills its block, the block goes to the end of the list,
  // which has `listed` so far. Gives how many it has then.
  Value AddRow(Index row, absl::FunctionRef<Element(int64_t, Index column)> term, Value listed) {
    UpdateRow(row, [&](int64_t i, Index column, const Element& old) {
      return EmitElementwise(Opcode::kAdd, {old, term(i, column)});
    });
    const Value place = PlaceOf(row);
    const Value tally = b_.Load(kTally, tallies_, place) + 1;
    b_.Store(tally, tallies_, place);
    const ReducerFacts facts = AnalyzeReducer(*scatter_.called_computation());
    const auto move_block = [&] {
      b_.Store(emitter_.indices().Emit(row).base, block_rows_, listed);
      UpdateRow(row, [&](int64_t i, Index column, const Element& sum) {
        emitter_.indices().Store(sum, BlockSums(i, listed), column);
        return ConstantElement(b_, *IdentityOf(facts, i, sum.type));
      });
      return Values{listed + 1};
    };
    return b_.If(Equal(tally, 0), move_block, [&] { return Values{listed}; })[0];
  }

  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  IndexContext& context_;
  const Instruction& scatter_;
  const InstructionSpan updates_;
  const UpdateLayout layout_;
  const Index part_;
  const int64_t places_;
  const Value tallies_;
  // The list of full blocks: for each a row that has its place, and its sums in each array.
  Value block_rows_;
  Values block_sums_;
};

}  // namespace

std::optional<FusionCode> TryEmitScatterSum(ElementalEmitter& emitter, const Instruction& scatter) {
  if (!AddsFloats(*scatter.called_computation()) || MostUpdatesOfAPlace(scatter) <= kLongestChain)
    return std::nullopt;
  KernelBuilder& b = emitter.builder();
  const UpdateLayout layout = LayOut(scatter);
  // Nothing is hoisted out of a branch, so the kernel's arguments are loaded here.
  for (int i = 0; i < std::ssize(scatter.parent().parameters()); ++i) b.Buffer(i);
  for (int64_t i = 0; i < scatter.shape().leaf_count(); ++i) emitter.ResultBuffer(i);
  double cycles = 0;
  b.For(b.TaskBegin(), b.TaskEnd(), 1, [&](Value task) {
    cycles = ScatterSum(emitter, scatter, layout, emitter.Bind(task, layout.parts)).Emit();
  });
  return OneLaunch(b, layout.parts, cycles * static_cast<double>(layout.parts));
}

}  // namespace hilo
