#include "codegen/cpu/depthwise.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <vector>

#include "codegen/cpu/depthwise_shape.h"
#include "codegen/cpu/loop_nest.h"
#include "codegen/cpu/matmul_packing.h"
#include "codegen/cpu/matmul_tile.h"
#include "codegen/cpu/prefetch.h"
#include "codegen/kernel/elementwise.h"
#include "ir/contraction.h"
#include "ir/reducer.h"

namespace hilo {
namespace {

// With channels last, the plain kernel was 1.2 to 3 times as fast up to 3 by 3 taps on a Zen 5, as
// it needs no copies. It took twice as long at 5 by 5, and four times as long at 7 by 7.
constexpr int64_t kMostTapsOfPlainFilter = 9;
// The others are estimates.
constexpr int64_t kLeastWork = 1 << 15;  // In multiply-adds.
constexpr int64_t kMostTapsAlongAxis = 15;
constexpr int64_t kMostChannelVectors = 4;
constexpr int64_t kEnoughGradientTasks = 4;
// In vectors, if the image has several rows.
constexpr int64_t kMostBlockWidth = 32;
constexpr int64_t kMostBlockWidthOfOneChannel = 8;
constexpr int64_t kLeastRows = 4;  // With lanes along x, where the rows fill the registers.
constexpr int64_t kMostPixelsInRegisters = 12;
constexpr int64_t kSpareRegisters = 4;

constexpr Type kF32 = Type::Float(32);
constexpr Type kF64 = Type::Float(64);

// The size of the fewest equal parts of `size` that are at most `most`, rounded up to `unit`.
int64_t EvenPart(int64_t size, int64_t most, int64_t unit = 1) {
  return RoundUp(CeilDiv(size, CeilDiv(size, most)), unit);
}

// A block is `height` by `width` pixels of `channels` channels. Scratch memory holds it, its patch
// of the input and its taps, each as [y][x][channel]. The lanes run along the channels where those
// are innermost. Otherwise they run along x, and a block has one channel.
struct Blocking {
  bool has_lanes_along_x = false;
  int lanes = 1;
  int64_t channels = 1;
  int64_t height = 1;
  int64_t width = 1;
  int64_t patch_height = 1;
  int64_t patch_width = 1;
  // A filter sums this many pixels at once: along x, or along y if x has the lanes.
  int64_t pixels_in_registers = 1;

