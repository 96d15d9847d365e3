#include "passes/expand/zero_sized.h"

#include <algorithm>

#include "passes/expand/expander.h"

namespace hilo {
namespace {

using enum Opcode;

bool IsCommand(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode();
  return opcode == kParameter || opcode == kConstant || opcode == kTuple ||
         opcode == kGetTupleElement || opcode == kOptimizationBarrier || opcode == kFusion ||
         IsControlFlow(opcode) || IsCollective(opcode) || IsAsyncStart(opcode) ||
         IsAsyncDone(opcode) ||
         (opcode == kCustomCall && BuiltinCallOf(instruction) == BuiltinCall::kNone) ||
         instruction.HasSideEffect();
}

bool GivesOnlyEmptyArrays(const Instruction& instruction) {
  const Shape& shape = instruction.shape();
  if (shape.byte_size() != 0) return false;
  return shape.is_array() ||
         (!shape.elements().empty() && std::ranges::all_of(shape.elements(), &Shape::is_array));
}

// Broadcasts one scalar to each array of the result.
Instruction* Repeated(Builder& b, const Shape& shape, InstructionSpan scalars) {
  Instructions parts;
  for (const Shape& leaf : shape.Leaves())
    parts.push_back(b.Broadcast(scalars[parts.size()], leaf.dimensions()));
  return Pack(b, shape, parts);
}

Instruction* EmptyConstants(Builder& b, const Shape& shape) {
  Instructions parts;
  for (const Shape& leaf : shape.Leaves())
    parts.push_back(b.Constant(Literal::FromDoubles(leaf, {})));
  return Pack(b, shape, parts);
}

// Replaces index vectors of no components by the index 0 into a new last dimension of size 1.
Instruction* WithOneIndexComponent(Builder& b, const Instruction& instruction) {
  const bool is_gather = instruction.is(kGather);
  const size_t count = instruction.operands().size() / 2;
  Instructions operands(instruction.operands().begin(), instruction.operands().end());
  const int64_t added = operands[0]->shape().rank();
  Int64s sizes = operands[count]->shape().dimensions();
  sizes[instruction.Get(attr::kIndexVectorDim)] = 1;
  operands[count] = b.Zeros(Shape(ElementType::kS32, sizes));
  for (size_t i = 0; i < count; ++i) {
    operands[i] = b.Reshape(operands[i], Concatenated(operands[i]->shape().dimensions(), {1}));
  }
  Attributes attributes = instruction.attributes();
  const auto append = [&](AttributeKey<Int64s> key, int64_t value) {
    attributes.Set({key, Concatenated(instruction.Get(key), {value})});
  };
  append(is_gather ? attr::kStartIndexMap : attr::kScatterDimsToOperandDims, added);
  append(is_gather ? attr::kCollapsedSliceDims : attr::kInsertedWindowDims, added);
  if (is_gather) append(attr::kSliceSizes, 1);
  Instruction* made =
      b.Make(instruction.opcode(), operands, attributes, instruction.called_computations());
  return Pack(b, instruction.shape(), Unpack(b, made));
}

// The padding of an empty input still meets the weights, so one element of it becomes the input.
Instruction* ConvolutionOfPadding(Builder& b, const Instruction& convolution) {
  const Shape& input = convolution.operand(0)->shape();
  Int64s sizes = input.dimensions();
  Window window = convolution.Get(attr::kWindow);
  for (size_t i = 0; i < window.size(); ++i) {
    int64_t& size = sizes[convolution.Get(attr::kDimLabels).input_spatial[i]];
    if (size > 0) continue;
    size = 1;
    --window[i].padding_high;
  }
  Attributes attributes = convolution.attributes();
  attributes.Set({attr::kWindow, std::move(window)});
  return b.Make(kConvolution, convolution.shape(),
                {b.Zeros(Shape(input.type(), sizes)), convolution.operand(1)}, attributes);
}

Instruction* Eliminate(Builder& b, const Instruction& instruction) {
  const Shape& shape = instruction.shape();
  if (GivesOnlyEmptyArrays(instruction)) return EmptyConstants(b, shape);
  const InstructionSpan operands = instruction.operands();
  const size_t half = operands.size() / 2;
  switch (instruction.opcode()) {
    case kPad:
    case kReduce:
    case kReduceWindow: return Repeated(b, shape, operands.subspan(half));
    case kSelectAndScatter: return Repeated(b, shape, operands.subspan(2));
    case kDot:
    case kRaggedDot:
    case kScaledDot:
    case kFft: return b.Zeros(shape);
    case kConvolution:
      return IsEmpty(operands[1]) ? b.Zeros(shape) : ConvolutionOfPadding(b, instruction);
    case kDynamicUpdateSlice: return Pack(b, shape, {operands[IsEmpty(operands[1]) ? 0 : 1]});
    case kDynamicSlice: return Pack(b, shape, operands.first(1));  // A slice of a scalar.
    case kGather:
      return IsEmpty(operands[0]) ? b.Zeros(shape) : WithOneIndexComponent(b, instruction);
    case kScatter:
      if (IsEmpty(operands.back())) return Pack(b, shape, operands.first(half));
      return WithOneIndexComponent(b, instruction);
    case kConcatenate: {
      Instructions parts(operands.begin(), operands.end());
      std::erase_if(parts, IsEmpty);
      return b.Convert(b.Concatenate(parts, instruction.dimensions()[0]), shape.type());
    }
    default: return nullptr;  // This pass runs again after the other expanders.
  }
}

}  // namespace

absl::StatusOr<bool> EliminateZeroSizedArrays(Module& module) {
  const auto wanted = [](const Instruction& instruction) {
    return (GivesOnlyEmptyArrays(instruction) ||
            std::ranges::any_of(instruction.operands(), IsEmpty)) &&
           !IsCommand(instruction);
  };
  return ExpandEach(module, wanted, Eliminate);
}

}  // namespace hilo
