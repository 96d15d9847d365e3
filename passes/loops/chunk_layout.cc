#include "passes/loops/chunk_layout.h"

#include <algorithm>
#include <array>
#include <utility>

namespace hilo {
namespace {

template <typename T>
std::vector<T> Permuted(const std::vector<T>& values, Int64Span order) {
  std::vector<T> permuted;
  for (int64_t i : order) permuted.push_back(values[i]);
  return permuted;
}

Int64s Sorted(Int64s values) {
  std::ranges::sort(values);
  return values;
}

class Rebuilder {
 public:
  Rebuilder(Builder& b, const Instruction& model, const Axis& axis, InstructionSpan operands,
            const ChunkLayout& layout)
      : b_(b),
        model_(model),
        axis_(axis),
        layout_(layout),
        operands_(operands.begin(), operands.end()),
        attributes_(model.attributes()) {
    attributes_.Erase(AttributeId::kOriginalValue);
    attributes_.Erase(AttributeId::kInferredDimension);
  }

  Instructions Run() && {
    const bool is_moved = layout_.place != LanePlace::kUnchanged;
    if (model_.is(Opcode::kDot) && is_moved && !axis_.is_reduced()) {
      const bool is_batch = !Contains(axis_.operands, kNoDimension);
      return {is_batch && layout_.place == LanePlace::kLast ? MultiplyAndSum() : MovedDot()};
    }
    ResizeLanes();
    if (is_moved) MoveDimensions();
    return ArraysOf(b_, Make(layout_.ShapeOf(model_.shape(), axis_.result)));
  }

 private:
  Instruction* Make(Shape shape) {
    return b_.Make(model_.opcode(), std::move(shape), operands_, std::move(attributes_),
                   model_.called_computations());
  }

  Int64s ResultOrder() const { return layout_.Order(model_.shape().rank(), axis_.result); }

  // Where `dimensions` of an operand's whole array are in its chunk.
  Int64s InChunk(int64_t operand, Int64Span dimensions) const {
    const int64_t rank = model_.operand(operand)->shape().rank();
    return Select(InversePermutation(layout_.Order(rank, axis_.operands[operand])), dimensions);
  }

  void Set(AttributeKey<Int64s> key, Int64s value) { attributes_.Set({key, std::move(value)}); }

  // Mends the attributes that spell out the number of lanes.
  void ResizeLanes() {
    const int64_t dimension = axis_.operands[0];
    if (dimension == kNoDimension) return;
    if (model_.is(Opcode::kSlice)) {
      SliceRanges ranges = model_.Get(attr::kSlice);
      ranges[dimension] = {0, layout_.lanes};
      attributes_.Set({attr::kSlice, std::move(ranges)});
    } else if (model_.is(Opcode::kDynamicSlice) || model_.is(Opcode::kGather)) {
      const auto key = model_.is(Opcode::kGather) ? attr::kSliceSizes : attr::kDynamicSliceSizes;
      Int64s sizes = model_.Get(key);
      sizes[dimension] = std::min(sizes[dimension], layout_.lanes);  // A batching one has 1.
      Set(key, std::move(sizes));
    }
  }

  // Mends the attributes, and the lists of starts, that name dimensions by their places.
  void MoveDimensions() {
    switch (model_.opcode()) {
      case Opcode::kBroadcast: {
        const int64_t rank = model_.operand(0)->shape().rank();
        const Int64s targets = Select(model_.dimensions(), layout_.Order(rank, axis_.operands[0]));
        return Set(attr::kDimensions, Select(InversePermutation(ResultOrder()), targets));
      }
      case Opcode::kConcatenate:
      case Opcode::kReduce:
      case Opcode::kReverse: return Set(attr::kDimensions, Sorted(InChunk(0, model_.dimensions())));
      case Opcode::kDot: return MoveDotDimensions(0, 1);
      case Opcode::kDynamicSlice: Permute(attr::kDynamicSliceSizes); return PermuteStarts(1);
      case Opcode::kDynamicUpdateSlice: return PermuteStarts(2);
      case Opcode::kPad: return Permute(attr::kPadding);
      case Opcode::kSlice: return Permute(attr::kSlice);
      case Opcode::kTranspose:
        return Set(attr::kDimensions, InChunk(0, Select(model_.dimensions(), ResultOrder())));
      default: return;
    }
  }

  template <typename T>
  void Permute(AttributeKey<T> key) {
    attributes_.Set({key, Permuted(attributes_.Get(key), ResultOrder())});
  }

  void PermuteStarts(int64_t first) {
    const Instructions starts(operands_.begin() + first, operands_.end());
    std::ranges::copy(Permuted(starts, ResultOrder()), operands_.begin() + first);
  }

  // `left` and `right` are the model's operands that the new dot has on those sides.
  void MoveDotDimensions(int64_t left, int64_t right) {
    for (const auto& keys : {std::array{attr::kLhsBatchDims, attr::kRhsBatchDims},
                             std::array{attr::kLhsContractingDims, attr::kRhsContractingDims}}) {
      Set(keys[0], InChunk(left, model_.Get(keys[left])));
      Set(keys[1], InChunk(right, model_.Get(keys[right])));
    }
    operands_ = {operands_[left], operands_[right]};
  }

