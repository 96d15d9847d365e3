#include "ir/index_map.h"

#include <algorithm>
#include <utility>

#include "ir/status.h"

namespace hilo {
namespace {

const Int64s& SizesOf(const Instruction& instruction, int64_t operand) {
  return instruction.operand(operand)->shape().dimensions();
}

Int64s WindowSizes(const Instruction& instruction) {
  Int64s sizes;
  for (const WindowDimension& dimension : instruction.Get(attr::kWindow))
    sizes.push_back(dimension.size);
  return sizes;
}

// Collects the coordinates of a position, and the conditions that come with them.
class Coordinates {
 public:
  Coordinates(IndexContext& context, Int64Span sizes)
      : context_(context), sizes_(sizes), coordinates_(sizes.size(), context.Constant(0)) {}

  Index& operator[](int64_t dimension) { return coordinates_[dimension]; }

  void Set(Int64Span dimensions, absl::Span<const Index> values) {
    for (size_t i = 0; i < dimensions.size(); ++i) coordinates_[dimensions[i]] = values[i];
  }

  Index Require(Index x, int64_t extent) {
    if (x->min < 0 || x->max >= extent) conditions_.push_back({x, extent});
    return context_.Guard(x, extent);
  }

  // `x` counts in a copy of the dimension whose elements lie `dilation` apart.
  void SetDilated(int64_t dimension, Index x, int64_t dilation) {
    x = Require(x, (sizes_[dimension] - 1) * dilation + 1);
    Require(context_.Modulo(x, dilation), 1);
    coordinates_[dimension] = context_.Divide(x, dilation);
  }

  void SetWindowed(int64_t dimension, const WindowDimension& window, Index at, Index step) {
    const Index start =
        context_.MultiplyAdd(at, window.stride, context_.Constant(-window.padding_low));
    SetDilated(dimension, context_.MultiplyAdd(step, window.window_dilation, start),
               window.base_dilation);
  }

  Position Finish() { return {context_.Linearize(coordinates_, sizes_), std::move(conditions_)}; }

