#include "codegen/kernel/item_block.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "codegen/kernel/transpose_square.h"
#include "ir/str_cat.h"

namespace hilo {
namespace {

// The loop over the entries of one scalar item is unrolled, so that they can stay in registers, if
// it then computes at most this many elements. The bound is for compile time, and was not measured.
constexpr int64_t kMostUnrolledElements = 256;
// To take one register through a tile: three loads, three stores and four shuffles.
constexpr double kTileCyclesPerRegister = 4;

// Roughly the cycles to load or store `lanes` elements that lie `stride` apart.
double AccessCycles(std::optional<int64_t> stride, int lanes, bool is_store) {
  constexpr int64_t kWidestShuffledStride = 4;
  if (lanes == 1 || stride == 1 || stride == 0) return 1;
  if (is_store) return 3.0 * lanes;
  if (stride && std::abs(*stride) <= kWidestShuffledStride) {
    return 2 * std::abs(static_cast<double>(*stride));
  }
  return (stride ? 1.0 : 2.0) * lanes;
}

// Roughly the cycles to meet a demand with the lanes along `variable`.
double DemandCycles(const Demand& demand, const Survey& survey, Index variable, int lanes) {
  const auto parts = [](const Instruction* x) { return IsComplex(x->shape().type()) ? 2 : 1; };
  double cycles = 0;
  for (const Work& work : survey.work) {
    const Opcode opcode = work.instruction->opcode();
    if (opcode == Opcode::kParameter) {
      cycles += parts(work.instruction) *
                AccessCycles(Stride(work.index, variable), lanes, /*is_store=*/false);
    } else if (IsElementwise(opcode)) {
      cycles += parts(work.instruction) * (IsExpensive(opcode) ? 8 : 0.5);
    }
  }
  for (const Index store : demand.stores) {
    cycles += AccessCycles(Stride(store, variable), lanes, /*is_store=*/true);
  }
  return cycles;
}

bool DependsOnData(Index index) {
  bool depends = false;
  ForEachAtom(index, [&](const IndexAtom& atom) { depends |= atom.source != nullptr; });
  return depends;
}

// Gives `element` that many lanes, by dropping lanes or by repeating the last.
Element WithLanes(const Element& element, int lanes) {
  return MapRegisters(element, [&](Value x) {
    if (x.lanes() == lanes) return x;
    if (x.lanes() == 1) return Splat(x, lanes);
    std::vector<int> picks(lanes);
    for (int i = 0; i < lanes; ++i) picks[i] = std::min(i, x.lanes() - 1);
    return Shuffle(x, x, picks);
  });
}

}  // namespace

// A square of elements on the stack. A complex one is a square of real parts and one of imaginary.
class ItemBlock::Tile {
 public:
  Tile(KernelBuilder& b, ElementType type, int width)
      : b_(b), type_(type), row_type_(RegisterType(type).WithLanes(width)) {
    for (int part = 0; part < (IsComplex(type) ? 2 : 1); ++part) {
      parts_.push_back(b.AllocateStack(int64_t{width} * width * row_type_.bits / 8));
    }
  }

  Element Row(Value i) const {
    Values registers;
    for (const Value part : parts_) registers.push_back(b_.Load(row_type_, part, i * width()));
    return Unflatten({Element{type_}}, registers)[0];
  }

  void SetRow(Value i, const Element& row) const {
    const Values registers = Flatten({WithLanes(row, width())});
    for (size_t part = 0; part < parts_.size(); ++part) {
      b_.Store(registers[part], parts_[part], i * width());
    }
  }

  void Transpose() const {
    const Type type = Type::Float(row_type_.bits).WithLanes(width());
    for (const Value part : parts_) {
      b_.CallSubroutine(StrCat("transpose_", width(), "x", +type.bits), {part}, [&](ValueSpan in) {
        Values rows;
        for (int i = 0; i < width(); ++i) rows.push_back(b_.Load(type, in[0], i * width()));
        rows = TransposeSquare(std::move(rows));
        for (int i = 0; i < width(); ++i) b_.Store(rows[i], in[0], i * width());
      });
    }
  }

 private:
  int width() const { return row_type_.lanes; }

