#include "codegen/kernel/element.h"

#include <algorithm>
#include <optional>

#include "codegen/kernel/narrow_float.h"
#include "ir/status.h"

namespace hilo {
namespace {

Type CodeType(ElementType type) { return Type::Unsigned(8 * ByteWidth(type)); }
bool IsSubByteInteger(ElementType type) { return IsInteger(type) && BitWidth(type) < 8; }
Value LowBits(Value x, int count) { return x & ((1 << count) - 1); }

Value Interleave(Value even, Value odd) {
  const int count = even.lanes();
  if (count == 1) return InsertLane(Splat(even, 2), 1, odd);
  std::vector<int> lanes(2 * count);
  for (int i = 0; i < 2 * count; ++i) lanes[i] = i / 2 + i % 2 * count;
  return Shuffle(even, odd, lanes);
}

// The options for a contiguous run of complex numbers as a vector of twice as many components.
MemoryOptions ForPairs(MemoryOptions options) {
  if (options.mask && options.mask.lanes() > 1) {
    options.mask = Interleave(options.mask, options.mask);
  }
  return options;
}

// The options for one component of each of many scattered complex numbers.
MemoryOptions ForComponents(MemoryOptions options) {
  options.alignment = 0;
  return options;
}

// A GPU reaches both parts of one number in one access, if it is told that they are aligned.
std::optional<MemoryOptions> ForOnePair(ElementType type, int lanes, Value index,
                                        MemoryOptions options) {
  if (!index.builder().target().is_gpu() || lanes > 1 || index.lanes() > 1 ||
      (options.mask && options.mask.lanes() > 1)) {
    return std::nullopt;
  }
  options.alignment = ByteWidth(type);
  return options;
}

Element LoadComplex(ElementType type, int lanes, Value pointer, Value index,
                    const MemoryOptions& options) {
  KernelBuilder& b = pointer.builder();
  const Type component = RegisterType(type);
  // The components of an array may be too many to count in the kernel's index type.
  const Value first = Convert(index, Type::Signed(64)) * 2;
  const std::optional<MemoryOptions> one_pair = ForOnePair(type, lanes, index, options);
  if (!one_pair && (index.lanes() > 1 || lanes == 1)) {
    return {type, b.Load(component.WithLanes(lanes), pointer, first, ForComponents(options)),
            b.Load(component.WithLanes(lanes), pointer, first + 1, ForComponents(options))};
  }
  const Value pairs =
      b.Load(component.WithLanes(2 * lanes), pointer, first, one_pair.value_or(ForPairs(options)));
  return {type, ExtractLanes(pairs, 0, lanes, 2), ExtractLanes(pairs, 1, lanes, 2)};
}

void StoreComplex(const Element& element, Value pointer, Value index,
                  const MemoryOptions& options) {
  KernelBuilder& b = pointer.builder();
  const Element z = SplatElement(element, std::max(element.lanes(), index.lanes()));
  const Value first = Convert(index, Type::Signed(64)) * 2;
  const std::optional<MemoryOptions> one_pair = ForOnePair(z.type, z.lanes(), index, options);
  if (!one_pair && (index.lanes() > 1 || z.lanes() == 1)) {
    b.Store(z.real, pointer, first, ForComponents(options));
    b.Store(z.imag, pointer, first + 1, ForComponents(options));
    return;
  }
  b.Store(Interleave(z.real, z.imag), pointer, first, one_pair.value_or(ForPairs(options)));
}

}  // namespace

Type RegisterType(ElementType type) {
  if (type == ElementType::kPred) return Type::Bool();
  const int bits = BitWidth(ComponentType(type));
  if (IsSigned(type)) return Type::Signed(std::max(bits, 8));
  if (IsUnsigned(type)) return Type::Unsigned(std::max(bits, 8));
  HILO_CHECK(IsArrayType(type), type);
  return Type::Float(std::max(bits, 32));
}

Type MemoryType(ElementType type) {
  return type == ElementType::kPred || IsNarrowFloat(type) ? CodeType(type) : RegisterType(type);
}

Element ConstantElement(KernelBuilder& b, const Literal& literal, int64_t position) {
  const ElementType type = literal.shape().type();
  const Type scalar = RegisterType(type);
  if (IsComplex(type)) {
    const std::complex<double> z = literal.GetComplex(position);
    return {type, b.Float(scalar, z.real()), b.Float(scalar, z.imag())};
  }
  if (!IsFloat(type)) return {type, b.Integer(scalar, literal.GetInteger(position))};
  const double value = literal.GetDouble(position);
  Element result = {type, b.Float(scalar, value)};
  const Value code = b.Integer(CodeType(type), static_cast<int64_t>(literal.GetBits(position)));
  if (IsNarrowFloat(type)) {
    result.code = code;
  } else if (value != value) {
    result.real = Bitcast(code, scalar);  // By way of a double, a signalling NaN turns quiet.
  }
  return result;
}

Element RoundTo(ElementType type, Value real, Value imag) {
  if (IsNarrowFloat(type)) return {type, RoundToNarrowFloat(type, real)};
  if (!IsSubByteInteger(type)) return {type, real, imag};
  const int spare_bits = 8 - BitWidth(type);
  return {type,
          IsSigned(type) ? (real << spare_bits) >> spare_bits : LowBits(real, BitWidth(type))};
}

Element SelectElement(Value condition, const Element& on_true, const Element& on_false) {
  Element result = {on_true.type, Select(condition, on_true.real, on_false.real)};
  if (on_true.imag) result.imag = Select(condition, on_true.imag, on_false.imag);
  if (on_true.code && on_false.code) result.code = Select(condition, on_true.code, on_false.code);
  return result;
}

Element SplatElement(const Element& element, int lanes) {
  return MapRegisters(element, [&](Value x) { return Splat(x, lanes); });
}

Element MapRegisters(const Element& element, absl::FunctionRef<Value(Value)> move) {
  Element result = {element.type, move(element.real)};
  if (element.imag) result.imag = move(element.imag);
  if (element.code) result.code = move(element.code);
  return result;
}

Element FromMemory(ElementType type, Value stored) {
  if (type == ElementType::kPred) return {type, NotEqual(stored, 0)};
  if (IsNarrowFloat(type)) return {type, DecodeNarrowFloat(type, stored), {}, stored};
  return RoundTo(type, stored);
}

Value ToMemory(const Element& element) {
  const ElementType type = element.type;
  HILO_CHECK(!IsComplex(type));
  if (type == ElementType::kPred) return Convert(element.real, CodeType(type));
  if (IsNarrowFloat(type)) {
    return element.code ? element.code : EncodeNarrowFloat(type, element.real);
  }
  if (IsSubByteInteger(type) && IsSigned(type)) return LowBits(element.real, BitWidth(type));
  return element.real;
}

Element LoadElement(ElementType type, int lanes, Value pointer, Value index,
                    const MemoryOptions& options) {
  if (IsComplex(type)) return LoadComplex(type, lanes, pointer, index, options);
  return FromMemory(
      type, pointer.builder().Load(MemoryType(type).WithLanes(lanes), pointer, index, options));
}

void StoreElement(const Element& element, Value pointer, Value index,
                  const MemoryOptions& options) {
  if (IsComplex(element.type)) return StoreComplex(element, pointer, index, options);
  pointer.builder().Store(ToMemory(element), pointer, index, options);
}

Values Flatten(absl::Span<const Element> elements) {
  Values values;
  for (const Element& element : elements) {
    values.push_back(element.real);
    if (IsComplex(element.type)) values.push_back(element.imag);
  }
  return values;
}

Elements Unflatten(absl::Span<const Element> like, ValueSpan values) {
  Elements elements;
  size_t next = 0;
  for (const Element& model : like) {
    Element& element = elements.emplace_back(Element{model.type, values[next++]});
    if (IsComplex(model.type)) element.imag = values[next++];
  }
  return elements;
}

}  // namespace hilo