 private:
  IndexContext& context_;
  Int64Span sizes_;
  Indices coordinates_;
  std::vector<InRange> conditions_;
};

Indices Pick(const Indices& values, Int64Span positions) {
  Indices picked;
  for (int64_t position : positions) picked.push_back(values[position]);
  return picked;
}

Index Reversed(IndexContext& context, Index x, int64_t size) {
  return context.MultiplyAdd(x, -1, context.Constant(size - 1));
}

// Broadcast, transpose, slice, reverse and pad.
Position Movement(IndexContext& context, const Instruction& instruction, const Indices& at) {
  const Int64s& sizes = SizesOf(instruction, 0);
  const Int64s& dimensions = instruction.dimensions();
  Coordinates from(context, sizes);
  for (int64_t i = 0; i < sizes.size(); ++i) {
    switch (instruction.opcode()) {
      case Opcode::kBroadcast:
        if (sizes[i] != 1) from[i] = at[dimensions[i]];
        break;
      case Opcode::kTranspose: from[dimensions[i]] = at[i]; break;
      case Opcode::kReverse:
        from[i] = Contains(dimensions, i) ? Reversed(context, at[i], sizes[i]) : at[i];
        break;
      case Opcode::kSlice: {
        const SliceRange& range = instruction.Get(attr::kSlice)[i];
        from[i] = context.MultiplyAdd(at[i], range.stride, context.Constant(range.start));
        break;
      }
      default: {
        const PaddingDimension& padding = instruction.Get(attr::kPadding)[i];
        from.SetDilated(i, context.Add(at[i], -padding.low), padding.interior + 1);
      }
    }
  }
  return from.Finish();
}

OperandReads Concatenate(IndexContext& context, const Instruction& concatenate, const Indices& at) {
  const int64_t dimension = concatenate.dimensions()[0];
  OperandReads reads;
  int64_t offset = 0;
  for (int64_t i = 0; i < concatenate.operand_count(); ++i) {
    const Int64s& sizes = SizesOf(concatenate, i);
    const Index within = context.Add(at[dimension], -offset);
    offset += sizes[dimension];
    if (within->max < 0 || within->min >= sizes[dimension] || sizes[dimension] == 0) continue;
    Coordinates from(context, sizes);
    from.Set(Sequence(static_cast<int64_t>(sizes.size())), at);
    from[dimension] = from.Require(within, sizes[dimension]);
    reads.push_back({i, from.Finish()});
  }
  return reads;
}

// The window of `sizes` at the clamped start indices, which begin at operand `first_start`.
Position DynamicWindow(IndexContext& context, const Instruction& instruction, int64_t first_start,
                       Int64Span sizes, Index at) {
  const Int64s& whole = SizesOf(instruction, 0);
  const Indices within = context.Delinearize(at, sizes);
  Coordinates coordinates(context, whole);
  for (int64_t i = 0; i < whole.size(); ++i) {
    const Instruction* start = instruction.operand(first_start + i);
    coordinates[i] =
        context.Add(within[i], context.Runtime(start, context.Constant(0), 0, whole[i] - sizes[i]));
  }
  return coordinates.Finish();
}

// Gather and scatter are one map under different names.
struct IndexedWindow {
  const Instruction* starts;
  const Int64s& window_dimensions;  // Of the gathered array, or of the updates.
  const Int64s& collapsed;          // Of the operand.
  const Int64s& start_map;
  const Int64s& operand_batching;
  const Int64s& starts_batching;
  int64_t index_vector_dimension;
  bool clamps;  // A gather clamps a window into the operand, and a scatter drops it.
};

Position Locate(IndexContext& context, const IndexedWindow& map, const Int64s& whole,
                const Int64s& sizes, Index position) {
  const Indices at = context.Delinearize(position, sizes);
  const int64_t rank = static_cast<int64_t>(whole.size());
  const Int64s window_in_operand =
      Complement(rank, Concatenated(map.collapsed, map.operand_batching));
  Coordinates coordinates(context, whole);
  coordinates.Set(window_in_operand, Pick(at, map.window_dimensions));
  Int64s window(rank, 1);
  for (size_t i = 0; i < window_in_operand.size(); ++i) {
    window[window_in_operand[i]] = sizes[map.window_dimensions[i]];
  }

  Int64s start_sizes = map.starts->shape().dimensions();
  if (map.index_vector_dimension == start_sizes.size()) start_sizes.push_back(1);
  Indices in_starts = Pick(at, Complement(static_cast<int64_t>(at.size()), map.window_dimensions));
  in_starts.insert(in_starts.begin() + map.index_vector_dimension, nullptr);
  coordinates.Set(map.operand_batching, Pick(in_starts, map.starts_batching));
  for (int64_t i = 0; i < map.start_map.size(); ++i) {
    const int64_t dimension = map.start_map[i];
    const int64_t last = whole[dimension] - window[dimension];
    in_starts[map.index_vector_dimension] = context.Constant(i);
    const Index from = context.Linearize(in_starts, start_sizes);
    const Index start =
        map.clamps ? context.Runtime(map.starts, from, 0, last)
                   : coordinates.Require(context.Runtime(map.starts, from, -1, last + 1), last + 1);
    coordinates[dimension] = context.Add(coordinates[dimension], start);
  }
  return coordinates.Finish();
}

// Adds a read for each element of an operand that the first read's index holds.
OperandReads WithIndexReads(const Instruction& instruction, Position position) {
  OperandReads reads = {{0, position}};
  for (int64_t i = 1; i < instruction.operand_count(); ++i) {
    ForEachAtom(position.index, [&](const IndexAtom& atom) {
      if (atom.source == instruction.operand(i)) reads.push_back({i, {atom.of}});
    });
  }
  return reads;
}

// The inputs of a reduce or reduce-window at `position`, then the initial values.
OperandReads InputsAndInitialValues(IndexContext& context, const Instruction& instruction,
                                    const Position& position) {
  OperandReads reads;
  for (int64_t i = 0; i < instruction.operand_count(); ++i) {
    const bool is_input = i < instruction.operand_count() / 2;
    reads.push_back({i, is_input ? position : Position{context.Constant(0)}, is_input});
  }
  return reads;
}

Position Reduce(IndexContext& context, const Instruction& reduce, const Indices& at, Index step) {
  const Int64s& sizes = SizesOf(reduce, 0);
  Int64s reduced = reduce.dimensions();
  std::ranges::sort(reduced);
  Coordinates from(context, sizes);
  from.Set(Complement(static_cast<int64_t>(sizes.size()), reduced), at);
  from.Set(reduced, context.Delinearize(step, Select(sizes, reduced)));
  return from.Finish();
}

Position ReduceWindow(IndexContext& context, const Instruction& reduce, const Indices& at,
                      Index step) {
  const Window& window = reduce.Get(attr::kWindow);
  const Indices steps = context.Delinearize(step, WindowSizes(reduce));
  Coordinates from(context, SizesOf(reduce, 0));
  for (int64_t i = 0; i < window.size(); ++i) from.SetWindowed(i, window[i], at[i], steps[i]);
  return from.Finish();
}

OperandReads Dot(IndexContext& context, const Instruction& dot, const Indices& at, Index step) {
  const Indices steps =
      context.Delinearize(step, Select(SizesOf(dot, 0), dot.Get(attr::kLhsContractingDims)));
  absl::Span<const Index> free = absl::MakeSpan(at).subspan(dot.Get(attr::kLhsBatchDims).size());
  OperandReads reads;
  for (int64_t side : {0, 1}) {
    const Int64s& batch = dot.Get(side ? attr::kRhsBatchDims : attr::kLhsBatchDims);
    const Int64s& contracting =
        dot.Get(side ? attr::kRhsContractingDims : attr::kLhsContractingDims);
    const Int64s own =
        Complement(dot.operand(side)->shape().rank(), Concatenated(batch, contracting));
    Coordinates from(context, SizesOf(dot, side));
    from.Set(batch, at);
    from.Set(contracting, steps);
    from.Set(own, free);
    free.remove_prefix(own.size());
    reads.push_back({side, from.Finish(), true});
  }
  return reads;
}

OperandReads Convolution(IndexContext& context, const Instruction& convolution, const Indices& at,
                         Index step) {
  const ConvolutionDimensions& labels = convolution.Get(attr::kDimLabels);
  const Window& window = convolution.Get(attr::kWindow);
  const int64_t features = SizesOf(convolution, 1)[labels.kernel_input_feature];
  // The steps follow the input's memory. Here they are put as [window..., feature].
  const bool features_lead = !window.empty() && labels.input_feature < labels.input_spatial[0];
  Indices steps =
      context.Delinearize(step, features_lead ? Concatenated({features}, WindowSizes(convolution))
                                              : Concatenated(WindowSizes(convolution), {features}));
  if (features_lead) std::ranges::rotate(steps, steps.begin() + 1);
  const Index output_feature = at[labels.output_feature];
  const auto group = [&](AttributeKey<int64_t> count) {
    return context.Divide(output_feature, convolution.shape().dimension(labels.output_feature) /
                                              convolution.GetOr(count, 1));
  };

  Coordinates input(context, SizesOf(convolution, 0));
  input[labels.input_batch] = context.MultiplyAdd(
      group(attr::kBatchGroupCount), convolution.shape().dimension(labels.output_batch),
      at[labels.output_batch]);
  input[labels.input_feature] =
      context.MultiplyAdd(group(attr::kFeatureGroupCount), features, steps.back());
  Coordinates kernel(context, SizesOf(convolution, 1));
  kernel[labels.kernel_input_feature] = steps.back();
  kernel[labels.kernel_output_feature] = output_feature;
  for (size_t i = 0; i < window.size(); ++i) {
    input.SetWindowed(labels.input_spatial[i], window[i], at[labels.output_spatial[i]], steps[i]);
    kernel[labels.kernel_spatial[i]] =
        window[i].reversal ? Reversed(context, steps[i], window[i].size) : steps[i];
  }
  return {{0, input.Finish(), true}, {1, kernel.Finish(), true}};
}

}  // namespace

const Shape& FirstArray(const Instruction& instruction) {
  return instruction.shape().is_tuple() ? instruction.shape().element(0) : instruction.shape();
}

bool HasSteps(const Instruction& instruction) {
  return instruction.is(Opcode::kReduce) || instruction.is(Opcode::kReduceWindow) ||
         instruction.is(Opcode::kDot) || instruction.is(Opcode::kConvolution);
}

int64_t StepCount(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kReduce: return Product(Select(SizesOf(instruction, 0), instruction.dimensions()));
    case Opcode::kReduceWindow: return Product(WindowSizes(instruction));
    case Opcode::kDot:
      return Product(Select(SizesOf(instruction, 0), instruction.Get(attr::kLhsContractingDims)));
    case Opcode::kConvolution:
      return Product(WindowSizes(instruction)) *
             SizesOf(instruction, 1)[instruction.Get(attr::kDimLabels).kernel_input_feature];
    default: return 1;
  }
}