  KernelBuilder& b_;
  ElementType type_;
  Type row_type_;
  Values parts_;
};

Index ItemArray::PositionOf(IndexContext& context, Index item, Index entry) const {
  const Index own = context.Divide(item, repeats);
  const Index row = context.MultiplyAdd(context.Divide(own, stride), length, entry);
  return context.MultiplyAdd(row, stride, context.Modulo(own, stride));
}

Demand DemandOfEntry(ElementalEmitter& emitter, const KernelPlan& kernel_plan,
                     const ItemArray& array, Index position) {
  const Instruction* hero = kernel_plan.hero;
  if (array.instruction == hero) {
    emitter.Define(hero, position, {});  // So that a survey does not look behind the hero.
    return DemandOfResults(kernel_plan.results, hero->shape().element_count(), position);
  }
  if (std::ranges::count(hero->operands(), array.instruction) == 0) return {.stores = {position}};
  return {.elements = {{array.instruction, position}}};
}

ItemAccessCost EstimateItemAccess(ElementalEmitter& emitter, const KernelPlan& kernel_plan,
                                  const ItemArray& array, Index item, Index lane, int lanes) {
  const Index entry = emitter.context().Variable(array.length);
  const Demand demand =
      DemandOfEntry(emitter, kernel_plan, array, array.PositionOf(emitter.context(), item, entry));
  const Survey survey = SurveyDemand(emitter, demand);
  const double direct =
      static_cast<double>(array.length) * DemandCycles(demand, survey, lane, lanes);
  if (lanes == 1 || array.length == 1 || array.repeats > 1) return {direct, HUGE_VAL};
  const int entries = static_cast<int>(std::min<int64_t>(array.length, lanes));
  const int parts = IsComplex(array.instruction->shape().type()) ? 2 : 1;
  const double row = DemandCycles(demand, survey, entry, entries) + parts * kTileCyclesPerRegister;
  return {direct, static_cast<double>(RoundUp(array.length, lanes)) * row};
}

ItemBlock::ItemBlock(ElementalEmitter& emitter, const KernelPlan& kernel_plan,
                     const ItemRange& items)
    : emitter_(emitter),
      kernel_plan_(kernel_plan),
      items_(items),
      lanes_(static_cast<int>(std::bit_ceil<unsigned>(items.count))) {}

Index ItemBlock::PositionAcrossItems(const ItemArray& array, Value entry) {
  IndexContext& context = emitter_.context();
  const Index lane = emitter_.Bind(items_.first, items_.extent, items_.count);
  const std::optional<double> known = KnownNumber(entry);
  return array.PositionOf(
      context, context.MultiplyAdd(lane, items_.step, items_.base),
      known ? context.Constant(static_cast<int64_t>(*known)) : emitter_.Bind(entry, array.length));
}

Index ItemBlock::PositionAlongItem(const ItemArray& array, Value lane, Value first_entry,
                                   int entries) {
  IndexContext& context = emitter_.context();
  const Index i = emitter_.Bind(items_.first + lane, items_.extent);
  return array.PositionOf(context, context.MultiplyAdd(i, items_.step, items_.base),
                          emitter_.Bind(first_entry, array.length, entries));
}

bool ItemBlock::PrefersTiles(const ItemArray& array) {
  const Index lane = emitter_.context().Variable(items_.extent);
  const Index item = emitter_.context().MultiplyAdd(lane, items_.step, items_.base);
  const ItemAccessCost cost = EstimateItemAccess(emitter_, kernel_plan_, array, item, lane, lanes_);
  return cost.transposed < cost.direct;
}

void ItemBlock::ForEachEntry(const ItemArray& array, absl::FunctionRef<void(Value entry)> body) {
  const auto elements_per_entry = [&] {
    const Index position = emitter_.context().Variable(array.instruction->shape().element_count());
    const Demand demand = DemandOfEntry(emitter_, kernel_plan_, array, position);
    return 1 + std::ssize(SurveyDemand(emitter_, demand).work);
  };
  if (lanes_ > 1 || array.length * elements_per_entry() > kMostUnrolledElements) {
    return builder().For(0, array.length, 1, body);
  }
  for (int64_t entry = 0; entry < array.length; ++entry) body(builder().Index(entry));
}

// The last tile overlaps the one before it, so that no access needs a mask.
void ItemBlock::ForEachTile(const ItemArray& array,
                            absl::FunctionRef<void(Value first_entry, int entries)> body) {
  const int entries = static_cast<int>(std::min<int64_t>(array.length, lanes_));
  builder().For(0, array.length, entries, [&](Value first) {
    body(array.length % entries == 0 ? first : Min(first, array.length - entries), entries);
  });
}

Element ItemBlock::Get(const ItemArray& operand, Value entry) {
  const Element element = emitter_.Get(operand.instruction, PositionAcrossItems(operand, entry));
  return element.lanes() == 1 ? element : WithLanes(element, lanes_);
}

// A gather along an item, as one that cuts a signal into frames, often reads consecutive elements.
// So this tests for that as it runs, and then loads them at once.
Element ItemBlock::GetAlongItem(const ItemArray& operand, Index position) {
  KernelBuilder& b = builder();
  IndexEmitter& indices = emitter_.indices();
  for (const Work& work : SurveyDemand(emitter_, {{{operand.instruction, position}}}).work) {
    if (!work.instruction->is(Opcode::kParameter) || !DependsOnData(work.index)) continue;
    const IndexValue index = indices.Emit(work.index);
    if (index.mask || !index.base.type().is_vector()) continue;
    const ElementType type = work.instruction->shape().type();
    const Value buffer = b.Buffer(static_cast<int>(work.instruction->parameter_number()));
    const Value first = ExtractLane(index.base, 0);
    const Values loaded = b.If(
        AnyLane(NotEqual(index.base, first + b.LaneNumbers(index.base.type()))),
        [&] { return Flatten({indices.Load(type, buffer, work.index)}); },
        [&] { return Flatten({LoadElement(type, index.base.lanes(), buffer, first)}); });
    emitter_.Define(work.instruction, work.index, Unflatten({Element{type}}, loaded));
  }
  return emitter_.Get(operand.instruction, position);
}

Element ItemBlock::GetRun(const ItemArray& operand, Value first_entry, int count) {
  const Index position = PositionAlongItem(operand, builder().Index(0), first_entry, count);
  return WithLanes(GetAlongItem(operand, position), count);
}

void ItemBlock::SetRun(const ItemArray& result, Value first_entry, const Element& run) {
  StoreAt(result, PositionAlongItem(result, builder().Index(0), first_entry, run.lanes()), run);
}

void ItemBlock::Load(const ItemArray& operand, Put put) {
  if (!PrefersTiles(operand)) {
    return ForEachEntry(operand,
                        [&](Value entry) { put(entry, WithLanes(Get(operand, entry), lanes_)); });
  }
  KernelBuilder& b = builder();
  const Tile tile(b, operand.instruction->shape().type(), lanes_);
  ForEachTile(operand, [&](Value first_entry, int entries) {
    b.For(0, lanes_, 1, [&](Value lane) {
      const Value item = items_.count == lanes_ ? lane : Min(lane, items_.count - 1);
      tile.SetRow(lane,
                  GetAlongItem(operand, PositionAlongItem(operand, item, first_entry, entries)));
    });
    tile.Transpose();
    b.For(0, entries, 1, [&](Value i) { put(first_entry + i, tile.Row(i)); });
  });
}

void ItemBlock::StoreAt(const ItemArray& result, Index position, const Element& element) {
  if (result.instruction == kernel_plan_.hero) {
    emitter_.Define(result.instruction, position, {element});
    emitter_.StoreResults(kernel_plan_.results, result.instruction->shape().element_count(),
                          position);
  } else {
    emitter_.StoreResult(result.instruction->tuple_index(), position, element);
  }
}

void ItemBlock::Set(const ItemArray& result, Value entry, const Element& element) {
  StoreAt(result, PositionAcrossItems(result, entry), WithLanes(element, items_.count));
}

void ItemBlock::Store(const ItemArray& result, Take take) {
  if (!PrefersTiles(result)) {
    return ForEachEntry(result, [&](Value entry) { Set(result, entry, take(entry)); });
  }
  KernelBuilder& b = builder();
  const Tile tile(b, result.instruction->shape().type(), lanes_);
  ForEachTile(result, [&](Value first_entry, int entries) {
    b.For(0, entries, 1, [&](Value i) { tile.SetRow(i, take(first_entry + i)); });
    tile.Transpose();
    b.For(0, items_.count, 1, [&](Value lane) {
      StoreAt(result, PositionAlongItem(result, lane, first_entry, entries),
              WithLanes(tile.Row(lane), entries));
    });
  });
}

}  // namespace hilo
