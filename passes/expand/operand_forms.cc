#include "passes/expand/operand_forms.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "passes/expand/expander.h"

namespace hilo {
namespace {

using enum Opcode;

// A copy of `model` with other operands and another shape.
Instruction* WithOperands(Builder& b, const Instruction& model, InstructionSpan operands,
                          const Shape& shape) {
  return b.Make(model.opcode(), shape, operands, model.attributes(), model.called_computations());
}

// A float or complex type that holds every value of both.
ElementType Wider(ElementType x, ElementType y) {
  if (x == y) return x;
  const bool is_double =
      ComponentType(x) == ElementType::kF64 || ComponentType(y) == ElementType::kF64;
  const ElementType component = is_double ? ElementType::kF64 : ElementType::kF32;
  return IsComplex(x) || IsComplex(y) ? ComplexType(component) : component;
}

bool IsInexact(ElementType type) { return IsFloat(type) || IsComplex(type); }

// The type in which an elementwise instruction works, if its operands are floats.
std::optional<ElementType> WorkingType(const Instruction& instruction) {
  if (instruction.is(kConvert) || instruction.is(kStochasticConvert)) return std::nullopt;
  std::optional<ElementType> type;
  for (const Instruction* operand : instruction.operands()) {
    const ElementType own = operand->shape().type();
    if (IsFloat(own)) type = Wider(type.value_or(own), own);
  }
  if (type && IsFloat(instruction.shape().type())) type = Wider(*type, instruction.shape().type());
  return type;
}

Instruction* NormalizeElementwise(Builder& b, const Instruction& instruction) {
  const std::optional<ElementType> working = WorkingType(instruction);
  Shape shape = instruction.shape();
  Instructions operands;
  for (Instruction* x : instruction.operands()) {
    if (working && IsFloat(x->shape().type())) x = b.Convert(x, *working);
    operands.push_back(x->shape().is_scalar() ? b.Broadcast(x, shape.dimensions()) : x);
  }
  if (working && IsInexact(shape.type())) {
    shape = shape.WithType(IsComplex(shape.type()) ? ComplexType(*working) : *working);
  }
  if (operands == instruction.operands() && shape == instruction.shape()) return nullptr;
  return b.Convert(WithOperands(b, instruction, operands, shape), instruction.shape().type());
}

Instruction* NormalizeMovement(Builder& b, const Instruction& instruction) {
  const Shape& shape = instruction.shape();
  Instructions operands;
  for (Instruction* x : instruction.operands()) {
    operands.push_back(IsFloat(x->shape().type()) ? b.Convert(x, shape.type()) : x);
  }
  if ((instruction.is(kDynamicSlice) || instruction.is(kDynamicUpdateSlice)) &&
      operands.size() > 1 + instruction.is(kDynamicUpdateSlice) &&
      operands.back()->shape().rank() == 1) {
    Instruction* starts = operands.back();
    operands.pop_back();
    for (int64_t d = 0; d < shape.rank(); ++d)
      operands.push_back(b.Reshape(b.Slice(starts, {{d, d + 1}}), {}));
  }
  if (instruction.is(kBroadcast)) {
    Int64s mapping;
    for (int64_t d = 0; d < operands[0]->shape().rank(); ++d) {
      const int64_t target = instruction.dimensions()[d];
      if (operands[0]->shape().dimension(d) == shape.dimension(target)) mapping.push_back(target);
    }
    if (mapping != instruction.dimensions()) {
      return b.Broadcast(b.Reshape(operands[0], Select(shape.dimensions(), mapping)),
                         shape.dimensions(), mapping);
    }
  }
  return operands == instruction.operands() ? nullptr
                                            : WithOperands(b, instruction, operands, shape);
}

// `model` with parameters of the types of `arguments`, and results of the types of `results`.
Computation* Retyped(const Builder& outer, Computation* model, const Shapes& arguments,
                     const Shapes& results) {
  const auto same_type = [](const Shape& array, const Instruction* x) {
    return array.type() == x->shape().type();
  };
  Shapes scalars;
  for (const Shape& result : results) scalars.push_back(Shape::Scalar(result.type()));
  if (std::ranges::equal(arguments, model->parameters(), same_type) &&
      scalars == model->root()->shape().Leaves())
    return model;
  Builder b = outer.NewComputation(model->name());
  Instructions parameters;
  for (const Shape& argument : arguments)
    parameters.push_back(b.Parameter(Shape::Scalar(argument.type())));
  const Shape shape = scalars.size() == 1 ? scalars[0] : Shape::Tuple(scalars);
  return b.Return(Pack(b, shape, Inlined(b, *model, parameters)));
}

// The results of a sort or topk, and the parameters of its comparator, get its operands' types.
Instruction* NormalizeSort(Builder& b, const Instruction& sort) {
  Shapes results = sort.shape().Leaves();
  Shapes arguments;
  for (int64_t i = 0; i < sort.operand_count(); ++i) {
    results[i] = results[i].WithType(sort.operand(i)->shape().type());
    arguments.insert(arguments.end(), 2, results[i]);
  }
  std::vector<Computation*> called;
  if (sort.is(kSort))
    called = {
        Retyped(b, sort.called_computation(), arguments, {Shape::Scalar(ElementType::kPred)})};
  const Shape shape = sort.shape().is_tuple() ? Shape::Tuple(results) : results[0];
  if (shape == sort.shape() && called == sort.called_computations()) return nullptr;
  return Pack(b, sort.shape(),
              Unpack(b, b.Make(sort.opcode(), shape, sort.operands(), sort.attributes(), called)));
}

// Inputs, initial values and results all take the types of the reducer's accumulators.
Instruction* NormalizeReduction(Builder& b, const Instruction& instruction) {
  Computation* reducer = instruction.called_computation();
  const size_t count = instruction.operands().size() / 2;
  Instructions operands(instruction.operands().begin(), instruction.operands().end());
  Shapes results = instruction.shape().Leaves();
  for (size_t i = 0; i < count; ++i) {
    Instruction*& init = operands[instruction.is(kScatter) ? i : count + i];
    Instruction*& input = operands[instruction.is(kScatter) ? count + 1 + i : i];
    init = b.Convert(init, reducer->parameter(i)->shape().type());
    input = b.Convert(b.Convert(input, reducer->parameter(count + i)->shape().type()),
                      init->shape().type());
    results[i] = results[i].WithType(init->shape().type());
  }
  const Shape shape = instruction.shape().is_tuple() ? Shape::Tuple(results) : results[0];
  Shapes arguments = results;
  arguments.insert(arguments.end(), results.begin(), results.end());
  reducer = Retyped(b, reducer, arguments, results);
  if (operands == instruction.operands() && shape == instruction.shape() &&
      reducer == instruction.called_computation())
    return nullptr;
  Instruction* uniform =
      b.Make(instruction.opcode(), shape, operands, instruction.attributes(), {reducer});
  return Pack(b, instruction.shape(), Unpack(b, uniform));
}

// The type in which a dot or convolution sums. It is that of the result, unless an operand is of a
// higher kind in the order pred, integer, float, complex.
ElementType SumType(ElementType lhs, ElementType rhs, ElementType result) {
  const auto kind = [](ElementType t) {
    return std::tuple(IsComplex(t), IsFloat(t), IsInteger(t));
  };
  if (std::max(kind(lhs), kind(rhs)) <= kind(result)) return result;
  if (!IsInexact(lhs) && !IsInexact(rhs)) return ElementType::kS64;
  return Wider(Wider(Wider(ElementType::kF32, lhs), rhs), result);
}

// The type that an operand of a real product needs, so that a narrow `sum` does not round it.
ElementType FloatFactorType(ElementType operand, ElementType sum) {
  if (IsFloat(operand)) return operand;
  const bool is_exact = BitWidth(sum) >= 16 && BitWidth(operand) <= FormatOf(sum).mantissa_bits + 1;
  return is_exact ? sum : Wider(sum, ElementType::kF32);
}

// The one type that both operands of a product get.
ElementType FactorType(ElementType lhs, ElementType rhs, ElementType sum) {
  if (!IsFloat(sum)) return lhs == rhs && IsInteger(lhs) && IsInteger(sum) ? lhs : sum;
  const ElementType type = Wider(FloatFactorType(lhs, sum), FloatFactorType(rhs, sum));
  return type == ElementType::kF8E8M0FNU ? ElementType::kF32 : type;  // Padding needs a zero.
}

Instruction* NormalizeProduct(Builder& b, const Instruction& product) {
  const ElementType lhs = product.operand(0)->shape().type();
  const ElementType rhs = product.operand(1)->shape().type();
  const ElementType result = product.shape().type();
  const ElementType sum = SumType(lhs, rhs, result);
  const ElementType type = FactorType(lhs, rhs, sum);
  if (lhs == type && rhs == type && sum == result) return nullptr;
  const Instructions factors = {b.Convert(product.operand(0), type),
                                b.Convert(product.operand(1), type)};
  return b.Convert(WithOperands(b, product, factors, product.shape().WithType(sum)), result);
}

Instruction* CopyLeaves(Builder& b, Instruction* x) {
  if (!x->shape().is_tuple()) return x->shape().is_array() ? b.Make(kCopy, {x}) : x;
  Instructions elements = Unpack(b, x);
  for (Instruction*& element : elements) element = CopyLeaves(b, element);
  return b.Tuple(elements);
}

Instruction* Normalize(Builder& b, const Instruction& instruction) {
  if (IsElementwise(instruction.opcode())) return NormalizeElementwise(b, instruction);
  switch (instruction.opcode()) {
    case kCopy:
      if (!instruction.shape().is_array()) return CopyLeaves(b, instruction.operand(0));
      [[fallthrough]];
    case kBroadcast:
    case kConcatenate:
    case kDynamicSlice:
    case kDynamicUpdateSlice:
    case kGather:
    case kPad:
    case kReshape:
    case kReverse:
    case kSlice:
    case kTranspose: return NormalizeMovement(b, instruction);
    case kReduce:
    case kReduceWindow:
    case kScatter: return NormalizeReduction(b, instruction);
    case kSort:
    case kTopK: return NormalizeSort(b, instruction);
    case kDot:
    case kConvolution: return NormalizeProduct(b, instruction);
    default: return nullptr;
  }
}

// The unsigned type of the words in which an element is stored.
ElementType WordType(ElementType type) {
  return UnsignedType(type == ElementType::kPred ? 8 : BitWidth(ComponentType(type)));
}

Instruction* ToWords(Builder& b, Instruction* x) {
  const ElementType type = x->shape().type();
  const int64_t count = x->shape().element_count();
  if (type == ElementType::kPred) x = b.Convert(x, ElementType::kU8);
  if (IsComplex(type)) {
    x = b.Reshape(x, {count, 1});
    x = b.Concatenate({b.Unary(kReal, x), b.Unary(kImag, x)}, 1);
  }
  return b.Reshape(b.BitcastConvert(x, WordType(type)), {x->shape().element_count()});
}

// Element `i` of each group of `size` in a vector.
Instruction* EveryNth(Builder& b, Instruction* x, int64_t i, int64_t size) {
  return b.Slice(x, {{i, x->shape().dimension(0), size}});
}

Instruction* FromWords(Builder& b, Instruction* words, ElementType type) {
  if (type == ElementType::kPred) return b.Convert(words, type);
  Instruction* x = b.BitcastConvert(words, ComponentType(type));
  return IsComplex(type) ? b.Binary(kComplex, EveryNth(b, x, 0, 2), EveryNth(b, x, 1, 2)) : x;
}

Instruction* ChangeWordWidth(Builder& b, Instruction* words, ElementType type) {
  const ElementType from = words->shape().type();
  const int64_t count = words->shape().dimension(0);
  if (BitWidth(from) > BitWidth(type)) {
    const Shape parts(from, {count, BitWidth(from) / BitWidth(type)});
    Instruction* shifts = b.Multiply(b.Iota(parts, 1), b.Integer(from, BitWidth(type)));
    Instruction* shifted =
        b.Binary(kShiftRightLogical, b.Broadcast(words, parts.dimensions(), {0}), shifts);
    return b.Reshape(b.Convert(shifted, type), {parts.element_count()});
  }
  const int64_t size = BitWidth(type) / BitWidth(from);
  Instruction* whole = b.Convert(EveryNth(b, words, 0, size), type);
  for (int64_t i = 1; i < size; ++i) {
    whole = b.Or(whole, b.Binary(kShiftLeft, b.Convert(EveryNth(b, words, i, size), type),
                                 b.Integer(type, i * BitWidth(from))));
  }
  return whole;
}

bool IsPlainBitcast(ElementType from, ElementType to) {
  return from == to || (BitWidth(from) == BitWidth(to) && !IsComplex(from) && !IsComplex(to) &&
                        from != ElementType::kPred && to != ElementType::kPred);
}

}  // namespace

absl::StatusOr<bool> NormalizeOperands(Module& module) {
  return ExpandEach(
      module, [](const Instruction& any) { return any.operand_count() > 0; }, Normalize);
}

Instruction* Reinterpret(Builder& b, Instruction* x, const Shape& shape) {
  if (shape.element_count() == 0) return b.Zeros(shape);
  x = IsPlainBitcast(x->shape().type(), shape.type())
          ? b.BitcastConvert(x, shape.type())
          : FromWords(b, ChangeWordWidth(b, ToWords(b, x), WordType(shape.type())), shape.type());
  return b.Reshape(x, shape.dimensions());
}

absl::StatusOr<bool> ExpandBitcastConverts(Module& module) {
  const auto wanted = [](const Instruction& cast) {
    return cast.is(kBitcastConvert) &&
           !IsPlainBitcast(cast.operand(0)->shape().type(), cast.shape().type());
  };
  return ExpandEach(module, wanted, [](Builder& b, const Instruction& cast) {
    return Reinterpret(b, cast.operand(0), cast.shape());
  });
}

}  // namespace hilo
