#include "codegen/cpu/depthwise_shape.h"

#include <utility>

namespace hilo {
namespace {

StencilArray ArrayOf(const Shape& shape, int64_t image, int64_t channel, const Int64s& spatial) {
  return {.sizes = shape.dimensions(),
          .image = image,
          .channel = channel,
          .y = spatial.size() == 2 ? spatial.front() : -1,
          .x = spatial.back()};
}

StencilAxis AxisOf(const Instruction& convolution, size_t i, bool is_gradient) {
  const ConvolutionDimensions& labels = convolution.Get(attr::kDimLabels);
  const WindowDimension& window = convolution.Get(attr::kWindow)[i];
  StencilAxis axis = {
      .input_size = convolution.operand(0)->shape().dimension(labels.input_spatial[i]),
      .padding = window.padding_low,
      .pixels = convolution.shape().dimension(labels.output_spatial[i]),
      .pixel_step = window.stride,
      .taps = window.size,
      .tap_step = window.window_dilation,
      .is_reversed = window.reversal};
  // In a gradient the window runs over the pixels, and the result over the taps.
  if (is_gradient) {
    std::swap(axis.pixels, axis.taps);
    std::swap(axis.pixel_step, axis.tap_step);
  }
  return axis;
}

}  // namespace

Index StencilArray::At(IndexContext& context, Index at_image, Index at_y, Index at_x,
                       Index at_channel) const {
  Indices coordinates(sizes.size());
  const auto set = [&](int64_t dimension, Index at) {
    if (dimension >= 0) coordinates[dimension] = context.Guard(at, sizes[dimension]);
  };
  set(image, at_image);
  set(y, at_y);
  set(x, at_x);
  set(channel, at_channel);
  return context.Linearize(coordinates, sizes);
}

bool StencilArray::IsInnermost(int64_t dimension) const {
  return Product(Int64Span(sizes).subspan(dimension + 1)) == 1;
}

std::optional<DepthwiseShape> MatchDepthwise(const Instruction& instruction) {
  if (!instruction.is(Opcode::kConvolution)) return std::nullopt;
  const Window& window = instruction.Get(attr::kWindow);
  if (window.empty() || window.size() > 2 || window.front().base_dilation > 1 ||
      window.back().base_dilation > 1) {
    return std::nullopt;
  }
  const ConvolutionDimensions& labels = instruction.Get(attr::kDimLabels);
  const Shape& input = instruction.operand(0)->shape();
  const Shape& kernel = instruction.operand(1)->shape();
  const Shape& result = instruction.shape();
  const StencilArray kernel_array = ArrayOf(kernel, labels.kernel_input_feature,
                                            labels.kernel_output_feature, labels.kernel_spatial);
  const StencilArray result_array =
      ArrayOf(result, labels.output_batch, labels.output_feature, labels.output_spatial);

  DepthwiseShape shape = {.channels = result.dimension(labels.output_feature)};
  const int64_t feature_groups = instruction.GetOr(attr::kFeatureGroupCount, 1);
  const int64_t batch_groups = instruction.GetOr(attr::kBatchGroupCount, 1);
  if (batch_groups == 1 && feature_groups == shape.channels &&
      input.dimension(labels.input_feature) == shape.channels) {
    shape.input = ArrayOf(input, labels.input_batch, labels.input_feature, labels.input_spatial);
    shape.pixels = result_array;
    shape.taps = kernel_array;
  } else if (feature_groups == 1 && batch_groups == shape.channels &&
             input.dimension(labels.input_batch) == shape.channels) {
    shape.is_gradient = true;
    shape.input = ArrayOf(input, labels.input_feature, labels.input_batch, labels.input_spatial);
    shape.pixels = kernel_array;
    shape.taps = result_array;
  } else {
    return std::nullopt;
  }
  shape.images = input.dimension(shape.input.image);
  if (window.size() == 2) shape.y = AxisOf(instruction, 0, shape.is_gradient);
  shape.x = AxisOf(instruction, window.size() - 1, shape.is_gradient);
  return shape;
}

}  // namespace hilo