  int64_t pixels_in_vector() const { return has_lanes_along_x ? lanes : 1; }
  int64_t patch_size() const { return Product({patch_height, patch_width, channels}); }
};

std::optional<Blocking> ChooseBlocking(const DepthwiseShape& shape, const Target& target) {
  const StencilAxis& y = shape.y;
  const StencilAxis& x = shape.x;
  Blocking blocking = {.lanes = target.vector_bytes / 4};
  const auto is_innermost = [&](int64_t StencilArray::* dimension) {
    return shape.input.IsInnermost(shape.input.*dimension) &&
           shape.pixels.IsInnermost(shape.pixels.*dimension);
  };
  if (is_innermost(&StencilArray::channel) && 2 * shape.channels >= blocking.lanes) {
    if (!shape.is_gradient && y.taps * x.taps <= kMostTapsOfPlainFilter) return std::nullopt;
    const int64_t vectors = CeilDiv(shape.channels, blocking.lanes);
    const int64_t most = shape.is_gradient ? vectors / kEnoughGradientTasks : vectors;
    blocking.channels =
        LargestDivisor(vectors, std::min(most, kMostChannelVectors)) * blocking.lanes;
  } else if (is_innermost(&StencilArray::x) && x.pixel_step == 1 && y.pixels >= kLeastRows &&
             4 * x.pixels >= blocking.lanes) {
    blocking.has_lanes_along_x = true;
  } else {
    return std::nullopt;
  }

  // A gradient sums a block in one chain, whose length docs/numerics.md bounds.
  const int64_t vectors_in_row = CeilDiv(x.pixels, blocking.pixels_in_vector());
  const int64_t most_width = blocking.has_lanes_along_x ? kMostBlockWidthOfOneChannel
                             : y.pixels == 1            ? kLongestChain
                                                        : kMostBlockWidth;
  const int64_t width = EvenPart(vectors_in_row, most_width);
  blocking.width = width * blocking.pixels_in_vector();
  blocking.height = EvenPart(y.pixels, kLongestChain / width);
  if (!shape.is_gradient) {
    int64_t& extent = blocking.has_lanes_along_x ? blocking.height : blocking.width;
    const int64_t most = std::min<int64_t>(kMostPixelsInRegisters, target.vector_registers / 2);
    blocking.pixels_in_registers = EvenPart(extent, most);
    extent = RoundUp(extent, blocking.pixels_in_registers);
  }
  blocking.patch_height = y.Span(blocking.height);
  blocking.patch_width = RoundUp(x.Span(blocking.width), blocking.pixels_in_vector());
  if (blocking.patch_size() * 4 > target.l2_bytes / 2) return std::nullopt;
  return blocking;
}

// The first pixel and channel of a block.
struct BlockOrigin {
  Index image;
  Index y;
  Index x;
  Index channel;
};

class DepthwiseEmitter {
 public:
  DepthwiseEmitter(ElementalEmitter& emitter, const KernelPlan& kernel_plan,
                   const Instruction& convolution, const DepthwiseShape& shape,
                   const Blocking& blocking)
      : emitter_(emitter),
        b_(emitter.builder()),
        context_(emitter.context()),
        kernel_plan_(kernel_plan),
        convolution_(convolution),
        shape_(shape),
        blocking_(blocking),
        vector_(kF32.WithLanes(blocking.lanes)),
        blocks_({shape.images, CeilDiv(shape.y.pixels, blocking.height),
                 CeilDiv(shape.x.pixels, blocking.width)}),
        channel_blocks_(CeilDiv(shape.channels, blocking.channels)),
        patch_(b_.AllocateThreadScratch(blocking.patch_size() * 4)),
        pixels_(b_.AllocateThreadScratch(Product(PixelSizes()) * 4)),
        taps_(b_.AllocateThreadScratch(Product(TapSizes()) * 4)) {}

  // A task of a filter is one block. A task of a gradient is all blocks of some channels.
  FusionCode Emit() {
    const int64_t tasks = channel_blocks_ * (shape_.is_gradient ? 1 : Product(blocks_));
    b_.For(b_.TaskBegin(), b_.TaskEnd(), 1, [&](Value task) {
      if (shape_.is_gradient) return EmitGradient(FirstChannelOf(task));
      EmitFilter(BlockOfTask(task));
    });
    constexpr int64_t kCyclesToMoveVector = 8;
    const int64_t vectors =
        Product({shape_.images, shape_.y.pixels, shape_.x.pixels, shape_.channels}) /
        blocking_.lanes;
    const int64_t cycles_per_vector = Taps() / 2 + kCyclesToMoveVector;
    return OneLaunch(b_, tasks, static_cast<double>(vectors * cycles_per_vector));
  }

 private:
  int64_t Taps() const { return shape_.y.taps * shape_.x.taps; }
  Int64s PixelSizes() const { return {blocking_.height, blocking_.width, blocking_.channels}; }
  Int64s PatchSizes() const {
    return {blocking_.patch_height, blocking_.patch_width, blocking_.channels};
  }
  Int64s TapSizes() const { return {shape_.y.taps, shape_.x.taps, blocking_.channels}; }

  Index FirstChannelOf(Value channel_block) {
    return context_.Multiply(emitter_.Bind(channel_block, channel_blocks_), blocking_.channels);
  }

  BlockOrigin BlockOfTask(Value task) {
    const Values at = Coordinates(task, {Product(blocks_), channel_blocks_});
    return OriginOf(at[0], FirstChannelOf(at[1]));
  }