OperandReads ReadsOf(IndexContext& context, const Instruction& instruction, Index at, Index step) {
  const Int64s& sizes = FirstArray(instruction).dimensions();
  const auto coordinates = [&] { return context.Delinearize(at, sizes); };
  switch (instruction.opcode()) {
    case Opcode::kBroadcast:
      if (instruction.operand(0)->shape().element_count() == 1) return {{0, {context.Constant(0)}}};
      [[fallthrough]];
    case Opcode::kTranspose:
    case Opcode::kSlice:
    case Opcode::kReverse: return {{0, Movement(context, instruction, coordinates())}};
    case Opcode::kPad:
      return {{0, Movement(context, instruction, coordinates())}, {1, {context.Constant(0)}}};
    case Opcode::kConcatenate: return Concatenate(context, instruction, coordinates());
    case Opcode::kDynamicSlice:
      return WithIndexReads(instruction, DynamicWindow(context, instruction, 1, sizes, at));
    case Opcode::kGather: {
      const IndexedWindow map = {instruction.operand(1),
                                 instruction.Get(attr::kOffsetDims),
                                 instruction.Get(attr::kCollapsedSliceDims),
                                 instruction.Get(attr::kStartIndexMap),
                                 instruction.Get(attr::kOperandBatchingDims),
                                 instruction.Get(attr::kStartIndicesBatchingDims),
                                 instruction.Get(attr::kIndexVectorDim),
                                 /*clamps=*/true};
      return WithIndexReads(instruction, Locate(context, map, SizesOf(instruction, 0), sizes, at));
    }
    case Opcode::kReduce:
      return InputsAndInitialValues(context, instruction,
                                    Reduce(context, instruction, coordinates(), step));
    case Opcode::kReduceWindow:
      return InputsAndInitialValues(context, instruction,
                                    ReduceWindow(context, instruction, coordinates(), step));
    case Opcode::kDot: return Dot(context, instruction, coordinates(), step);
    case Opcode::kConvolution: return Convolution(context, instruction, coordinates(), step);
    default: {
      OperandReads reads;
      for (int64_t i = 0; i < instruction.operand_count(); ++i) {
        const bool is_scalar = instruction.operand(i)->shape().is_scalar();
        reads.push_back({i, {is_scalar ? context.Constant(0) : at}});
      }
      return reads;
    }
  }
}

