#include "passes/fusion/convolution_phases.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ir/index_map.h"
#include "passes/expand/expander.h"

namespace hilo {
namespace {

// Reshapes one dimension into two, of which the first has the size `major`.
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

Instruction* SplitIntoPhases(Builder& b, const Instruction& convolution);

// Splits one spatial dimension, whose input is dilated by s. Count the taps from the last, and the
// outputs as if the padding were full. Output s q + p, in phase p, is then the sum over u of tap
// s u + p times input q - u. With s = 2 and the taps t0 t1 t2:
//
//   dilated input   x0   0   x1   0   x2
//   phase 0         y2 = t0 x1 + t2 x0      y4 = t0 x2 + t2 x1      taps t0 t2
//   phase 1         y3 = t1 x1              y5 = t1 x2              tap  t1
class PhaseSplitter {
 public:
  PhaseSplitter(Builder& b, const Instruction& convolution, int64_t spatial_dimension)
      : b_(b),
        convolution_(convolution),
        labels_(convolution.Get(attr::kDimLabels)),
        spatial_(spatial_dimension),
        window_(convolution.Get(attr::kWindow)[spatial_]),
        phases_(window_.base_dilation),
        along_taps_(labels_.kernel_spatial[spatial_]),
        along_output_(labels_.output_spatial[spatial_]),
        first_output_(window_.size - 1 - window_.padding_low),
        end_output_(first_output_ + convolution.shape().dimension(along_output_)),
        first_q_(first_output_ / phases_),
        count_q_(CeilDiv(end_output_, phases_) - first_q_),
        kernel_(KernelByPhases()) {}

  Instruction* Split() {
    Instruction* is_nan = FindNanPhases();
    Instructions pieces;
    for (int64_t first = 0; first < phases_;) {
      const SliceRange phases = {first, EndOfSharedConvolution(first)};
      Instruction* piece = Convolve(phases);
      if (is_nan) piece = WithNans(piece, b_.SliceInDimension(is_nan, 0, phases));
      pieces.push_back(MoveDimension(b_, piece, labels_.output_feature, along_output_ + 1));
      first = phases.limit;
    }
    Instruction* interleaved =
        MergeWithNext(b_, b_.Concatenate(pieces, along_output_ + 1), along_output_);
    const int64_t skipped = first_q_ * phases_;
    return b_.SliceInDimension(interleaved, along_output_,
                               {first_output_ - skipped, end_output_ - skipped});
  }

 private:
  // The kernel with its taps as two dimensions, [u][phase].
  Instruction* KernelByPhases() {
    Instruction* kernel = convolution_.operand(1);
    if (!window_.reversal) kernel = b_.Reverse(kernel, {along_taps_});
    Padding to_whole_phases(kernel->shape().rank());
    to_whole_phases[along_taps_].high = RoundUp(window_.size, phases_) - window_.size;
    kernel = b_.Pad(kernel, b_.Scalar(kernel->shape().type(), 0), to_whole_phases);
    return SplitDimension(b_, kernel, along_taps_, CeilDiv(window_.size, phases_));
  }

  // See MeetsZeroWithNonFinite. It is null for integers.
  Instruction* FindNanPhases() {
    if (!IsFloat(ComponentType(kernel_->shape().type()))) return nullptr;
    const int64_t features = labels_.kernel_output_feature;
    return MeetsZeroWithNonFinite(b_, kernel_, along_taps_ + 1,
                                  features > along_taps_ ? features + 1 : features);
  }

  // Phases with equally many taps share a convolution. The first few have one tap more.
  int64_t EndOfSharedConvolution(int64_t first_phase) const {
    if (HasGroups(convolution_)) return first_phase + 1;
    const int64_t longer_phases = window_.size % phases_;
    return first_phase < longer_phases ? longer_phases : phases_;
  }

  // The outputs of `phases`, with the features as two dimensions, [phase][feature].
  Instruction* Convolve(const SliceRange& phases) {
    const int64_t count = phases.limit - phases.start;
    const int64_t taps = CeilDiv(std::max<int64_t>(window_.size - phases.start, 0), phases_);
    Int64s sizes = convolution_.shape().dimensions();
    sizes[along_output_] = count_q_;
    sizes[labels_.output_feature] *= count;
    const Shape shape(convolution_.shape().type(), sizes);
    Instruction* result =
        taps == 0 ? b_.Zeros(shape) : PlainConvolution(shape, KernelOf(phases, taps), taps);
    return SplitDimension(b_, result, labels_.output_feature, count);
  }

  // The weights of `phases`, which become further output features.
  Instruction* KernelOf(const SliceRange& phases, int64_t taps) {
    Instruction* kernel = b_.SliceInDimension(kernel_, along_taps_, {0, taps});
    kernel = b_.SliceInDimension(kernel, along_taps_ + 1, phases);
    kernel = MoveDimension(b_, kernel, along_taps_ + 1, labels_.kernel_output_feature);
    return MergeWithNext(b_, kernel, labels_.kernel_output_feature);
  }

  // Its other spatial dimensions are split in their turn.
  Instruction* PlainConvolution(const Shape& shape, Instruction* kernel, int64_t taps) {
    Instruction* input = convolution_.operand(0);
    const int64_t input_size = input->shape().dimension(labels_.input_spatial[spatial_]);
    Window window = convolution_.Get(attr::kWindow);
    window[spatial_] = {.size = taps,
                        .padding_low = taps - 1 - first_q_,
                        .padding_high = first_q_ + count_q_ - input_size,
                        .reversal = true};
    Instruction* result =
        b_.Make(Opcode::kConvolution, shape, {input, kernel}, convolution_.attributes());
    result->Set(attr::kWindow, std::move(window));
    if (Instruction* further = SplitIntoPhases(b_, *result))
      b_.computation().Remove(std::exchange(result, further));
    return result;
  }

  Instruction* WithNans(Instruction* piece, Instruction* is_nan) {
    const int64_t feature = labels_.output_feature;
    Instruction* where = b_.Broadcast(is_nan, piece->shape().dimensions(), {feature, feature + 1});
    return b_.Select(where, Nan(b_, piece->shape().type()), piece);
  }

  Builder& b_;
  const Instruction& convolution_;
  const ConvolutionDimensions labels_;
  const int64_t spatial_;
  const WindowDimension window_;
  const int64_t phases_;      // s
  const int64_t along_taps_;  // These two are dimensions, of the kernel and of the result.
  const int64_t along_output_;
  const int64_t first_output_;  // The outputs that the given padding keeps.
  const int64_t end_output_;
  const int64_t first_q_;
  const int64_t count_q_;
  Instruction* const kernel_;
};

// Null if no dimension can be split.
Instruction* SplitIntoPhases(Builder& b, const Instruction& convolution) {
  const int64_t dimension = FindDilation(convolution);
  return dimension < 0 ? nullptr : PhaseSplitter(b, convolution, dimension).Split();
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
  return ExpandEach(module, is_large, SplitIntoPhases);
}

}  // namespace hilo