  BlockOrigin OriginOf(Value block, Index channel) {
    const Values at = Coordinates(block, blocks_);
    return {emitter_.Bind(at[0], blocks_[0]),
            context_.Multiply(emitter_.Bind(at[1], blocks_[1]), blocking_.height),
            context_.Multiply(emitter_.Bind(at[2], blocks_[2]), blocking_.width), channel};
  }

  BlockOrigin OriginOfTaps(Index channel) {
    const Index zero = context_.Constant(0);
    return {zero, zero, zero, channel};
  }

  BlockOrigin OriginOfPatch(const BlockOrigin& block) {
    const auto start = [&](Index pixel, const StencilAxis& axis) {
      return context_.MultiplyAdd(pixel, axis.pixel_step, context_.Constant(-axis.padding));
    };
    return {block.image, start(block.y, shape_.y), start(block.x, shape_.x), block.channel};
  }

  // Prefetches the pixels of a box of an operand that fall to `turn`.
  void PrefetchShare(int64_t operand, const StencilArray& array, const BlockOrigin& origin,
                     const Int64s& sizes, Value turn, int64_t turns) {
    ForShare(sizes[0] * sizes[1], turn, b_.Index(turns), [&](Value pixel) {
      const Values at = Coordinates(pixel, {sizes[0], sizes[1]});
      const Index y = context_.Add(origin.y, emitter_.Bind(at[0], sizes[0]));
      const Index x = context_.Add(origin.x, emitter_.Bind(at[1], sizes[1]));
      const Index first = array.At(context_, origin.image, y, x, origin.channel);
      PrefetchForElement(emitter_, {convolution_.operand(operand), first}, blocking_.channels);
    });
  }

  // A gradient reads some channels of many pixels, which the processor's own prefetcher does not
  // follow. On a Zen 5 this gained 65% from main memory, and lost 12% or more from the caches.
  void PrefetchShareOfBlock(const BlockOrigin& block, Value turn, int64_t turns) {
    const int64_t input_bytes = convolution_.operand(0)->shape().byte_size();
    if (blocking_.has_lanes_along_x || input_bytes <= 2 * b_.target().l2_bytes) return;
    PrefetchShare(0, shape_.input, OriginOfPatch(block), PatchSizes(), turn, turns);
    PrefetchShare(1, shape_.pixels, block, PixelSizes(), turn, turns);
  }

  // Copies the box of `sizes` at `origin` of an operand into `scratch`, with zeros beyond its
  // edges.
  void Pack(int64_t operand, const StencilArray& array, const BlockOrigin& origin,
            const Int64s& sizes, Value scratch) {
    const auto move = [&](const Indices& at) -> PackingMove {
      Position from;
      const auto coordinate = [&](Index first, Index offset, int64_t dimension, bool reversed) {
        const int64_t size = dimension < 0 ? 1 : array.sizes[dimension];
        Index i = context_.Add(first, offset);
        if (operand == 1 && reversed) i = context_.MultiplyAdd(i, -1, context_.Constant(size - 1));
        if (i->min < 0 || i->max >= size) from.conditions.push_back({i, size});
        return i;
      };
      const Index y = coordinate(origin.y, at[0], array.y, shape_.y.is_reversed);
      const Index x = coordinate(origin.x, at[1], array.x, shape_.x.is_reversed);
      from.index = array.At(context_, origin.image, y, x, context_.Add(origin.channel, at[2]));
      return {{convolution_.operand(operand), from}, context_.Linearize(at, sizes)};
    };
    PackElements(emitter_, sizes, scratch, move, [&](const OperandElement& element) {
      return ReadOperand(emitter_, element, ElementType::kF32);
    });
  }

