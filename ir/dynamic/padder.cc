#include "ir/dynamic/padder.h"

#include <algorithm>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/compare_literals.h"
#include "ir/dynamic/rules.h"
#include "ir/status.h"

namespace hilo {
namespace {

using enum Opcode;
using dynamic::LeafSizes;
using dynamic::PaddedBuilder;
using dynamic::PaddedValue;

std::string UserName(const Instruction& x) { return x.origins()[0]->instruction; }

// Calls `visit` with the leaf and the dimension of each dynamic dimension of `shape`, in order.
template <typename Visit>
void ForEachDynamicDimension(const Shape& shape, Visit visit) {
  const std::vector<Shape> leaves = shape.Leaves();
  for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    for (int64_t d = 0; d < leaves[leaf].rank(); ++d) {
      if (leaves[leaf].is_dynamic_dimension(d)) visit(leaf, d, leaves[leaf].dimension(d));
    }
  }
}

Shape AtBounds(const Shape& shape) {
  if (shape.is_static()) return shape;
  if (!shape.is_tuple()) {
    const Shape array(shape.type(), shape.dimensions());
    return shape.layout() ? array.WithLayout(*shape.layout()) : array;
  }
  std::vector<Shape> elements;
  for (const Shape& element : shape.elements()) elements.push_back(AtBounds(element));
  return Shape::Tuple(std::move(elements));
}

// `a`, in which the dynamic dimensions of `b` are dynamic too. The two are otherwise equal.
Shape WithDynamicOf(const Shape& a, const Shape& b) {
  if (b.is_static()) return a;
  if (!a.is_tuple()) {
    std::vector<bool> dynamic;
    for (int64_t d = 0; d < a.rank(); ++d)
      dynamic.push_back(a.is_dynamic_dimension(d) || b.is_dynamic_dimension(d));
    return a.WithDynamicDimensions(std::move(dynamic));
  }
  std::vector<Shape> elements;
  for (size_t i = 0; i < a.elements().size(); ++i)
    elements.push_back(WithDynamicOf(a.element(i), b.element(i)));
  return Shape::Tuple(std::move(elements));
}

// A value crosses into or out of a computation *packed*: (value, size, size, ...), with a size for
// each dynamic dimension of its shape. A value of a static shape crosses as it is.
Shape PackedShape(const Shape& shape) {
  if (shape.is_static()) return shape;
  std::vector<Shape> elements = {AtBounds(shape)};
  ForEachDynamicDimension(shape,
                          [&](auto...) { elements.push_back(Shape::Scalar(ElementType::kS32)); });
  return Shape::Tuple(std::move(elements));
}

absl::StatusOr<Instruction*> Pack(const PaddedValue& padded, const Shape& shape) {
  PaddedBuilder b(*padded.value);
  Instructions elements = {padded.value};
  LeafSizes left = padded.sizes;
  ForEachDynamicDimension(shape, [&](size_t leaf, int64_t d, int64_t bound) {
    elements.push_back(b.SizeOrBound(std::exchange(left[leaf][d], nullptr), bound));
  });
  if (dynamic::HasDynamicSize(left)) {
    return InvalidArgument(UserName(*padded.value),
                           " has a dynamic size, but crosses the edge of a computation as ", shape);
  }
  return shape.is_static() ? padded.value : b.Tuple(elements);
}

// `packed` has the shape PackedShape(shape).
PaddedValue Unpack(Instruction& packed, const Shape& shape) {
  PaddedValue padded = {&packed, dynamic::StaticSizes(shape)};
  if (shape.is_static()) return padded;
  Builder b(packed);
  padded.value = b.GetTupleElement(&packed, 0);
  int64_t next = 1;
  ForEachDynamicDimension(shape, [&](size_t leaf, int64_t d, int64_t) {
    padded.sizes[leaf][d] = b.GetTupleElement(&packed, next++);
  });
  return padded;
}

Instruction* WithZeroPadding(PaddedBuilder& b, Instruction* x, LeafSizes::const_iterator& sizes) {
  if (!x->shape().is_tuple()) {
    const dynamic::Sizes& own = *sizes++;
    return x->shape().is_array() ? b.MaskedWithZeros(x, own, Sequence(x->shape().rank())) : x;
  }
  Instructions elements;
  for (int64_t i = 0; i < std::ssize(x->shape().elements()); ++i) {
    elements.push_back(WithZeroPadding(b, b.GetTupleElement(x, i), sizes));
  }
  return b.Tuple(elements);
}

// The shapes in which the values of a computation cross its edge.
struct Signature {
  std::vector<Shape> parameters;
  Shape result;
};

class Padder {
 public:
  explicit Padder(Module& module) : module_(module) {}