Position UpdatePosition(IndexContext& context, const Instruction& instruction, Index at) {
  if (instruction.is(Opcode::kDynamicUpdateSlice)) {
    return DynamicWindow(context, instruction, 2, SizesOf(instruction, 1), at);
  }
  const int64_t count = instruction.operand_count() / 2;
  const IndexedWindow map = {instruction.operand(count),
                             instruction.Get(attr::kUpdateWindowDims),
                             instruction.Get(attr::kInsertedWindowDims),
                             instruction.Get(attr::kScatterDimsToOperandDims),
                             instruction.Get(attr::kInputBatchingDims),
                             instruction.Get(attr::kScatterIndicesBatchingDims),
                             instruction.Get(attr::kIndexVectorDim),
                             /*clamps=*/false};
  return Locate(context, map, SizesOf(instruction, 0), SizesOf(instruction, count + 1), at);
}

Index PiecePosition(IndexContext& context, const Instruction& concatenate, int64_t operand,
                    Index at) {
  const int64_t dimension = concatenate.dimensions()[0];
  Indices coordinates = context.Delinearize(at, SizesOf(concatenate, operand));
  int64_t offset = 0;
  for (int64_t i = 0; i < operand; ++i) offset += SizesOf(concatenate, i)[dimension];
  coordinates[dimension] = context.Add(coordinates[dimension], offset);
  return context.Linearize(coordinates, concatenate.shape().dimensions());
}

}  // namespace hilo
