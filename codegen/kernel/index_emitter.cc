#include "codegen/kernel/index_emitter.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "ir/status.h"

namespace hilo {
namespace {

// Up to this stride, loading the whole span and shuffling beats a gather on a CPU.
constexpr int64_t kWidestShuffledStride = 4;

Value Unsigned(Value x) { return Convert(x, Type::Unsigned(x.type().bits)); }

Value Reversed(Value x) {
  std::vector<int> lanes(x.lanes());
  std::iota(lanes.rbegin(), lanes.rend(), 0);
  return Shuffle(x, x, lanes);
}

// Loads the vectors that a strided access spans, each masked to the wanted elements, and picks
// those.
Value LoadMaskedSpan(Type type, Value pointer, const IndexValue& index, bool invariant) {
  KernelBuilder& b = pointer.builder();
  const int lanes = index.lanes;
  const int stride = static_cast<int>(index.stride);
  const Value wanted = Splat(index.mask ? index.mask : b.Bool(true), lanes);
  Value picked = b.Integer(type.WithLanes(lanes), 0);
  for (int part = 0; part < stride; ++part) {
    std::vector<int> owners(lanes, lanes);
    std::vector<int> sources(lanes);
    for (int lane = 0; lane < lanes; ++lane) {
      const bool is_here = lane * stride / lanes == part;
      if (is_here) owners[lane * stride % lanes] = lane;
      sources[lane] = is_here ? lanes + lane * stride % lanes : lane;
    }
    const Value mask = Shuffle(wanted, Splat(b.Bool(false), lanes), owners);
    picked = Shuffle(picked,
                     b.Load(picked.type(), pointer, index.base + part * lanes,
                            {.mask = mask, .invariant = invariant}),
                     sources);
  }
  return picked;
}

}  // namespace

Value IndexValue::PerLane() const {
  if (stride == 0) return base;
  return base + base.builder().LaneNumbers(base.type().WithLanes(lanes)) * stride;
}

Value BothMasks(Value a, Value b) { return !a ? b : !b || a.IsSameAs(b) ? a : a & b; }

Index IndexEmitter::Bind(Value base, int64_t extent, int lanes, Value mask) {
  const Index variable = context_.Variable(extent);
  if (variable->is_constant()) return variable;
  const bool is_vector = base.type().is_vector();
  atoms_[variable->terms[0].atom] = {.base = Convert(base, b_.index_type()),
                                     .stride = lanes > 1 && !is_vector,
                                     .lanes = is_vector ? base.lanes() : lanes,
                                     .mask = mask};
  if (lanes > 1 && !is_vector) lane_variables_[variable->terms[0].atom] = variable;
  return variable;
}

Index IndexEmitter::LaneVariable(Index index) const {
  Index variable = nullptr;
  ForEachAtom(index, [&](const IndexAtom& atom) {
    if (const auto found = lane_variables_.find(&atom); found != lane_variables_.end())
      variable = found->second;
  });
  return variable;
}

IndexValue IndexEmitter::Emit(Index index) {
  // Older atoms come from outer loops, so in this order the partial sums are hoisted.
  IndexValue sum = {.base = b_.Index(0)};
  Value irregular;
  for (const auto& [atom, coefficient] : index->terms) {
    const IndexValue term = Emit(*atom);
    const Value scaled = term.base * coefficient;
    if (term.base.type().is_vector()) {
      irregular = irregular ? irregular + scaled : scaled;
    } else {
      sum.base = sum.base + scaled;
    }
    sum.stride += term.stride * coefficient;
    sum.lanes = std::max(sum.lanes, term.lanes);
    sum.mask = BothMasks(sum.mask, term.mask);
  }
  sum.base = sum.base + index->constant;
  if (irregular) return {.base = sum.PerLane() + irregular, .lanes = sum.lanes, .mask = sum.mask};
  return sum;
}

IndexValue IndexEmitter::Emit(const IndexAtom& atom) {
  if (const auto known = atoms_.find(&atom); known != atoms_.end()) {
    const IndexValue& value = known->second;
    if (b_.IsVisible(value.base) && (!value.mask || b_.IsVisible(value.mask))) return value;
  }
  HILO_CHECK(atom.kind != IndexAtom::Kind::kVariable, "a loop variable is used outside its loop");
  IndexValue value;
  if (atom.kind == IndexAtom::Kind::kRuntime) {
    value = EmitRuntime(atom);
  } else if (atom.kind == IndexAtom::Kind::kGuard) {
    value = Emit(atom.of);
    value.mask = BothMasks(value.mask, Holds({{atom.of, atom.max + 1}}));
  } else {
    const IndexValue of = Emit(atom.of);
    Value x = of.PerLane();
    // Vectors of 64-bit integers divide slowly.
    if (x.type().is_vector() && atom.of->max < int64_t{1} << 31) x = Convert(x, Type::Signed(32));
    x = Unsigned(x) / atom.divisor;
    if (atom.modulus) x = x % atom.modulus;
    value = {.base = Convert(x, b_.index_type()), .lanes = of.lanes, .mask = of.mask};
  }
  return atoms_[&atom] = value;
}

IndexValue IndexEmitter::EmitRuntime(const IndexAtom& atom) {
  Value x = read_(atom.source, atom.of).real;
  const bool is_signed = x.type().kind == Type::kSigned;
  const int bits = x.type().bits <= 32 && atom.max < int64_t{1} << 31 ? 32 : 64;
  x = Min(Convert(x, is_signed ? Type::Signed(bits) : Type::Unsigned(bits)), atom.max);
  if (is_signed) x = Max(x, atom.min);
  // The clamp makes it safe in any lane, but it means something only where it was read.
  const IndexValue from = Emit(atom.of);
  return {.base = Convert(x, b_.index_type()),
          .lanes = std::max(x.lanes(), from.lanes),
          .mask = from.mask};
}

Value IndexEmitter::Holds(absl::Span<const InRange> conditions) {
  Value all;
  for (const auto& [index, extent] : conditions) {
    if (index->max < 0 || index->min >= extent) return b_.Bool(false);
    IndexValue value = Emit(index);
    // Narrow lanes compare in fewer registers. The margin is for lanes past the end of a loop.
    if (value.lanes > 1 && std::max({-index->min, index->max, extent}) < int64_t{1} << 30) {
      value.base = Convert(value.base, Type::Signed(32));
    }
    all = BothMasks(all, Unsigned(value.PerLane()) < extent);
  }
  return all;
}

// A variable with lanes starts at a multiple of them, as Bind's callers on a GPU see to.
int IndexEmitter::Alignment(ElementType type, Index at, int lanes) const {
  if (lanes == 1 || !b_.target().is_gpu() || !std::has_single_bit<unsigned>(lanes)) return 0;
  int64_t multiple = std::gcd<int64_t>(lanes, at->constant);
  for (const auto& [atom, coefficient] : at->terms) {
    const bool has_lanes = atom->kind == IndexAtom::Kind::kVariable && atoms_.at(atom).lanes > 1;
    if (!has_lanes) multiple = std::gcd(multiple, coefficient);
  }
  return static_cast<int>(std::min<int64_t>(multiple * ByteWidth(type), b_.target().vector_bytes));
}

Element IndexEmitter::Load(ElementType type, Value pointer, Index at, bool invariant,
                           bool aligned) {
  const IndexValue index = Emit(at);
  MemoryOptions options = {.mask = index.mask, .invariant = invariant};
  const bool is_regular = !index.base.type().is_vector();
  if (is_regular && index.stride == 0) return LoadElement(type, 1, pointer, index.base, options);
  if (index.is_contiguous()) {
    if (aligned) options.alignment = Alignment(type, at, index.lanes);
    return LoadElement(type, index.lanes, pointer, index.base, options);
  }
  const int stride = static_cast<int>(index.stride);
  if (is_regular && !b_.target().is_gpu() && std::abs(index.stride) <= kWidestShuffledStride &&
      (!index.mask || !index.mask.type().is_vector()) &&
      index.lanes * ByteWidth(type) <= 2 * b_.target().vector_bytes) {
    const int span = std::abs(stride) * (index.lanes - 1) + 1;
    const int first = stride < 0 ? span - 1 : 0;
    return MapRegisters(LoadElement(type, span, pointer, index.base - first, options),
                        [&](Value x) { return ExtractLanes(x, first, index.lanes, stride); });
  }
  if (is_regular && !b_.target().is_gpu() && index.stride == -1) {
    if (index.mask && index.mask.type().is_vector()) options.mask = Reversed(index.mask);
    return MapRegisters(
        LoadElement(type, index.lanes, pointer, index.base - (index.lanes - 1), options), Reversed);
  }
  if (is_regular && !b_.target().is_gpu() && !IsComplex(type)) {
    if (index.stride > 0 && index.stride <= kWidestShuffledStride && b_.target().has_lane_masks)
      return FromMemory(type, LoadMaskedSpan(MemoryType(type), pointer, index, invariant));
    if (!index.mask && !b_.target().has_fast_gathers) {
      const Value first = b_.Offset(pointer, MemoryType(type), index.base);
      Value all = b_.Integer(MemoryType(type).WithLanes(index.lanes), 0);
      for (int i = 0; i < index.lanes; ++i)
        all = InsertLane(all, i, b_.Load(MemoryType(type), first, i * index.stride, options));
      return FromMemory(type, all);
    }
  }
  Value lanes = index.PerLane();
  if (at->max < int64_t{1} << 30) lanes = Convert(lanes, Type::Signed(32));
  return LoadElement(type, index.lanes, pointer, lanes, options);
}

void IndexEmitter::Store(const Element& element, Value pointer, Index at, Value mask,
                         bool aligned) {
  const IndexValue index = Emit(at);
  MemoryOptions options = {.mask = BothMasks(index.mask, mask)};
  const Element all = SplatElement(element, index.lanes);
  if (!index.is_contiguous())
    return StoreElement(all, pointer, Splat(index.PerLane(), index.lanes), options);
  if (aligned) options.alignment = Alignment(element.type, at, index.lanes);
  StoreElement(all, pointer, index.base, options);
}

}  // namespace hilo
