#include "passes/loops/axes.h"

#include <algorithm>

#include "absl/functional/function_ref.h"
#include "ir/builtin_calls.h"

namespace hilo {
namespace {

using Axes = std::vector<Axis>;

int64_t IndexOf(Int64Span values, int64_t value) {
  const auto found = std::ranges::find(values, value);
  return found == values.end() ? kNoDimension : found - values.begin();
}

// For an instruction whose dimension i is dimension i of each operand that is no scalar.
Axes AlignedAxes(const Instruction& instruction, absl::FunctionRef<bool(int64_t)> can_cut) {
  Axes axes;
  for (int64_t i = 0; i < instruction.operand(0)->shape().rank(); ++i) {
    if (!can_cut(i)) continue;
    Axis& axis = axes.emplace_back(Axis{.result = i});
    for (const Instruction* operand : instruction.operands()) {
      axis.operands.push_back(operand->shape().is_scalar() ? kNoDimension : i);
    }
  }
  return axes;
}

Axes AllButLast(const Instruction& instruction, int64_t count) {
  const int64_t rank = instruction.operand(0)->shape().rank();
  return AlignedAxes(instruction, [&](int64_t i) { return i < rank - count; });
}

// Where a dynamic slice or update spans a whole dimension, its start there is clamped to 0.
Axes WindowAxes(const Instruction& instruction, const Shape& window, int64_t first_start) {
  const Shape& whole = instruction.operand(0)->shape();
  if (whole.is_scalar() || !instruction.operand(first_start)->shape().is_scalar()) return {};
  return AlignedAxes(instruction,
                     [&](int64_t i) { return window.dimension(i) == whole.dimension(i); });
}

Axes BroadcastAxes(const Instruction& broadcast) {
  Axes axes;
  for (int64_t i = 0; i < broadcast.shape().rank(); ++i) {
    int64_t source = IndexOf(broadcast.dimensions(), i);
    if (source != kNoDimension &&
        broadcast.operand(0)->shape().dimension(source) != broadcast.shape().dimension(i)) {
      source = kNoDimension;
    }
    axes.push_back({i, {source}});
  }
  return axes;
}

// The dimensions that are neither split nor merged.
Axes ReshapeAxes(const Instruction& reshape) {
  const Int64Span from = reshape.operand(0)->shape().dimensions();
  const Int64Span to = reshape.shape().dimensions();
  Axes axes;
  for (int64_t i = 0; i < std::ssize(to); ++i) {
    for (int64_t j = 0; j < std::ssize(from) && to[i] > 1; ++j) {
      if (from[j] == to[i] && Product(from.first(j)) == Product(to.first(i))) {
        axes.push_back({i, {j}});
      }
    }
  }
  return axes;
}

Axes ReduceAxes(const Instruction& reduce) {
  Axes axes = AlignedAxes(reduce, [](int64_t) { return true; });
  int64_t kept = 0;
  for (Axis& axis : axes) {
    axis.result = Contains(reduce.dimensions(), axis.result) ? kNoDimension : kept++;
  }
  return axes;
}

Axes DotAxes(const Instruction& dot) {
  const Int64s& lhs_batch = dot.Get(attr::kLhsBatchDims);
  const Int64s& rhs_batch = dot.Get(attr::kRhsBatchDims);
  const Int64s& lhs_summed = dot.Get(attr::kLhsContractingDims);
  const Int64s& rhs_summed = dot.Get(attr::kRhsContractingDims);
  Axes axes;
  const auto add = [&](int64_t lhs, int64_t rhs) {
    axes.push_back({std::ssize(axes), {lhs, rhs}});
  };
  for (size_t i = 0; i < lhs_batch.size(); ++i) add(lhs_batch[i], rhs_batch[i]);
  for (int64_t i :
       Complement(dot.operand(0)->shape().rank(), Concatenated(lhs_batch, lhs_summed))) {
    add(i, kNoDimension);
  }
  for (int64_t i :
       Complement(dot.operand(1)->shape().rank(), Concatenated(rhs_batch, rhs_summed))) {
    add(kNoDimension, i);
  }
  for (size_t i = 0; i < lhs_summed.size(); ++i) {
    axes.push_back({kNoDimension, {lhs_summed[i], rhs_summed[i]}});
  }
  return axes;
}

Axes ConvolutionAxes(const Instruction& convolution) {
  if (convolution.GetOr(attr::kBatchGroupCount, 1) != 1) return {};
  const ConvolutionDimensions& labels = convolution.Get(attr::kDimLabels);
  return {{labels.output_batch, {labels.input_batch, kNoDimension}}};
}

// The dimensions of the indices of a gather or scatter, but for that of the index vector.
Int64s IndexBatchDimensions(const Instruction& instruction, const Shape& indices) {
  Int64s dimensions = Sequence(indices.rank());
  std::erase(dimensions, instruction.Get(attr::kIndexVectorDim));
  return dimensions;
}

Axes GatherAxes(const Instruction& gather) {
  const Shape& table = gather.operand(0)->shape();
  const Int64s& offsets = gather.Get(attr::kOffsetDims);
  const Int64s& batching = gather.Get(attr::kOperandBatchingDims);
  Axes axes;
  const Int64s in_result = Complement(gather.shape().rank(), offsets);
  const Int64s in_indices = IndexBatchDimensions(gather, gather.operand(1)->shape());
  for (size_t i = 0; i < in_indices.size(); ++i) {
    const int64_t pair = IndexOf(gather.Get(attr::kStartIndicesBatchingDims), in_indices[i]);
    axes.push_back({in_result[i], {pair == kNoDimension ? pair : batching[pair], in_indices[i]}});
  }
  const Int64s sliced =
      Complement(table.rank(), Concatenated(gather.Get(attr::kCollapsedSliceDims), batching));
  for (size_t i = 0; i < sliced.size(); ++i) {
    if (gather.shape().dimension(offsets[i]) != table.dimension(sliced[i])) continue;
    axes.push_back({offsets[i], {sliced[i], kNoDimension}});
  }
  return axes;
}

Axes ScatterAxes(const Instruction& scatter) {
  const int64_t arrays = scatter.operand_count() / 2;
  const Shape& table = scatter.operand(0)->shape();
  const Shape& updates = scatter.operands().back()->shape();
  const Int64s& window = scatter.Get(attr::kUpdateWindowDims);
  const Int64s& batching = scatter.Get(attr::kInputBatchingDims);
  Axes axes;
  const auto add = [&](int64_t in_table, int64_t in_indices, int64_t in_updates) {
    axes.push_back({in_table, Concatenated(Int64s(arrays, in_table), {in_indices},
                                           Int64s(arrays, in_updates))});
  };
  const Int64s in_updates = Complement(updates.rank(), window);
  const Int64s in_indices = IndexBatchDimensions(scatter, scatter.operand(arrays)->shape());
  for (size_t i = 0; i < in_indices.size(); ++i) {
    const int64_t pair = IndexOf(scatter.Get(attr::kScatterIndicesBatchingDims), in_indices[i]);
    if (pair != kNoDimension) add(batching[pair], in_indices[i], in_updates[i]);
  }
  const Int64s windowed =
      Complement(table.rank(), Concatenated(scatter.Get(attr::kInsertedWindowDims), batching));
  for (size_t i = 0; i < windowed.size(); ++i) {
    const bool is_whole = updates.dimension(window[i]) == table.dimension(windowed[i]);
    const bool is_indexed = Contains(scatter.Get(attr::kScatterDimsToOperandDims), windowed[i]);
    if (is_whole && !is_indexed) add(windowed[i], kNoDimension, window[i]);
  }
  return axes;
}

Axes BuiltinCallAxes(const Instruction& call) {
  switch (BuiltinCallOf(call)) {
    case BuiltinCall::kHouseholderProduct:
    case BuiltinCall::kLu:
    case BuiltinCall::kQr: return AllButLast(call, 2);
    default: return {};
  }
}

Axes ElementwiseAxes(const Instruction& instruction) {
  Axes axes;
  for (int64_t i = 0; i < instruction.shape().rank(); ++i) {
    Axis& axis = axes.emplace_back(Axis{.result = i});
    for (const Instruction* operand : instruction.operands()) {
      axis.operands.push_back(operand->shape().is_scalar() ? kNoDimension : i);
    }
  }
  return axes;
}

}  // namespace

std::vector<Axis> AxesOf(const Instruction& instruction) {
  const Shape& shape = instruction.shape();
  if (IsElementwise(instruction.opcode())) return ElementwiseAxes(instruction);
  switch (instruction.opcode()) {
    case Opcode::kBitcastConvert:
      if (shape.dimensions() != instruction.operand(0)->shape().dimensions()) return {};
      return ElementwiseAxes(instruction);
    case Opcode::kBroadcast: return BroadcastAxes(instruction);
    case Opcode::kCholesky:
    case Opcode::kTriangularSolve: return AllButLast(instruction, 2);
    case Opcode::kConcatenate:
    case Opcode::kReverse:
    case Opcode::kSort:
      return AlignedAxes(instruction,
                         [&](int64_t i) { return !Contains(instruction.dimensions(), i); });
    case Opcode::kConvolution: return ConvolutionAxes(instruction);
    case Opcode::kCustomCall: return BuiltinCallAxes(instruction);
    case Opcode::kDot: return DotAxes(instruction);
    case Opcode::kDynamicSlice: return WindowAxes(instruction, shape, 1);
    case Opcode::kDynamicUpdateSlice:
      return WindowAxes(instruction, instruction.operand(1)->shape(), 2);
    case Opcode::kGather: return GatherAxes(instruction);
    case Opcode::kPad:
      return AlignedAxes(instruction, [&](int64_t i) {
        return instruction.Get(attr::kPadding)[i] == PaddingDimension();
      });
    case Opcode::kReduce: return ReduceAxes(instruction);
    case Opcode::kReduceWindow:
      return AlignedAxes(instruction, [&](int64_t i) {
        return instruction.Get(attr::kWindow)[i] == WindowDimension();
      });
    case Opcode::kReshape: return ReshapeAxes(instruction);
    case Opcode::kScatter: return ScatterAxes(instruction);
    case Opcode::kSlice:
      return AlignedAxes(instruction, [&](int64_t i) {
        return shape.dimension(i) == instruction.operand(0)->shape().dimension(i);
      });
    case Opcode::kTopK: return AllButLast(instruction, 1);
    case Opcode::kTranspose: {
      Axes axes;
      for (int64_t source : instruction.dimensions()) axes.push_back({std::ssize(axes), {source}});
      return axes;
    }
    default: return {};
  }
}

std::optional<Axis> AxisOfResult(const Instruction& instruction, int64_t dimension) {
  for (const Axis& axis : AxesOf(instruction)) {
    if (axis.result == dimension) return axis;
  }
  return std::nullopt;
}

std::optional<Axis> AxisOfOperand(const Instruction& instruction, int64_t operand,
                                  int64_t dimension) {
  for (const Axis& axis : AxesOf(instruction)) {
    if (axis.operands[operand] == dimension) return axis;
  }
  return std::nullopt;
}

}  // namespace hilo