  // Runs the rest of the fusion on the box of `sizes` at `origin` of the result.
  void EmitEpilogue(const StencilArray& array, const BlockOrigin& origin, const Int64s& sizes,
                    Value sums) {
    LoopPlan plan = {.extents = sizes, .lanes = blocking_.lanes, .cost = HUGE_VAL};
    plan.lane_loop = !blocking_.has_lanes_along_x ? 2 : shape_.is_gradient ? -1 : 1;
    EmitLoops(emitter_, plan, {}, [&](Index position, Value, ValueSpan) {
      const Indices at = context_.Delinearize(position, sizes);
      const Index result =
          array.At(context_, origin.image, context_.Add(origin.y, at[0]),
                   context_.Add(origin.x, at[1]), context_.Add(origin.channel, at[2]));
      const Element sum =
          emitter_.indices().Load(ElementType::kF32, sums, position, /*invariant=*/false);
      const Shape& shape = convolution_.shape();
      emitter_.Define(&convolution_, result, {EmitConvert(sum, shape.type())});
      emitter_.StoreResults(kernel_plan_.results, shape.element_count(), result);
      return Values();
    });
  }

  // How far apart neighbours along one axis lie in the three scratch arrays.
  struct ScratchAxis {
    const StencilAxis& stencil;
    int64_t extent;        // Of the block.
    int64_t pixels_apart;  // From one vector to the next.
    int64_t patch_stride;
    int64_t pixel_stride;
    int64_t tap_stride;
  };
  ScratchAxis AxisY() const {
    const int64_t c = blocking_.channels;
    return {shape_.y,         blocking_.height, 1, blocking_.patch_width * c, blocking_.width * c,
            shape_.x.taps * c};
  }
  ScratchAxis AxisX() const {
    const int64_t c = blocking_.channels;
    return {shape_.x, blocking_.width, blocking_.pixels_in_vector(), c, c, c};
  }

  void EmitFilter(const BlockOrigin& block) {
    Pack(1, shape_.taps, OriginOfTaps(block.channel), TapSizes(), taps_);
    Pack(0, shape_.input, OriginOfPatch(block), PatchSizes(), patch_);
    const ScratchAxis along = blocking_.has_lanes_along_x ? AxisY() : AxisX();
    const ScratchAxis across = blocking_.has_lanes_along_x ? AxisX() : AxisY();
    b_.For(0, across.extent, across.pixels_apart, [&](Value i) {
      b_.For(0, along.extent, blocking_.pixels_in_registers, [&](Value j) {
        b_.For(0, blocking_.channels, blocking_.lanes, [&](Value channel) {
          const Value corner = i * (across.stencil.pixel_step * across.patch_stride) +
                               j * (along.stencil.pixel_step * along.patch_stride) + channel;
          const Values sums = FilterPixels(along, across, b_.Offset(patch_, kF32, corner),
                                           b_.Offset(taps_, kF32, channel));
          const Value first =
              b_.Offset(pixels_, kF32, i * across.pixel_stride + j * along.pixel_stride + channel);
          for (int64_t p = 0; p < std::ssize(sums); ++p)
            b_.Store(sums[p], first, p * along.pixel_stride);
        });
      });
    });
    EmitEpilogue(shape_.pixels, block, PixelSizes(), pixels_);
  }

  // The sums of a run of pixels. Neighbours share their inputs, so with three taps a b c:
  //
  //   input     0  1  2  3
  //   pixel 0   a  b  c
  //   pixel 1      a  b  c       four loads serve six multiplies
  Values FilterPixels(const ScratchAxis& along, const ScratchAxis& across, Value patch,
                      Value taps) {
    struct Term {
      int64_t pixel;
      int64_t tap;
    };
    std::map<int64_t, std::vector<Term>> products_of_input;
    for (int64_t p = 0; p < blocking_.pixels_in_registers; ++p) {
      for (int64_t t = 0; t < along.stencil.taps; ++t)
        products_of_input[p * along.stencil.pixel_step + t * along.stencil.tap_step].push_back(
            {p, t});
    }
    const Values zeros(blocking_.pixels_in_registers, b_.Float(vector_, 0));
    return b_.For(0, across.stencil.taps, 1, zeros, [&](Value line, ValueSpan carried) {
      const Value line_taps = b_.Offset(taps, kF32, line * across.tap_stride);
      const Value inputs =
          b_.Offset(patch, kF32, line * (across.stencil.tap_step * across.patch_stride));
      Values weights;
      for (int64_t t = 0; t < along.stencil.taps; ++t) {
        weights.push_back(
            b_.Load(blocking_.has_lanes_along_x ? kF32 : vector_, line_taps, t * along.tap_stride));
      }
      Values sums(carried.begin(), carried.end());
      for (const auto& [offset, products] : products_of_input) {
        const Value input = b_.Load(vector_, inputs, offset * along.patch_stride);
        for (const auto [pixel, tap] : products)
          sums[pixel] = AddProduct(input, weights[tap], sums[pixel]);
      }
      return sums;
    });
  }

