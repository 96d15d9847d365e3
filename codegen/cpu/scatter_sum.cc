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
        // One more takes the updates that are dropped.
        tallies_(b_.AllocateThreadScratch(places_ + 1)) {}

  // Returns the cycles for one part.
  double Emit() {
    const auto demand = [&](Index row) { return DemandAt(row, context_.Constant(0)); };
    const LoopPlan plan = PlanLoops(emitter_, layout_.rows, demand, {.use_lanes = false});
    const auto for_rows = [&](ValueSpan start, LoopBody body) {
      return EmitLoops(emitter_, plan, start, body);
    };
    if (places_ <= layout_.rows * kTalliesClearedPerUpdate) {
      b_.EffectfulIntrinsic("llvm.memset", nullptr,
                            {tallies_, b_.Integer(kTally, 0), b_.Index(places_), b_.Bool(false)});
    } else {
      for_rows({}, [&](Index row, Value, ValueSpan) { return ClearTally(row), Values(); });
    }
    List list = NewList(layout_.rows / kLongestChain);
    list.size = for_rows({b_.Index(0)}, [&](Index row, Value, ValueSpan size) -> Values {
      AddRow(row,
             [&](int64_t i, Index column) { return emitter_.Get(updates_[i], At(row, column)); });
      return {Count(row, list, size[0])};
    })[0];
    while (list.capacity > 0) list = ScatterList(list);
    return plan.cost * static_cast<double>(CeilDiv(layout_.columns, kColumnsPerTrip));
  }

 private:
  static constexpr int64_t kColumnsPerTrip = 8;  // Roughly, for the cost.

  // Sums of blocks. Each has the number of a row with its place, and an element for each column.
  struct List {
    int64_t capacity = 0;
    Value rows;
    Values sums;  // One array for each of the scatter's.
    Value size;
  };

  ElementType TypeOf(int64_t i) const { return updates_[i]->shape().type(); }

  List NewList(int64_t capacity) {
    List list = {capacity, b_.AllocateThreadScratch(capacity * b_.index_type().bits / 8)};
    for (int64_t i = 0; i < std::ssize(updates_); ++i) {
      list.sums.push_back(
          b_.AllocateThreadScratch(capacity * layout_.columns * ByteWidth(TypeOf(i))));
    }
    return list;
  }

  // Gives the list of the blocks that fill up in turn.
  List ScatterList(const List& list) {
    const auto row_of = [&](Value entry) {
      return emitter_.Bind(b_.Load(b_.index_type(), list.rows, entry), layout_.rows);
    };
    const bool is_short = list.capacity <= kLongestChain;
    List next = is_short ? List() : NewList(list.capacity / kLongestChain);
    if (!is_short) b_.For(0, list.size, 1, [&](Value entry) { ClearTally(row_of(entry)); });
    next.size = b_.For(0, list.size, 1, {b_.Index(0)}, [&](Value entry, ValueSpan size) -> Values {
      const Index row = row_of(entry);
      AddRow(row, [&](int64_t i, Index column) {
        return emitter_.indices().Load(TypeOf(i), SumsOf(list, i, entry), column,
                                       /*invariant=*/false);
      });
      return {is_short ? size[0] : Count(row, next, size[0])};
    })[0];
    return next;
  }

  Value SumsOf(const List& list, int64_t i, Value entry) const {
    return b_.Offset(list.sums[i], Type::Unsigned(8),
                     entry * (layout_.columns * ByteWidth(TypeOf(i))));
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

  // Calls `body` for each array and some columns, with what the result holds there. Stores what it
  // returns, unless the row is dropped.
  void UpdateRow(Index row, absl::FunctionRef<Element(int64_t, Index, const Element&)> body) {
    const LoopPlan plan =
        PlanLoops(emitter_, layout_.columns, [&](Index column) { return DemandAt(row, column); },
                  {.contiguous_stores = true});
    EmitLoops(emitter_, plan, {}, [&](Index column, Value, ValueSpan) {
      const Position to = Destination(row, column);
      for (int64_t i = 0; i < std::ssize(updates_); ++i) {
        const Element old = emitter_.indices().Load(TypeOf(i), emitter_.ResultBuffer(i), to.index,
                                                    /*invariant=*/false);
        emitter_.StoreResult(i, to.index, body(i, column, old),
                             emitter_.indices().Holds(to.conditions));
      }
      return Values();
    });
  }

  void AddRow(Index row, absl::FunctionRef<Element(int64_t array, Index column)> term) {
    UpdateRow(row, [&](int64_t i, Index column, const Element& old) {
      return EmitElementwise(Opcode::kAdd, {old, term(i, column)});
    });
  }

  // The number of the row's tally.
  Value PlaceOf(Index row) const {
    const Position to = Destination(row, context_.Constant(0));
    const Int64s& sizes = FirstArray(scatter_).dimensions();
    const Indices coordinates = context_.Delinearize(to.index, sizes);
    Index place = context_.Constant(0);
    for (int64_t d : layout_.place_dimensions)
      place = context_.MultiplyAdd(place, sizes[d], coordinates[d]);
    const Value number = emitter_.indices().Emit(place).base;
    const Value lands = emitter_.indices().Holds(to.conditions);
    return lands ? Select(lands, number, places_) : number;
  }

  void ClearTally(Index row) { b_.Store(b_.Integer(kTally, 0), tallies_, PlaceOf(row)); }

  // Counts a row that has been added, and moves a full block to `list`. Gives the list's new size.
  Value Count(Index row, const List& list, Value size) {
    const Value place = PlaceOf(row);
    const Value tally = b_.Load(kTally, tallies_, place) + 1;
    b_.Store(tally, tallies_, place);
    const ReducerFacts facts = AnalyzeReducer(*scatter_.called_computation());
    const auto move_block = [&] {
      b_.Store(emitter_.indices().Emit(row).base, list.rows, size);
      UpdateRow(row, [&](int64_t i, Index column, const Element& sum) {
        emitter_.indices().Store(sum, SumsOf(list, i, size), column);
        return ConstantElement(b_, *IdentityOf(facts, i, sum.type));
      });
      return Values{size + 1};
    };
    return b_.If(Equal(tally, 0) & (place < places_), move_block, [&] { return Values{size}; })[0];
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
};

}  // namespace

std::optional<FusionCode> TryEmitScatterSum(ElementalEmitter& emitter, const Instruction& scatter) {
  if (!AddsFloats(*scatter.called_computation()) || MostUpdatesOfAPlace(scatter) <= kLongestChain)
    return std::nullopt;
  KernelBuilder& b = emitter.builder();
  const UpdateLayout layout = LayOut(scatter);
  double cycles = 0;
  b.For(b.TaskBegin(), b.TaskEnd(), 1, [&](Value task) {
    cycles = ScatterSum(emitter, scatter, layout, emitter.Bind(task, layout.parts)).Emit();
  });
  return OneLaunch(b, layout.parts, cycles * static_cast<double>(layout.parts));
}

}  // namespace hilo