  absl::Status Run() {
    Computation& entry = *module_.entry();
    Signature signature = {.result = entry.root()->shape()};
    for (const Instruction* parameter : entry.parameters())
      signature.parameters.push_back(AtBounds(parameter->shape()));
    for (pending_.emplace_back(&entry, signature); !pending_.empty(); pending_.pop_front()) {
      HILO_RETURN_IF_ERROR(PadComputation(*pending_.front().first, pending_.front().second));
    }
    module_.RemoveUnreachableComputations();
    return absl::OkStatus();
  }

 private:
  absl::Status PadComputation(Computation& computation, const Signature& signature) {
    sizes_.clear();
    for (Instruction* x : computation.PostOrder()) {
      const Shape declared = x->shape();
      const std::vector<Use> uses(x->uses().begin(), x->uses().end());
      x->set_shape(AtBounds(declared));
      HILO_ASSIGN_OR_RETURN(PaddedValue padded, PadInstruction(*x, declared, signature));
      sizes_[padded.value] = std::move(padded.sizes);
      if (padded.value == x) continue;
      for (const Use& use : uses) use.user->SetOperand(use.index, padded.value);
      if (x->is_root()) computation.set_root(padded.value);
      if (x->uses().empty() && !x->is(kParameter)) computation.Remove(x);
    }
    PaddedValue result = {computation.root(), sizes_.at(computation.root())};
    if (&computation == module_.entry() && !signature.result.is_static()) {
      PaddedBuilder b(*result.value);
      auto sizes = result.sizes.cbegin();
      result.value = WithZeroPadding(b, result.value, sizes);
    }
    HILO_ASSIGN_OR_RETURN(Instruction* const root, Pack(result, signature.result));
    computation.set_root(root);
    return absl::OkStatus();
  }

  absl::StatusOr<PaddedValue> PadInstruction(Instruction& x, const Shape& declared,
                                             const Signature& signature) {
    for (const Shape& leaf : declared.Leaves()) {
      if (!Contains(leaf.dimensions(), Shape::kUnbounded)) continue;
      return Unimplemented(UserName(x), " has the dynamic shape ", declared,
                           "; a dimension needs a bound, as in f32[<=8]");
    }
    if (x.is(kParameter)) {
      const Shape& shape = signature.parameters[x.parameter_number()];
      x.set_shape(PackedShape(shape));
      return Unpack(x, shape);
    }
    if (IsControlFlow(x.opcode()) || x.is(kFusion)) return PadCaller(x, declared);
    std::vector<LeafSizes> operands;
    for (const Instruction* operand : x.operands()) operands.push_back(sizes_.at(operand));
    if (dynamic::HandlesSizes(x) || std::ranges::any_of(operands, dynamic::HasDynamicSize)) {
      return dynamic::ApplyRule(x, declared, operands);
    }
    // What is declared dynamic, but gets no size from anywhere, has the size of its bound.
    const bool sets_own_size =
        x.is(kCustomCall) || x.is(kInfeed) || x.is(kRecv) || IsAsyncStart(x.opcode());
    if (sets_own_size && !declared.is_static()) {
      return Unimplemented(UserName(x), ": ", x.opcode(), " with the dynamic shape ", declared,
                           " is not supported");
    }
    return PaddedValue{&x, dynamic::StaticSizes(declared)};
  }