  // The blocks' sums are added up in f64, whose error is nothing beside that of one block. The
  // totals are [tap][channel], or [tap][lane] if the lanes run along x.
  void EmitGradient(Index channel) {
    const int64_t totals_of_tap = std::max<int64_t>(blocking_.channels, blocking_.lanes);
    const Type wide = kF64.WithLanes(blocking_.lanes);
    const Value totals = b_.AllocateThreadScratch(Taps() * totals_of_tap * 8);
    b_.For(0, Taps() * totals_of_tap, blocking_.lanes,
           [&](Value i) { b_.Store(b_.Float(wide, 0), totals, i); });

    b_.For(0, Product(blocks_), 1, [&](Value number) {
      const BlockOrigin block = OriginOf(number, channel);
      const BlockOrigin next_block = OriginOf(Min(number + 1, Product(blocks_) - 1), channel);
      Pack(0, shape_.input, OriginOfPatch(block), PatchSizes(), patch_);
      Pack(1, shape_.pixels, block, PixelSizes(), pixels_);
      b_.For(0, blocking_.channels, blocking_.lanes, [&](Value first_channel) {
        b_.For(0, shape_.y.taps, TapRowsInRegisters(), [&](Value first_tap_row) {
          const Values sums = SumTapsOverBlock(block, next_block, first_channel, first_tap_row);
          const Value first = b_.Offset(
              totals, kF64, first_tap_row * (shape_.x.taps * totals_of_tap) + first_channel);
          for (int64_t t = 0; t < std::ssize(sums); ++t) {
            const Value total = b_.Load(wide, first, t * totals_of_tap) + Convert(sums[t], kF64);
            b_.Store(total, first, t * totals_of_tap);
          }
        });
      });
    });

    RoundTotalsIntoTaps(totals);
    EmitEpilogue(shape_.taps, OriginOfTaps(channel), TapSizes(), taps_);
  }

  int64_t TapRowsInRegisters() const {
    return Taps() + kSpareRegisters <= b_.target().vector_registers ? shape_.y.taps : 1;
  }

  // The pixels of a block along one axis. Those past the edge must not count, since a zero times
  // an infinite input is a NaN.
  Value PixelsInBlock(const ScratchAxis& axis, Index first) {
    if (axis.stencil.pixels % axis.extent == 0) return b_.Index(axis.extent);
    return Min(axis.stencil.pixels - emitter_.indices().Emit(first).base, axis.extent);
  }

