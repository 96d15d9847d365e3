#include "tools/debugger/trace/operand_slice.h"

#include <algorithm>

#include "tools/debugger/nan/specials.h"

namespace hilo::debug::trace {
namespace {

using enum Opcode;

// The ranges that cut an array down to `index[i]` in each dimension `fixed[i]`.
SliceRanges Fixing(const Shape& shape, Int64Span fixed = {}, Int64Span index = {}) {
  SliceRanges ranges;
  for (const int64_t size : shape.dimensions()) ranges.push_back({0, size});
  for (size_t i = 0; i < fixed.size(); ++i) ranges[fixed[i]] = {index[i], index[i] + 1};
  return ranges;
}

// The elements under window number `place`. They are evenly spaced, whatever the dilations.
SliceRange UnderWindow(const WindowDimension& window, int64_t place, int64_t size) {
  Int64s read;
  for (int64_t k = 0; k < window.size; ++k) {
    const int64_t dilated = place * window.stride + k * window.window_dilation - window.padding_low;
    if (dilated >= 0 && dilated % window.base_dilation == 0 &&
        dilated / window.base_dilation < size) {
      read.push_back(dilated / window.base_dilation);
    }
  }
  if (read.empty()) return {0, 0};
  return {read[0], read.back() + 1, read.size() > 1 ? read[1] - read[0] : 1};
}

SliceRanges OfReduceWindow(const Instruction& reduce, Int64Span index) {
  SliceRanges ranges;
  for (const WindowDimension& window : reduce.Get(attr::kWindow)) {
    const auto d = std::ssize(ranges);
    ranges.push_back(UnderWindow(window, index[d], reduce.operand(0)->shape().dimension(d)));
  }
  return ranges;
}

SliceRanges OfConvolution(const Instruction& convolution, int64_t operand, Int64Span index) {
  const ConvolutionDimensions& labels = convolution.Get(attr::kDimLabels);
  const Shape& shape = convolution.operand(operand)->shape();
  const int64_t feature = index[labels.output_feature];
  if (operand == 1) return Fixing(shape, {labels.kernel_output_feature}, {feature});

  const Shape& output = convolution.shape();
  const auto group_among = [&](int64_t groups) {
    return feature * groups / output.dimension(labels.output_feature);
  };
  const int64_t batch_group = group_among(convolution.GetOr(attr::kBatchGroupCount, 1));
  SliceRanges ranges =
      Fixing(shape, {labels.input_batch},
             {batch_group * output.dimension(labels.output_batch) + index[labels.output_batch]});
  const int64_t groups = convolution.GetOr(attr::kFeatureGroupCount, 1);
  const int64_t depth = shape.dimension(labels.input_feature) / groups;
  ranges[labels.input_feature] = {group_among(groups) * depth, (group_among(groups) + 1) * depth};
  for (size_t i = 0; i < labels.input_spatial.size(); ++i) {
    const int64_t d = labels.input_spatial[i];
    ranges[d] = UnderWindow(convolution.Get(attr::kWindow)[i], index[labels.output_spatial[i]],
                            shape.dimension(d));
  }
  return ranges;
}

SliceRanges OfDot(const Instruction& dot, int64_t operand, Int64Span index) {
  const Shape& shape = dot.operand(operand)->shape();
  const Int64s& batch = dot.Get(operand ? attr::kRhsBatchDims : attr::kLhsBatchDims);
  const Int64s& summed = dot.Get(operand ? attr::kRhsContractingDims : attr::kLhsContractingDims);
  const Int64s free = Complement(shape.rank(), Concatenated(batch, summed));
  const Int64Span own =
      operand ? index.last(free.size()) : index.subspan(batch.size(), free.size());
  return Fixing(shape, Concatenated(batch, free), Concatenated(index.first(batch.size()), own));
}

// Whether `index` is that of a whole matrix of `operand`, as for the status of a LAPACK call.
bool IsStatusOfMatrices(const Instruction& call, const Shape& operand, Int64Span index) {
  return call.is(kCustomCall) && call.Get(attr::kCustomCallTarget).starts_with("lapack_") &&
         operand.rank() == std::ssize(index) + 2;
}

}  // namespace

SliceRanges OneElement(Int64Span index) {
  SliceRanges ranges;
  for (const int64_t i : index) ranges.push_back({i, i + 1});
  return ranges;
}

std::optional<SliceRanges> OperandSliceRead(const Instruction& instruction, int64_t operand,
                                            Int64Span index) {
  const Shape& shape = instruction.operand(operand)->shape();
  if (!shape.is_array() || shape.element_count() == 0) return std::nullopt;
  const bool is_first_half = operand < instruction.operand_count() / 2;
  if (IsElementwise(instruction.opcode()) || instruction.is(kBitcastConvert) ||
      (instruction.is(kAllReduce) && instruction.operand_count() == 1) ||
      (instruction.is(kScatter) && is_first_half)) {
    return OneElement(index);
  }
  if (instruction.is(kDot)) return OfDot(instruction, operand, index);
  if (instruction.is(kConvolution)) return OfConvolution(instruction, operand, index);
  const bool is_any_or_all = instruction.is(kReduce) && shape.type() == ElementType::kPred;
  if (!CanHoldSpecials(shape.type()) && !is_any_or_all) return std::nullopt;
  if (IsStatusOfMatrices(instruction, shape, index)) {
    return Fixing(shape, Sequence(std::ssize(index)), index);
  }
  if (!instruction.is(kReduce) && !instruction.is(kReduceWindow)) return Fixing(shape);
  if (!is_first_half) return std::nullopt;
  if (instruction.is(kReduceWindow)) return OfReduceWindow(instruction, index);
  return Fixing(shape, Complement(shape.rank(), instruction.dimensions()), index);
}

}  // namespace hilo::debug::trace