  // A dot puts its batch first, so one whose batch is the lanes is spelled out:
  //
  //   "bik,bkj->bij"   becomes   reduce over k of lhs[i,k,b] * rhs[k,j,b], as [i,j,k,b]
  Instruction* MultiplyAndSum() {
    Int64s sizes;
    Int64s summed;
    Int64s mappings[2] = {Int64s(operands_[0]->shape().rank()),
                          Int64s(operands_[1]->shape().rank())};
    const auto add_dimension = [&](const Axis& axis) {
      if (axis.is_reduced()) summed.push_back(std::ssize(sizes));
      int64_t size = 0;
      for (const int64_t side : {0, 1}) {
        if (axis.operands[side] == kNoDimension) continue;
        const int64_t dimension = InChunk(side, {axis.operands[side]})[0];
        mappings[side][dimension] = std::ssize(sizes);
        size = operands_[side]->shape().dimension(dimension);
      }
      sizes.push_back(size);
    };
    for (const Axis& axis : AxesOf(model_)) {
      if (axis.result != axis_.result) add_dimension(axis);
    }
    add_dimension(axis_);
    Instruction* lhs = b_.Broadcast(operands_[0], sizes, mappings[0]);
    Instruction* rhs = b_.Broadcast(operands_[1], sizes, mappings[1]);
    return b_.ReduceSum(b_.Multiply(lhs, rhs), summed);
  }

  // The operand with the lanes goes to the side that puts them in their place in the result. A
  // transpose does whatever that leaves.
  Instruction* MovedDot() {
    const int64_t with_lanes = axis_.operands[0] == kNoDimension ? 1 : 0;
    const int64_t left = layout_.place == LanePlace::kFirst ? with_lanes : 1 - with_lanes;
    const int64_t right = 1 - left;
    MoveDotDimensions(left, right);

    // The dimensions of the model's result, in the order in which the new dot gives them.
    const int64_t batch_rank = std::ssize(model_.Get(attr::kLhsBatchDims));
    Int64s given = Sequence(batch_rank);
    for (const int64_t side : {left, right}) {
      const int64_t rank = model_.operand(side)->shape().rank();
      for (const int64_t dimension : layout_.Order(rank, axis_.operands[side])) {
        const int64_t in_result = AxisOfOperand(model_, side, dimension)->result;
        if (in_result >= batch_rank) given.push_back(in_result);
      }
    }
    Int64s sizes = model_.shape().dimensions();
    sizes[axis_.result] = layout_.lanes;
    Instruction* dot = Make(Shape(model_.shape().type(), Select(sizes, given)));
    return b_.Transpose(dot, Select(InversePermutation(given), ResultOrder()));
  }

  Builder& b_;
  const Instruction& model_;
  const Axis& axis_;
  const ChunkLayout& layout_;
  Instructions operands_;
  Attributes attributes_;
};

// A product of narrow floats would be rounded, which a dot's is not.
bool HasOneWideType(const Instruction& dot) {
  const ElementType type = dot.shape().type();
  return BitWidth(type) >= 32 && dot.operand(0)->shape().type() == type &&
         dot.operand(1)->shape().type() == type;
}

}  // namespace

Int64s ChunkLayout::Order(int64_t rank, int64_t lane_dimension) const {
  if (place == LanePlace::kUnchanged || lane_dimension == kNoDimension) return Sequence(rank);
  const Int64s others = Complement(rank, {lane_dimension});
  return place == LanePlace::kFirst ? Concatenated({lane_dimension}, others)
                                    : Concatenated(others, {lane_dimension});
}

Shape ChunkLayout::ShapeOf(const Shape& whole, int64_t lane_dimension) const {
  if (lane_dimension == kNoDimension) return whole;
  if (whole.is_tuple()) {
    Shapes elements;
    for (const Shape& element : whole.elements()) {
      elements.push_back(ShapeOf(element, lane_dimension));
    }
    return Shape::Tuple(std::move(elements));
  }
  Int64s sizes = whole.dimensions();
  sizes[lane_dimension] = lanes;
  return Shape(whole.type(), Select(sizes, Order(whole.rank(), lane_dimension)));
}

Instruction* ChunkLayout::Arrange(Builder& b, Instruction* chunk, int64_t lane_dimension) const {
  return b.Transpose(chunk, Order(chunk->shape().rank(), lane_dimension));
}

Instruction* ChunkLayout::Restore(Builder& b, Instruction* chunk, int64_t lane_dimension) const {
  return b.Transpose(chunk, InversePermutation(Order(chunk->shape().rank(), lane_dimension)));
}

bool WorksWithMovedLanes(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kBitcastConvert:
    case Opcode::kBroadcast:
    case Opcode::kConcatenate:
    case Opcode::kDynamicSlice:
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kPad:
    case Opcode::kReduce:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kSlice:
    case Opcode::kTranspose: return true;
    case Opcode::kDot: return HasOneWideType(instruction);
    default: return IsElementwise(instruction.opcode());
  }
}

Instructions RebuildForChunk(Builder& b, const Instruction& model, const Axis& axis,
                             InstructionSpan operands, const ChunkLayout& layout) {
  if (layout.place == LanePlace::kUnchanged || WorksWithMovedLanes(model)) {
    return Rebuilder(b, model, axis, operands, layout).Run();
  }
  Instructions restored;
  for (size_t i = 0; i < operands.size(); ++i) {
    restored.push_back(layout.Restore(b, operands[i], axis.operands[i]));
  }
  Instructions results = RebuildForChunk(b, model, axis, restored, {.lanes = layout.lanes});
  for (Instruction*& result : results) result = layout.Arrange(b, result, axis.result);
  return results;
}

Instructions ArraysOf(Builder& b, Instruction* value) {
  if (!value->shape().is_tuple()) return {value};
  Instructions arrays;
  for (int64_t i = 0; i < value->shape().leaf_count(); ++i) {
    arrays.push_back(b.GetTupleElement(value, i));
  }
  return arrays;
}

}  // namespace hilo