  Values SumTapsOverBlock(const BlockOrigin& block, const BlockOrigin& next_block, Value channel,
                          Value first_tap_row) {
    const ScratchAxis y = AxisY(), x = AxisX();
    const Value width = PixelsInBlock(x, block.x);
    const bool needs_masks = blocking_.has_lanes_along_x && shape_.x.pixels % blocking_.lanes != 0;
    const auto add_pixel = [&](Value i, Value j, ValueSpan sums) {
      const Value mask = needs_masks ? LanesBelow(width - j, blocking_.lanes) : Value();
      const Value pixel =
          b_.Load(vector_, pixels_, i * y.pixel_stride + channel + j * x.pixel_stride);
      const Value row = i * shape_.y.pixel_step + first_tap_row * shape_.y.tap_step;
      const Value corner =
          b_.Offset(patch_, kF32,
                    row * y.patch_stride + channel + j * (shape_.x.pixel_step * x.patch_stride));
      Values next;
      for (int64_t t = 0; t < std::ssize(sums); ++t) {
        const int64_t offset = t / shape_.x.taps * shape_.y.tap_step * y.patch_stride +
                               t % shape_.x.taps * shape_.x.tap_step * x.patch_stride;
        next.push_back(
            AddProduct(b_.Load(vector_, corner, offset, {.mask = mask}), pixel, sums[t]));
      }
      return next;
    };
    const Values zeros(TapRowsInRegisters() * shape_.x.taps, b_.Float(vector_, 0));
    return b_.For(0, PixelsInBlock(y, block.y), 1, zeros, [&](Value i, ValueSpan carried) {
      const int64_t passes = shape_.y.taps / TapRowsInRegisters();
      const Value pass = channel / blocking_.lanes * passes + first_tap_row;
      PrefetchShareOfBlock(next_block, pass * y.extent + i,
                           blocking_.channels / blocking_.lanes * passes * y.extent);
      return b_.For(0, width, x.pixels_apart, carried,
                    [&](Value j, ValueSpan sums) { return add_pixel(i, j, sums); });
    });
  }

  void RoundTotalsIntoTaps(Value totals) {
    const int64_t parts = blocking_.pixels_in_vector();
    b_.For(0, Product(TapSizes()), 1, [&](Value i) {
      const Values total =
          b_.For(0, parts, 1, {b_.Float(kF64, 0)}, [&](Value part, ValueSpan sum) -> Values {
            return {sum[0] + b_.Load(kF64, totals, i * parts + part)};
          });
      b_.Store(Convert(total[0], kF32), taps_, i);
    });
  }

  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  IndexContext& context_;
  const KernelPlan& kernel_plan_;
  const Instruction& convolution_;
  const DepthwiseShape& shape_;
  const Blocking& blocking_;
  const Type vector_;
  const Int64s blocks_;  // [image][y][x]
  const int64_t channel_blocks_;
  const Value patch_;
  const Value pixels_;
  const Value taps_;
};

// The fusion's only convolution, if each result reads it just where it is written.
const Instruction* FindConvolutionInPlace(ElementalEmitter& emitter,
                                          const KernelPlan& kernel_plan) {
  const auto is_convolution = [](const Instruction* x) { return x->is(Opcode::kConvolution); };
  if (std::ranges::count_if(kernel_plan.results[0]->parent().PostOrder(), is_convolution) != 1)
    return nullptr;
  const int64_t count = kernel_plan.results[0]->shape().element_count();
  const Index at = emitter.context().Variable(count);
  const Instruction* convolution = nullptr;
  for (const Work& work :
       SurveyDemand(emitter, DemandOfResults(kernel_plan.results, count, at)).work) {
    if (!is_convolution(work.instruction)) continue;
    if (work.index != at || work.instruction->shape().element_count() != count) return nullptr;
    convolution = work.instruction;
  }
  return convolution;
}

}  // namespace

std::optional<FusionCode> TryEmitDepthwise(ElementalEmitter& emitter,
                                           const KernelPlan& kernel_plan) {
  const Instruction* convolution = FindConvolutionInPlace(emitter, kernel_plan);
  if (!convolution || AccumulatorType(*convolution) != ElementType::kF32 ||
      Product({convolution->shape().element_count(), StepCount(*convolution)}) < kLeastWork) {
    return std::nullopt;
  }
  const std::optional<DepthwiseShape> shape = MatchDepthwise(*convolution);
  if (!shape || std::max(shape->y.taps, shape->x.taps) > kMostTapsAlongAxis) return std::nullopt;
  const std::optional<Blocking> blocking = ChooseBlocking(*shape, emitter.builder().target());
  if (!blocking) return std::nullopt;
  return DepthwiseEmitter(emitter, kernel_plan, *convolution, *shape, *blocking).Emit();
}

}  // namespace hilo