  // The shape in which operand `i` goes to `parameter`: dynamic wherever either of them is.
  Shape CrossingShape(const Instruction& caller, int64_t i, const Instruction& parameter) const {
    auto sizes = sizes_.at(caller.operand(i)).cbegin();
    return WithDynamicOf(parameter.shape(), ShapeWithSizes(parameter.shape(), sizes));
  }

  static Shape ShapeWithSizes(const Shape& shape, LeafSizes::const_iterator& sizes) {
    if (!shape.is_tuple()) {
      const dynamic::Sizes& own = *sizes++;
      if (!dynamic::HasDynamicSize({own})) return AtBounds(shape);
      return shape.WithDynamicDimensions(std::vector<bool>(own.begin(), own.end()));
    }
    std::vector<Shape> elements;
    for (const Shape& element : shape.elements())
      elements.push_back(ShapeWithSizes(element, sizes));
    return Shape::Tuple(std::move(elements));
  }

  // A loop, a conditional, a call or a fusion. Each of its callees is replaced by a padded copy.
  absl::StatusOr<PaddedValue> PadCaller(Instruction& x, const Shape& declared) {
    const int64_t first_passed = x.is(kConditional) ? 1 : 0;  // The selector is not passed.
    std::vector<Shape> passed;
    for (int64_t i = first_passed; i < x.operand_count(); ++i) {
      const Instruction* parameter = x.is(kConditional)
                                         ? x.called_computation(i - 1)->parameter(0)
                                         : x.called_computations().back()->parameter(i);
      passed.push_back(CrossingShape(x, i, *parameter));
    }
    Shape result = declared;
    for (const Computation* callee : x.called_computations()) {
      if (!x.is(kWhile) || callee == x.while_body())
        result = WithDynamicOf(result, callee->root()->shape());
    }
    if (x.is(kWhile)) result = passed[0] = WithDynamicOf(result, passed[0]);

    for (int64_t i = first_passed; i < x.operand_count(); ++i) {
      HILO_ASSIGN_OR_RETURN(Instruction* const packed, Pack({x.operand(i), sizes_.at(x.operand(i))},
                                                            passed[i - first_passed]));
      x.SetOperand(i, packed);
    }
    for (int64_t i = 0; i < std::ssize(x.called_computations()); ++i) {
      const Computation& callee = *x.called_computation(i);
      const Signature signature = {x.is(kConditional) ? std::vector{passed[i]} : passed,
                                   x.is(kWhile) && i == 0 ? callee.root()->shape() : result};
      x.SetCalledComputation(i, PaddedCopy(callee, signature));
    }
    x.set_shape(PackedShape(result));
    if (!x.is(kFusion)) return Unpack(x, result);
    // What padding adds to a fusion may not fit into one kernel.
    return Unpack(*Builder(x).Make(kCall, x.shape(), x.operands(), {}, x.called_computations()),
                  result);
  }

  // The callee itself stays as it is, for other callers, which may have other dynamic dimensions.
  Computation* PaddedCopy(const Computation& callee, const Signature& signature) {
    std::vector<std::pair<size_t, int64_t>> dynamic;
    ForEachDynamicDimension(
        Shape::Tuple({Shape::Tuple(signature.parameters), signature.result}),
        [&](size_t leaf, int64_t d, int64_t) { dynamic.emplace_back(leaf, d); });
    Computation*& copy = copies_[{callee.name(), dynamic}];
    if (copy == nullptr) {
      copy = module_.CloneComputation(callee);
      pending_.emplace_back(copy, signature);
    }
    return copy;
  }

