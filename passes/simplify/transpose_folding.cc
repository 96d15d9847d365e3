#include "passes/simplify/transpose_folding.h"

#include <algorithm>
#include <utility>

#include "passes/rewritable.h"
#include "passes/rewrite.h"
#include "passes/simplify/rules.h"

namespace hilo {
namespace {

// The keys of one operand of a dot.
struct Side {
  AttributeKey<Int64s> batch;
  AttributeKey<Int64s> contracting;
};
constexpr Side kSides[] = {{attr::kLhsBatchDims, attr::kLhsContractingDims},
                           {attr::kRhsBatchDims, attr::kRhsContractingDims}};

bool IsTranspose(const Instruction& instruction) {
  return instruction.is(Opcode::kTranspose) && rules::IsPlain(instruction);
}

void SetOrErase(Attributes& attributes, AttributeKey<Int64s> key, Int64s value) {
  value.empty() ? attributes.Erase(key.id) : attributes.Set({key, std::move(value)});
}

Int64s FreeDimensions(const Instruction& dot, int64_t side) {
  return Complement(dot.operand(side)->shape().rank(),
                    Concatenated(dot.Get(kSides[side].batch), dot.Get(kSides[side].contracting)));
}

// dot(transpose(a), b) => dot(a, b)
Instruction* FoldIntoDot(Rewriter& r, const Instruction& dot) {
  for (int64_t side : {0, 1}) {
    const Instruction* transpose = dot.operand(side);
    if (!IsTranspose(*transpose)) continue;
    const Int64s& permutation = transpose->dimensions();
    if (!std::ranges::is_sorted(Select(permutation, FreeDimensions(dot, side)))) continue;
    Attributes attributes = dot.attributes();
    for (AttributeKey<Int64s> key : {kSides[side].batch, kSides[side].contracting}) {
      SetOrErase(attributes, key, Select(permutation, dot.Get(key)));
    }
    Instructions operands = {dot.operand(0), dot.operand(1)};
    operands[side] = transpose->operand(0);
    return r->Make(Opcode::kDot, dot.shape(), operands, std::move(attributes));
  }
  return nullptr;
}

void Renumber(Int64Span to, int64_t& first, int64_t& second, Int64s& spatial) {
  first = to[first];
  second = to[second];
  spatial = Select(to, spatial);
}

// convolution(transpose(a), b) => convolution(a, b), and likewise for the kernel.
Instruction* FoldIntoConvolution(Rewriter& r, const Instruction& convolution) {
  Instruction* input = convolution.operand(0);
  Instruction* kernel = convolution.operand(1);
  if (!IsTranspose(*input) && !IsTranspose(*kernel)) return nullptr;
  ConvolutionDimensions labels = convolution.Get(attr::kDimLabels);
  if (IsTranspose(*input)) {
    Renumber(input->dimensions(), labels.input_batch, labels.input_feature, labels.input_spatial);
    input = input->operand(0);
  }
  if (IsTranspose(*kernel)) {
    Renumber(kernel->dimensions(), labels.kernel_input_feature, labels.kernel_output_feature,
             labels.kernel_spatial);
    kernel = kernel->operand(0);
  }
  Attributes attributes = convolution.attributes();
  attributes.Set({attr::kDimLabels, std::move(labels)});
  return r->Make(Opcode::kConvolution, convolution.shape(), {input, kernel}, std::move(attributes));
}

// transpose(dot(a, b)) => dot(b, a). Precisions belong to one side each, so it must have none.
Instruction* TransposeDot(Builder& b, const Instruction& transpose, const Instruction& dot) {
  const auto batch = static_cast<int64_t>(dot.Get(attr::kLhsBatchDims).size());
  Int64s swapped = Sequence(dot.shape().rank());
  std::rotate(swapped.begin() + batch, swapped.begin() + batch + FreeDimensions(dot, 0).size(),
              swapped.end());
  if (transpose.dimensions() != swapped || dot.Has(attr::kOperandPrecision)) return nullptr;
  Attributes attributes = dot.attributes();
  attributes.Erase(AttributeId::kOriginalValue);
  for (int64_t side : {0, 1}) {
    SetOrErase(attributes, kSides[side].batch, dot.Get(kSides[1 - side].batch));
    SetOrErase(attributes, kSides[side].contracting, dot.Get(kSides[1 - side].contracting));
  }
  return b.Make(Opcode::kDot, transpose.shape(), {dot.operand(1), dot.operand(0)},
                std::move(attributes));
}

// transpose(convolution(a, b)) => convolution(a, b)
Instruction* TransposeConvolution(Builder& b, const Instruction& transpose,
                                  const Instruction& convolution) {
  ConvolutionDimensions labels = convolution.Get(attr::kDimLabels);
  Renumber(InversePermutation(transpose.dimensions()), labels.output_batch, labels.output_feature,
           labels.output_spatial);
  Attributes attributes = convolution.attributes();
  attributes.Erase(AttributeId::kOriginalValue);
  attributes.Set({attr::kDimLabels, std::move(labels)});
  return b.Make(Opcode::kConvolution, transpose.shape(), convolution.operands(),
                std::move(attributes));
}

Instruction* Fold(Rewriter& r, const Instruction& instruction) {
  if (instruction.is(Opcode::kDot)) return FoldIntoDot(r, instruction);
  if (instruction.is(Opcode::kConvolution)) return FoldIntoConvolution(r, instruction);
  if (!IsTranspose(instruction)) return nullptr;
  const Instruction& source = *instruction.operand(0);
  if (source.uses().size() != 1 || source.is_root() || IsPinned(source)) return nullptr;
  if (!source.is(Opcode::kDot) && !source.is(Opcode::kConvolution)) return nullptr;
  Builder b(source);  // The arithmetic is the source's, and so is the blame for it.
  return source.is(Opcode::kDot) ? TransposeDot(b, instruction, source)
                                 : TransposeConvolution(b, instruction, source);
}

}  // namespace

absl::StatusOr<bool> FoldTransposes(Module& module) { return Rewrite(module, Fold); }

}  // namespace hilo
