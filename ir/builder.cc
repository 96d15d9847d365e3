#include "ir/builder.h"

#include <algorithm>
#include <utility>

#include "ir/shape_inference.h"

namespace hilo {
namespace {

Int64s ToVector(Int64Span values) { return {values.begin(), values.end()}; }

Instructions Prepended(InstructionSpan first, InstructionSpan rest) {
  Instructions all(first.begin(), first.end());
  all.insert(all.end(), rest.begin(), rest.end());
  return all;
}

}  // namespace

Builder::Builder(Computation& computation, const Instruction& origin)
    : computation_(&computation),
      origins_(origin.origins()),
      metadata_(origin.metadata()),
      position_(origin.position()) {}

Builder Builder::ForInput(Computation& computation) { return Builder(&computation); }

Builder Builder::NewComputation(std::string_view name) const {
  Builder inner = *this;
  inner.computation_ = module().AddComputation(module().FreshName(name));
  inner.computation_->set_execution_thread(computation_->execution_thread());
  return inner;
}

Computation* Builder::Return(Instruction* root) const {
  computation_->set_root(root);
  return computation_;
}

Computation* Builder::ScalarBinary(Opcode opcode, ElementType type) const {
  Builder b = NewComputation(Name(opcode));
  Instruction* x = b.Parameter(Shape::Scalar(type));
  Instruction* y = b.Parameter(Shape::Scalar(type));
  return b.Return(b.Binary(opcode, x, y));
}

Instruction* Builder::Make(Opcode opcode, InstructionSpan operands, Attributes attributes,
                           absl::Span<Computation* const> called) {
  absl::StatusOr<Shape> shape = InferShape({opcode, operands, attributes, called});
  if (!shape.ok()) shape = operands.empty() ? Shape() : operands[0]->shape();
  return Make(opcode, shape->WithoutLayouts(), operands, std::move(attributes), called);
}

Instruction* Builder::Make(Opcode opcode, Shape shape, InstructionSpan operands,
                           Attributes attributes, absl::Span<Computation* const> called) {
  Instruction* made =
      computation_->Add(opcode, std::move(shape), operands, std::move(attributes), called);
  made->set_metadata(metadata_);
  made->set_position(position_);
  if (!origins_.empty()) made->SetProvenance(origins_, nullptr);
  return made;
}

Instruction* Builder::Label(Instruction* made, std::string name, Metadata metadata) const {
  made->set_name(std::move(name));
  if (metadata != Metadata()) made->set_metadata(std::make_shared<Metadata>(std::move(metadata)));
  if (origins_.empty()) {
    const auto itself = std::make_shared<const Origin>(
        Origin{made->name(), computation_->name(), made->metadata()});
    made->SetProvenance({itself}, itself);
  }
  return made;
}

Instruction* Builder::Parameter(Shape shape) {
  const int64_t number = static_cast<int64_t>(computation_->parameters().size());
  return Make(Opcode::kParameter, std::move(shape), {}, {{attr::kParameterNumber, number}});
}

Instruction* Builder::Constant(Literal literal) {
  Shape shape = literal.shape();
  return Make(Opcode::kConstant, std::move(shape), {}, {{attr::kLiteral, std::move(literal)}});
}

Instruction* Builder::Scalar(ElementType type, double value) {
  return Constant(Literal::Scalar(type, value));
}

Instruction* Builder::Integer(ElementType type, int64_t value) {
  return Constant(Literal::FromIntegers(Shape::Scalar(type), {value}));
}

Instruction* Builder::Splat(const Shape& shape, double value) {
  return Broadcast(Scalar(shape.type(), value), shape.dimensions());
}

Instruction* Builder::Zeros(const Shape& shape) {
  if (shape.is_token()) return Make(Opcode::kAfterAll, shape, {});
  if (!shape.is_tuple()) return Splat(shape, 0);
  Instructions elements;
  for (const Shape& element : shape.elements()) elements.push_back(Zeros(element));
  return Tuple(elements);
}

Instruction* Builder::Iota(const Shape& shape, int64_t dimension) {
  return Make(Opcode::kIota, shape.WithoutLayouts(), {}, {{attr::kIotaDimension, dimension}});
}

Instruction* Builder::BroadcastLike(Instruction* x, const Instruction* other) {
  return x->shape().is_scalar() ? Broadcast(x, other->shape().dimensions()) : x;
}

Instruction* Builder::Binary(Opcode opcode, Instruction* x, Instruction* y) {
  return Make(opcode, {BroadcastLike(x, y), BroadcastLike(y, x)});
}

Instruction* Builder::Compare(Direction direction, Instruction* x, Instruction* y) {
  return Make(Opcode::kCompare, {BroadcastLike(x, y), BroadcastLike(y, x)},
              {{attr::kDirection, direction}});
}

Instruction* Builder::Select(Instruction* predicate, Instruction* on_true, Instruction* on_false) {
  predicate = BroadcastLike(BroadcastLike(predicate, on_true), on_false);
  return Make(Opcode::kSelect,
              {predicate, BroadcastLike(on_true, predicate), BroadcastLike(on_false, predicate)});
}

Instruction* Builder::Convert(Instruction* x, ElementType type) {
  if (x->shape().type() == type) return x;
  return Make(Opcode::kConvert, x->shape().WithType(type), {x});
}

Instruction* Builder::BitcastConvert(Instruction* x, ElementType type) {
  if (x->shape().type() == type) return x;
  return Make(Opcode::kBitcastConvert, x->shape().WithType(type), {x});
}

Instruction* Builder::Broadcast(Instruction* x, Int64Span sizes, Int64Span mapping) {
  if (sizes == x->shape().dimensions() && mapping == Sequence(x->shape().rank())) return x;
  return Make(Opcode::kBroadcast, Shape(x->shape().type(), sizes), {x},
              {{attr::kDimensions, ToVector(mapping)}});
}

Instruction* Builder::Reshape(Instruction* x, Int64Span sizes) {
  if (sizes == x->shape().dimensions()) return x;
  return Make(Opcode::kReshape, Shape(x->shape().type(), sizes), {x});
}

Instruction* Builder::Transpose(Instruction* x, Int64Span permutation) {
  if (permutation == Sequence(x->shape().rank())) return x;
  return Make(Opcode::kTranspose, {x}, {{attr::kDimensions, ToVector(permutation)}});
}

Instruction* Builder::Reverse(Instruction* x, Int64Span dimensions) {
  if (dimensions.empty()) return x;
  return Make(Opcode::kReverse, {x}, {{attr::kDimensions, ToVector(dimensions)}});
}

Instruction* Builder::Slice(Instruction* x, SliceRanges ranges) {
  const auto is_whole = [](const SliceRange& range, int64_t size) {
    return range == SliceRange{0, size};
  };
  if (std::ranges::equal(ranges, x->shape().dimensions(), is_whole)) return x;
  return Make(Opcode::kSlice, {x}, {{attr::kSlice, std::move(ranges)}});
}

Instruction* Builder::SliceInDimension(Instruction* x, int64_t dimension, SliceRange range) {
  SliceRanges ranges;
  for (int64_t size : x->shape().dimensions()) {
    ranges.push_back(ranges.size() == dimension ? range : SliceRange{0, size});
  }
  return Slice(x, std::move(ranges));
}

Instruction* Builder::Pad(Instruction* x, Instruction* value, Padding padding) {
  if (padding == Padding(x->shape().rank())) return x;
  return Make(Opcode::kPad, {x, value}, {{attr::kPadding, std::move(padding)}});
}

Instruction* Builder::Concatenate(InstructionSpan parts, int64_t dimension) {
  if (parts.size() == 1) return parts[0];
  return Make(Opcode::kConcatenate, parts, {{attr::kDimensions, {dimension}}});
}

Instruction* Builder::DynamicSlice(Instruction* x, InstructionSpan starts, Int64Span sizes) {
  return Make(Opcode::kDynamicSlice, Prepended({x}, starts),
              {{attr::kDynamicSliceSizes, ToVector(sizes)}});
}

Instruction* Builder::DynamicUpdateSlice(Instruction* x, Instruction* update,
                                         InstructionSpan starts) {
  return Make(Opcode::kDynamicUpdateSlice, Prepended({x, update}, starts));
}

Instruction* Builder::Reduce(Instruction* x, Instruction* init, Int64Span dimensions,
                             Computation* reducer) {
  return Make(Opcode::kReduce, {x, init}, {{attr::kDimensions, ToVector(dimensions)}}, {reducer});
}

Instruction* Builder::ReduceSum(Instruction* x, Int64Span dimensions) {
  const ElementType type = x->shape().type();
  Instruction* zero = Scalar(type, 0);
  return Reduce(x, zero, dimensions, ScalarBinary(Opcode::kAdd, type));
}

Instruction* Builder::Dot(Instruction* lhs, Instruction* rhs, Int64Span lhs_contracting,
                          Int64Span rhs_contracting, Int64Span lhs_batch, Int64Span rhs_batch) {
  Attributes attributes = {{attr::kLhsContractingDims, ToVector(lhs_contracting)},
                           {attr::kRhsContractingDims, ToVector(rhs_contracting)}};
  if (!lhs_batch.empty()) attributes.Set({attr::kLhsBatchDims, ToVector(lhs_batch)});
  if (!rhs_batch.empty()) attributes.Set({attr::kRhsBatchDims, ToVector(rhs_batch)});
  return Make(Opcode::kDot, {lhs, rhs}, std::move(attributes));
}

Instruction* Builder::GetTupleElement(Instruction* tuple, int64_t index) {
  if (tuple->is(Opcode::kTuple) && index >= 0 && index < tuple->operand_count()) {
    return tuple->operand(index);
  }
  return Make(Opcode::kGetTupleElement, {tuple}, {{attr::kIndex, index}});
}

Instruction* Builder::Call(Computation* callee, InstructionSpan arguments) {
  return Make(Opcode::kCall, arguments, {}, {callee});
}

Instruction* Builder::While(Instruction* init, Computation* condition, Computation* body) {
  return Make(Opcode::kWhile, {init}, {}, {condition, body});
}

Instruction* Builder::AsyncStart(Computation* body, InstructionSpan operands) {
  std::vector<Shape> operand_shapes;
  for (const Instruction* operand : operands) operand_shapes.push_back(operand->shape());
  Shape shape = Shape::Tuple({Shape::Tuple(std::move(operand_shapes)), body->root()->shape()});
  return Make(Opcode::kAsyncStart, std::move(shape), operands, {}, {body});
}

Instruction* Builder::AsyncDone(Instruction* start) { return Make(Opcode::kAsyncDone, {start}); }

}  // namespace hilo