  Module& module_;
  std::deque<std::pair<Computation*, Signature>> pending_;
  std::map<std::pair<std::string, std::vector<std::pair<size_t, int64_t>>>, Computation*> copies_;
  absl::flat_hash_map<const Instruction*, LeafSizes> sizes_;  // In the computation at hand.
};

absl::StatusOr<Literal> CutArray(const Literal& array, Int64Span sizes) {
  HILO_ASSIGN_OR_RETURN(Literal cut, Literal::Create(Shape(array.shape().type(), sizes)));
  const Int64s strides = RowMajorStrides(array.shape().dimensions());
  const int64_t row_bytes = sizes.back() * ByteWidth(array.shape().type());
  const std::span<std::byte> target = cut.mutable_bytes();
  for (int64_t row = 0; row * row_bytes < std::ssize(target); ++row) {
    const Int64s index = IndexOfPosition(sizes, row * sizes.back());
    int64_t source = 0;
    for (size_t d = 0; d < index.size(); ++d) source += index[d] * strides[d];
    std::ranges::copy(array.bytes().subspan(source * ByteWidth(array.shape().type()), row_bytes),
                      target.begin() + row * row_bytes);
  }
  return cut;
}

// `shape`, with the shapes of the next `leaves`.
Shape WithLeaves(const Shape& shape, std::vector<Literal>::const_iterator& leaves) {
  if (!shape.is_tuple()) return (leaves++)->shape();
  std::vector<Shape> elements;
  for (const Shape& element : shape.elements()) elements.push_back(WithLeaves(element, leaves));
  return Shape::Tuple(std::move(elements));
}

}  // namespace

bool HasDynamicShapes(const Module& module) {
  return std::ranges::any_of(module.PostOrder(), [](const Computation* computation) {
    return std::ranges::any_of(computation->PostOrder(), [](const Instruction* x) {
      return !x->shape().is_static() || dynamic::HandlesSizes(*x);
    });
  });
}

absl::StatusOr<bool> PadDynamicShapes(Module& module, const PadderOptions& options) {
  if (!HasDynamicShapes(module)) return false;
  const Instruction& root = *module.entry()->root();
  const bool has_dynamic_result = !root.shape().is_static();
  if (has_dynamic_result && !options.append_sizes) {
    return Unimplemented(
        UserName(root), " has the dynamic shape ", root.shape(),
        ", which a result cannot have here; ",
        "hilo-run takes it, and the pass dynamic-padder{append-sizes} makes its sizes results too");
  }
  HILO_RETURN_IF_ERROR(Padder(module).Run());
  ModuleHeader& header = module.header();
  header.is_scheduled = false;
  if (header.entry_computation_layout) {
    for (Shape& parameter : header.entry_computation_layout->parameters)
      parameter = AtBounds(parameter);
    header.entry_computation_layout->result = PackedShape(header.entry_computation_layout->result);
    if (header.entry_computation_layout->result != module.entry()->root()->shape())
      header.entry_computation_layout.reset();
  }
  if (has_dynamic_result) header.input_output_alias.clear();
  return true;
}

absl::StatusOr<Literal> CutToSizes(const Literal& padded, const Shape& dynamic_shape) {
  if (dynamic_shape.is_static()) return padded;
  std::vector<Literal> leaves = padded.elements()[0].Leaves();
  std::map<size_t, Int64s> sizes;
  size_t next = 1;
  ForEachDynamicDimension(dynamic_shape, [&](size_t leaf, int64_t d, int64_t bound) {
    Int64s& own = sizes.try_emplace(leaf, leaves[leaf].shape().dimensions()).first->second;
    own[d] = std::clamp<int64_t>(padded.elements()[next++].GetInteger(0), 0, bound);
  });
  for (const auto& [leaf, own] : sizes) {
    HILO_ASSIGN_OR_RETURN(leaves[leaf], CutArray(leaves[leaf], own));
  }
  auto first = leaves.cbegin();
  return Literal::FromLeaves(WithLeaves(dynamic_shape, first), leaves);
}

}  // namespace hilo
