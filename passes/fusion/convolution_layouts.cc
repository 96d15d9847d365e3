#include "passes/fusion/convolution_layouts.h"

#include <algorithm>

#include "ir/fusion.h"
#include "ir/index_map.h"
#include "passes/expand/expander.h"

namespace hilo {
namespace {

// With fewer features than a vector has lanes, the lanes are better spent on pixels. Not measured.
constexpr int64_t kLeastOutputFeatures = 16;

bool HasPixelsLast(const Instruction& convolution) {
  if (!convolution.is(Opcode::kConvolution) || KindOf(convolution) != FusionKind::kContraction)
    return false;
  const ConvolutionDimensions& labels = convolution.Get(attr::kDimLabels);
  const int64_t groups =
      convolution.GetOr(attr::kFeatureGroupCount, 1) * convolution.GetOr(attr::kBatchGroupCount, 1);
  // A window of one tap with no stride is a plain matmul in any layout.
  return Contains(labels.input_spatial, convolution.shape().rank() - 1) &&
         convolution.shape().dimension(labels.output_feature) >= kLeastOutputFeatures * groups &&
         std::ranges::any_of(convolution.Get(attr::kWindow),
                             [](const WindowDimension& w) { return w != WindowDimension(); });
}

// Gives the permutation that orders an array as [first, spatial..., last], or as
// [spatial..., first, last] if `spatial_leads`. It also changes the three labels to match.
Int64s Rearrange(int64_t& first, Int64s& spatial, int64_t& last, bool spatial_leads) {
  const auto count = static_cast<int64_t>(spatial.size());
  Int64s order = Concatenated(spatial, {last});
  order.insert(order.begin() + (spatial_leads ? count : 0), first);
  first = spatial_leads ? count : 0;
  for (int64_t i = 0; i < count; ++i) spatial[i] = i + !spatial_leads;
  last = count + 1;
  return order;
}

// A layer becomes b01f_01io->b01f, and the gradient of its kernel f01b_i01o->01bf.
Instruction* WithChannelsLast(Builder& b, const Instruction& convolution) {
  ConvolutionDimensions to = convolution.Get(attr::kDimLabels);
  // In the gradient of a kernel, the channels are labelled as the batch, and the batch is summed.
  const bool sums_batch = to.input_feature < to.input_batch;
  const Int64s input_order =
      sums_batch
          ? Rearrange(to.input_feature, to.input_spatial, to.input_batch, /*spatial_leads=*/false)
          : Rearrange(to.input_batch, to.input_spatial, to.input_feature, /*spatial_leads=*/false);
  const Int64s kernel_order =
      Rearrange(to.kernel_input_feature, to.kernel_spatial, to.kernel_output_feature, !sums_batch);
  const Int64s order = Rearrange(to.output_batch, to.output_spatial, to.output_feature, sums_batch);
  const Shape& shape = convolution.shape();
  Instruction* result =
      b.Make(Opcode::kConvolution, Shape(shape.type(), Select(shape.dimensions(), order)),
             {b.Transpose(convolution.operand(0), input_order),
              b.Transpose(convolution.operand(1), kernel_order)},
             convolution.attributes());
  result->Set(attr::kDimLabels, to);
  return b.Transpose(result, InversePermutation(order));
}

}  // namespace

absl::StatusOr<bool> PutChannelsLast(Module& module) {
  return ExpandEach(module, HasPixelsLast, WithChannelsLast);
}

}  // namespace hilo
