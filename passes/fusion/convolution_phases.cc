#include "passes/fusion/convolution_phases.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/index_map.h"
#include "passes/expand/expander.h"

namespace hilo {
namespace {

// Into [major][the rest].
Instruction* SplitDimension(Builder& b, Instruction* x, int64_t dimension, int64_t major) {
  Int64s sizes = x->shape().dimensions();
  sizes[dimension] /= major;
  sizes.insert(sizes.begin() + dimension, major);
  return b.Reshape(x, sizes);
}

Instruction* MergeWithNext(Builder& b, Instruction* x, int64_t dimension) {
  Int64s sizes = x->shape().dimensions();
  sizes[dimension + 1] *= sizes[dimension];
  sizes.erase(sizes.begin() + dimension);
  return b.Reshape(x, sizes);
}

// `to` is the dimension's place in the result.
Instruction* MoveDimension(Builder& b, Instruction* x, int64_t from, int64_t to) {
  Int64s order = Complement(x->shape().rank(), {from});
  order.insert(order.begin() + to, from);
  return b.Transpose(x, order);
}

bool HasGroups(const Instruction& convolution) {
  return convolution.GetOr(attr::kFeatureGroupCount, 1) > 1 ||
         convolution.GetOr(attr::kBatchGroupCount, 1) > 1;
}

// The first spatial dimension that can be split, or -1.
int64_t FindDilation(const Instruction& convolution) {
  // Groups need their features in order, so there each phase takes a convolution of its own.
  constexpr int64_t kMostPhasesOfGroups = 2;
  const Window& window = convolution.Get(attr::kWindow);
  const auto found = std::ranges::find_if(window, [&](const WindowDimension& w) {
    return w.base_dilation > 1 && w.stride == 1 && w.window_dilation == 1 &&
           w.padding_low < w.size &&
           (!HasGroups(convolution) || w.base_dilation <= kMostPhasesOfGroups);
  });
  return found == window.end() ? -1 : found - window.begin();
}

// A pred [phase, output feature]: whether a weight of another phase is an infinity or a NaN. Those
// weights meet zeros at each output of the phase, which is then NaN.
Instruction* MeetsZeroWithNonFinite(Builder& b, Instruction* kernel, int64_t along_phases,
                                    int64_t along_features) {
  const auto is_finite = [&](Instruction* x) { return b.Unary(Opcode::kIsFinite, x); };
  Instruction* finite = IsComplex(kernel->shape().type())
                            ? b.And(is_finite(b.Unary(Opcode::kReal, kernel)),
                                    is_finite(b.Unary(Opcode::kImag, kernel)))
                            : is_finite(kernel);
  const Int64s others = Complement(kernel->shape().rank(), {along_phases, along_features});
  Instruction* own =
      b.Reduce(b.Convert(b.Not(finite), ElementType::kS32), b.Integer(ElementType::kS32, 0), others,
               b.ScalarBinary(Opcode::kOr, ElementType::kS32));
  if (along_features < along_phases) own = b.Transpose(own, {1, 0});
  Instruction* all = b.Broadcast(b.ReduceSum(own, {0}), own->shape().dimensions(), {1});
  return b.Compare(Direction::kGt, all, own);
}

Instruction* Nan(Builder& b, ElementType type) {
  Literal nan = Literal::Scalar(type, NAN);
  if (IsComplex(type)) nan.SetComplex(0, {NAN, NAN});
  return b.Constant(std::move(nan));
}

// With the taps counted from the last, output s q + p of the convolution with full padding is the
// sum over u of tap s u + p times input q - u.
Instruction* Split(Builder& b, const Instruction& convolution) {
  const int64_t i = FindDilation(convolution);
  if (i < 0) return nullptr;
  const ConvolutionDimensions& labels = convolution.Get(attr::kDimLabels);
  const WindowDimension w = convolution.Get(attr::kWindow)[i];
  const int64_t s = w.base_dilation;
  const int64_t along_taps = labels.kernel_spatial[i];
  const int64_t along_output = labels.output_spatial[i];
  const int64_t begin = w.size - 1 - w.padding_low;
  const int64_t end = begin + convolution.shape().dimension(along_output);
  const int64_t first_q = begin / s;
  const int64_t count_q = CeilDiv(end, s) - first_q;

  Instruction* input = convolution.operand(0);
  Instruction* kernel = convolution.operand(1);
  if (!w.reversal) kernel = b.Reverse(kernel, {along_taps});
  Padding to_whole_phases(kernel->shape().rank());
  to_whole_phases[along_taps].high = RoundUp(w.size, s) - w.size;
  kernel = b.Pad(kernel, b.Scalar(kernel->shape().type(), 0), to_whole_phases);
  kernel = SplitDimension(b, kernel, along_taps, CeilDiv(w.size, s));
  const int64_t features =
      labels.kernel_output_feature + (labels.kernel_output_feature > along_taps);
  Instruction* is_nan = IsFloat(ComponentType(kernel->shape().type()))
                            ? MeetsZeroWithNonFinite(b, kernel, along_taps + 1, features)
                            : nullptr;

  // The outputs of `phases` phases from `first` on, with a dimension for those after that of q.
  const auto convolve = [&](int64_t first, int64_t phases) {
    const int64_t taps = CeilDiv(std::max<int64_t>(w.size - first, 0), s);
    Int64s sizes = convolution.shape().dimensions();
    sizes[along_output] = count_q;
    sizes[labels.output_feature] *= phases;
    const Shape shape(convolution.shape().type(), sizes);
    Instruction* result = nullptr;
    if (taps == 0) {
      result = b.Zeros(shape);
    } else {
      Instruction* part = b.SliceInDimension(kernel, along_taps, {0, taps});
      part = b.SliceInDimension(part, along_taps + 1, {first, first + phases});
      part = MoveDimension(b, part, along_taps + 1, labels.kernel_output_feature);
      part = MergeWithNext(b, part, labels.kernel_output_feature);
      Window window = convolution.Get(attr::kWindow);
      window[i] = {
          .size = taps,
          .padding_low = taps - 1 - first_q,
          .padding_high = first_q + count_q - input->shape().dimension(labels.input_spatial[i]),
          .reversal = true};
      result = b.Make(Opcode::kConvolution, shape, {input, part}, convolution.attributes());
      result->Set(attr::kWindow, std::move(window));
      if (Instruction* further = Split(b, *result))
        b.computation().Remove(std::exchange(result, further));
    }
    result = SplitDimension(b, result, labels.output_feature, phases);
    if (is_nan) {
      Instruction* where = b.Broadcast(b.SliceInDimension(is_nan, 0, {first, first + phases}),
                                       result->shape().dimensions(),
                                       {labels.output_feature, labels.output_feature + 1});
      result = b.Select(where, Nan(b, shape.type()), result);
    }
    return MoveDimension(b, result, labels.output_feature, along_output + 1);
  };

  Instructions pieces;
  for (int64_t first = 0, next = 0; first < s; first = next) {
    next = HasGroups(convolution) ? first + 1 : first < w.size % s ? w.size % s : s;
    pieces.push_back(convolve(first, next - first));
  }
  Instruction* all = MergeWithNext(b, b.Concatenate(pieces, along_output + 1), along_output);
  return b.SliceInDimension(all, along_output, {begin - first_q * s, end - first_q * s});
}

}  // namespace

absl::StatusOr<bool> SplitConvolutionPhases(Module& module,
                                            const ConvolutionPhaseOptions& options) {
  const auto is_large = [&](const Instruction& instruction) {
    return instruction.is(Opcode::kConvolution) && instruction.shape().is_static() &&
           instruction.operand(0)->shape().element_count() > 0 &&
           Product({instruction.shape().element_count(), StepCount(instruction)}) >=
               std::max<int64_t>(options.least_work, 1);
  };
  return ExpandEach(module, is_large, Split);
}

}  // namespace hilo
