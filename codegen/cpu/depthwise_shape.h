// A depthwise convolution, in which each channel has a filter of its own, as a stencil.
#ifndef HILO_CODEGEN_CPU_DEPTHWISE_SHAPE_H_
#define HILO_CODEGEN_CPU_DEPTHWISE_SHAPE_H_

#include <cstdint>
#include <optional>

#include "ir/index.h"
#include "ir/instruction.h"

namespace hilo {

// Along one axis, pixel p and tap t meet the input at p * pixel_step + t * tap_step - padding.
struct StencilAxis {
  int64_t input_size = 1;
  int64_t padding = 0;
  int64_t pixels = 1;
  int64_t pixel_step = 1;
  int64_t taps = 1;
  int64_t tap_step = 1;
  bool is_reversed = false;  // The convolution's second operand runs backwards.

  // The inputs that `count` consecutive pixels span.
  int64_t Span(int64_t count) const { return (count - 1) * pixel_step + (taps - 1) * tap_step + 1; }
};

// Which dimensions of an array hold which coordinate. `y` is -1 if there is one spatial dimension.
struct StencilArray {
  Int64s sizes;
  int64_t image = 0;
  int64_t channel = 0;
  int64_t y = -1;
  int64_t x = 0;

  // Each coordinate may run past its ends, where an access is masked.
  Index At(IndexContext& context, Index image, Index y, Index x, Index channel) const;
  bool IsInnermost(int64_t dimension) const;
};

// The three arrays are the input, one with an element for each pixel, and one with an element for
// each tap. The convolution is one of two sums of products:
//
//   filter     pixels[image, p, c] = sum over t         of input[image, p + t, c] * taps[t, c]
//   gradient   taps[t, c]          = sum over image, p  of input[image, p + t, c] * pixels[image,
//   p, c]
struct DepthwiseShape {
  bool is_gradient = false;
  int64_t images = 1;
  int64_t channels = 1;
  StencilAxis y;
  StencilAxis x;
  StencilArray input;
  StencilArray pixels;
  StencilArray taps;  // Its `image` is a dimension of size 1.
};

// Matches a convolution over one or two dimensions whose input is not dilated.
std::optional<DepthwiseShape> MatchDepthwise(const Instruction& instruction);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_DEPTHWISE_SHAPE_H_
